"""Stochastic subgradient descent on the hinge loss, with averaging."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import spread
from fastsmo._solvers.linear.descent import split_into_groups
from fastsmo._solvers.linear.sweeps import GROUP_SIZE
from fastsmo._solvers.sgd.subgradient import hinge_total, stream_rows
from fastsmo._types import Floats, Ints

FIRST_STEP = 1.0  # how far the first steps move a typical row's score
DIVERGED = "The weights would overflow: lower learning_rate, or scale the features."


def _total_weight(steps: float) -> float:
    return (steps * (steps + 1) / 2) ** 2  # the sum of the cubes


def _weights(group: dict[str, Any]) -> Floats:
    """A group's part of the model, as (column, lane)."""
    scale, sum_scale, steps = group["scalars"]
    if group["sums"] is None or not steps:
        return scale * group["weights"]
    weights = sum_scale * group["weights"]
    weights += group["sums"]
    weights *= 1 / _total_weight(steps)
    return weights


def _intercepts(group: dict[str, Any]) -> Floats:
    last, total = group["intercepts"]
    steps = group["scalars"][2]
    return last if group["sums"] is None or not steps else total / _total_weight(steps)


class Batch(NamedTuple):
    matrix: Matrix
    labels: Ints  # int32
    cost: Floats


class Stream:
    """Advances a `state`, which is made of arrays and builtins so that it can be pickled.

    Each group of classes has its `weights` (column, lane), their running `sums`, the
    `intercepts` with theirs, and the `scalars` that `stream_rows` describes.
    """

    def __init__(
        self,
        state: dict[str, Any],
        alpha: float,
        rate: float | None,
        average: bool,
        shuffle: bool,
        fit_intercept: bool,
        team: Team,
    ) -> None:
        self.state, self.team = state, team
        self.alpha, self.rate, self.shuffle, self.fit_intercept = (
            alpha,
            rate,
            shuffle,
            fit_intercept,
        )
        for group in state["groups"]:
            if not average:
                group["sums"] = None
            elif group["sums"] is None:  # all the steps so far count as the present one
                steps = group["scalars"][2]
                group["sums"] = np.zeros_like(group["weights"])
                group["scalars"][1] = _total_weight(steps) * group["scalars"][0]
                group["intercepts"][1] = _total_weight(steps) * group["intercepts"][0]

    @staticmethod
    def new_state(n_classes: int, n_columns: int, seed: int) -> dict[str, Any]:
        positives = [np.ones(1)] if n_classes == 2 else split_into_groups(n_classes)
        groups = [
            {
                "positive": positive.astype(np.int32),
                "weights": np.zeros(
                    (n_columns + GROUP_SIZE, 1 if len(positive) == 1 else GROUP_SIZE)
                ),
                "sums": None,
                "intercepts": np.zeros((2, GROUP_SIZE)),
                "scalars": np.array([1.0, 0.0, 0.0]),
            }
            for positive in positives
        ]
        # `seen` totals the rows and their costs; then, over the rows that are not all zeros,
        # the costs, and the costs times the logarithms of the squared norms.
        return {"groups": groups, "seed": seed, "seen": np.zeros(4), "n_columns": n_columns}

    @property
    def steps(self) -> int:
        return int(self.state["groups"][0]["scalars"][2])

    def feed(self, batch: Batch) -> None:
        """Make one pass."""
        state, squares = self.state, batch.matrix.moments(self.team)[1]
        sized = batch.cost * (squares > 0)
        logs = (sized * np.log(squares + 1e-300)).sum()
        seen = state["seen"] + (
            np.count_nonzero(batch.cost > 0),
            batch.cost.sum(),
            sized.sum(),
            logs,
        )
        schedule = self._schedule(seen)
        # The state changes in place, so whatever could overflow it is refused beforehand.
        longest = schedule[1] * float(batch.cost.max()) * (1 + float(squares.max()))
        if not (schedule[1] * self.alpha < 2 and longest < 1e200):
            raise ValueError(DIVERGED)
        state["seen"] = seen
        for group in state["groups"]:  # a loaded model's arrays may be read-only
            group.update(
                {k: np.require(a, None, ["C", "W"]) for k, a in group.items() if a is not None}
            )
        seed = (state["seed"] * 0x9E3779B97F4A7C15 + self.steps) % 2**64 if self.shuffle else None
        self._each_group(
            batch,
            lambda group, team: stream_rows(
                *batch, **group, schedule=schedule, seed=seed, team=team
            ),
        )

    def _schedule(self, seen: Floats) -> tuple[float, float, float, float]:
        """alpha, the first rate, its decay per step, and the intercept's relative rate."""
        if self.rate is not None:
            return self.alpha, self.rate, 0.0, float(self.fit_intercept)
        n_rows, cost, sized, logs = seen.tolist()
        size = math.exp(logs / sized) if sized else 1.0  # a mean that one huge row cannot rule
        rate = 1 / (size * (cost / n_rows if cost else 1.0) / FIRST_STEP + 2 * self.alpha)
        # The classic 1 / (alpha t) in the end; with a tiny alpha, still some decay.
        decay = max(rate * self.alpha, 1e-4)
        return self.alpha, rate, decay, self.fit_intercept * size * 0.05

    def _each_group(self, batch: Batch, action: Any) -> list[Any]:
        groups = self.state["groups"]
        n_workers = min(self.team.size, len(groups)) if batch.matrix.n_values > 1e5 else 1
        return spread(lambda own: lambda group: action(group, own), groups, n_workers, self.team)

    @staticmethod
    def intercepts(state: dict[str, Any]) -> Floats:
        return np.concatenate([_intercepts(g)[: len(g["positive"])] for g in state["groups"]])

    @staticmethod
    def coef(state: dict[str, Any]) -> Floats:
        parts = [_weights(g)[: state["n_columns"], : len(g["positive"])].T for g in state["groups"]]
        return np.ascontiguousarray(np.concatenate(parts))

    @staticmethod
    def move_to(state: dict[str, Any], coef: Floats, intercepts: Floats) -> None:
        """Continue from this model, at the present step size."""
        first = 0
        for group in state["groups"]:
            k, steps = len(group["positive"]), group["scalars"][2]
            group.update({name: np.zeros_like(group[name]) for name in ("weights", "intercepts")})
            group["weights"][: state["n_columns"], :k] = coef[first : first + k].T
            group["intercepts"][0, :k] = intercepts[first : first + k]
            group["sums"], group["scalars"] = None, np.array([1.0, 0.0, steps])
            first += k

    def objective(self, batch: Batch) -> float:
        """Summed over the problems."""
        n_rows = np.count_nonzero(batch.cost > 0)

        def of_group(group: dict[str, Any], team: Team) -> float:
            weights, intercepts = _weights(group), _intercepts(group)
            loss = hinge_total(*batch, group["positive"], weights, intercepts, team)
            return loss / n_rows + self.alpha / 2 * float(np.einsum("ij,ij", weights, weights))

        return float(sum(self._each_group(batch, of_group)))
