"""What runs on the workers: the in-memory sums, over one block of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmo._dask.training_set import Block
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import driver
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._types import Floats, Ints, Mask

STEP_GRID = np.concatenate([[0], 4.0 ** np.arange(-12, -4), 2.0 ** np.arange(-8, 2.1, 0.5)])


class Question(NamedTuple):
    """Which problems a pass is about."""

    task: OneVsRest | Regression
    bias: float
    lines: Ints | None = None  # theirs among the anchors


def sizes(block: Block) -> Floats:
    """The sum of the rows' squared norms, and the weighted sum of |y|."""
    return np.array([block.matrix.moments(Team())[1].sum(), (block.weights * abs(block.y)).sum()])


def ask(
    question: Question,
    action: Callable[["BlockSums"], Floats],
    block: Block,
    anchors: Floats | None = None,
) -> Floats:
    return action(BlockSums(question, block, anchors))


def recenter_and_ask(
    question: Question,
    center: tuple[Floats, Floats, Mask],
    action: Callable[["BlockSums"], Floats],
    block: Block,
    anchors: Floats | None,
) -> tuple[Floats, Floats]:
    """The answer, and the new anchors. `center` holds the arguments of `anchors_at`."""
    anchors = BlockSums(question, block, anchors).anchors_at(*center)
    return ask(question._replace(lines=np.arange(len(anchors))), action, block, anchors), anchors


class BlockSums:
    """Results have a line per problem. The anchors are the centers of the rows' bands."""

    def __init__(self, question: Question, block: Block, anchors: Floats | None) -> None:
        block.matrix.bias = question.bias
        problems = question.task.problems(block.y, block.weights)
        self.rows = LocalRows(block.matrix, problems, Team())
        self.live = np.arange(len(problems.target))
        self.anchors = 0.0 if anchors is None else anchors[question.lines]
        if anchors is not None:
            self.rows.state.anchor_at(anchors[question.lines])

    def anchors_at(self, W: Floats, widths: Floats, chosen: Mask) -> Floats:
        """The anchors, with the chosen problems' moved to their dual point at W."""
        self.rows.place(self.live, W)
        self.rows.state.advance(self.live, np.zeros(len(W)), widths)
        return np.where(chosen[:, None], self.rows.state.multiplier, self.anchors)

    def rough_solution(self) -> Floats:
        rows, options = self.rows, driver.LinearOptions(0.01, 50)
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
        self.rows.place(self.live, W)
        self.rows.state.advance(self.live, np.zeros(len(W)), widths)
        return self.rows.product(self.rows.band_costs(self.live), V)
