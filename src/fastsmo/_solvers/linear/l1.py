"""The L1 penalty with the squared hinge, by proximal Newton steps (Yuan, Ho and Lin, 2012).

With alpha_i = 2 cost_i e_i for the signed shortfall e_i, the loss has the gradient -v = -X^T alpha
and the Hessian H = 2 sum cost_i x_i x_i^T over the rows with e_i != 0. A step d minimises

    -v . d + d . H d / 2 + |w + d|_1

over a working set of columns. Scaled by theta = 1 / max(1, |v|_inf), alpha is feasible, with

    gap = |w|_1 - theta v . w + (1 - theta)^2 loss

The problems share the passes over the rows.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.compress import scaled_rows
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.line_search import find_steps
from fastsmo._solvers.linear.lasso import solve_lasso, survey, sweep_factor
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import LinearOptions, Problems, Result, Start
from fastsmo._solvers.vectors import inner
from fastsmo._types import Floats, Ints

FORCING = 0.03  # each step's model is solved to this share of the violation that it starts with


def by_proximal_newton(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    k, tol = len(problems.target), options.tol
    W = np.zeros((k, matrix.n_columns + 1)) if start is None else start.weights.copy()
    result = Result(W, np.full(k, np.inf), np.zeros(k, np.int64), np.zeros(k, bool))
    rows, live, W = LocalRows(matrix, problems, team), np.arange(k), W.copy()
    model = (_WorkingSets if W.shape[1] > tuning.L1_ALL_COLUMNS else _AllColumns)(rows)
    team.follow("weights", lambda: (problems.places(), result.weights))
    steps, moved = None, np.ones(k, bool)
    with one_blas_thread():
        for n_iter in range(options.max_iter + 1):
            widths = np.full(len(live), problems.loss.width)
            loss, _, V = rows.move(live, W, widths, steps if tol > 1e-7 else None)
            penalty, gap, violation, entering = survey(W, V, loss)
            result.weights[live], result.gap[live], result.n_iter[live] = W, gap, n_iter
            if n_iter:
                team.end_round(gap.max())
            # A weight that wants to leave 0 gets its chance. And a tight gap still leaves the
            # weights off by its square root, where one more step is exact.
            result.converged[live] = met = gap <= tol / (1 + tol)
            met &= (entering <= 1e-12) | (n_iter > 0)
            going = moved & ~(met & (violation < (np.inf if tol >= 1e-8 else 100 * tol)))
            if not going.any() or n_iter == options.max_iter or team.halted:
                break
            if not going.all():
                live, W, V, widths = live[going], W[going], V[going], widths[going]
                penalty, violation = penalty[going], violation[going]

            goals = FORCING * np.minimum(violation, 10.0)
            new = model.minimize(live, W, V, goals, n_iter)
            D = new - W
            growth = (np.abs(new) - np.abs(W)).sum(axis=1)  # the penalty is convex along D
            descent = inner(V, D) - growth
            steps = find_steps(rows.line(live, W, D, widths), growth, 0 * growth, descent, 1.0)
            moved = steps * descent > 1e-30 * (penalty + 1e-300)
            W = np.where(steps[:, None] == 1, new, W + steps[:, None] * D)
    alpha = rows.state.multiplier * problems.cost
    return result._replace(alpha=alpha, methods=("proximal newton",))


def _damping(n_iter: int) -> float:
    """Of the Hessian's diagonal: it keeps rounding from drifting along flat directions."""
    return max(1e-8 * 0.5 ** max(0, n_iter - 10), 1e-14)


class _AllColumns:
    """Few columns: the Hessians are whole, and are updated only for the rows that change side."""

    def __init__(self, rows: LocalRows) -> None:
        self.rows = rows

    def minimize(self, live: Ints, W: Floats, V: Floats, goals: Floats, n_iter: int) -> Floats:
        new = W.copy()
        for p, H in enumerate(self.rows.hessians(live)):
            solve_lasso(2 * H, _damping(n_iter), -V[p], new[p], goals[p], self.rows.team)
        return new


class _WorkingSets:
    """Many columns: each step takes those in use, and as many of the worst violators."""

    def __init__(self, rows: LocalRows) -> None:
        self.rows, self.matrix = rows, rows.matrix
        self.n_crawls = np.zeros(len(rows.problems.target), np.int64)
        self.by_column: Any = None  # of a sparse matrix, with the bias as the last line
        if self.matrix.is_sparse:
            bias = sp.csr_array(np.full((1, self.matrix.n_rows), self.matrix.bias))
            self.by_column = Matrix(sp.vstack([self.matrix.X.T.tocsr(), bias], "csr", np.float64))

    def minimize(self, live: Ints, W: Floats, V: Floats, goals: Floats, n_iter: int) -> Floats:
        new = W.copy()
        items = list(zip(live, new, V, goals, strict=True))
        cycles = [1e3 * self.matrix.n_rows] * len(live)
        map_tasks(self.rows.team, partial(self._improve, n_iter), items, cycles)
        return new

    def _improve(self, n_iter: int, item: tuple[int, Floats, Floats, float], team: Team) -> None:
        p, w, v, goal = item
        costs, columns = 2 * self.rows.band_costs(p), _working_set(w, v)
        size, part = len(columns), w[columns]
        # A Hessian pays when it is smaller than the rows it sums, or descent needs its help.
        per_row = self.matrix.n_values / self.matrix.n_rows if self.matrix.is_sparse else size
        is_small = size * size < np.count_nonzero(costs) * min(size, per_row) * (
            0.5 if self.matrix.is_sparse else 8
        )
        if size <= tuning.LARGEST_HESSIAN and (is_small or self.n_crawls[p] > 2):
            H = self._hessian(costs, columns, team)
            solve_lasso(H, _damping(n_iter), -v[columns], part, goal, team)
        else:
            left = sweep_factor(
                self._factor(costs, columns), -v[columns], part, goal, 50 + 5 * n_iter, team
            )
            self.n_crawls[p] += left > 10 * goal
        w[columns] = part

    def _hessian(self, costs: Floats, columns: Ints, team: Team) -> Floats:
        if self.matrix.is_sparse or 4 * len(columns) > self.matrix.n_columns:
            return self.matrix.outer(costs[None], team, columns)[0]
        F = self._dense_factor(costs, columns)
        return F @ F.T

    def _factor(self, costs: Floats, columns: Ints) -> Matrix:
        """F, with F @ F.T the Hessian on these columns."""
        if self.matrix.is_sparse:
            return scaled_rows(self.by_column, columns, np.sqrt(costs))
        return Matrix(np.ascontiguousarray(self._dense_factor(costs, columns)))

    def _dense_factor(self, costs: Floats, columns: Ints) -> Floats:
        band = costs.nonzero()[0]
        # The bias's column is the last, and is filled in afterwards.
        F = self.matrix.X.take(columns, axis=1, mode="clip")[band].astype(np.float64, copy=False)
        if len(columns) and columns[-1] == self.matrix.n_columns:
            F[:, -1] = self.matrix.bias
        return np.multiply(F, np.sqrt(costs[band, None]), out=F).T


def _working_set(w: Floats, v: Floats) -> Ints:
    wanted = ((w != 0) | (np.abs(v) > 1)).nonzero()[0]
    need = np.where(w[wanted] == 0, np.abs(v[wanted]), np.inf)
    size = max(tuning.L1_LEAST_SET, 2 * int(np.count_nonzero(need == np.inf)))
    return np.sort(wanted[np.argpartition(-need, size)[:size]]) if len(wanted) > size else wanted
