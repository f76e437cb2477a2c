"""The L1 penalty with the squared hinge, by proximal Newton steps on a working set of columns."""

import numpy as np
import scipy.sparse as sp

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.linear.lasso import sweep_factor, sweep_hessian
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import LinearOptions, Problems, Result, Start
from fastsmo._types import Floats, Ints

LARGEST_SET = 3000  # columns in one Hessian
ONLY, HALF = np.zeros(1, np.int64), np.full(1, 0.5)  # the one live problem, and its width


def by_proximal_newton(
    matrix: Matrix, problems: Problems, start: Start | None, options: LinearOptions, team: Team
) -> Result:
    k = len(problems.target)
    W = np.zeros((k, matrix.n_columns + 1)) if start is None else start.weights.copy()

    def solve_one(p: int, own: Team) -> tuple[float, int, bool, Floats]:
        rows = LocalRows(matrix, problems.subset(ONLY + p)._replace(cap=None), own)
        own.follow("weights", lambda: (problems.places()[ONLY + p], W[ONLY + p]))
        return *_minimize(rows, W[p], options), rows.state.multiplier[0] * problems.cost[p]

    with one_blas_thread():
        ends = map_tasks(team, solve_one, range(k), [50.0 * matrix.n_values] * k)
    return Result._make([W, *map(np.array, zip(*ends, strict=True)), ("proximal newton",)])


def _minimize(rows: LocalRows, w: Floats, options: LinearOptions) -> tuple[float, int, bool]:
    """Improve w in place; return the relative gap, the steps, and whether it converged."""
    matrix, team, state = rows.matrix, rows.team, rows.state
    target, cost = rows.problems.target[0], rows.problems.cost[0]
    rows.place(ONLY, w[None])
    loss = float(state.advance(ONLY, np.zeros(1), HALF)[0, 0])
    n_iter, n_crawls, stuck = 0, 0, False
    while True:
        alpha = cost * state.multiplier[0]
        gradient = -matrix.combine(alpha[None], team)[0]
        objective = float(np.abs(w).sum()) + loss
        # The dual variables are feasible once no column's gradient exceeds 1.
        shrink = 1 / max(1.0, float(np.abs(gradient).max()))
        gap = 1 - shrink * (float(alpha @ target) - shrink * loss) / (objective + 1e-300)
        if n_iter:
            team.end_round(gap)
        met = gap <= max(options.tol / (1 + options.tol), 1e-14) or not objective
        met &= bool(n_iter) or shrink > 1 - 1e-12  # a weight that wants to leave 0 gets its chance
        violation = np.where(w == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(w)))
        # A tight gap still leaves the weights off by its square root; one more step is exact.
        exact = options.tol >= 1e-8 or violation.max() < 100 * options.tol
        if (met and exact) or stuck or n_iter == options.max_iter or team.halted:
            return max(gap, 0.0) * bool(objective), n_iter, met or (stuck and gap < 1e-7)
        n_iter += 1

        costs = 2 * rows.band_costs(0)
        # A Hessian pays when it is smaller than the rows it sums, or descent needs its help.
        size = min(len(w), max(100, 2 * int(np.count_nonzero(w))))
        n_values = np.count_nonzero(costs != 0) * min(size, matrix.n_values / matrix.n_rows)
        by_hessian = size <= LARGEST_SET and (
            size <= 200 or size * size < 2 * n_values or n_crawls > 8
        )
        columns = _working_set(w, violation, size)
        old, goal = w[columns], 0.05 * min(float(violation.max()), 10.0)
        new = old.copy()
        if by_hessian:
            H = matrix.outer(costs[None], team, columns)[0]
            H = np.triu(H) + np.triu(H, 1).T
            # Damping keeps rounding from drifting along flat directions; it fades in long fits.
            H[np.diag_indices_from(H)] *= 1 + max(1e-8 * 0.5 ** max(0, n_iter - 10), 1e-14)
            H[np.diag_indices_from(H)] += 1e-30
            _solve_lasso(H, gradient[columns], new, goal, team)
        else:
            factor, patience = _hessian_factor(matrix, costs, columns), 50 + 5 * n_iter
            n_crawls += (
                sweep_factor(factor, gradient[columns], new, goal, patience, team) > 30 * goal
            )

        direction = np.zeros(len(w))
        direction[columns] = new - old
        matrix.dots(direction[None], team, out=state.change)
        promised = gradient[columns] @ (new - old) + np.abs(new).sum() - np.abs(old).sum()
        step, taken = 1.0, 0.0
        while True:
            loss = float(state.advance(ONLY, np.array([step - taken]), HALF)[0, 0])
            w[columns] = new if step == 1 else old + step * (new - old)
            allowed = objective * (1 + 1e-15) + 0.01 * step * promised
            if np.abs(w).sum() + loss <= allowed or step < 1e-30:
                break
            step, taken = step / 2, step
        stuck = step < 1e-30 or np.abs(new - old).max() <= 1e-15 * np.abs(old).max()


def _working_set(w: Floats, violation: Floats, size: int) -> Ints:
    """The columns in use, and the worst violators among the others."""
    need = np.where(w == 0, violation, np.inf)
    wanted = np.flatnonzero(need > 0)
    return np.sort(wanted[np.argsort(-need[wanted], kind="stable")[:size]])


def _hessian_factor(matrix: Matrix, costs: Floats, columns: Ints) -> Matrix:
    """F with F @ F.T the Hessian on these columns: one line per column, over the band's rows."""
    rows = np.flatnonzero(costs)
    roots, features = np.sqrt(costs[rows]), columns[columns < matrix.n_columns]
    has_bias = len(features) < len(columns)
    if not matrix.is_sparse:
        factor = np.full((len(columns), len(rows)), matrix.bias)
        factor[: len(features)] = matrix.X[np.ix_(rows, features)].T
        return Matrix(np.multiply(factor, roots, out=factor))
    parts = [
        matrix.X[rows][:, features].T.tocsr(),
        sp.csr_array(np.full((1, len(rows)), matrix.bias)),
    ]
    lines = sp.vstack(parts[: 1 + has_bias], format="csr", dtype=np.float64)
    lines.data *= roots[lines.indices]
    return Matrix(lines)


def _solve_lasso(H: Floats, gradient: Floats, w: Floats, goal: float, team: Team) -> None:
    """Coordinate descent finds the signs; where it crawls, a linear solve finds the sizes."""
    for _ in range(100):
        team.check_in()
        if sweep_hessian(H, gradient, w, goal, 20 + len(w) // 20) <= goal:
            break
        for _ in range(10):
            if not len(used := w.nonzero()[0]):
                break
            move = -factorize(H[np.ix_(used, used)], 0.0)(gradient[used] + np.sign(w[used]))
            crossing = np.maximum(-move / w[used], 1.0)
            first = int(crossing.argmax())
            move /= crossing[first]  # stop where the first weight reaches 0
            if crossing[first] > 1:
                move[first] = -w[used[first]]
            w[used] += move
            gradient += move @ H[used]
            if crossing[first] == 1:
                break
