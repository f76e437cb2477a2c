"""One problem's way to its optimum. Phases of SMO, each twice as long as the last, alternate with
second-order rescues that may cost about as much as SMO has so far.

Estimates of rounding steer this. Only the certificate says when it is done.
"""

import math

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.functions import OVERFLOW
from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.dual import primal
from fastsmo._solvers.dual.certificate import EXTENDED, FLOAT64, Certificate, certify, check
from fastsmo._solvers.dual.factors import EPSILON
from fastsmo._solvers.dual.iterate import Iterate
from fastsmo._solvers.dual.optimality import assess, term_sizes
from fastsmo._solvers.dual.problem import Dual, DualState, Options, Status, Unbounded
from fastsmo._solvers.dual.rescue import Rescue
from fastsmo._types import Floats

MAX_PHASES, MAX_CORRECTIONS = 60, 8
MOST_STEPS, MOST_STEPS_PER_ROW = 10**7, 5000  # ordinary problems take about 10 per row


class Ascent:
    """`bound` is the problem's largest. An objective beyond `ray_limit` counts as unbounded."""

    def __init__(
        self,
        K: Evaluator,
        problem: Dual,
        start: DualState | None,
        options: Options,
        bound: float,
        ray_limit: float = math.inf,
    ) -> None:
        self.K, self.team, self.problem, self.options = K, K.team, problem, options
        self.bound, self.ray_limit = bound, ray_limit
        self.n_rows, self.lengths = len(problem.rows), K.matrix.lengths[problem.rows]
        # Of rounding, where the coefficients that must add up to a total end on empty rows.
        typical = np.full(self.n_rows, math.sqrt(K.matrix.typical_value))
        self.least_size = 0.1 * term_sizes(problem.by_row(problem.start), typical)[0]
        self.n_iter, self.n_corrections = 0, 0
        self.methods: set[str] = set()
        self.certificate: Certificate | None = None  # of the present point
        self.rescuer = Rescue(K, problem, options, self.methods)
        self.is_direct = primal.is_quicker(K, problem, options)
        self.point = Iterate(K, problem)
        self.begin(start)

    # ---- The start ----

    def begin(self, start: DualState | None) -> None:
        problem, single = self.problem, self.suits_float32(start)
        if start is not None:
            ratio = math.inf
            if start.scores is not None and start.scores.single == single:
                ratio = self.growth(start)
                alpha = problem.nearest_feasible(start.coef * (ratio * (1 + 1e-15)))
                self.point.start_near(alpha, start.coef, start.scores, ratio)
            else:
                self.point.start_at(problem.nearest_feasible(start.coef), single)
            # Where the problem's own start has no coefficients, its objective is known.
            cold = float(np.einsum("i,i", problem.target, problem.start))
            is_near = 1 < ratio <= tuning.WARM_RATIO  # it overshoots, but on the right rows
            if is_near or problem.by_row(problem.start).any() or self.objective() >= cold:
                self.methods.add("warm")
                return self.take_stock()
        self.move_to(problem.start.copy(), single)

    def suits_float32(self, start: DualState | None) -> bool:
        likely = self.bound  # for a coefficient to reach
        if start and start.scores and (top := np.abs(start.coef).max()) < start.bound:
            likely = min(likely, top)
        error = self.K.matrix.float32_error * likely
        return (
            not self.is_direct
            and self.options.tol >= tuning.FLOAT32_TOL
            and error < tuning.FLOAT32_ERROR * max(self.problem.least_scale, 1.0)
        )

    def growth(self, last: DualState) -> float:
        """The multiple of the last solution to start from, whose scores then come for free."""
        if self.problem.start.any() and last.filled:
            return float(np.abs(self.problem.start).sum()) / last.filled
        ratio, size = self.bound / last.bound, np.abs(last.coef)
        is_mostly_free = np.count_nonzero(size == last.bound) < 0.6 * np.count_nonzero(size)
        return 1.0 if ratio > 1 and is_mostly_free else ratio  # those do not grow with their bounds

    # ---- Where the point stands ----

    def move_to(self, alpha: Floats, single: bool = False) -> None:
        self.point.start_at(alpha, single)
        self.take_stock()

    def take_stock(self) -> None:
        point, tol = self.point, self.options.tol
        self.gap, self.levels, flaw = assess(self.problem, point.alpha, point.scores.values)
        if not math.isfinite(flaw):
            raise ValueError(OVERFLOW)
        self.team.follow("dual", lambda: DualState(point.coef, self.levels, self.gap))
        self.certificate = None
        self.scale = self.problem.scale(self.levels)
        self.wanted = tol * min(1.0, self.scale)
        # Rounding in float64: of a typical row's score, and of the longest support vector's.
        size, longest = term_sizes(point.alpha, self.lengths)
        noise = math.sqrt(self.K.matrix.typical_value) * max(size, self.least_size)
        self.noise = EPSILON * (noise + abs(self.levels[0]) + min(self.problem.least_scale, 1.0))
        self.peak_noise = max(self.noise, EPSILON * size * longest)
        # A goal that is tighter than `tol` is not worth a fight with rounding.
        self.goal = max(self.wanted, 4 * self.noise, min(tol, 1e3 * self.noise), 1e-300)

    def ray(self) -> tuple[float, float]:
        """The objective's two terms: target . a, and c . K c."""
        gain = np.einsum("i,i", self.problem.target, self.point.alpha)
        return float(gain), float(np.einsum("i,i", self.point.coef, self.point.scores.values))

    def objective(self) -> float:
        gain, curvature = self.ray()
        return gain - curvature / 2

    def objective_noise(self) -> float:
        return self.noise * float(np.abs(self.point.alpha).sum())

    def prove(self) -> Certificate:
        if self.certificate is None:
            self.point.snap(self.goal)
            is_futile = self.is_beyond_float64() and not self.K.matrix.kernel.is_linear
            found = certify(self.point, self.goal, FLOAT64 if is_futile else EXTENDED)
            self.methods.update(("float64 check", "extended check")[: found.precision])
            self.take_stock()
            self.certificate = found
        return self.certificate

    def is_interrupted(self) -> bool:
        return self.team.halted or 0 <= self.options.max_iter <= self.n_iter

    # ---- The way up ----

    def run(self) -> DualState:
        if primal.is_needed(self.K, self.problem, self.bound, self.options):
            if state := self.solve_primal():
                return state
        elif self.is_direct and self.gap >= self.goal:
            self.start_from_primal()
        self.climb()
        return self.state(self.prove())

    def climb(self) -> None:
        steps_per_row = tuning.PHASE_STEPS[self.K.matrix.rank >= self.n_rows]
        budget = 3000 + steps_per_row * self.n_rows
        best_objective, least_gap, n_fruitless, n_futile = -math.inf, math.inf, 0, 0
        for _ in range(MAX_PHASES):
            steps_before, gap_before = self.n_iter, self.gap
            if self.phase(budget) or self.is_interrupted():
                return
            if self.n_iter > MOST_STEPS + MOST_STEPS_PER_ROW * self.n_rows:
                return
            if self.is_beyond_float64():
                n_futile += 1
            else:
                budget = min(2 * budget, 1 << 40)
                if self.can_do_without_rescue(gap_before):
                    continue
            if n_futile > 2 or self.is_inexpressible():
                return
            if self.has_no_margin() or (self.gap < 30 * self.peak_noise and least_gap < math.inf):
                return
            if not self.rescue_while_it_gains() and self.n_iter > steps_before:
                continue
            objective = self.objective()
            gained = objective > best_objective + self.objective_noise() or self.gap < least_gap / 2
            best_objective, least_gap = max(best_objective, objective), min(least_gap, self.gap)
            n_fruitless = 0 if gained else n_fruitless + 1
            if n_fruitless == 2 or self.team.halted:
                return

    def phase(self, budget: int) -> bool:
        """Take up to `budget` pair steps at a time, for as long as they reach the goal and the
        certificate then corrects their scores. Say whether it has had its last word."""
        while True:
            goal = self.goal
            if self.gap >= (aim := self.aim()):
                max_iter, single = self.options.max_iter, self.point.scores.single
                allowed = budget if max_iter < 0 else max(0, min(budget, max_iter - self.n_iter))
                self.n_iter += self.point.step_pairs(aim, allowed, self.options.shrinking)
                self.methods.add("smo float32" if single else "smo float64")
                self.take_stock()
            if self.gap >= goal or self.team.halted:
                return False
            if self.gap < self.goal:  # which moves with the scale
                found = self.prove()
                if found.gap < self.goal or (found.is_final and self.gap < self.aim()):
                    return True
                self.n_corrections += 2 * (found.precision == EXTENDED)  # which is dear
            self.n_corrections += 1
            if self.is_interrupted() or self.n_corrections > MAX_CORRECTIONS:
                return False

    def aim(self) -> float:
        """A little under the goal, which leaves room for the errors."""
        share = tuning.FLOAT32_AIM if self.point.scores.single else 1.0
        return max(self.goal / 2, share * self.goal - 8 * self.peak_noise)

    def can_do_without_rescue(self, gap_before: float) -> bool:
        """Whether to go straight on with pair steps, after a phase that fell short."""
        if self.n_corrections > MAX_CORRECTIONS:
            return False
        is_due = self.n_iter > tuning.FLOAT32_STEPS * self.n_rows
        if self.point.scores.single and not (is_due or self.K.matrix.rank < self.n_rows / 3):
            return True
        # The next phase is twice as long, so at not quite this rate it will finish.
        rate = self.gap / gap_before if gap_before > 0 else 1.0
        is_large = self.n_rows > tuning.FLOAT64_ROWS and not self.is_direct
        return is_large and 0 < rate < 0.2 and self.gap * rate**1.5 < self.goal

    def has_no_margin(self) -> bool:
        """Whether the gap is nearly down to rounding, and the margin is still not above it."""
        return self.problem.is_normalised and self.scale < 10 * self.gap < 1e7 * self.noise

    def is_beyond_float64(self) -> bool:
        """Whether some decision values would be too rough for `tol` even at the optimum."""
        return 4 * self.peak_noise > self.wanted

    def is_inexpressible(self) -> bool:
        """Whether some rows' scores are all rounding, which no method could mend."""
        return self.peak_noise > 1e3 * self.scale and self.peak_noise > 1e6 * self.noise

    def rescue_while_it_gains(self) -> bool:
        """Say whether any rescue was affordable."""
        gap = self.gap
        if not self.rescue(self.n_iter):
            return False
        while self.goal <= self.gap < 0.1 * gap and not (self.team.halted or self.has_no_margin()):
            gap = self.gap
            self.rescue(self.n_iter)
        return True

    def rescue(self, effort: float, focus: int = 0) -> bool:
        """Try a second-order solve, and keep it unless it is worse. Say if one was affordable."""
        if not self.is_direct:
            self.move_to(self.point.alpha)
        alpha, least = self.point.alpha, self.objective() - self.objective_noise()
        distance = self.gap / self.scale if self.scale > 0 else math.inf
        scores = self.point.scores.values
        found = self.rescuer.improve(alpha, scores, self.goal, effort, distance, focus)
        if found is not None:
            self.count(found[1])
            self.move_to(found[0])
            if not self.objective() + self.objective_noise() >= least:
                self.move_to(alpha)
            self.team.end_round(self.gap)
        # Scaling a hard margin's variables bounds their optimal sum from below.
        gain, curvature = self.ray()
        if gain > 0 and gain * gain / (abs(curvature) + 1e-300) > self.ray_limit:
            raise Unbounded
        return found is not None

    def count(self, steps: int) -> None:
        self.n_iter += steps
        if self.options.max_iter >= 0:
            self.n_iter = min(self.n_iter, self.options.max_iter)

    # ---- Linear kernels ----

    def start_from_primal(self) -> None:
        """Get close in the primal, then settle the few rows near the margin exactly. No kernel
        value is ever computed."""
        if guess := primal.newton_guess(self.K, self.problem):
            self.methods.add("primal newton")
            self.count(guess[1])
            self.move_to(self.problem.nearest_feasible(guess[0]))
            for focus in tuning.FOCUS_ROWS:
                if self.gap >= self.goal and not self.team.halted:
                    self.rescue(math.inf, focus)
        else:
            self.take_stock()  # a watcher follows the point again
        if self.gap >= self.goal and not self.team.halted:
            self.rescue(math.inf)

    def solve_primal(self) -> DualState | None:
        """For rows whose kernel values are all rounding, but whose products with w are not."""
        self.methods.add("primal interior point")
        alpha, w, steps = primal.solve(self.K, self.problem, self.options.tol)
        self.count(steps)
        scores, errors = self.K.primal_scores(self.problem.rows, w)
        levels = assess(self.problem, alpha, scores)[1]
        wanted = self.options.tol * min(1.0, self.problem.scale(levels))
        alpha = primal.express(self.K, self.problem, alpha, w, math.inf)
        self.move_to(primal.express(self.K, self.problem, alpha, w, wanted))
        found = certify(self.point, wanted)
        if found.gap >= wanted:
            errors += primal.unexplained(self.K, self.problem, alpha, w)
            self.point.start_at(alpha, False)
            if (own := check(self.problem, alpha, scores, errors)).gap < wanted:
                return self.state(own)._replace(status="primal_only", weights=w, scores=None)
            self.move_to(self.problem.rebalance(alpha))  # for the other methods to go on from
            return None
        self.take_stock()
        return self.state(found)

    # ---- The end ----

    def state(self, found: Certificate) -> DualState:
        scale, problem = self.problem.scale(found.levels), self.problem
        return DualState(
            self.point.coef,
            found.levels,
            found.gap,
            self.status(found, scale),
            self.n_iter,
            frozenset(self.methods),
            scale,
            self.noise,
            scores=self.point.scores,
            bound=self.bound,
            filled=float(np.abs(problem.start).sum()),
        )

    def status(self, found: Certificate, scale: float) -> Status:
        wanted = self.options.tol * min(1.0, scale)
        # Only a linear kernel's decision values can be had without float64 sums of kernel values.
        is_usable = self.K.matrix.kernel.is_linear or found.float64_error < wanted / 2
        if found.gap < wanted and is_usable:
            return "optimal"
        if self.is_interrupted():
            return "halted" if self.team.halted else "max_iter"
        is_rounding = found.is_final or not is_usable or self.gap < 2e3 * self.peak_noise
        return "imprecise" if is_rounding or self.is_beyond_float64() else "stalled"
