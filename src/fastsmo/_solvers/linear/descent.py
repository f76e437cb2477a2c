"""Dual coordinate descent for a batch: choose its precision, and share the problems out."""

import math

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.problem import LinearOptions, Problems, Result, Start
from fastsmo._solvers.linear.sweeps import GROUP_SIZE, DualDescent, group_size
from fastsmo._types import Floats, Ints


def split_into_groups(n_problems: int) -> list[Ints]:
    """Groups that share their passes. There is an even number of them, whatever the threads."""
    n_groups = min(n_problems, 2 * math.ceil(n_problems / (2 * GROUP_SIZE)))
    return np.array_split(np.arange(n_problems), n_groups)


def by_descent(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    """In float32 where that is likely to reach `tol`."""
    single = _suits_float32(matrix, problems, options.tol, team)
    return _descend(matrix, problems, start, options, team, single)


def by_float64_descent(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    return _descend(matrix, problems, start, options, team, False)


def _suits_float32(matrix: Matrix, problems: Problems, tol: float, team: Team) -> bool:
    """A score's rounding costs each free row that much loss, or its square, while the row's share
    of the objective may be as small as 1 / |x|^2."""
    longest, cost = float(matrix.moments(team)[1].max()), float(problems.cost.max())
    size = 1.0 if problems.loss.one_sided else float(np.abs(problems.target).max())
    noise = tuning.FLOAT32_SCORE_ERROR
    lost = cost * longest * (noise**2 if problems.loss.squared else noise / size if size else 0)
    in_range = all(1e-9 < value < 1e9 for value in (longest, cost, size, matrix.bias or 1.0))
    return in_range and max(lost, noise) < tol


def _descend(
    matrix: Matrix,
    problems: Problems,
    start: Start | None,
    options: LinearOptions,
    team: Team,
    single: bool,
) -> Result:
    k, n = problems.target.shape
    norms, rows = matrix.moments(team)[1], matrix.as_float32() if single else matrix
    W, alpha = np.empty((k, matrix.n_columns + 1)), np.empty((k, n))
    gaps, n_iter = np.empty(k), np.empty(k, np.int64)

    def solve(lines: slice, own: Team) -> None:
        part = problems.subset(lines)
        solver = DualDescent(
            rows, part, norms, single, matrix.is_sparse and k > 1, options.seed, own
        )
        if start and start.alpha is not None:
            solver.start_from(*_resume(matrix, part, start.weights[lines], start.alpha[lines], own))
        own.follow("weights", lambda: (part.places(), solver.write_weights(W[lines])))
        solver.run(
            options.tol, options.max_iter, W[lines], alpha[lines], gaps[lines], n_iter[lines]
        )

    # A sparse sweep takes as long for one problem as for a vector of them.
    least = group_size(single) // 4 if matrix.is_sparse else 1
    cycles = tuning.USUAL_PASSES * (60.0 * n + matrix.n_values * (3 if matrix.is_sparse else 0.3))
    n_shares = min(team.size, -(-k // least), 1 + int(k * cycles / least / tuning.CYCLES_TO_MAP))
    n_groups = min(k, n_shares * -(-k // (group_size(single) * n_shares)))
    groups = [slice(g * k // n_groups, (g + 1) * k // n_groups) for g in range(n_groups)]
    map_tasks(team, solve, groups, [cycles * -(-k // n_groups // least)] * n_groups)
    name = "float32 descent" if single else "descent"
    return Result(W, gaps, n_iter, gaps <= options.tol, alpha, (name,))


def _resume(
    matrix: Matrix, problems: Problems, W: Floats, alpha: Floats, team: Team
) -> tuple[Floats, Floats]:
    """Feasible dual variables and their weights. If the data have changed, alpha is scaled down to
    where the dual objective is highest, which is no worse than a cold start."""
    alpha = problems.feasible(alpha)
    V = np.vstack([matrix.combine(line[None], team) for line in alpha])
    V[:, -1] = W[:, -1]  # the intercept follows its own proximal steps
    linear = (alpha * problems.target).sum(axis=1) - problems.loss.epsilon * abs(alpha).sum(axis=1)
    ridge = (alpha**2 / (problems.cost + 1e-300)).sum(axis=1) * problems.loss.width
    share = np.clip(linear / (np.square(V).sum(axis=1) + ridge + 1e-300), 0, 1)[:, None]
    share[share > 0.9] = 1
    return alpha * share, V * share
