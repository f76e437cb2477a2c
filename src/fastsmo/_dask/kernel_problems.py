"""Kernel problems in a form that can be sent: each states its own dual for any block's rows.

The blocks' duals together are the whole one. Their starts are feasible only together.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastsmo._problems import duals
from fastsmo._problems.regression import Tube
from fastsmo._problems.two_classes import Price
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats, Ints


class Rows:
    """What a problem needs of a block. `factors` are the classes' weights, if there are classes."""

    def __init__(
        self, y: Floats, weights: Floats, factors: Floats | None, folds: Ints | None = None
    ) -> None:
        self.y, self.factors, self.folds = y, factors, folds  # the folds go with `order`
        self.weights = weights if factors is None else weights * factors[y.astype(np.intp)]
        self.kept = self.weights.nonzero()[0]
        labels = np.zeros(len(self.kept), np.intp)
        if factors is not None:
            labels = y[self.kept].astype(np.intp)
        self.sizes = np.bincount(labels, minlength=1 if factors is None else len(factors))
        self.starts = np.cumsum([0, *self.sizes])
        self.order = self.kept[labels.argsort(kind="stable")]  # class by class

    def of_class(self, label: int, fold: int | None) -> tuple[Ints, Floats]:
        """Its rows and their weights, which are 0 within the fold."""
        span = slice(*self.starts[label : label + 2])
        rows = self.order[span]
        if fold is None or self.folds is None:
            return rows, self.weights[rows]
        return rows, np.where(self.folds[span] == fold, 0.0, self.weights[rows])


class Separation(NamedTuple):
    """Two classes. The rows of `fold` stay in the dual, held at 0, so that they get scores."""

    labels: tuple[int, int]
    totals: tuple[float, float]  # of their weights outside the fold, over all the blocks
    price: Price
    fold: int | None = None

    def dual(self, block: Rows) -> Dual:
        sides = [block.of_class(label, self.fold) for label in self.labels]
        rows, weights = map(np.concatenate, zip(*sides, strict=True))
        n_first, nu = len(sides[0][0]), self.price.nu
        if not nu:
            return duals.c_svc(rows, n_first, np.where(weights > 0, self.price.C, 0.0) * weights)
        filled = min(nu * sum(self.totals) / 2, *self.totals)
        first, second = (
            duals.one_class(*side, filled / total, 0.0).start
            for side, total in zip(sides, self.totals, strict=True)
        )
        start = np.concatenate([first, -second])
        return replace(duals.nu_svc(rows, n_first, weights, nu), start=start)


class Regression(NamedTuple):
    """Of y - center, where targets beyond ten times `limit` are clipped to it: see `regress`."""

    C: float
    tube: Tube
    center: float
    limit: float
    y_range: float

    def dual(self, block: Rows) -> Dual:
        rows = block.kept
        y, bounds = block.y[rows] - self.center, self.C * block.weights[rows]
        y = np.where(np.abs(y) > 10 * self.limit, np.copysign(self.limit, y), y)
        if self.tube.nu is None:
            return duals.svr(rows, y, bounds, self.tube.epsilon, self.y_range)
        return duals.nu_svr(rows, y, bounds, self.tube.nu, self.y_range)


class Enclosure(NamedTuple):
    """One class."""

    nu: float
    total: float  # of the weights, over all the blocks
    kernel_value: float  # a typical one

    def dual(self, block: Rows) -> Dual:
        whole = duals.one_class(block.kept[:1], np.array([self.total]), self.nu, self.kernel_value)
        own = duals.one_class(block.kept, block.weights[block.kept], self.nu, 0.0)
        return replace(own, least_scale=whole.least_scale)


Problem = Separation | Regression | Enclosure
