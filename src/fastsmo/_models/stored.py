"""A kernel model that predicts for rows of its own kernel matrix, by looking their values up."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import UNIT32, KernelRows
from fastsmo._kernels.matrix import KernelMatrix, Store
from fastsmo._models.expansion import Expansion
from fastsmo._models.kernel import BATCH_VALUES
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints


class StoredModel:
    """It has `KernelModel`'s methods of prediction, with the numbers of rows for queries."""

    def __init__(self, store: Store, support: Ints, dual_coef: Floats, counts: Ints) -> None:
        self.places, self.n_vectors = store.places, len(support)
        starts = np.zeros(len(counts) + 1, np.int64)
        counts.cumsum(out=starts[1:])
        self.expansion = Expansion(None, store.places[support], dual_coef, starts, False)
        unused = np.zeros(len(store.array))
        self.lines = KernelRows(Matrix(store.array), unused, unused, False, 0.0)

    @classmethod
    def if_precise(
        cls, K: KernelMatrix, support: Ints, dual_coef: Floats, counts: Ints, tol: float
    ) -> Self | None:
        """None unless every row's values are stored, and their rounding stays under `tol`."""
        if K.store is None or len(K.store.array) < len(K.store.places):
            return None
        if K.store.array.dtype == np.float32:
            terms = np.abs(dual_coef) @ K.magnitudes[support]
            if not UNIT32 * K.magnitudes.max() * terms.max() * min(2, len(terms)) < tol:
                return None
        return cls(K.store, support, dual_coef, counts)

    def cycles(self, n_rows: int) -> float:
        return 2.0 * n_rows * self.n_vectors

    def values(self, rows: Ints, intercepts: Floats, team: Team) -> Iterator[Floats]:
        size = max(1, BATCH_VALUES // len(intercepts))
        for begin in range(0, len(rows), size):
            lines = self.places[rows[begin : begin + size]]
            yield self.expansion.values(self.lines, lines, intercepts, team)

    def winners(self, rows: Ints, intercepts: Floats, team: Team) -> Iterator[Ints]:
        yield self.expansion.winners(self.lines, self.places[rows], intercepts, team)
