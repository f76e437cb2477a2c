"""The client's part in one problem: it judges what the blocks report, and solves working sets.

This is decomposition (Osuna, Freund and Girosi, 1997) around `solve_dual`. With the other variables
held still, a working set W has the same dual, with the target  gain_W + K_WW alpha_W.  Its solution
only steers. The proof is the blocks' own: their extreme gains, widened by their error bounds.
"""

import math
from typing import Any

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._dask.kernel_problems import Problem, Regression, Rows
from fastsmo._dask.kernel_tasks import EXTREMES, SUMMARY, SUMS, Check, Request, Setting
from fastsmo._kernels.functions import OVERFLOW, UNIT64
from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.dual.certificate import EXTENDED, FLOAT64
from fastsmo._solvers.dual.driver import SETTLED, solve_dual
from fastsmo._solvers.dual.problem import Dual, DualState, Options, Scores, Status
from fastsmo._types import Floats, Ints

MAX_CHECKS, MAX_ENLARGEMENTS = 24, 3


class RemoteAscent:
    """`bound` is as `KernelSet.bound`, `typical` a kernel value, and `room` the most variables
    that a working set should begin with."""

    def __init__(
        self,
        problem: Problem,
        setting: Setting,
        options: Options,
        bound: float,
        typical: float,
        counts: Floats,
        room: int,
    ) -> None:
        self.problem, self.options, self.typical, self.counts = problem, options, typical, counts
        self.form = problem.dual(Rows(np.zeros(0), np.zeros(0), setting.factors))  # without rows
        n_rows = float(counts.sum())  # `counts` has those of each block
        self.n_variables = n_rows * (2 if isinstance(problem, Regression) else 1)
        self.largest_set = min(n_rows / 4, room)  # unless the free variables need more
        size = min(tuning.DASK_SET_PER_ROOT * math.sqrt(n_rows), self.largest_set)
        self.size, self.shares = max(size, tuning.DASK_SMALLEST_SET), counts / n_rows
        # A whole set has all the support vectors, and so the problem's own targets. `solve_dual`
        # needs those to raise huge bounds in stages, and to solve very long rows in the primal.
        self.starts_at_zero = bound > 0
        self.is_whole = bound * typical > tuning.BOUND_STAGES[0] * self.form.least_scale
        self.cap, self.single = math.inf, options.tol >= tuning.FLOAT32_TOL
        self.n_violators, self.is_linear = n_rows, setting.kernel.is_linear
        self.expected: list[float] | None = None  # the levels after the last move
        self.n_iter = self.n_rounds = self.n_checks = self.n_fruitless = self.n_enlargements = 0
        self.least_gap, self.least_violators, self.float64_error = math.inf, math.inf, 0.0
        self.methods, self.last_status = {"blocks"}, "optimal"
        self.shortfall: Status | None = None  # why it is giving up, after one more check
        self.is_checking = self.is_done = self.was_near = False

    def request(self) -> Request:
        size = self.size
        if self.is_checking:  # after which little is left to do
            size = min(size, tuning.DASK_SMALLEST_SET + tuning.DASK_SET_PER_FREE * self.n_violators)
        quotas = np.ceil(size * self.shares).astype(np.int64)
        return Request(self.expected, quotas, self.is_whole, self.n_rounds)

    # ---- Where the point stands ----

    def take_stock(self, summaries: Any) -> None:
        """From the (block, group) summaries."""
        groups = np.zeros(2, SUMMARY)
        for name in EXTREMES:
            groups[name] = summaries[name].max(axis=0)
        for name in SUMS:
            groups[name] = summaries[name].sum(axis=0)
        if np.isnan(groups["top"]).any():
            raise ValueError(OVERFLOW)
        groups = groups[: 1 + bool(groups["n_movable"][1])]
        up, down, n_free = groups["up"], -groups["down"], groups["n_free"]
        middles = (np.where(up > -np.inf, up, down) + np.where(down < np.inf, down, up)) / 2
        levels = np.where(n_free > 0, groups["free_gain"] / np.maximum(n_free, 1), middles)
        self.middles, self.levels = middles.tolist(), levels.tolist()
        self.gap = float((up - down).max())
        proven = np.maximum(groups["top"], levels) - np.minimum(-groups["bottom"], levels)
        is_feasible = (abs(groups["excess"]) <= 2e-9 * groups["size"]).all()
        self.proven = float(proven.max()) if is_feasible else math.inf

        tol, self.scale = self.options.tol, self.form.scale(self.levels)
        size = math.sqrt(groups["squares"].sum() * self.typical)
        self.noise = 2 * UNIT64 * (abs(levels[0]) + min(self.form.least_scale, 1.0) + size)
        wanted = tol * min(1.0, self.scale)
        self.goal = max(wanted, 4 * self.noise, min(tol, 1e3 * self.noise), 1e-300)
        self.n_free, self.n_checked = n_free.sum(), groups["n_checked"][0]
        self.float64_error = max(self.float64_error, groups["float64_error"][0])
        violators = summaries["n_violators"].sum(axis=1)
        self.n_violators = violators.sum()
        if self.expected is not None and self.n_violators:
            self.shares = (self.counts / self.counts.sum() + violators / self.n_violators) / 2

    def decide(self, is_halted: bool) -> None:
        """Whether to end, to check the scores, or to move."""
        was_checked, is_near = self.is_checking, self.gap < tuning.DASK_NEAR * self.goal
        # Long rows drown float64 scores, and a linear kernel's are cheap in extended precision.
        # A whole set is solved without the scores, so no round would take up their errors.
        is_exposed = self.is_linear or self.is_whole
        is_drowned = is_exposed and not was_checked and self.proven > 2 * self.gap
        is_tight = not self.n_checked or self.proven < 4 * self.gap
        if self.proven < self.goal or (was_checked and self.shortfall and is_tight):
            self.is_done = True
        elif is_halted or 0 <= self.options.max_iter <= self.n_iter:
            self.is_done, self.shortfall = True, "halted" if is_halted else "max_iter"
        elif was_checked and ((is_near and not self.n_checked) or self.n_checks >= MAX_CHECKS):
            self.is_done, self.shortfall = True, self.shortfall or "imprecise"
        elif self.was_near:  # until the check corrected the scores
            self.least_gap = self.gap
        elif not (is_near or is_drowned):
            self.watch_progress()
        self.is_checking = is_near or is_drowned or self.shortfall is not None
        self.n_checks, self.was_near = self.n_checks + is_near, is_near

    def watch_progress(self) -> None:
        """Enlarge the working set where it falls short, and give up where that is no help."""
        # Every round moves the free variables again, so it should do much else besides.
        wanted = max(2 * self.n_free, min(tuning.DASK_SET_PER_FREE * self.n_free, self.largest_set))
        self.size = max(self.size, min(wanted, tuning.DASK_SET_GROWTH * self.size))
        if 2 * self.n_free > self.counts.sum():
            # The set is bound for all the rows, and one solve of those costs less than rough ones.
            self.size = 2 * self.n_variables  # since a block may get only half its share
        if self.form.is_normalised and self.scale < 10 * self.gap < 1e7 * self.noise:
            self.shortfall = "imprecise"  # there is no margin
        elif self.gap < 0.7 * self.least_gap:
            self.least_gap, self.n_fruitless, self.n_enlargements = self.gap, 0, 0
        elif self.n_violators < 0.7 * self.least_violators:  # which falls long before the gap
            self.least_violators, self.n_fruitless = self.n_violators, 0
        elif self.last_status not in ("optimal", "bounds_reduced") and self.n_fruitless:
            self.shortfall = "stalled" if self.last_status == "stalled" else "imprecise"
        elif self.n_fruitless < tuning.DASK_PATIENCE * (1 + self.n_violators / self.size):
            self.n_fruitless += 1
        elif self.gap < 2e3 * self.noise or self.n_enlargements == MAX_ENLARGEMENTS:
            self.shortfall = "imprecise" if self.gap < 2e3 * self.noise else "stalled"
        else:
            self.size = max(self.size, min(2 * self.size, self.counts.sum() / 2))
            self.n_fruitless, self.single = 0, False
            self.n_enlargements += 1

    def check(self) -> Check:
        self.expected = self.levels
        self.methods.add("float64 check")
        return Check(self.middles, self.goal, EXTENDED if self.is_linear else FLOAT64)

    # ---- The way up ----

    def solve(self, K: Evaluator, variables: Any) -> Floats:
        """Better values for these variables, which come group by group with a row of K each."""
        is_complete = len(variables) == self.n_variables < self.size and self.cap == math.inf
        self.is_whole |= is_complete
        # A set that has room for all the violators and their neighbours can go much further.
        is_roomy = self.expected is not None and 2 * self.n_violators < self.size
        # Stages would take a rough solution for one that rounding has spoilt.
        share = 0.0 if self.is_whole else tuning.DASK_SET_SHARE[bool(is_roomy)]
        aim = max(share * self.gap, tuning.DASK_AIM * self.goal)
        least = self.form.least_scale
        scale = max(min(1.0, max(self.scale, aim)), least)
        max_iter, tol = self.options.max_iter, aim / min(1.0, scale)
        options = self.options._replace(tol=tol, max_iter=max(max_iter - self.n_iter, -1))
        self.single &= self.goal >= tuning.FLOAT32_TOL * min(1.0, least or 1.0)

        alpha, target, gain, low, high = (
            variables[name].copy() for name in ("alpha", "target", "gain", "low", "high")
        )
        rows, zeros = np.arange(len(alpha)), np.zeros(len(alpha))
        start, origin = DualState(alpha) if alpha.any() else None, zeros
        if start and not self.is_whole:
            bound = float(np.maximum(high, -low).max())
            error = K.matrix.float32_error * bound
            single = self.single and error < tuning.FLOAT32_ERROR * max(least, 1.0)
            # Their errors are in the target too, so they count as exact. But a row that the
            # certificate recomputes loses its error on one side only, which a fine aim would chase.
            is_rough = aim > tuning.DASK_ROUGH_AIM * self.goal and 4 * K.matrix.rank >= len(rows)
            values, mass = K.times(rows, rows, alpha, single and is_rough)
            scores = Scores(values, mass, single, alpha, mass, zeros)
            start = start._replace(scores=scores, bound=bound, filled=float(np.abs(alpha).sum()))
            target, origin = gain + values, alpha
        elif not self.is_whole:
            target = gain
        elif not self.starts_at_zero:
            origin = alpha
        split = int(np.count_nonzero(variables["group"] == 0))
        dual = Dual(rows, target, low, high, origin, split, scale)
        if is_complete and isinstance(self.problem, Regression):
            state = _solve_in_pairs(K, dual, np.lexsort((variables["row"], low < 0)), options)
        else:
            state = solve_dual(K, dual, start, options)

        is_lost = self.is_linear and state.status in ("imprecise", "primal_only")
        if is_lost and not self.is_whole and self.cap == math.inf:
            self.is_whole = True
            return alpha
        if state.status == "bounds_reduced":
            self.cap, self.is_whole = state.bound, False
        self.n_rounds += 1
        self.n_iter += state.n_iter
        self.methods |= state.methods - {"warm"}
        self.expected = state.levels
        self.last_status = state.status
        if state.status not in SETTLED:
            self.single = False
        return state.coef

    # ---- The end ----

    def state(self, coef: Floats, is_linear: bool) -> DualState:
        scale, gap = self.scale, self.proven
        wanted = self.options.tol * min(1.0, scale)
        status: Status = (self.shortfall or "imprecise") if self.is_done else "halted"
        if gap < wanted and (is_linear or self.float64_error < wanted / 2):
            status = "optimal"
        if self.cap < math.inf and status not in ("max_iter", "halted"):
            status, gap = "bounds_reduced", math.inf
        methods = frozenset(self.methods)
        return DualState(coef, self.levels, gap, status, self.n_iter, methods, scale, self.noise)


def _solve_in_pairs(K: Evaluator, dual: Dual, order: Ints, options: Options) -> DualState:
    """Solve all of a regression as in memory, with one row of K to each pair of variables: with
    every row twice, K is singular. `order` lists the positive parts, then the negative ones."""
    n, high = len(order) // 2, dual.high[order]
    total = dual.start[order[:n]].sum()  # that nu gives the positive parts, or else 0

    def parts(coef: Floats) -> Floats:
        """What the coefficients leave of the total goes to both parts, where it cancels."""
        missing, room = total - np.maximum(coef, 0).sum(), high[:n] - np.abs(coef)
        both = room * (missing / room.sum()) if missing > 1e-10 * total else 0.0
        return np.concatenate([np.maximum(coef, 0) + both, np.minimum(coef, 0) - both])

    box = dual.low[order], high
    paired = Dual(
        order[:n], dual.target[order], *box, parts(np.zeros(n)), dual.split, dual.least_scale
    )
    # Parts that cancel hold their rows to both levels, which widens the gap.
    state = solve_dual(K, paired, None, options._replace(tol=options.tol / (3 if total else 1)))
    return state._replace(coef=np.clip(parts(state.coef), *box)[order.argsort()])
