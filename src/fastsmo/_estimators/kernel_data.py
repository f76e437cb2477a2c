"""From a kernel estimator's parameters and X to the kernel matrix that the solvers take."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_outlier_detector
from sklearn.utils import check_array

from fastsmo._data.matrix import Matrix
from fastsmo._estimators.inputs import FLOATS, checked_structure, read_training_matrix, refuse_dask
from fastsmo._kernels.functions import KernelFunction, choose_center
from fastsmo._kernels.matrix import OVERFLOW, Gram
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import thread_count
from fastsmo._types import Data, Floats


def read_kernel_input(estimator: Any, X: Data, team: Team) -> Matrix:
    """The training rows, or the square matrix of a precomputed or callable kernel."""
    refuse_dask(estimator, X)
    if callable(estimator.kernel):
        matrix = call_kernel(estimator.kernel, X, X)
        for stale in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(stale, None)
    elif estimator.kernel == "precomputed" and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    else:
        matrix = read_training_matrix(estimator, X, team)
    if not is_built_in(estimator.kernel) and matrix.n_rows != matrix.n_columns:
        raise ValueError(
            "Precomputed matrix must be a square matrix. "
            f"Input is a {matrix.n_rows}x{matrix.n_columns} matrix."
        )
    return matrix


def is_built_in(kernel: Any) -> bool:
    return not callable(kernel) and kernel != "precomputed"


def call_kernel(kernel: Any, X: Data, X_train: Data) -> Matrix:
    K = checked_structure(kernel(X, X_train))
    K = K.toarray() if sp.issparse(K) else K
    return Matrix(check_array(K, dtype=FLOATS, order="C", input_name="kernel(X, X_train)"))


def build_gram(estimator: Any, matrix: Matrix, weights: Floats, team: Team, movable: bool) -> Gram:
    """`movable` says whether moving the origin leaves a linear-kernel model as it is."""
    pinned = vars(estimator).get("_pinned")
    if pinned is None:
        return _new_gram(estimator, matrix, weights, team, movable)
    if not pinned:
        pinned.append(_new_gram(estimator, matrix, weights, team, movable))
        pinned[0].memory = {}
    return pinned[0]


def _new_gram(estimator: Any, matrix: Matrix, weights: Floats, team: Team, movable: bool) -> Gram:
    kept = np.flatnonzero(weights)
    if not is_built_in(estimator.kernel):
        return Gram(KernelFunction("precomputed"), matrix, kept, team)
    size = matrix.n_rows * matrix.n_columns
    if matrix.is_sparse and (
        size <= 2 * matrix.n_values or (size <= 65536 and matrix.n_columns <= 256)
    ):
        matrix = Matrix(matrix.X.toarray())  # hardly larger, and it can be centred
    gamma = estimator.gamma
    if gamma == "auto":
        gamma = 1 / matrix.n_columns
    elif gamma == "scale":
        gamma = _scale_gamma(matrix, weights, team, estimator.kernel != "linear")
    center, density = None, 1.0
    if not matrix.is_sparse:
        movable = estimator.kernel == "rbf" or (estimator.kernel == "linear" and movable)
        center, density = choose_center(matrix.X, kept, movable)
    function = KernelFunction(
        estimator.kernel, float(gamma), estimator.degree, estimator.coef0, center, density
    )
    return Gram(function, matrix, kept, team)


def shared_kernel_matrices(estimator: Any, X: Data, queries: list[Data]) -> list[Floats] | None:
    """K(X, X) and each K(query, X), if its values are dear enough to be worth keeping across
    several fits, and they fit in `cache_size`. Whatever is wrong is left for `fit` to report."""
    if not (is_built_in(getattr(estimator, "kernel", "precomputed")) and hasattr(X, "shape")):
        return None
    try:
        estimator._check_parameters()
        n_values = X.nnz if sp.issparse(X) else np.prod(X.shape)
        n_bytes = 8 * X.shape[0] * (X.shape[0] + sum(query.shape[0] for query in queries))
        if n_values < 100 * X.shape[0] or n_bytes > estimator.cache_size * 2**20:
            return None
        with Team(thread_count(estimator.n_jobs)) as team:
            matrices = [read_training_matrix(clone(estimator), Z, team) for Z in (X, *queries)]
            gram = _new_gram(
                estimator,
                matrices[0],
                np.ones(X.shape[0]),
                team,
                not is_outlier_detector(estimator),
            )
            sides = [gram.rows, *(gram.function.place(matrix, team) for matrix in matrices[1:])]
            return [
                Tiles(gram.function, side, gram.rows, False, team)
                .block(np.arange(side.matrix.n_rows), gram.kept)
                .copy()
                for side in sides
            ]
    except ValueError:
        return None


def scale_gamma(X: Data) -> float:
    """The value that gamma='scale' has on X."""
    matrix = Matrix(check_array(checked_structure(X), accept_sparse="csr", dtype=FLOATS))
    return _scale_gamma(matrix, np.ones(matrix.n_rows), Team(), True)


def _scale_gamma(matrix: Matrix, weights: Floats, team: Team, is_used: bool) -> float:
    """1 / (d v), with v the variance of all entries, each weighted as its row is."""
    shares = weights / weights.max()
    shares /= shares.sum()
    d = matrix.n_columns
    mean, square = (matrix.moments(team)[:2] * shares).sum(axis=1) / d
    if mean * mean > 0.99 * square and not matrix.is_sparse:  # the difference would cancel
        mean, square = (matrix.moments(team, np.full(d, mean))[:2] * shares).sum(axis=1) / d
    variance = float(square - mean * mean)
    if not variance < np.inf:
        raise ValueError(OVERFLOW)
    if variance > 1e-300:
        return 1 / (d * variance)
    rows = matrix.X[np.flatnonzero(weights)]
    if is_used and rows.max() > rows.min():
        raise ValueError("X is too small: its variance underflows float64. Scale it.")
    return 1.0
