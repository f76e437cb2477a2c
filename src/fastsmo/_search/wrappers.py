"""OneVsRestClassifier and MultiOutputRegressor."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import sklearn.multiclass
import sklearn.multioutput
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted

from fastsmo._data.sparse import as_array
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import Versioned, public
from fastsmo._estimators.inputs import count_rows, is_dask
from fastsmo._estimators.row_view import RowView, values_of
from fastsmo._estimators.shared_kernel import columns_of
from fastsmo._search import outputs, sharing
from fastsmo._search.on_dask import gather_companions
from fastsmo._types import Data, Floats
from fastsmo._warn import warn


def _lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a prediction method map itself over the blocks of a Dask array, as the model's does."""

    @functools.wraps(method)
    def wrapper(self: ManyOutputs, X: Data) -> Any:
        check_is_fitted(self)
        if not (is_dask(X) and sharing.holds_model(self)):
            return method(self, X)
        from fastsmo._dask.prediction import map_rows

        return map_rows(self, method.__name__, X)

    return wrapper  # type: ignore[return-value]


class ManyOutputs(Versioned):
    estimator: Any
    estimators_: list[Any]
    _packed: outputs.Joint | None = None  # never pickled

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy of a classifier's `predict`, or the R² of a regressor's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        y, params = self._gather(X, y, {"sample_weight": sample_weight})
        predicted = self.predict(X)  # type: ignore[attr-defined]
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, predicted.compute() if is_dask(predicted) else predicted, **params)

    def _gather(self, X: Data, y: Data, params: dict[str, Any]) -> tuple[Data, dict[str, Any]]:
        if not (any(map(is_dask, (X, y, *params.values()))) and sharing.holds_model(self)):
            return y, params
        return gather_companions(type(self).__name__, X, y, params)

    def _can_share(self, X: Data, y: Data) -> bool:
        has_rows = bool(getattr(X, "shape", ())) or isinstance(X, list)
        is_usual = has_rows and not (y is None or is_dask(X))
        return is_usual and sharing.takes_views(self.estimator)

    def _publish(self, estimators: list[Any]) -> None:
        for name in columns_of(self):
            delattr(self, name)
        self.estimators_ = estimators
        vars(self).update(columns_of(estimators[0]))
        self._packed = outputs.join_kernel_models(self._models(), None, are_trusted=True)

    def _models(self) -> list[Any]:
        return [e for e in self.estimators_ if type(e) in sharing.MODELS]

    def _decide(self, X: Data, slack: Any = None) -> Floats | None:
        """(row, model) for the `_models`; None if each had better be asked by itself."""
        models = self._models()
        if (joint := outputs.join_kernel_models(models, self._packed)) is not self._packed:
            self._packed = joint
        return outputs.decide_together(models, joint, X, slack)


class _OnRows:
    """Hands an estimator the rows of a view."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.estimator, name)
        is_response = name in ("predict", "predict_proba", "decision_function")
        return (lambda X: method(X.values)) if is_response else method


def _lead(scores: Floats) -> Floats:
    """Half the distance between each row's two highest scores."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return (first - second) / 2


def _nearest_to_zero(scores: Floats) -> Floats:
    return np.abs(scores).min(axis=1)


def _binarize(y: Data) -> tuple[LabelBinarizer, Any]:
    """The fitted binarizer, and y as CSC columns of 0 and 1."""
    binarizer = LabelBinarizer(sparse_output=True)
    is_table = type(y) is np.ndarray and y.ndim == 2 and y.shape[1] > 1 and len(y)
    if is_table and y.dtype.kind in "biu" and y.min() >= 0 and y.max() <= 1:
        return binarizer.fit(y[:1]), sp.csc_array(y)  # or it would sort all of y several times
    return binarizer, as_array(binarizer.fit_transform(y)).tocsc()


def _inherits(name: str) -> Any:
    """Whether scikit-learn's wrapper has this method, which depends on what it wraps."""
    return lambda self: getattr(super(OneVsRestClassifier, self), name)


