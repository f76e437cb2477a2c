"""The kernel models on blocks of rows: what `_problems` does around `solve_dual`, around rounds."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._dask.kernel_problems import Enclosure, Regression, Rows, Separation
from fastsmo._dask.kernel_rounds import Coefficients, Solution, UnboundedProblem, solve_problems
from fastsmo._dask.kernel_set import KernelSet
from fastsmo._dask.training_set import Block
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._problems.one_vs_one import places_of
from fastsmo._problems.regression import Tube
from fastsmo._problems.two_classes import Boundary, Price, unfinished_margin
from fastsmo._solvers.dual.problem import Options
from fastsmo._types import Floats, Ints

CUT_SHORT = ("max_iter", "halted")


class Separated(NamedTuple):
    problem: Separation
    solution: Solution
    boundary: Boundary


class Inseparable(ValueError):
    """These classes have no meaningful solution. The message follows their names."""

    def __init__(self, message: str, labels: tuple[int, int]) -> None:
        super().__init__(message)
        self.labels = labels


def separate_all(
    data: KernelSet,
    problems: Sequence[Separation],
    guesses: dict[int, Coefficients],
    options: Options,
    team: Team,
) -> list[Separated]:
    """`two_classes.separate` for each. A fold that has no margin at any nu is left out."""

    def judge(problems: Sequence[Separation], found: list[Solution]) -> list[Separated | None]:
        return [_judge(*pair, options.tol) for pair in zip(problems, found, strict=True)]

    team.follow("state", lambda: list(filter(None, judge(problems, team.so_far("dual")))))
    try:
        best = judge(problems, solve_problems(data, problems, guesses, options, team))
    except UnboundedProblem as error:
        raise Inseparable(
            "are not separable with this kernel by any margin that float64 can resolve, so "
            "C=inf has no solution. Use a finite C.",
            error.problem.labels,  # type: ignore[union-attr]
        ) from None

    # The search of `two_classes._raise_nu`, for all the problems that need it at once.
    team.follow("state", lambda: None)
    too_small = {p: problems[p].price.nu for p, found in enumerate(best) if found is None}
    trials = {p: 0.999 * duals.largest_nu(*problems[p].totals) for p in too_small}
    while trials:
        raised = [problems[p]._replace(price=Price(nu=nu)) for p, nu in trials.items()]
        outcomes = judge(raised, solve_problems(data, raised, {}, options, team))
        for (p, nu), found in zip(list(trials.items()), outcomes, strict=True):
            found = found if nu > too_small[p] else None
            best[p], too_small[p] = (found, too_small[p]) if found else (best[p], nu)
            del trials[p]
            if (last := best[p]) is None and problems[p].fold is None:
                raise Inseparable(
                    f"overlap so much with this kernel that nu={problems[p].price.nu} is too small "
                    "to leave any margin between them, and so is the largest feasible nu, "
                    f"{duals.largest_nu(*problems[p].totals):.3g}.",
                    problems[p].labels,
                )
            if last and last.boundary.nu > tuning.NU_RATIO * too_small[p] and not team.halted:
                trials[p] = max(last.boundary.nu / 2, math.sqrt(last.boundary.nu * too_small[p]))
    return list(filter(None, best))


def _judge(problem: Separation, solution: Solution, tol: float) -> Separated | None:
    """None if the margin is too narrow to be told from none."""
    state, margin = solution.state, 1.0
    if problem.price.nu and state.status in CUT_SHORT:
        margin = unfinished_margin(state)  # which moves the model's levels off the state's
        state = state._replace(gap=state.gap + abs(margin - duals.margin(state.levels)))
    elif problem.price.nu:
        margin = duals.margin(state.levels)
        if not margin * max(tol, 1e-3) > max(state.gap, state.noise):
            return None
    return Separated(problem, solution, Boundary(state, margin, problem.price.nu))


def held_out_values(data: KernelSet, found: list[Separated], folds: Ints, starts: Ints) -> Floats:
    """`Boundaries.held_out`. The main fits come first, and stand in where no fold does."""
    table = np.zeros((len(starts) - 2, len(folds)))
    for problem, solution, boundary in found:
        lines, columns = places_of(starts, *problem.labels)
        scores = data.by_class(solution.scores, list(problem.labels))
        own = slice(None) if problem.fold is None else folds[columns] == problem.fold
        values = (scores[own] + duals.intercept(boundary.state)) / boundary.margin
        table[lines[own], columns[own]] = values
    return table


def regress(
    data: KernelSet,
    C: float,
    tube: Tube,
    guesses: dict[int, Coefficients],
    options: Options,
    team: Team,
) -> Solution:
    """`regression.regress`. The center and the first limit only steer, so a sample gives them."""
    y = np.sort(data.sample_y)
    center = float(y[len(y) // 2])
    uneven = np.sort(np.abs(y[y != center] - center))
    typical = float(uneven[len(uneven) // 4]) if len(uneven) else math.inf
    limit = tuning.OUTLYING_TARGET * (typical + tube.epsilon)

    def in_own_units(solution: Solution) -> Solution:
        levels = [level + center for level in solution.state.levels]
        return solution._replace(state=solution.state._replace(levels=levels))

    def solve(problem: Regression) -> Solution:
        return solve_problems(data, [problem], guesses, options, team)[0]

    team.follow("state", lambda: in_own_units(team.so_far("dual")[0]))
    while True:
        parts = data.on_blocks(partial(_targets, center, limit), data.blocks.starts[:-1].tolist())
        ends, far_rows, far_y, weights, totals = map(np.concatenate, zip(*parts, strict=True))
        problem = Regression(C, tube, center, limit, float(np.ptp(ends)) or 1.0)
        found = None
        if tube.nu and C * data.largest_weight * data.typical_value > 1e8 * problem.y_range:
            found = solve(problem._replace(tube=Tube()))  # the tube may have no width
            is_within = np.abs(found.state.coef).sum() <= tube.nu * C * totals.sum()
            found = found if is_within and found.state.status not in CUT_SHORT else None
        found = in_own_units(found or solve(problem))
        last = Coefficients(found.rows, found.state.coef)
        is_reached = last.at(far_rows) != np.copysign(C * weights, far_y)
        if not is_reached.any():
            return found
        if found.state.status in CUT_SHORT:
            return found._replace(state=found.state._replace(gap=math.inf))
        limit, guesses = float(np.abs(far_y[is_reached]).max()), {0: last}


def _targets(
    center: float, limit: float, block: Block, rows: Rows, first_row: int
) -> tuple[Floats, Ints, Floats, Floats, Floats]:
    """The ends of the near targets' range; the far rows, targets and weights; the total weight."""
    y = block.y[rows.kept] - center
    is_far = np.abs(y) > 10 * limit
    near, far = y[~is_far], rows.kept[is_far]
    ends = np.array([near.min(initial=0.0), near.max(initial=0.0)])
    return ends, first_row + far, y[is_far], rows.weights[far], rows.weights.sum(keepdims=True)


def enclose(
    data: KernelSet, nu: float, guesses: dict[int, Coefficients], options: Options, team: Team
) -> Solution:
    """The one-class SVM."""
    if options.tol < 1e-9:  # leave room to lean the boundary outward
        options = options._replace(tol=options.tol / 2)
    team.follow("state", lambda: team.so_far("dual")[0])
    problem = Enclosure(nu, data.total, data.typical_value)
    return solve_problems(data, [problem], guesses, options, team)[0]
