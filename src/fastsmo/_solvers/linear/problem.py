"""What the linear solvers take and return."""

from typing import NamedTuple

import numpy as np

from fastsmo._types import Floats, Ints, Mask


class Loss(NamedTuple):
    """Of the residual r = target - score: max(0, |r| - epsilon), or its square."""

    one_sided: bool  # hinge: targets are +-1, and only residuals of their sign count
    squared: bool
    epsilon: float = 0.0

    @property
    def width(self) -> float:
        """The residual at which a row's dual variable reaches its cost, without smoothing."""
        return 0.5 * self.squared


class Problems(NamedTuple):
    """For each line: minimise penalty(w) + sum of cost * loss over the rows of one matrix."""

    loss: Loss
    target: Floats  # (problem, row)
    cost: Floats

    def subset(self, lines: Ints | Mask) -> "Problems":
        return Problems(self.loss, self.target[lines], self.cost[lines])

    def feasible(self, alpha: Floats) -> Floats:
        """The nearest dual variables that these problems allow."""
        limit = np.where(self.cost > 0, np.inf, 0) if self.loss.squared else self.cost
        alpha = np.clip(alpha, -limit, limit)
        return alpha * (alpha * self.target > 0) if self.loss.one_sided else alpha


class Result(NamedTuple):
    weights: Floats  # (problem, column); the last column goes with the bias
    gap: Floats  # each problem's duality gap over its objective
    n_iter: Ints
    converged: Mask
    alpha: Floats | None = None  # the dual variables, (problem, row), if they were kept


class Start(NamedTuple):
    weights: Floats
    alpha: Floats | None = None
    is_far: bool = False  # from the optimum: another method stalled here

    def subset(self, lines: Ints | Mask | slice) -> "Start":
        return Start(self.weights[lines], None if self.alpha is None else self.alpha[lines])
