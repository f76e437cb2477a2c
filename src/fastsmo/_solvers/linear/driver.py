"""Choose a method for L2-penalised problems from their shape, and switch when it stalls."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._runtime.threads import one_blas_thread
from fastsmo._solvers.linear import newton
from fastsmo._solvers.linear.descent import descend_all
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import Loss, Problems, Result
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Mask

import os
T = dict(eval(os.environ.get("TUNE", "{}")))
BATCH_VALUES = 1 << 25  # in the working arrays of the problems that are solved together
MOST_PASSES = 300  # of coordinate descent, before Newton's method takes over
Resume = Callable[[Mask, Floats | None, int], Result]  # problems, starting weights, iterations


class Settings(NamedTuple):
    tol: float
    max_iter: int
    dual: bool | None = None  # whether to begin with coordinate descent; None chooses
    seed: int = 0


def problems_per_batch(n_rows: int, n_columns: int) -> int:
    hessian = n_columns**2 if n_columns < newton.LARGEST_HESSIAN else 0
    return max(4, BATCH_VALUES // (7 * n_rows + 8 * n_columns + 2 * hessian))


def newton_cost(matrix: Matrix, loss: Loss) -> float:
    """Roughly how long Newton's method takes, in passes of coordinate descent."""
    n, d = matrix.n_rows, matrix.n_columns + 1
    if d > newton.LARGEST_HESSIAN:
        return np.inf
    per_row = matrix.n_values / n
    sweep = n * (60 + per_row * (4 if matrix.is_sparse else 0.7))
    outer = n * (0.8 * per_row**2 if matrix.is_sparse else d**2 / 20)
    steps = 8 if loss.squared else 30
    return (2 * outer + steps * (d**3 / 25 + 0.25 * sweep + 3e5)) / sweep


def first_widths(loss: Loss, spread: Floats, warm: bool) -> Floats:
    """Where smoothing starts, given the size of each problem's targets."""
    if loss.squared:
        return np.full(len(spread), 0.5)
    return np.where(spread > 0, spread, 1.0) * (T.get("warm", 0.1) if warm else T.get("width", 2.0))


def target_spread(problems: Problems) -> Floats:
    if problems.loss.one_sided:
        return np.ones(len(problems.target))
    return (np.abs(problems.target) * problems.cost).sum(axis=1) / problems.cost.sum(axis=1)


def solve(
    matrix: Matrix, problems: Problems, start: Floats | None, settings: Settings, team: Team
) -> Result:
    """Minimise |w|^2 / 2 + loss for each problem, from the weights `start` if given."""
    cost = newton_cost(matrix, problems.loss)
    dual = settings.dual
    if dual is None:
        dual = cost > (30 if problems.loss.squared else 60) * (1 if start is None else 3)
    dual = T.get("dual", dual)
    if not dual:
        return by_newton(matrix, problems, start, settings.tol, settings.max_iter, team)

    # Descent gets about as long as Newton's method would take, and at most half the iterations.
    passes = int(max(1, min(max(cost, 10), MOST_PASSES, settings.max_iter // 2)))
    result = descend_all(matrix, problems, settings.tol, passes, settings.seed, team)
    return finish(
        result,
        settings,
        team,
        lambda rest, W, budget: by_newton(
            matrix, problems.subset(rest), W, settings.tol, budget, team
        ),
    )


def finish(result: Result, settings: Settings, team: Team, resume: Resume) -> Result:
    """Hand the problems that descent left unfinished to `resume`."""
    rest = ~result.converged
    budget = settings.max_iter - int(result.n_iter.max())
    if rest.any() and budget > 0 and not team.halted:
        close = (result.gap[rest] < 0.5).all()  # or else the weights are worse than none
        more = resume(rest, result.weights[rest] if close else None, budget)
        result.weights[rest], result.gap[rest] = more.weights, more.gap
        result.n_iter[rest] += more.n_iter
        result.converged[rest] = more.converged
    return result


def by_newton(
    matrix: Matrix, problems: Problems, start: Floats | None, tol: float, max_iter: int, team: Team
) -> Result:
    W = np.zeros((len(problems.target), matrix.n_columns + 1)) if start is None else start.copy()
    widths = first_widths(problems.loss, target_spread(problems), start is not None)
    with one_blas_thread():
        return newton.minimize(LocalRows(matrix, problems, team), W, widths, tol, max_iter, team)
