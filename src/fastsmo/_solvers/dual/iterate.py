"""A point on the way to the optimum, whose every score has a bound on its error."""

import numpy as np

from fastsmo._kernels.functions import UNIT64
from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.dual.optimality import snap
from fastsmo._solvers.dual.problem import Dual, Scores
from fastsmo._solvers.dual.smo import Smo
from fastsmo._types import Floats, Ints


class Iterate:
    """`alpha` and `scores` change only through these methods, which keep the bounds true.

    A kernel value depends on its two rows alone, so a move that is undone takes its values' errors
    with it. What remains is the error of K @ (coef - anchor), and that of the sums themselves.
    """

    def __init__(self, K: Evaluator, problem: Dual) -> None:
        self.K, self.problem = K, problem
        self.alpha: Floats
        self.scores: Scores

    @property
    def coef(self) -> Floats:
        return self.problem.by_row(self.alpha)

    def start_at(self, alpha: Floats, single: bool) -> None:
        """Compute the scores of these variables afresh."""
        problem, zeros = self.problem, np.zeros(len(self.problem.rows))
        if len(alpha) > len(zeros) and len(problem.groups) == 1:  # a row's two parts may cancel
            alpha = np.clip(problem.by_variable(problem.by_row(alpha)), problem.low, problem.high)
        self.alpha = alpha
        values, mass = self.K.times(problem.rows, problem.rows, self.coef, single)
        self.scores = Scores(values, mass, single, zeros, zeros, zeros)

    def start_near(self, alpha: Floats, coef: Floats, scores: Scores, ratio: float) -> None:
        """The same, where `ratio` times another point's `coef` is nearly these variables'."""
        values, mass, single, *anchor = scores
        self.alpha = alpha
        self.scores = Scores(ratio * values, ratio * mass, single, *(ratio * a for a in anchor))
        change = self.coef - ratio * coef
        change[np.abs(change) < 1e-14 * np.abs(self.coef)] = 0
        self._add(change)
        self._charge(100, float(np.abs(self.coef).sum() + np.abs(change).sum()))

    def step_pairs(self, aim: float, most_steps: int, shrinking: bool) -> int:
        scores = self.scores
        smo = Smo(self.K, scores.single, shrinking)
        steps = smo.solve(self.problem, self.alpha, scores.values, scores.mass, aim, most_steps)
        self._charge(smo.n_roundings, smo.travel)
        return steps

    def snap(self, goal: float) -> None:
        before = self.coef.copy()
        snap(self.problem, self.alpha, 0.01 * goal / (self.K.matrix.largest**2 + 1e-300))
        if (change := self.coef - before).any():
            self._add(change)

    def errors(self) -> Floats:
        scores, rows = self.scores, self.problem.rows
        moved, mass = self.coef - scores.anchor, scores.mass + scores.anchor_mass
        return scores.anchor_errors + self.K.matrix.error_bound(
            rows, rows, moved, mass, scores.single
        )

    def correct(self, places: Ints, values: Floats, errors: Floats) -> None:
        """Replace some scores by better ones; `errors` are all rows' bounds after that. Going on
        from here is iterative refinement: only the errors of further moves are added."""
        self.scores.values[places] = values
        self.scores = self.scores._replace(
            anchor=self.coef.copy(), anchor_mass=self.scores.mass.copy(), anchor_errors=errors
        )

    def _add(self, change: Floats) -> None:
        rows, scores = self.problem.rows, self.scores
        values, mass = self.K.values(scores.single).times(rows, rows, change)
        scores.values[:] += values
        scores.mass[:] += np.abs(mass)
        self._charge(int(np.count_nonzero(change)) + 2, float(np.abs(change).sum()))

    def _charge(self, n_roundings: float, travel: float) -> None:
        """For sums whose terms' weights had sizes that total `travel`. No partial sum exceeded the
        final score by more than all those terms together."""
        K, scores = self.K.matrix, self.scores
        largest = np.abs(scores.values) + (travel * K.largest) * K.magnitudes[self.problem.rows]
        drift = (1.01 * UNIT64 * n_roundings) * largest
        self.scores = scores._replace(anchor_errors=scores.anchor_errors + drift)
