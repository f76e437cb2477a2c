"""The proximal point method on the boxed dual (Rockafellar, 1976), with Newton's method for each
of its steps:  a = clip(center + gain(a) * span / band, low, high).

A variable is drawn toward its last value, and goes from one bound to the other as its gain
crosses a band. Newton's equations involve only the variables inside their bands, so they are far
smaller than an interior-point method's. The way to a huge C leads through smaller ones, which is
the same as beginning with targets that are too large.
"""

from dataclasses import replace

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.dual.factors import DenseKernel, bordered
from fastsmo._solvers.dual.iterate import Iterate
from fastsmo._solvers.dual.optimality import assess
from fastsmo._solvers.dual.problem import Dual
from fastsmo._solvers.line_search import find_steps
from fastsmo._types import Floats, Ints, Mask

MAX_STEPS = 800


class Impractical(Exception):
    """The band holds too many variables, or the steps no longer lead downhill."""


@np.errstate(all="ignore")  # a breakdown ends the steps
def proximal_point(
    K: Evaluator, problem: Dual, alpha: Floats, scores: Floats, goal: float, largest: int
) -> tuple[Floats, int] | None:
    """Variables at or near the optimum and the steps taken, unless that needs equations in more
    than `largest` unknowns."""
    kernel_value, target = K.matrix.typical_value, float(np.abs(problem.target).max())
    span = float((problem.high - problem.low).mean())
    inflation = max(1.0, span * kernel_value / (tuning.EASY_C * target)) if target else 1.0
    pair_steps = 0
    if inflation > 1:
        easy = Iterate(K, replace(problem, target=inflation * problem.target))
        easy.start_at(problem.start.copy(), False)
        pair_steps = easy.step_pairs(0.01 * inflation * target, 20 * len(alpha), True)
        alpha, scores = easy.alpha, easy.scores.values
        K.release()

    method = _Newton(K, problem, alpha, scores, inflation, largest)
    narrowest = max(0.1 * goal, DenseKernel.damping * kernel_value * span)
    try:
        while method.n_steps < MAX_STEPS and not K.team.halted:
            before = method.n_steps
            is_last = method.inflation == 1 and method.band <= max(narrowest, 4 * goal)
            if method.settle(is_last) and method.inflation == 1:
                gap, levels, _ = assess(problem, method.point(), method.scores)
                if gap < goal or method.band <= narrowest:
                    is_near = gap < max(goal, tuning.NEAR_GAP * problem.scale(levels))
                    return (method.point(), pair_steps + method.n_steps) if is_near else None
            method.tighten(method.n_steps - before, narrowest)
    except Impractical, np.linalg.LinAlgError:  # the latter: an indefinite kernel
        pass
    return None


