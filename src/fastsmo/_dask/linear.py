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
from fastsmo._dask.linear_tasks import SKETCH_SIZE, STEP_GRID, BlockSums, Question
from fastsmo._dask.training_set import BlockSet, total
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import certificate, driver, newton
from fastsmo._solvers.linear.problem import LinearOptions, Problems, Result, Start
from fastsmo._types import Floats, Ints, Mask

ONLY_L2 = (
    "A Dask array can be fitted only with penalty='l2', and with three or more classes only with "
    "multi_class='ovr'. For the others, pass X.compute() or a sample of it."
)


class LinearBlockSet:
    """See `linear_data.TrainingSet`. The blocks were measured with `linear_tasks.sizes`."""

    def __init__(self, blocks: BlockSet, n_columns: int, feature_names: Any, bias: float) -> None:
        self.blocks, self.feature_names, self.bias = blocks, feature_names, bias
        self.n_rows, self.n_columns = blocks.n_rows, n_columns
        self.classes, self.class_totals = blocks.classes, blocks.class_totals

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
        typical = self._typical_problems(task)
        result = self._solve_from(start, task, typical, options, team)
        if start and not result.converged.all() and not team.halted:
            cold = self._solve_from(None, task, typical, options, team)
            _keep_better(result, np.arange(len(result.gap)), cold)
            result.n_iter[:] = cold.n_iter
        return result

    def _typical_problems(self, task: OneVsRest | Regression) -> Problems:
        """The task on a few rows with the quantiles of the whole set's weights and targets.

        Their caps and scales only steer the fit, but a block's own may be far off the whole's.
        """
        sizes = self.blocks.measures
        weights = _pooled([s.weights for s in sizes])
        if isinstance(task, OneVsRest):
            shares = np.cumsum(self.class_totals * (task.class_weight > 0))
            labels = shares.searchsorted(np.linspace(0, shares[-1], SKETCH_SIZE + 2)[1:-1])
            return task.problems(labels, weights)
        problems = task.problems(_pooled([s.targets for s in sizes]), weights)
        if task.loss.squared:
            return problems
        # No loss need count for more than the scores could change it.
        longest = max(s.longest for s in sizes) + self.bias**2
        most = longest * task.C * self.blocks.block_weights.sum() * problems.cost.max()
        return problems._replace(cap=np.minimum(problems.caps(), most))

    def _solve_from(
        self,
        start: Start | None,
        task: OneVsRest | Regression,
        typical: Problems,
        options: LinearOptions,
        team: Team,
    ) -> Result:
        """Newton's method to `tol`, and then to `driver.finer_tols`, as in memory."""
        W = start.weights.copy() if start else self._first_guess(task)
        scale = driver.target_scale(typical)
        widths = driver.first_widths(task.loss, scale, warm=False) / (1 if task.loss.squared else 4)
        iterative = W.shape[1] > _tuning.DASK_LARGEST_HESSIAN
        rows = BlockRows(self.blocks, Question(task, self.bias, typical.caps()), iterative)
        result = rows.minimize(np.arange(len(W)), W, widths, options.tol, options.max_iter, team)

        row_length = (sum(s.squares for s in self.blocks.measures) / self.n_rows) ** 0.5
        tols = driver.finer_tols(W[:, None], row_length, scale, options.tol)
        weak = np.flatnonzero(result.converged & (result.gap > tols))
        budget = min(20, options.max_iter - int(result.n_iter[weak].max(initial=0)))
        if len(weak) and budget > 0 and not team.halted:
            more = rows.minimize(weak, W[weak], widths[weak], tols[weak].min(), budget, team)
            _keep_better(result, weak, more)
            result.n_iter[weak] += more.n_iter
        return result

    def _first_guess(self, task: OneVsRest | Regression) -> Floats:
        """One block, standing in for all, saves several passes."""
        weights = self.blocks.block_weights
        question = Question(task._replace(C=task.C * weights.sum() / weights.max()), self.bias)
        guess = partial(linear_tasks.ask, question, BlockSums.rough_solution)
        return np.array(compute(self.blocks.map(guess, in_order=False)[weights.argmax()])[0])

    def solve_jointly(
        self, costs: Floats, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        raise ValueError(ONLY_L2)


def _pooled(sketches: list[tuple[int, Floats]]) -> Floats:
    """Evenly spaced quantiles of all that the sketches stand for; zeros if that is nothing."""
    values = np.concatenate([quantiles for _, quantiles in sketches])
    if not len(values):
        return np.zeros(SKETCH_SIZE)
    counts = np.concatenate([np.full(len(q), count / max(len(q), 1)) for count, q in sketches])
    order = values.argsort()
    ranks = counts[order].cumsum()
    return values[order[ranks.searchsorted(np.linspace(0, ranks[-1], SKETCH_SIZE))]]


def _keep_better(result: Result, lines: Ints, other: Result) -> None:
    better = other.gap <= result.gap[lines]
    places = lines[better]
    result.weights[places], result.gap[places] = other.weights[better], other.gap[better]
    result.converged[places] |= other.converged[better]


class BlockRows:
    """See `newton.RowSums`. Each method that needs the rows is one pass over the blocks."""

    def __init__(self, blocks: BlockSet, question: Question, iterative: bool) -> None:
        self.blocks, self.question, self.iterative = blocks, question, iterative
        self.anchors: list[Any] = [None] * len(blocks.block_weights)  # on the workers
        self.center: tuple[Floats, Floats, Mask] | None = None  # for the next pass to move them to
        self.ahead: tuple[Floats, Floats] | None = None  # a point not yet moved to, and its terms

    def minimize(
        self, lines: Ints, W: Floats, widths: Floats, tol: float, max_iter: int, team: Team
    ) -> Result:
        """Improve these problems' W and widths in place. The result's gaps are proven."""
        self.lines, self.ahead, own_width = lines, None, self.question.task.loss.width
        with one_blas_thread():
            team.follow("weights", lambda: (lines, W))
            result = newton.minimize(
                self, W, widths, own_width, 0.99 * tol, max_iter, team, self.iterative
            )

        def sums_of(precise: bool) -> certificate.Sums:
            live = np.arange(len(W))
            sums = self._total(BlockSums.proof, live, W=W, widths=widths, precise=precise)
            return certificate.Sums._make([*sums[:, :4].T, sums[:, 4:]])

        gap = certificate.prove(sums_of, W, tol)
        return result._replace(gap=gap, converged=certificate.meets(gap, tol))

    def _total(self, action: Any, live: Ints, **arguments: Any) -> Floats:
        question = self.question._replace(lines=self.lines[live])
        action = partial(action, **arguments)
        # Any anchors give a true duality gap, so a block may come back in another order.
        each = partial(self.blocks.map, in_order=False)
        if self.center is None:
            sums = total(each(partial(linear_tasks.ask, question, action), self.anchors))
        else:
            function = partial(linear_tasks.recenter_and_ask, question, self.center, action)
            pairs = each(function, self.anchors)
            sums, *self.anchors = persist(total([p[0] for p in pairs]), *(p[1] for p in pairs))
            self.center = None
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
