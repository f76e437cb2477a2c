"""Choose, once, the form in which a training set's rows meet the kernel."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.compress import compressed
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints


def best_layout(matrix: Matrix, team: Team) -> Matrix:
    """Dense or CSR, by the values and not by how they came."""
    size = matrix.n_rows * matrix.n_columns
    if matrix.is_sparse:
        is_small = size <= tuning.SMALL_ARRAY and matrix.n_columns <= 256
        return Matrix(matrix.X.toarray()) if is_small or size <= 2 * matrix.n_values else matrix
    if size > tuning.SMALL_ARRAY and tuning.SPARSE_COLUMNS <= matrix.n_columns < 2**31:
        is_sparse = matrix.moments(team)[3].sum() < tuning.SPARSE_DENSITY * size
        return compressed(matrix, team) if is_sparse else matrix
    return matrix


def choose_center(matrix: Matrix, rows: Ints, team: Team) -> Floats:
    """An origin for dense rows, for a model that does not depend on where that is.

    Column medians keep rounding errors small, and turn standardised one-hot columns back into
    zeros, which are skipped. They are taken from a sample, since any center is a right one.
    """
    X, d = matrix.X, matrix.n_columns
    if len(rows) <= tuning.FLOAT64_ROWS:  # which needs a center only far from the origin
        step = np.subtract(X[rows[0]], X[rows[-1]], dtype=np.float64)
        if np.einsum("j,j", step, step) > 1e-3 * matrix.moments(team)[1, rows[0]]:
            return np.zeros(d)
    n_sampled = max(15, min(127, 50_000 // d))
    sample = X[rows[:: -(-len(rows) // n_sampled)]].astype(np.float64, copy=False)
    median = np.sort(sample.T, axis=1)[:, len(sample) // 2]
    center = np.where((sample == 0).mean(axis=0) < 0.2, median, 0.0)
    moved = sample - center
    is_nearer = np.abs(moved).sum() < 0.85 * np.abs(sample).sum()
    return center if is_nearer or (moved == 0).mean() > 0.5 else np.zeros(d)


def without_empty_columns(matrix: Matrix) -> tuple[Matrix, Ints]:
    """Drop the columns that a CSR matrix does not use, which changes no kernel value; and list
    those that are left."""
    X: Any = matrix.X
    used, places = np.unique(np.append(X.indices[: X.nnz], [0]), return_inverse=True)
    parts = X.data[: X.nnz], places[:-1], X.indptr
    return Matrix(sp.csr_array(parts, shape=(X.shape[0], len(used)))), used.astype(np.int64)


def is_mostly_empty(matrix: Matrix) -> bool:
    """Whether a table with an entry per column would dwarf the matrix itself."""
    return matrix.is_sparse and matrix.n_columns > max(1 << 18, min(matrix.n_values, 2**31 - 1))
