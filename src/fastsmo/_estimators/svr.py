"""The kernel models with a single output: SVR, NuSVR and OneClassSVM."""

from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask, public
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.kernel_base import Fitted, KernelEstimator
from fastsmo._estimators.kernel_data import AFRESH, Reader
from fastsmo._estimators.scoring import Regressor
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._problems.regression import Tube, regress
from fastsmo._solvers.dual.driver import solve_dual
from fastsmo._solvers.dual.problem import DualState, Unbounded
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn


class WeightedSet(NamedTuple):
    """A validated training set, which serves any C, epsilon or nu."""

    X: Data  # as it was given
    matrix: Matrix
    K: KernelMatrix
    rows: Ints  # that have weight
    weights: Floats  # theirs,
    y: Floats  # and their targets, if there are any


class SingleOutput(KernelEstimator):
    def _last_state(self, data: WeightedSet) -> DualState | None:
        """For a warm start: the fitted coefficients of the same rows."""
        if not self._can_warm_start(n_rows := data.matrix.n_rows):
            return None
        return DualState(inputs.total_by(self.support_, self._dual_coef_[0], n_rows)[data.rows])

    def _publish(self, data: WeightedSet, state: DualState, team: Team) -> None:
        used = state.coef.nonzero()[0]
        self.n_iter_ = state.n_iter
        fitted = Fitted(
            data.rows[used],
            np.array([len(used)]),
            state.coef[None, used],
            np.array([duals.intercept(state)]),
            state.gap,
            {state.status},
            state.methods,
            {} if state.weights is None else {0: state.weights},
        )
        self._store(data.X, data.matrix, data.K, fitted, team)

    def _values(self, X: Data) -> Floats:
        return self._decide(X, lambda values: values[:, 0])


class KernelRegressor(Regressor, SingleOutput, metaclass=ABCMeta):
    C: float

    @abstractmethod
    def _tube(self) -> Tube: ...

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        if not inputs.is_dask(X):
            return self._fit(X, y, sample_weight)
        from fastsmo._estimators.dask_kernels import fit_regressor

        with self._fitting(X, y, sample_weight) as team:
            fit_regressor(self, X, y, sample_weight, team)
        return self

    def _prepare(
        self, X: Data, y: Data, sample_weight: Data, team: Team, reader: Reader = AFRESH
    ) -> WeightedSet:
        matrix = reader.read(self, X, team)
        targets = inputs.read_targets(self, y, matrix.n_rows)
        weights = inputs.read_weights(sample_weight, matrix.n_rows)
        K = reader.build(self, matrix, weights, team)
        K = self._stored(K, K.kept, self.C * weights.max(), team)  # most rows will be needed
        return WeightedSet(X, matrix, K, K.kept, weights[K.kept], targets[K.kept])

    def _solve(self, data: WeightedSet, start: DualState | None, team: Team) -> DualState:
        bounds = float(self.C) * data.weights
        try:
            with data.K.on(team) as K:
                return regress(K, data.rows, data.y, bounds, self._tube(), start, self._options())
        except Unbounded:
            raise ValueError(
                "No function of this kernel stays within epsilon of every target (the data "
                "are not separable from the tube's outside), so C=inf has no solution. Use "
                "a finite C or a larger epsilon."
            ) from None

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
        return self._values(X)


