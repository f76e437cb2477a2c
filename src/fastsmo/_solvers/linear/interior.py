"""A primal-dual interior-point method: slow, but indifferent to the scale of rows and costs.

It is the last resort, for data such as missing-value codes of 1e9 beside values of 1. Every loss is
a function of the largest of a few affine pieces h_m = p_m - a_m . scores, one of which is 0:

    minimise |w|^2 / 2 + sum_i (linear_i xi_i + square_i xi_i^2)   with   t_im = xi_i - h_im >= 0

For multipliers lambda >= 0 the optimum has sum_m lambda_im = linear_i + 2 square_i xi_i,
alpha_i = sum_m lambda_im a_im, w = X^T alpha, and lambda t = 0. Newton steps aim at lambda t = mu,
which falls by Mehrotra's rule (1992). Eliminating all else leaves (I + sum_i G_i (x) x_i x_i^T) dw.
Rows that would drown the others in that sum enter its factor by QR instead.

The L1 penalty is one more set of such terms, |w_j| = max(w_j, -w_j), in place of |w|^2 / 2.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.linear.certificate import certify, meets
from fastsmo._solvers.linear.problem import (
    JointProblem,
    LinearOptions,
    Problems,
    Result,
    Start,
    joined,
    typical_size,
)
from fastsmo._types import Floats, Ints

DROWNING = 1e12  # a sum of outer products with a larger trace rounds away the identity beside it
AS_GOOD_AS_HARD = 1e8  # times the usual cost: a row that costs more is as good as a constraint


def is_affordable(matrix: Matrix, problems: Problems | JointProblem) -> bool:
    k = problems.n_classes if isinstance(problems, JointProblem) else 1
    n, d = matrix.n_rows, matrix.n_columns + 1
    room = max(tuning.LINEAR_BATCH_VALUES, matrix.n_values)
    size = n if _can_rotate(matrix, problems) and n * d <= room else d
    return k * size <= tuning.LARGEST_HESSIAN and k * k * n <= room


def _can_rotate(matrix: Matrix, problems: Problems | JointProblem) -> bool:
    is_l1 = isinstance(problems, Problems) and problems.l1
    return matrix.n_rows < matrix.n_columns and not is_l1


def by_interior_point(
    matrix: Matrix,
    problems: Problems | JointProblem,
    start: Start | None,
    options: LinearOptions,
    team: Team,
) -> Result:
    """A start is of no use to this method."""
    k = 1 if isinstance(problems, JointProblem) else len(problems.target)
    with one_blas_thread(), np.errstate(all="ignore"):
        basis, features = None, matrix
        if _can_rotate(matrix, problems):  # the weights lie in the span of the rows
            basis, features = _rotated(matrix)

        def solve(line: int, own: Team) -> Result:
            problem = problems.subset(slice(line, line + 1))
            return _solve(matrix, features, basis, problem, options, own)

        cycles = 50.0 * matrix.n_rows * (features.n_columns + 30) ** 2
        return joined(map_tasks(team, solve, range(k), [cycles] * k))


def _rotated(matrix: Matrix) -> tuple[Floats, Matrix]:
    """An orthonormal basis for the rows, and the rows in it. With the largest columns first and
    with pivoting, each column keeps its own relative accuracy (Cox and Higham, 1998)."""
    columns = _dense_rows(matrix, np.arange(matrix.n_rows)).T
    order = np.argsort(-np.abs(columns).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(columns[order], overwrite_a=True, mode="economic", pivoting=True)
    return Q[order.argsort()], Matrix(R.T[pivots.argsort()])


def _solve(
    matrix: Matrix,
    features: Matrix,
    basis: Floats | None,
    problem: Problems | JointProblem,
    options: LinearOptions,
    team: Team,
) -> Result:
    """Vast costs are first tried at a level that leaves the other rows visible. That changes
    nothing unless a dual variable reaches it."""
    is_l1, cost = isinstance(problem, Problems) and problem.l1, problem.cost
    is_squared = isinstance(problem, Problems) and problem.loss.squared
    # Only well past `tol` is it plain which weights the L1 penalty sets to 0.
    aim, n_iter = options.tol * (1e-4 if is_l1 else 0.5), 0
    places = problem.places() if isinstance(problem, Problems) else [0]
    team.follow("weights", lambda: (places, best[0]))
    for most in (AS_GOOD_AS_HARD * typical_size(cost.ravel(), 0.5), np.inf):
        judge = problem if is_squared else problem._replace(cost=np.minimum(cost, most))
        least, n_idle = np.inf, 0
        for w, alpha, estimate in _iterates(features, _Terms.of(problem, most), is_l1, team):
            point = (
                (w if basis is None else w[:, :-1] @ basis.T).reshape(1, -1),
                alpha.reshape(1, -1),
            )
            gap = float(certify(matrix, judge, *point, options.tol, team)[0])
            n_iter, n_idle = n_iter + 1, n_idle + (estimate < 1e-3 * min(least, 1.0))
            if gap <= least:
                best, least, n_idle = point, gap, n_idle * (gap > 0.5 * least)
            team.end_round(least)
            is_over = n_iter >= options.max_iter or team.halted
            if least <= aim or n_idle > 5 or is_over:
                break
        if is_over or np.abs(best[1]).max() < most / 4 or cost.max() <= most:
            break
    gaps = certify(matrix, problem, *best, options.tol, team)
    result = Result(
        best[0], gaps, np.array([n_iter]), meets(gaps, options.tol), best[1], ("interior point",)
    )
    return _with_exact_zeros(result, matrix, problem, options.tol, team) if is_l1 else result


def _with_exact_zeros(
    result: Result, matrix: Matrix, problem: Problems | JointProblem, tol: float, team: Team
) -> Result:
    """Drop the weights that are not pressed against their bound, as far as the gap allows."""
    assert result.alpha is not None
    lengths = np.sqrt(matrix.combine(np.ones((1, matrix.n_rows)), team, squared=True))
    effects = np.abs(result.weights) * lengths
    effects[np.abs(matrix.combine(result.alpha, team)) > 0.999] = np.inf
    for limit in (1e-2, 1e-4, 1e-6):
        W = np.where(effects < limit, 0, result.weights)
        if meets(gap := certify(matrix, problem, W, result.alpha, tol, team), tol)[0]:
            return result._replace(weights=W, gap=gap)
    return result


class _Terms:
    """Terms linear * xi + square * xi^2, with their slacks t and multipliers, as (piece, term).

    `slopes` is a, as (piece, output, term). Piece 0 of a squared term is the one that is 0.
    """

    def __init__(self, offsets: Floats, slopes: Floats, linear: Floats, square: Floats) -> None:
        self.slopes, self.linear, self.square = slopes, linear, square
        self.used: Ints = np.arange(len(linear))  # the rows that they belong to
        top = offsets.max(axis=0)
        self.slack = (top - offsets) + (typical_size(top, 0.5) or 1.0)
        shares = 1 / self.slack
        self.multiplier = shares * (self._derivative() / shares.sum(axis=0))

    @classmethod
    def of(cls, problem: Problems | JointProblem, most: float) -> _Terms:
        cost = problem.cost.ravel()
        used = cost.nonzero()[0]
        cost, zeros, squared = cost[used], np.zeros(len(used)), False
        if isinstance(problem, JointProblem):
            own = np.eye(problem.n_classes)[:, problem.labels[used]]
            offsets, slopes = 1 - own, own - np.eye(problem.n_classes)[..., None]
        elif problem.loss.one_sided:
            y, squared = problem.target[0, used], problem.loss.squared
            offsets, slopes = np.array([zeros, zeros + 1]), np.array([zeros, y])[:, None]
        else:
            y, (_, squared, epsilon) = problem.target[0, used], problem.loss
            offsets = np.array([zeros, y - epsilon, -y - epsilon])
            slopes = np.array([zeros, zeros + 1, zeros - 1])[:, None]
        square = cost * (squared & (cost <= most))
        terms = cls(offsets, slopes, np.minimum(cost, most) * (square == 0), square)
        terms.used = used
        return terms

    def _derivative(self) -> Floats:
        return self.linear + 2 * self.square * self.slack[0]

    def alpha(self, multipliers: Floats) -> Floats:
        return np.einsum("mi,mki->ki", multipliers, self.slopes)

    def roots(self) -> Floats:
        """B, as (line, output, term), with G_i = B_i^T B_i. Call it once before each step."""
        self.ratio = self.multiplier / self.slack
        self.total = self.ratio.sum(axis=0) + 2 * self.square
        # Slopes are taken about the stiffest piece's, whose own change would be lost in rounding.
        self.stiffest = self.ratio.argmax(axis=0), np.arange(len(self.total))
        self.pivot = self.slopes[self.stiffest[0], :, self.stiffest[1]].T
        relative = self.slopes - self.pivot
        mean = np.einsum("mi,mki->ki", self.ratio, relative) - 2 * self.square * self.pivot
        self.centered = relative - mean / self.total
        last = np.sqrt(2 * self.square) * (self.pivot + mean / self.total)
        return np.concatenate([np.sqrt(self.ratio)[:, None] * self.centered, last[None]])

    def at_fixed_scores(self, products: Floats) -> tuple[Floats, Floats]:
        """The changes in slacks and multipliers that aim at these products, if no score moves."""
        wanted = products / self.slack
        rise = (wanted.sum(axis=0) - self._derivative()) / self.total
        return np.tile(rise, (len(wanted), 1)), wanted - self.multiplier - self.ratio * rise

    def follow(self, changes: tuple[Floats, Floats], scores: Floats) -> None:
        """Add to those changes what a change in the scores brings."""
        opening = np.einsum("mki,ki->mi", self.centered, scores)
        changes[0][...] += opening
        shifts = self.ratio * opening
        # The multipliers' sum must hold to the last bit: vast features magnify what it is off by.
        shifts[self.stiffest] = 0
        shifts[self.stiffest] = -shifts.sum(axis=0) - 2 * self.square * opening[0]
        changes[1][...] -= shifts


def _iterates(
    matrix: Matrix, rows: _Terms, is_l1: bool, team: Team
) -> Iterator[tuple[Floats, Floats, float]]:
    """Yield the weights, the dual variables, and the sum of lambda t over the objective."""
    k, d = rows.slopes.shape[1], matrix.n_columns + 1
    w, groups = np.zeros((k, d)), [rows]
    if is_l1:
        signs = np.array([np.ones(d), -np.ones(d)])[:, None]
        groups.append(_Terms(np.zeros((2, d)), signs, np.ones(d), np.zeros(d)))

    def on_all_rows(values: Floats) -> Floats:
        full = np.zeros((len(values), matrix.n_rows))
        full[:, rows.used] = values
        return full

    def residual(multipliers: list[Floats], w: Floats) -> Floats:
        v = matrix.combine(on_all_rows(rows.alpha(multipliers[0])), team)
        return v + groups[1].alpha(multipliers[1]) if is_l1 else _balanced(v - w)

    def direction(
        products: list[Floats], n_refinements: int
    ) -> tuple[Floats, list[tuple[Floats, Floats]]]:
        changes = [g.at_fixed_scores(p) for g, p in zip(groups, products, strict=True)]
        move = np.zeros((k, d))
        # The first solve is rough where vast values cancel; the next ones mend what it left.
        for _ in range(1 + n_refinements):
            moved = [g.multiplier + c[1] for g, c in zip(groups, changes, strict=True)]
            more = solve(residual(moved, w + move).ravel()).reshape(k, d)
            move += (more := _balanced(more))
            rows.follow(changes[0], matrix.dots(more, team)[:, rows.used])
            if is_l1:
                groups[1].follow(changes[1], more)
        return move, changes

    for _ in range(tuning.MOST_INTERIOR_STEPS):
        now = sum(np.vdot(g.slack, g.multiplier) for g in groups)
        size = (np.abs(w).sum() if is_l1 else np.vdot(w, w)) + 1e-300
        yield w, on_all_rows(rows.alpha(rows.multiplier)), now / size
        ridge = np.square(groups[1].roots()).sum(axis=(0, 1)) if is_l1 else np.ones(k * d)
        if not np.isfinite(now + ridge.sum() + np.square(roots := rows.roots()).sum()):
            return
        solve = _factor(matrix, rows.used, roots, ridge, team)
        changes = direction([np.zeros(g.slack.shape) for g in groups], 1)[1]
        step = _longest_step(groups, changes)
        pairs = list(zip(groups, changes, strict=True))
        then = sum(np.vdot(g.slack + step * t, g.multiplier + step * m) for g, (t, m) in pairs)
        # mu must not outrun the other half of the gap, or the steps that close that are cut short.
        lag = min(np.square(residual([g.multiplier for g in groups], w)).sum() / now, 0.5)
        mu = now * max((then / now) ** 3, lag, 1e-3) / sum(g.slack.size for g in groups)
        move, changes = direction([mu - step * t * m for t, m in changes], 2)
        step = 0.99 * _longest_step(groups, changes, 1 / 0.99)
        w = w + step * move
        for group, (t, m) in zip(groups, changes, strict=True):
            group.slack += step * t
            group.multiplier += step * m


def _balanced(W: Floats) -> Floats:
    """The classes' weights add up to 0 at the optimum. No row resists a drift from that."""
    return W - W.mean(axis=0) if len(W) > 1 else W


