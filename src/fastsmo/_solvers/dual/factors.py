"""Kernel matrices in forms that can solve (K + diagonal) x = b.

A form may have `n_weights` further unknowns, which then follow x and b in each vector.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.matrix import Evaluator
from fastsmo._parallel.team import Team
from fastsmo._solvers.cholesky import Solve, factorize, least_shift
from fastsmo._types import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
PIVOTS = 64


class DenseKernel:
    """K in full. An indefinite one is shifted until it is not, which turns a solve into a
    proximal step that still cannot lose ground."""

    damping = 1e-14  # the least diagonal, relative to K's own, that keeps solves accurate
    n_weights = 0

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

    def scores(self, coef: Floats, w: Floats) -> tuple[Floats, Floats]:
        return self.K @ coef + self.shift * coef, w

    def solver(self, extra: Floats) -> Solve:
        return factorize(self.K, extra + self.shift, self.work)


class LowRankKernel:
    """K = F @ F.T, solved through the Woodbury identity in time linear in the rows.

    The weights w are unknowns too, held to F.T @ coef by an equation. Scores are then F @ w, which
    stays accurate where rounding swamps K @ coef.
    """

    damping = 1e-13

    def __init__(self, factor: Matrix, team: Team) -> None:
        self.factor, self.team, self.n_weights = factor, team, factor.n_columns + 1
        self.diagonal = factor.moments(team)[1] + 1e-300

    def scores(self, coef: Floats, w: Floats) -> tuple[Floats, Floats]:
        """The scores, and what w lacks."""
        factor, team = self.factor, self.team
        return factor.dots(w[None], team)[0], factor.combine(coef[None], team)[0] - w

    def solver(self, extra: Floats) -> Solve:
        factor, team, inverse, n = self.factor, self.team, 1 / extra, len(extra)
        small = factorize(factor.outer(inverse[None], team)[0], 1.0)

        def solve(b: Floats) -> Floats:
            w = small(factor.combine(b[:, :n] * inverse, team) + b[:, n:])
            return np.hstack([(b[:, :n] - factor.dots(w, team)) * inverse, w])

        return solve


def bordered(solve: Solve, members: Floats) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    """From a solver of A x = b, one of A x + members.T @ levels = b with members @ x given."""
    responses = solve(members)
    coupling = members @ responses.T
    coupling = np.linalg.pinv(np.nan_to_num(coupling)) if len(members) > 1 else 1 / coupling

    def solve_bordered(b: Floats, sums: Floats) -> tuple[Floats, Floats]:
        x = solve(b[None])[0]
        levels = np.dot(coupling, members @ x - sums)
        return x - levels @ responses, levels

    return solve_bordered


def pivoted_cholesky(K: Evaluator, rows: Ints, accuracy: float, max_rank: int) -> Matrix | None:
    """F with K[rows, rows] = F @ F.T to this relative accuracy, if `max_rank` columns are enough.

    Each pass offers the worst-explained rows as pivots, and keeps those that are not redundant.
    """
    parts = np.split(rows, range(PIVOTS, len(rows), PIVOTS))
    diagonal = np.concatenate([K.block(part, part).diagonal().copy() for part in parts])
    if diagonal.min() < 0:
        return None
    lengths = np.sqrt(diagonal + 1e-300)
    unexplained = np.sign(diagonal)  # of each row's diagonal, as a share
    columns, rank = np.empty((max_rank, len(rows))), 0  # for K scaled to a unit diagonal
    while (worst := unexplained.max()) > (floor := max(accuracy, (100 + rank) * EPSILON)):
        if rank == max_rank or unexplained.min() < -1e-9:  # the latter: K is indefinite
            return None
        offered = np.argsort(-unexplained, kind="stable")[:PIVOTS]
        block = K.block(rows[offered], rows) / lengths[offered, None] / lengths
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
