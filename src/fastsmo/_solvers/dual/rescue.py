"""The way out when pair steps crawl: solve the whole dual, or a block of it, by Newton steps."""

import math
from contextlib import nullcontext

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import SMALL
from fastsmo._kernels.matrix import Gram
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.dual.factors import DenseKernel, LowRankKernel, pivoted_cholesky
from fastsmo._solvers.dual.interior import Kernel, interior_point
from fastsmo._solvers.dual.optimality import assess
from fastsmo._solvers.dual.problem import Dual
from fastsmo._solvers.dual.proximal import proximal_point
from fastsmo._solvers.dual.workspace import Workspace
from fastsmo._solvers.linear import driver as linear
from fastsmo._solvers.linear.problem import Loss, Problems
from fastsmo._types import Floats, Ints

# A pair step takes about as long as this many multiply-adds in each of a solve's factorisations;
# a few times longer on large problems.
STEP_WORK = 1000
NEAR, FAR = 0.3, 10  # gaps, over the size of the decision values
QUICK_RANK = 300  # up to this, no method beats a low-rank factor
LARGEST_BLOCK = 4000  # its factorisation must not keep Ctrl-C waiting


def is_cheap(gram: Gram, problem: Dual, max_iter: int) -> bool:
    """Whether to skip SMO: a linear kernel on many rows and few features."""
    n = len(problem.rows)
    return n > max(SMALL, 20 * gram.n_features) and gram.n_features < 1000 and not 0 <= max_iter < n


def is_due(gram: Gram, n_rows: int, effort: float) -> bool:
    """Whether SMO has spent enough to justify starting over in float64."""
    return effort > 100 * n_rows or gram.n_features < n_rows / 3


def primal_guess(space: Workspace, problem: Dual) -> tuple[Floats, int] | None:
    """For C-SVC and SVR with a linear kernel: coefficients close to the optimum, from Newton's
    method on the primal, and its steps."""
    n = len(problem.rows)
    if len(problem.groups) > 1 or problem.start.any():
        return None
    target, cost = problem.target[:n], (problem.high - problem.low)[None, :n]
    if len(problem.target) == n:
        problems = Problems(Loss(True, False), target[None], cost)
    else:
        epsilon = float(problem.target[n] - target[0]) / 2
        problems = Problems(Loss(False, False, epsilon), target[None] + epsilon, cost)
    features = space.features(problem.rows)
    features.bias = 1e3 * math.sqrt(space.gram.typical_value)  # as good as unpenalised
    try:
        settings = linear.LinearOptions(1e-6, 200, keep_alpha=True)
        result = linear.by_newton(features, problems, None, settings, space.team)
    finally:
        features.bias = 0.0
    if result.alpha is None or not (result.gap[0] < 1e-3 or space.team.halted):
        return None
    return result.alpha[0], int(result.n_iter[0])