@public
class OneVsRestClassifier(ManyOutputs, sklearn.multiclass.OneVsRestClassifier):
    """One classifier for each class or label, all fitted on one kernel matrix.

    Linear models share their passes over X instead, and prediction computes each kernel value
    once. With any estimator that is not fastsmo's, this is scikit-learn's class.

    Parameters
    ----------
    estimator : estimator
    n_jobs : int, default=None
        The threads for all the fits together. None leaves it to the estimator's `n_jobs`.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        An ordinary fitted model for each class or label.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    label_binarizer_ : LabelBinarizer
    multilabel_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from fastsmo import SVC, OneVsRestClassifier
    >>> X, Y = [[0], [1], [2], [3]], [[1, 0], [1, 0], [1, 1], [0, 1]]
    >>> OneVsRestClassifier(SVC(C=100)).fit(X, Y).predict([[2]]).tolist()
    [[1, 1]]
    """

    _takes_views = True

    def fit(self, X: Data, y: Data, **fit_params: Any) -> Self:
        """Fit a classifier for each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_classes)
            The classes, or a 0 or 1 for each label.
        **fit_params : dict
            For the estimator's `fit`, if metadata routing is enabled.

        Returns
        -------
        self : object
        """
        y, fit_params = self._gather(X, y, fit_params)
        is_refused = fit_params and not get_config()["enable_metadata_routing"]
        is_remote = is_dask(X) and y is not None and sharing.holds_model(self)
        if is_refused or not (is_remote or self._can_share(X, y)):
            return super().fit(values_of(X), y, **fit_params)
        checks = {"n_jobs": rules.N_JOBS, "verbose": rules.VERBOSE}
        rules.check(type(self).__name__, vars(self), checks)
        params = process_routing(self, "fit", **fit_params).estimator.fit
        binarizer, Y = _binarize(y)

        def column(index: int) -> Any:
            part, labels = slice(*Y.indptr[index : index + 2]), np.zeros(Y.shape[0], int)
            labels[Y.indices[part]] = Y.data[part]
            return labels

        counts = np.ravel((Y != 0).sum(axis=0))
        varying = ((counts > 0) & (counts < Y.shape[0])).nonzero()[0].tolist()
        if is_remote:
            from fastsmo._dask.blocks import trial_row

            models = [clone(self.estimator).fit(X, column(index), **params) for index in varying]
            X = trial_row(X)  # a constant needs only its columns
        else:
            models = outputs.fit_columns(self, X, column, varying, params)
        fitted = dict(zip(varying, models, strict=True))
        for index in sorted({*range(len(counts))} - fitted.keys()):
            label = f"{'' if counts[index] else 'not '}{binarizer.classes_[index]}"
            warn(f"Label {label} is present in all training examples.")
            fitted[index] = self._constant(values_of(X), int(counts[index] > 0))
        self.label_binarizer_, self.classes_ = binarizer, binarizer.classes_
        self._publish([fitted[index] for index in range(len(counts))])
        return self

    def _constant(self, X: Data, value: int) -> Any:
        """What scikit-learn puts in the place of a label that never changes."""
        wrapper = sklearn.multiclass.OneVsRestClassifier(self.estimator)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Label .* is present in all")
            return wrapper.fit(X, np.full((count_rows(X), 2), value)).estimators_[0]

    def _scores(self, X: Data, for_labels: bool = False) -> Floats | None:
        """(row, class), if all the estimators are fastsmo's classifiers or constants."""
        is_model = np.array([type(e) in sharing.MODELS for e in self.estimators_])
        if not (is_model.any() and is_classifier(self.estimators_[is_model.argmax()])):
            return None
        slack = _lead if self.label_binarizer_.y_type_ == "multiclass" else _nearest_to_zero
        if (found := self._decide(X, slack if for_labels else None)) is None or is_model.all():
            return found
        scores = np.empty((len(found), len(is_model)))
        scores[:, is_model] = found
        for index in (~is_model).nonzero()[0]:
            scores[:, index] = np.ravel(self.estimators_[index].decision_function(values_of(X)))
        return scores

    def _begins_with_constant(self) -> bool:
        """scikit-learn would then cut the other labels' decision values at 0.5."""
        return (
            self.multilabel_
            and type(self.estimators_[0]).__name__ == "_ConstantPredictor"
            and is_classifier(self.estimator)
            and all(hasattr(e, "decision_function") for e in self.estimators_)
            and sharing.holds_model(self)
        )

    def _ask_each(self, method: str, X: Data) -> Any:
        """As scikit-learn does. Its constants cannot read a view, so they are given the rows."""
        plain = sklearn.multiclass.OneVsRestClassifier(self.estimator)
        vars(plain).update(vars(self))
        if isinstance(X, RowView):
            plain.estimators_ = [e if sharing.is_known(e) else _OnRows(e) for e in self.estimators_]
        return getattr(plain, method)(X)

    @_lazy_on_dask
    def predict(self, X: Data) -> Any:
        """Return each row's highest-scoring class, or its labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : {ndarray, sparse matrix} of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = self._scores(X, for_labels=True)
        if scores is None and self._begins_with_constant():
            scores = self._ask_each("decision_function", X)
        if scores is None:
            return self._ask_each("predict", X)
        if self.label_binarizer_.y_type_ == "multiclass":
            return self.classes_[scores.argmax(axis=1)]
        return self.label_binarizer_.inverse_transform(scores, threshold=0)

    @available_if(_inherits("decision_function"))
    @_lazy_on_dask
    def decision_function(self, X: Data) -> Floats:
        """Score each row for each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        """
        scores = self._scores(X)
        return self._ask_each("decision_function", X) if scores is None else scores

    @available_if(_inherits("predict_proba"))
    @_lazy_on_dask
    def predict_proba(self, X: Data) -> Floats:
        """Estimate the probability of each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return self._ask_each("predict_proba", X)


