"""Kernel matrices in forms that can solve (K + diagonal) x = b."""

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._solvers.cholesky import Solve, factorize, least_shift
from fastsmo._solvers.kernel.tiles import Tiles
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)


class DenseKernel:
    """K in full. An indefinite one is shifted until it is not, which turns a solve into a
    proximal step that still cannot lose ground."""

    damping = 1e-14  # the least diagonal, relative to K's own, that keeps solves accurate

    def __init__(self, K: Floats) -> None:
        self.K = K
        self.diagonal = np.abs(K.diagonal())
        self.diagonal += EPSILON * np.abs(K[0]).max() + 1e-300
        self.work = np.empty(K.shape)
        shift = least_shift(K, self.work)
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


def pivoted_cholesky(tiles: Tiles, rows: Ints, max_rank: int) -> Matrix | None:
    """F with K[rows, rows] = F @ F.T to rounding error, if `max_rank` columns are enough."""
    parts = np.split(rows, range(32, len(rows), 32))
    diagonal = np.concatenate([tiles.block(part, part).diagonal().copy() for part in parts])
    if diagonal.min() < 0:
        return None
    scale = 1 / (diagonal + 1e-300)
    left, columns = diagonal.copy(), np.empty((max_rank, len(rows)))
    for rank in range(max_rank + 1):
        unexplained = left * scale
        pivot = int(unexplained.argmax())
        if unexplained.min() < -1e-9:  # indefinite
            return None
        if unexplained[pivot] < (100 + rank) * EPSILON:
            return Matrix(np.ascontiguousarray(columns[:rank].T)) if rank else None
        if rank < max_rank:
            column = tiles.block(rows[pivot : pivot + 1], rows)[0]
            column -= columns[:rank, pivot] @ columns[:rank]
            columns[rank] = column / np.sqrt(left[pivot])
            left -= np.square(columns[rank])
    return None
