"""One model for each column of Y: fit them together, and predict with all of them at once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastsmo import _tuning as tuning
from fastsmo._estimators.inputs import count_rows, read_raw_weights
from fastsmo._estimators.row_view import RowView, fresh, values_of
from fastsmo._estimators.shared_kernel import SharedRows
from fastsmo._models.joint import JointModel, join
from fastsmo._models.kernel import KernelModel
from fastsmo._parallel.lending import count_threads, map_fits
from fastsmo._parallel.team import Team
from fastsmo._search import sharing
from fastsmo._search.progress import Progress
from fastsmo._types import Data, Floats


def fit_columns(
    wrapper: Any,
    X: Data,
    column: Callable[[int], Any],
    indices: Sequence[int],
    params: dict[str, Any],
) -> list[Any]:
    """A clone of the wrapper's estimator, which takes views, for `column(index)` of each index."""
    estimator = clone(wrapper.estimator)
    title = type(wrapper).__name__ if getattr(wrapper, "verbose", 0) else None
    progress = Progress(title, len(indices))
    n_jobs = sharing.unwrap(estimator)[-1][0].n_jobs if wrapper.n_jobs is None else wrapper.n_jobs
    is_linear = type(estimator) in sharing.LINEAR_MODELS and params.keys() <= {"sample_weight"}
    if type(estimator) in sharing.MODELS:
        estimator._check_parameters()
    with sharing.threads(n_jobs) as team:
        if is_linear and indices:
            weights = params.get("sample_weight")
            return _fit_linear(estimator, values_of(X), column, indices, weights, progress, team)
        if not isinstance(X, RowView) and len(indices) > 1:
            X = _share(estimator, X, params.get("sample_weight"), len(indices), team)
        cycles = sharing.fit_cycles(estimator, X, X.kernel if isinstance(X, RowView) else None)

        def fit(index: int, team: Team) -> Any:
            with sharing.in_this_thread(estimator):
                model = sharing.unfitted(estimator).fit(X, column(index), **params)
            progress.advance()
            return model

        return map_fits(team, fit, indices, [cycles] * len(indices))


def _share(estimator: Any, X: Data, weights: Data, n_fits: int, team: Team) -> Data:
    share = 1 / min(n_fits, count_threads(team))
    if not (kernel := sharing.share_kernel(SharedRows(X), [estimator], share, team)):
        return X
    with suppress(TypeError, ValueError):  # which the fits will raise
        weights = np.maximum(read_raw_weights(weights, count_rows(X)), 0)
        if weights.any():  # now, while all the threads can help
            kernel.build(kernel.estimator, kernel.matrix, weights, team)
    return RowView(X, kernel=kernel)


def _fit_linear(
    estimator: Any,
    X: Data,
    column: Callable[[int], Any],
    indices: Sequence[int],
    weights: Data,
    progress: Progress,
    team: Team,
) -> list[Any]:
    first, models = fresh(estimator)._prepare(X, column(indices[0]), weights, team), []
    size = max(1, tuning.LINEAR_BATCH_VALUES // (4 * first.n_rows))  # of targets held at a time
    for begin in range(0, len(indices), size):
        sets = [estimator._with_target(first, column(i)) for i in indices[begin : begin + size]]
        for data, state in zip(sets, fresh(estimator)._solve_many(sets, team), strict=True):
            models.append(fresh(estimator))
            models[-1]._publish(data, state, team)
        progress.advance(len(sets))
    return models


class Joint(NamedTuple):
    """The kernel models of some estimators, and one for all their outputs, if that pays."""

    parts: list[KernelModel]
    model: JointModel | None


def join_kernel_models(
    estimators: Sequence[Any], known: Joint | None, are_trusted: bool = False
) -> Joint | None:
    """None unless they are kernel models of one type. What is `known` is used if it still holds."""
    if not _are_alike(estimators, sharing.KERNEL_MODELS) or any(
        e._stored_model for e in estimators
    ):
        return None
    parts = [estimator._model() for estimator in estimators]
    if known and known.parts == parts:
        return known
    first = estimators[0]
    if not all(
        (e.kernel, e.shape_fit_) == (first.kernel, first.shape_fit_) and e._X_fit is first._X_fit
        for e in estimators
    ):
        return Joint(parts, None)
    return Joint(parts, join(parts, [e.support_ for e in estimators], are_trusted))


def decide_together(
    estimators: Sequence[Any],
    joint: Joint | None,
    X: Data,
    slack: Callable[[Floats], Floats] | None,
) -> Floats | None:
    """(row, estimator): decision values or predicted targets. None if no work can be shared.
    Each row's may be off by its `slack`."""
    if joint and joint.model:
        first = estimators[0]
        intercepts = np.array([estimator._intercept_[0] for estimator in estimators], np.float64)
        queries, sign = first._read_queries(values_of(X)), first._public_sign
        method = slack and partial(joint.model.rough_values, slack=lambda v: slack(sign * v))
        return first._apply(queries, joint.model, intercepts, lambda v: sign * v, method)
    if not _are_alike(estimators, sharing.LINEAR_MODELS):
        return None
    lines = [np.atleast_2d(estimator._dense_coef()) for estimator in estimators]
    if {line.shape for line in lines} != {(1, estimators[0].n_features_in_)}:
        return None
    stacked = fresh(estimators[0])
    stacked.coef_ = np.concatenate(lines)
    stacked.intercept_ = np.hstack([estimator.intercept_ for estimator in estimators])
    return stacked._decide(X, lambda scores: scores.T)


def _are_alike(estimators: Sequence[Any], kinds: tuple[type, ...]) -> bool:
    types = set(map(type, estimators))
    is_known = (
        len(estimators) > 1 and len(types) == 1 and types <= set(kinds) - {sharing.OneClassSVM}
    )
    return is_known and all(estimator.__sklearn_is_fitted__() for estimator in estimators)
