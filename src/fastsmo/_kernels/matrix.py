"""The kernel matrix of a training set, which its pairs, folds, targets and values of C share."""

import copy
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.gram import gram
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.cache import Budget, RowCache
from fastsmo._kernels.exact import exact_scores
from fastsmo._kernels.functions import OVERFLOW, UNIT32, UNIT64, Kernel, Precomputed, Sources
from fastsmo._kernels.layout import is_mostly_empty, without_empty_columns
from fastsmo._kernels.stored import Stored
from fastsmo._kernels.tiles import Tiles
from fastsmo._kernels.values import Values
from fastsmo._kernels.weights import exact_weights
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints


class Store(NamedTuple):
    """Kernel values in memory. They were computed in float64, whatever they are kept in."""

    array: Floats
    places: Ints  # of each training row among the array's lines and columns; -1 if it has none


class KernelMatrix:
    """K[i, j] for the rows of `matrix`, of which problems use the `kept` ones. It may be shared
    between threads: each works through an `Evaluator` of its own."""

    def __init__(
        self, kernel: Kernel, matrix: Matrix, kept: Ints, cache_bytes: int, team: Team
    ) -> None:
        self.kernel, self.kept, self.cache_bytes = kernel, kept, cache_bytes
        self.columns: Ints | None = None  # of X, where `matrix` has only some
        if is_mostly_empty(matrix):
            matrix, self.columns = without_empty_columns(matrix)
        self.matrix, self.rows = matrix, kernel.prepare(matrix, team)
        self.magnitudes = kernel.magnitudes(self.rows.norms)
        norms = self.rows.norms[kept]
        extreme = norms.argmax()  # magnitudes never fall as norms rise
        self.farthest, self.largest = float(norms[extreme]), float(self.magnitudes[kept[extreme]])
        if not (self.farthest < 1e300 and self.largest < 1e150):
            raise ValueError(OVERFLOW)
        self.is_precomputed = isinstance(kernel, Precomputed)
        self.store = Store(matrix.X, np.arange(matrix.n_rows)) if self.is_precomputed else None
        self.rank = matrix.n_columns if kernel.is_linear else math.inf  # or less
        self.is_reused, self.share = False, 1.0  # see `keeping`
        self.rescue_lock = threading.Lock()  # one large rescue at a time keeps to `cache_size`
        self._caches: list[RowCache] = []
        self._terms: dict[bool, Floats] = {}

    def keeping(self, kept: Ints, share: float) -> KernelMatrix:
        """This matrix for one of many fits, which uses the `kept` rows and that `share` of the
        memory. Its caches and scores last, for the next problem on the same rows."""
        other = copy.copy(self)
        for name in ("typical_value", "float32_error"):
            vars(other).pop(name, None)
        other.kept, other.is_reused, other.share, other._terms = kept, True, share, {}
        other.farthest = float(self.rows.norms[kept].max())
        other.largest = float(self.magnitudes[kept].max())
        return other

    @cached_property
    def lengths(self) -> Floats:
        """About the root of each row's value with itself. It steers, and proves nothing."""
        if self.is_precomputed:
            return np.sqrt(self.rows.norms)
        return np.minimum(self.magnitudes, 1.0) if self.kernel.link == "tanh" else self.magnitudes

    @cached_property
    def typical_value(self) -> float:
        lengths = self.lengths[self.kept]
        return (_median(lengths) or float(lengths.max())) ** 2 or 1.0

    @cached_property
    def float32_error(self) -> float:
        """Typically, of one float32 value; infinite if the bound would not hold for every row."""
        if self.store is not None and self.store.array.dtype != np.float32:
            return math.inf
        if self.store is not None and not self.is_precomputed:
            return UNIT32 * self.typical_value
        suits = self.kernel.suits_float32(self.rows, self.farthest)
        if len(self.kept) <= tuning.FLOAT64_ROWS or not suits[self.kept].all():
            return math.inf
        return (
            _median(np.add(*self._usual_terms(True))[self.kept]) * math.sqrt(self.typical_value) / 5
        )

    def error_terms(
        self, rows: Ints | slice, single: bool, n_terms: float, cutoff: Floats | float | None
    ) -> tuple[Floats | float, Floats | float]:
        """See `functions`: A and B for these rows' sums of `n_terms` values."""
        relative = (n_terms + 2) * UNIT64
        if single and self.store is not None:
            single, relative = False, relative + UNIT32 * (not self.is_precomputed)
        roundings = self.rows.roundings(single)
        return self.kernel.error_terms(
            self.rows.norms[rows],
            roundings if isinstance(roundings, float) else roundings[rows],
            UNIT32 if single else UNIT64,
            relative,
            Sources(self.farthest, cutoff),
        )

    def error_bound(
        self, targets: Ints, rows: Ints, coef: Floats, mass: Floats, single: bool
    ) -> Floats:
        """On each target's computed K[target, rows] @ coef, given its computed mass or more."""
        total = float(np.einsum("i,i", np.abs(coef), self.magnitudes[rows])) + 1e-300
        mass = np.clip(1.2 * mass + 1e-6 * total, 1e-6 * total, total)  # it was rounded too
        if len(rows) < len(self.kept) / 4:  # one of many problems: not worth its own cutoffs
            A, B = self._usual_terms(single)
            return A[targets] * mass + B[targets] * total
        A, B = self.error_terms(targets, single, len(rows), np.log2(total / mass))
        return A * mass + B * total

    def _usual_terms(self, single: bool) -> Floats:
        if (terms := self._terms.get(single)) is None:
            terms = np.empty((2, self.matrix.n_rows))
            terms[0], terms[1] = self.error_terms(slice(None), single, len(self.kept) / 4, 5.0)
            self._terms[single] = terms
        return terms

    def entry_errors(self, single: bool, n_terms: int) -> Floats:
        """e, such that a sum of `n_terms` values is off by at most e_i sum_j |a_j| r_j."""
        A, B = self.error_terms(slice(None), single, n_terms, None)
        return np.add(A, B, out=np.empty(len(self.magnitudes)))

    def storage_type(
        self, n_rows: int, largest_coef: float, tol: float, is_scattered: bool = False
    ) -> type | None:
        """What to keep the values of `n_rows` rows in, if they will fit and are dear; as any are
        to many tiny problems, whose rows are scattered."""
        if self.store is not None or (self.rows.cycles < tuning.STORED_CYCLES and not is_scattered):
            return None
        is_primal = n_rows > max(tuning.FLOAT64_ROWS, tuning.PRIMAL_ROWS_PER_FEATURE * self.rank)
        if is_primal and not is_scattered:
            return None
        count = n_rows * _padded(n_rows)
        rounding = UNIT32 * largest_coef * self.largest**2
        if (
            n_rows > tuning.FLOAT64_ROWS
            and rounding < tol / tuning.STORED_FLOAT32_MARGIN
            and 1e-8 < self.largest < 1e8
        ):
            return np.float32 if 4 * count <= self.cache_bytes else None
        return np.float64 if 8 * count <= self.cache_bytes else None

    def stored(
        self,
        rows: Ints,
        dtype: type,
        team: Team,
        products: Floats | None = None,
        skips: Ints | None = None,
        space: Floats | None = None,
    ) -> KernelMatrix:
        """This matrix for problems on `rows` alone, with half their values computed at once and
        all of them kept. Problems are quickest on rows that are neighbours in that order.

        `products` is the float64 store of a linear kernel on the same rows and center. `skips` are
        values that no problem needs: see `Tiles.square`. `space` is memory to use again.
        """
        shape = len(rows), _padded(len(rows))
        array: Floats = np.ndarray(shape, dtype if products is None else float, space)
        array[:, len(rows) :] = 0
        tiles = Tiles(self.kernel, self.rows, self.rows, False, team)
        is_wide = self.matrix.n_columns > tuning.WIDE_COLUMNS_PER_ROW * len(rows)
        by_slabs = is_wide and self.kernel.product == "dot" and not self.rows.skips_zeros
        if products is None and by_slabs and dtype is np.float64:
            products = gram(self.matrix, rows, self.kernel.center, team)
        if products is not None:
            np.multiply(products, self.kernel.scale**2, out=array[:, : products.shape[1]])
        tiles.square(rows, array, products is not None, skips)
        array = array.astype(dtype, copy=False)
        places = np.full(self.matrix.n_rows, -1)
        places[rows] = np.arange(len(rows))
        other = copy.copy(self)
        vars(other).pop("float32_error", None)
        other.store, other._caches, other._terms = Store(array, places), [], {}
        other.cache_bytes = max(self.cache_bytes - array.nbytes, self.cache_bytes // 8)
        return other

    def features(self, rows: Ints) -> Matrix:
        """For a linear kernel: F with K[rows, rows] = F @ F.T."""
        X = self.matrix.X[rows]
        if self.kernel.center is not None:
            X = X.astype(np.float64, copy=False)
            X -= self.kernel.center
        return Matrix(X)

    def blame(self) -> tuple[int, float] | None:
        """The column with the largest value, and that value, if it dwarfs a typical row."""
        if self.is_precomputed:
            return None
        squares = self.matrix.moments(Team())[1]
        row = self.kept[squares[self.kept].argmax()]
        if not squares[row] > 1e6 * max(_median(squares[self.kept]), 1e-20 * squares[row]):
            return None
        values = self.matrix.X[[row]]
        values = values.toarray()[0] if self.matrix.is_sparse else values[0]
        column = int(np.abs(values).argmax())
        return column if self.columns is None else int(self.columns[column]), float(values[column])

    @contextmanager
    def on(self, team: Team, share: float = 1.0) -> Iterator[Evaluator]:
        """For one thread's problems, with this `share` of the memory. No result depends on it."""
        try:
            cache = self._caches.pop()
        except IndexError:
            cache = RowCache()
        evaluator = Evaluator(self, team, share, cache)
        yield evaluator
        self._caches.append(evaluator.cache)


class Evaluator:
    """A `KernelMatrix` as a solver sees it. `single` asks for float32 values; sums are float64."""

    def __init__(self, K: KernelMatrix, team: Team, share: float, cache: RowCache) -> None:
        self.matrix, self.team, self.share, self.cache = K, team, share, cache
        self._values: dict[bool, Values] = {}
        self._features: tuple[Ints, Matrix] | None = None

    def values(self, single: bool) -> Values:
        if single not in self._values:
            K, store = self.matrix, self.matrix.store
            if store and (K.is_precomputed or single == (store.array.dtype == np.float32)):
                self._values[single] = Stored(*store, single, self.team)
            else:
                self._values[single] = Tiles(K.kernel, K.rows, K.rows, single, self.team)
        return self._values[single]

    def budget(self, reserved: int) -> Budget:
        """What is left of `cache_size` after `reserved` bytes, and room to pack rows ahead."""
        K = self.matrix
        self.cache.n_bytes = max(0, int(self.share * K.share * K.cache_bytes) - reserved)
        spare = K.matrix.n_values * K.matrix.X.dtype.itemsize * 3 // 2 + (1 << 20)
        return Budget(K.cache_bytes - reserved, int(self.share * spare), self.cache, K.is_reused)

    def release(self) -> None:
        """Free the row cache."""
        self.cache = RowCache()

    def features(self, rows: Ints) -> Matrix:
        """`KernelMatrix.features`, kept for the problem in hand."""
        if self._features is None or self._features[0] is not rows:
            self._features = None
            self._features = rows, self.matrix.features(rows)
        return self._features[1]

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return self.values(False).block(rows, columns)

    def times(
        self, targets: Ints, rows: Ints, coef: Floats, single: bool = False
    ) -> tuple[Floats, Floats]:
        """K[targets, rows] @ coef, and the masses if the kernel's bound has a use for them."""
        n_used = np.count_nonzero(coef)
        if not n_used:
            return np.zeros(len(targets)), np.zeros(len(targets))
        if not single and 4 * self.matrix.rank < n_used:
            features = self.features(rows)
            w = features.combine(coef[None], self.team)
            features = features if targets is rows else self.matrix.features(targets)
            return features.dots(w, self.team)[0], np.zeros(len(targets))
        return self.values(single).times(targets, rows, coef)

    def exact_times(self, targets: Ints, rows: Ints, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """K[targets, rows] @ coef in extended precision, bounds on its errors, and bounds on
        |K| @ |coef|."""
        K, used = self.matrix, coef.nonzero()[0]
        rows, coef = rows[used], coef[used]
        if not K.kernel.is_linear:
            kernel = None if K.is_precomputed else K.kernel
            return exact_scores(kernel, K.matrix, targets, K.matrix, rows, coef, self.team)
        w = exact_weights(K.matrix, K.kernel.center, rows, coef)
        scores, errors = self.primal_scores(targets, w)
        if K.kernel.center is not None:  # taking it off rounds once more
            shift = float(np.abs(K.kernel.center).sum()) * abs(math.fsum(coef))
            errors += 4 * UNIT64 * shift * K.magnitudes[targets]
        terms = float(np.einsum("i,i", np.abs(coef), np.sqrt(K.matrix.moments(self.team)[1, rows])))
        errors += (2 * len(rows) * UNIT64) ** 2 * terms * K.magnitudes[targets]
        return scores, errors, self.primal_mass(targets, rows, coef)

    def primal_mass(self, targets: Ints, rows: Ints, coef: Floats) -> Floats:
        """For a linear kernel: |F[targets]| @ |F[rows]|.T @ |coef|."""
        left, right = (Matrix(abs(self.matrix.features(part).X)) for part in (targets, rows))
        return left.dots(right.combine(np.abs(coef)[None], self.team), self.team)[0]

    def primal_scores(self, targets: Ints, w: Floats) -> tuple[Floats, Floats]:
        """For a linear kernel: the targets' products with w, and bounds on their errors."""
        F = self.matrix.features(targets)
        sizes = Matrix(abs(F.X)).dots(np.abs(w)[None], self.team)[0]
        return F.dots(w[None], self.team)[0], (F.longest_row + 4) * UNIT64 * sizes


def _padded(n: int) -> int:
    """Whole panels, and an odd number of cache lines so that rows do not crowd a few sets."""
    return -(-n // 32) * 32 + 16


def _median(values: Floats) -> float:
    """Roughly."""
    sample = np.sort(values[:: 1 + len(values) // 256])
    return float(sample[len(sample) // 2])
