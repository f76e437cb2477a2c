"""Newton's method on a smoothed loss, for several L2-penalised problems side by side.

A kink in the loss is replaced by a quadratic band, which is recentered and narrowed each time
the iterate settles: this is the proximal point method on the dual. Each iterate also defines a
feasible dual point, so the method stops on a true duality gap: the rows' share, which is the
price of smoothing, plus half the squared gradient.

The rows are only ever seen through `RowSums`, so they may as well live on a cluster.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.linear.line_search import find_steps
from fastsmo._solvers.linear.problem import Result
from fastsmo._types import Floats, Ints, Mask

LARGEST_HESSIAN = 2500  # columns; beyond it, or when told to, directions come from CG
ROUNDING = 1e-13  # relative gaps below this mean nothing


class Terms(NamedTuple):
    """Sums over the rows, with a line per live problem."""

    loss: Floats  # the true loss, not the smoothed one
    row_gap: Floats
    pulled: Floats  # X.T @ the dual variables


class RowSums(Protocol):
    """`live` lists the problems asked about. Curvature is that of the last `move`, times width."""

    def move(self, live: Ints, W: Floats, widths: Floats, steps: Floats | None) -> Terms:
        """Go to W, which lies `steps` along the last line, or anywhere if that is None."""

    def line(self, live: Ints, W: Floats, D: Floats, widths: Floats) -> Callable[[Floats], Floats]:
        """The smoothed losses' first and second derivatives along W + t D."""

    def hessians(self, live: Ints) -> Floats:
        """Their upper triangles."""

    def curvature(self, live: Ints) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The Hessians' diagonals, and their products with a vector each."""

    def recenter(self, live: Ints, steps: Floats, widths: Floats, chosen: Mask) -> None:
        """Center the chosen problems' bands on their dual point `steps` along the last line."""


def minimize(
    rows: RowSums,
    W: Floats,
    widths: Floats,
    own_width: float,
    tol: float,
    max_iter: int,
    team: Team,
    iterative: bool = False,
) -> Result:
    """Improve W in place, and narrow `widths`, until each relative gap is at most `tol`.

    `own_width` is the part of the widths that belongs to the loss itself.
    """
    k = len(W)
    result = Result(W, np.full(k, np.inf), np.zeros(k, np.int64), np.zeros(k, bool))
    all_widths, narrowest = widths, 1e-9 * np.minimum(widths, 1.0)
    least, bound = np.full(k, np.inf), np.zeros(k)  # the best objective and dual value so far
    idle, crawling, estimate = np.zeros(k), np.zeros(k), np.full(k, np.inf)
    patience = np.full(
        k, 2.0
    )  # it grows, so that widening and narrowing cannot take turns for ever
    live, W, widths, steps = np.arange(k), W.copy(), widths.copy(), None
    tol = max(tol, ROUNDING / 100)
    for n_iter in range(max_iter + 1):
        # Sums that are kept up step by step are too rough to certify a tight gap.
        loss, row_gap, pulled = rows.move(live, W, widths, steps if tol > 1e-7 else None)
        gradient = W - pulled
        objective = _inner(W, W) / 2 + loss
        own_gap = row_gap + _inner(gradient, gradient) / 2
        if not np.isfinite(objective + own_gap).all():
            raise ValueError("The data overflow float64. Scale them, as StandardScaler does.")
        better = objective <= least[live] * (1 + ROUNDING)
        result.weights[live[better]], least[live[better]] = W[better], objective[better]
        bound[live] = np.maximum(bound[live], objective - own_gap)
        gap = (least[live] - bound[live]) / (least[live] + 1e-300)
        idle[live[gap < 0.9 * result.gap[live]]] = 0
        result.gap[live], result.n_iter[live] = gap, n_iter
        if n_iter:
            team.end_round(gap.max())
        met, stuck = gap <= tol / (1 + tol), idle[live] >= 5
        if (ended := met | stuck | (n_iter == max_iter or team.halted)).any():
            all_widths[live] = widths
            # Rounding can keep the gradient large after Newton's own estimate has reached `tol`.
            result.converged[live] = met | stuck & (estimate[live] <= max(tol, ROUNDING))
            if ended.all():
                break
            live, W, widths, gradient, row_gap, objective = (
                array[~ended] for array in (live, W, widths, gradient, row_gap, objective)
            )

        if iterative or W.shape[1] > LARGEST_HESSIAN:
            D = _conjugate_gradients(*rows.curvature(live), widths, -gradient, team)
        else:
            D = np.empty_like(W)
            for p, hessian in enumerate(rows.hessians(live)):
                team.check_in()
                D[p] = factorize(hessian, widths[p])(gradient[p]) * -widths[p]
        descent = -_inner(gradient, D)
        steps = find_steps(rows.line(live, W, D, widths), _inner(W, D), _inner(D, D), descent)
        W = W + steps[:, None] * D

        estimate[live] = np.minimum(estimate[live], (row_gap + descent) / objective)
        # The smoothed objective sets the scale of rounding; the length of a step below it is noise.
        negligible = descent * steps <= 1e-15 * np.maximum(objective - row_gap, _inner(W, W))
        lengths = np.where(negligible, 1.0, steps)
        crawling[live] = (crawling[live] + 1) * (lengths < 0.3)
        settled = (row_gap > 0.6 * tol * objective) & (row_gap > descent) & (lengths > 0.8)
        narrow = settled & (widths > narrowest[live])
        idle[live] += ~narrow & (settled | negligible)
        # Short steps mean that rows enter the band one by one; a wider one takes them together.
        widen = crawling[live] >= patience[live]
        if (chosen := settled | widen).any():
            rows.recenter(live, steps, widths, chosen)
            narrowed = (own_width + widths) / 2
            widths = np.where(widen, 8 * widths, np.where(narrow, narrowed, widths))
            crawling[live[widen]] = 0
            patience[live[widen]] += 0.5
    return result


def _inner(A: Floats, B: Floats) -> Floats:
    return (A * B).sum(axis=1)


def _conjugate_gradients(
    diagonal: Floats, product: Callable[[Floats], Floats], widths: Floats, B: Floats, team: Team
) -> Floats:
    """Roughly solve (I + H / width) x = b for each line, with a diagonal preconditioner."""
    scale = 1 / (1 + diagonal / widths[:, None])
    X, R = np.zeros_like(B), B.copy()
    P = R * scale
    size = _inner(R, P)
    progress = np.zeros(len(B))
    going = size > 0
    for count in range(1, 1001):
        team.check_in()
        Q = P + product(P) / widths[:, None]
        step = np.where(going, size / (_inner(P, Q) + 1e-300), 0)
        X += step[:, None] * P
        R -= step[:, None] * Q
        progress += step * size
        # Stop when the model's decrease has levelled off (Nash and Sofer, 1990).
        going &= count * step * size > 0.02 * progress
        if not going.any():
            break
        Z = R * scale
        size, before = _inner(R, Z), size
        P = Z + (size / (before + 1e-300))[:, None] * P
    return X
