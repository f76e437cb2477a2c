"""Choose methods for a batch of problems, and try them in turn until the certificate is met."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.layout import RowSpan
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.linear import crammer_singer, interior, l1, newton
from fastsmo._solvers.linear.certificate import certify, meets
from fastsmo._solvers.linear.descent import by_descent, by_float64_descent
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import (
    JointProblem,
    LinearOptions,
    Loss,
    Problems,
    Result,
    Start,
    typical_size,
)
from fastsmo._types import Floats, Ints, Mask

Batch = Problems | JointProblem
Method = Callable[[Matrix, Any, Start | None, LinearOptions, Team], Result]
Route = Sequence[tuple[Method, float]]  # each method, with the most iterations that it may take


def problems_per_batch(n_rows: int, n_columns: int) -> int:
    hessian = n_columns**2 if n_columns < tuning.LARGEST_HESSIAN else 0
    return max(4, tuning.LINEAR_BATCH_VALUES // (7 * n_rows + 8 * n_columns + 2 * hessian))


def solve(
    matrix: Matrix,
    problems: Batch,
    start: Start | None,
    options: LinearOptions,
    team: Team,
    span: RowSpan | None = None,
) -> Result:
    """Solve each problem, from `start` if that helps. The result's gaps are proven.

    `span` is the matrix's, for several calls to share.
    """
    span = span or RowSpan(matrix)
    problems = _within_reach(matrix, problems, team)
    if (result := _as_it_stands(matrix, problems, start, options.tol, team)) is None:
        route = _route(span, problems, start, options, team)
        result = _in_turn(route, matrix, problems, start, options, team)
    if start and not result.converged.all() and not team.halted:
        rest = ~result.converged
        route = _route(span, problems, None, options, team)
        cold = _in_turn(route, matrix, problems.subset(rest), None, options, team)
        _keep_better(result, rest, cold)
        result.n_iter[rest] = cold.n_iter
        result = result._replace(methods=result.methods + cold.methods)
    if isinstance(problems, JointProblem) or not problems.l1:
        result = _sharpen(result, matrix, problems, options, team)
    return result if options.keep_alpha else result._replace(alpha=None)


def _as_it_stands(
    matrix: Matrix, problems: Batch, start: Start | None, tol: float, team: Team
) -> Result | None:
    """The start, if it is a solution already. A solver would wander among the others within tol."""
    if start is None or start.alpha is None:
        return None
    gap = certify(matrix, problems, start.weights, start.alpha, tol, team)
    if not (is_met := meets(gap, tol)).all():
        return None
    n_iter = np.zeros(len(gap), np.int64)
    return Result(start.weights.copy(), gap, n_iter, is_met, start.alpha.copy(), ("warm",))


def _within_reach(matrix: Matrix, problems: Batch, team: Team) -> Batch:
    """With a kinked loss |w| <= sum_i cost_i |x_i|. So even where most targets are outliers, no
    loss need count for more than the scores could change it."""
    if isinstance(problems, JointProblem) or problems.loss.one_sided or problems.loss.squared:
        return problems
    longest = float(matrix.moments(team)[1].max()) + matrix.bias**2
    most = longest * problems.cost.sum(axis=1) * problems.cost.max(axis=1)
    return problems._replace(cap=np.minimum(problems.caps(), most))


def _route(
    span: RowSpan, problems: Batch, start: Start | None, options: LinearOptions, team: Team
) -> Route:
    matrix, norms = span.matrix, span.matrix.moments(team)[1]
    n, d, is_joint = matrix.n_rows, matrix.n_columns, isinstance(problems, JointProblem)
    last: Route = [(interior.by_interior_point, np.inf)] * interior.is_affordable(matrix, problems)
    steps: float = tuning.MOST_NEWTON_STEPS if last else np.inf
    is_stiff = (norms.max() + matrix.bias**2) * problems.cost.max() > tuning.STIFF_ROW
    if is_stiff and last and not options.dual:
        if n < d:
            return last
        steps, options = steps / 4, options._replace(dual=False)
    passes: float = min(tuning.MOST_PASSES, options.max_iter // 2)  # the rest is for surer methods
    route: Route
    if isinstance(problems, JointProblem):
        k = problems.n_classes
        is_narrow = k * (d + 1) <= tuning.NARROW_JOINT_PROBLEM
        route = [(crammer_singer.by_newton, steps / 2), *last]
        if not ((is_stiff and last) or (start and is_narrow)):
            route = [(crammer_singer.by_descent, passes / (3 if is_narrow else 1)), *route]
    elif problems.l1:
        return [(l1.by_proximal_newton, steps), *last]
    else:
        k, route = len(problems.target), [(by_newton, steps), *last]
        cost = newton_cost(matrix, problems.loss, k)
        dual = options.dual
        if dual is None:
            dual = cost > expected_passes(matrix, problems, float(norms.sum()) / n)
        # Descent can resume only from dual variables. It gets as long as Newton's method takes.
        if dual and not (start and start.alpha is None and cost < tuning.MOST_PASSES):
            passes = min(max(1.5 * cost, 20), passes)
            route = [(by_descent, passes), (by_float64_descent, passes / 10), *route]
    if not (3 * n < d and n < tuning.LARGEST_HESSIAN and norms.any()):
        return route
    # Few long rows: their span comes first where sweeps are dear, and before any d x d Hessian.
    is_dear = not matrix.is_sparse and matrix.n_values > tuning.GRAM_VALUES
    if is_dear and n < tuning.GRAM_ROWS * k * (1 + is_joint):
        return [(partial(_in_span, span), np.inf), *route]
    if d > tuning.LARGEST_HESSIAN:
        return route
    place = [method in (by_newton, crammer_singer.by_newton) for method, _ in route].index(True)
    return [*route[:place], (partial(_in_span, span), np.inf), *route[place:]]


def _in_span(
    span: RowSpan,
    matrix: Matrix,
    problems: Batch,
    start: Start | None,
    options: LinearOptions,
    team: Team,
) -> Result:
    """Solve the problems on rows that are no longer than they are many."""
    rows, k = span.rows(team), len(problems.target) if isinstance(problems, Problems) else 1
    if start:
        Z = span.coordinates(start.weights.reshape(-1, matrix.n_columns + 1), team)
        start = Start(Z.reshape(k, -1), start.alpha)

    def weights(Z: Floats) -> Floats:
        return span.weights(Z.reshape(-1, rows.n_columns + 1), team).reshape(len(Z), -1)

    team.follow("change of basis", lambda: weights)
    result = solve(rows, problems, start, options._replace(keep_alpha=True), team)
    team.follow("change of basis", lambda: None)
    methods = "gram matrix", *result.methods
    return result._replace(weights=weights(result.weights), methods=methods)


def weights_so_far(team: Team) -> tuple[Ints, Floats] | None:
    """For a watcher: the lines that the running method has, and a copy of their weights."""
    if (latest := team.so_far("weights")) is None:
        return None
    return latest[0], (team.so_far("change of basis") or np.copy)(latest[1])


def expected_passes(matrix: Matrix, problems: Problems, squared_length: float) -> float:
    """Of descent. They grow as the root of the dual's condition number, 1 + 2 cost |x|^2, and
    are more where rows far outnumber columns, since each step then undoes many others."""
    is_tall = matrix.n_rows > tuning.TALL_ROWS_PER_COLUMN * matrix.n_columns
    stiffness = 2 * squared_length * float(problems.cost[0].sum()) / matrix.n_rows
    passes = tuning.USUAL_PASSES * (1 + stiffness) ** 0.5
    return passes * (1 if problems.loss.squared else 2) * (2 if is_tall else 1)


def newton_cost(matrix: Matrix, loss: Loss, k: int = 1) -> float:
    """Roughly how long Newton's method takes for k problems, in passes of coordinate descent."""
    n, d = matrix.n_rows, matrix.n_columns + 1
    if d > tuning.LARGEST_HESSIAN:
        return np.inf
    per_row = matrix.n_values / n
    sweep = n * (70 + per_row * (3 if matrix.is_sparse else 0.3))
    outer = n * (0.8 * per_row**2 if matrix.is_sparse else d**2 / 20)
    steps = 8 if loss.squared else 30
    calls = 1e5 + 2e5 / k  # cycles in Python for each step, most of which the problems share
    return (2 * outer + steps * (d**3 / 25 + 0.25 * sweep + calls)) / sweep


