"""The way out when pair steps crawl: solve the whole dual, or a block of it, by Newton steps."""

import math
from contextlib import nullcontext

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.matrix import Evaluator
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.dual.factors import DenseKernel, LowRankKernel, pivoted_cholesky
from fastsmo._solvers.dual.interior import Kernel, interior_point
from fastsmo._solvers.dual.optimality import assess
from fastsmo._solvers.dual.problem import Dual, Options
from fastsmo._solvers.dual.proximal import proximal_point
from fastsmo._types import Floats, Ints

Found = tuple[Floats, int]  # better variables, and the steps taken


class Rescue:
    """Second-order solves of one problem. Those that run add their names to `methods`."""

    def __init__(self, K: Evaluator, problem: Dual, options: Options, methods: set[str]) -> None:
        self.K, self.problem, self.methods, self.n = K, problem, methods, len(problem.rows)
        self.room = max(K.matrix.cache_bytes, 16 << 20) // 16  # values in each of two matrices
        self.largest_block = min(self.n, math.isqrt(self.room), tuning.LARGEST_BLOCK)
        self.excess_rank = 0  # a factor was seen to need more columns than this
        # The proximal method takes pair steps too, which `max_iter` must have room for.
        self.may_try_proximal = self.n > tuning.FLOAT64_ROWS and not (
            0 <= options.max_iter < 100 * self.n
        )

    def improve(
        self, alpha: Floats, scores: Floats, goal: float, effort: float, distance: float, focus: int
    ) -> Found | None:
        """Return None if it would take much longer than `effort` pair steps. `distance` is the
        gap over the decision values' size. With a linear kernel, a `focus` other than 0 limits
        the rows that may move."""
        matrix, n = self.K.matrix, self.n
        with one_blas_thread(), matrix.rescue_lock if n > 500 and not focus else nullcontext():
            self.K.release()
            if not focus:
                work = tuning.STEP_WORK * (effort + 1e4) * min(5, max(1, n / 400))
                return self.within(work, alpha, scores, goal, distance)
            rows, n_needed = _most_promising(self.problem, alpha, scores)
            rows = np.sort(rows[: focus + n_needed])
            kernel = LowRankKernel(matrix.features(self.problem.rows[rows]), self.K.team)
            return self.on_block(rows, kernel, alpha, scores, goal)

    def within(
        self, work: float, alpha: Floats, scores: Floats, goal: float, distance: float
    ) -> Found | None:
        """Use the cheapest method that suits the kernel's rank and the free variables."""
        n, rank, size = self.n, self.K.matrix.rank, self.largest_block
        if rank < n and rank**2 < min(self.room, 4 * work / n):
            return self.on_factor(self.K.features(self.problem.rows), alpha, scores, goal)
        rows, n_needed = _most_promising(self.problem, alpha, scores)
        affordable, is_near = int(min(n, (6 * work) ** (1 / 3))), distance < tuning.NEAR_GAP
        if is_near and n_needed <= min(size, affordable):
            # Most variables have found their bounds, so a small block holds all that matter.
            size = min(size, affordable, n_needed + affordable // 8)
        elif found := self.on_all_rows(work, affordable, n_needed, alpha, scores, goal, distance):
            return found
        if affordable < size or (is_near and n_needed > 1.3 * size) or self.K.team.halted:
            return None  # it would settle nothing
        rows = np.sort(rows[:size])
        kernel = DenseKernel(self.K.block(self.problem.rows[rows], self.problem.rows[rows]))
        return self.on_block(rows, kernel, alpha, scores, goal)

    def on_all_rows(
        self,
        work: float,
        affordable: int,
        n_needed: int,
        alpha: Floats,
        scores: Floats,
        goal: float,
        distance: float,
    ) -> Found | None:
        """A factor of low rank, else the proximal method, else any factor that is affordable."""
        max_rank = int(min(0.6 * self.n, self.room / self.n, math.sqrt(3 * work / self.n)))
        # The proximal method takes four times the steps of a dense solve, so they must be that
        # much cheaper, unless pair steps are getting nowhere.
        widest = min(self.largest_block, int(0.65 * self.n))
        largest = min(widest, int(affordable * (2 if distance > tuning.FAR_GAP else 0.8)))
        if self.may_try_proximal:
            if factor := self.factor(goal, min(max_rank, tuning.QUICK_RANK)):
                return self.on_factor(factor, alpha, scores, goal)
            if n_needed <= 1.2 * largest:
                self.methods.add("proximal point")
                found = proximal_point(self.K, self.problem, alpha, scores, goal, largest)
                # With targets it starts afresh, and would only come to the same point again.
                self.may_try_proximal = not self.problem.target.any() if found else largest < widest
                if found or self.K.team.halted:
                    return found
            if self.may_try_proximal and largest < widest:  # it gets another try, with more room
                return None
        factor = self.factor(goal, max_rank)
        return self.on_factor(factor, alpha, scores, goal) if factor else None

    def factor(self, goal: float, max_rank: int) -> Matrix | None:
        """It need only be close: the gains are exact, and a block settles the rest."""
        if max_rank <= self.excess_rank:
            return None
        span = float((self.problem.high - self.problem.low).max())
        accuracy = min(10 * goal / (span * self.K.matrix.typical_value), 1e-4)
        factor = pivoted_cholesky(self.K, self.problem.rows, accuracy, max_rank)
        if factor is None:
            self.excess_rank = max_rank
        return factor

    def on_factor(self, factor: Matrix, alpha: Floats, scores: Floats, goal: float) -> Found:
        kernel = LowRankKernel(factor, self.K.team)
        return self.on_block(np.arange(self.n), kernel, alpha, scores, goal)

    def on_block(
        self, rows: Ints, kernel: Kernel, alpha: Floats, scores: Floats, goal: float
    ) -> Found:
        """The interior-point method on these rising rows, with the others held still."""
        problem, n = self.problem, len(self.problem.rows)
        form = "dense" if isinstance(kernel, DenseKernel) else "low-rank"
        self.methods.add(f"{form} interior point")
        gain = problem.target - problem.by_variable(scores)
        if len(rows) == n:
            moved, _, steps = interior_point(kernel, problem, alpha, gain, goal, self.K.team)
            return moved, steps
        chosen = rows if len(alpha) == n else np.concatenate([rows, n + rows])
        split = int(np.searchsorted(chosen, problem.split)) or len(chosen)
        box = problem.low[chosen], problem.high[chosen]
        part = Dual(problem.rows[rows], gain[chosen], *box, alpha[chosen], split)
        moved = alpha.copy()
        moved[chosen], _, steps = interior_point(
            kernel, part, part.start, part.target, goal, self.K.team
        )
        return moved, steps


def _most_promising(problem: Dual, alpha: Floats, scores: Floats) -> tuple[Ints, int]:
    """The rows by their need to move, free ones first, and how many a useful block has."""
    gain = problem.target - problem.by_variable(scores)
    for group, level in zip(problem.groups, assess(problem, alpha, scores)[1], strict=True):
        gain[group] -= level
    rising, falling = alpha < problem.high, alpha > problem.low
    need = np.maximum(np.where(rising, gain, -np.inf), np.where(falling, -gain, -np.inf))
    need[rising & falling] += need.max()
    need = need.reshape(-1, len(problem.rows)).max(axis=0)
    return np.argsort(-need, kind="stable"), int(1.3 * np.count_nonzero(rising & falling))
