"""LinearSVC, LinearSVR and l1_min_c."""

from typing import Any, ClassVar, Self

import numpy as np
import sklearn.svm

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask, public
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.linear_base import LinearClassifier
from fastsmo._estimators.linear_data import LocalSet, Task, TrainingSet
from fastsmo._estimators.linear_fit import OptimalLinear
from fastsmo._estimators.scoring import Regressor
from fastsmo._parallel.team import Team
from fastsmo._problems.primals import OneVsRest, Regression
from fastsmo._solvers.linear.problem import Loss, Result, Start
from fastsmo._types import Data, Floats, Ints

NEVER = -1e30  # the score of a class that had no weight


@public
@with_shared_entries
class LinearSVC(LinearClassifier, OptimalLinear, sklearn.svm.LinearSVC):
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
    _labelled = True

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
        return self._fit(X, y, sample_weight)

    @property
    def _penalty(self) -> str:
        return self.penalty if self.multi_class == "ovr" else "l2"

    def _check_combination(self) -> None:
        if self.multi_class == "ovr":
            super()._check_combination()

    def _check_targets(self, data: TrainingSet) -> None:
        inputs.require_two_classes(data.classes)
        inputs.require_two_weighted_classes(self._weigh(data)[0] * data.class_totals)

    def _weigh(self, data: TrainingSet) -> tuple[Floats, Ints]:
        """The classes' weights, and the classes that are left with any."""
        factors = inputs.weigh_classes(self.class_weight, data.classes, data.class_totals)
        return factors, (factors * data.class_totals).nonzero()[0]

    def _tasks(self, data: TrainingSet, size: int) -> list[Task]:
        (factors, present), C = self._weigh(data), float(self.C)
        loss = Loss(True, self.loss == "squared_hinge" and self.multi_class == "ovr")
        if len(present) == 2:
            # Crammer and Singer's weights are then -w / 2 and w / 2, for the hinge's w at 2 C.
            C *= 1 if self.multi_class == "ovr" else 2
            return [OneVsRest(loss, present[1:], C, factors, True)]
        begins = range(0, len(present) * (self.multi_class == "ovr"), size)
        return [OneVsRest(loss, present[b : b + size], C, factors, False) for b in begins]

    def _solve_jointly(self, data: TrainingSet, start: Start | None, team: Team) -> Result:
        factors, present = self._weigh(data)
        return data.solve_jointly(self.C * factors, start, self._options(data, len(present)), team)

    def _last_weights(self, data: TrainingSet) -> Floats | None:
        W, present, k = self._weights(self._bias), self._weigh(data)[1], len(data.classes)
        if W.shape != (1 if k == 2 else k, data.n_columns + 1):
            return None
        W = W if k == 2 else W[present]
        if not np.abs(W[:, -1]).max() * self._bias < -NEVER / 2:
            return None
        if len(W) == 2:
            return (W[1:] - W[:1]) * (0.5 if self.multi_class == "ovr" else 1.0)
        return W if self.multi_class == "ovr" else W.reshape(1, -1)

    def _set_weights(self, data: TrainingSet, W: Floats) -> None:
        self.classes_, k = data.classes, len(data.classes)
        W = W.reshape(-1, data.n_columns + 1)
        if k == 2 or len(W) == k:
            super()._set_weights(data, W)
            return
        present, full = self._weigh(data)[1], np.zeros((k, W.shape[1]))
        share = 1.0 if self.multi_class == "ovr" else 0.5
        full[present] = W if len(W) > 1 else share * np.vstack([-W, W])
        super()._set_weights(data, full)
        # A class without weight must never win.
        self.intercept_ = np.where(np.isin(np.arange(k), present), self.intercept_, NEVER)


@public
@with_shared_entries
class LinearSVR(Regressor, OptimalLinear, sklearn.svm.LinearSVR):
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
    _labelled = False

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
        return self._fit(X, y, sample_weight)

    def _tasks(self, data: TrainingSet, size: int) -> list[Task]:
        loss = Loss(False, self.loss.startswith("squared"), float(self.epsilon))
        return [Regression(loss, float(self.C), bool(self.fit_intercept))]

    def _last_weights(self, data: TrainingSet) -> Floats | None:
        W = self._weights(self._bias)
        return W if W.shape == (1, data.n_columns + 1) else None

    def _set_weights(self, data: TrainingSet, W: Floats) -> None:
        super()._set_weights(data, W)
        self.coef_ = self.coef_[0]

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
        float(np.abs(data.matrix.combine(np.where(data.y == c, 1.0, -1.0)[None], Team())).max())
        for c in range(len(data.classes))
    )
    if not steepest:
        raise ValueError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this data"
        )
    return (0.5 if loss == "squared_hinge" else 2.0) / steepest
