"""Newton's method on a smoothed loss, for several L2-penalised problems side by side.

A kink in the loss is replaced by a quadratic band, which narrows as the iterate settles. Each
iterate also defines a feasible dual point, so the method stops on a true duality gap: the
rows' share, which is the price of smoothing, plus half the squared gradient.

The rows are only ever seen through `RowSums`, so they may as well live on a cluster.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._solvers.cholesky import factorize
from fastsmo._solvers.linear.line_search import find_steps
from fastsmo._solvers.linear.problem import Result
from fastsmo._types import Floats, Ints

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

    def recenter(self, live: Ints) -> float:
        """Center the bands on the present dual point, if the rows can remember it, and return
        the factor to narrow them by. That is a proximal step, which needs less narrowing."""


def minimize(
    rows: RowSums,
    W: Floats,
    widths: Floats,
    tol: float,
    max_iter: int,
    team: Team,
    iterative: bool = False,
) -> Result:
    """Improve W in place, and narrow `widths`, until each relative gap is at most `tol`."""
    k = len(W)
    result = Result(W, np.full(k, np.inf), np.zeros(k, np.int64), np.zeros(k, bool))
    all_widths, narrowest = widths, 1e-13 * widths
    live, W, widths = np.arange(k), W.copy(), widths.copy()
    idle, steps, estimate = np.zeros(k), None, np.full(k, np.inf)
    tol = max(tol, ROUNDING / 100)
    for n_iter in range(max_iter + 1):
        loss, row_gap, pulled = rows.move(live, W, widths, steps)
        gradient = W - pulled
        objective = _inner(W, W) / 2 + loss
        gap = (row_gap + _inner(gradient, gradient) / 2) / (objective + 1e-300)
        if not np.isfinite(gap).all():
            raise ValueError("The data overflow float64. Scale them, as StandardScaler does.")
        if n_iter:
            team.end_round(gap.max())
        met = gap <= tol / (1 + tol)
        ended = met | (idle >= 3) | (n_iter == max_iter or team.halted)
        if ended.any():
            done, going = live[ended], ~ended
            result.weights[done], all_widths[done] = W[ended], widths[ended]
            result.gap[done], result.n_iter[done] = gap[ended], n_iter
            # Rounding can keep the gradient large after Newton's own estimate has reached `tol`.
            result.converged[done] = (met | (idle >= 3) & (estimate <= max(tol, ROUNDING)))[ended]
            if not going.any():
                break
            live, W, widths, gradient = live[going], W[going], widths[going], gradient[going]
            row_gap, objective, idle = row_gap[going], objective[going], idle[going]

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

        estimate = (row_gap + descent) / objective
        narrow = (row_gap > 0.6 * tol * objective) & (row_gap > descent)
        idle = np.where(narrow | (descent * steps > 1e-15 * objective), 0, idle + 1)
        if narrow.any():
            widths = np.where(narrow, rows.recenter(live[narrow]) * widths, widths)
            idle[widths < narrowest[live]] = 3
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
