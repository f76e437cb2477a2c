"""Prove that a point meets the KKT conditions, row by row.

Every score comes with a bound on its error, which assumes that no rounding cancels. A row is open
while that error could hide a violation. Open rows are recomputed from the coefficients: in float64,
and if they are still open, in extended precision. Nothing is sampled or estimated.
"""

from typing import NamedTuple

import numpy as np

from fastsmo._kernels.functions import UNIT64
from fastsmo._solvers.dual.iterate import Iterate
from fastsmo._solvers.dual.optimality import assess, open_rows
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats

RUNNING, FLOAT64, EXTENDED = range(3)  # how a row's score was last computed


class Certificate(NamedTuple):
    gap: float  # a bound; infinite if the point is not feasible
    levels: list[float]
    is_final: bool = False  # no row is left that more precision could settle
    float64_error: float = 0.0  # the largest that extended precision revealed
    precision: int = RUNNING  # the highest that was needed


def certify(point: Iterate, goal: float, highest: int = EXTENDED) -> Certificate:
    """Recompute open rows until the gap is proven to be under `goal`, or not to be."""
    K, problem, coef = point.K, point.problem, point.coef
    rows, scores, errors = problem.rows, point.scores.values, point.errors()
    # Dividing the coefficients by the margin will round each of them once more.
    division = np.zeros(len(rows))
    if problem.is_normalised:
        division += (
            UNIT64 * K.matrix.magnitudes[rows] * (abs(coef) * K.matrix.magnitudes[rows]).sum()
        )
    precision, float64_error = np.full(len(rows), RUNNING, np.int8), 0.0
    while True:
        found = check(problem, point.alpha, scores, errors + division)
        found = found._replace(float64_error=float64_error, precision=int(precision.max()))
        if found.gap < goal or assess(problem, point.alpha, scores, -errors)[0] >= goal:
            return found
        places = open_rows(problem, point.alpha, scores, errors + division, goal)
        least = precision[places].min(initial=highest)
        if least == highest:
            return found._replace(is_final=True)
        places = places[precision[places] == least]
        if least == RUNNING:
            values, mass = K.times(rows[places], rows, coef)
            bounds = K.matrix.error_bound(rows[places], rows, coef, mass, False)
        else:
            values, bounds, mass = K.exact_times(rows[places], rows, coef)
            float64_error = max(float64_error, float(np.abs(values - scores[places]).max()))
            division[places] = UNIT64 * mass * problem.is_normalised
        errors[places], precision[places] = bounds, least + 1
        point.correct(places, values, errors)


def check(problem: Dual, alpha: Floats, scores: Floats, errors: Floats) -> Certificate:
    """What these scores and their error bounds prove as they stand."""
    _, levels, gap = assess(problem, alpha, scores, errors)
    return Certificate(gap if gap >= 0 and is_feasible(problem, alpha) else np.inf, levels)


def is_feasible(problem: Dual, alpha: Floats) -> bool:
    """Inside the box, with each group's sum kept to nine digits of its terms."""
    return bool(((problem.low <= alpha) & (alpha <= problem.high)).all()) and all(
        abs(alpha[group].sum() - problem.start[group].sum()) <= 2e-9 * np.abs(alpha[group]).sum()
        for group in problem.groups
    )