def _in_turn(
    route: Route,
    matrix: Matrix,
    problems: Batch,
    start: Start | None,
    options: LinearOptions,
    team: Team,
) -> Result:
    """Each method takes over the problems that the last one left unproven."""
    method, most = route[0]
    # Descent leaves the weights off by the square root of the gap; Newton's last step is exact.
    polish = (
        method is by_descent and options.tol < 1e-8 and matrix.n_columns < tuning.LARGEST_HESSIAN
    )
    limits = options._replace(
        tol=1e-6 if polish else 0.99 * options.tol, max_iter=int(min(most, options.max_iter))
    )
    found = method(matrix, problems, start, limits, team)
    assert found.alpha is not None
    gap = certify(matrix, problems, found.weights, found.alpha, options.tol, team)
    result = found._replace(gap=gap, converged=meets(gap, options.tol))
    if len(route) == 1 or team.halted or (result.converged.all() and not polish):
        return result
    rest = ~result.converged | polish
    if (budget := options.max_iter - int(result.n_iter[rest].max())) <= 0:
        return result
    start = Start(found.weights[rest], found.alpha[rest], bool((gap[rest] > 0.01).any()))
    limits = options._replace(max_iter=budget)
    more = _in_turn(route[1 + polish :], matrix, problems.subset(rest), start, limits, team)
    # Where neither has proven anything, the surer method's model is the one to keep.
    if more.methods[-1] == "interior point" and more.n_iter.max() < budget:
        result.gap[result.gap > 1] = np.inf
    _keep_better(result, rest, more)
    result.n_iter[rest] += more.n_iter
    return result._replace(methods=result.methods + more.methods)


