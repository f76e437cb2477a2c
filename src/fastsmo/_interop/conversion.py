"""Models into scikit-learn's classes and back, wherever they are inside another estimator."""

import copy
import functools
import io
import pickle
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.multiclass
import sklearn.multioutput
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.linear_model import SGDClassifier

from fastsmo._estimators.base import Estimator, public
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.sgd import SGDSVC
from fastsmo._interop.patching import OURS, THEIRS
from fastsmo._interop.portable import (
    export,
    install,
    portable_of,
    refuse,
    require_kernel,
    stored_whole,
)
from fastsmo._search.path_search import PathSearchCV
from fastsmo._search.wrappers import MultiOutputRegressor, OneVsRestClassifier

TARGET = "scikit-learn"
WRAPPERS = {
    OneVsRestClassifier: sklearn.multiclass.OneVsRestClassifier,
    MultiOutputRegressor: sklearn.multioutput.MultiOutputRegressor,
}
SHARED = ("n_features_in_", "feature_names_in_", "classes_", "n_iter_")
KERNEL_ONLY = ("class_weight_", "fit_status_", "offset_")
LINEAR_ONLY = ("coef_", "intercept_")
SGD_PARAMETERS = ("alpha", "fit_intercept", "class_weight", "shuffle", "random_state")


@public
def to_sklearn(model: Any) -> Any:
    """Return a copy made of scikit-learn's classes, whose pickle needs no fastsmo.

    Parameters
    ----------
    model : estimator
        One of fastsmo's, or anything that holds some, such as a pipeline. It is not changed, and
        nothing is fitted. `SGDSVC` becomes an `SGDClassifier`, and a fitted `PathSearchCV` its
        best estimator.

    Returns
    -------
    copy : estimator
        With the same predictions.

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model. The message says which part.

    Examples
    --------
    >>> from fastsmo import SVC, to_sklearn
    >>> converted = to_sklearn(SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(converted), converted.predict([[2]]).tolist()
    (<class 'sklearn.svm._classes.SVC'>, ['yes'])
    """
    return _converted(model, _theirs)


@public
def from_sklearn(model: Any) -> Any:
    """Return a copy in which the estimators of `sklearn.svm` have become fastsmo's.

    Parameters
    ----------
    model : estimator
        One of `sklearn.svm`, or anything that holds some, such as a pipeline. It is not changed,
        and nothing is fitted.

    Returns
    -------
    copy : estimator
        With the same predictions. Its `kkt_gap_` or `dual_gap_` is NaN.

    Raises
    ------
    ValueError
        If fastsmo cannot express the model. The message says which part.

    Examples
    --------
    >>> import sklearn.svm
    >>> from fastsmo import from_sklearn
    >>> converted = from_sklearn(sklearn.svm.SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(converted), converted.predict([[2]]).tolist()
    (<class 'fastsmo.SVC'>, ['yes'])
    """
    return _converted(model, _ours)


def _converted(model: Any, convert: Callable[[Any], Any]) -> Any:
    new, holds_svm = _copy_with(model, convert)
    if not holds_svm:
        raise TypeError(f"This {type(model).__name__} is not an SVM, and holds none to convert.")
    return new


def _copy_with(model: Any, convert: Callable[[Any], Any]) -> tuple[Any, bool]:
    """A deep copy, in which each part that `convert` does not give None for is replaced; and
    whether there was an SVM of either library among the parts.

    Pickling visits every part of any object, and persistent ids let parts bypass it. Functions and
    classes are shared, as by `copy.deepcopy`, so lambdas do no harm.
    """
    parts: dict[int, tuple[Any, Any]] = {}  # holding the original keeps its id its own
    found = False

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            nonlocal found
            if id(part) not in parts:
                found = found or (isinstance(part, BaseEstimator) and _is_svm(type(part)))
                if (new := convert(part)) is not None:
                    parts[id(part)] = part, new
                elif isinstance(part, type | FunctionType | ModuleType):
                    parts[id(part)] = part, part
            return id(part) if id(part) in parts else None

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return parts[key][1]

    stream = io.BytesIO()
    Writer(stream, pickle.HIGHEST_PROTOCOL).dump(model)
    stream.seek(0)
    return Reader(stream).load(), found


def _is_svm(cls: type) -> bool:
    return _is_ours(cls) or any(base in OURS for base in cls.__mro__)


@functools.lru_cache  # a vocabulary asks about str a million times
def _is_ours(cls: type) -> bool:
    return any(str(base.__module__).partition(".")[0] == "fastsmo" for base in cls.__mro__)


