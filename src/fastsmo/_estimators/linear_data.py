"""The training set of a linear model, behind an interface that a Dask array can offer too."""

import copy
from typing import Any, Protocol, Self

import numpy as np

from fastsmo._data.layout import RowSpan, lay_out
from fastsmo._estimators import inputs
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression, joint_problem
from fastsmo._solvers.linear import driver
from fastsmo._solvers.linear.problem import JointProblem, LinearOptions, Problems, Result, Start
from fastsmo._types import Data, Floats, Ints

Task = OneVsRest | Regression


class TrainingSet(Protocol):
    """Validated rows, targets and weights, which serve any number of solves with any C."""

    n_rows: int
    n_columns: int
    feature_names: Any  # None if X had none
    classes: Any  # None for regression
    class_totals: Floats  # of the sample weights

    def solve(
        self, task: Task, penalty: str, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        """The result's gaps are those that `certificate` proves."""

    def solve_jointly(
        self, costs: Floats, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        """Crammer and Singer's problem, over the classes with a positive cost and weight."""


def read_training_set(
    estimator: Any, X: Data, y: Data, sample_weight: Data, bias: float, labelled: bool, team: Team
) -> TrainingSet:
    if inputs.is_dask(X):
        from fastsmo._dask.linear import LinearBlockSet
        from fastsmo._dask.linear_tasks import sizes
        from fastsmo._estimators.dask_data import read_blocks

        inputs.require_y(estimator, y)
        blocks = read_blocks(estimator, X, y, sample_weight, labelled, sizes)
        names = getattr(estimator, "feature_names_in_", None)
        return LinearBlockSet(blocks, estimator.n_features_in_, names, bias)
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
        matrix = inputs.read_training_matrix(estimator, X, team)
        matrix.bias = bias
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.matrix, self.columns = lay_out(matrix, team)
        self.span = RowSpan(self.matrix)
        self.feature_names = getattr(estimator, "feature_names_in_", None)
        self.weights = inputs.read_weights(sample_weight, self.n_rows)
        self._read_y(estimator, y, labelled)

    def _read_y(self, estimator: Any, y: Data, labelled: bool) -> None:
        self.y: Any
        self.class_totals: Floats
        if labelled:
            self.classes, self.y = inputs.read_labels(estimator, y, self.n_rows)
            self.class_totals = inputs.total_by(self.y, self.weights)
        else:
            self.classes, self.y = None, inputs.read_targets(estimator, y, self.n_rows)
            self.class_totals = np.empty(0)

    def with_y(self, estimator: Any, y: Data) -> Self:
        """The same rows and weights, shared, with another target."""
        other = copy.copy(self)
        other._read_y(estimator, y, self.classes is not None)
        return other

    def original_columns(self) -> Ints:
        """Where each of the matrix's columns was in X."""
        return np.arange(self.n_columns) if self.columns is None else self.columns

    def problems(self, task: Task, penalty: str) -> Problems:
        return task.problems(self.y, self.weights)._replace(l1=penalty == "l1")

    def solve(
        self, task: Task, penalty: str, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        return self.solve_batch(self.problems(task, penalty), start, options, team)

    def solve_jointly(
        self, costs: Floats, start: Start | None, options: LinearOptions, team: Team
    ) -> Result:
        problem = joint_problem(self.y, self.weights, costs * (self.class_totals > 0))
        return self.solve_batch(problem, start, options, team)

    def solve_batch(
        self,
        problems: Problems | JointProblem,
        start: Start | None,
        options: LinearOptions,
        team: Team,
    ) -> Result:
        """Weights come and go with a value for every column of X."""
        if start and self.columns is not None:
            used = np.append(self.columns, self.n_columns)
            W = start.weights.reshape(-1, self.n_columns + 1).take(used, axis=1)
            start = Start(W.reshape(len(start.weights), -1), start.alpha)
        result = driver.solve(self.matrix, problems, start, options, team, self.span)
        return result._replace(weights=self.on_all_columns(result.weights))

    def on_all_columns(self, W: Floats) -> Floats:
        """Weights for the matrix as weights for X."""
        if self.columns is None:
            return W
        used = np.append(self.columns, self.n_columns)
        full = np.zeros((W.size // len(used), self.n_columns + 1))
        for wide, line in zip(full, W.reshape(-1, len(used)), strict=True):
            wide[used] = line
        return full.reshape(len(W), -1)
