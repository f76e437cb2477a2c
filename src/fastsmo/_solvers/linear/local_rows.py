"""Newton's sums over rows that are in memory, updated only for the rows that change."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.newton import Terms
from fastsmo._solvers.linear.problem import Problems
from fastsmo._solvers.linear.smoothed import SmoothedLoss
from fastsmo._types import Floats, Ints, Mask


class LocalRows:
    """See `newton.RowSums`."""

    def __init__(self, matrix: Matrix, problems: Problems, team: Team) -> None:
        self.matrix, self.problems, self.team = matrix, problems, team
        self.state = SmoothedLoss(problems, team)
        self.dual_weights = np.zeros((len(problems.target), matrix.n_columns + 1))
        self.has_vast_rows = matrix.moments(team)[1].max() * problems.cost.max() > 1e4
        self.hessian: Floats | None = None
        self.moved: Ints = np.empty(0, np.int64)  # the problems of the last move

    def place(self, live: Ints, W: Floats) -> None:
        """Set these problems' residuals for the weights W."""
        residual, target = self.state.residual, self.problems.target
        if len(live) < len(target):
            residual[live] = target[live] - self.matrix.dots(W, self.team)
        elif W.any():
            np.subtract(target, self.matrix.dots(W, self.team, out=residual), out=residual)
        else:
            residual[:] = target

    def move(self, live: Ints, W: Floats, widths: Floats, steps: Floats | None) -> Terms:
        afresh = steps is None and len(self.moved)
        if steps is None:
            self.place(live, W)
            steps = np.zeros(len(live))
        loss, row_gap, self.n_crossed, self.n_in_band = self.state.advance(live, steps, widths)
        self.moved = live
        if afresh:
            alpha = self.state.multiplier[live] * self.problems.cost[live]
            self.dual_weights[live] = self.matrix.combine(alpha, self.team)
        else:
            self.dual_weights[live] += self.matrix.combine(
                self.state.alpha_change[: len(live)], self.team
            )
        return Terms(loss, row_gap, self.dual_weights[live])

    def line(self, live: Ints, W: Floats, D: Floats, widths: Floats) -> Callable[[Floats], Floats]:
        self.matrix.dots(D, self.team, out=self.state.change[: len(live)])
        return partial(self.state.slopes, live, widths)

    def hessians(self, live: Ints) -> Floats:
        """Call this once after every move, or not at all."""
        factors = self.state.band_change[: len(self.moved)]
        # Starting afresh is the cheaper when most rows have left, and sheds rounding errors.
        afresh = self.n_in_band < self.n_crossed
        for place in afresh.nonzero()[0]:
            factors[place] = self.band_costs(self.moved[place])
        if len(live) < len(self.moved):
            kept = np.searchsorted(self.moved, live)
            factors, afresh = factors[kept], afresh[kept]
            if self.hessian is not None:
                self.hessian = _take(self.hessian, kept)
        if self.hessian is None and len(live) > 1 and (factors == factors[0]).all():
            self.hessian = _take(self.matrix.outer(factors[:1], self.team), 0 * live)
            return self.hessian
        if self.hessian is not None and afresh.any():
            self.hessian[afresh] = 0
        before = None
        if self.hessian is not None and self.has_vast_rows:
            before = self.hessian.diagonal(0, 1, 2).copy()
        self.hessian = self.matrix.outer(factors, self.team, onto=self.hessian)
        # A vast row that has left the band leaves its rounding errors behind.
        if before is not None and (1e-8 * before > self.hessian.diagonal(0, 1, 2) + 1e-4).any():
            self.hessian = self.matrix.outer(self.band_costs(live), self.team)
        return self.hessian

    def curvature(self, live: Ints) -> tuple[Floats, Callable[[Floats], Floats]]:
        costs = self.band_costs(live)
        return self.matrix.combine(costs, self.team, squared=True), partial(self.product, costs)

    def product(self, costs: Floats, V: Floats) -> Floats:
        scores = self.matrix.dots(V, self.team, where=costs)
        scores *= costs
        return self.matrix.combine(scores, self.team)

    def recenter(self, live: Ints, steps: Floats, widths: Floats, chosen: Mask) -> None:
        self.state.recenter(live, steps, widths, chosen)

    def band_costs(self, lines: Ints | int) -> Floats:
        """The cost of each row where the smoothed loss is curved, and 0 for the others."""
        multiplier = self.state.multiplier[lines]
        curved = multiplier != 0
        if not self.problems.loss.squared:
            curved &= (multiplier < 1) & (multiplier > -1)
        return self.problems.cost[lines] * curved


def _take(hessians: Floats, lines: Ints) -> Floats:
    """Copy some results of `Matrix.outer` with their padding, so that it can add onto them."""
    size = hessians.shape[1]
    return np.asarray(hessians.base)[lines][:, :size, :size]