def _theirs(part: Any) -> Any:
    cls: type = type(part)
    if isinstance(part, type) and part in THEIRS:  # for an object that makes its own estimators
        return THEIRS[part]
    if cls is PathSearchCV and hasattr(part, "best_estimator_"):
        return _copy_with(part.best_estimator_, _theirs)[0]
    if cls in WRAPPERS:  # whose state is scikit-learn's, but for a cache and a stamp
        new, state = WRAPPERS[cls](None), part.__getstate__()
        del state["_format_version"]
        state.pop("_metadata_request", None)
        vars(new).update(_copy_with(state, _theirs)[0])
        _copy_requests(part, new)
        return new
    if cls is SGDSVC:
        new = SGDClassifier(**{name: copy.deepcopy(getattr(part, name)) for name in SGD_PARAMETERS})
        _copy_requests(part, new)
    elif cls in THEIRS:
        new = _with_parameters(THEIRS[cls], part)
    elif _is_ours(cls):
        refuse(part, TARGET, "it has no such class. Convert the fitted SVMs that this one holds")
    else:
        return None
    if isinstance(part, KernelEstimator):
        _export_kernel_model(part, new)
    elif part.__sklearn_is_fitted__():
        _copy_attributes(part, new, SHARED + LINEAR_ONLY)
    return new


def _export_kernel_model(model: Any, new: Any) -> None:
    if not model.__sklearn_is_fitted__():
        require_kernel(model, TARGET)
        return
    portable = export(model, TARGET)
    if len(portable.counts) > 2 and model._tie_order is not None and not model.break_ties:
        reason = (
            "tied votes go by the order of the labels in its file, which is not sorted. "
            "Call set_params(break_ties=True) to settle them by the decision values"
        )
        refuse(model, TARGET, reason)
    state, vectors = portable.attributes(), portable.vectors
    if max(portable.support.max(initial=0), *vectors.shape, getattr(vectors, "nnz", 0)) >= 2**31:
        refuse(model, TARGET, "it is too large for 32-bit indices")
    state["support_"] = portable.support.astype(np.int32)
    if sp.issparse(vectors := state["support_vectors_"]):
        vectors.indices, vectors.indptr = (
            index.astype(np.int32) for index in (vectors.indices, vectors.indptr)
        )
        state["_dual_coef_"] = stored_whole(state["_dual_coef_"])
    if len(portable.counts) == 1:  # LIBSVM counts two classes where there are none
        state["_n_support"] = state["_n_support"].repeat(2)
    if callable(model.kernel):
        state["_BaseLibSVM__Xfit"] = model._X_fit
    else:
        state["n_features_in_"] = portable.shape[1]
    state["_effective_probability"] = len(portable.slopes) > 0
    vars(new).update(state)
    _copy_attributes(model, new, SHARED + KERNEL_ONLY)


def _ours(part: Any) -> Any:
    cls = type(part)
    if isinstance(part, type) and part in OURS:
        return OURS[part]
    if cls not in OURS:
        if isinstance(part, BaseEstimator) and _is_svm(cls) and not isinstance(part, Estimator):
            refuse(part, "fastsmo", "it is a subclass, which may predict in a way of its own")
        return None
    new = _with_parameters(OURS[cls], part)
    if "intercept_" not in vars(part):
        return new
    if not isinstance(new, KernelEstimator):
        vars(new).update(dual_gap_=np.nan, _alpha=None, _methods=())
        _copy_attributes(part, new, SHARED + LINEAR_ONLY)
        return new
    portable, classes = portable_of(part), getattr(part, "classes_", None)
    if classes is not None and len(classes) != len(portable.counts):
        reason = "a class had no weight, so scikit-learn has lost track of the labels. Fit it again"
        refuse(part, "fastsmo", reason)
    install(new, portable, classes)
    new._X_fit = getattr(part, "_BaseLibSVM__Xfit", None) if callable(part.kernel) else None
    _copy_attributes(part, new, SHARED + KERNEL_ONLY)
    return new


def _with_parameters(cls: Any, model: Any) -> Any:
    """An unfitted `cls` with the model's parameters and requests for metadata."""
    new, parameters = cls(), model.get_params(deep=False)
    known = new.get_params(deep=False)
    if parameters.get("probability", "deprecated") in ("deprecated", False):
        parameters.pop("probability", None)  # each library has its own way to say no
    elif "probability" not in known:
        refuse(model, f"This version of {TARGET}", "it has no probability=True")
    for name in parameters.keys() & known.keys():
        value = parameters[name]
        setattr(new, name, value if callable(value) else copy.deepcopy(value))
    _copy_requests(model, new)
    return new


def _copy_requests(model: Any, new: Any) -> None:
    """Their record refers to its owner, so they are made again."""
    if requests := getattr(model, "_metadata_request", None):
        with config_context(enable_metadata_routing=True):
            for method in ("fit", "partial_fit", "score"):
                if wanted := getattr(requests, method).requests:
                    getattr(new, f"set_{method}_request")(**wanted)


def _copy_attributes(model: Any, new: Any, names: tuple[str, ...]) -> None:
    for name in vars(model).keys() & names:
        setattr(new, name, copy.deepcopy(getattr(model, name)))
