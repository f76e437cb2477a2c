"""What runs on the workers: the in-memory sums, over one block of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._dask.training_set import Block
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import certificate, driver
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import LinearOptions
from fastsmo._types import Floats, Ints, Mask

SKETCH_SIZE = 129
STEP_GRID = np.concatenate([[0], 4.0 ** np.arange(-12, -4), 2.0 ** np.arange(-8, 2.1, 0.5)])


class Sizes(NamedTuple):
    """Of one block's values."""

    squares: float  # the sum of the rows' squared norms
    longest: float  # and the largest of them
    weights: tuple[int, Floats]  # each a `sketch`
    targets: tuple[int, Floats]


def sizes(block: Block) -> Sizes:
    squares, targets = block.matrix.moments(Team())[1], np.abs(block.y) * (block.weights > 0)
    return Sizes(squares.sum(), squares.max(), sketch(block.weights), sketch(targets))


def sketch(values: Floats) -> tuple[int, Floats]:
    """How many of the values are positive, and evenly spaced quantiles of those."""
    values = np.sort(values[values > 0])
    places = np.linspace(0, len(values) - 1, min(len(values), SKETCH_SIZE)).astype(np.int64)
    return len(values), values[places].astype(np.float64)


class Question(NamedTuple):
    """Which of a task's problems a pass is about."""

    task: OneVsRest | Regression
    bias: float
    caps: Floats | None = None  # the whole set's, in place of the block's own
    lines: Ints | slice = slice(None)


def ask(
    question: Question,
    action: Callable[[BlockSums], Floats],
    block: Block,
    anchors: Floats | None = None,
) -> Floats:
    return action(BlockSums(question, block, anchors))


def recenter_and_ask(
    question: Question,
    center: tuple[Floats, Floats, Mask],
    action: Callable[[BlockSums], Floats],
    block: Block,
    anchors: Floats | None,
) -> tuple[Floats, Floats]:
    """The answer, and the new anchors: the dual point at `center`'s weights and widths, for the
    problems that its mask chooses."""
    W, widths, chosen = center
    lines = np.asarray(question.lines)[chosen]
    moved = BlockSums(question._replace(lines=lines), block, anchors)
    n_problems = len(np.asarray(question.caps))
    anchors = np.zeros((n_problems, len(block.weights))) if anchors is None else anchors.copy()
    anchors[lines] = moved.multipliers(W[chosen], widths[chosen])
    return ask(question, action, block, anchors), anchors


class BlockSums:
    """Results have a line per problem. The anchors are the centers of the rows' bands."""

    def __init__(self, question: Question, block: Block, anchors: Floats | None) -> None:
        task, block.matrix.bias, caps, lines = question
        if isinstance(task, OneVsRest):
            task = task._replace(positive=task.positive[lines])
        problems = task.problems(block.y, block.weights)
        if caps is not None:
            problems = problems._replace(cap=caps[lines])
        self.rows = LocalRows(block.matrix, problems, Team())
        self.live = np.arange(len(problems.target))
        if anchors is not None:
            self.rows.state.anchor_at(anchors[lines])

    def multipliers(self, W: Floats, widths: Floats) -> Floats:
        """The dual variables at W, over their costs."""
        self.rows.place(self.live, W)
        self.rows.state.advance(self.live, np.zeros(len(W)), widths)
        return self.rows.state.multiplier

    def proof(self, W: Floats, widths: Floats, precise: bool) -> Floats:
        """The certificate's sums, side by side."""
        rows = self.rows
        alpha = self.multipliers(W, widths) * rows.problems.cost
        sums = certificate.measure(rows.matrix, rows.problems, W, alpha, rows.team, precise)
        return np.column_stack(sums)

    def rough_solution(self) -> Floats:
        rows, options = self.rows, LinearOptions(0.01, 50)
        return driver.solve(rows.matrix, rows.problems, None, options, rows.team).weights

    def terms(self, W: Floats, widths: Floats, diagonal: bool) -> Floats:
        """Newton's terms, then the Hessian's diagonal or its upper triangle."""
        terms = self.rows.move(self.live, W, widths, None)
        if diagonal:
            second = self.rows.curvature(self.live)[0]
        else:
            second = self.rows.hessians(self.live)[:, *np.triu_indices(W.shape[1])]
        return np.column_stack([*terms, second])

    def slopes(self, W: Floats, D: Floats, widths: Floats) -> Floats:
        self.rows.place(self.live, W)
        slopes = self.rows.line(self.live, W, D, widths)
        return np.column_stack([slopes(np.full(len(W), step))[0] for step in STEP_GRID])

    def product(self, W: Floats, V: Floats, widths: Floats) -> Floats:
        self.multipliers(W, widths)
        return self.rows.product(self.rows.band_costs(self.live), V)
