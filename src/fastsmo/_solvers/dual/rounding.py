"""Keep track of how far scores summed from float32 kernel values may be from the truth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._types import Floats, Ints

SAMPLE = 32  # rows on which errors are measured


class Doubt(NamedTuple):
    bounds: Floats  # on each row's error; 0 once the row has been recomputed
    coef: Floats  # the coefficients that the bounds account for
    measured: float = 1.0  # the share of `Gram.rounding` that errors were seen to stay under

    def times(self, factor: float) -> "Doubt":
        return Doubt(factor * self.bounds, factor * self.coef, self.measured)

    def moved_to(self, coef: Floats, rounding: Floats) -> "Doubt":
        """Further float32 steps add only the error of what they move."""
        moved = np.abs(coef - self.coef)
        added = self.measured * spread(moved.sum(), math.sqrt(np.square(moved).sum()))
        return Doubt(self.bounds + added * rounding, coef.copy(), self.measured)

    def calibrated(self, error_of: Callable[[Ints], Floats]) -> "Doubt":
        """Replace these generous bounds by eight times what a sample of rows shows."""
        sample = sample_by_weight(np.abs(self.coef), SAMPLE)
        share = max(8 * float(np.max(np.abs(error_of(sample)) / self.bounds[sample])), 1e-3)
        return Doubt(share * self.bounds, self.coef, share)


def spread(total: float, length: float) -> float:
    """How errors add up over coefficients with this 1-norm and 2-norm: like a random walk
    between distinct rows, and in step between copies."""
    return math.sqrt(total * length)


def sample_by_weight(weights: Floats, count: int) -> Ints:
    """Up to `count` indices, spread evenly over the total weight."""
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count)))
