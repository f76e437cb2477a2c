"""A kernel model's values on the given rows and on its own support vectors, and what they prove."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, gen_batches

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._estimators.inputs import count_rows
from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._models.kernel import BATCH_VALUES
from fastsmo._types import Data, Floats, Ints

AT_BOUND = 1e-9  # the relative distance from its bound at which a coefficient has reached it
NOT_TRAINING = "These are not the training rows and weights, so there is no dual."
NO_KERNEL = "|w| and the primal need the kernel matrix of the training rows."
INDEFINITE = "The kernel is not positive definite here: there is no feature space, and no |w|."


def values_on(estimator: Any, X: Data, rows: Ints) -> Iterator[Floats]:
    """`KernelModel.values` for some rows of X, a batch at a time."""
    # A kernel that is not built in has a column for every training row.
    most = 8192 if is_built_in(estimator.kernel) else 128
    size = min(BATCH_VALUES // estimator._model().n_outputs + 1, most)
    for batch in gen_batches(len(rows), size):
        yield estimator._decide(_safe_indexing(X, rows[batch]), lambda values: values)


def values_on_support(estimator: Any, X: Data) -> Iterator[Floats] | None:
    """None for a precomputed kernel, unless X is that of the training rows."""
    if not len(estimator.support_) or is_built_in(estimator.kernel):
        return _on_vectors(estimator)
    if callable(estimator.kernel):
        X = estimator._X_fit.tocsr() if sp.issparse(estimator._X_fit) else estimator._X_fit
    elif count_rows(X) != estimator.shape_fit_[0] or not _is_symmetric(X):
        return None
    return values_on(estimator, X, estimator.support_)


def holds_support(estimator: Any, values: Floats, support_values: Floats | None) -> bool:
    """Whether the support vectors are in their places among the rows, which lie along the last
    axis. A pipeline's `transform` may round differently from the `fit_transform` that trained."""
    if support_values is None or values.shape[-1] != estimator.shape_fit_[0]:
        return False
    size = min(np.abs(support_values).max(initial=0), 1.0)
    return np.allclose(values[..., estimator.support_], support_values, 1e-4, 1e-4 * size)


def count_bounded(alpha: Floats, bounds: Floats) -> int | None:
    """None if a coefficient passes its bound: the model was fitted with other weights."""
    if (alpha > bounds * (1 + AT_BOUND)).any():
        return None
    return int((alpha >= bounds * (1 - AT_BOUND)).sum())


def notes_on(problems: list[Any], lacks_kernel: bool, lacks_norm: bool) -> list[str]:
    notes = [NOT_TRAINING] * any(problem.dual is None for problem in problems)
    return notes + [NO_KERNEL if lacks_kernel else INDEFINITE] * lacks_norm


def _on_vectors(estimator: Any) -> Iterator[Floats]:
    model = estimator._model()
    if n_rows := model.vectors.shape[0]:
        with estimator._team(model.cycles(n_rows) > tuning.PREDICTION_TEAM_CYCLES) as team:
            yield from model.values(Matrix(model.vectors), estimator._intercept_.copy(), team)


def _is_symmetric(K: Data) -> bool:
    """Tell the training rows' kernel matrix from that of as many other rows, without a copy."""
    K = K if sp.issparse(K) else np.asarray(K)
    probe = np.cos(np.arange(K.shape[0])).astype(np.result_type(K.dtype, np.float32))
    left, right = probe @ K, K @ probe
    return bool(np.abs(left - right).max() <= 1e-3 * np.abs(right).max())
