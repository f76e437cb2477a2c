"""The way out when pair steps crawl: solve the whole dual, or a block of it, by Newton steps."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from fastsmo._runtime.threads import one_blas_thread
from fastsmo._solvers.kernel.factors import DenseKernel, LowRankKernel, pivoted_cholesky
from fastsmo._solvers.kernel.function import SMALL
from fastsmo._solvers.kernel.gram import Gram
from fastsmo._solvers.kernel.interior import interior_point
from fastsmo._solvers.kernel.problem import Dual
from fastsmo._solvers.kernel.smo import assess
from fastsmo._types import Floats, Ints

if TYPE_CHECKING:
    from fastsmo._solvers.kernel.driver import DualSolver

# A pair step takes about as long as this many multiply-adds in each of a solve's factorisations.
STEP_WORK = 1000
LARGEST_BLOCK = 4000  # its factorisation must not keep Ctrl-C waiting


def is_cheap(gram: Gram, problem: Dual, max_iter: int) -> bool:
    """Whether to skip SMO: a linear kernel on many rows and few features."""
    n = len(problem.rows)
    return n > max(SMALL, 20 * gram.n_features) and gram.n_features < 1000 and not 0 <= max_iter < n


def is_due(gram: Gram, n_rows: int, effort: float) -> bool:
    """Whether SMO has spent enough to justify starting over in float64."""
    return effort > 100 * n_rows or gram.n_features < n_rows / 3


def improve(
    solver: "DualSolver", problem: Dual, alpha: Floats, scores: Floats, effort: float, goal: float
) -> tuple[Floats, int] | None:
    """Return better variables and the steps taken, or None if that would take much longer
    than `effort` pair steps."""
    gram, team, n = solver.gram, solver.team, len(problem.rows)
    work = STEP_WORK * (effort + 1e4)
    room = max(solver.settings.cache_bytes, 16 << 20) // 16  # values in each of two matrices
    gain = problem.target - problem.by_variable(scores)
    with one_blas_thread(), gram.rescue_lock if n > 500 else nullcontext():
        solver.release()
        if gram.n_features < n and gram.n_features**2 < min(room, 4 * work / n):
            kernel = LowRankKernel(gram.features(problem.rows), team)
            return interior_point(kernel, problem, alpha, gain, goal, team)
        tiles = solver.tiles(False)
        max_rank = int(min(n / 2, room / n, math.sqrt(work / n)))
        if (factor := pivoted_cholesky(tiles, problem.rows, max_rank)) is not None:
            return interior_point(LowRankKernel(factor, team), problem, alpha, gain, goal, team)

        size = min(n, math.isqrt(room), LARGEST_BLOCK)
        chosen, n_needed = _most_promising(problem, alpha, scores, size)
        affordable = int((6 * work) ** (1 / 3))
        if affordable < min(size, n_needed):
            return None
        chosen = np.sort(chosen[:affordable])
        variables = chosen if len(alpha) == n else np.concatenate([chosen, n + chosen])
        part = Dual(
            problem.rows[chosen],
            problem.target[variables],
            problem.low[variables],
            problem.high[variables],
            alpha[variables],
            int(np.searchsorted(variables, problem.split)) or len(variables),
        )
        dense = DenseKernel(tiles.block(part.rows, part.rows))
        solved, steps = interior_point(dense, part, part.start, gain[variables], goal, team)
    alpha = alpha.copy()
    alpha[variables] = solved
    return alpha, steps


def _most_promising(problem: Dual, alpha: Floats, scores: Floats, size: int) -> tuple[Ints, int]:
    """The `size` rows most in need of moving, free ones first, and how many a useful block has."""
    gain = problem.target - problem.by_variable(scores)
    for group, level in zip(problem.groups, assess(problem, alpha, scores)[1], strict=True):
        gain[group] -= level
    rising, falling = alpha < problem.high, alpha > problem.low
    need = np.maximum(np.where(rising, gain, -np.inf), np.where(falling, -gain, -np.inf))
    need[rising & falling] += need.max()
    need = need.reshape(-1, len(problem.rows)).max(axis=0)
    return np.argsort(-need, kind="stable")[:size], int(1.3 * np.count_nonzero(rising & falling))
