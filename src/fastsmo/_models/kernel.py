"""A fitted kernel model as a function: sums of kernel values with its support vectors."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import (
    KernelFunction,
    PlacedRows,
    is_mostly_empty,
    without_empty_columns,
)
from fastsmo._kernels.tiles import Tiles
from fastsmo._models.pairwise import pair_weights
from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.rounding import sample_by_weight
from fastsmo._types import Floats, Ints

BATCH_VALUES = 1 << 20  # decision values held at a time
SAMPLE = 64  # support vectors on which float32's error is measured
SAFETY = 4  # times the largest error among them is what other rows are assumed to stay under


class Precision(NamedTuple):
    """Which rows float32 will do for, by their `KernelFunction.rounding`."""

    for_values: float = 0.0  # under this, a row's values are accurate enough
    for_signs: float = 0.0  # under this, most of them are far from 0 beside their error
    error: float = 0.0  # of a value, per unit of rounding


class Expansion:
    """Decision values without intercepts: one output, or one per pair of classes.

    `vectors` are laid out as `function` needs them: dense if it has a center, CSR otherwise.
    For a precomputed kernel they are the support vectors' column numbers.
    """

    def __init__(
        self, function: KernelFunction, vectors: Any, dual_coef: Floats, counts: Ints, team: Team
    ) -> None:
        self.function, self.vectors, self.team = function, vectors, team
        self.dual_coef = np.require(dual_coef, np.float64, ("C", "A"))
        self.counts = counts.astype(np.int64)
        self.n_outputs = max(1, len(counts) * (len(counts) - 1) // 2)

    @cached_property
    def weights(self) -> Floats | tuple[Ints, Ints, Floats]:
        if self.n_outputs == 1:
            return self.dual_coef[0]
        return pair_weights(self.dual_coef, self.counts)

    def primal_weights(self) -> Any:
        """For a linear kernel, (output, feature); sparse if the support vectors are."""
        vectors, weights = self.vectors, self.weights
        if self.function.center is not None and self.function.center.any():
            vectors = vectors - self.function.center  # the coefficients sum to 0
        if isinstance(weights, tuple):
            return sp.csc_array(weights[::-1], (self.n_outputs, vectors.shape[0])) @ vectors
        if sp.issparse(vectors):
            return sp.csr_array(weights[None]) @ vectors
        return Matrix(vectors).combine(weights[None], self.team)[:, :-1]

    def batches(
        self, matrix: Matrix, precision: Precision, thresholds: Floats | None = None
    ) -> Iterator[Floats]:
        """Yield the values for successive rows of `matrix`.

        With `thresholds`, all that matters is which side of its threshold each output is on.
        """
        size = max(64, BATCH_VALUES // self.n_outputs)
        if self.function.kind == "precomputed" or matrix.is_sparse != sp.issparse(self.vectors):
            size = max(64, min(size, 4 * BATCH_VALUES // matrix.n_columns))  # rows get copied
        narrow = not sp.issparse(self.vectors) or (
            self.n_outputs == 1 and matrix.n_columns <= 4 * BATCH_VALUES + self.vectors.nnz
        )
        # A handful of vectors go through the kernel, as a precomputed one does, to the last bit.
        few = self.vectors.shape[0] <= 8 and not np.any(self.function.center)
        is_primal = self.function.kind == "linear" and narrow and not few
        w = self._padded_weights() if is_primal else None
        for begin in range(0, matrix.n_rows, size):
            part = matrix if size >= matrix.n_rows else Matrix(matrix.X[begin : begin + size])
            if self.function.kind == "precomputed":
                yield self._look_up(part)
            elif w is not None:
                yield np.ascontiguousarray(
                    self._like_vectors(part).dots(w, self.team, separately=True).T
                )
            else:
                yield self._evaluate(self._like_vectors(part), precision, thresholds)

    def precision(self, tolerance: float, scale: float, typical_value: float) -> Precision:
        """For values of size `scale` that may be off by `tolerance` times that."""
        error, ceiling = self._float32_error(), 0.1 * typical_value
        shares = tolerance, max(tolerance, 0.1 / self.n_outputs)
        for_values, for_signs = (min(share * scale / error, ceiling) for share in shares)
        return Precision(for_values, for_signs, error)

    def _float32_error(self) -> float:
        """How many times a row's `KernelFunction.rounding` its float32 values may be off by."""
        sample = sample_by_weight(np.abs(self.dual_coef).sum(axis=0), SAMPLE)
        sources, targets = self._place(Matrix(self.vectors[sample]))
        rows = np.arange(len(sample))
        drift = self._sum(sources, targets, rows, True) - self._sum(sources, targets, rows, False)
        measured = (np.abs(drift).max(axis=1) / self._rounding(sources, targets)).max()
        # A sample may be exact by luck, so never go below the largest single term's share.
        return max(SAFETY * float(measured), 0.1 * float(np.abs(self.dual_coef).max()))

    def _padded_weights(self) -> Floats:
        w = np.zeros((self.n_outputs, self.vectors.shape[1] + 1))
        if sp.issparse(self.vectors):
            return w + Matrix(self.vectors).combine(self.dual_coef, self.team)
        w[:, :-1] = self.primal_weights()
        return w

    def _like_vectors(self, matrix: Matrix) -> Matrix:
        if matrix.is_sparse == sp.issparse(self.vectors):
            return matrix
        return Matrix(matrix.X.toarray() if matrix.is_sparse else sp.csr_array(matrix.X))

    @cached_property
    def _sources(self) -> PlacedRows:
        return self.function.place(Matrix(self.vectors), self.team)

    def _place(self, matrix: Matrix) -> tuple[PlacedRows, PlacedRows]:
        sources, targets = self._sources, self.function.place(matrix, self.team)
        if is_mostly_empty(sources.matrix):
            left, right = without_empty_columns(sources.matrix.X, matrix.X)
            return sources._replace(matrix=left), targets._replace(matrix=right)
        return sources, targets

    def _rounding(self, sources: PlacedRows, targets: PlacedRows) -> Floats:
        return self.function.rounding(targets.half_norms, sources, sources.half_norms.max())

    def _sum(self, sources: PlacedRows, targets: PlacedRows, rows: Ints, single: bool) -> Floats:
        tiles = Tiles(self.function, sources, targets, single, self.team)
        return tiles.expand(rows, self.weights, self.n_outputs)

    def _look_up(self, matrix: Matrix) -> Floats:
        columns = matrix.X[:, self.vectors].T
        placed = self.function.place(
            Matrix(columns.toarray() if matrix.is_sparse else columns), self.team
        )
        return self._sum(placed, placed, np.arange(matrix.n_rows), False)

    def _evaluate(self, matrix: Matrix, precision: Precision, thresholds: Floats | None) -> Floats:
        sources, targets = self._place(matrix)
        if not targets.half_norms.max() < 1e300:
            return np.full((matrix.n_rows, self.n_outputs), np.nan)
        rows = np.arange(matrix.n_rows)
        limit = precision.for_values if thresholds is None else precision.for_signs
        if not limit:
            return self._sum(sources, targets, rows, False)
        rounding = self._rounding(sources, targets)
        if rounding.max() < precision.for_values:
            return self._sum(sources, targets, rows, True)
        values, single = np.zeros((matrix.n_rows, self.n_outputs)), rounding < limit
        if single.any():
            values[single] = self._sum(sources, targets, rows[single], True)
        if thresholds is not None:
            is_clear = np.abs(values - thresholds).min(axis=1) > SAFETY * precision.error * rounding
            single &= is_clear | (rounding < precision.for_values)
        if not single.all():
            values[~single] = self._sum(sources, targets, rows[~single], False)
        return values
