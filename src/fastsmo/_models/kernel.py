"""A fitted kernel model as a function of new rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.compress import compressed
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import UNIT32, UNIT64, Kernel, KernelRows, Sources
from fastsmo._kernels.layout import is_mostly_empty, without_empty_columns
from fastsmo._kernels.weights import exact_weights
from fastsmo._models.expansion import Expansion
from fastsmo._models.pairwise import tally
from fastsmo._parallel.team import Team
from fastsmo._problems.one_vs_one import pairs_of, places_of
from fastsmo._types import Floats, Ints, Mask

BATCH_VALUES = 1 << 20  # decision values held at a time


class KernelModel:
    """An output for each pair of classes, positive for the first of the two; or without classes,
    for each line of `dual_coef`.

    `vectors` are the support vectors, class by class; for a precomputed kernel, which is None,
    their columns. `dual_coef` is a table as `one_vs_one` describes it. The arrays are packed when
    they are first needed, and become read-only then, so the model is safe to share. `weights`
    are those of a linear kernel, where the coefficients cannot carry them.
    """

    def __init__(
        self,
        kernel: Kernel | None,
        vectors: Any,
        dual_coef: Floats,
        counts: Ints,
        weights: Floats | None = None,
    ) -> None:
        self.kernel, self.vectors, self.dual_coef, self._weights = (
            kernel,
            vectors,
            dual_coef,
            weights,
        )
        self.k = len(counts)
        self.n_outputs = self.k * (self.k - 1) // 2 or len(dual_coef)
        self.starts = np.zeros(self.k + 1, np.int64)
        counts.cumsum(out=self.starts[1:])
        self._wider: KernelModel | None = None

    # ---- The layout ----

    def widened(self, n_columns: int) -> KernelModel:
        """For rows with more columns than the sparse support vectors, which are 0 in those."""
        V, wider = self.vectors, self._wider
        if self.kernel is None or n_columns == V.shape[1]:
            return self
        if wider is None or n_columns != wider.vectors.shape[1]:
            V = sp.csr_array((V.data, V.indices, V.indptr), (V.shape[0], n_columns))
            wider = self._wider = KernelModel(self.kernel, V, self.dual_coef, np.diff(self.starts))
        return wider

    def pair(self, i: int, j: int) -> tuple[Ints, Floats]:
        """The support vectors of the classes i < j, and their coefficients in that pair."""
        lines, columns = places_of(self.starts, i, j)
        return columns, self.dual_coef[lines, columns]

    def pair_index(self, i: int, j: int) -> int:
        return i * (2 * self.k - i - 3) // 2 + j - 1

    def pair_table(self) -> tuple[Ints, Floats]:
        """(class, other class): their output, and the sign that makes it positive for the class.
        A class with itself has the sign 0."""
        i, j = np.indices((self.k, self.k))
        outputs = self.pair_index(np.minimum(i, j), np.maximum(i, j))  # type: ignore[arg-type]
        return np.where(i == j, 0, outputs), np.sign(j - i).astype(np.float64)

    def shares(self) -> Ints:
        """(2, output). Each class's support vectors, times its columns of `dual_coef`, give k - 1
        sums. With those of all the classes side by side, these are the two that make an output."""
        outputs, signs = self.pair_table()
        return outputs[signs != 0].argsort(kind="stable").reshape(-1, 2).T

    def frozen_vectors(self) -> Any:
        """`vectors`, for a model that is derived from this one and must stay in step with it."""
        values = self.vectors.data if sp.issparse(self.vectors) else self.vectors
        values.flags.writeable = self.dual_coef.flags.writeable = False
        return self.vectors

    def coefficients(self) -> Any:
        """A sparse (output, support vector) matrix."""
        if self.k <= 2:
            return sp.csr_array(self.dual_coef)
        lines, columns = self.dual_coef.nonzero()
        own = self.starts.searchsorted(columns, "right") - 1
        other = lines + (lines >= own)
        pairs = self.pair_index(np.minimum(own, other), np.maximum(own, other))  # type: ignore[arg-type]
        shape = self.n_outputs, self.dual_coef.shape[1]
        return sp.csr_array((self.dual_coef[lines, columns], (pairs, columns)), shape)

    def primal_weights(self) -> Any:
        """For a linear kernel, (output, feature); sparse if the support vectors are."""
        if self._weights is not None:
            return self._weights.copy()
        if self._needs_exact_weights:
            return self._exact_weights.copy()
        vectors, center = self._matrix, self._center
        X = vectors.X if center is None else vectors.X - center  # the coefficients sum to 0
        if self.n_outputs == 1 and not vectors.is_sparse:
            return Matrix(X).combine(self.dual_coef, Team())[:, :-1]
        return self.coefficients() @ X

    def weights_if_smaller(self) -> Any:
        """`primal_weights`, or None if the support vectors say the same in fewer numbers."""
        X = self._matrix
        is_small = self.k <= 2 or self.n_outputs * X.n_columns <= X.n_values
        is_needed = self._weights is not None or self._needs_exact_weights
        return self.primal_weights() if is_small or is_needed else None

    # ---- Prediction ----

    def cycles(self, n_rows: int) -> float:
        """Roughly, to predict so many rows."""
        return max(n_rows, 4) * self._row_cycles

    def values(self, matrix: Matrix, intercepts: Floats, team: Team) -> Iterator[Floats]:
        """(row, output) in float64, for successive rows of `matrix`."""
        begin, is_far = 0, self._far_rows(matrix, team)
        for found in self._float64_values(matrix, intercepts, team):
            if is_far is not None and len(rows := is_far[begin : begin + len(found)].nonzero()[0]):
                far = Matrix(matrix.X[begin + rows])
                found[rows] = far.dots(self._exact_weights, team, separately=True).T + intercepts
            begin += len(found)
            yield found

    def _far_rows(self, matrix: Matrix, team: Team) -> Mask | None:
        """The rows, if any, that would magnify the rounding of a linear kernel's weights."""
        if self._reach == np.inf:
            return None
        squares = matrix.moments(team)[1]
        return squares > self._reach if squares.max() > self._reach else None

    def _float64_values(self, matrix: Matrix, intercepts: Floats, team: Team) -> Iterator[Floats]:
        size = max(1, BATCH_VALUES // self.n_outputs)
        if (W := self._dense_weights) is not None:
            for part in _split(matrix, size):
                yield np.add(part.dots(W, team, separately=True).T, intercepts, order="C")
            return
        for queries in self._queries(matrix, team):
            for begin in range(0, n := queries.matrix.n_rows, size):
                rows = np.arange(begin, min(begin + size, n))
                yield self._float64.values(queries, rows, intercepts, team)

    def winners(self, matrix: Matrix, intercepts: Floats, team: Team) -> Iterator[Ints]:
        """The class with the most votes, or 0 and 1 for a positive output and any other; -1 for a
        row whose values are not finite. Float32 decides wherever its bound proves it right."""
        if self._dense_weights is not None or self._far_rows(matrix, team) is not None:
            for values in self.values(matrix, intercepts, team):
                lost = values[:, 0] <= 0 if self.k <= 2 else tally(values, self.k, False).argmax(1)
                yield np.where(np.isfinite(values.sum(axis=1)), lost, -1)
            return
        for queries in self._queries(matrix, team):
            rows = np.arange(queries.matrix.n_rows)
            if self.cycles(len(rows)) < tuning.FLOAT32_LABEL_CYCLES or not self._float32:
                yield self._float64.winners(queries, rows, intercepts, team)
                continue
            found = self._float32.winners(queries, rows, intercepts, team, self._bounds(queries))
            if len(rows := (found < 0).nonzero()[0]):
                found[rows] = self._float64.winners(queries, rows, intercepts, team)
            yield found

    def _bounds(self, queries: KernelRows) -> Floats:
        """For `Expansion.winners`; see `_kernels.functions`."""
        kernel, (farthest, total) = self._kernel, self._extent
        queries = queries._replace(skips_zeros=queries.skips_zeros or self._rows.skips_zeros)
        bounds = np.empty((2, len(queries.norms)))
        with np.errstate(over="ignore", invalid="ignore"):
            terms = queries.norms, queries.roundings(True), UNIT32, 70 * UNIT32
            A, B = kernel.error_terms(*terms, Sources(farthest, 10.0))
            bounds[0], bounds[1] = 1.2 * A, B * total + 1e-30  # the mass is rounded too
            bounds[1, ~kernel.suits_float32(queries, farthest)] = np.inf
        return bounds

    def _queries(self, matrix: Matrix, team: Team) -> Iterator[KernelRows]:
        """The rows, in a layout that the packed support vectors can meet."""
        if self.kernel is None:
            sizes = matrix.moments(team)[2]
            yield KernelRows(matrix, _finite(sizes), sizes, False, 0.0)
            return
        is_dense = not matrix.is_sparse
        is_unlike = self._is_indexed if is_dense else self._center is not None
        size = 4 * BATCH_VALUES // matrix.n_columns + 1
        for part in _split(matrix, size) if is_unlike else [matrix]:
            if is_unlike:
                _finite(part.moments(team)[2])
                part = compressed(part, team) if is_dense else Matrix(part.X.toarray())
            queries = self._kernel.prepare(part, team, False)
            _finite(queries.norms)
            yield queries

    # ---- Packing ----

    @cached_property
    def _matrix(self) -> Matrix:
        matrix = Matrix(self.frozen_vectors())  # checked, before SciPy's loops trust it
        is_centered = matrix.is_sparse and self._center is not None
        return Matrix(matrix.X.toarray()) if is_centered else matrix

    @cached_property
    def _center(self) -> Floats | None:
        """Unless it is the origin. A model sent to another process may hold unaligned arrays."""
        center = self.kernel.center if self.kernel else None
        return center.copy() if center is not None and center.any() else None

    @cached_property
    def _is_indexed(self) -> bool:
        """Whether the support vectors are too sparse for dense panels."""
        assert self.kernel is not None
        X, is_plain = self._matrix, self._center is None and not self.kernel.is_linear
        if not (X.is_sparse or (is_plain and X.n_columns > tuning.NARROW_PANEL)):
            return False
        n_values = X.n_values if X.is_sparse else X.moments(Team())[3].sum()
        limit = tuning.PANEL_COLUMNS_PER_VALUE[X.n_columns > tuning.NARROW_PANEL]
        return bool(X.n_columns * X.n_rows > limit * n_values)

    @cached_property
    def _kernel(self) -> Kernel:
        """As it is applied. A linear kernel's center moves the support vectors alone."""
        assert self.kernel is not None
        kernel, center = self.kernel, None if self.kernel.is_linear else self._center
        if center is None and not self._is_indexed:
            center = np.zeros(self._matrix.n_columns)
        return type(kernel)(kernel.gamma, kernel.degree, kernel.coef0, center)

    @cached_property
    def _rows(self) -> KernelRows:
        matrix = self._matrix
        if self._kernel.is_linear and self._center is not None:
            matrix = Matrix(matrix.X - self._center)
        elif self._is_indexed and not matrix.is_sparse:
            matrix = compressed(matrix, Team())
        return self._kernel.prepare(matrix, Team())

    @cached_property
    def _row_cycles(self) -> float:
        if self.kernel is None:
            return 2.0 * len(self.vectors)
        if self._dense_weights is not None:
            return self.n_outputs * (10 + self._rows.cycles)
        return self._matrix.n_rows * (self._rows.cycles + 6) / 4

    @cached_property
    def _extent(self) -> tuple[float, float]:
        """The largest norm term, and a bound on any output's sum of |coef_j| r_j."""
        norms = self._rows.norms
        terms = np.abs(self.dual_coef) * self._kernel.magnitudes(norms)
        begins = self.starts[:-1][np.diff(self.starts) > 0]
        largest = np.add.reduceat(terms, begins, axis=1).max() if len(begins) else 0.0
        return float(norms.max(initial=0)), float(min(self.k, 2) * largest)

    @cached_property
    def _reach(self) -> float:
        """For a linear kernel, the squared length of a row up to which float64 sums of its terms
        are right to a millionth. Longer rows get exact weights, if there is room for those."""
        if self.kernel is None or not self.kernel.is_linear or self._weights is not None:
            return np.inf
        error = UNIT64 * self._matrix.n_rows * self._extent[1]
        return np.inf if is_mostly_empty(self._matrix) else (1e-6 / (error + 1e-100)) ** 2

    @cached_property
    def _needs_exact_weights(self) -> bool:
        return self._extent[0] > self._reach

    @cached_property
    def _exact_weights(self) -> Floats:
        pairs = [self.pair(i, j) for i, j in pairs_of(self.k).tolist()]
        pairs = pairs or [(np.arange(self._matrix.n_rows), self.dual_coef[0].copy())]
        return np.array([exact_weights(self._matrix, self._center, *pair) for pair in pairs])

    @cached_property
    def _dense_weights(self) -> Floats | None:
        """For a linear kernel, unless kernel values are the cheaper way."""
        if self.kernel is None or not self.kernel.is_linear:
            return None
        X = self._matrix
        # A handful of vectors go through the kernel, as a precomputed one does, to the last bit.
        is_few = X.n_rows <= 8 and self._center is None
        is_large = 4 * self.n_outputs > X.n_rows * (4 if self.k <= 2 else 1) or (
            self.n_outputs * X.n_columns > max(4 * BATCH_VALUES, X.n_values)
        )
        if (is_few or is_large) and self._weights is None and not self._needs_exact_weights:
            return None
        W = self.primal_weights()
        return np.ascontiguousarray(W.toarray() if sp.issparse(W) else W)

    @cached_property
    def _float64(self) -> Expansion:
        if self.kernel is None:
            columns = self.frozen_vectors().astype(np.int64)
            return Expansion(None, columns, self.dual_coef, self.starts, False)
        return self._pack(False)

    @cached_property
    def _float32(self) -> Expansion | None:
        if self.kernel is None or not 1e-15 < self._extent[1] < 1e15:
            return None
        # How far the queries may be is checked with each of them.
        return self._pack(True) if self._kernel.suits_float32(self._rows, 0.0).all() else None

    def _pack(self, single: bool) -> Expansion:
        postings = self._postings if self._is_indexed else None
        return Expansion(self._kernel, self._rows, self.dual_coef, self.starts, single, postings)

    @cached_property
    def _postings(self) -> tuple[Ints, Ints, Ints, Floats]:
        """The columns in use, where each one's list begins, and the lists' rows and values. A
        column that many rows use lists them all, so that it can be read as vectors."""
        matrix = self._rows.matrix
        words: Ints = np.empty(0, np.int64)
        if is_mostly_empty(matrix):
            matrix, words = without_empty_columns(matrix)
        by_column = matrix.X.tocsc()
        counts, padded = np.diff(by_column.indptr), -(-matrix.n_rows // 64) * 64
        used = counts.nonzero()[0]
        counts = counts[used]
        is_full = 8 * counts > padded
        first = np.concatenate([[0], np.where(is_full, padded, counts).cumsum()])
        within = np.arange(by_column.nnz) - by_column.indptr[used].repeat(counts)
        at = first[:-1].repeat(counts) + np.where(is_full.repeat(counts), by_column.indices, within)
        places, values = np.zeros(first[-1] + 1, np.int32), np.zeros(first[-1] + 1)
        places[at], values[at] = by_column.indices, by_column.data
        return words[used] if len(words) else used, first, places, values * self._kernel.scale


class NotFinite(ArithmeticError):
    """Some rows, or their norms, are not."""


def _finite(norms: Floats) -> Floats:
    if not norms.max() < 1e300:
        raise NotFinite
    return norms


def _split(matrix: Matrix, size: int) -> Iterator[Matrix]:
    for begin in range(0, matrix.n_rows, size):
        yield matrix if size >= matrix.n_rows else Matrix(matrix.X[begin : begin + size])
