"""Stochastic subgradient descent on the hinge loss, with averaging."""

from typing import Any, NamedTuple

import numpy as np

from fastsmo._runtime.team import Team
from fastsmo._runtime.threads import spread
from fastsmo._solvers.linear.descent import split_into_groups
from fastsmo._solvers.linear.subgradient import hinge_total, stream_rows
from fastsmo._solvers.linear.sweeps import GROUP_SIZE
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

FIRST_STEP = 1.0  # how far the first steps move a typical row's score
DIVERGED = "The weights overflowed: lower learning_rate, or scale the features."


def _total_weight(steps: float) -> float:
    return (steps * (steps + 1) / 2) ** 2  # the sum of the cubes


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
        # `seen` totals the rows, their costs, and their costs times their squared norms.
        return {"groups": groups, "seed": seed, "seen": np.zeros(3), "n_columns": n_columns}

    @property
    def steps(self) -> int:
        return int(self.state["groups"][0]["scalars"][2])

    def feed(self, batch: Batch) -> None:
        """Make one pass."""
        state, squares = self.state, batch.matrix.moments(self.team)[1]
        state["seen"] += (
            np.count_nonzero(batch.cost > 0),
            batch.cost.sum(),
            (batch.cost * squares).sum(),
        )
        schedule = self._schedule()
        seed = (state["seed"] * 0x9E3779B97F4A7C15 + self.steps) % 2**64 if self.shuffle else None
        self._each_group(
            batch,
            lambda group, team: stream_rows(
                *batch, **group, schedule=schedule, seed=seed, team=team
            ),
        )

    def _schedule(self) -> tuple[float, float, float, float]:
        """alpha, the first rate, its decay per step, and the intercept's relative rate."""
        if self.rate is not None:
            return self.alpha, self.rate, 0.0, float(self.fit_intercept)
        n_rows, cost, squares = self.state["seen"].tolist()
        size = squares / cost if squares else 1.0
        rate = 1 / (size * (cost / n_rows if cost else 1.0) / FIRST_STEP + 2 * self.alpha)
        # The classic 1 / (alpha t) in the end; with a tiny alpha, still some decay.
        decay = max(rate * self.alpha, 1e-4)
        return self.alpha, rate, decay, self.fit_intercept * size * 0.05

    def _each_group(self, batch: Batch, action: Any) -> list[Any]:
        groups = self.state["groups"]
        n_workers = min(self.team.size, len(groups)) if batch.matrix.n_values > 1e5 else 1
        return spread(lambda own: lambda group: action(group, own), groups, n_workers, self.team)

    def _current(self, group: dict[str, Any]) -> tuple[Floats, Floats]:
        """A group's model: (column, lane) weights and the intercepts."""
        scale, sum_scale, steps = group["scalars"]
        with np.errstate(over="ignore", invalid="ignore"):
            if group["sums"] is None or not steps:
                weights, intercepts = scale * group["weights"], group["intercepts"][0]
            else:
                total = _total_weight(steps)
                weights, intercepts = sum_scale * group["weights"], group["intercepts"][1] / total
                weights += group["sums"]
                weights *= 1 / total
            if not np.isfinite(weights.sum() + intercepts.sum()):
                raise ValueError(DIVERGED)
        return weights, intercepts

    def model(self) -> tuple[Floats, Floats]:
        coef, intercept = [], []
        for group in self.state["groups"]:
            weights, intercepts = self._current(group)
            coef.append(weights[: self.state["n_columns"], : len(group["positive"])].T)
            intercept.append(intercepts[: len(group["positive"])])
        return np.ascontiguousarray(np.concatenate(coef)), np.concatenate(intercept)

    def objective(self, batch: Batch) -> float:
        """Summed over the problems."""
        n_rows = np.count_nonzero(batch.cost > 0)

        def of_group(group: dict[str, Any], team: Team) -> float:
            weights, intercepts = self._current(group)
            loss = hinge_total(*batch, group["positive"], weights, intercepts, team)
            return loss / n_rows + self.alpha / 2 * float(np.einsum("ij,ij", weights, weights))

        return float(sum(self._each_group(batch, of_group)))
