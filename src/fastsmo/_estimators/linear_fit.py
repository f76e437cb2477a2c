"""What LinearSVC and LinearSVR share: a fit is prepare, solve, publish.

The state between solves is a `Result`, with a line for each problem that `_tasks` lists. A path
over C is a loop over `_solve`, and `_solve_many` takes many targets through the same passes.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastsmo import _tuning as tuning
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.linear_advice import advice
from fastsmo._estimators.linear_base import LinearEstimator
from fastsmo._estimators.linear_data import LocalSet, Task, TrainingSet, read_training_set
from fastsmo._parallel.schedule import in_order
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.driver import problems_per_batch, weights_so_far
from fastsmo._solvers.linear.problem import LinearOptions, Result, Start, joined, stacked
from fastsmo._types import Data, Floats
from fastsmo._warn import warn


class OptimalLinear(LinearEstimator):
    """A linear model that is fitted to a certified optimum."""

    _rules: ClassVar = {
        "dual": rules.either(rules.BOOLEAN, rules.one_of("auto")),
        "tol": rules.POSITIVE,
        "C": rules.POSITIVE,
        "fit_intercept": rules.BOOLEAN,
        "intercept_scaling": rules.POSITIVE,
        "random_state": rules.RANDOM_STATE,
        "max_iter": rules.integer(0),
    } | rules.RUNNING
    _labelled: ClassVar[bool]
    loss: str
    dual: bool | str
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    random_state: Any
    max_iter: int

    # What the two models differ in.

    @property
    def _penalty(self) -> str:
        return "l2"

    def _check_targets(self, data: TrainingSet) -> None:
        """Raise if no model can be fitted to these."""

    def _tasks(self, data: TrainingSet, size: int) -> list[Task]:
        """The problems to solve, at most `size` to a task. None, if they are solved jointly."""
        raise NotImplementedError

    def _solve_jointly(self, data: TrainingSet, start: Start | None, team: Team) -> Result:
        raise NotImplementedError

    def _last_weights(self, data: TrainingSet) -> Floats | None:
        """The fitted model as a `Result`'s weights, if it suits the data."""
        raise NotImplementedError

    def _set_weights(self, data: TrainingSet, W: Floats) -> None:
        self.coef_ = np.array(W[:, :-1])
        self.intercept_ = W[:, -1] * self._bias if self.fit_intercept else 0.0

    # The three steps.

    def _prepare(self, X: Data, y: Data, sample_weight: Data, team: Team) -> TrainingSet:
        self._check_combination()
        data = read_training_set(self, X, y, sample_weight, self._bias, self._labelled, team)
        self._check_targets(data)
        return data

    def _solve(self, data: TrainingSet, start: Result | Start | None, team: Team) -> Result:
        start = start and Start(start.weights, start.alpha)
        size = problems_per_batch(data.n_rows, data.n_columns)
        seen: dict[int, Floats] = {}  # each line's latest weights, if a watcher asks for them

        def so_far(first: int) -> Result | None:
            if (latest := weights_so_far(team)) is None:
                return None
            seen.update(zip(np.add(latest[0], first).tolist(), latest[1], strict=True))
            k, zeros = len(self._tasks(data, 1)) or 1, np.zeros(latest[1].shape[1])
            W = np.array([seen.get(line, zeros) for line in range(k)])
            W = data.on_all_columns(W) if isinstance(data, LocalSet) else W
            return Result(W, np.full(k, np.inf), np.zeros(k, np.int64), np.ones(k, bool))

        team.follow("state", partial(so_far, 0))
        if not (tasks := self._tasks(data, size)):
            return self._solve_jointly(data, start, team)
        options = self._options(data, size * len(tasks))

        def solve(place: int, team: Team) -> Result:
            team.follow("state", partial(so_far, place * size))
            part = start and start.subset(slice(place * size, (place + 1) * size))
            return data.solve(tasks[place], self._penalty, part, options, team)

        return joined(in_order(team, solve, range(len(tasks))))

    def _publish(self, data: TrainingSet, state: Result, team: Team) -> None:
        self.n_features_in_ = data.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if data.feature_names is not None:
            self.feature_names_in_ = data.feature_names
        self._set_weights(data, state.weights)
        self._alpha = state.alpha if self.warm_start else None
        self._methods = state.methods
        self.n_iter_, self.dual_gap_ = int(state.n_iter.max()), max(0.0, float(state.gap.max()))
        if not (team.halted or state.converged.all()):
            warn(
                f"{type(self).__name__} failed to converge: its duality gap is "
                f"{self.dual_gap_:.1e} of the objective, above tol={self.tol:g}. "
                + advice(self, data),
                ConvergenceWarning,
            )

    # Many targets on the same rows.

    def _with_target(self, data: LocalSet, y: Data) -> LocalSet:
        """What `_prepare` would give for another y, without reading X again."""
        other = data.with_y(self, y)
        self._check_targets(other)
        return other

    def _solve_many(self, sets: Sequence[LocalSet], team: Team) -> list[Result]:
        """A state for each of the sets that `_with_target` made from one."""
        size = problems_per_batch(sets[0].n_rows, sets[0].n_columns)
        tasks = [self._tasks(data, 1) for data in sets]
        if not all(tasks):
            return [self._solve(data, None, team) for data in sets]
        lines = [(data, task) for data, own in zip(sets, tasks, strict=True) for task in own]
        options = self._options(sets[0], len(lines))

        def solve(begin: int, team: Team) -> Result:
            batch = [
                data.problems(task, self._penalty) for data, task in lines[begin : begin + size]
            ]
            return sets[0].solve_batch(stacked(batch), None, options, team)

        results = in_order(team, solve, range(0, len(lines), size))
        result, ends = joined(results), np.cumsum([len(own) for own in tasks])
        return [
            result.subset(slice(end - len(own), end)) for own, end in zip(tasks, ends, strict=True)
        ]

    # Parameters.

    @property
    def _bias(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _check_combination(self) -> None:
        """The same combinations as in scikit-learn are allowed, so that code runs on both."""
        squared, auto, penalty = self.loss.startswith("squared"), self.dual == "auto", self._penalty
        if penalty == "l1" and not squared:
            reason = "The L1 penalty needs the squared hinge"
        elif penalty == "l1" and not auto and self.dual:
            reason = "The L1 penalty needs dual=False or 'auto'"
        elif not squared and not self.dual:
            reason = "This loss needs dual=True or 'auto'"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: {reason}. Parameters: penalty={penalty!r}, "
            f"loss={self.loss!r}, dual={self.dual!r}"
        )

    @property
    def _may_resume(self) -> bool:
        return self.max_iter >= 1000  # a fit cut short depends on where it starts

    def _options(self, data: TrainingSet, n_problems: int) -> LinearOptions:
        return LinearOptions(
            float(self.tol),
            int(self.max_iter),
            None if self.dual == "auto" else bool(self.dual),
            rules.seed(self.random_state),
            self.warm_start or n_problems * data.n_rows <= tuning.LINEAR_BATCH_VALUES,
        )

    def _last_state(self, data: TrainingSet) -> Start | None:
        """Where `warm_start` begins. The data may have changed in any way."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        W, alpha = self._last_weights(data), getattr(self, "_alpha", None)
        if W is None or not np.abs(W).max() < 1e150:
            return None
        n_outputs = W.size // (data.n_columns + 1)
        if alpha is None or alpha.size != n_outputs * data.n_rows:
            return Start(W)
        return Start(W, alpha.reshape(len(W), -1))
