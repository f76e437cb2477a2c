"""The kernel models with a single output: SVR, NuSVR and OneClassSVM."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask, public
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.kernel_data import build_gram, read_kernel_input
from fastsmo._problems import duals
from fastsmo._solvers.dual.driver import DualSolver
from fastsmo._solvers.dual.problem import Dual, Solution, Unbounded
from fastsmo._solvers.dual.workspace import Settings
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn


class SingleOutput(KernelEstimator):
    def _solve(self, solver: DualSolver, problem: Dual) -> Solution:
        n_rows, guess = solver.gram.matrix.n_rows, None
        if self._can_warm_start(n_rows):
            guess = inputs.total_by(self.support_, self._dual_coef_[0], n_rows)[problem.rows]
        return solver.solve(problem, guess)

    def _store_solution(
        self, X: Data, matrix: Matrix, solver: DualSolver, solution: Solution, offset: float
    ) -> None:
        used = solution.coef.nonzero()[0]
        self.n_iter_ = solution.n_iter
        model = solver.gram.kept[used], np.array([len(used)]), solution.coef[None, used]
        intercept = np.array([duals.intercept(solution) + offset])
        self._store(X, matrix, solver.gram, *model, intercept, [solution], solver.team)

    def _values(self, X: Data, signs_only: bool = False) -> Floats:
        return self._decide(X, lambda values: values[:, 0], signs_only)


class KernelRegressor(RegressorMixin, SingleOutput, metaclass=ABCMeta):
    C: float

    @abstractmethod
    def _regress(self, solver: DualSolver, y: Floats, bounds: Floats) -> Solution: ...

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        with self._fitting(X, y, sample_weight) as team:
            matrix = read_kernel_input(self, X, team)
            n_rows = len(y) if callable(self.kernel) and y is not None else matrix.n_rows
            targets = inputs.read_targets(self, y, n_rows)
            weights = inputs.read_weights(sample_weight, n_rows)[: matrix.n_rows]
            if matrix.n_rows != n_rows:
                mismatch = f"kernel(X, X) has {matrix.n_rows} rows, but y has {n_rows}."
                if matrix.n_rows > n_rows or np.shape(X)[:1] != (n_rows,):
                    raise ValueError(mismatch)
                warn(mismatch)  # scikit-learn's tests expect the error only from `predict`
            gram = build_gram(self, matrix, weights, team, movable=True)
            targets = targets[gram.kept]
            offset = float(np.partition(targets, len(targets) // 2)[len(targets) // 2])
            bounds = float(self.C) * weights[gram.kept]
            solver = DualSolver(gram, self._settings(), team)
            try:
                solution = self._regress(solver, targets - offset, bounds)
            except Unbounded:
                raise ValueError(
                    "No function of this kernel stays within epsilon of every target (the data "
                    "are not separable from the tube's outside), so C=inf has no solution. Use "
                    "a finite C or a larger epsilon."
                ) from None
            self._store_solution(X, matrix, solver, solution, offset)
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
        return self._values(X)


@public
@with_shared_entries
class SVR(KernelRegressor):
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

    def _regress(self, solver: DualSolver, y: Floats, bounds: Floats) -> Solution:
        return self._solve(solver, duals.svr(solver.gram.kept, y, bounds, self.epsilon))


@public
@with_shared_entries
class NuSVR(KernelRegressor):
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

    def _regress(self, solver: DualSolver, y: Floats, bounds: Floats) -> Solution:
        rows = solver.gram.kept
        # With a huge C the tube may have no width. The two parts of each coefficient would then
        # be huge and cancel, so that case is solved as what it is: SVR with epsilon = 0.
        if bounds.max() * solver.gram.typical_value > 1e8 * np.ptp(y):
            solution = self._solve(solver, duals.svr(rows, y, bounds, 0.0))
            if solution.status == "optimal" and abs(solution.coef).sum() <= self.nu * bounds.sum():
                return solution
        return self._solve(solver, duals.nu_svr(rows, y, bounds, self.nu))


@public
@with_shared_entries
class OneClassSVM(OutlierMixin, SingleOutput):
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
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        with self._fitting(X, y, sample_weight) as team:
            matrix = read_kernel_input(self, X, team)
            weights = inputs.read_weights(sample_weight, matrix.n_rows)
            gram = build_gram(self, matrix, weights, team, movable=False)
            solver = DualSolver(gram, self._settings(), team)
            solution = self._solve(solver, duals.one_class(gram.kept, weights[gram.kept], self.nu))
            # Rows exactly on the boundary go inside it, rather than where rounding puts them.
            gap = max(solution.gap, 0.0)
            lean = min(min(gap, 1e-9 * solution.scale) + 16 * solution.noise, self.tol - gap)
            self._store_solution(X, matrix, solver, solution, max(lean, 0.0))
            blur = 100 * max(gap * min(1, 1e-3 / self.tol), solution.noise)
            if solution.status in ("optimal", "imprecise") and abs(solution.levels[0]) <= blur:
                self.fit_status_ = 1
                warn(
                    f"With this kernel the rows surround the origin, and nu={self.nu} is too small "
                    "to leave any margin from it, so the scores mean nothing. Raise nu, or use "
                    "the RBF kernel.",
                    ConvergenceWarning,
                )
            self.offset_ = -self.intercept_
        return self

    def _settings(self) -> Settings:
        """A tight `tol` leaves room to lean the boundary outward."""
        settings = super()._settings()
        return replace(settings, tol=settings.tol / 2) if settings.tol < 1e-9 else settings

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
        return np.where(self._values(X, signs_only=True) > 0, 1, -1).astype(np.intp)
