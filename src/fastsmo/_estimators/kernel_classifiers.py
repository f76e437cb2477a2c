"""One-vs-one classification with kernels: the part that SVC and NuSVC share."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import lazy_on_dask
from fastsmo._estimators.callbacks import with_callbacks
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.kernel_data import build_gram, read_kernel_input
from fastsmo._estimators.progress import begin_problem
from fastsmo._kernels.matrix import Gram
from fastsmo._models import probability
from fastsmo._models.pairwise import tally
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import spread
from fastsmo._problems.one_vs_one import Pairs
from fastsmo._solvers.dual.driver import DualSolver
from fastsmo._solvers.dual.problem import Solution
from fastsmo._types import Data, Floats, Ints, Mask
from fastsmo._warn import warn


class NoMargin(ValueError):
    """A pair of classes has no meaningful solution with these parameters."""


class Boundary(NamedTuple):
    """Between two classes; positive on the first one's side."""

    coef: Floats
    intercept: float
    solution: Solution
    remark: str = ""  # for the user, to follow the classes' names


class KernelClassifier(ClassifierMixin, KernelEstimator, metaclass=ABCMeta):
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
    def _separate(
        self, solver: DualSolver, rows: Ints, n_first: int, weights: Floats, guess: Floats | None
    ) -> Boundary:
        """Fit the first `n_first` of `rows` against the others."""

    def _separate_small(self, pairs: Pairs, gram: Gram, weights: Floats, team: Team) -> None:
        """Fit the small pairs in bulk, where the formulation has a way to."""

    def _check_feasible(self, totals: Floats) -> None:
        """Refuse what the classes' total weights alone rule out."""
        inputs.require_two_weighted_classes(totals)

    @with_callbacks
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or their kernel matrix for ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
        """
        with self._fitting(X, y, sample_weight) as team:
            self._warn_of_deprecation()
            # A user's kernel may be slow, so it is called only once the labels are known to do.
            early = callable(self.kernel) and y is not None
            matrix = None if early else read_kernel_input(self, X, team)
            n_rows = len(y) if matrix is None else matrix.n_rows
            classes, labels = inputs.read_labels(self, y, n_rows)
            inputs.require_two_classes(classes)
            row_weights = inputs.read_weights(sample_weight, n_rows)
            totals = inputs.total_by(labels, row_weights)
            self.class_weight_ = inputs.weigh_classes(self.class_weight, classes, totals)
            weights = row_weights * self.class_weight_[labels]
            row_weights[weights == 0] = 0
            self._check_feasible(totals * self.class_weight_)
            matrix = matrix or read_kernel_input(self, X, team)
            if matrix.n_rows != n_rows:
                raise ValueError(f"kernel(X, X) has {matrix.n_rows} rows, but y has {n_rows}.")

            gram = build_gram(self, matrix, row_weights, team, movable=True)
            previous = self._previous_coef(classes, labels)
            self.classes_ = classes
            pairs = Pairs(labels, gram.kept, len(classes))
            self._weighted_classes = pairs.sizes > 0
            if not (self._wants_probability() or team.on_round) and self.max_iter == -1:
                self._separate_small(pairs, gram, weights, team)
            found = self._fit_pairs(pairs, gram, weights, row_weights, previous, team)
            self.n_iter_ = np.minimum(pairs.n_iter, 2**31 - 1).astype(np.int32)
            solutions = [boundary.solution for boundary in found]
            self._store(X, matrix, gram, *pairs.pack(), pairs.intercepts, solutions, team)
            if remarks := [boundary.remark for boundary in found if boundary.remark]:
                self.fit_status_ = 1
                others = f" So it is for {len(remarks) - 1} more pairs." * (len(remarks) > 1)
                warn(remarks[0] + others, ConvergenceWarning)
        return self

    def _fit_pairs(
        self,
        pairs: Pairs,
        gram: Gram,
        weights: Floats,
        row_weights: Floats,
        previous: Callable[[int, int, Ints], Floats] | None,
        team: Team,
    ) -> list[Boundary]:
        """Solve the pairs that are still open. Return those with something to tell the user."""
        settings, folds = self._settings(), None
        self._probA, self._probB = np.zeros((2, len(pairs.classes) * self._wants_probability()))
        if self._wants_probability():
            members = [pairs.members(c) for c in range(pairs.k)]
            random = check_random_state(self.random_state)
            folds = probability.assign_folds(members, len(weights), random)

        costs = np.square(pairs.n_rows * pairs.unsolved, dtype=np.float64)
        queue = np.argsort(-costs, kind="stable")[: np.count_nonzero(costs)].tolist()
        # Pairs are the coarsest work to share out, if no one of them dominates and each worker
        # is left a useful cache. Otherwise the threads work together on one pair at a time.
        n_workers = int(min(team.size, costs.sum() / (2 * costs.max() + 1e-9) + 1e-6))
        n_workers = min(n_workers, settings.cache_bytes // (20 << 20))
        if n_workers < 2 or team.on_round or costs.sum() < max(3e5, 2e4 * len(queue)):
            n_workers = 1

        def make_worker(own: Team) -> Callable[[int], Boundary | None]:
            solver = DualSolver(gram, settings, own, 1 / n_workers)

            def fit_pair(place: int) -> Boundary | None:
                begin_problem(own, place, len(queue))
                pair = queue[place]
                i, j = pairs.classes[pair].tolist()
                rows = np.concatenate((pairs.members(i), pairs.members(j)))
                n_first, guess = int(pairs.sizes[i]), previous(i, j, rows) if previous else None
                try:
                    found = self._separate(solver, rows, n_first, weights[rows], guess)
                except NoMargin as error:
                    raise ValueError(self._about(i, j, str(error))) from None
                pairs.record(pair, rows, found.coef, found.intercept, found.solution.n_iter)
                if folds is not None:
                    score = self._fold_scorer(solver, rows, n_first, weights[rows], found)
                    self._probA[pair], self._probB[pair] = probability.calibrate(
                        score, folds[rows], row_weights[rows], n_first
                    )
                if found.remark:
                    return found._replace(remark=self._about(i, j, found.remark))
                return None if found.solution.status == "optimal" else found

            return fit_pair

        return [found for found in spread(make_worker, range(len(queue)), n_workers, team) if found]

    def _about(self, i: int, j: int, remark: str) -> str:
        first, second = self.classes_[[i, j]].tolist()
        return f"Classes {first!r} and {second!r} {remark}"

    def _fold_scorer(
        self, solver: DualSolver, rows: Ints, n_first: int, weights: Floats, whole: Boundary
    ) -> Callable[[Mask, Mask], Floats]:
        def score(train: Mask, test: Mask) -> Floats:
            n_train = int(train[:n_first].sum())
            try:
                found = self._separate(solver, rows[train], n_train, weights[train], None)
            except NoMargin:
                train, found = train | True, whole
            single = found.solution.single
            return solver.times(rows[test], rows[train], found.coef, single) + found.intercept

        return score

    def _previous_coef(
        self, classes: Any, labels: Ints
    ) -> Callable[[int, int, Ints], Floats] | None:
        """For a warm start: the last fit's coefficients of some rows in the pair (i, j)."""
        if not self._can_warm_start(len(labels)) or not np.array_equal(classes, self.classes_):
            return None
        column = np.full(len(labels), -1)
        column[self.support_] = np.arange(len(self.support_))
        padded = np.pad(self._dual_coef_, ((0, 0), (0, 1)))
        return lambda i, j, rows: padded[np.where(labels[rows] == i, j - 1, i), column[rows]]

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
        return self._decide(X, lambda values: tally(np.ascontiguousarray(values), k, True))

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
        k = len(self.classes_)

        def winners(values: Floats) -> Ints:
            if k == 2:
                return (values[:, 0] <= 0).astype(np.intp)
            return tally(np.ascontiguousarray(values), k, self.break_ties).argmax(axis=1)

        return self.classes_.take(self._decide(X, winners, k == 2 or not self.break_ties))

    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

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


def _deprecated_attribute(name: str, value: Floats) -> Floats:
    message = f"Attribute `{name}` was deprecated in scikit-learn 1.9, with `probability`."
    warn(message, FutureWarning)
    return value
