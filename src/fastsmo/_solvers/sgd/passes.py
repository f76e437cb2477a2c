"""Passes over rows in memory, until a duality gap shows that the model is near the optimum.

An objective that has stopped changing proves nothing: the steps may only have become too short.
So the costs that the steps used are averaged into dual variables a. Whenever 0 <= a_i <= c_i and
sum_i a_i y_i = 0,

    D(a) = sum_i a_i / n - |sum_i a_i y_i x_i / n|^2 / (2 alpha)  <=  min P.

Subgradient steps close that gap at a rate of |x|^2 c / (alpha t) (Shalev-Shwartz et al., 2011),
which is too slow for a rare class, few rows or a small alpha. The problems on which they stall
are finished by the solver of LinearSVC, and held to the same bound.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmo import _tuning
from fastsmo._solvers.linear import driver
from fastsmo._solvers.linear.problem import Loss, Problems
from fastsmo._solvers.sgd.stochastic import Batch, Stream
from fastsmo._solvers.vectors import inner
from fastsmo._types import Floats, Ints, Mask


class Outcome(NamedTuple):
    n_iter: int
    gap: float  # the largest of the problems' P / D - 1, or NaN where there is no bound
    converged: bool


def make_passes(
    stream: Stream, batch: Batch, wanted: Mask, tol: float | None, max_iter: int
) -> Outcome:
    """Solve the `wanted` problems to within sqrt(tol) of their optima."""
    team = stream.team
    # Without a penalty there is no such bound, and a constant rate asks for the plain steps.
    bounded = tol is not None and stream.alpha > 0 and stream.rate is None
    duals = stream.new_duals(batch) if bounded else None
    last = gap = math.inf
    total_weight = 0.0
    for n_iter in range(1, max_iter + 1):
        stream.feed(batch, duals, n_iter**3)
        total_weight += n_iter**3
        if tol is None and not team.on_round:
            continue
        primal = stream.objectives(batch)
        objective = float(primal[wanted].sum())
        change, last = abs(last - objective) / (objective + 1e-300), objective
        team.end_round(min(change, 1.0))
        if team.halted:
            break
        if tol is None:
            continue
        if duals is None:
            # On few rows, one short pass says little about the next.
            if change * objective * max(1, 2000 / batch.n_rows) < tol * (objective + 1e-3):
                return Outcome(n_iter, math.nan, True)
        elif change < tol or n_iter >= min(max_iter, _tuning.SGD_PASSES_BEFORE_A_BOUND):
            bounds = np.concatenate(
                [
                    lower_bounds(batch, positive, sums.T / total_weight, stream)
                    for positive, sums in zip(stream.positives(), duals, strict=True)
                ]
            )
            gaps, before = _gaps(primal, bounds) * wanted, gap
            gap = float(gaps.max())
            if gap <= math.sqrt(tol) or n_iter == max_iter:
                return Outcome(n_iter, gap, gap <= math.sqrt(tol))
            if gap * (gap / before) ** _tuning.SGD_PASSES_AHEAD > math.sqrt(tol) or gap > 1:
                n_iter += _finish(stream, batch, primal, bounds, gaps, tol, max_iter - n_iter)
                return Outcome(n_iter, float(gaps.max()), float(gaps.max()) <= math.sqrt(tol))
    return Outcome(n_iter, math.nan, tol is None)


def _gaps(primal: Floats, bounds: Floats) -> Floats:
    return np.maximum(primal / np.maximum(bounds, 1e-16 * primal + 1e-300) - 1, 0)


def lower_bounds(batch: Batch, positive: Ints, duals: Floats, stream: Stream) -> Floats:
    """D at a feasible point near each line of `duals`, whose sign is ignored."""
    own = batch.labels == positive[:, None]
    a = np.minimum(np.abs(duals), batch.cost, out=np.empty(own.shape))
    total, inside = a.sum(axis=1), np.einsum("pi,pi->p", a, own)
    sides = np.stack([inside, np.einsum("pi,pi->p", a, ~own)])[:, :, None]
    factors = np.ones_like(sides)
    if stream.fit_intercept:  # the heavier side is scaled down to balance the lighter
        factors, total = sides.min(axis=0) / (sides + 1e-300), 2 * sides.min(axis=0)[:, 0]
    a *= np.where(own, factors[0], -factors[1])
    sums = batch.matrix.combine(a, stream.team)[:, :-1] / batch.n_rows
    linear, quadratic = total / batch.n_rows, inner(sums, sums) / stream.alpha
    # Any share of a feasible point is feasible, so take the best.
    share = linear / np.maximum(np.maximum(linear, quadratic), 1e-300)
    return share * (linear - share * quadratic / 2)


def _finish(
    stream: Stream,
    batch: Batch,
    primal: Floats,
    bounds: Floats,
    gaps: Floats,
    tol: float,
    max_iter: int,
) -> int:
    """Solve the problems whose `gaps` are too wide, and update those. Return the iterations.

    That solver penalises the intercept, as the weight of a constant column. The column is made
    long enough for the penalty to be a small part of the gap that is allowed.
    """
    matrix, team, allowed = batch.matrix, stream.team, math.sqrt(tol)
    positives = np.concatenate(stream.positives())
    coef, intercepts = Stream.coef(stream.state), Stream.intercepts(stream.state)
    cost = batch.cost / (stream.alpha * batch.n_rows)
    size = driver.problems_per_batch(matrix.n_rows, matrix.n_columns)
    n_iter, accuracy = 0, allowed / 4
    while (gaps > allowed).any() and n_iter < max_iter and accuracy > 1e-9 and not team.halted:
        unfinished, spent = np.flatnonzero(gaps > allowed), 1
        options = driver.LinearOptions(accuracy, max_iter - n_iter, keep_alpha=True)
        for lines in np.array_split(unfinished, -(-len(unfinished) // size)):
            target = np.where(batch.labels == positives[lines, None], 1.0, -1.0)
            penalty = stream.alpha * (intercepts[lines] ** 2 + 1) / (2 * primal[lines])
            bias = math.sqrt(stream.row_size + penalty.max() / accuracy)
            matrix.bias = bias * stream.fit_intercept
            problems = Problems(Loss(True, False), target, np.broadcast_to(cost, target.shape))
            result = driver.solve(matrix, problems, None, options, team)
            W, spent = result.weights, max(spent, int(result.n_iter.max()))
            losses = (np.maximum(1 - target * matrix.dots(W, team), 0) * cost).sum(axis=1)
            found = stream.alpha * (losses + inner(W[:, :-1], W[:, :-1]) / 2)
            better = found < primal[lines]
            coef[lines[better]] = W[better, :-1]
            intercepts[lines[better]] = W[better, -1] * matrix.bias
            primal[lines] = np.minimum(primal[lines], found)
            duals = np.asarray(result.alpha) * (stream.alpha * batch.n_rows)
            bounds[lines] = np.maximum(
                bounds[lines], lower_bounds(batch, positives[lines], duals, stream)
            )
            gaps[lines] = _gaps(primal[lines], bounds[lines])
        n_iter, accuracy = n_iter + spent, accuracy / 10
    Stream.move_to(stream.state, coef, intercepts)
    return n_iter
