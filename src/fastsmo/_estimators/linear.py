"""LinearSVC, LinearSVR and l1_min_c."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask, public
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.linear_base import LinearClassifier, LinearEstimator
from fastsmo._estimators.linear_data import LocalSet, TrainingSet, read_training_set
from fastsmo._estimators.progress import begin_problem
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear.driver import LinearOptions, problems_per_batch
from fastsmo._solvers.linear.problem import Loss, Result, Start
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn

ONLY = np.zeros(1, np.intp)  # the outputs of a model that has one
NEVER = -1e30  # the score of a class that had no weight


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
    loss: str
    dual: bool | str
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    random_state: Any
    max_iter: int

    @property
    def _bias(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _check_combination(self, penalty: str) -> None:
        """The same combinations as in scikit-learn are allowed, so that code runs on both."""
        squared, auto = self.loss.startswith("squared"), self.dual == "auto"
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

    def _begin_path(self) -> None:
        self.warm_start = self.max_iter >= 1000  # a fit cut short depends on where it starts

    def _options(self) -> LinearOptions:
        dual = None if self.dual == "auto" else bool(self.dual)
        return LinearOptions(
            float(self.tol),
            int(self.max_iter),
            dual,
            rules.seed(self.random_state),
            self.warm_start,
        )

    def _start(self, present: Ints, data: TrainingSet) -> Start | None:
        """The last fit's weights for the `present` outputs, and its dual variables."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        W = self._weights(self._bias)
        n_outputs = 1 if data.classes is None or len(data.classes) == 2 else len(data.classes)
        fits = self._alpha is not None and self._alpha.shape == (len(present), data.n_rows)
        present = present if n_outputs > 1 else ONLY
        if W.shape != (n_outputs, data.n_columns + 1) or not np.abs(W[present]).max() < -NEVER / 2:
            return None
        return Start(W[present], self._alpha if fits else None)

    def _store(self, W: Floats, results: list[Result], team: Team) -> None:
        alphas = [result.alpha for result in results if result.alpha is not None]
        self._alpha: Floats | None = np.vstack(alphas) if alphas and self.warm_start else None
        self.coef_ = np.ascontiguousarray(W[:, :-1])
        self.intercept_ = W[:, -1] * self._bias if self.fit_intercept else 0.0
        self.n_iter_ = max(int(result.n_iter.max()) for result in results)
        self.dual_gap_ = max(0.0, *(float(result.gap.max()) for result in results))
        if team.halted or all(result.converged.all() for result in results):
            return
        if self.n_iter_ >= self.max_iter:
            advice = f"It used all of max_iter={self.max_iter}: raise that, or scale the features."
        else:
            advice = "float64 can resolve no more: raise tol, lower C, or scale the features."
        warn(
            f"{type(self).__name__} failed to converge: its duality gap is {self.dual_gap_:.1e} "
            f"of the objective, above tol={self.tol:g}. {advice}",
            ConvergenceWarning,
        )