@public
@with_shared_entries
class SVR(KernelRegressor, sklearn.svm.SVR):
    """Epsilon-support vector regression.

    Parameters
    ----------
    C : float, default=1.0
        The price of each unit of error beyond `epsilon`. ``inf`` allows none.
    epsilon : float, default=0.1
        The error that costs nothing.
    {kernel}
    {running}

    Attributes
    ----------
    {kernel_attributes}

    Examples
    --------
    >>> from fastsmo import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [2]], [0, 2]).predict([[1]]).round(3)
    array([1.])
    """

    _rules: ClassVar = KernelEstimator._rules | {
        "C": rules.number(0, ends="(]"),
        "epsilon": rules.NOT_NEGATIVE,
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def _tube(self) -> Tube:
        return Tube(epsilon=float(self.epsilon))


@public
@with_shared_entries
class NuSVR(KernelRegressor, sklearn.svm.NuSVR):
    """Nu-support vector regression, which finds the width of the tube itself.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: at most this share of the weight lies outside the tube.
    C : float, default=1.0
        The price of each unit of error outside the tube. It must be finite.
    {kernel}
    {running}

    Attributes
    ----------
    {kernel_attributes}

    Examples
    --------
    >>> from fastsmo import NuSVR
    >>> NuSVR(kernel="linear").fit([[0], [2]], [0, 2]).predict([[1]]).round(3)
    array([1.])
    """

    _rules: ClassVar = KernelEstimator._rules | {
        "nu": rules.number(0, 1, "(]"),
        "C": rules.POSITIVE,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def _tube(self) -> Tube:
        return Tube(nu=float(self.nu))


@public
@with_shared_entries
class OneClassSVM(SingleOutput, sklearn.svm.OneClassSVM):
    """Outlier detection: a boundary around most of the training rows.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: at most this share of the weight lies outside the boundary.
    {kernel}
    {running}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``decision_function = score_samples - offset_``.
    {kernel_attributes}

    Examples
    --------
    >>> from fastsmo import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    _rules: ClassVar = KernelEstimator._rules | {"nu": rules.number(0, 1, "(]")}
    _needs_y = _sums_to_zero = False

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    @with_callbacks
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        if not inputs.is_dask(X):
            return self._fit(X, y, sample_weight)
        from fastsmo._estimators.dask_kernels import fit_one_class

        with self._fitting(X, y, sample_weight) as team:
            fit_one_class(self, X, sample_weight, team)
        return self

    def _prepare(
        self, X: Data, y: Data, sample_weight: Data, team: Team, reader: Reader = AFRESH
    ) -> WeightedSet:
        matrix = reader.read(self, X, team)
        weights = inputs.read_weights(sample_weight, matrix.n_rows)
        K = reader.build(self, matrix, weights, team)
        if self.nu > 0.3 or len(K.kept) <= tuning.FLOAT64_ROWS:  # most rows will be needed
            K = self._stored(K, K.kept, weights.max(), team)
        return WeightedSet(X, matrix, K, K.kept, weights[K.kept], np.empty(0))

    def _solve(self, data: WeightedSet, start: DualState | None, team: Team) -> DualState:
        problem = duals.one_class(data.rows, data.weights, self.nu, data.K.typical_value)
        options = self._options()
        if options.tol < 1e-9:  # leave room to lean the boundary outward
            options = options._replace(tol=options.tol / 2)
        team.follow("state", lambda: team.so_far("dual"))
        with data.K.on(team) as K:
            return solve_dual(K, problem, start, options)

    def _publish(self, data: WeightedSet, state: DualState, team: Team) -> None:
        # Rows exactly on the boundary go inside it, rather than where rounding puts them.
        gap, level = state.gap, state.levels[0]
        lean = min(min(gap, 1e-9 * state.scale) + 16 * state.noise, (self.tol - gap) / 2)
        lean = max(lean, 0.0)
        super()._publish(data, state._replace(levels=[level + lean], gap=gap + lean), team)
        self.offset_ = -self.intercept_
        blur = 100 * max(gap * min(1, 1e-3 / self.tol), state.noise)
        if state.status == "optimal" and abs(level) <= blur:
            self.fit_status_ = 1
            warn(
                f"With this kernel the rows surround the origin, and nu={self.nu} is too small "
                "to leave any margin from it, so the scores mean nothing. Raise nu, or use "
                "the RBF kernel.",
                ConvergenceWarning,
            )

    @lazy_on_dask
    def decision_function(self, X: Data) -> Floats:
        """Score each row: positive inside the boundary, negative outside.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,)
        """
        return self._values(X)

    @lazy_on_dask
    def score_samples(self, X: Data) -> Floats:
        """Return `decision_function` plus `offset_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,)
        """
        return self._values(X) + self.offset_

    @lazy_on_dask
    def predict(self, X: Data) -> Ints:
        """Return 1 for each row inside the boundary and -1 for the others.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        return (1 - 2 * self._decide(X)).astype(np.intp, copy=False)
