"""Which estimators may share work. Types must match exactly: a subclass may do anything with X."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Real
from typing import Any

import joblib
import numpy as np
import sklearn.multiclass
import sklearn.multioutput
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from fastsmo import _tuning as tuning
from fastsmo._estimators.base import Estimator
from fastsmo._estimators.callbacks import has_callbacks
from fastsmo._estimators.inputs import count_rows
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._estimators.row_view import fresh
from fastsmo._estimators.sgd import SGDSVC
from fastsmo._estimators.shared_kernel import SharedKernel, SharedRows
from fastsmo._estimators.svc import SVC, NuSVC
from fastsmo._estimators.svr import SVR, NuSVR, OneClassSVM
from fastsmo._parallel.lending import count_threads, team_for
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Ints

KERNEL_MODELS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)
LINEAR_MODELS = (LinearSVC, LinearSVR)
MODELS = (*KERNEL_MODELS, *LINEAR_MODELS, SGDSVC)
# Each wrapper's parameter for what it wraps.
WRAPPED = {
    CalibratedClassifierCV: "estimator",
    TransformedTargetRegressor: "regressor",
    sklearn.multiclass.OneVsRestClassifier: "estimator",
    sklearn.multioutput.MultiOutputRegressor: "estimator",
}


def unwrap(estimator: Any) -> list[tuple[Any, str]]:
    """The estimator, what it wraps or ends in, and so on; each with its parameters' prefix."""
    chain = [(estimator, "")]
    while True:
        estimator, prefix = chain[-1]
        if isinstance(estimator, Pipeline) and estimator.steps:
            name, inner = estimator.steps[-1]
        elif name := next((n for kind, n in WRAPPED.items() if isinstance(estimator, kind)), ""):
            inner = getattr(estimator, name, None)
        else:
            return chain
        chain.append((inner, f"{prefix}{name}__"))


def find_model(estimator: Any) -> tuple[Estimator | None, str]:
    """The fastsmo estimator inside all the wrappers and pipelines, and its parameters' prefix."""
    model, prefix = unwrap(estimator)[-1]
    return model if isinstance(model, Estimator) else None, prefix


def holds_model(estimator: Any) -> bool:
    """Whether a fastsmo estimator is anywhere inside it, as in a search or an ensemble."""
    return any(isinstance(value, Estimator) for value in estimator.get_params().values())


def last_step(estimator: Any) -> Any:
    """What the pipelines end in; the estimator itself if it is none."""
    return next(
        link for link, _ in unwrap(estimator) if type(link) is not Pipeline or not link.steps
    )


def is_known(estimator: Any) -> bool:
    """Whether all it does with X is to pick rows for a fastsmo model, which only reads them."""
    *wrappers, model = (link for link, _ in unwrap(estimator))
    return type(model) in MODELS and all(
        type(wrapper) in (CalibratedClassifierCV, TransformedTargetRegressor)
        or vars(type(wrapper)).get("_takes_views")
        for wrapper in wrappers
    )


def takes_views(estimator: Any) -> bool:
    """Whether it may be fitted to a `RowView`. A fit that is watched must see X and start cold."""
    if not is_known(estimator):
        return False
    chain = [link for link, _ in unwrap(estimator)]
    model = chain[-1]
    if type(model) is SGDSVC or model.verbose or any(map(has_callbacks, chain)):
        return False
    return not (splits_rows(estimator) and getattr(model, "kernel", None) == "precomputed")


def has_kernel(estimator: Any) -> bool:
    """A built-in one, whose value for two rows does not depend on any others."""
    model = unwrap(estimator)[-1][0]
    return isinstance(model, KernelEstimator) and is_built_in(model.kernel)


def is_valid(estimator: Any) -> bool:
    """Whether the parameters of the fastsmo model inside it are."""
    try:
        unwrap(estimator)[-1][0]._check_parameters()
    except TypeError, ValueError:
        return False
    return True


def splits_rows(estimator: Any) -> bool:
    return any(type(link) is CalibratedClassifierCV for link, _ in unwrap(estimator))


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Team]:
    """The team for many fits. scikit-learn saves and restores the warnings filters as it works,
    which threads do out of turn, so they are restored once more at the end."""
    with warnings.catch_warnings(), team_for(n_jobs) as team:
        yield team


def in_this_thread(estimator: Any) -> AbstractContextManager[Any]:
    """For a fit to a view, which must not be sent to joblib's workers."""
    is_at_risk = type(estimator) not in MODELS and splits_rows(estimator)
    return joblib.parallel_config("sequential") if is_at_risk else nullcontext()


def unfitted(estimator: Any) -> Any:
    """A clone of a clone."""
    is_simple = type(estimator) in MODELS and not has_callbacks(estimator)
    return fresh(estimator) if is_simple else clone(estimator)


def share_kernel(
    rows: SharedRows, estimators: Iterable[Any], share: float, team: Team
) -> SharedKernel | None:
    """For estimators that take views and agree on the kernel. None if they have none, or if
    something is wrong: each fit that it concerns will then say what."""
    models = [unwrap(estimator)[-1][0] for estimator in estimators]
    if not isinstance(models[0], KernelEstimator):
        return None
    values = (getattr(model, "C", 1.0) for model in models)
    bound = max([float(C) for C in values if isinstance(C, Real) and float(C) > 0], default=1.0)
    try:
        models[0]._check_parameters()
        return SharedKernel(rows, models[0], bound, count_threads(team), share, team)
    except TypeError, ValueError:
        return None


def storage_order(estimator: Any, y: Data, n_rows: int) -> Ints | None:
    """Class by class, as the pairs of a classifier read them."""
    if not is_classifier(estimator) or getattr(y, "shape", None) != (n_rows,):
        return None
    y = np.asarray(y)
    return y.argsort(kind="stable") if y.dtype.kind in "biufU" else None


def fit_cycles(estimator: Any, X: Data, kernel: SharedKernel | None = None) -> float:
    """The order of one fit's cost; 0 if it is mostly Python."""
    n_rows, shape = count_rows(X), getattr(X, "shape", ())
    values = getattr(X, "nnz", n_rows * (*shape[1:], 100)[0])
    if isinstance(unwrap(estimator)[-1][0], KernelEstimator):
        values = n_rows**2 / 16 + (0 if kernel and kernel.is_stored else values)
    return tuning.FIT_CYCLES_PER_VALUE * values * (values >= tuning.THREADED_FIT_VALUES)


def other_backend() -> Any:
    """The backend that a `joblib.parallel_config` names, unless it is one of threads."""
    backend = joblib.parallel.get_active_backend(prefer="threads")[0]
    return None if getattr(backend, "uses_threads", False) else backend
