"""Crammer and Singer's multi-class machine: dual descent, then Newton's method if that stalls."""

import math
from collections.abc import Callable

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.linear import newton
from fastsmo._solvers.linear.problem import JointProblem, LinearOptions, Result, Start, counted
from fastsmo._solvers.linear.simplex import SimplexDescent, project_rows, simplex_slopes
from fastsmo._types import Floats, Ints, Mask

STAGE = 0.03  # each stage of descent aims to shrink the gap by this factor


def by_descent(
    matrix: Matrix, problem: JointProblem, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    """Stages of sweeps, each ended by an audit of all rows, until the gap meets `tol`."""
    norms = matrix.moments(team)[1] + matrix.bias**2
    solver, limit = SimplexDescent(matrix, problem, norms, options.seed, team), 2.0
    if start and start.alpha is not None:
        solver.start_from(start.alpha.reshape(problem.n_classes, -1))
        limit = 0.0
    team.follow("weights", lambda: ([0], solver.weights()))
    goal, tol = 0.0, options.tol
    while True:
        solver.improve(goal, min(options.max_iter, limit))
        objective, gap = solver.audit()
        gaps = np.array([gap / (objective + 1e-300)])
        team.end_round(gaps[0])
        if (met := gaps <= tol / (1 + tol))[0] or solver.passes >= options.max_iter or team.halted:
            n_iter = np.array([min(options.max_iter, math.ceil(solver.passes))])
            alpha = solver.alpha().reshape(1, -1)
            return Result(solver.weights(), gaps, n_iter, met, alpha, ("descent",))
        wanted = 0.7 * tol * max(objective - gap, 0)
        goal = min(wanted, gap / 2) if STAGE * gap < 3 * wanted else STAGE * gap
        limit = 2 * solver.passes + 4


def by_newton(
    matrix: Matrix, problem: JointProblem, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    start = None if start and start.is_far else start
    widths = np.array([0.1 if start else 2.0])
    W = start.weights.copy() if start else np.zeros((1, problem.n_classes * (matrix.n_columns + 1)))
    rows = SimplexRows(matrix, problem, team)
    if start and start.alpha is not None:
        rows.anchor_at(start.alpha.reshape(problem.n_classes, -1))
    team.follow("weights", lambda: ([0], W))
    with one_blas_thread():
        result = newton.minimize(rows, W, widths, 0.0, options.tol, options.max_iter, team)
    return result._replace(alpha=(rows.multipliers.T * problem.cost).reshape(1, -1))


class SimplexRows:
    """See `newton.RowSums`, and `simplex` for the notation. There is one problem."""

    def __init__(self, matrix: Matrix, problem: JointProblem, team: Team) -> None:
        labels, self.k, self.cost, self.cap = problem
        self.matrix, self.team = matrix, team
        self.own = np.arange(len(labels)), labels
        self.anchor: Floats | None = None

    def anchor_at(self, alpha: Floats) -> None:
        self.anchor = np.ascontiguousarray(-(alpha / (self.cost + 1e-290)).T)
        self.anchor[self.own] += 1
        project_rows(self.anchor)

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
        top = margins.max(axis=1)
        loss = counted(self.cost * top, self.cap)
        row_gap = self.cost @ np.einsum("ik,ik->i", self.beta, top[:, None] - margins)
        self.multipliers = alpha = -self.beta
        alpha[self.own] = 0
        alpha[self.own] = -alpha.sum(axis=1)
        return newton.Terms(np.array([loss]), np.array([row_gap]), self._combine(alpha))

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
