"""From a kernel estimator's parameters and X to the kernel matrix that the solvers take."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from fastsmo._estimators.base import is_dask
from fastsmo._estimators.inputs import FLOATS, checked_structure, read_training_matrix
from fastsmo._runtime.team import Team
from fastsmo._solvers.kernel.function import KernelFunction, choose_center
from fastsmo._solvers.kernel.gram import OVERFLOW, Gram
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Data, Floats


def read_kernel_input(estimator: Any, X: Data, team: Team) -> Matrix:
    """The training rows, or the square matrix of a precomputed or callable kernel."""
    if is_dask(X):
        raise TypeError(
            f"{type(estimator).__name__} needs all rows in memory, and will not gather a Dask "
            "array unasked. Pass X.compute() or a sample of it, or fit LinearSVC or LinearSVR, "
            "which leave the rows on the workers."
        )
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


def _scale_gamma(matrix: Matrix, weights: Floats, team: Team, is_used: bool) -> float:
    """1 / (d v), with v the variance of all entries, each weighted as its row is."""
    shares = weights / weights.max()
    shares /= shares.sum()
    d = matrix.n_columns
    mean, square = (matrix.moments(team) * shares).sum(axis=1) / d
    if mean * mean > 0.99 * square and not matrix.is_sparse:  # the difference would cancel
        mean, square = (matrix.moments(team, np.full(d, mean)) * shares).sum(axis=1) / d
    variance = float(square - mean * mean)
    if not variance < np.inf:
        raise ValueError(OVERFLOW)
    if variance > 1e-300:
        return 1 / (d * variance)
    rows = matrix.X[np.flatnonzero(weights)]
    if is_used and rows.max() > rows.min():
        raise ValueError("X is too small: its variance underflows float64. Scale it.")
    return 1.0
