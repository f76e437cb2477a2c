"""The training set of a linear model, behind an interface that a Dask array can offer too."""

from typing import Any, Protocol

import numpy as np

from fastsmo._estimators import inputs
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear import crammer_singer, driver, l1
from fastsmo._solvers.linear.driver import LinearOptions
from fastsmo._solvers.linear.problem import Result, Start
from fastsmo._types import Data, Floats, Ints


class TrainingSet(Protocol):
    n_rows: int
    n_columns: int
    classes: Any  # None for regression
    class_totals: Floats  # of the sample weights

    def solve(
        self,
        task: OneVsRest | Regression,
        penalty: str,
        start: Start | None,
        options: LinearOptions,
    ) -> Result: ...

    def solve_jointly(self, costs: Floats, start: Start | None, options: LinearOptions) -> Result:
        """Crammer and Singer's problem, over the classes with a positive cost and weight."""


def read_training_set(
    estimator: Any, X: Data, y: Data, sample_weight: Data, bias: float, labelled: bool, team: Team
) -> TrainingSet:
    if inputs.is_dask(X):
        from fastsmo._dask.linear import LinearBlockSet
        from fastsmo._estimators.dask_data import read_blocks

        inputs.require_y(estimator, y)
        blocks = read_blocks(estimator, X, y, sample_weight, labelled)
        return LinearBlockSet(blocks, estimator.n_features_in_, bias, team)
    return LocalSet(estimator, X, y, sample_weight, bias, labelled, team)


class LocalSet:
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
        self.team = team
        self.matrix = inputs.read_training_matrix(estimator, X, team)
        self.matrix.bias = bias
        self.n_rows, self.n_columns = self.matrix.n_rows, self.matrix.n_columns
        self.y: Any
        if labelled:
            self.classes, self.y = inputs.read_labels(estimator, y, self.n_rows)
        else:
            self.classes, self.y = None, inputs.read_targets(estimator, y, self.n_rows)
        self.weights = inputs.read_weights(sample_weight, self.n_rows)
        self.class_totals: Floats = (
            inputs.total_by(self.y, self.weights) if labelled else np.empty(0)
        )

    def solve(
        self,
        task: OneVsRest | Regression,
        penalty: str,
        start: Start | None,
        options: LinearOptions,
    ) -> Result:
        solver = l1.solve if penalty == "l1" else driver.solve
        return solver(self.matrix, task.problems(self.y, self.weights), start, options, self.team)

    def solve_jointly(self, costs: Floats, start: Start | None, options: LinearOptions) -> Result:
        present = costs * self.class_totals > 0
        labels: Ints = np.maximum(present.cumsum() - 1, 0)[self.y]
        cost = self.weights * costs[self.y]
        return crammer_singer.solve(
            self.matrix, labels, int(present.sum()), cost, start, options, self.team
        )
