"""Steer dual coordinate descent by its duality gap."""

import math

import numpy as np

from fastsmo._data.compress import compressed
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.problem import LinearOptions, Problems, Result, Start, joined
from fastsmo._solvers.linear.simplex import SimplexDescent
from fastsmo._solvers.linear.sweeps import GROUP_SIZE, DualDescent
from fastsmo._types import Floats, Ints

STAGE = 0.03  # each stage aims to shrink the gap by this factor


def squared_norms(matrix: Matrix, team: Team) -> Floats:
    return matrix.moments(team)[1] + matrix.bias**2


def sparse_if_worthwhile(matrix: Matrix, team: Team) -> Matrix:
    """A CSR copy of long dense rows that are mostly zeros: each pass then reads much less."""
    if matrix.is_sparse or not 128 <= matrix.n_columns < 2**31 or matrix.n_values < 1e6:
        return matrix
    sample = matrix.X[:: 1 + matrix.n_rows // 64]
    return compressed(matrix, team) if np.mean(sample != 0) < 0.3 else matrix


def split_into_groups(n_problems: int) -> list[Ints]:
    """Groups that share their passes. There is an even number of them, whatever the threads."""
    n_groups = min(n_problems, 2 * math.ceil(n_problems / (2 * GROUP_SIZE)))
    return np.array_split(np.arange(n_problems), n_groups)


def by_descent(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    norms = squared_norms(matrix, team)
    matrix = sparse_if_worthwhile(matrix, team)
    groups = split_into_groups(len(problems.target))
    alpha = start.alpha if start else None

    def solve(lines: Ints, own: Team) -> Result:
        part = problems.subset(lines)
        solver = DualDescent(matrix, part, norms, options.seed, own)
        if alpha is not None:
            solver.start_from(part.feasible(alpha[lines]))
        own.follow("weights", lambda: (part.places(), solver.weights()))
        return descend(solver, len(lines), options.tol, options.max_iter, alpha is not None, own)

    return joined(map_tasks(team, solve, groups, [50.0 * matrix.n_values] * len(groups)))


def descend(
    solver: DualDescent | SimplexDescent,
    k: int,
    tol: float,
    max_passes: int,
    warm: bool,
    team: Team,
) -> Result:
    """Run stages of sweeps, each ended by an audit of all rows, until the gaps meet `tol`."""
    gaps, met = np.full(k, np.inf), np.zeros(k, bool)
    goals, limit = np.zeros(k), 0.0 if warm else 2.0
    while True:
        solver.improve(goals, min(max_passes, limit))
        objective, gap = solver.audit()
        gaps[~met] = gap[~met] / (objective[~met] + 1e-300)
        met = gaps <= tol / (1 + tol)
        team.end_round(gaps.max())
        if met.all() or solver.passes >= max_passes or team.halted:
            n_iter = np.full(k, min(max_passes, math.ceil(solver.passes)))
            return Result(solver.weights(), gaps, n_iter, met, solver.alpha(), ("descent",))
        wanted = 0.7 * tol * np.maximum(objective - gap, 0)
        goals = np.where(
            met,
            np.inf,
            np.where(STAGE * gap < 3 * wanted, np.minimum(wanted, gap / 2), STAGE * gap),
        )
        limit = 2 * solver.passes + 4
