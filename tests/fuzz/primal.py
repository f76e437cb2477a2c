"""How far a linear model is above its optimum, shown by finding better weights.

The search may be as rough as it likes: only the objective at the point it finds is evidence, and
that is compared with the model's row by row, in long double.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from oracles import dense, linear_problems

from fuzz.exact import LONG

FAR = 100


@dataclass
class Objective:
    """ridge |w + v|^2 / 2 + sum_i (linear_i s_i + square_i s_i^2), for a move v from the model's w.

    Row i's shortfall is s_i = max(0, max over m of p[i, m] - Z[i, m] . v).
    """

    w: Any
    Z: Any
    p: Any
    linear: Any
    square: Any
    ridge: float
    unit: float  # an ordinary shortfall: the margin, or the targets' usual deviation

    def gain(self, v):
        """The fall in the objective. A shortfall of 1e37 cancels before v comes into it."""
        old = np.maximum(self.p.max(axis=1), 0).astype(v.dtype)
        rise = np.maximum((self.p.astype(v.dtype) - old[:, None] - self.Z @ v).max(axis=1), -old)
        losses = rise @ (self.linear + self.square * (2 * old + rise))
        return float(-losses - self.ridge * v @ (self.w + v / 2))

    def size(self):
        """The objective, in which a row that swamps it counts for no more than the rest together.

        Such a row is far beyond the usual in its shortfall or its cost, and its loss is far beyond
        the total of the usual rows.
        """
        reach, cost = self.p.max(axis=1).astype(float), self.linear + self.square
        shortfall = np.maximum(reach, 0)
        losses = shortfall * (self.linear + self.square * shortfall)
        odd = shortfall > FAR * max(self.unit, np.quantile(np.abs(reach), 0.9))
        odd |= cost > FAR * np.quantile(cost, 0.9)
        rest = self.ridge * self.w @ self.w / 2 + losses[~odd].sum()
        return rest + np.where(losses > FAR * rest, rest or losses, losses)[odd].sum()


def excess(model, X, y, weights):
    """A lower bound on the relative excess of the worst of the model's problems."""
    worst = -np.inf
    for objective in _objectives(model, X, y, weights):
        if not (size := objective.size()):
            continue
        with np.errstate(all="ignore"):
            moves = list(_interior_points(objective, 1e-3 * model.tol * size))
            best = moves[np.nanargmax([objective.gain(v) for v in moves])]
        worst = max(worst, objective.gain((objective.w + best).astype(LONG) - objective.w) / size)
    return worst


def _objectives(model, X, y, weights):
    W = np.atleast_2d(dense(model.coef_))
    if model.fit_intercept:
        X = np.column_stack([X, np.full(len(X), model.intercept_scaling)])
        W = np.column_stack([W, model.intercept_ / model.intercept_scaling])
    joint = getattr(model, "multi_class", None) == "crammer_singer"
    squared = model.loss.startswith("squared") and not joint
    sparse = getattr(model, "penalty", None) == "l1" and not joint
    unit = 1.0
    if not hasattr(model, "classes_"):
        deviations = np.abs(y - np.median(y))
        unit = np.median(deviations[deviations > 0]) if deviations.any() else 0.0
    for w, Z, p, cost in linear_problems(model, X, y, weights, W):
        Z, p, cost = Z[cost > 0], p[cost > 0], cost[cost > 0]
        linear, square = cost * (not squared), cost * squared
        if sparse:  # |w_j| is the sum of two hinges
            axes, ones = np.kron([[1], [-1]], np.eye(len(w))), np.ones(2 * len(w))
            Z, p = np.vstack([Z, axes[:, None]]), np.vstack([p, 0 * ones[:, None]])
            linear, square = np.r_[linear, ones], np.r_[square, 0 * ones]
        yield Objective(w, Z, p - Z @ w.astype(LONG), linear, square, float(not sparse), unit)


def _interior_points(objective, enough):
    """The moves that Mehrotra's predictor-corrector method visits.

    Column 0 of `slack` and `price` is for s_i >= 0, and the others for s_i >= p - Z v.
    """
    w, Z, ridge, square = objective.w, objective.Z, objective.ridge, objective.square
    (n, m, d), p = Z.shape, objective.p.astype(float)
    flat, lengths = Z.reshape(-1, d), np.linalg.norm(Z[:, 0], axis=1)
    if not square.any():  # a hinge that is out of reach pulls the same from nearer by
        usual = np.quantile(np.abs(p) + np.abs(Z @ w), 0.9) or 1.0
        reach = 1e4 * usual * np.maximum(1, lengths / (np.quantile(lengths, 0.9) or np.inf))
        p = np.clip(p, -reach[:, None], reach[:, None])
    v, s = np.zeros(d), np.maximum(p.max(axis=1), 0) + (np.abs(p).mean() or 1.0)
    slack = np.column_stack([s, s[:, None] - p])
    price = 1 / slack
    price *= ((objective.linear + 2 * square * s) / price.sum(axis=1))[:, None]
    yield v
    for _ in range(80):
        # With each s_i eliminated, Newton's equations have one unknown for each weight.
        D = price / slack
        free, held = D[:, 0] + 2 * square, D[:, 1:].sum(axis=1)
        mean = np.einsum("im,imd->id", D[:, 1:] / held[:, None], Z)
        root = mean * np.sqrt(free * held / (free + held))[:, None]
        if m > 1:
            spread = (Z - mean[:, None]) * np.sqrt(D[:, 1:, None])
            root = np.vstack([root, spread.reshape(-1, d)])
        H = root.T @ root + ridge * np.eye(d)
        try:
            factor = scipy.linalg.cho_factor(H + 1e-14 * np.diag(np.diag(H)))
        except scipy.linalg.LinAlgError, ValueError:  # as far as float64 goes
            return
        aim, now = np.zeros_like(D), (slack * price).mean()
        for _ in ("predictor", "corrector"):
            pull = aim / slack
            lift = (pull.sum(axis=1) - objective.linear - 2 * square * slack[:, 0]) / (free + held)
            side = pull[:, 1:].ravel() @ flat - (held * lift) @ mean - ridge * (w + v)
            move = scipy.linalg.cho_solve(factor, side, check_finite=False)
            opening = np.column_stack([np.zeros(n), (flat @ move).reshape(n, m)])
            opening += (lift - held / (free + held) * (mean @ move))[:, None]
            repricing = pull - price - D * opening
            step = 0.99 / max(0.99, (-opening / slack).max(), (-repricing / price).max())
            then = ((slack + step * opening) * (price + step * repricing)).mean()
            aim = now * (then / now) ** 3 - step * opening * repricing
        v, slack, price = v + step * move, slack + step * opening, price + step * repricing
        yield v
        if then * slack.size < enough and step > 0.5:
            return
