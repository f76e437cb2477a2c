"""One problem's way to its optimum: SMO, a float64 check of float32 work, and rescues."""

import math
from typing import NamedTuple

import numpy as np

from fastsmo._kernels.functions import SMALL
from fastsmo._kernels.matrix import OVERFLOW
from fastsmo._solvers.dual import rescue
from fastsmo._solvers.dual.factors import EPSILON
from fastsmo._solvers.dual.optimality import assess, suspects
from fastsmo._solvers.dual.problem import Dual, Solution, Status, Unbounded
from fastsmo._solvers.dual.rounding import SAMPLE, Doubt, spread
from fastsmo._solvers.dual.workspace import Workspace
from fastsmo._types import Floats, Ints

FLOAT32_AIM = 0.85  # of the goal; the rest is room for rounding errors
MAX_PHASES = 60
MOST_STEPS, MOST_STEPS_PER_ROW = 10**7, 5000  # ordinary problems take about 10 per row
TINY = 32  # rows


class _Point(NamedTuple):
    """What a finished ascent leaves for the next value of C."""

    coef: Floats
    scores: Floats
    single: bool
    doubt: Doubt | None
    reach: float
    filled: float  # the sums that the problem fixed, in units of `reach`


class Ascent:
    """One problem on its way up. Phases of SMO, each twice as long as the last, alternate with
    second-order rescues that may cost about as much as SMO has so far."""

    def __init__(
        self, space: Workspace, problem: Dual, guess: Floats | None, reach: float, pull: float
    ) -> None:
        self.space, self.problem, self.pull = space, problem, pull
        self.gram, self.settings = space.gram, space.settings
        self.ray_limit = math.inf
        self.n_iter = 0
        self.rescuer = rescue.Rescue(space, problem)
        self.direct = rescue.is_cheap(self.gram, problem, self.settings.max_iter)
        last = self.gram.memory.get(problem.rows.tobytes()) if self.gram.memory else None
        largest = reach  # that a coefficient is likely to get
        if last and (top := np.abs(last.coef).max()) < last.reach:
            largest = min(reach, top)
        self.single = (
            not self.direct
            and self.settings.tol >= 1e-5
            and self.gram.rounding_range[0] * largest < 1e-2 * max(pull, 1.0)
        )
        self.doubt: Doubt | None = None
        self.reach = reach
        if last and last.single == self.single and not self.direct:
            self.resume(last)
        else:
            self.alpha = problem.start.copy() if guess is None else problem.nearest_feasible(guess)
            self.rescore()

    def resume(self, last: _Point) -> None:
        """Start from a multiple of the last point, whose scores then come for free."""
        problem, size = self.problem, np.abs(last.coef)
        ratio = self.reach / last.reach
        if problem.start.any():
            ratio *= np.abs(problem.start).sum() / self.reach / last.filled
        elif ratio > 1 and np.count_nonzero(size == last.reach) < 0.6 * np.count_nonzero(size):
            ratio = 1.0  # mostly free variables, which do not grow with their bounds
        scaled = ratio * last.coef
        self.alpha = problem.nearest_feasible(scaled * (1 + 1e-15))
        change = problem.by_row(self.alpha) - scaled
        change[np.abs(change) < 1e-14 * np.abs(scaled)] = 0
        self.scores = ratio * last.scores
        self.scores += self.space.times(problem.rows, problem.rows, change, self.single)
        self.doubt = last.doubt.times(ratio) if last.doubt else None
        self.take_stock()

    def rescore(self) -> None:
        rows = self.problem.rows
        self.scores = self.space.times(rows, rows, self.problem.by_row(self.alpha), self.single)
        self.take_stock()

    def take_stock(self) -> None:
        self.gap, self.levels, self.total, self.length = assess(
            self.problem, self.alpha, self.scores
        )
        if not math.isfinite(self.total):
            raise ValueError(OVERFLOW)
        self.noise = EPSILON * (self.pull + self.length * self.gram.typical_value)
        self.scale = self.problem.scale(self.levels, self.gram.typical_value)
        self.wanted = self.settings.tol * min(1.0, self.scale)
        # A goal that is tighter than `tol` is not worth a fight with rounding.
        self.goal = max(
            self.wanted, 4 * self.noise, min(self.settings.tol, 1e3 * self.noise), 1e-300
        )

    def run(self) -> Solution:
        status = self.climb()
        coef = self.problem.by_row(self.alpha)
        if self.gram.memory is not None and status == "optimal":
            filled = float(np.abs(self.problem.start).sum()) / self.reach
            self.gram.memory[self.problem.rows.tobytes()] = _Point(
                coef, self.scores, self.single, self.doubt, self.reach, filled
            )
        return Solution(
            coef, self.levels, self.gap, self.n_iter, status, self.noise, self.single, self.scale
        )

    def climb(self) -> Status:
        n, max_iter = len(self.problem.rows), self.settings.max_iter
        budget = 3000 + (8 if self.gram.n_features < n else 40) * n
        best, fruitless, corrections = (-math.inf, math.inf), 0, 0
        if self.direct and self.gap >= self.goal:
            self.solve_directly()
        for _ in range(MAX_PHASES):
            if self.n_iter > MOST_STEPS + MOST_STEPS_PER_ROW * n:
                break
            allowed = budget if max_iter < 0 else max(0, min(budget, max_iter - self.n_iter))
            steps_before, gap_before = self.n_iter, self.gap
            aim = self.goal * (FLOAT32_AIM if self.single else 1.0)
            if n <= TINY:  # a few more steps cost nothing, and leave toy problems exact
                aim = max(aim / 100, 4 * self.noise)
            reached = self.gap < aim or self.step_pairs(aim, allowed)
            if self.space.team.halted:
                return "halted"
            reached |= n <= TINY and self.gap < self.goal
            if reached and self.confirm():
                break
            if 0 <= max_iter <= self.n_iter:
                return "max_iter"
            if reached and corrections < 8:
                corrections += 1
                continue

            budget *= 2
            if not reached and self.can_do_without_rescue(gap_before):
                continue
            if self.is_lost_in_noise() and best[1] < math.inf:
                break
            self.single = False
            gap = self.gap
            if not self.rescue(self.n_iter) and self.n_iter > steps_before:
                continue
            while self.goal <= self.gap < 0.1 * gap and not self.space.team.halted:
                gap = self.gap
                self.rescue(self.n_iter)
            if self.space.team.halted:
                return "halted"
            objective = self.objective()
            gained = objective > best[0] + self.noise * self.total or self.gap < 0.5 * best[1]
            best = max(best[0], objective), min(best[1], self.gap)
            fruitless = 0 if gained else fruitless + 1
            if fruitless == 2:
                break
        # Huge decision values cannot meet an absolute `tol`, and nine digits are enough.
        relative = self.settings.tol if self.problem.is_normalised else min(self.settings.tol, 1e-9)
        if max(self.gap, self.noise) < max(self.wanted, relative * self.scale):
            return "optimal"
        return "imprecise" if self.gap < 2e3 * self.noise else "stalled"

    def can_do_without_rescue(self, gap_before: float) -> bool:
        """Whether to go straight on with pair steps, after a phase that fell short."""
        n = len(self.problem.rows)
        if self.single and not rescue.is_due(self.gram, n, self.n_iter):
            return True
        # The next phase is twice as long, so at not quite this rate it will finish.
        rate = self.gap / gap_before
        return n > SMALL and not self.direct and rate < 0.2 and self.gap * rate**1.5 < self.goal

    def is_lost_in_noise(self) -> bool:
        """Whether the gap is down to rounding, or the margin that it must be small beside."""
        has_no_margin = self.problem.is_normalised and self.scale < self.gap < 1e6 * self.noise
        return has_no_margin or self.gap < 30 * self.noise

    def solve_directly(self) -> None:
        """A linear kernel on many rows: get close in the primal, then settle the few rows near
        the margin exactly. No kernel value is ever computed."""
        if guess := rescue.primal_guess(self.space, self.problem):
            self.alpha, self.n_iter = self.problem.nearest_feasible(guess[0]), guess[1]
            self.rescore()
            for focus in (300, 1000, 10_000):
                if self.gap >= self.goal and not self.space.team.halted:
                    self.rescue(math.inf, focus)
        if self.gap >= self.goal and not self.space.team.halted:
            self.rescue(math.inf)

    def step_pairs(self, aim: float, allowed: int) -> bool:
        smo = self.space.smo(self.single)
        self.n_iter += smo.solve(self.problem, self.alpha, self.scores, aim, allowed)
        self.take_stock()
        return self.gap < aim

    def rescue(self, effort: float, focus: int = 0) -> bool:
        """Try a second-order solve, and keep it unless it is worse. Say if one was affordable."""
        if not self.direct:
            self.rescore()
        before = self.alpha, self.objective() - self.noise * self.total
        distance = self.gap / self.scale if self.scale > 0 else math.inf
        found = self.rescuer.improve(self.alpha, self.scores, self.goal, effort, distance, focus)
        if found is not None:
            self.alpha, steps = found
            self.n_iter += steps
            if self.settings.max_iter >= 0:
                self.n_iter = min(self.n_iter, self.settings.max_iter)
            self.rescore()
            if not self.objective() + self.noise * self.total >= before[1]:
                self.alpha = before[0]
                self.rescore()
            self.space.team.end_round(self.gap)
        # Scaling a hard margin's variables bounds their optimal sum from below.
        gain, curvature = self.ray()
        if gain > 0 and gain * gain / (abs(curvature) + 1e-300) > self.ray_limit * self.pull:
            raise Unbounded
        return found is not None

    def ray(self) -> tuple[float, float]:
        coef = self.problem.by_row(self.alpha)
        return float((self.problem.target * self.alpha).sum()), float((coef * self.scores).sum())

    def objective(self) -> float:
        gain, curvature = self.ray()
        return gain - curvature / 2

    def confirm(self) -> bool:
        """Whether the goal is met by the coefficients as users will get them, in float64."""
        problem = self.problem
        if len(self.alpha) > len(problem.rows) and len(problem.groups) == 1:
            coef = problem.by_variable(problem.by_row(self.alpha))
            self.alpha = np.clip(coef, problem.low, problem.high)
            self.take_stock()
        if self.single:
            return self.confirm_float32()
        if self.noise > 1e-3 * self.wanted:  # errors may have built up over many updates
            self.rescore()
        return self.gap < self.goal

    def confirm_float32(self) -> bool:
        """Recompute in float64 the rows whose rounding error could hide a violation.

        Their scores stay corrected, so going on in float32 is iterative refinement.
        """
        rows, size = self.problem.rows, spread(self.total, self.length)
        if not self.doubt and self.gram.rounding_range[1] * size < (self.goal - self.gap) / 2:
            return True
        coef = self.problem.by_row(self.alpha)

        def exact(places: Ints) -> Floats:
            return self.space.times(rows[places], rows, coef)

        def unsure(doubt: Doubt) -> Ints:
            return suspects(self.problem, self.alpha, self.scores, doubt.bounds, self.goal)

        if self.doubt:
            self.doubt = self.doubt.moved_to(coef, self.gram.rounding[rows])
        else:
            self.doubt = Doubt(self.gram.rounding[rows] * size, coef.copy())
            if len(unsure(self.doubt)) > 8 * SAMPLE:  # measuring is cheaper than checking them
                self.doubt = self.doubt.calibrated(lambda at: exact(at) - self.scores[at])
        while self.gap < self.goal:
            if not len(places := unsure(self.doubt)):
                return True
            self.scores[places], self.doubt.bounds[places] = exact(places), 0
            self.take_stock()
        return False
