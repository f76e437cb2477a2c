"""A training set whose rows stay on the workers, for any kind of model.

A task reads its block afresh, so a lost worker costs only the recomputation that Dask does anyway.
Every reading gives the same rows in the same order, or raises: a solver may keep values per row.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from fastsmo._dask.blocks import PERSIST, aligned_blocks, check_order
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Floats, Ints


class Readers(NamedTuple):
    """Turn one block's data into clean arrays, or raise. They are sent to the workers."""

    matrix: Callable[[Data, bool], Matrix]  # the flag says whether to check the values too
    y: Callable[[Data, int], tuple[Any, Any]]  # the sorted classes and labels, or None and targets
    weights: Callable[[Data, int], Floats]


class Block(NamedTuple):
    matrix: Matrix
    y: Any  # positions among the whole set's classes, or float64 targets; None if there is no y
    weights: Floats  # negative ones have become 0


class Summary(NamedTuple):
    fingerprint: Floats
    weight: float
    least_weight: float
    classes: Any
    class_totals: Floats


class BlockSet:
    """Making one takes a pass that checks every block, after one for unknown lengths.

    Block b holds rows `starts[b]` to `starts[b + 1]`; empty ones are left out. If `is_shuffled`,
    the caller's rows have no order, and those of each block are put in one.
    """

    def __init__(self, X: Data, y: Data, sample_weight: Data, readers: Readers) -> None:
        lengths, self._parts, self.is_shuffled = aligned_blocks(X, y=y, sample_weight=sample_weight)
        self.starts: Ints = np.cumsum([0, *lengths])
        self.n_rows = int(self.starts[-1])
        if not self.n_rows:
            raise ValueError("Found a Dask collection with 0 rows, which is empty.")
        self._reader = _Reader(readers, self.is_shuffled, None)
        summarise = dask.delayed(self._reader.summarise)
        summaries = dask.compute(*(summarise(*parts) for parts in self._parts))
        self._fingerprints = [s.fingerprint.tolist() for s in summaries]
        self.block_weights: Floats = np.array([s.weight for s in summaries])
        self.least_weight = min(s.least_weight for s in summaries)  # as given
        self.classes: Any = None
        self.class_totals: Floats = np.empty(0)  # of the weights
        if summaries[0].classes is not None:
            seen = np.concatenate([s.classes for s in summaries])
            self.classes, places = np.unique(seen, return_inverse=True)
            totals = np.concatenate([s.class_totals for s in summaries])
            self.class_totals = np.bincount(places, totals).astype(np.float64)
            self._reader = self._reader._replace(classes=self.classes)

    def map(self, function: Callable[..., Any], *states: Sequence[Any]) -> list[Any]:
        """For each block b, the Delayed `function(block, *(state[b] for state in states))`.

        A state is typically the result of an earlier `map`, after `dask.persist`.
        """
        return [
            dask.delayed(partial(self._reader.apply, function, mark))(*rest)
            for mark, *rest in zip(self._fingerprints, self._parts, *states, strict=True)
        ]


def total(parts: Sequence[Any]) -> Any:
    """The Delayed sum, added up on the workers in a fixed order."""
    while len(parts) > 1:
        parts = [dask.delayed(_add)(*parts[k : k + 16]) for k in range(0, len(parts), 16)]
    return parts[0]


def _add(*parts: Any) -> Any:
    return sum(parts)


class _Reader(NamedTuple):
    readers: Readers
    is_shuffled: bool
    classes: Any

    def summarise(self, X: Data, y: Data, sample_weight: Data) -> Summary:
        check_order(X, y, sample_weight)
        (_, y, given), classes, fingerprint = self._read(X, y, sample_weight, check=True)
        weights = np.maximum(given, 0)
        totals: Any = weights[:0] if classes is None else np.bincount(y, weights)
        return Summary(fingerprint, weights.sum(), given.min(), classes, totals)

    def apply(
        self, function: Callable[..., Any], expected: list[Any], parts: Any, *states: Any
    ) -> Any:
        (matrix, y, given), classes, fingerprint = self._read(*parts)
        sums, sizes = np.array(expected)
        # Recomputing a block may change its last bits.
        if not (np.abs(fingerprint[0] - sums) <= 1e-6 * sizes).all():
            raise ValueError(
                "The Dask collection gave other rows, or another order, when it was computed "
                f"again. {PERSIST}"
            )
        if classes is not None:
            y = self.classes.searchsorted(classes)[y]
        # Arrays that come off the wire may be unaligned, which copying cures.
        return copy.deepcopy(function)(Block(matrix, y, np.maximum(given, 0)), *states)

    def _read(
        self, X: Data, y: Data, weights: Data, check: bool = False
    ) -> tuple[Block, Any, Floats]:
        """The block with its own labels and the weights as given, its classes, and a fingerprint:
        sums that depend on each row's values and place, and the sizes of their terms."""
        matrix, classes = self.readers.matrix(X, check), None
        if y is not None:
            classes, y = self.readers.y(y, matrix.n_rows)
        weights = self.readers.weights(weights, matrix.n_rows)
        scores = matrix.dots(_scattered(matrix.n_columns)[None], Team(), separately=True)[0]
        keys = np.stack([weights, weights if y is None else y, scores])
        if self.is_shuffled:
            order = np.lexsort(keys)
            matrix, weights, keys = Matrix(matrix.X[order]), weights[order], keys[:, order]
            y = None if y is None else y[order]
        np.arcsinh(keys, out=keys)  # so that one huge value does not hide the others
        sums = np.einsum("ki,i->k", keys, _scattered(matrix.n_rows))
        sizes = np.sqrt(np.einsum("ki,ki->k", keys, keys))
        return Block(matrix, y, weights), classes, np.stack([sums, sizes])


def _scattered(count: int) -> Floats:
    """Numbers in [-1/2, 1/2) with no simple relation among them, the same on every worker."""
    return np.random.Generator(np.random.PCG64(0)).random(count) - 0.5
