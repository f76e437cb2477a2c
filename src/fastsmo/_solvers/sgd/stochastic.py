"""Stochastic subgradient descent on the hinge loss, with averaging."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.descent import split_into_groups
from fastsmo._solvers.linear.sweeps import GROUP_SIZE
from fastsmo._solvers.sgd.subgradient import LEAST_SCALE, hinge_losses, stream_rows
from fastsmo._types import Floats, Ints

FIRST_STEP = 1.0  # how far the first steps move a typical row's score
TOTALS = "seen", "squared_costs", "class_costs"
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
    n_rows: int  # that have a cost
    visits: Ints  # the row of each step of a pass
    step_cost: Floats  # each row's cost over its number of visits


def make_batch(matrix: Matrix, labels: Ints, cost: Floats, split: bool) -> Batch:
    """If `split`, a row of m times the mean cost takes m steps, not one that is m times as long.

    That is importance sampling (Zhao and Zhang, 2015), stratified. It at most doubles the steps.
    """
    visits, step_cost = np.flatnonzero(cost > 0), cost
    n_rows = len(visits)
    if split and n_rows and cost.max() > 1.5 * (mean := (cost / n_rows).sum()):
        counts = np.maximum(np.rint(cost / mean), 1).astype(np.int64)
        visits, step_cost = visits.repeat(counts[visits]), cost / counts
    return Batch(matrix, labels.astype(np.int32, copy=False), cost, n_rows, visits, step_cost)


class Stream:
    """Advances a `state`, which is made of arrays and builtins so that it can be pickled.

    Each group of classes has its `weights` (column, lane), their running `sums`, the
    `intercepts` with theirs, and the `scalars` that `stream_rows` describes.

    Pass a `fork` of a state that must outlive a failure. The original then stays as it is, but
    for the weights that a small sparse batch touches, and `undo` is told how to put those back.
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
        undo: ExitStack,
    ) -> None:
        self.state, self.team, self.undo = state, team, undo
        self.alpha, self.rate = alpha, rate
        self.shuffle, self.fit_intercept = shuffle, fit_intercept
        self.shares_weights = True
        self.counted: tuple[Any, ...] = (None,)  # the last batch, and what it adds to the TOTALS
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
        # `seen` totals the steps and their costs; then, over the rows that are not all zeros,
        # the costs, and the costs times the logarithms of the squared norms.
        totals = {"seen": np.zeros(4), "squared_costs": 0.0, "class_costs": np.zeros(n_classes)}
        return {"groups": groups, "seed": seed, "n_columns": n_columns} | totals

    @staticmethod
    def fork(state: dict[str, Any]) -> dict[str, Any]:
        """A copy that shares only the arrays that are never changed, or have a line per column."""
        groups = [
            group | {name: np.array(group[name]) for name in ("intercepts", "scalars")}
            for group in state["groups"]
        ]
        return state | {"groups": groups}

    @property
    def steps(self) -> int:
        return int(self.state["groups"][0]["scalars"][2])

    @property
    def row_size(self) -> float:
        """A mean of the squared norms that one huge row cannot rule."""
        sized, logs = self.state["seen"][2:].tolist()
        return math.exp(logs / sized) if sized else 1.0

    def positives(self) -> list[Ints]:
        return [group["positive"] for group in self.state["groups"]]

    def new_duals(self, batch: Batch) -> list[Any]:
        """For `feed` to add to: a (row, problem) array per group."""
        return [np.zeros((len(batch.cost), len(p)), np.float32) for p in self.positives()]

    def feed(self, batch: Batch, duals: list[Any] | None = None, dual_weight: float = 0.0) -> None:
        """Make one pass, and add `dual_weight` times the costs that it uses to `duals`."""
        state, squares = self.state, batch.matrix.moments(self.team)[1]
        if self.counted[0] is not batch:
            sized = batch.cost * (squares > 0)
            logs = (sized * np.log(squares + 1e-300)).sum()
            self.counted = (
                batch,
                np.array([len(batch.visits), batch.cost.sum(), sized.sum(), logs]),
                float(np.einsum("i,i", batch.cost, batch.step_cost)),
                np.bincount(batch.labels, batch.cost, len(state["class_costs"])),
            )
        for name, more in zip(TOTALS, self.counted[1:], strict=True):
            state[name] = state[name] + more
        # The penalty is due once per row, however many steps the rows take.
        alpha = self.alpha * (batch.n_rows / len(batch.visits) if batch.n_rows else 1)
        schedule = _, rate, decay, _ = self._schedule(alpha)
        longest = rate * float(batch.step_cost.max()) * (1 + float(squares.max()))
        if not (rate * alpha < 2 and longest < 1e200):
            raise ValueError(DIVERGED)
        if self.shares_weights:
            self._protect(batch, abs(1 - rate * alpha / (1 + decay * self.steps)))
        seed = (state["seed"] * 0x9E3779B97F4A7C15 + self.steps) % 2**64 if self.shuffle else None

        def of_group(g: int, team: Team) -> None:
            rows = batch.matrix, batch.labels, batch.step_cost, batch.visits
            stream_rows(
                *rows,
                **state["groups"][g],
                schedule=schedule,
                seed=seed,
                duals=duals[g] if duals else None,
                dual_weight=dual_weight,
                team=team,
            )

        self._each_group(batch, of_group)

    def _protect(self, batch: Batch, shrinkage: float) -> None:
        """Keep the weights that this batch can change, at no more cost than the batch itself.

        No step multiplies their scale by less than `shrinkage`.
        """
        matrix, groups = batch.matrix, self.state["groups"]
        arrays = [(g, name) for g in groups for name in ("weights", "sums") if g[name] is not None]
        scale = min(abs(g["scalars"][0]) for g in groups) * shrinkage ** len(batch.visits)
        if (
            matrix.is_sparse
            and matrix.n_values < matrix.n_columns / 8
            and scale > LEAST_SCALE * (1 + 1e-6)
            and all(g[name].flags.carray for g, name in arrays)  # loaded ones may be read-only
        ):
            columns = matrix.X.indices[: matrix.n_values]
            for g, name in arrays:
                self.undo.callback(g[name].__setitem__, columns, g[name].take(columns, axis=0))
        else:
            for g, name in arrays:
                g[name] = np.array(g[name], order="C")
            self.shares_weights = False

    def _schedule(self, alpha: float) -> tuple[float, float, float, float]:
        """alpha, the first rate, its decay per step, and the intercept's relative rate."""
        if self.rate is not None:
            return alpha, self.rate, 0.0, float(self.fit_intercept)
        # The noise of the steps goes with the root mean square of their costs.
        cost = math.sqrt(self.state["squared_costs"] / max(self.state["seen"][0], 1)) or 1.0
        rate = 1 / (self.row_size * cost / FIRST_STEP + 2 * alpha)
        # The classic 1 / (alpha t) in the end; with a tiny alpha, still some decay.
        decay = max(rate * alpha, 1e-4)
        return alpha, rate, decay, self.fit_intercept * self.row_size * 0.05

    def _each_group(self, batch: Batch, action: Callable[[int, Team], Any]) -> list[Any]:
        n_groups = len(self.state["groups"])
        cycles = 8.0 * batch.matrix.n_values + 60.0 * len(batch.visits)
        return map_tasks(self.team, action, range(n_groups), [cycles] * n_groups)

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

    def objectives(self, batch: Batch) -> Floats:
        """Each problem's."""

        def of_group(g: int, team: Team) -> Floats:
            group = self.state["groups"][g]
            weights, positive = _weights(group), group["positive"]
            losses = hinge_losses(*batch[:3], positive, weights, _intercepts(group), team)
            squares = np.einsum("jp,jp->p", weights, weights)[: len(positive)]
            return losses / batch.n_rows + self.alpha / 2 * squares

        return np.concatenate(self._each_group(batch, of_group))
