"""A linear kernel with few features, by way of its weights w = F.T @ coef."""

import math

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.matrix import Evaluator
from fastsmo._kernels.weights import exact_weights
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.dual.factors import EPSILON, LowRankKernel
from fastsmo._solvers.dual.interior import interior_point
from fastsmo._solvers.dual.problem import Dual, DualState, Options
from fastsmo._solvers.linear import driver as linear
from fastsmo._solvers.linear.problem import Loss, Problems
from fastsmo._types import Floats


def _is_possible(K: Evaluator, problem: Dual, options: Options) -> bool:
    return K.matrix.rank < tuning.PRIMAL_FEATURES and not 0 <= options.max_iter < len(problem.rows)


def is_quicker(K: Evaluator, problem: Dual, options: Options) -> bool:
    """Than pair steps."""
    least = max(tuning.FLOAT64_ROWS, tuning.PRIMAL_ROWS_PER_FEATURE * K.matrix.rank)
    return len(problem.rows) > least and _is_possible(K, problem, options)


def is_needed(K: Evaluator, problem: Dual, bound: float, options: Options) -> bool:
    """Whether some rows, such as those with a code for 'missing', are so long that their kernel
    values' rounding would swamp the other columns."""
    if not _is_possible(K, problem, options):
        return False
    largest = float(K.matrix.magnitudes[problem.rows].max()) ** 2
    is_uneven = largest > tuning.UNEVEN_VALUES * K.matrix.typical_value
    return is_uneven and EPSILON * bound * largest > 1e-4 * options.tol


def newton_guess(K: Evaluator, problem: Dual) -> tuple[Floats, int] | None:
    """For C-SVC and SVR: coefficients close to the optimum, from Newton's method on the primal,
    and its steps."""
    n = len(problem.rows)
    if len(problem.groups) > 1 or problem.start.any():
        return None
    target, cost = problem.target[:n], (problem.high - problem.low)[None, :n]
    if len(problem.target) == n:
        problems = Problems(Loss(True, False), target[None], cost)
    else:
        epsilon = float(np.median(problem.target[n:] - target)) / 2
        problems = Problems(Loss(False, False, epsilon), target[None] + epsilon, cost)
    features = K.features(problem.rows)
    features.bias = 1e3 * math.sqrt(K.matrix.typical_value)  # as good as unpenalised

    def so_far() -> DualState:
        w = K.team.so_far("weights")[1][0].copy()
        return DualState(np.zeros(n), [w[-1] * features.bias], weights=w[:-1])

    K.team.follow("dual", so_far)
    try:
        settings = linear.LinearOptions(1e-6, 200, keep_alpha=True)
        result = linear.by_newton(features, problems, None, settings, K.team)
    finally:
        features.bias = 0.0
    if result.alpha is None or not (result.gap[0] < 1e-3 or K.team.halted):
        return None
    return result.alpha[0], int(result.n_iter[0])


def solve(K: Evaluator, problem: Dual, tol: float) -> tuple[Floats, Floats, int]:
    """The variables, the weights and the steps of the interior-point method, which keeps w as an
    unknown of its own."""
    kernel = LowRankKernel(K.features(problem.rows), K.team)
    zeros, goal = np.zeros(len(problem.target)), 1e-3 * tol * min(1.0, problem.least_scale or 1.0)
    with one_blas_thread():
        alpha, w, steps = interior_point(kernel, problem, zeros, problem.target, goal, K.team)
    return alpha, w[:-1], steps


def _weights_of(K: Evaluator, problem: Dual, alpha: Floats) -> Floats:
    matrix = K.matrix
    return exact_weights(matrix.matrix, matrix.kernel.center, problem.rows, problem.by_row(alpha))


def express(K: Evaluator, problem: Dual, alpha: Floats, w: Floats, goal: float) -> Floats:
    """Nudge the free variables until they reproduce w. A long row's coefficient is too coarse for
    that, so once it has been rounded, the short rows make up the difference."""
    F, alpha = K.features(problem.rows).X, alpha.copy()
    free = ((problem.low < alpha) & (alpha < problem.high)).nonzero()[0]
    columns = np.ravel(abs(F).max(axis=0).toarray() if hasattr(F, "nnz") else abs(F).max(axis=0))
    for _ in range(3):
        if not 0 < len(free) <= 4 * tuning.PRIMAL_FEATURES:
            break
        rows = free % len(problem.rows)
        lines = F[rows].toarray() if hasattr(F, "nnz") else F[rows]
        # Each equation is in units of the scores that it could move.
        A = np.vstack([lines.T * columns[:, None], problem.members()[:, free] * 1e3])
        missing = problem.members() @ (problem.start - alpha)
        b = np.concatenate([(w - _weights_of(K, problem, alpha)) * columns, missing * 1e3])
        units = np.abs(A).max(axis=0)
        with one_blas_thread():
            moved = alpha[free] + np.linalg.lstsq(A / units, b, rcond=1e-14)[0] / units
        alpha[free] = np.clip(moved, problem.low[free], problem.high[free])
        steps = np.spacing(np.abs(alpha[free])) * (np.abs(lines) * columns).sum(axis=1)
        free = free[steps < 0.01 * goal]
    return alpha


def unexplained(K: Evaluator, problem: Dual, alpha: Floats, w: Floats) -> Floats:
    """Changes to X beyond its twelfth digit would make up some of w - F.T @ coef. Return a bound
    on what the rest of it adds to each row's score."""
    F = Matrix(abs(K.features(problem.rows).X))
    terms = F.combine(np.abs(problem.by_row(alpha))[None], K.team)[0, :-1]
    rest = np.maximum(np.abs(w - _weights_of(K, problem, alpha)) - 1e-12 * terms, 0)
    return F.dots(rest[None], K.team)[0]
