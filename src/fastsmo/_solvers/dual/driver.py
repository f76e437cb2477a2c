"""The entry to the dual solver."""

import math
from dataclasses import replace

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.matrix import Evaluator, KernelMatrix
from fastsmo._solvers.dual.ascent import Ascent
from fastsmo._solvers.dual.problem import Dual, DualState, Options, Unbounded
from fastsmo._solvers.dual.small import SmallSolver

SETTLED = ("optimal", "max_iter", "halted", "primal_only")


def solve_dual(K: Evaluator, problem: Dual, start: DualState | None, options: Options) -> DualState:
    """Solve from `start` if that helps: the last state of a problem on the same rows and kernel,
    or a guess. The result is never worse for it."""
    bound = max(float(problem.high.max()), -float(problem.low.min()))
    if len(problem.target) <= tuning.SMALL_VARIABLES and is_moderate(K.matrix, bound, options):
        guess = None if start is None else problem.nearest_feasible(start.coef)
        if state := SmallSolver(K, options, len(problem.target)).solve(problem, guess):
            return state
    state = _in_stages(K, problem, start, options, bound)
    if start is not None and state.status not in SETTLED:
        return _in_stages(K, problem, None, options, bound)
    return state


def is_moderate(K: KernelMatrix, bound: float, options: Options) -> bool:
    """Whether coefficients up to `bound` leave float64 digits to spare."""
    return bound * K.largest**2 < 1e12 * options.tol


def _in_stages(
    K: Evaluator, problem: Dual, start: DualState | None, options: Options, bound: float
) -> DualState:
    """Huge bounds may drown the margin in rounding, so they are raised in stages. Usually the
    solution stays inside the first."""
    target = float(np.abs(problem.target).max())
    unit = target / K.matrix.typical_value
    if problem.start.any() or not target or bound <= tuning.BOUND_STAGES[0] * unit:
        return Ascent(K, problem, start, options, bound).run()

    last = None
    ray_limit = tuning.BOUND_STAGES[-1] * unit * target if math.isinf(bound) else math.inf
    for cap in (min(bound, stage * unit) for stage in tuning.BOUND_STAGES):
        box = np.maximum(problem.low, -cap), np.minimum(problem.high, cap)
        capped = replace(problem, low=box[0], high=box[1])
        state = Ascent(K, capped, start, options, cap, ray_limit).run()
        error = max(state.gap, state.noise) / target
        is_inside = np.abs(state.coef).max() < 0.99 * cap
        if state.status in ("max_iter", "halted") or (is_inside and error < 0.5):
            return state
        if error > 0.03 and last:
            break
        if cap == bound:
            return state
        last = state
        if error > 1e-3 and state.status != "optimal":  # the next stage would be all noise
            break
    if math.isinf(bound):
        raise Unbounded
    # As the bounds grow the model stops changing, so the largest workable ones stand in.
    return (last or state)._replace(status="bounds_reduced", gap=math.inf)
