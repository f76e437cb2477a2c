"""The layout in which linear models read their rows, chosen once from the values themselves."""

import numpy as np
import scipy.linalg

from fastsmo import _tuning as tuning
from fastsmo._data.compress import compressed, without_empty_columns
from fastsmo._data.gram import gram
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._types import Floats, Ints


def lay_out(matrix: Matrix, team: Team) -> tuple[Matrix, Ints | None]:
    """Compress long rows that are mostly zeros, and leave out the empty columns of sparse ones.
    Return the columns that are left, or None for all."""
    if matrix.n_columns < tuning.SHORTEST_COMPRESSED_ROW or matrix.n_columns >= 2**31:
        return matrix, None
    if not matrix.is_sparse:
        if matrix.moments(team)[3].sum() > tuning.SPARSE_SHARE * matrix.n_values:
            return matrix, None
        matrix = compressed(matrix, team)
    if not matrix.n_values:
        return matrix, None
    matrix, columns = without_empty_columns(matrix)
    if matrix.n_values > 2 * tuning.SPARSE_SHARE * matrix.n_rows * matrix.n_columns:
        dense = Matrix(matrix.X.toarray())
        dense.bias = matrix.bias
        return dense, columns
    return matrix, columns


class RowSpan:
    """Rows that are fewer than their columns, in an orthonormal basis of the space that they span.

    With X X^T = L L^T by pivoted Cholesky, the rows of L have the same inner products as those of
    X, so an L2 problem on them has the same dual. The work is done when it is first asked for.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._parts: tuple[Matrix, Ints, Floats] | None = None

    def rows(self, team: Team) -> Matrix:
        return self._factor(team)[0]

    def coordinates(self, W: Floats, team: Team) -> Floats:
        """Weights for X as weights for `rows`; the bias's stay last."""
        _, pivots, triangle = self._factor(team)
        scores = self.matrix.dots(W, team) - self.matrix.bias * W[:, -1:]
        return np.column_stack([_divide(triangle, scores[:, pivots], "N"), W[:, -1]])

    def weights(self, Z: Floats, team: Team) -> Floats:
        """The other way round."""
        _, pivots, triangle = self._factor(team)
        factors = np.zeros((len(Z), self.matrix.n_rows))
        factors[:, pivots] = _divide(triangle, Z[:, :-1], "T")
        W = self.matrix.combine(factors, team)
        W[:, -1] = Z[:, -1]
        return W

    def _factor(self, team: Team) -> tuple[Matrix, Ints, Floats]:
        if self._parts is None:
            dense = Matrix(self.matrix.X.toarray()) if self.matrix.is_sparse else self.matrix
            products = gram(dense, slice(None), None, team)
            with one_blas_thread():
                L, order, rank, _ = scipy.linalg.lapack.dpstrf(products, lower=True)
            L, order = np.tril(L)[:, :rank], order - 1
            rows = Matrix(L[order.argsort()])
            rows.bias = self.matrix.bias
            self._parts = rows, order[:rank], L[:rank]
        return self._parts


def _divide(triangle: Floats, lines: Floats, how: str) -> Floats:
    with one_blas_thread():
        return scipy.linalg.solve_triangular(triangle, lines.T, how, True, check_finite=False).T
