"""The linear models, each as a set of problems on the same rows."""

from typing import NamedTuple

import numpy as np

from fastsmo._solvers.linear.problem import JointProblem, Loss, Problems, typical_size
from fastsmo._types import Floats, Ints

CAP = 30  # typical rows' losses: a row with more is an outlier, and excuses no part of a gap


def usual_cost(cost: Floats) -> float:
    """A cost that a few huge ones do not change."""
    return float(cost[0]) if cost.min() == cost.max() else typical_size(cost, 0.9)


class OneVsRest(NamedTuple):
    """Each of the `positive` classes against all others."""

    loss: Loss
    positive: Ints
    C: float
    class_weight: Floats
    is_binary: bool  # only two classes have weight

    def problems(self, labels: Ints, weights: Floats) -> Problems:
        own = labels == self.positive[:, None]
        factors = self.C * self.class_weight
        if self.is_binary:
            cost = (weights * factors[labels])[None]
        elif (self.class_weight == 1).all():
            cost = np.broadcast_to(weights * self.C, own.shape)
        else:  # as in LIBLINEAR, a class's weight counts only where it is the positive one
            others = self.C * (self.class_weight > 0)
            cost = np.where(own, weights * factors[labels], weights * others[labels])
        target = own.astype(np.float64)
        target *= 2
        target -= 1
        usual = usual_cost(cost[0]) if self.is_binary else self.C * usual_cost(weights)
        return Problems(self.loss, target, cost, np.full(len(target), CAP * usual))


class Regression(NamedTuple):
    loss: Loss
    C: float
    has_intercept: bool = False

    def problems(self, y: Floats, weights: Floats) -> Problems:
        cost = self.C * weights
        used = y[cost > 0]
        size = typical_size(np.abs(used), 0.25)
        if self.has_intercept and size:
            center = np.partition(used, len(used) // 2)[len(used) // 2]
            size = min(size, typical_size(np.abs(used - center), 0.25) or size)
        cap = usual_cost(cost) * (CAP * size) ** (1 + self.loss.squared)
        return Problems(self.loss, y[None], cost[None], np.array([cap]))


def joint_problem(labels: Ints, weights: Floats, costs: Floats) -> JointProblem:
    """Crammer and Singer's, over the classes with a positive cost."""
    present, cost = costs > 0, weights * costs[labels]
    places = np.maximum(present.cumsum() - 1, 0)
    return JointProblem(places[labels], int(present.sum()), cost, CAP * usual_cost(cost))