@public
class MultiOutputRegressor(ManyOutputs, sklearn.multioutput.MultiOutputRegressor):
    """One regressor for each column of y, all fitted on one kernel matrix.

    Linear models share their passes over X instead, and prediction computes each kernel value
    once. With any estimator that is not fastsmo's, this is scikit-learn's class.

    Parameters
    ----------
    estimator : estimator
    n_jobs : int, default=None
        The threads for all the fits together. None leaves it to the estimator's `n_jobs`.

    Attributes
    ----------
    estimators_ : list of estimators
        An ordinary fitted model for each output.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from fastsmo import SVR, MultiOutputRegressor
    >>> model = MultiOutputRegressor(SVR(kernel="linear", epsilon=0))
    >>> model.fit([[0], [2]], [[0, 3], [2, 1]]).predict([[1]]).round(3)
    array([[1., 2.]])
    """

    _takes_views = True

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **fit_params: Any) -> Self:
        """Fit a regressor for each output.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        **fit_params : dict
            For the estimator's `fit`.

        Returns
        -------
        self : object
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        y, params = self._gather(X, y, fit_params | weights)
        if not self._can_share(X, y):
            return super().fit(values_of(X), y, **params)
        rules.check(type(self).__name__, vars(self), {"n_jobs": rules.N_JOBS})
        Y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        if Y.ndim == 1:
            raise ValueError(
                "y must have at least two dimensions for multi-output regression but has only one."
            )
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        self._publish(outputs.fit_columns(self, X, Y.T.__getitem__, range(Y.shape[1]), params))
        return self

    @_lazy_on_dask
    def predict(self, X: Data) -> Floats:
        """Predict each row's targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples, n_outputs)
        """
        if not all(map(sharing.takes_views, self.estimators_)):
            return super().predict(X)
        is_whole = len(self._models()) == len(self.estimators_) and is_regressor(
            self.estimators_[0]
        )
        found = self._decide(X) if is_whole else None
        return np.array([e.predict(X) for e in self.estimators_]).T if found is None else found
