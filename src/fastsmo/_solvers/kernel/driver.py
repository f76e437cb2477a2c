"""Take a boxed dual to its optimum: SMO, a float64 check of float32 work, and rescues."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._solvers.kernel import rescue
from fastsmo._solvers.kernel.gram import OVERFLOW, Gram
from fastsmo._solvers.kernel.optimality import assess, suspects
from fastsmo._solvers.kernel.problem import Dual, Solution, Status, Unbounded
from fastsmo._solvers.kernel.smo import RowCache, Smo
from fastsmo._solvers.kernel.tiles import Tiles
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
CAPS = (1e10, 1e12, 1e14, 1e16)  # on a bound times a kernel value, over the targets
FLOAT32_AIM = 0.85  # of the goal; the rest is room for rounding errors
SAMPLE = 32  # rows on which those errors are measured
MAX_PHASES = 60
TINY = 32  # rows


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int  # -1 for no limit
    cache_bytes: int
    shrinking: bool


class DualSolver:
    """Solves problems on one kernel matrix, one at a time, with `share` of the memory."""

    def __init__(self, gram: Gram, settings: Settings, team: Team, share: float = 1.0) -> None:
        self.gram, self.settings, self.team, self.share = gram, settings, team, share
        self._tiles: dict[bool, Tiles] = {}
        self._smo: dict[bool, Smo] = {}
        self._features: tuple[Ints, Matrix] | None = None

    def tiles(self, single: bool) -> Tiles:
        if single not in self._tiles:
            gram = self.gram
            self._tiles[single] = Tiles(gram.function, gram.rows, gram.rows, single, self.team)
        return self._tiles[single]

    def smo(self, single: bool) -> Smo:
        if single not in self._smo:
            self._smo.clear()
            matrix, settings = self.gram.matrix, self.settings
            spare = matrix.n_values * matrix.X.dtype.itemsize * 3 // 2 + (1 << 20)
            if self.gram.memory is not None and self.share == 1:
                self.gram.cache = self.gram.cache or RowCache()
            self._smo[single] = Smo(
                self.tiles(single),
                settings.cache_bytes,
                spare,
                self.share,
                settings.shrinking,
                self.gram.cache,
            )
        return self._smo[single]

    def features(self, rows: Ints) -> Matrix:
        """`Gram.features`, kept for the problem in hand."""
        if self._features is None or self._features[0] is not rows:
            self._features = None
            self._features = rows, self.gram.features(rows)
        return self._features[1]

    def release(self) -> None:
        """Free the kernel cache."""
        self._smo.clear()
        self.gram.cache = None

    def times(self, targets: Ints, rows: Ints, coef: Floats, single: bool = False) -> Floats:
        """K[targets, rows] @ coef."""
        used = (coef != 0).nonzero()[0]
        if not len(used):
            return np.zeros(len(targets))
        if 4 * self.gram.n_features < len(used):
            features = self.features(rows)
            w = features.combine(coef[None], self.team)
            return (features if targets is rows else self.gram.features(targets)).dots(
                w, self.team
            )[0]
        return self.tiles(single).times(targets, rows[used], coef[used])

    def solve(self, problem: Dual, guess: Floats | None = None) -> Solution:
        """Solve from the problem's own start, or from near the row coefficients `guess`."""
        reach = max(float(problem.high.max()), -float(problem.low.min()))
        pull = float(np.abs(problem.target).max())
        unit = pull / self.gram.typical_value
        if problem.start.any() or not pull or reach <= CAPS[0] * unit:
            return _Ascent(self, problem, guess, reach, pull).run()

        # Bounds this large may drown the margin in rounding, so they are raised in stages.
        # Usually the solution stays inside the first.
        last = None
        for cap in (min(reach, cap * unit) for cap in CAPS):
            ascent = _Ascent(self, _capped(problem, cap), guess, cap, pull)
            ascent.ray_limit = CAPS[-1] * unit if math.isinf(reach) else math.inf
            solution = ascent.run()
            error = max(solution.gap, solution.noise) / pull
            is_inside = np.abs(solution.coef).max() < 0.99 * cap
            if solution.status in ("max_iter", "halted") or (is_inside and error < 0.5):
                return solution
            if error > 0.03 and last:
                break
            if cap == reach:
                return solution
            last = solution
            if error > 5e-3:  # the next stage would be all noise
                break
        if math.isinf(reach):
            raise Unbounded
        # As the bounds grow the model stops changing, so the largest workable ones stand in.
        return (last or solution)._replace(status="bounds_reduced")


def _capped(problem: Dual, cap: float) -> Dual:
    return replace(problem, low=np.maximum(problem.low, -cap), high=np.minimum(problem.high, cap))


class _Point(NamedTuple):
    coef: Floats
    scores: Floats
    single: bool
    doubt: Floats | None
    measured: float
    reach: float
    filled: float  # the sums that the problem fixed, in units of `reach`


