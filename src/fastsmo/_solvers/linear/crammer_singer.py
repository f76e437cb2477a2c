"""Crammer and Singer's multi-class machine: dual descent, then Newton's method if that stalls."""

from collections.abc import Callable

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.linear import newton
from fastsmo._solvers.linear.descent import descend, sparse_if_worthwhile, squared_norms
from fastsmo._solvers.linear.driver import MOST_PASSES, LinearOptions, finish, sharpen
from fastsmo._solvers.linear.problem import Result, Start
from fastsmo._solvers.linear.simplex import SimplexDescent, project_rows, simplex_slopes
from fastsmo._types import Floats, Ints, Mask


def solve(
    matrix: Matrix,
    labels: Ints,
    k: int,
    cost: Floats,
    start: Start | None,
    options: LinearOptions,
    team: Team,
) -> Result:
    """Return one problem's result, but with a line of weights per class."""

    def by_newton(start: Start | None, options: LinearOptions) -> Result:
        start = None if start and start.is_far else start
        widths = np.array([0.1 if start else 2.0])
        W = start.weights.flatten() if start else np.zeros(k * (matrix.n_columns + 1))
        with one_blas_thread():
            rows = SimplexRows(matrix, labels, k, cost, team)
            return newton.minimize(rows, W[None], widths, 0.0, options.tol, options.max_iter, team)

    def resume(rest: Mask, point: Start | None, limits: LinearOptions) -> Result:
        return by_newton(point, limits)

    is_narrow = k * (matrix.n_columns + 1) <= 1000
    alpha = None
    if start and is_narrow:
        result = by_newton(start, options)
    else:
        norms = squared_norms(matrix, team)
        solver = SimplexDescent(
            sparse_if_worthwhile(matrix, team), labels, k, cost, norms, options.seed, team
        )
        alpha = start.alpha if start else None
        if alpha is not None:
            solver.start_from(alpha)
        passes = 100 if is_narrow else MOST_PASSES
        result = descend(
            solver, 1, options.tol, min(passes, options.max_iter // 2), alpha is not None, team
        )
        alpha = solver.alpha() if options.keep_alpha else None
        result = finish(result, options, team, resume)
    result = sharpen(result, matrix, np.ones(1), options, team, resume)
    return result._replace(weights=result.weights.reshape(k, -1), alpha=alpha)


class SimplexRows:
    """See `newton.RowSums`, and `simplex` for the notation. There is one problem."""

    def __init__(self, matrix: Matrix, labels: Ints, k: int, cost: Floats, team: Team) -> None:
        self.matrix, self.k, self.cost, self.team = matrix, k, cost, team
        self.own = np.arange(len(labels)), labels
        self.anchor: Floats | None = None

    def _scores(self, W: Floats) -> Floats:
        """(row, class), less each row's score for its own class."""
        scores = np.ascontiguousarray(self.matrix.dots(W.reshape(self.k, -1), self.team).T)
        scores -= scores[self.own][:, None]
        return scores

    def _combine(self, factors: Floats, squared: bool = False) -> Floats:
        return self.matrix.combine(factors.T * self.cost, self.team, squared).reshape(1, -1)

    def move(self, live: Ints, W: Floats, widths: Floats, steps: Floats | None) -> newton.Terms:
        margins = self._scores(W) + 1
        margins[self.own] = 0
        self.points = margins / widths[0]
        if self.anchor is None:
            self.points[self.own] = 1
        else:
            self.points += self.anchor
        self.beta = self.points.copy()
        project_rows(self.beta)
        loss = self.cost @ margins.max(axis=1)
        row_gap = loss - self.cost @ np.einsum("ik,ik->i", self.beta, margins)
        alpha = -self.beta
        alpha[self.own] = 0
        alpha[self.own] = -alpha.sum(axis=1)
        return newton.Terms(np.array([loss]), np.array([max(row_gap, 0.0)]), self._combine(alpha))

    def line(self, live: Ints, W: Floats, D: Floats, widths: Floats) -> Callable[[Floats], Floats]:
        self.change, width = self._scores(D), widths[0]

        def slopes(steps: Floats) -> Floats:
            first, second = simplex_slopes(self.points, self.change, self.cost, steps[0] / width)
            return np.array([[first], [second / width]])

        return slopes

    def hessians(self, live: Ints) -> Floats:
        """Each row's is its cost times the centring matrix of its support, times x x^T."""
        support = self.beta > 0
        sizes = support.sum(axis=1)
        k, d = self.k, self.matrix.n_columns + 1
        H = np.zeros((k, d, k, d))
        for p in range(k):
            rows = np.flatnonzero(support[:, p] & (sizes > 1))
            if len(rows):
                part = Matrix(self.matrix.X[rows])
                part.bias = self.matrix.bias
                factors = support[rows, p:].T * (-self.cost[rows] / sizes[rows])
                factors[0] += self.cost[rows]
                upper = np.triu(part.outer(factors, self.team))
                H[p, :, p:] = (upper + np.triu(upper, 1).transpose(0, 2, 1)).transpose(1, 0, 2)
        return H.reshape(1, k * d, k * d)

    def curvature(self, live: Ints) -> tuple[Floats, Callable[[Floats], Floats]]:
        support = self.beta > 0
        shares = 1 / support.sum(axis=1, keepdims=True)
        support &= shares < 1
        where = np.ascontiguousarray(support.T, np.float64)

        def product(V: Floats) -> Floats:
            scores = self.matrix.dots(V.reshape(self.k, -1), self.team, where=where).T
            return self._combine(support * (scores - shares * scores.sum(axis=1, keepdims=True)))

        return self._combine(support * (1 - shares), squared=True), product

    def recenter(self, live: Ints, steps: Floats, widths: Floats, chosen: Mask) -> None:
        self.anchor = self.points + (steps[0] / widths[0]) * self.change
        project_rows(self.anchor)
