"""What runs on the workers: the in-memory sums, over one block of rows."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear import driver
from fastsmo._solvers.linear.local_rows import LocalRows
from fastsmo._solvers.linear.problem import Problems
from fastsmo._types import Data, Floats

STEP_GRID = np.concatenate([[0], 4.0 ** np.arange(-12, -4), 2.0 ** np.arange(-8, 2.1, 0.5)])
Center = tuple[Floats, float]  # the weights and the width at which a band was recentered


class Summary(NamedTuple):
    weight: float
    least_weight: float
    target_size: float  # the weighted sum of |target|
    classes: Any
    class_totals: Floats


class Block:
    """Results have a line per problem."""

    def __init__(self, matrix: Matrix, problems: Problems, centers: list[list[Center]]) -> None:
        self.rows = LocalRows(matrix, problems, Team())
        self.live = np.arange(len(problems.target))
        # The bands' centers are per row, so rather than being kept they are worked out again.
        for line, history in zip(self.live[:, None], centers, strict=False):
            for w, width in history:
                self.rows.place(line, w[None])
                self.rows.recenter(line, np.zeros(1), np.array([width]), np.ones(1, bool))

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


class BlockReader(NamedTuple):
    estimator_class: type
    bias: float
    labelled: bool
    classes: Any = None

    def summarise(self, X: Data, y: Data, sample_weight: Data = None) -> Any:
        """Check a block. The result is a 1 x 1 array with its Summary, or None if it is empty."""
        result = np.empty((1, 1), object)
        if n := X.shape[0]:
            estimator = self.estimator_class()
            inputs.read_training_matrix(estimator, X, Team())
            given = inputs.read_raw_weights(sample_weight, n)
            weights = np.maximum(given, 0)
            if self.labelled:
                classes, labels = inputs.read_labels(estimator, y, n)
                sizes = weights.sum(), classes, inputs.total_by(labels, weights)
            else:
                sizes = (
                    (weights * abs(inputs.read_targets(estimator, y, n))).sum(),
                    None,
                    weights[:0],
                )
            result[0, 0] = Summary(weights.sum(), given.min(), *sizes)
        return result

    def apply(
        self,
        action: Callable[[Block], Floats],
        task: Any,
        centers: list[list[Center]],
        length: int,
        X: Data,
        y: Data,
        sample_weight: Data = None,
    ) -> Floats:
        if not X.shape[0]:
            return np.zeros((1, length))
        matrix = inputs.read_matrix(self.estimator_class(), X, reset=True)
        matrix.bias = self.bias
        # Arrays that come off the wire may be unaligned, which copying cures.
        action, centers = copy.deepcopy((action, centers))
        y = self.classes.searchsorted(y) if self.labelled else np.array(y, np.float64)
        weights = np.maximum(inputs.read_raw_weights(sample_weight, matrix.n_rows), 0)
        return action(Block(matrix, task.problems(y, weights), centers)).reshape(1, length)
