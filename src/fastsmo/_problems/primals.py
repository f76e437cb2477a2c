"""The linear models, each as a set of problems on the same rows."""

from typing import NamedTuple

import numpy as np

from fastsmo._solvers.linear.problem import Loss, Problems
from fastsmo._types import Floats, Ints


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
        return Problems(self.loss, target, cost)


class Regression(NamedTuple):
    loss: Loss
    C: float

    def problems(self, y: Floats, weights: Floats) -> Problems:
        return Problems(self.loss, y[None], self.C * weights[None])
