"""Prove how close a linear model is to its optimum, whichever method found it.

For any weights w and feasible dual variables alpha, with v = sum_i alpha_i x_i, Fenchel duality
bounds the objective's distance from its minimum by a sum of terms that are never negative:

    gap = sum_i [f_i(r_i) + f_i*(alpha_i) - alpha_i r_i] + [R(w) + R*(v) - w . v]

Here f_i is row i's cost times its loss, r_i its residual, R the penalty, and * the conjugate.
The last bracket is |w - v|^2 / 2 for the L2 penalty. Nothing is taken from a solver but w and
alpha. Scores and v are summed afresh, and each term is taken at its worst over their rounding
errors, bounded as if none cancelled (Higham, Accuracy and Stability of Numerical Algorithms,
section 3.1). Where those errors alone leave the answer open, the sums are redone in double-double.

The gap is reported over the objective, in which a row's loss beyond the problem's `cap` counts for
next to nothing. That only makes the test stricter, and keeps outliers from excusing all other rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmo._data.compensated import precise_combine, precise_dots
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.gaps import row_terms
from fastsmo._solvers.linear.problem import JointProblem, Problems, counted
from fastsmo._solvers.vectors import inner
from fastsmo._types import Floats, Mask

EPSILON = 2.0**-52  # twice the unit roundoff, which covers the terms of second order
SPARE_TERMS = 64  # for adding up the results of segments, or of a cluster's blocks


class Sums(NamedTuple):
    """Sums over rows, with a line per problem. Those of several blocks of rows add up."""

    loss: Floats  # capped
    row_gap: Floats  # the rows' terms, as computed
    row_error: Floats  # the most that rounding can hide in them
    dual_error: Floats  # and in the length of
    dual_weights: Floats  # v


def certify(
    matrix: Matrix,
    problems: Problems | JointProblem,
    W: Floats,
    alpha: Floats,
    tol: float,
    team: Team,
) -> Floats:
    """Each problem's proven relative gap."""
    if isinstance(problems, JointProblem):
        return prove(partial(_measure_joint, matrix, problems, W, alpha, team), W, tol)
    return prove(partial(measure, matrix, problems, W, alpha, team), W, tol, problems.l1)


def prove(sums_of: Callable[[bool], Sums], W: Floats, tol: float, l1: bool = False) -> Floats:
    """The same, from `sums_of(precise)`, for rows that may lie anywhere."""
    bounds = _l1_bounds if l1 else _l2_bounds
    with np.errstate(all="ignore"):
        least, most = bounds(W, sums_of(False))
        if not meets(most, tol).all() and (meets(least, tol) & ~meets(most, tol)).any():
            most = np.fmin(most, bounds(W, sums_of(True))[1])
    return np.fmin(most, np.inf)  # NaN proves nothing


def meets(gap: Floats, tol: float) -> Mask:
    """Whether gaps, which are relative to the objective, are within `tol` of its minimum."""
    return gap <= tol / (1 + tol)


def _l2_bounds(W: Floats, sums: Sums) -> tuple[Floats, Floats]:
    """What the relative gaps may be, at least and at most."""
    difference = W - sums.dual_weights
    distance = np.sqrt(inner(difference, difference))
    objective = inner(W, W) / 2 + sums.loss + 1e-300
    least = sums.row_gap - sums.row_error + np.maximum(distance - sums.dual_error, 0) ** 2 / 2
    most = sums.row_gap + sums.row_error + (distance + sums.dual_error) ** 2 / 2
    return least / objective, most / objective


def _l1_bounds(W: Floats, sums: Sums) -> tuple[Floats, Floats]:
    """R* is 0 where no |v_j| exceeds 1, which `measure` has seen to."""
    penalty = np.abs(W).sum(axis=1)
    gap = sums.row_gap + (np.abs(W) - W * sums.dual_weights).sum(axis=1)
    objective = penalty + sums.loss + 1e-300
    error = sums.row_error + sums.dual_error * penalty
    # Making room for the error in v has shrunk alpha, which costs up to this share.
    return (gap - error) / objective - 4 * sums.dual_error, (gap + error) / objective


