"""Newton's method on a smoothed loss, for several L2-penalised problems side by side.

A kink in the loss is replaced by a quadratic band. With u_i = alpha_i / cost_i, and c_i the value
that it had when the band was last centered, the smoothed objective has

    u_i(w)   = clip(shrink(r_i + width c_i, epsilon) / width, to the box)
    gradient = w - sum_i cost_i u_i x_i
    Hessian  = I + sum of cost_i x_i x_i^T / width over the rows strictly inside the box

The band is recentered and narrowed each time the iterate settles. This is the proximal point method
on the dual (Rockafellar, 1976), with semismooth Newton steps inside (Yan and Li, 2020). A squared
loss has a width of its own, which gives the finite Newton method of Keerthi and DeCoste (2005).
The duality gap at u(w) is the rows' share, the price of smoothing, plus half the squared gradient.

The rows are only ever seen through `RowSums`, so they may as well live on a cluster.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._parallel.team import Team
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.line_search import find_steps
from fastsmo._solvers.linear.continuation import Continuation
from fastsmo._solvers.linear.problem import Result
from fastsmo._solvers.vectors import inner
from fastsmo._types import Floats, Ints, Mask


class Terms(NamedTuple):
    """Sums over the rows, with a line per live problem."""

    loss: Floats  # the true loss, not the smoothed one; capped as in the certificate
    row_gap: Floats
    dual_weights: Floats  # X.T @ the dual variables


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

    The gaps are those of running sums, and are no proof: see `certificate`. Each problem ends
    where its rows last moved to. `own_width` is the part of the widths that belongs to the
    loss itself.
    """
    k = len(W)
    result = Result(W, np.full(k, np.inf), np.zeros(k, np.int64), np.zeros(k, bool))._replace(
        methods=("newton",)
    )
    continuation = Continuation(result, widths, own_width, tol)
    live, W, steps, squares = np.arange(k), W.copy(), None, inner(W, W)
    for n_iter in range(max_iter + 1):
        bands = widths[live]
        # Sums that are kept up step by step are too rough to certify a tight gap.
        loss, row_gap, dual_weights = rows.move(live, W, bands, steps if tol > 1e-7 else None)
        downhill = dual_weights - W
        gap, unfinished = continuation.review(
            live, W, squares / 2 + loss, row_gap, inner(downhill, downhill), n_iter
        )
        if n_iter:
            team.end_round(gap)
        if not unfinished or n_iter == max_iter or team.halted:
            break
        if len(unfinished) < len(live):
            live, W = live[unfinished], W[unfinished]
            bands, downhill = bands[unfinished], downhill[unfinished]

        if iterative or W.shape[1] > tuning.LARGEST_HESSIAN:
            D = _conjugate_gradients(*rows.curvature(live), bands, downhill, team)
        else:
            D = np.empty_like(W)
            for p, hessian in enumerate(rows.hessians(live)):
                team.check_in()
                D[p] = factorize(hessian, bands[p])(downhill[p]) * bands[p]
        descent = inner(downhill, D)
        steps = find_steps(rows.line(live, W, D, bands), inner(W, D), inner(D, D), descent)
        W = W + steps[:, None] * D
        squares = inner(W, W)
        if (chosen := continuation.adapt(live, steps, descent, squares)) is not None:
            rows.recenter(live, steps, bands, chosen)
    return result


def _conjugate_gradients(
    diagonal: Floats, product: Callable[[Floats], Floats], widths: Floats, B: Floats, team: Team
) -> Floats:
    """Roughly solve (I + H / width) x = b for each line, with a diagonal preconditioner."""
    scale = 1 / (1 + diagonal / widths[:, None])
    X, R = np.zeros_like(B), B.copy()
    P = R * scale
    size = inner(R, P)
    progress = np.zeros(len(B))
    going = size > 0
    for count in range(1, 1001):
        team.check_in()
        Q = P + product(P) / widths[:, None]
        step = np.where(going, size / (inner(P, Q) + 1e-300), 0)
        X += step[:, None] * P
        R -= step[:, None] * Q
        progress += step * size
        # Stop when the model's decrease has levelled off (Nash and Sofer, 1990).
        going &= count * step * size > 0.02 * progress
        if not going.any():
            break
        Z = R * scale
        size, before = inner(R, Z), size
        P = Z + (size / (before + 1e-300))[:, None] * P
    return X
