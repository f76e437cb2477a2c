"""The one problem that every kernel model comes down to."""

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
    # The size of the decision values is that of `level_weights . levels`, or `least_scale` if that
    # is more. Below 1 it tightens `tol`, which would otherwise be met before any work is done.
    least_scale: float = 1.0
    level_weights: tuple[float, float] = (0.0, 0.0)
    is_normalised: bool = False  # the model will be divided by that scale

    def scale(self, levels: list[float]) -> float:
        weighted = self.level_weights[0] * levels[0] + self.level_weights[1] * levels[-1]
        return max(abs(weighted), self.least_scale)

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
            # The rounding of the sum itself is no reason to take a variable off its bound.
            is_free = (low < part) & (part < high)
            for movable, slack in ((is_free, 2e-16), (part != 0, 1e-14), (low < high, 1e-14)):
                missing = self.start[group].sum() - part.sum()
                if abs(missing) <= slack * np.abs(part).sum():
                    break
                room = np.where(movable, (high if missing > 0 else low) - part, 0.0)
                room = np.clip(room, -np.abs(part) - abs(missing), np.abs(part) + abs(missing))
                if room.any():
                    part += room * min(1.0, missing / room.sum())
                    np.clip(part, low, high, out=part)
        return alpha


class Options(NamedTuple):
    tol: float
    max_iter: int  # -1 for no limit
    shrinking: bool


# "imprecise": float64 resolves no more. "primal_only": `weights` are optimal, but no float64
# coefficients reproduce them. "bounds_reduced": solved for the largest workable bounds.
Status = Literal[
    "optimal", "max_iter", "halted", "imprecise", "stalled", "bounds_reduced", "primal_only"
]


class Scores(NamedTuple):
    """K @ coef as it was computed. Since the anchor, only values of one precision were added."""

    values: Floats
    mass: Floats  # at least K @ |coef|, for kernels whose bound uses it
    single: bool
    anchor: Floats  # row coefficients,
    anchor_mass: Floats
    anchor_errors: Floats  # and a bound on each score's error there, plus all summation since


class DualState(NamedTuple):
    """Where a solve ended. Given only `coef`, it is a guess for the next one to start near."""

    coef: Floats  # per row
    levels: list[float] = []  # per group: the gain shared by its free variables  # noqa: RUF012
    gap: float = np.inf  # a proven bound on the KKT gap, the levels included
    status: Status = "halted"
    n_iter: int = 0
    methods: frozenset[str] = frozenset()  # that ran
    scale: float = 1.0  # see `Dual.scale`
    noise: float = 0.0  # roughly, of decision values in float64
    weights: Floats | None = None  # of a linear kernel, where `coef` cannot carry them
    # For a problem on the same rows and kernel to resume from:
    scores: Scores | None = None
    bound: float = 0.0  # the largest
    filled: float = 0.0  # the sums that the problem fixed


class Unbounded(ValueError):
    """The dual grows without limit: the constraints of a hard margin cannot all be met."""