class Rescue:
    """Second-order solves of one problem. Each gives better variables and the steps taken."""

    def __init__(self, space: Workspace, problem: Dual) -> None:
        self.space, self.problem = space, problem
        self.room = (
            max(space.settings.cache_bytes, 16 << 20) // 16
        )  # values in each of two matrices
        n, max_iter = len(problem.rows), space.settings.max_iter
        self.proximal_may_help = (
            n > SMALL and not 0 <= max_iter < 100 * n
        )  # it takes pair steps too

    def improve(
        self, alpha: Floats, scores: Floats, goal: float, effort: float, distance: float, focus: int
    ) -> tuple[Floats, int] | None:
        """Return None if it would take much longer than `effort` pair steps. `distance` is the
        gap over the decision values' size. With a linear kernel, a `focus` other than 0 limits
        the rows that may move."""
        gram, team, n = self.space.gram, self.space.team, len(self.problem.rows)
        with one_blas_thread(), gram.rescue_lock if n > 500 and not focus else nullcontext():
            self.space.release()
            if not focus:
                work = STEP_WORK * (effort + 1e4) * min(5, max(1, n / 400))
                return self.within(work, alpha, scores, goal, distance)
            rows, n_needed = _most_promising(self.problem, alpha, scores)
            rows = np.sort(rows[: focus + n_needed])
            kernel = LowRankKernel(gram.features(self.problem.rows[rows]), team)
            return self.on_block(rows, kernel, alpha, scores, goal)

    def within(
        self, work: float, alpha: Floats, scores: Floats, goal: float, distance: float
    ) -> tuple[Floats, int] | None:
        """Use the cheapest method that suits the kernel's rank and the free variables."""
        space, problem, gram, n = self.space, self.problem, self.space.gram, len(self.problem.rows)
        rows, n_needed = _most_promising(problem, alpha, scores)
        size, is_near = min(n, math.isqrt(self.room), LARGEST_BLOCK), distance < NEAR
        affordable = int(min(n, (6 * work) ** (1 / 3)))
        factor: Matrix | None = None
        if gram.n_features < n and gram.n_features**2 < min(self.room, 4 * work / n):
            factor = space.features(problem.rows)
        elif is_near and n_needed <= min(size, affordable):
            # Most variables have found their bounds, so a small block holds all that matter.
            size = min(size, affordable, n_needed + affordable // 8)
        else:
            max_rank = int(min(0.6 * n, self.room / n, math.sqrt(3 * work / n)))
            # It takes four times the steps of a dense solve, so they must be that much cheaper,
            # unless pair steps are getting nowhere.
            widest = min(size, int(0.65 * n))
            largest = min(widest, int(affordable * (2 if distance > FAR else 0.8)))
            if self.proximal_may_help:
                factor = self.factor(goal, min(max_rank, QUICK_RANK))
            if self.proximal_may_help and factor is None and n_needed <= 1.2 * largest:
                found = proximal_point(space, problem, alpha, scores, goal, largest)
                # With targets it starts afresh, and would only come to the same point again.
                self.proximal_may_help = not problem.target.any() if found else largest < widest
                if found or space.team.halted:
                    return found
            if factor is None and (largest == widest or not self.proximal_may_help):
                factor = self.factor(goal, max_rank)
        if factor is not None:
            return self.on_block(
                np.arange(n), LowRankKernel(factor, space.team), alpha, scores, goal
            )
        if affordable < size or (is_near and n_needed > 1.3 * size):  # it would settle nothing
            return None
        rows = np.sort(rows[:size])
        kernel = DenseKernel(space.tiles(False).block(problem.rows[rows], problem.rows[rows]))
        return self.on_block(rows, kernel, alpha, scores, goal)

    def factor(self, goal: float, max_rank: int) -> Matrix | None:
        """It need only be close: the gains are exact, and a block settles the rest."""
        reach = float((self.problem.high - self.problem.low).max())
        accuracy = min(10 * goal / (reach * self.space.gram.typical_value), 1e-4)
        return pivoted_cholesky(self.space.tiles(False), self.problem.rows, accuracy, max_rank)

    def on_block(
        self, rows: Ints, kernel: Kernel, alpha: Floats, scores: Floats, goal: float
    ) -> tuple[Floats, int]:
        """The interior-point method on these rising rows, with the others held still."""
        problem, n = self.problem, len(self.problem.rows)
        gain = problem.target - problem.by_variable(scores)
        if len(rows) == n:
            return interior_point(kernel, problem, alpha, gain, goal, self.space.team)
        chosen = rows if len(alpha) == n else np.concatenate([rows, n + rows])
        split = int(np.searchsorted(chosen, problem.split)) or len(chosen)
        box = problem.low[chosen], problem.high[chosen]
        part = Dual(problem.rows[rows], gain[chosen], *box, alpha[chosen], split)
        moved = alpha.copy()
        moved[chosen], steps = interior_point(
            kernel, part, part.start, part.target, goal, self.space.team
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
