"""One-vs-one classification with kernels: the part that SVC and NuSVC share."""

from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.kernel_base import Fitted, KernelEstimator
from fastsmo._estimators.kernel_data import AFRESH, Reader
from fastsmo._estimators.scoring import Classifier
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._models import probability, ties
from fastsmo._models.pairwise import fit_sigmoids, tally
from fastsmo._parallel.team import Team
from fastsmo._problems.one_vs_one import Boundaries, Classes, PairError, solve_one_vs_one
from fastsmo._problems.two_classes import Price
from fastsmo._types import Data, Floats
from fastsmo._warn import warn


class LabelledSet(NamedTuple):
    """A validated training set, which serves any C or nu."""

    X: Data  # as it was given
    matrix: Matrix
    K: KernelMatrix
    names: Any  # of the classes
    classes: Classes
    class_weight: Floats
    sample_weight: Floats  # these two go with `classes.rows`
    weights: Floats  # the products of both kinds
    totals: Floats  # of those, per class


class KernelClassifier(Classifier, KernelEstimator, metaclass=ABCMeta):
    _rules: ClassVar = KernelEstimator._rules | {
        "probability": rules.either(rules.BOOLEAN, rules.one_of("deprecated")),
        "class_weight": rules.CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }
    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    @abstractmethod
    def _price(self) -> Price: ...

    def _check_feasible(self, totals: Floats) -> None:
        """Refuse what the classes' total weights alone rule out."""
        inputs.require_two_weighted_classes(totals)

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        if not inputs.is_dask(X):
            return self._fit(X, y, sample_weight)
        from fastsmo._estimators.dask_kernels import fit_classifier

        with self._fitting(X, y, sample_weight) as team:
            fit_classifier(self, X, y, sample_weight, team)
        return self

    def _prepare(
        self, X: Data, y: Data, sample_weight: Data, team: Team, reader: Reader = AFRESH
    ) -> LabelledSet:
        self._warn_of_deprecation()
        # A user's kernel may be slow, so it is called only once the labels are known to do.
        matrix = None if callable(self.kernel) else reader.read(self, X, team)
        n_rows = inputs.count_rows(X) if matrix is None else matrix.n_rows
        names, labels = inputs.read_labels(self, y, n_rows)
        inputs.require_two_classes(names)
        row_weights = inputs.read_weights(sample_weight, n_rows)
        totals = inputs.total_by(labels, row_weights)
        factors = inputs.weigh_classes(self.class_weight, names, totals)
        self._check_feasible(totals := totals * factors)
        if not totals.all():
            row_weights[factors[labels] == 0] = 0
        matrix = matrix or reader.read(self, X, team)
        K = reader.build(self, matrix, row_weights, team)
        classes, price = Classes(labels, K.kept, len(names)), self._price()
        row_weights = row_weights[classes.rows]
        weights = row_weights * factors.repeat(classes.sizes)
        # Small pairs need most of K, as do a large nu and the folds behind probabilities.
        limit = tuning.FLOAT64_ROWS if classes.k == 2 else tuning.STORED_PAIR_ROWS
        if price.nu > 0.3 or self._wants_probability() or classes.typical_pair <= limit:
            K = self._stored(K, classes.rows, price.C * weights.max(), team, classes.is_scattered)
        return LabelledSet(X, matrix, K, names, classes, factors, row_weights, weights, totals)

    def _last_state(self, data: LabelledSet) -> Boundaries | None:
        """For a warm start: the fitted coefficients of the same rows."""
        n_rows = data.matrix.n_rows
        if not (self._can_warm_start(n_rows) and np.array_equal(data.names, self.classes_)):
            return None
        coef = np.zeros((len(data.names) - 1, n_rows))
        coef[:, self.support_] = self._dual_coef_
        return Boundaries(data.classes, np.ascontiguousarray(coef[:, data.classes.rows]))

    def _solve(self, data: LabelledSet, start: Boundaries | None, team: Team) -> Boundaries:
        self._check_feasible(data.totals)
        folds = None
        if self._wants_probability():
            random = check_random_state(self.random_state)
            folds = probability.assign_folds(data.classes.sizes, random)
        problem = data.K, data.classes, data.weights, self._price()
        try:
            return solve_one_vs_one(*problem, start, self._options(), team, folds)
        except PairError as error:
            raise ValueError(_about(data, error.pair, str(error))) from None

    def _publish(self, data: LabelledSet, found: Boundaries, team: Team) -> None:
        classes, large = data.classes, found.large
        self.classes_, self.class_weight_ = data.names, data.class_weight
        self._weighted_classes = classes.sizes > 0
        self.n_iter_ = np.minimum(found.n_iter, 2**31 - 1).astype(np.int32)
        self._probA = self._probB = np.zeros(0)
        if found.held_out is not None:
            sigmoids = fit_sigmoids(found.held_out, data.sample_weight, classes.starts, team)
            self._probA, self._probB = sigmoids
        used = np.nonzero(found.coef.any(axis=0))[0]
        ends = used.searchsorted(classes.starts)
        fitted = Fitted(
            *(classes.rows[used], ends[1:] - ends[:-1], found.coef.take(used, axis=1)),
            *(found.intercepts.copy(), float(found.gaps.max())),
            {found.small_status, *(boundary.state.status for boundary in large.values())},
            found.methods,
            {
                p: b.state.weights / b.margin
                for p, b in large.items()
                if b.state.weights is not None
            },
        )
        self._store(data.X, data.matrix, data.K, fitted, team)
        if nu := self._price().nu:
            self._record_nu(data, nu, {p: b.nu for p, b in sorted(large.items()) if b.nu > nu})

    def _record_nu(self, data: LabelledSet, nu: float, raised: dict[int, float]) -> None:
        self.nu_ = float(max(raised.values(), default=nu))
        if raised:
            self.fit_status_, pair = 1, max(raised, key=raised.__getitem__)
            remark = (
                f"overlap too much for nu={nu}, which is too small to leave any margin between "
                f"them, so they were fitted with nu={self.nu_:.3g}. Raise nu, or use a more "
                "flexible kernel."
            )
            others = f" It was raised for {len(raised) - 1} more pairs." * (len(raised) > 1)
            warn(_about(data, pair, remark) + others, ConvergenceWarning)

    @lazy_on_dask
    def decision_function(self, X: Data) -> Floats:
        """Score each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray
            With two classes, of shape (n_samples,) and positive for ``classes_[1]``. Otherwise
            one column per class or per pair of classes, by `decision_function_shape`.
        """
        k = len(self.classes_)
        if k == 2:
            return self._decide(X, lambda values: -values[:, 0])
        if self.decision_function_shape == "ovo":
            return self._decide(X, lambda values: values)
        return self._decide(X, lambda values: tally(values, k, True))

    @lazy_on_dask
    def predict(self, X: Data) -> Any:
        """Return each row's class, by one-vs-one votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and (k := len(self.classes_)) > 2:
            return self.classes_.take(self._decide(X, lambda v: tally(v, k, True).argmax(axis=1)))
        if (order := self._tie_order) is not None:
            return self.classes_.take(self._decide(X, lambda v: ties.most_voted(v, order)))
        return self.classes_.take(self._decide(X))

    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @property
    def _depends_on_order(self) -> bool:
        return super()._depends_on_order or self._wants_probability()

    def _warn_of_deprecation(self) -> None:
        if self.probability != "deprecated":
            warn(
                "The `probability` parameter is deprecated in scikit-learn, which removes it in "
                f"1.11. Use `CalibratedClassifierCV({type(self).__name__}(), ensemble=False)` in "
                "code that must run on both libraries.",
                FutureWarning,
            )

    @available_if(_wants_probability)
    @lazy_on_dask
    def predict_proba(self, X: Data) -> Floats:
        """Estimate each class's probability; needs ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        if not len(self._probA):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        sigmoids = self._probA, self._probB, self._weighted_classes
        return self._decide(X, lambda values: probability.couple(values, *sigmoids))

    @available_if(_wants_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def probA_(self) -> Floats:
        """The slope of each pair's Platt sigmoid. Deprecated in scikit-learn."""
        return _deprecated_attribute("probA_", self._probA)

    @property
    def probB_(self) -> Floats:
        """The offset of each pair's Platt sigmoid. Deprecated in scikit-learn."""
        return _deprecated_attribute("probB_", self._probB)


def _about(data: LabelledSet, pair: int, remark: str) -> str:
    first, second = data.names[data.classes.pairs[pair]].tolist()
    return f"Classes {first!r} and {second!r} {remark}"


def _deprecated_attribute(name: str, value: Floats) -> Floats:
    message = f"Attribute `{name}` was deprecated in scikit-learn 1.9, with `probability`."
    warn(message, FutureWarning)
    return value
