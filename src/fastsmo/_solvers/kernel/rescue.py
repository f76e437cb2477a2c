"""The way out when pair steps crawl: solve the whole dual, or a block of it, by Newton steps."""

import math
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from fastsmo._runtime.threads import one_blas_thread
from fastsmo._solvers.kernel.factors import DenseKernel, LowRankKernel, pivoted_cholesky
from fastsmo._solvers.kernel.function import SMALL
from fastsmo._solvers.kernel.gram import Gram
from fastsmo._solvers.kernel.interior import Kernel, interior_point
from fastsmo._solvers.kernel.optimality import assess
from fastsmo._solvers.kernel.problem import Dual
from fastsmo._solvers.kernel.workspace import Workspace
from fastsmo._solvers.linear import driver as linear
from fastsmo._solvers.linear.problem import Loss, Problems
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

# A pair step takes about as long as this many multiply-adds in each of a solve's factorisations;
# a few times longer on large problems.
STEP_WORK = 1000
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
        settings = linear.Settings(1e-6, 200, keep_alpha=True)
        result = linear.by_newton(features, problems, None, settings, space.team)
    finally:
        features.bias = 0.0
    if result.alpha is None or not (result.gap[0] < 1e-3 or space.team.halted):
        return None
    return result.alpha[0], int(result.n_iter[0])


def improve(
    space: Workspace,
    problem: Dual,
    alpha: Floats,
    scores: Floats,
    goal: float,
    effort: float,
    is_near: bool,
    focus: int | None = None,
) -> tuple[Floats, int] | None:
    """Return better variables and the steps taken, or None if that would take much longer
    than `effort` pair steps. With a linear kernel, `focus` limits the rows that may move."""
    gram, team, n = space.gram, space.team, len(problem.rows)
    work = STEP_WORK * (effort + 1e4) * min(5, max(1, n / 400))
    room = max(space.settings.cache_bytes, 16 << 20) // 16  # values in each of two matrices
    gain = problem.target - problem.by_variable(scores)

    def on_block(rows: Ints, kernel_of: Callable[[Ints], Kernel]) -> tuple[Floats, int]:
        rows = np.sort(rows)
        chosen = rows if len(alpha) == n else np.concatenate([rows, n + rows])
        split = int(np.searchsorted(chosen, problem.split)) or len(chosen)
        part = Dual(
            problem.rows[rows],
            gain[chosen],
            problem.low[chosen],
            problem.high[chosen],
            alpha[chosen],
            split,
        )
        moved = alpha.copy()
        moved[chosen], steps = interior_point(
            kernel_of(part.rows), part, part.start, gain[chosen], goal, team
        )
        return moved, steps

    with one_blas_thread(), gram.rescue_lock if n > 500 and not focus else nullcontext():
        space.release()
        rows, n_needed = _most_promising(problem, alpha, scores)
        if focus:
            return on_block(
                rows[: focus + n_needed], lambda part: LowRankKernel(gram.features(part), team)
            )
        size, affordable = (
            min(n, math.isqrt(room), LARGEST_BLOCK),
            int(min(n, (6 * work) ** (1 / 3))),
        )
        factor: Matrix | None = None
        if gram.n_features < n and gram.n_features**2 < min(room, 4 * work / n):
            factor = space.features(problem.rows)
        elif is_near and n_needed <= min(size, affordable):
            # Most variables have found their bounds, so a small block holds all that matter.
            size = min(size, affordable, n_needed + affordable // 8)
        else:
            # A factor need only be close: the gains are exact, and a block settles the rest.
            reach = float((problem.high - problem.low).max())
            accuracy = min(10 * goal / (reach * gram.typical_value), 1e-4)
            max_rank = int(min(0.6 * n, room / n, math.sqrt(3 * work / n)))
            factor = pivoted_cholesky(space.tiles(False), problem.rows, accuracy, max_rank)
        if factor is not None:
            return interior_point(LowRankKernel(factor, team), problem, alpha, gain, goal, team)
        if affordable < size or (is_near and n_needed > 1.3 * size):  # it would settle nothing
            return None
        return on_block(rows[:size], lambda part: DenseKernel(space.tiles(False).block(part, part)))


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
