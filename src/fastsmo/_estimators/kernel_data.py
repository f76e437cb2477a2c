"""From a kernel estimator's parameters and X to the kernel matrix that the solvers take."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._kernels.functions import BUILT_IN, Kernel, Precomputed
from fastsmo._kernels.layout import best_layout, choose_center
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._kernels.stored import survey
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Floats
from fastsmo._warn import warn

ASYMMETRY = 1e-5  # of the largest value: more than rounding to float32 and back could explain


def is_built_in(kernel: Any) -> bool:
    return not callable(kernel) and kernel != "precomputed"


def read_kernel_input(estimator: Any, X: Data, team: Team) -> Matrix:
    """The training rows, or the square matrix of a precomputed or callable kernel."""
    inputs.refuse_dask(estimator, X)
    if is_built_in(estimator.kernel):
        return inputs.read_training_matrix(estimator, X, team)
    if callable(estimator.kernel):
        matrix = call_kernel(estimator.kernel, X, X)
        for stale in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(stale, None)
        return matrix
    if sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    matrix = inputs.read_matrix(estimator, X, reset=True)
    if matrix.n_rows != matrix.n_columns:
        inputs.require_finite(estimator, matrix, matrix.moments(team)[0])
        raise ValueError(
            "Precomputed matrix must be a square matrix. "
            f"Input is a {matrix.n_rows}x{matrix.n_columns} matrix."
        )
    return matrix


def call_kernel(kernel: Any, X: Data, X_train: Data) -> Matrix:
    K = inputs.checked_structure(kernel(X, X_train))
    K = K.toarray() if sp.issparse(K) else K
    K = check_array(K, dtype=inputs.FLOATS, order="C", input_name="kernel(X, X_train)")
    if K.shape != (expected := (inputs.count_rows(X), inputs.count_rows(X_train))):
        raise ValueError(
            f"The kernel returned shape {K.shape}; it should be {expected}, with a row for each "
            "row of X and a column for each of the samples at training time"
            + (", so square in `fit`." if X is X_train else ".")
        )
    return Matrix(K)


def build_kernel_matrix(
    estimator: Any, matrix: Matrix, weights: Floats, team: Team
) -> KernelMatrix:
    kept, cache_bytes = weights.nonzero()[0], cache_bytes_of(estimator)
    if not is_built_in(estimator.kernel):
        return KernelMatrix(*_symmetric(estimator, matrix, team), kept, cache_bytes, team)
    kind, gamma, center = BUILT_IN[estimator.kernel], estimator.gamma, None
    matrix = best_layout(matrix, team)
    if gamma == "auto":
        gamma = 1 / matrix.n_columns
    elif gamma == "scale":
        gamma = weighted_gamma(kind, matrix, weights, team)
    if not matrix.is_sparse:
        is_movable = kind.is_shift_invariant or (kind.is_linear and estimator._sums_to_zero)
        center = choose_center(matrix, kept, team) if is_movable else np.zeros(matrix.n_columns)
    kernel = kind(float(gamma), estimator.degree, estimator.coef0, center)
    return KernelMatrix(kernel, matrix, kept, cache_bytes, team)


def cache_bytes_of(estimator: Any) -> int:
    return int(min(estimator.cache_size, 2.0**40) * 2**20)


def weighted_gamma(kind: type[Kernel], matrix: Matrix, weights: Floats, team: Team) -> float:
    shares = weights / weights.max()
    return kind.scale_gamma(matrix, shares / shares.sum(), team)


class Reader(Protocol):
    """Where a fit gets its rows and its kernel matrix."""

    def read(self, estimator: Any, X: Data, team: Team) -> Matrix: ...

    def build(
        self, estimator: Any, matrix: Matrix, weights: Floats, team: Team
    ) -> KernelMatrix: ...


class _Afresh:
    read, build = staticmethod(read_kernel_input), staticmethod(build_kernel_matrix)


AFRESH: Reader = _Afresh()


def _symmetric(estimator: Any, matrix: Matrix, team: Team) -> tuple[Kernel, Matrix]:
    largest, asymmetry = survey(matrix.X, team)
    inputs.require_finite(estimator, matrix, np.array(largest))
    if asymmetry <= ASYMMETRY * largest:
        return Precomputed(largest, asymmetry), matrix
    warn(
        f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {asymmetry:.2g}, "
        "so no model can be optimal for it. This one is fitted to (K + K.T) / 2.",
        ConvergenceWarning,
    )
    return Precomputed(largest, is_symmetrised=True), Matrix(matrix.X / 2 + matrix.X.T / 2)


def scale_gamma(X: Data, kernel: str = "rbf") -> float:
    """The value that gamma='scale' has on X."""
    X = check_array(inputs.checked_structure(X), accept_sparse="csr", dtype=inputs.FLOATS)
    return BUILT_IN[kernel].scale_gamma(Matrix(X), np.full(X.shape[0], 1 / X.shape[0]), Team())
