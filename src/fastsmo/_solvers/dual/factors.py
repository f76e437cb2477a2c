"""Kernel matrices in forms that can solve (K + diagonal) x = b."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team
from fastsmo._solvers.cholesky import Solve, factorize, least_shift
from fastsmo._types import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
PIVOTS = 64


class DenseKernel:
    """K in full. An indefinite one is shifted until it is not, which turns a solve into a
    proximal step that still cannot lose ground."""

    damping = 1e-14  # the least diagonal, relative to K's own, that keeps solves accurate

    def __init__(self, K: Floats) -> None:
        self.K, self.work = K, np.empty(K.shape)
        self._measure()
        if self.shift:
            # Moves keep the coefficients' sum, so centring K changes no objective. It makes some
            # kernels definite, such as negative distances.
            means = K.mean(axis=1)
            K -= means
            K -= (means - means.mean())[:, None]
            self._measure()

    def _measure(self) -> None:
        self.diagonal = np.abs(self.K.diagonal())
        self.diagonal += EPSILON * np.abs(self.K[0]).max() + 1e-300
        shift = least_shift(self.K, self.work)
        self.shift = shift if shift > 1e-9 * self.diagonal.max() else 0.0

    def times(self, x: Floats) -> Floats:
        return self.K @ x + self.shift * x

    def solver(self, extra: Floats) -> Solve:
        return factorize(self.K, extra + self.shift, self.work)


class LowRankKernel:
    """K = F @ F.T, solved through the Woodbury identity in time linear in the rows."""

    damping = 1e-13

    def __init__(self, factor: Matrix, team: Team) -> None:
        self.factor, self.team = factor, team
        self.diagonal = factor.moments(team)[1] + 1e-300

    def times(self, x: Floats) -> Floats:
        return self.factor.dots(self.factor.combine(x[None], self.team), self.team)[0]

    def solver(self, extra: Floats) -> Solve:
        factor, team, inverse = self.factor, self.team, 1 / extra
        small = factorize(factor.outer(inverse[None], team)[0], 1.0)
        return lambda b: (b - factor.dots(small(factor.combine(b * inverse, team)), team)) * inverse


def pivoted_cholesky(tiles: Tiles, rows: Ints, accuracy: float, max_rank: int) -> Matrix | None:
    """F with K[rows, rows] = F @ F.T to this relative accuracy, if `max_rank` columns are enough.

    Each pass offers the worst-explained rows as pivots, and keeps those that are not redundant.
    """
    parts = np.split(rows, range(PIVOTS, len(rows), PIVOTS))
    diagonal = np.concatenate([tiles.block(part, part).diagonal().copy() for part in parts])
    if diagonal.min() < 0:
        return None
    lengths = np.sqrt(diagonal + 1e-300)
    unexplained = np.sign(diagonal)  # of each row's diagonal, as a share
    columns, rank = np.empty((max_rank, len(rows))), 0  # for K scaled to a unit diagonal
    while (worst := unexplained.max()) > (floor := max(accuracy, (100 + rank) * EPSILON)):
        if rank == max_rank or unexplained.min() < -1e-9:  # the latter: K is indefinite
            return None
        offered = np.argsort(-unexplained, kind="stable")[:PIVOTS]
        block = tiles.block(rows[offered], rows) / lengths[offered, None] / lengths
        block -= columns[:rank, offered].T @ columns[:rank]
        corner, order, count, _ = dpstrf(
            block[:, offered], max(floor / 2, 0.02 * worst), lower=True
        )
        if not (count := min(count, max_rank - rank)):
            return None
        new = solve_triangular(corner[:count, :count], block[order[:count] - 1], lower=True)
        columns[rank : rank + count] = new
        unexplained -= np.einsum("ki,ki->i", new, new)
        rank += count
    return Matrix(np.multiply(columns[:rank].T, lengths[:, None], order="C")) if rank else None
