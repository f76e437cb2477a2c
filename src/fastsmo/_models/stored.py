"""A kernel model that predicts for rows of its own kernel matrix, by looking their values up."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import UNIT32, KernelRows
from fastsmo._kernels.matrix import KernelMatrix, Store
from fastsmo._kernels.stored import Stored
from fastsmo._models.expansion import Expansion
from fastsmo._models.kernel import BATCH_VALUES
from fastsmo._models.pairwise import tally
from fastsmo._parallel.team import Team
from fastsmo._problems.one_vs_one import pairs_of, places_of
from fastsmo._types import Floats, Ints

PANEL = 32  # neighbouring values, about, that are read together
GATHER_COST, CALL_COST = 3, 20_000  # of picking a value out, and of a call, in values so read


class StoredModel:
    """It has `KernelModel`'s methods of prediction, with the numbers of rows for queries."""

    def __init__(self, store: Store, support: Ints, dual_coef: Floats, counts: Ints) -> None:
        self.store, self.support, self.dual_coef, self.k = store, support, dual_coef, len(counts)
        self.starts = np.zeros(self.k + 1, np.int64)
        counts.cumsum(out=self.starts[1:])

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
        return 2.0 * n_rows * len(self.support)

    def values(self, rows: Ints, intercepts: Floats, team: Team) -> Iterator[Floats]:
        size = max(1, BATCH_VALUES // len(intercepts))
        for begin in range(0, len(rows), size):
            part = rows[begin : begin + size]
            if self._are_neighbours(part):
                yield self._sum_lines(part, team) + intercepts
            else:
                yield self._expansion.values(self._lines, self.store.places[part], intercepts, team)

    def winners(self, rows: Ints, intercepts: Floats, team: Team) -> Iterator[Ints]:
        if not self._are_neighbours(rows):
            yield self._expansion.winners(self._lines, self.store.places[rows], intercepts, team)
            return
        for values in self.values(rows, intercepts, team):
            lost = values[:, 0] <= 0 if self.k <= 2 else tally(values, self.k, False).argmax(1)
            yield np.where(np.isfinite(values.sum(axis=1)), lost, -1)

    def _are_neighbours(self, rows: Ints) -> bool:
        """Whether it is quicker to read their columns, a panel at a time and once for each pair,
        than to pick the support vectors' values out of their lines."""
        gathered = GATHER_COST * len(rows) * len(self.support)
        calls = CALL_COST * self.k**2
        if gathered < calls or len(rows) > len(self.store.places):
            return False
        n_panels = np.count_nonzero(np.bincount(self.store.places[rows] // PANEL))
        return bool(max(1, self.k - 1) * n_panels * PANEL * len(self.support) + calls < gathered)

    def _sum_lines(self, rows: Ints, team: Team) -> Floats:
        stored = Stored(*self.store, self.store.array.dtype == np.float32, team)
        terms = [(self.support, self.dual_coef[0])]
        if self.k > 2:
            places = (places_of(self.starts, i, j) for i, j in pairs_of(self.k).tolist())
            terms = [(self.support[at], self.dual_coef[lines, at]) for lines, at in places]
        return np.column_stack([stored.times(rows, *pair)[0] for pair in terms])

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(None, self.store.places[self.support], self.dual_coef, self.starts, False)

    @cached_property
    def _lines(self) -> KernelRows:
        unused = np.zeros(len(self.store.array))
        return KernelRows(Matrix(self.store.array), unused, unused, False, 0.0)
