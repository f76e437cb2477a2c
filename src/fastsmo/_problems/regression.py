"""Support vector regression, whose loss is linear far from the tube."""

from typing import NamedTuple

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.matrix import Evaluator
from fastsmo._problems import duals
from fastsmo._solvers.dual.driver import solve_dual
from fastsmo._solvers.dual.problem import DualState, Options
from fastsmo._types import Floats, Ints


class Tube(NamedTuple):
    """Its half width is `epsilon`; or, given `nu`, whatever leaves that share outside."""

    epsilon: float = 0.0
    nu: float | None = None


def regress(
    K: Evaluator,
    rows: Ints,
    y: Floats,
    bounds: Floats,
    tube: Tube,
    start: DualState | None,
    options: Options,
) -> DualState:
    """The levels of the result are in y's own units.

    A target that the model cannot reach, such as a fill value, has its coefficient at a bound
    however far away it is. So far targets are clipped. If their coefficients do end at those
    bounds, their true gains lie further outward still, and the certificate holds as it stands.
    """
    middle = len(y) // 2
    median = float(np.partition(y, middle)[middle])
    y = y - median

    def in_own_units(state: DualState) -> DualState:
        return state._replace(levels=[level + median for level in state.levels])

    K.team.follow("state", lambda: in_own_units(K.team.so_far("dual")))
    sizes = np.abs(y)
    uneven = sizes[sizes > 0]
    typical = np.partition(uneven, len(uneven) // 4)[len(uneven) // 4] if len(uneven) else 0.0
    limit = tuning.OUTLYING_TARGET * (typical + tube.epsilon)
    while True:
        is_far = sizes > 10 * limit
        near = y[~is_far]
        y_range = float(near.max() - near.min()) or 1.0
        clipped = np.where(is_far, np.copysign(limit, y), y)
        state = _solve(K, rows, clipped, bounds, tube, y_range, start, options)
        is_reached = is_far & (state.coef != np.copysign(bounds, y))
        if not is_reached.any() or state.status in ("max_iter", "halted"):
            gap = np.inf if is_reached.any() else state.gap
            return in_own_units(state)._replace(gap=gap)
        limit, start = sizes[is_reached].max(), state


def _solve(
    K: Evaluator,
    rows: Ints,
    y: Floats,
    bounds: Floats,
    tube: Tube,
    y_range: float,
    start: DualState | None,
    options: Options,
) -> DualState:
    if tube.nu is None:
        return solve_dual(K, duals.svr(rows, y, bounds, tube.epsilon, y_range), start, options)
    # With a huge C the tube may have no width. The two parts of each coefficient would then be
    # huge and cancel, so that case is solved as what it is: SVR with epsilon = 0.
    if bounds.max() * K.matrix.typical_value > 1e8 * y_range:
        state = solve_dual(K, duals.svr(rows, y, bounds, 0.0, y_range), start, options)
        if (
            state.status not in ("max_iter", "halted")
            and np.abs(state.coef).sum() <= tube.nu * bounds.sum()
        ):
            return state
    return solve_dual(K, duals.nu_svr(rows, y, bounds, tube.nu, y_range), start, options)