def _keep_better(result: Result, lines: Mask, other: Result) -> None:
    """Overwrite those of the result's `lines` for which `other` has proven more."""
    assert result.alpha is not None
    assert other.alpha is not None
    better = other.gap <= result.gap[lines]
    places = np.flatnonzero(lines)[better]
    result.weights[places], result.alpha[places] = other.weights[better], other.alpha[better]
    result.gap[places] = other.gap[better]
    result.converged[places] |= other.converged[better]


def finer_tols(W: Floats, row_length: float, scale: Floats, tol: float) -> Floats:
    """`tol`, or less where the features hardly move the scores, as when they or C are tiny.
    The objective is then nearly constant, and a small gap says little about the labels.

    W is (problem, output, column), and `scale` the size of each problem's targets.
    """
    features = W[..., :-1]
    share = np.sqrt(np.einsum("pcj,pcj->p", features, features)) * row_length / (scale + 1e-300)
    return np.where(share < 0.3, np.maximum(tol * np.minimum(share, 1) ** 3, 1e-12), tol)


def _sharpen(
    result: Result, matrix: Matrix, problems: Batch, options: LinearOptions, team: Team
) -> Result:
    joint = isinstance(problems, JointProblem)
    scale = np.ones(1) if isinstance(problems, JointProblem) else target_scale(problems)
    W = result.weights.reshape(len(scale), -1, matrix.n_columns + 1)
    row_length = (matrix.moments(team)[1].sum() / matrix.n_rows) ** 0.5
    tols = finer_tols(W, row_length, scale, options.tol)
    weak = result.converged & (result.gap > tols)
    if not weak.any() or team.halted:
        return result
    if (budget := options.max_iter - int(result.n_iter[weak].max())) <= 0:
        return result
    start = Start(result.weights, result.alpha).subset(weak)
    finer = options._replace(tol=float(tols[weak].min()), max_iter=budget)
    route: Route = [(crammer_singer.by_newton if joint else by_newton, 20)]
    if not joint and result.methods[-1].endswith("descent"):  # which mostly needs few more passes
        route = [(by_float64_descent, min(20, budget // 2)), *route]
    more = _in_turn(route, matrix, problems.subset(weak), start, finer, team)
    _keep_better(result, weak, more)
    result.n_iter[weak] += more.n_iter
    return result._replace(methods=result.methods + more.methods)


def first_widths(loss: Loss, scale: Floats, warm: bool) -> Floats:
    """Where smoothing starts, given the size of each problem's targets."""
    if loss.squared:
        return np.full(len(scale), loss.width)
    return np.where(scale > 0, scale, 1.0) * (0.1 if warm else 2.0)


def target_scale(problems: Problems) -> Floats:
    """The typical size of each problem's targets."""
    if problems.loss.one_sided:
        return np.ones(len(problems.target))
    sizes = np.where(problems.cost > 0, np.abs(problems.target), 0.0)
    return np.array([typical_size(line, 0.5) for line in sizes])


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
        team.follow("weights", lambda: (problems.places(), W))
        result = newton.minimize(
            rows, W, widths, problems.loss.width, options.tol, options.max_iter, team
        )
    return result._replace(alpha=rows.state.multiplier * problems.cost)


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
        W = by_descent(sample, part, None, LinearOptions(0.01, 4), Team()).weights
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
    target, cost = problems.target[:, rows], problems.cost[:, rows] * spacing
    return sample, Problems(problems.loss, target, cost, problems.caps() * spacing)
