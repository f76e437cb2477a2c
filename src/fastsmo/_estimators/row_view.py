"""Some rows of a shared X, passed in its place.

scikit-learn's wrappers only pick rows of X and hand them on, so a `RowView` travels through them,
and brings each estimator's `fit` the work that it can share: the kernel matrix of all the rows, on
which a fold is a fit with no weight on the others, and the state of the last fit of the same
problem. Views go only to estimators that are known to treat X in this way.
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from fastsmo._data.sparse import as_array, as_matrix
from fastsmo._estimators import inputs
from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._estimators.shared_kernel import SharedKernel, columns_of
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Ints


class Path:
    """What fits leave for later ones whose parameters differ in C or nu alone."""

    def __init__(self) -> None:
        self.starts: dict[tuple[Any, ...], Any] = {}  # by the rows, targets and weights
        self.states: dict[tuple[Any, ...], Any] = {}
        self.last: tuple[Any, ...] = (None,)  # such a key, its training set, and its columns
        self.is_bound = False  # whether any fit at this value may change with a larger C

    @property
    def has_ended(self) -> bool:
        """Whether the fits at this value are those at every later one too."""
        return bool(self.states) and not self.is_bound

    def step(self) -> None:
        """Go on to the next value. Fits at one value never meet, so their order does not count."""
        self.starts, self.states, self.is_bound = self.states, {}, False


class RowView:
    """The `rows` of X, or all of it. If it `is_transient`, a model that is fitted to it will only
    predict for other views of X, so it need not copy its support vectors."""

    def __init__(
        self,
        X: Data,
        rows: Ints | None = None,
        kernel: SharedKernel | None = None,
        path: Path | None = None,
        is_transient: bool = False,
    ) -> None:
        self.X, self.kernel, self.path, self.is_transient = X, kernel, path, is_transient
        self.is_whole, self.n_all = rows is None, inputs.count_rows(X)
        self.rows = np.arange(self.n_all) if rows is None else rows
        self.shape = (len(self.rows), *getattr(X, "shape", ())[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> RowView:
        return RowView(self.X, self.rows[key], self.kernel, self.path, self.is_transient)

    @cached_property
    def values(self) -> Data:
        """The rows themselves."""
        return self.X if self.is_whole else pick_rows(self.X, self.rows)

    @cached_property
    def places(self) -> Ints:
        """Of each row of X in the view; 0 for the others."""
        places = np.zeros(self.n_all, np.int64)
        places[self.rows] = np.arange(len(self.rows))
        return places

    def train(self, estimator: Any, y: Data, sample_weight: Data, team: Team) -> None:
        """Prepare, solve and publish, each from whatever there is to share."""
        path = self.path or Path()
        # The path holds the arrays, so the addresses of any objects in them stay theirs.
        arrays = self.rows, np.asarray(y), np.asarray(sample_weight)
        key = tuple((array.dtype, array.shape, array.tobytes()) for array in arrays)
        if (last := path.last)[0] != key:
            path.last = last = (None,)  # free it first
            path.last = last = key, *self._prepare(estimator, y, sample_weight, team)
        _, data, columns = last
        vars(estimator).update(columns)
        start = path.starts.get(key, (None,))[0]
        state = estimator._solve(data, start if estimator._may_resume else None, team)
        path.states[key] = state, arrays
        estimator._publish(data, state, team)
        path.is_bound = path.is_bound or not _is_unbound(estimator, data)

    def _prepare(
        self, estimator: Any, y: Data, sample_weight: Data, team: Team
    ) -> tuple[Any, dict[str, Any]]:
        kernel = self.kernel
        if kernel is None or not (self.is_whole or self._is_subset_for(estimator)):
            return estimator._prepare(self.values, y, sample_weight, team), columns_of(estimator)
        if self.is_whole:
            X = self if is_built_in(estimator.kernel) else self.X
            return estimator._prepare(X, y, sample_weight, team, kernel), kernel.columns
        weights = np.zeros(self.n_all)
        weights[self.rows] = inputs.read_weights(sample_weight, len(self))
        if estimator._needs_y:
            y = inputs.read_column(estimator, y, len(self)).take(self.places)
        return estimator._prepare(self, y, weights, team, kernel), kernel.columns

    def _is_subset_for(self, estimator: Any) -> bool:
        """Whether leaving out the other rows' weight gives the same problem."""
        if not (is_built_in(estimator.kernel) and len(self)):
            return False
        if (self.rows[1:] > self.rows[:-1]).all():
            return True
        is_distinct = np.array_equal(self.places[self.rows], np.arange(len(self)))
        return is_distinct and not estimator._depends_on_order


def _is_unbound(estimator: Any, data: Any) -> bool:
    """Whether it is an optimal kernel model with no coefficient near its bound. The conditions
    that prove it optimal then do not involve C."""
    own = vars(estimator)
    if "nu" in own or "_dual_coef_" not in own or estimator._depends_on_order:
        return False
    least_bound = float(estimator.C) * data.weights.min()
    return not own["fit_status_"] and np.abs(own["_dual_coef_"]).max(initial=0) < 0.99 * least_bound


def pick_rows(X: Data, rows: Ints) -> Data:
    """Of the same kind as X; CSR if it is sparse."""
    if type(X) is np.ndarray:
        return X[rows]
    if not sp.issparse(X):
        return _safe_indexing(X, rows)
    picked = as_array(X).tocsr()[rows]
    return picked if isinstance(X, sp.sparray) else as_matrix(picked)


def values_of(X: Data) -> Data:
    return X.values if isinstance(X, RowView) else X


def fresh(estimator: Any) -> Any:
    """`clone`, for one of fastsmo's own that has not been fitted, in a fraction of the time."""
    other = object.__new__(type(estimator))
    vars(other).update(vars(estimator))
    for name in ("random_state", "class_weight"):
        if isinstance(value := getattr(other, name, None), np.random.RandomState | dict):
            setattr(other, name, copy.deepcopy(value))
    return other