@public
@with_shared_entries
class LinearSVC(LinearClassifier, OptimalLinear):
    """Linear support vector classification.

    Parameters
    ----------
    penalty : {'l2', 'l1'}, default='l2'
        'l1' gives sparse coefficients, and needs the squared hinge.
    loss : {'squared_hinge', 'hinge'}, default='squared_hinge'
    multi_class : {'ovr', 'crammer_singer'}, default='ovr'
        'crammer_singer' fits all classes jointly, and ignores `penalty`, `loss` and `dual`.
    {linear}
    {class_weight}
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,); 0.0 without `fit_intercept`
    {linear_attributes}

    Examples
    --------
    >>> from fastsmo import LinearSVC
    >>> LinearSVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = OptimalLinear._rules | {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "multi_class": rules.one_of("ovr", "crammer_singer"),
        "class_weight": rules.CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        with self._fitting(X, y, sample_weight) as team:
            if self.multi_class == "ovr":
                self._check_combination(self.penalty)
            data = read_training_set(self, X, y, sample_weight, self._bias, True, team)
            inputs.require_two_classes(data.classes)
            factors = inputs.weigh_classes(self.class_weight, data.classes, data.class_totals)
            inputs.require_two_weighted_classes(factors * data.class_totals)
            present = np.flatnonzero(factors * data.class_totals)
            k = len(data.classes)
            if self.multi_class == "ovr":
                results = self._fit_each(data, factors, present, team)
            else:
                start = self._start(present, data)
                if start and k == 2:
                    start = Start(np.vstack([-start.weights, start.weights]) / 2, start.alpha)
                results = [data.solve_jointly(self.C * factors, start, self._options())]
            W = np.concatenate([result.weights for result in results])
            self.classes_ = data.classes
            self._store(self._all_classes(W, present), results, team)
            if len(present) < k:  # a class without weight must never win
                absent = np.isin(np.arange(k), present, invert=True)
                self.intercept_ = np.where(absent, NEVER, self.intercept_)
        return self

    def _fit_each(
        self, data: TrainingSet, factors: Floats, present: Ints, team: Team
    ) -> list[Result]:
        loss, options = Loss(True, self.loss == "squared_hinge"), self._options()
        if is_binary := len(present) == 2:
            present = present[1:]
        start = self._start(present, data)
        size, results = problems_per_batch(data.n_rows, data.n_columns), []
        for begin in range(0, len(present), size):
            begin_problem(team, begin // size, -(-len(present) // size))
            task = OneVsRest(loss, present[begin : begin + size], self.C, factors, is_binary)
            part = start.subset(slice(begin, begin + size)) if start else None
            results.append(data.solve(task, self.penalty, part, options))
        return results

    def _all_classes(self, W: Floats, present: Ints) -> Floats:
        """Lay out the solved problems' weights as `coef_` has them."""
        if len(self.classes_) == 2:
            return W if len(W) == 1 else W[1:] - W[:1]
        if len(present) == len(self.classes_):
            return W
        full = np.zeros((len(self.classes_), W.shape[1]))
        full[present] = W if len(W) > 1 else np.vstack([-W, W])
        return full


@public
@with_shared_entries
class LinearSVR(RegressorMixin, OptimalLinear):
    """Linear support vector regression.

    Parameters
    ----------
    epsilon : float, default=0.0
        The error that costs nothing.
    loss : {'epsilon_insensitive', 'squared_epsilon_insensitive'}, default='epsilon_insensitive'
    {linear}
    {running}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,); 0.0 without `fit_intercept`
    {linear_attributes}

    Examples
    --------
    >>> from fastsmo import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [0, 1, 2]).predict([[3]]).round(2)
    array([3.])
    """

    _rules: ClassVar = OptimalLinear._rules | {
        "epsilon": rules.NOT_NEGATIVE,
        "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        with self._fitting(X, y, sample_weight) as team:
            self._check_combination("l2")
            data = read_training_set(self, X, y, sample_weight, self._bias, False, team)
            loss = Loss(False, self.loss.startswith("squared"), float(self.epsilon))
            task, start = Regression(loss, float(self.C)), self._start(ONLY, data)
            result = data.solve(task, "l2", start, self._options())
            self._store(result.weights, [result], team)
            self.coef_ = self.coef_[0]
        return self

    @lazy_on_dask
    def predict(self, X: Data) -> Floats:
        """Predict each row's target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._decide(X, lambda scores: scores[0])


@public
def l1_min_c(
    X: Data,
    y: Data,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the largest C at which an L1-penalised classifier's weights are all zero.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    loss : {'squared_hinge', 'log'}, default='squared_hinge'
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0

    Returns
    -------
    C : float

    Examples
    --------
    >>> from fastsmo import l1_min_c
    >>> l1_min_c([[-1], [1]], [0, 1])
    0.25
    """
    allowed = {
        "loss": rules.one_of("squared_hinge", "log"),
        "fit_intercept": rules.BOOLEAN,
        "intercept_scaling": rules.POSITIVE,
    }
    rules.check("l1_min_c", locals(), allowed)
    data = LocalSet(LinearSVC(), X, y, None, intercept_scaling * fit_intercept, True, Team())
    steepest = max(
        float(np.abs(data.matrix.combine(np.where(data.y == c, 1.0, -1.0)[None], data.team)).max())
        for c in range(len(data.classes))
    )
    if not steepest:
        raise ValueError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this data"
        )
    return (0.5 if loss == "squared_hinge" else 2.0) / steepest
