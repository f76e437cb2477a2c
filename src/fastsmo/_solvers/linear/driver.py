"""Choose a method for L2-penalised problems from their shape, and switch when it stalls."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.linear import newton
from fastsmo._solvers.linear.descent import descend_all
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import Loss, Problems, Result, Start
from fastsmo._types import Floats, Mask

BATCH_VALUES = 1 << 25  # in the working arrays of the problems that are solved together
MOST_PASSES = 300  # of coordinate descent, before Newton's method takes over


class LinearOptions(NamedTuple):
    tol: float
    max_iter: int
    dual: bool | None = None  # whether to begin with coordinate descent; None chooses
    seed: int = 0
    keep_alpha: bool = False  # for a later warm start


Resume = Callable[[Mask, Start | None, LinearOptions], Result]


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


def first_widths(loss: Loss, scale: Floats, warm: bool) -> Floats:
    """Where smoothing starts, given the size of each problem's targets."""
    if loss.squared:
        return np.full(len(scale), loss.width)
    return np.where(scale > 0, scale, 1.0) * (0.1 if warm else 2.0)


def target_scale(problems: Problems) -> Floats:
    if problems.loss.one_sided:
        return np.ones(len(problems.target))
    return (np.abs(problems.target) * problems.cost).sum(axis=1) / (
        problems.cost.sum(axis=1) + 1e-300
    )


def solve(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    """Minimise |w|^2 / 2 + loss for each problem."""

    def resume(rest: Mask, point: Start | None, limits: LinearOptions) -> Result:
        return by_newton(matrix, problems.subset(rest), point, limits, team)

    result = _solve(matrix, problems, start, options, team, resume)
    return sharpen(result, matrix, target_scale(problems), options, team, resume)


def _solve(
    matrix: Matrix,
    problems: Problems,
    start: Start | None,
    options: LinearOptions,
    team: Team,
    resume: Resume,
) -> Result:
    cost = newton_cost(matrix, problems.loss)
    dual = cost > 60 if options.dual is None else options.dual
    # Descent can resume only from dual variables.
    if not dual or (start and start.alpha is None and cost < MOST_PASSES):
        return by_newton(matrix, problems, start, options, team)

    # It gets about as long as Newton's method would take, and at most half the iterations.
    passes = int(min(max(cost, 10), MOST_PASSES, options.max_iter // 2))
    alpha = start.alpha if start else None
    # Descent leaves the weights off by the square root of the gap; Newton's last step is exact.
    tol = options.tol if options.tol >= 1e-8 or np.isinf(cost) else 1e-6
    result = descend_all(matrix, problems, alpha, tol, passes, options.seed, team)
    if tol > options.tol:
        result.converged[:] = False
    return finish(result, options, team, resume)


def sharpen(
    result: Result,
    matrix: Matrix,
    scale: Floats,
    options: LinearOptions,
    team: Team,
    resume: Resume,
) -> Result:
    """Go past `tol` where the features hardly move the scores, as when they or C are tiny.

    The objective is then nearly constant, and a small gap says little about the labels.
    """
    row_size = np.sqrt(matrix.moments(team)[1].mean())
    features = result.weights.reshape(len(scale), -1, matrix.n_columns + 1)[..., :-1]
    score_size = np.sqrt(np.einsum("pcj,pcj->p", features, features)) * row_size / (scale + 1e-300)
    tols = np.maximum(options.tol * score_size**3, 1e-12)
    weak = result.converged & (score_size < 0.3) & (result.gap > tols)
    if weak.any():
        limit = min(options.max_iter, int(result.n_iter.max()) + 20)
        finer = options._replace(tol=float(tols[weak].min()), max_iter=limit)
        finish(result._replace(converged=~weak), finer, team, resume)
    return result


def finish(result: Result, options: LinearOptions, team: Team, resume: Resume) -> Result:
    """Hand the problems that descent left unfinished to `resume`."""
    rest = ~result.converged
    budget = options.max_iter - int(result.n_iter.max())
    if rest.any() and budget > 0 and not team.halted:
        far = bool((result.gap[rest] > 0.01).any())
        start = Start(
            result.weights[rest], None if result.alpha is None else result.alpha[rest], far
        )
        more = resume(rest, start, options._replace(max_iter=budget))
        # From a near start Newton's method cannot end worse, so the old bound still holds.
        result.weights[rest], result.gap[rest] = (
            more.weights,
            more.gap if far else np.minimum(result.gap[rest], more.gap),
        )
        result.n_iter[rest] += more.n_iter
        result.converged[rest] = more.converged
        if result.alpha is not None and more.alpha is not None:
            result.alpha[rest] = more.alpha
    return result


def by_newton(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    rows = LocalRows(matrix, problems, team)
    with one_blas_thread():
        if start is None:
            W, widths = _cold_start(matrix, problems, options.max_iter, team)
        else:
            W = start.weights.copy()
            widths = first_widths(problems.loss, target_scale(problems), warm=True)
            if start.is_far:
                # Descent stalls when cost * |x|^2 is large. A band on that scale is well
                # conditioned, and leads to the optimum as it narrows.
                widths += (problems.cost * matrix.moments(team)[1]).mean(axis=1) / 100
            if start.alpha is not None:
                rows.state.anchor_at(problems.feasible(start.alpha) / (problems.cost + 1e-300))
        result = newton.minimize(
            rows, W, widths, problems.loss.width, options.tol, options.max_iter, team
        )
    return (
        result._replace(alpha=rows.state.multiplier * problems.cost)
        if options.keep_alpha
        else result
    )


def _cold_start(
    matrix: Matrix, problems: Problems, max_iter: int, team: Team
) -> tuple[Floats, Floats]:
    """Weights and widths to begin with. The first Newton steps are the dearest, since every row
    is in the band, and need the least accuracy, so they are taken on a sample."""
    n, d = matrix.n_rows, matrix.n_columns + 1
    size = n // 8
    if size < max(1000, 10 * d) or max_iter < 50:
        widths = first_widths(problems.loss, target_scale(problems), False)
        return np.zeros((len(problems.target), d)), widths
    sample, part = _sampled(matrix, problems, size)
    if part.loss.squared and sample.is_sparse and newton_cost(sample, part.loss) > 16:
        # Factoring is as dear for a sample as for all rows, and a few sweeps get as close.
        W = descend_all(sample, part, None, 0.01, 4, 0, Team()).weights
        return W, first_widths(part.loss, target_scale(part), False)
    W, widths = _cold_start(sample, part, max_iter, team)
    newton.minimize(LocalRows(sample, part, team), W, widths, part.loss.width, 0.01, 4, Team())
    return W, widths


def _sampled(matrix: Matrix, problems: Problems, size: int) -> tuple[Matrix, Problems]:
    """Evenly spaced rows, weighted to stand for them all."""
    places, spacing = np.arange(size), matrix.n_rows / size
    # Golden-ratio jitter keeps rows that repeat with a period from biasing the sample.
    rows = ((places + places * 0.6180339887498949 % 1) * spacing).astype(np.int64)
    sample = Matrix(matrix.X[rows])
    sample.bias = matrix.bias
    return sample, Problems(
        problems.loss, problems.target[:, rows], problems.cost[:, rows] * spacing
    )
