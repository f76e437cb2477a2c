"""Fit linear models to rows that stay on the workers.

Tasks keep no state: each reads one block and returns sums of the feature dimension. So a lost
worker costs only the recomputation that Dask does anyway.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np

from fastsmo._dask.blocks import aligned, row_blocks, with_known_lengths
from fastsmo._dask.tasks import STEP_GRID, Block, BlockReader, Center
from fastsmo._estimators import inputs
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import driver, newton
from fastsmo._solvers.linear.driver import LinearOptions
from fastsmo._solvers.linear.problem import Result, Start
from fastsmo._types import Data, Floats, Ints, Mask

LARGEST_HESSIAN = 1000  # columns; wider problems send vectors only, and take more passes
ONLY_L2 = (
    "A Dask array can be fitted only with penalty='l2' and multi_class='ovr'. For the others, "
    "pass X.compute() or a sample of it."
)


class BlockSet:
    """See `linear_data.TrainingSet`."""

    def __init__(
        self,
        estimator: Any,
        X: Data,
        y: Data,
        sample_weight: Data,
        bias: float,
        labelled: bool,
        team: Team,
    ) -> None:
        inputs.require_y(estimator, y)
        self.team = team
        self.X = with_known_lengths(row_blocks(X))
        self.n_rows, self.n_columns = self.X.shape
        if not (self.n_rows and self.n_columns):
            raise ValueError(f"Found a Dask array of shape {self.X.shape}, which is empty.")
        estimator.n_features_in_ = self.n_columns
        vars(estimator).pop("feature_names_in_", None)
        self.columns = [aligned(y, self.X, "y")]
        if sample_weight is not None:
            self.columns.append(aligned(sample_weight, self.X, "sample_weight"))

        self.reader = BlockReader(type(estimator), bias, labelled)
        summaries = self._map(self.reader.summarise, object, 1).compute()[:, 0]
        self.block_weights = np.array([s.weight if s else 0.0 for s in summaries])
        summaries = [summary for summary in summaries if summary]
        inputs.check_weight_range(
            min(s.least_weight for s in summaries), float(self.block_weights.sum())
        )
        self.target_scale = sum(s.target_size for s in summaries) / self.block_weights.sum()
        self.classes: Any = None
        self.class_totals: Floats = np.empty(0)
        if labelled:
            seen = np.concatenate([s.classes for s in summaries])
            self.classes, places = np.unique(seen, return_inverse=True)
            totals = np.concatenate([s.class_totals for s in summaries])
            self.class_totals = inputs.total_by(places, totals)
            self.reader = self.reader._replace(classes=self.classes)

    def _map(self, function: Callable[..., Any], dtype: Any, length: int) -> Any:
        """A row of `length` results per block."""
        return da.blockwise(
            function,
            "ij",
            self.X,
            "ij",
            *(part for column in self.columns for part in (column, "i")),
            adjust_chunks={"i": 1, "j": length},
            align_arrays=False,
            meta=np.empty((0, 0), dtype),
            name=f"fastsmo-{uuid.uuid4().hex}",
        )

    def sums(
        self,
        action: Callable[[Block], Floats],
        task: Any,
        centers: list[list[Center]],
        shape: tuple[int, int],
    ) -> Any:
        """Lazily, `action` of each block."""
        length = shape[0] * shape[1]
        return self._map(
            partial(self.reader.apply, action, task, centers, length), np.float64, length
        )

    def solve(
        self,
        task: OneVsRest | Regression,
        penalty: str,
        start: Start | None,
        options: LinearOptions,
    ) -> Result:
        if penalty != "l2":
            raise ValueError(ONLY_L2)
        k = len(task.positive) if isinstance(task, OneVsRest) else 1
        shape = k, self.n_columns + 1
        iterative = shape[1] > LARGEST_HESSIAN
        if start:
            W = start.weights.copy()
        else:  # one block, standing in for all, saves several passes
            heaviest = int(self.block_weights.argmax())
            boost = self.block_weights.sum() / self.block_weights[heaviest]
            rough = self.sums(Block.rough_solution, task._replace(C=task.C * boost), [], shape)
            W = rough.blocks[heaviest].compute().reshape(shape).copy()
        widths = driver.first_widths(task.loss, np.full(k, self.target_scale), warm=False) / (
            1 if task.loss.squared else 4
        )
        rows = BlockRows(self, task, iterative)
        with one_blas_thread():
            return newton.minimize(
                rows,
                W,
                widths,
                task.loss.width,
                options.tol,
                options.max_iter,
                self.team,
                iterative,
            )

    def solve_jointly(self, costs: Floats, start: Start | None, options: LinearOptions) -> Result:
        raise ValueError(ONLY_L2)


class BlockRows:
    """See `newton.RowSums`. Each method that needs the rows is one pass over the blocks."""

    def __init__(self, data: BlockSet, task: OneVsRest | Regression, iterative: bool) -> None:
        self.data, self.task, self.iterative = data, task, iterative
        self.centers: defaultdict[int, list[Center]] = defaultdict(list)
        self.ahead: tuple[Floats, Floats] | None = None  # a point not yet moved to, and its terms

    def _total(self, action: Any, live: Ints, length: int, **arguments: Any) -> Floats:
        task = self.task
        if isinstance(task, OneVsRest):
            task = task._replace(positive=task.positive[live])
        parts = self.data.sums(
            partial(action, **arguments), task, [self.centers[p] for p in live], (len(live), length)
        )
        total = parts.sum(axis=0, split_every=16).compute()
        return total.reshape(len(live), length).copy()  # what comes off the wire may be unaligned

    def _terms(self, live: Ints, W: Floats, widths: Floats) -> Floats:
        d = W.shape[1]
        length = 2 + d + (d if self.iterative else d * (d + 1) // 2)
        return self._total(Block.terms, live, length, W=W, widths=widths, diagonal=self.iterative)

    def move(self, live: Ints, W: Floats, widths: Floats, steps: Floats | None) -> newton.Terms:
        if self.ahead and np.array_equal(self.ahead[0], W):
            sums = self.ahead[1]
        else:
            sums = self._terms(live, W, widths)
        self.expects_full_steps = self.task.loss.squared and (steps is None or (steps == 1).all())
        self.moved, self.W, self.widths, self.ahead = live, W, widths, None
        self.dual_weights, self.second = np.hsplit(sums[:, 2:], [W.shape[1]])
        return newton.Terms(sums[:, 0], sums[:, 1], self.dual_weights)

    def line(self, live: Ints, W: Floats, D: Floats, widths: Floats) -> Callable[[Floats], Floats]:
        """The first trial is a full step. Where that is likely to be taken, its slope comes from
        the pass that the next `move` needs. Otherwise one pass samples the slopes, and the search
        runs on straight lines between them."""
        self.last_line = W, D
        sample = cache(
            partial(self._total, Block.slopes, live, len(STEP_GRID), W=W, D=D, widths=widths)
        )

        def slopes(steps: Floats) -> Floats:
            if self.expects_full_steps and not self.ahead:
                self.ahead = W + D, self._terms(live, W + D, widths)
                before = -np.vecdot(self.dual_weights[self.moved.searchsorted(live)], D)
                after = -np.vecdot(self.ahead[1][:, 2 : 2 + D.shape[1]], D)
                return np.stack([after, np.maximum(after - before, 0)])
            piece = np.clip(STEP_GRID.searchsorted(steps) - 1, 0, len(STEP_GRID) - 2)
            left, right = (sample()[np.arange(len(live)), piece + k] for k in (0, 1))
            second = np.maximum(right - left, 0) / np.diff(STEP_GRID)[piece]
            return np.stack([left + second * (steps - STEP_GRID[piece]), second])

        return slopes

    def hessians(self, live: Ints) -> Floats:
        d = self.W.shape[1]
        hessians = np.zeros((len(live), d, d))
        hessians[:, *np.triu_indices(d)] = self.second[self.moved.searchsorted(live)]
        return hessians

    def curvature(self, live: Ints) -> tuple[Floats, Callable[[Floats], Floats]]:
        kept = self.moved.searchsorted(live)
        at = {"W": self.W[kept], "widths": self.widths[kept]}
        return self.second[kept], lambda V: self._total(Block.product, live, V.shape[1], V=V, **at)

    def recenter(self, live: Ints, steps: Floats, widths: Floats, chosen: Mask) -> None:
        (W, D), self.ahead = self.last_line, None
        for p in np.flatnonzero(chosen):
            self.centers[live[p]].append((W[p] + steps[p] * D[p], widths[p]))
