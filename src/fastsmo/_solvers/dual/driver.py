"""The entry to the kernel solver."""

import math
from dataclasses import replace

import numpy as np

from fastsmo._solvers.dual.ascent import Ascent
from fastsmo._solvers.dual.problem import Dual, Solution, Unbounded
from fastsmo._solvers.dual.workspace import Workspace
from fastsmo._types import Floats

CAPS = (1e10, 1e12, 1e14, 1e16)  # on a bound times a kernel value, over the targets


class DualSolver(Workspace):
    def solve(self, problem: Dual, guess: Floats | None = None) -> Solution:
        """Solve from the problem's own start, or from near the row coefficients `guess`."""
        reach = max(float(problem.high.max()), -float(problem.low.min()))
        pull = float(np.abs(problem.target).max())
        unit = pull / self.gram.typical_value
        if problem.start.any() or not pull or reach <= CAPS[0] * unit:
            return Ascent(self, problem, guess, reach, pull).run()

        # Bounds this large may drown the margin in rounding, so they are raised in stages.
        # Usually the solution stays inside the first.
        last = None
        for cap in (min(reach, cap * unit) for cap in CAPS):
            ascent = Ascent(self, _capped(problem, cap), guess, cap, pull)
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
            if error > 1e-3 and solution.status != "optimal":  # the next stage would be all noise
                break
        if math.isinf(reach):
            raise Unbounded
        # As the bounds grow the model stops changing, so the largest workable ones stand in.
        return (last or solution)._replace(status="bounds_reduced")


def _capped(problem: Dual, cap: float) -> Dual:
    return replace(problem, low=np.maximum(problem.low, -cap), high=np.minimum(problem.high, cap))
