"""SGDSVC."""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.linear import NEVER
from fastsmo._estimators.linear_base import LinearClassifier
from fastsmo._estimators.progress import offer_models
from fastsmo._parallel.team import Team
from fastsmo._solvers.sgd.passes import Outcome, make_passes
from fastsmo._solvers.sgd.stochastic import Batch, Stream, make_batch
from fastsmo._types import Data, Floats, Mask
from fastsmo._warn import warn


def _public_intercepts(state: dict[str, Any]) -> Floats:
    """The stream's intercepts, but for those that keep a class without weight from winning."""
    intercepts, absent = Stream.intercepts(state), state["class_costs"] == 0
    if absent.all() or not absent.any():
        return intercepts
    if len(absent) == 2:
        return np.array([NEVER if absent[1] else -NEVER])
    return np.where(absent, NEVER, intercepts)


@public
@with_shared_entries
class SGDSVC(LinearClassifier):
    """A linear SVM trained by stochastic subgradient steps, in memory or on a stream.

    It minimises the mean of weight * hinge loss over the rows that have weight, plus
    ``alpha * |w|^2 / 2``. The intercept is not penalised. With more than two classes, each is set
    against the rest. A class that has had no weight is never predicted.

    Parameters
    ----------
    alpha : float, default=1e-4
        The weight of the penalty; it plays the part of 1 / (C * n_samples).
    learning_rate : 'auto' or float, default='auto'
        A float is a constant step size. 'auto' starts from the size of the rows and decays,
        and gives a row of large weight several steps.
    average : bool, default=True
        Whether the model is the average of the steps, later ones counting more, or the last.
    shuffle : bool, default=True
        Whether to visit the rows of each pass or batch in random order.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most passes, and iterations of the exact solver, that `fit` makes.
    tol : float or None, default=3e-3
        `fit` takes steps until a pass changes the objective by less than this share of it, and a
        duality gap proves each class's objective within a share ``sqrt(tol)`` of its optimum.
        Where steps cannot close that gap, LinearSVC's exact solver finishes. There is no such
        proof with ``alpha=0`` or a float `learning_rate`. None makes exactly `max_iter` passes.
    random_state : int or RandomState, default=None
        Seeds the shuffling. None gives a fixed order.
    {class_weight}
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    n_iter_ : int
        The passes and iterations that the last call made.
    t_ : int
        The steps taken so far.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from fastsmo import SGDSVC
    >>> model = SGDSVC()
    >>> for X, y in [([[-2], [2]], [0, 1]), ([[3], [-1]], [1, 0])]:
    ...     model = model.partial_fit(X, y, classes=[0, 1])
    >>> model.predict([[5]]).tolist()
    [1]
    """

    _rules: ClassVar = {
        "alpha": rules.NOT_NEGATIVE,
        "learning_rate": rules.either(rules.one_of("auto"), rules.POSITIVE),
        "average": rules.BOOLEAN,
        "shuffle": rules.BOOLEAN,
        "fit_intercept": rules.BOOLEAN,
        "max_iter": rules.integer(1),
        "tol": rules.either(rules.NONE, rules.POSITIVE),
        "class_weight": rules.CLASS_WEIGHT,
        "random_state": rules.RANDOM_STATE,
    } | rules.RUNNING
    _state: dict[str, Any]

    def __init__(
        self,
        *,
        alpha: float = 1e-4,
        learning_rate: str | float = "auto",
        average: bool = True,
        shuffle: bool = True,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 3e-3,
        class_weight: Any = None,
        verbose: bool | int = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.average = average
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Make passes over the rows until the objective is near its optimum.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        with self._undoing() as undo, self._fitting(X, y, sample_weight) as team:
            matrix = inputs.read_training_matrix(self, X, team)
            classes, labels = inputs.read_labels(self, y, matrix.n_rows)
            inputs.require_two_classes(classes)
            weights = inputs.read_weights(sample_weight, matrix.n_rows)
            totals = inputs.total_by(labels, weights)
            factors = inputs.weigh_classes(self.class_weight, classes, totals)
            inputs.require_two_weighted_classes(factors * totals)
            resume = (
                self.warm_start
                and self.__sklearn_is_fitted__()
                and np.array_equal(classes, self.classes_)
                and self._state["n_columns"] == matrix.n_columns
            )
            self.classes_ = classes
            stream = self._open_stream(matrix.n_columns, resume, team, undo)
            stream.state["class_costs"] = np.zeros(len(classes))  # only these rows count
            batch = self._batch(matrix, labels, weights * factors[labels])
            wanted = (factors * totals > 0)[len(classes) == 2 :]
            offer_models(self, team, SGDSVC._publish_copy)
            team.follow("state", lambda: stream)
            outcome = make_passes(stream, batch, wanted, self.tol, self.max_iter)
            self._publish(stream, outcome.n_iter)
            self.coef_ = Stream.coef(self._state)
            if not (outcome.converged or team.halted):
                warn(self._why_unfinished(outcome), ConvergenceWarning)
        return self

    def _why_unfinished(self, outcome: Outcome) -> str:
        if math.isnan(outcome.gap):
            what = "was still changing"
        else:
            what = f"may be far from the optimum (up to {1 + outcome.gap:.3g} times its objective)"
        if outcome.n_iter < self.max_iter:
            return f"SGDSVC {what} and could get no nearer. Raise alpha, or scale the features."
        return (
            f"SGDSVC {what} after max_iter={self.max_iter} passes. Raise max_iter or tol, or "
            "scale the features."
        )

    @with_callbacks
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Make one pass over a batch. A batch that raises leaves the model as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            Every label that the stream will hold. Needed on the first call only.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        with self._undoing() as undo, self._fitting(X, y, sample_weight) as team:
            resume = self.__sklearn_is_fitted__()
            self._declare_classes(classes, resume)
            matrix = inputs.read_training_matrix(self, X, team, reset=not resume)
            seen, labels = inputs.read_labels(self, y, matrix.n_rows)
            if unknown := set(seen.tolist()) - set(self.classes_.tolist()):
                raise ValueError(f"y holds labels that are not among `classes`: {sorted(unknown)}.")
            labels = self.classes_.searchsorted(seen).astype(np.int32)[labels]
            cost = inputs.read_weights(sample_weight, matrix.n_rows, may_all_vanish=True)
            if isinstance(self.class_weight, str):
                raise ValueError(
                    "class_weight='balanced' needs all the labels, which partial_fit never has. "
                    "Pass a dict, for instance from compute_class_weight on a sample."
                )
            factors = inputs.weigh_classes(self.class_weight, self.classes_, np.empty(0))
            stream = self._open_stream(matrix.n_columns, resume, team, undo)
            stream.feed(self._batch(matrix, labels, cost * factors[labels]))
            self._publish(stream, 1)
        return self

    def _declare_classes(self, classes: Data, resume: bool) -> None:
        if not resume:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self.classes_ = inputs.read_labels(self, classes, len(classes))[0]
            inputs.require_two_classes(self.classes_)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on the first call: {self.classes_!r}."
            )

    @cached_property
    def coef_(self) -> Any:  # type: ignore[override]
        # Built when it is read, so that a small batch does not pay for every column.
        return Stream.coef(self._state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_state" in state and "class_costs" not in self._state:  # as in 0.1.0's pickles
            steps, cost = self._state["seen"][:2].tolist()
            self._state = self._state | {
                "squared_costs": cost**2 / max(steps, 1),
                "class_costs": np.ones(len(self.classes_)),
            }

    @staticmethod
    @contextmanager
    def _undoing() -> Iterator[ExitStack]:
        """A stack of callbacks that run only on failure."""
        with ExitStack() as undo:
            yield undo
            undo.pop_all()

    def _batch(self, matrix: Any, labels: Any, cost: Floats) -> Batch:
        return make_batch(matrix, labels, cost, split=self.learning_rate == "auto")

    def _open_stream(self, n_columns: int, resume: bool, team: Team, undo: ExitStack) -> Stream:
        if resume:
            state = Stream.fork(self._state)
            assigned: Mask = np.asarray(self.intercept_) != _public_intercepts(state)
            if assigned.any() or (
                "coef_" in vars(self) and not np.array_equal(self._dense_coef(), Stream.coef(state))
            ):
                W = self._weights()
                never = np.abs(W[:, -1]) > -NEVER / 2
                intercepts = np.where(never, Stream.intercepts(state), W[:, -1])
                Stream.move_to(state, W[:, :-1], intercepts)
                state["class_costs"] = state["class_costs"] + assigned  # these classes now count
        else:
            state = Stream.new_state(len(self.classes_), n_columns, rules.seed(self.random_state))
        rate = None if self.learning_rate == "auto" else float(self.learning_rate)
        options = self.average, self.shuffle, self.fit_intercept
        return Stream(state, self.alpha, rate, *options, team, undo)

    def _publish(self, stream: Stream, n_iter: int) -> None:
        self.__dict__.pop("coef_", None)
        self._state = stream.state
        self.intercept_ = _public_intercepts(stream.state)
        self.n_iter_, self.t_ = n_iter, stream.steps

    def _publish_copy(self, stream: Stream) -> None:
        self._publish(stream, 0)
        self._state = copy.deepcopy(stream.state)
