"""What the five kernel models share: running the solver, the fitted arrays, and prediction."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastsmo._data.matrix import Matrix
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import Estimator
from fastsmo._estimators.inputs import as_public_csr, read_matrix, require_finite
from fastsmo._estimators.kernel_data import call_kernel, is_built_in
from fastsmo._kernels.functions import KernelFunction
from fastsmo._kernels.matrix import OVERFLOW, Gram
from fastsmo._kernels.tiles import KINDS
from fastsmo._models.kernel import Expansion, Precision
from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.problem import Solution
from fastsmo._solvers.dual.workspace import Settings
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn

ADVICE = "Consider pre-processing your data with StandardScaler or MinMaxScaler."
SHORTFALLS = {
    "max_iter": "Solver terminated early (max_iter={max_iter}).  " + ADVICE,
    "imprecise": (
        "tol={tol:g} is finer than float64 can resolve on this problem; the model is optimal to "
        "about {gap:.1e}. Raise tol, lower C, or scale the data."
    ),
    "stalled": (
        "The solver stopped making progress at a gap of {gap:.1e} (tol={tol:g}): the kernel "
        "matrix is too ill-conditioned, or not symmetric. Lower C, scale the data, or raise "
        "cache_size."
    ),
    "bounds_reduced": (
        "C is too large for float64 with kernel values of this size, so the model was fitted "
        "with coefficients of at most {largest:.1e}. Lower C, or scale the data."
    ),
}


class KernelEstimator(Estimator):
    _rules: ClassVar = {
        "kernel": rules.either(rules.one_of(*KINDS), rules.Rule("a callable", callable)),
        "degree": rules.integer(0),
        "gamma": rules.either(rules.one_of("scale", "auto"), rules.NOT_NEGATIVE),
        "coef0": rules.number(),
        "tol": rules.POSITIVE,
        "shrinking": rules.BOOLEAN,
        "cache_size": rules.POSITIVE,
        "max_iter": rules.integer(-1),
    } | rules.RUNNING
    kernel: Any
    degree: int
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def n_support_(self) -> Ints:
        """The number of support vectors of each class, or of the whole model."""
        return self._n_support

    @property
    def coef_(self) -> Any:
        """The weights of the features, for a linear kernel. Read-only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._require_fitted()
        coef = self._expansion(Team()).primal_weights() * self._public_sign
        if self._sparse:
            coef = as_public_csr(coef)
        (coef.data if self._sparse else coef).flags.writeable = False
        return coef

    @property
    def _public_sign(self) -> float:
        """Two-class models are published negated, so that positive means `classes_[1]`."""
        return -1.0 if len(self._n_support) == 2 else 1.0

    def _settings(self) -> Settings:
        cache_bytes = int(min(self.cache_size, 2.0**40) * 2**20)
        return Settings(float(self.tol), int(self.max_iter), cache_bytes, bool(self.shrinking))

    def _begin_path(self) -> None:
        self.warm_start = self.max_iter == -1  # a fit cut short depends on where it starts
        if self.warm_start:
            self._pinned: list[Gram] = []

    def _can_warm_start(self, n_rows: int) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__() and self.shape_fit_[0] == n_rows

    def _store(
        self,
        X: Data,
        matrix: Matrix,
        gram: Gram,
        support: Ints,
        counts: Ints,
        dual_coef: Floats,
        intercept: Floats,
        solutions: Sequence[Solution],
        team: Team,
    ) -> None:
        """Set the fitted attributes."""
        if not (np.isfinite(dual_coef).all() and np.isfinite(intercept).all()):
            raise ValueError(OVERFLOW)
        function = gram.function
        self._gamma, self._center, self._density = function.gamma, function.center, function.density
        self._sparse = matrix.is_sparse
        self._X_fit = X if callable(self.kernel) else None
        self.shape_fit_: tuple[int, ...] = (matrix.n_rows, matrix.n_columns)
        self.support_: Ints = support.astype(np.int32 if matrix.n_rows < 2**31 else np.int64)
        self._n_support: Ints = counts.astype(np.int32)
        self._dual_coef_, self._intercept_ = dual_coef, intercept
        self.support_vectors_: Any = np.empty((0, 0))
        if callable(self.kernel):
            self.shape_fit_ = tuple(getattr(X, "shape", (matrix.n_rows,)))
        elif is_built_in(self.kernel):
            self.support_vectors_ = matrix.X[support].astype(np.float64, copy=False)

        self.dual_coef_: Any = dual_coef * self._public_sign
        if self._sparse:
            self.support_vectors_ = as_public_csr(self.support_vectors_)
            lines, count = dual_coef.shape  # zeros are stored too, as in scikit-learn
            parts = np.tile(np.arange(count), lines), np.arange(lines + 1) * count
            self.dual_coef_ = as_public_csr((self.dual_coef_.ravel(), *parts), dual_coef.shape)

        expansion = self._expansion(team)
        if function.kind == "linear" and function.center is not None and function.center.any():
            intercept -= (expansion.primal_weights() * function.center).sum(axis=1)
        self.intercept_ = intercept * self._public_sign + 0.0
        precision = Precision()
        if len(support) > 64 and function.kind != "linear" and gram.rounding_range[0] < np.inf:
            scale = min(solutions[0].scale, 1.0) if len(counts) == 1 else 1.0
            precision = expansion.precision(0.5 * self.tol, scale, gram.typical_value)
        self._precision = tuple(map(float, precision))  # a pickle names no private class
        self._report(solutions)

    def _report(self, solutions: Sequence[Solution]) -> None:
        short = {s.status: s for s in solutions if s.status != "optimal"}
        self.fit_status_ = int(bool(short))
        for status, solution in short.items():
            if status != "halted":  # the user's own callback asked for that
                message = SHORTFALLS[status].format(
                    max_iter=self.max_iter,
                    tol=self.tol,
                    gap=max(solution.gap, solution.noise) / min(1.0, abs(solution.scale) + 1e-300),
                    largest=np.abs(solution.coef).max(initial=0),
                )
                warn(message, ConvergenceWarning)

    def _expansion(self, team: Team) -> Expansion:
        """The fitted function, once its arrays are seen to fit together."""
        counts, built_in = self._n_support, is_built_in(self.kernel)
        vectors: Any = self.support_vectors_ if built_in else self.support_
        if not (
            vectors.ndim == 1 + built_in
            and counts.min() >= 0
            and self._dual_coef_.shape == (max(1, len(counts) - 1), vectors.shape[0])
            and self._intercept_.shape == (max(1, len(counts) * (len(counts) - 1) // 2),)
            and counts.sum() == vectors.shape[0]
            and (not built_in or vectors.shape[1] == self.shape_fit_[1])
            and (built_in or ((vectors >= 0) & (vectors < self.shape_fit_[0])).all())
        ):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        if not built_in:
            return Expansion(KernelFunction("precomputed"), vectors, self._dual_coef_, counts, team)
        if sp.issparse(vectors):
            vectors = Matrix(vectors).X  # checked, before SciPy's loops trust it
            vectors = vectors if self._center is None else vectors.toarray()
        # A model that was sent to another process may hold unaligned arrays.
        center = None if self._center is None else self._center.copy()
        function = KernelFunction(
            self.kernel, self._gamma, self.degree, self.coef0, center, self._density
        )
        return Expansion(function, vectors, self._dual_coef_, counts, team)

    def _read_queries(self, X: Data) -> Matrix:
        if callable(self.kernel):
            matrix = call_kernel(self.kernel, X, self._X_fit)
            expected = (X.shape[0] if hasattr(X, "shape") else len(X)), self.shape_fit_[0]
            if matrix.X.shape != expected:
                raise ValueError(
                    f"The kernel returned shape {matrix.X.shape}; it should be {expected}, with a "
                    "column for each of the samples at training time."
                )
            return matrix
        matrix = read_matrix(self, X, reset=False)
        if self.kernel == "precomputed":
            require_finite(self, matrix, matrix.moments(Team())[0])
        if matrix.is_sparse and not self._sparse:
            raise ValueError(
                f"cannot use sparse input in {type(self).__name__!r} trained on dense data"
            )
        return matrix

    def _decide(self, X: Data, finish: Callable[[Floats], Any], signs_only: bool = False) -> Any:
        """Apply `finish` to the unnegated (row, output) decision values, a batch at a time."""
        matrix = self._read_queries(X)
        precision, parts = Precision(*self._precision), []
        thresholds = -self._intercept_ if signs_only else None
        with self._team(matrix.n_rows) as team:
            for values in self._expansion(team).batches(matrix, precision, thresholds):
                require_finite(self, matrix, values)
                values += self._intercept_
                parts.append(finish(values))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