def measure(
    matrix: Matrix, problems: Problems, W: Floats, alpha: Floats, team: Team, precise: bool
) -> Sums:
    """The sums over one block of rows."""
    lengths = np.sqrt(matrix.moments(team)[1] + matrix.bias**2)
    alpha = problems.feasible(alpha)
    V, dual_error = _combine(matrix, alpha, lengths, team, precise)
    if problems.l1:
        shrink = 1 / np.maximum(np.abs(V).max(axis=1) + dual_error, 1.0)
        alpha, V = alpha * shrink[:, None], V * shrink[:, None]
        dual_error *= shrink
    scores, error = _score(matrix, W, team, precise)
    return Sums(*row_terms(problems, alpha, scores, lengths, error, team), dual_error, V)


def _score(matrix: Matrix, W: Floats, team: Team, precise: bool) -> tuple[Floats, Floats]:
    """The scores, and two lines a and b: a row's error is at most a |x| + b + EPSILON |score|.
    b allows for rounding the intercept when it is published."""
    rounding = (matrix.longest_row + 2) * EPSILON
    scores = precise_dots(matrix, W, team) if precise else matrix.dots(W, team)
    per_length = (rounding**2 if precise else rounding) * np.sqrt(inner(W, W))
    return scores, np.array([per_length, EPSILON * matrix.bias * np.abs(W[:, -1])])


def _combine(
    matrix: Matrix, alpha: Floats, lengths: Floats, team: Team, precise: bool
) -> tuple[Floats, Floats]:
    """v, and a bound on the length of its error."""
    rounding = (matrix.n_rows + SPARE_TERMS) * EPSILON
    size = np.einsum("pi,i->p", np.abs(alpha), lengths)
    if not precise:
        return matrix.combine(alpha, team), rounding * size
    V = precise_combine(matrix, alpha, team)
    return V, rounding**2 * size + SPARE_TERMS * EPSILON * np.sqrt(inner(V, V))


def _measure_joint(
    matrix: Matrix, problem: JointProblem, W: Floats, alpha: Floats, team: Team, precise: bool
) -> Sums:
    """Row i spreads at most its cost over the other classes m, as lambda_m = -alpha_m. With
    margins h_m = 1 + x . (w_m - w_y) and the loss H = max(0, h), its term of the gap is
    sum_m lambda_m (H - h_m) + (cost - sum_m lambda_m) H."""
    k, cost = problem.n_classes, problem.cost
    own = problem.labels, np.arange(matrix.n_rows)
    lengths = np.sqrt(matrix.moments(team)[1] + matrix.bias**2)
    shares = np.maximum(-alpha.reshape(k, -1), 0)
    shares[own] = 0
    shares *= np.minimum((1 - k * EPSILON) * cost / (shares.sum(axis=0) + 1e-300), 1)
    spent, alpha = shares.sum(axis=0), -shares
    alpha[own] = spent
    V, dual_error = _combine(matrix, alpha, lengths, team, precise)
    dual_error = dual_error.sum() + k * EPSILON * np.einsum("i,i", spent, lengths)

    scores, (per_length, constant) = _score(matrix, W.reshape(k, -1), team, precise)
    error = per_length.max() * lengths + constant.max() + EPSILON * np.abs(scores).max(axis=0)
    error = 4 * error + EPSILON  # of a margin
    margins = 1 + (scores - scores[own])
    margins[own] = -np.inf
    top = margins.max(axis=0)
    loss, margins[own] = np.maximum(top, 0), 0
    row_gap = np.einsum("mi,mi", shares, loss - margins) + np.sum((cost - spent) * loss)
    row_error = np.sum(
        cost * (np.maximum(top + error, 0) - loss) + spent * (error + k * EPSILON * loss)
    )
    totals = counted(cost * loss, problem.cap), row_gap, row_error, dual_error
    return Sums._make([*np.array(totals)[:, None], V.reshape(1, -1)])
