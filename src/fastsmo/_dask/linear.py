"""Fit linear models to rows that stay on the workers.

Each task reads one block and returns sums of the feature dimension. All that it leaves on the
worker is the center of each row's smoothing band, which Dask can recompute if it is lost.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from fastsmo import _tuning
from fastsmo._dask import linear_tasks
from fastsmo._dask.blocks import compute, persist
from fastsmo._dask.linear_tasks import STEP_GRID, BlockSums, Question
from fastsmo._dask.training_set import BlockSet, total
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import driver, newton
from fastsmo._solvers.linear.driver import LinearOptions
from fastsmo._solvers.linear.problem import Result, Start
from fastsmo._types import Floats, Ints, Mask

ONLY_L2 = (
    "A Dask array can be fitted only with penalty='l2' and multi_class='ovr'. For the others, "
    "pass X.compute() or a sample of it."
)


class LinearBlockSet:
    """See `linear_data.TrainingSet`. The blocks were measured with `linear_tasks.sizes`."""

    def __init__(self, blocks: BlockSet, n_columns: int, feature_names: Any, bias: float) -> None:
        self.blocks, self.feature_names, self.bias = blocks, feature_names, bias
        self.n_rows, self.n_columns = blocks.n_rows, n_columns
        self.classes, self.class_totals = blocks.classes, blocks.class_totals
        squares, targets = sum(blocks.measures)
        self.row_size = np.sqrt(squares / self.n_rows)  # the root mean square of their norms
        self.target_scale = targets / blocks.block_weights.sum() if self.classes is None else 1.0

    def solve(
        self,
        task: OneVsRest | Regression,
        penalty: str,
        start: Start | None,
        options: LinearOptions,
        team: Team,
    ) -> Result:
        if penalty != "l2":
            raise ValueError(ONLY_L2)
        k = len(task.positive) if isinstance(task, OneVsRest) else 1
        shape = k, self.n_columns + 1
        iterative = shape[1] > _tuning.DASK_LARGEST_HESSIAN
        if start:
            W = start.weights.copy()
        else:  # one block, standing in for all, saves several passes
            weights = self.blocks.block_weights
            question = Question(task._replace(C=task.C * weights.sum() / weights.max()), self.bias)
            guess = partial(linear_tasks.ask, question, BlockSums.rough_solution)
            guesses = self.blocks.map(guess, in_order=False)
            W = compute(guesses[weights.argmax()])[0].copy()
        widths = driver.first_widths(task.loss, np.full(k, self.target_scale), warm=False) / (
            1 if task.loss.squared else 4
        )
        rows = BlockRows(self.blocks, Question(task, self.bias), iterative)
        with one_blas_thread():
            return newton.minimize(
                rows,
                W,
                widths,
                task.loss.width,
                options.tol,
                options.max_iter,
                team,
                iterative,
            )

    def solve_jointly(
        self, costs: Floats, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        raise ValueError(ONLY_L2)


class BlockRows:
    """See `newton.RowSums`. Each method that needs the rows is one pass over the blocks."""

    def __init__(self, blocks: BlockSet, question: Question, iterative: bool) -> None:
        self.blocks, self.question, self.iterative = blocks, question, iterative
        self.anchors: list[Any] = [None] * len(blocks.block_weights)  # on the workers
        self.anchored: Ints = np.empty(0, np.int64)  # the problems that those are for
        self.center: tuple[Floats, Floats, Mask] | None = None  # for the next pass to move them to
        self.ahead: tuple[Floats, Floats] | None = None  # a point not yet moved to, and its terms

    def _total(self, action: Any, live: Ints, **arguments: Any) -> Floats:
        task, action = self.question.task, partial(action, **arguments)
        if isinstance(task, OneVsRest):
            task = task._replace(positive=task.positive[live])
        question = Question(task, self.question.bias, self.anchored.searchsorted(live))
        # Any anchors give a true duality gap, so a block may come back in another order.
        each = partial(self.blocks.map, in_order=False)
        if self.center is None:
            sums = total(each(partial(linear_tasks.ask, question, action), self.anchors))
        else:
            function = partial(linear_tasks.recenter_and_ask, question, self.center, action)
            pairs = each(function, self.anchors)
            sums, *self.anchors = persist(total([p[0] for p in pairs]), *(p[1] for p in pairs))
            self.anchored, self.center = live, None
        return np.array(compute(sums)[0])  # what comes off the wire may be unaligned

    def _terms(self, live: Ints, W: Floats, widths: Floats) -> Floats:
        return self._total(BlockSums.terms, live, W=W, widths=widths, diagonal=self.iterative)

    def move(self, live: Ints, W: Floats, widths: Floats, steps: Floats | None) -> newton.Terms:
        if self.ahead and np.array_equal(self.ahead[0], W):
            sums = self.ahead[1]
        else:
            sums = self._terms(live, W, widths)
        self.expects_full_steps = self.question.task.loss.squared and (
            steps is None or (steps == 1).all()
        )
        self.moved, self.W, self.widths, self.ahead = live, W, widths, None
        self.dual_weights, self.second = np.hsplit(sums[:, 2:], [W.shape[1]])
        return newton.Terms(sums[:, 0], sums[:, 1], self.dual_weights)

    def line(self, live: Ints, W: Floats, D: Floats, widths: Floats) -> Callable[[Floats], Floats]:
        """The first trial is a full step. Where that is likely to be taken, its slope comes from
        the pass that the next `move` needs. Otherwise one pass samples the slopes, and the search
        runs on straight lines between them."""
        self.last_line = W, D
        sample = cache(partial(self._total, BlockSums.slopes, live, W=W, D=D, widths=widths))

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
        return self.second[kept], lambda V: self._total(BlockSums.product, live, V=V, **at)

    def recenter(self, live: Ints, steps: Floats, widths: Floats, chosen: Mask) -> None:
        (W, D), self.ahead = self.last_line, None
        self.center = W + steps[:, None] * D, widths, chosen