def _longest_step(
    groups: list[_Terms], changes: list[tuple[Floats, Floats]], most: float = 1.0
) -> float:
    rates = [
        max((-t / g.slack).max(), (-m / g.multiplier).max())
        for g, (t, m) in zip(groups, changes, strict=True)
    ]
    return 1 / max(1 / most, *rates)


def _factor(
    matrix: Matrix, used: Ints, roots: Floats, ridge: Floats, team: Team
) -> Callable[[Floats], Floats]:
    """Solve with diag(ridge) + sum_i G_i (x) x_i x_i^T."""
    k, d = roots.shape[1], matrix.n_columns + 1
    G = np.einsum("lpi,lqi->pqi", roots, roots)
    traces = np.einsum("ppi->i", G) * (matrix.moments(team)[1][used] + matrix.bias**2)
    order = np.argsort(traces)
    heavy = order[traces[order].cumsum() > DROWNING][::-1]
    factors, H = np.zeros((k, matrix.n_rows)), np.zeros((k, d, k, d))
    for p in range(k):
        factors[p:, used] = G[p, p:]
        factors[:, used[heavy]] = 0
        upper = np.triu(matrix.outer(factors[p:], team))
        H[p, :, p:] = (upper + np.triu(upper, 1).transpose(0, 2, 1)).transpose(1, 0, 2)
    R = np.empty((k * d, k * d))
    factorize(H.reshape(R.shape), ridge, R)
    R, size = np.triu(R), max(4 * d, 1000 // k)
    for begin in range(0, len(heavy), size):
        team.check_in()
        part = heavy[begin : begin + size]
        B = np.sqrt(G[..., part]) if k == 1 else roots[..., part]
        lines = np.einsum("lpi,ij->ilpj", B, _dense_rows(matrix, used[part])).reshape(-1, k * d)
        R = scipy.linalg.qr(np.vstack([lines, R]), mode="r", check_finite=False)[0][: k * d]
    return lambda b: scipy.linalg.cho_solve((R, False), b, check_finite=False)


def _dense_rows(matrix: Matrix, rows: Ints) -> Floats:
    part = matrix.X[rows]
    part = part.toarray() if sp.issparse(part) else part
    return np.column_stack([part, np.full(len(rows), matrix.bias)])