class _Ascent:
    """One problem on its way up. Phases of SMO, each twice as long as the last, alternate with
    second-order rescues that may cost about as much as SMO has so far."""

    def __init__(
        self, solver: DualSolver, problem: Dual, guess: Floats | None, reach: float, pull: float
    ) -> None:
        self.solver, self.problem, self.pull = solver, problem, pull
        self.gram, self.settings = solver.gram, solver.settings
        self.ray_limit = math.inf
        self.n_iter = 0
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
        # In float32: each row's error bound, and the coefficients that it accounts for.
        self.doubt: Floats | None = None
        self.doubted: Floats | float = 0.0
        self.measured = 1.0
        self.reach = reach
        if last and last.single == self.single and not self.direct:
            self.resume(last)
        else:
            self.alpha = problem.start.copy() if guess is None else problem.nearest_feasible(guess)
            self.rescore()

    def resume(self, last: "_Point") -> None:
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
        self.scores += self.solver.times(problem.rows, problem.rows, change, self.single)
        if last.doubt is not None:
            self.doubt, self.doubted, self.measured = ratio * last.doubt, scaled, last.measured
        self.take_stock()

    def rescore(self) -> None:
        rows = self.problem.rows
        self.scores = self.solver.times(rows, rows, self.problem.by_row(self.alpha), self.single)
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
                coef, self.scores, self.single, self.doubt, self.measured, self.reach, filled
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
            allowed = budget if max_iter < 0 else max(0, min(budget, max_iter - self.n_iter))
            steps_before = self.n_iter
            aim = self.goal * (FLOAT32_AIM if self.single else 1.0)
            if n <= TINY:  # a few more steps cost nothing, and leave toy problems exact
                aim = max(aim / 100, 4 * self.noise)
            reached = self.gap < aim or self.step_pairs(aim, allowed)
            if self.solver.team.halted:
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
            if self.single and not reached and not rescue.is_due(self.gram, n, self.n_iter):
                continue
            if self.gap < 30 * self.noise and best[1] < math.inf:
                break
            self.single = False
            gap = self.gap
            if not self.rescue(self.n_iter) and self.n_iter > steps_before:
                continue
            while self.goal <= self.gap < 0.1 * gap and not self.solver.team.halted:
                gap = self.gap
                self.rescue(self.n_iter)
            objective = self.objective()
            gained = objective > best[0] + self.noise * self.total or self.gap < 0.5 * best[1]
            best = max(best[0], objective), min(best[1], self.gap)
            fruitless = 0 if gained else fruitless + 1
            if fruitless == 2:
                break
        if max(self.gap, self.noise) < max(self.wanted, self.settings.tol * self.scale):
            return "optimal"
        return "imprecise" if self.gap < 2e3 * self.noise else "stalled"

    def solve_directly(self) -> None:
        """A linear kernel on many rows: get close in the primal, then settle the few rows near
        the margin exactly. No kernel value is ever computed."""
        if guess := rescue.primal_guess(self.solver, self.problem):
            self.alpha, self.n_iter = self.problem.nearest_feasible(guess[0]), guess[1]
            self.rescore()
            for focus in (300, 1000, 10_000):
                if self.gap >= self.goal and not self.solver.team.halted:
                    self.rescue(math.inf, focus)
        if self.gap >= self.goal and not self.solver.team.halted:
            self.rescue(math.inf)

    def step_pairs(self, aim: float, allowed: int) -> bool:
        smo = self.solver.smo(self.single)
        self.n_iter += smo.solve(self.problem, self.alpha, self.scores, aim, allowed)
        self.take_stock()
        return self.gap < aim

    def rescue(self, effort: float, focus: int | None = None) -> bool:
        """Try a second-order solve, and keep it unless it is worse. Say if one was affordable."""
        if not self.direct:
            self.rescore()
        before = self.alpha, self.objective() - self.noise * self.total
        is_near = self.gap < 0.3 * self.scale
        found = rescue.improve(
            self.solver, self.problem, self.alpha, self.scores, self.goal, effort, is_near, focus
        )
        if found is not None:
            self.alpha, steps = found
            self.n_iter += steps
            if self.settings.max_iter >= 0:
                self.n_iter = min(self.n_iter, self.settings.max_iter)
            self.rescore()
            if not self.objective() + self.noise * self.total >= before[1]:
                self.alpha = before[0]
                self.rescore()
            self.solver.team.end_round(self.gap)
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

        Their scores stay corrected, so further float32 steps only add the much smaller error
        of what then moves: this is iterative refinement.
        """
        problem, rows = self.problem, self.problem.rows
        # Errors add like a random walk between distinct rows, and in step between copies.
        spread = math.sqrt(self.total * self.length)
        slack = (self.goal - self.gap) / 2
        if self.doubt is None and self.gram.rounding_range[1] * spread < slack:
            return True
        coef = problem.by_row(self.alpha)
        if self.doubt is None:
            self.doubt = self.gram.rounding[rows] * spread
            if len(suspects(problem, self.alpha, self.scores, self.doubt, self.goal)) > 8 * SAMPLE:
                # That bound is generous, and measuring is cheaper than checking so many rows.
                sample = sample_by_weight(np.abs(coef), SAMPLE)
                drift = self.solver.times(rows[sample], rows, coef) - self.scores[sample]
                self.measured = max(8 * float(np.max(np.abs(drift) / self.doubt[sample])), 1e-3)
                self.doubt *= self.measured
        else:
            moved = np.abs(coef - self.doubted)
            spread = math.sqrt(moved.sum() * math.sqrt(np.square(moved).sum()))
            self.doubt += self.gram.rounding[rows] * (self.measured * spread)
        self.doubted = coef.copy()
        while self.gap < self.goal:
            unsure = suspects(problem, self.alpha, self.scores, self.doubt, self.goal)
            if not len(unsure):
                return True
            self.scores[unsure] = self.solver.times(rows[unsure], rows, coef)
            self.doubt[unsure] = 0
            self.take_stock()
        return False


def sample_by_weight(weights: Floats, count: int) -> Ints:
    """Up to `count` indices, spread evenly over the total weight."""
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count)))
