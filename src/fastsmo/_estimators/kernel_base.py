"""What the five kernel models share: the fitted arrays, warnings, and prediction."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._data.take import take_rows
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import Estimator
from fastsmo._estimators.inputs import as_public_csr, read_matrix, require_finite
from fastsmo._estimators.kernel_data import call_kernel, is_built_in
from fastsmo._estimators.row_view import RowView, values_of
from fastsmo._kernels.functions import BUILT_IN, OVERFLOW, UNIT64
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._models.kernel import KernelModel, NotFinite
from fastsmo._models.stored import StoredModel
from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.problem import Options
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn

SHORTFALLS = {
    "max_iter": (
        "Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data with "
        "StandardScaler or MinMaxScaler."
    ),
    "imprecise": (
        "tol={tol:g}, of decision values of this size, is finer than float64 can resolve here; "
        "the KKT gap is proven only to be under {gap:.1e}. {cause}"
    ),
    "stalled": (
        "The solver stopped making progress at a KKT gap of {gap:.1e} (tol={tol:g}): the kernel "
        "matrix is too ill-conditioned for pair steps, and too large for second-order ones within "
        "cache_size. {cause}"
    ),
    "bounds_reduced": (
        "C is too large for float64 with kernel values of this size, so the model was fitted "
        "with coefficients of at most {largest:.1e}. {cause}"
    ),
    "unsymmetric": (
        "The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {asymmetry:.2g}, "
        "which with coefficients of this size leaves the decision values too rough for "
        "tol={tol:g}. The KKT gap is under {gap:.1e}. Use (K + K.T) / 2."
    ),
    "primal_only": (
        "coef_, intercept_ and the predictions are optimal, but no float64 dual_coef_ can "
        "reproduce them. {cause}"
    ),
}


class Fitted(NamedTuple):
    """What a solver found, in the terms of the fitted attributes before their signs are set."""

    support: Ints
    counts: Ints
    dual_coef: Floats
    intercepts: Floats
    gap: float
    statuses: set[str]
    methods: Iterable[str]
    weights: dict[int, Floats]  # of the outputs whose coefficients cannot carry them


class KernelEstimator(Estimator):
    _rules: ClassVar = {
        "kernel": rules.either(
            rules.one_of(*BUILT_IN, "precomputed"), rules.Rule("a callable", callable)
        ),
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
    _packed: list[tuple[Any, KernelModel]]  # once in use, with what it was made from; not pickled
    _stored_model: StoredModel | None = None  # in its place, after a fit to a transient view
    _needs_y: ClassVar = True
    _sums_to_zero: ClassVar = True  # the coefficients; then a linear kernel's origin is free

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        kind = BUILT_IN.get(self.kernel) if isinstance(self.kernel, str) else None
        tags.input_tags.positive_only = bool(kind and kind.needs_non_negative)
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
        coef = self._model().primal_weights() * self._public_sign
        public: Any = as_public_csr(coef) if self._sparse else np.asarray(coef)
        (public.data if self._sparse else public).flags.writeable = False
        return public

    @property
    def _public_sign(self) -> float:
        """Two-class models are published negated, so that positive means `classes_[1]`."""
        return -1.0 if len(self._n_support) == 2 else 1.0

    def _options(self) -> Options:
        return Options(float(self.tol), int(self.max_iter), bool(self.shrinking))

    def _stored(
        self, K: KernelMatrix, rows: Ints, bound: float, team: Team, is_scattered: bool = False
    ) -> KernelMatrix:
        """K with all its values in memory, if they are dear and fit in `cache_size`."""
        dtype = K.storage_type(len(rows), bound, self.tol, is_scattered)
        return K.stored(rows, dtype, team) if dtype else K

    def _can_warm_start(self, n_rows: int) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__() and self.shape_fit_[0] == n_rows

    @property
    def _may_resume(self) -> bool:
        return self.max_iter == -1  # a fit cut short depends on where it starts

    @property
    def _depends_on_order(self) -> bool:
        """Of the rows, by more than `tol`."""
        return not self._may_resume

    def _store(self, X: Data, matrix: Matrix, K: KernelMatrix, fitted: Fitted, team: Team) -> None:
        """Set the fitted attributes, and warn of any shortfall."""
        support, counts, dual_coef, intercepts = fitted[:4]
        if not math.isfinite(dual_coef.sum() + intercepts.sum()):
            raise ValueError(OVERFLOW)
        self._gamma, self._center = K.kernel.gamma, K.kernel.center
        self._sparse, self._methods = matrix.is_sparse, tuple(sorted(fitted.methods))
        self._X_fit = X if callable(self.kernel) else None
        self.shape_fit_: tuple[int, ...] = (matrix.n_rows, matrix.n_columns)
        self.support_: Ints = support.astype(np.int32 if matrix.n_rows < 2**31 else np.int64)
        self._n_support: Ints = counts.astype(np.int32)
        self._dual_coef_, self._intercept_ = dual_coef, intercepts
        self._primal_coef: Floats | None = None
        self._packed = []
        self.support_vectors_: Any = np.empty((0, 0))
        if isinstance(X, RowView):
            self.shape_fit_ = len(X), matrix.n_columns
            self.support_ = X.places[support].astype(self.support_.dtype)
            if X.is_transient and not fitted.weights:
                self._stored_model = StoredModel.if_precise(K, support, dual_coef, counts, self.tol)
        if self._stored_model is None:
            self._store_vectors(X, matrix, K, fitted, team)
        self.intercept_ = intercepts * self._public_sign + 0.0
        # An intercept is rounded on its way back from y's median, or from the center.
        self.kkt_gap_ = fitted.gap + 2 * UNIT64 * float(np.abs(intercepts).max())
        self._report(K, fitted.statuses)

    def _store_vectors(
        self, X: Data, matrix: Matrix, K: KernelMatrix, fitted: Fitted, team: Team
    ) -> None:
        support, dual_coef = fitted.support, fitted.dual_coef
        if callable(self.kernel):
            self.shape_fit_ = tuple(getattr(X, "shape", (matrix.n_rows,)))
        elif is_built_in(self.kernel):
            self.support_vectors_ = take_rows(matrix, support, team)

        self.dual_coef_: Any = dual_coef * self._public_sign
        if self._sparse:
            self.support_vectors_ = as_public_csr(self.support_vectors_)
            lines, count = dual_coef.shape  # zeros are stored too, as in scikit-learn
            parts = np.tile(np.arange(count), lines), np.arange(lines + 1) * count
            self.dual_coef_ = as_public_csr((self.dual_coef_.ravel(), *parts), dual_coef.shape)
        if K.kernel.is_linear:
            self._leave_center(K, fitted.weights)

    def _leave_center(self, K: KernelMatrix, weights: dict[int, Floats]) -> None:
        """A linear kernel's intercepts were found for rows that are taken about a center."""
        if weights:
            W = self._model().primal_weights()
            self._primal_coef = W.toarray() if hasattr(W, "toarray") else W
            columns = slice(None) if K.columns is None else K.columns
            for output, w in weights.items():
                self._primal_coef[output, columns] = w
        if self._center is not None and self._center.any():
            zeros = np.zeros(len(self._intercept_))
            self._intercept_ -= next(
                self._model().values(Matrix(self._center[None]), zeros, Team())
            )[0]
            self._packed = []  # which has made the arrays read-only
            self._dual_coef_, vectors = self._dual_coef_.copy(), self.support_vectors_
            (vectors.data if self._sparse else vectors).flags.writeable = True

    def _report(self, K: KernelMatrix, statuses: set[str]) -> None:
        statuses = statuses - {"optimal"}
        cause = "Raise tol, lower C, or scale the data."
        if not statuses and self.kkt_gap_ >= self.tol:
            statuses = {"imprecise"}
            if (size := float(np.abs(self._intercept_).max())) * UNIT64 > 1e-3 * self.tol:
                cause = f"The intercept is {size:.1e}: subtract the mean from X and y."
        asymmetry = getattr(K.kernel, "asymmetry", 0.0)
        if (
            "imprecise" in statuses
            and asymmetry > 100 * UNIT64 * K.largest**2  # less is float64's own doing
            and asymmetry * np.abs(self._dual_coef_).sum() > self.tol / 10
        ):
            statuses = statuses - {"imprecise"} | {"unsymmetric"}
        self.fit_status_ = int(bool(statuses) or getattr(K.kernel, "is_symmetrised", False))
        for status in sorted(statuses - {"halted"}):  # the user's own callback asked for that
            if culprit := K.blame():
                names = getattr(self, "feature_names_in_", None)
                column = culprit[0] if names is None else repr(names[culprit[0]])
                cause = (
                    f"The values in column {column} reach {culprit[1]:.3g}, which dwarfs the other "
                    "rows: impute them if they stand for 'missing', or else transform them."
                )
            facts = {"gap": self.kkt_gap_, "largest": np.abs(self._dual_coef_).max(initial=0)}
            text = SHORTFALLS[status].format(
                max_iter=self.max_iter, tol=self.tol, cause=cause, asymmetry=asymmetry, **facts
            )
            warn(text, ConvergenceWarning)

    def _model(self) -> KernelModel:
        """The fitted function. It is made anew if an attribute has been replaced since."""
        counts, built_in = self._n_support, is_built_in(self.kernel)
        vectors: Any = self.support_vectors_ if built_in else self.support_
        # The model holds the arrays, so no other can take their identities.
        arrays = id(vectors), id(self._dual_coef_), id(self._center), id(self._primal_coef)
        shapes = counts.tobytes(), self._intercept_.shape, self.shape_fit_
        key = (*arrays, *shapes, self.kernel, self._gamma, self.degree, self.coef0)
        packed = self.__dict__.setdefault("_packed", [])
        for made_from, model in packed:
            if made_from == key:
                return model
        rules.check(type(self).__name__, vars(self), {"kernel": self._rules["kernel"]})
        sizes = counts.tolist()
        if not (
            vectors.ndim == 1 + built_in
            and min(sizes) >= 0
            and self._dual_coef_.shape == (max(1, len(sizes) - 1), vectors.shape[0])
            and self._intercept_.shape == (max(1, len(sizes) * (len(sizes) - 1) // 2),)
            and sum(sizes) == vectors.shape[0]
            and (not built_in or vectors.shape[1] == self.shape_fit_[1])
            and (built_in or ((vectors >= 0) & (vectors < self.shape_fit_[0])).all())
        ):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        kernel = None
        if built_in:
            kernel = BUILT_IN[self.kernel](self._gamma, self.degree, self.coef0, self._center)
        model = KernelModel(kernel, vectors, self._dual_coef_, counts, self._primal_coef)
        packed[:] = [(key, model)]
        return model

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "intercept_" in state:  # it kept no record of its gap
            state.update(kkt_gap_=np.nan, _primal_coef=None, _methods=())
            del state["_precision"], state["_density"]

    def _read_queries(self, X: Data) -> Matrix:
        if callable(self.kernel):
            matrix = call_kernel(self.kernel, X, self._X_fit)
        else:
            matrix = read_matrix(self, X, reset=False)
        if not (callable(self.kernel) or hasattr(self, "n_features_in_")):  # from a LIBSVM file
            if matrix.n_columns < self.shape_fit_[1]:
                raise ValueError(
                    f"X has {matrix.n_columns} features, but {type(self).__name__} is expecting "
                    f"at least {self.shape_fit_[1]} features as input."
                )
        elif not is_built_in(self.kernel) and matrix.n_columns != self.shape_fit_[0]:
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        if matrix.is_sparse and not self._sparse:
            raise ValueError(
                f"cannot use sparse input in {type(self).__name__!r} trained on dense data"
            )
        return matrix

    def _decide(self, X: Data, finish: Callable[[Floats], Any] | None = None) -> Any:
        """Apply `finish` to the unnegated (row, output) decision values, a batch at a time.
        Without it, return `KernelModel.winners`."""
        intercepts = np.array(self._intercept_, np.float64)
        if self._stored_model is None:
            matrix = self._read_queries(values_of(X))
            return self._apply(matrix, self._model().widened(matrix.n_columns), intercepts, finish)
        if not len(X):
            self._read_queries(X.values)  # which refuses them
        return self._apply(X.rows, self._stored_model, intercepts, finish)

    def _apply(
        self,
        matrix: Any,
        model: Any,
        intercepts: Floats,
        finish: Callable[[Floats], Any] | None,
        method: Any = None,
    ) -> Any:
        method = method or (model.values if finish else model.winners)
        n_rows, parts = matrix.n_rows if isinstance(matrix, Matrix) else len(matrix), []
        try:
            with self._team(model.cycles(n_rows) > tuning.PREDICTION_TEAM_CYCLES) as team:
                for part in method(matrix, intercepts, team):
                    if not (np.isfinite(part).all() if finish else part.min() >= 0):
                        raise NotFinite
                    parts.append(finish(part) if finish else part)
        except NotFinite:
            require_finite(self, matrix, np.array(np.nan))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