class _Newton:
    """Minimises the primal of one proximal step, over the function K @ `alpha` + `levels`."""

    def __init__(
        self,
        K: Evaluator,
        problem: Dual,
        alpha: Floats,
        scores: Floats,
        inflation: float,
        largest: int,
    ) -> None:
        self.K, self.problem, self.largest, self.n_steps = K, problem, largest, 0
        self.alpha, self.center, self.scores, self.inflation = alpha, alpha, scores, inflation
        self.members, self.n_free = problem.members(), 0
        self.tried, self.tried_scores = alpha, scores  # where the last full step would have led
        self.span = np.maximum(problem.high - problem.low, 1e-300)
        easy = replace(problem, target=inflation * problem.target)
        self.levels = np.array(assess(easy, alpha, scores)[1])
        self.band = tuning.FIRST_BAND * float(np.abs(self.gain()).mean()) + 1e-300

    def gain(self) -> Floats:
        values = self.problem.by_variable(self.scores) + self.levels @ self.members
        return self.inflation * self.problem.target - values

    def unclipped(self) -> Floats:
        """Where the variables would go if they had no bounds."""
        return self.center + self.gain() * (self.span / self.band)

    def clip(self, values: Floats) -> Floats:
        return np.clip(values, self.problem.low, self.problem.high)

    def sides(self, unclipped: Floats) -> Ints:
        return (unclipped >= self.problem.high).astype(np.int8) - (unclipped <= self.problem.low)

    def point(self) -> Floats:
        return self.problem.rebalance(self.clip(self.alpha))

    def times(self, values: Floats) -> Floats:
        return self.K.times(self.problem.rows, self.problem.rows, self.problem.by_row(values))[0]

    def tighten(self, n_steps: int, narrowest: float) -> None:
        """Recenter after `n_steps`, and go on to a larger C or else a narrower band."""
        self.center = self.clip(self.unclipped())
        if self.inflation == 1:
            self.band = max(self.band / (5 if n_steps < 4 else 2), narrowest)
            return
        factor = min(5, self.inflation)
        self.inflation, self.band = self.inflation / factor, self.band / factor
        self.alpha, self.levels = self.alpha / factor, self.levels / factor
        # A wide band makes each step dear, and a narrow one makes the steps short and many.
        if n_steps <= 4:
            self.band /= 2
        elif n_steps > 6 and self.n_free < 0.4 * len(self.scores):
            self.band *= 2

    def settle(self, exactly: bool) -> bool:
        """Take steps until they gain little, or reach the minimum; say if they reached it."""
        self.scores = self.times(self.alpha)
        self.tried, self.tried_scores = self.alpha, self.scores
        while self.n_steps < MAX_STEPS and not self.K.team.halted:
            self.n_steps += 1
            unclipped, softness = self.unclipped(), self.span / self.band
            held, sides = self.clip(unclipped), self.sides(unclipped)
            alpha, scores, levels = self.solve(unclipped, held, sides == 0)
            move, lift = alpha - self.alpha, self.problem.by_variable(scores - self.scores)
            change = lift + (levels - self.levels) @ self.members
            if (self.sides(unclipped - softness * change) == sides).all():
                self.alpha, self.scores, self.levels = alpha, scores, levels
                return True

            missing = self.members @ (self.problem.start - held)
            descent = float((held - self.alpha) @ lift - missing @ (levels - self.levels))
            length = self.search(unclipped, change, float(move @ lift), descent)
            self.alpha = self.alpha + length * move
            self.scores = self.scores + length * (scores - self.scores)
            self.levels += length * (levels - self.levels)
            self.K.team.end_round(self.band / self.inflation)  # the gap is about the band's width
            if not exactly and descent < 0.2 * (np.square(held - self.center) / softness).sum():
                break
        return False

    def solve(self, unclipped: Floats, held: Floats, inside: Mask) -> tuple[Floats, Floats, Floats]:
        """The variables, scores and levels at the minimum, if no variable changed sides."""
        problem = self.problem
        inside = inside.copy()
        for group in problem.groups:  # each level needs a variable to act on
            inside[group][np.argmin(np.abs(unclipped - held)[group] / self.span[group])] = True
        free = inside.nonzero()[0]
        if len(free) > self.largest:
            raise Impractical
        self.n_free = len(free)
        # Only changes from the last try are computed, so that rounding shrinks along with them.
        alpha = np.where(inside, self.tried, held)
        scores = self.tried_scores + self.times(alpha - self.tried)

        places, members = free % len(problem.rows), self.members[:, free]
        rows, stiffness = problem.rows[places], self.band / self.span[free]
        solve = factorize(self.K.block(rows, rows), stiffness, most_jitter=1e-10)
        residual = stiffness * (held - alpha)[free] + (self.scores - scores)[places]
        move = np.zeros(len(alpha))
        move[free], level_move = bordered(solve, members)(
            residual, self.members @ (problem.start - alpha)
        )
        self.tried, self.tried_scores = alpha + move, scores + self.times(move)
        return self.tried, self.tried_scores, self.levels + level_move

    def search(self, unclipped: Floats, change: Floats, curvature: float, descent: float) -> float:
        """How far to go along a step that changes the function's values by `change`."""
        if not descent > 0:
            raise Impractical
        drift, held = change * (self.span / self.band), self.clip(unclipped)

        def slopes(length: Floats) -> Floats:
            moved = unclipped - length * drift
            clipped = self.clip(moved)
            lines = np.array([held - clipped, np.where(clipped == moved, drift, 0)])
            return lines @ change[:, None]

        terms = np.array([[-descent], [max(curvature, 0.0)], [descent]])
        return float(find_steps(slopes, *terms)[0])
