"""The one problem that every kernel model comes down to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fastsmo._types import Floats, Ints


@dataclass(frozen=True, slots=True)
class Dual:
    """Maximise `target . a - c . K c / 2` with `low <= a <= high`, keeping each group's sum.

    There are one or two variables per row; a row's coefficient c is the sum of its variables.
    With two, the first half of `a` holds the positive parts and the second the negative ones.
    """

    rows: Ints
    target: Floats
    low: Floats
    high: Floats
    start: Floats  # feasible, so it also fixes the sums
    split: int  # variables before this form one group, and any others a second
    # The size of the decision values, given the groups' levels and a typical kernel value.
    # Below 1 it tightens `tol`, which would otherwise be met before any work is done.
    scale: Callable[[list[float], float], float] = lambda levels, kernel: 1.0
    is_normalised: bool = False  # the model will be divided by that scale

    @property
    def groups(self) -> list[slice]:
        both = [slice(0, self.split), slice(self.split, len(self.target))]
        return both if self.split < len(self.target) else both[:1]

    def members(self) -> Floats:
        """A line per group, with 1 for each of its variables."""
        second = np.arange(len(self.target)) >= self.split
        return np.array([~second, second][: len(self.groups)], float)

    def by_row(self, values: Floats) -> Floats:
        n = len(self.rows)
        return values if len(values) == n else values[:n] + values[n:]

    def by_variable(self, values: Floats) -> Floats:
        return values if len(values) == len(self.target) else np.concatenate([values, values])

    def nearest_feasible(self, coef: Floats) -> Floats:
        """Variables close to these row coefficients: clipped, then with the sums restored."""
        return self.rebalance(np.clip(self.by_variable(coef), self.low, self.high))

    def rebalance(self, alpha: Floats) -> Floats:
        """Restore the sums in place, disturbing variables at a bound only if the rest cannot."""
        for group in self.groups:
            part, low, high = alpha[group], self.low[group], self.high[group]
            for movable in ((low < part) & (part < high), part != 0, low < high):
                missing = self.start[group].sum() - part.sum()
                if abs(missing) <= 2e-16 * np.abs(part).sum():
                    break
                room = np.where(movable, (high if missing > 0 else low) - part, 0.0)
                room = np.clip(room, -np.abs(part) - abs(missing), np.abs(part) + abs(missing))
                if room.any():
                    part += room * min(1.0, missing / room.sum())
                    np.clip(part, low, high, out=part)
        return alpha


Status = Literal["optimal", "max_iter", "halted", "imprecise", "stalled", "bounds_reduced"]


class Solution(NamedTuple):
    coef: Floats  # per row
    levels: list[float]  # per group: the gain shared by its free variables
    gap: float
    n_iter: int
    status: Status
    noise: float  # of the decision values, from float64 rounding
    single: bool  # whether float32 kernel values were good enough
    scale: float  # see `Dual.scale`


class Unbounded(ValueError):
    """The dual grows without limit: the constraints of a hard margin cannot all be met."""
