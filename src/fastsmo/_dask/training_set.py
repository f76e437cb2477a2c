"""A training set whose rows stay on the workers, for any kind of model.

A task reads its block afresh, so a lost worker costs only the recomputation that Dask does anyway.
Every reading gives the same rows, each with the same y and weight, or raises.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from fastsmo._dask.blocks import PERSIST, aligned_blocks, as_column, check_order, compute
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
    measure: Any


class BlockSet:
    """Making one takes a pass that checks every block, after one for unknown lengths.

    Block b holds rows `starts[b]` to `starts[b + 1]`; empty ones are left out. If `is_shuffled`,
    the caller's rows have no order, and those of each block are put in one.

    `measures` holds each block's `measure(block)` from that pass, in which the labels are still
    positions among the block's own classes.
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        readers: Readers,
        measure: Callable[[Block], Any],
    ) -> None:
        lengths, self._parts, self.is_shuffled = aligned_blocks(X, y=y, sample_weight=sample_weight)
        self.starts: Ints = np.cumsum([0, *lengths])
        self.n_rows = int(self.starts[-1])
        if not self.n_rows:
            raise ValueError("Found a Dask collection with 0 rows, which is empty.")
        self._reader = _Reader(readers, self.is_shuffled, None)
        summarise = dask.delayed(partial(self._reader.summarise, measure))
        summaries = compute(*(summarise(*parts) for parts in self._parts))
        self._fingerprints = [s.fingerprint for s in summaries]
        self.measures = [s.measure for s in summaries]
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

    def map(
        self, function: Callable[..., Any], *states: Sequence[Any], in_order: bool = True
    ) -> list[Any]:
        """For each block b, the Delayed `function(block, *(state[b] for state in states))`.

        A state is typically the result of an earlier `map`, after `blocks.persist`. If `in_order`,
        a block whose rows have changed places is refused too.
        """
        apply = partial(self._reader.apply, function, in_order)
        return [
            dask.delayed(partial(apply, fingerprint))(*parts, *rest)
            for fingerprint, parts, *rest in zip(
                self._fingerprints, self._parts, *states, strict=True
            )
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

    def summarise(
        self, measure: Callable[[Block], Any], X: Data, y: Data, weights: Data
    ) -> Summary:
        check_order(X, y, weights)
        (matrix, y, given), classes, fingerprint = self._read(X, y, weights, check=True)
        weights = np.maximum(given, 0)
        totals: Any = weights[:0] if classes is None else np.bincount(y, weights)
        measured = measure(Block(matrix, y, weights))
        return Summary(fingerprint, weights.sum(), given.min(), classes, totals, measured)

    def apply(
        self, function: Callable[..., Any], in_order: bool, expected: Floats, *arguments: Any
    ) -> Any:
        X, y, weights, *states = arguments
        (matrix, y, given), classes, fingerprint = self._read(X, y, weights, check=False)
        sizes, size = np.sqrt(expected.diagonal()), len(expected) - (not in_order)
        # Recomputing a block may change its last bits.
        same = np.abs(fingerprint - expected) <= 1e-7 * sizes * sizes[:, None]
        if not same[:size, :size].all():
            raise ValueError(
                "The Dask collection gave other rows, or another order, when it was computed "
                f"again. {PERSIST}"
            )
        if classes is not None:
            y = self.classes.searchsorted(classes)[y]
        # Arrays that come off the wire may be unaligned, which copying cures.
        return copy.deepcopy(function)(Block(matrix, y, np.maximum(given, 0)), *states)

    def _read(self, X: Data, y: Data, weights: Data, check: bool) -> tuple[Block, Any, Floats]:
        """The block with its own labels and the weights as given, its classes, and a fingerprint.

        That is the Gram matrix of four values per row: its weight, its y, a random projection of
        its features, and last a random number that goes with its place.
        """
        matrix, classes = self.readers.matrix(X, check), None
        if y is not None:
            classes, y = self.readers.y(as_column(y), matrix.n_rows)
        weights = self.readers.weights(as_column(weights), matrix.n_rows)
        noise = np.random.default_rng(0).random(matrix.n_columns + matrix.n_rows) - 0.5
        direction, places = np.split(noise, [matrix.n_columns])
        scores = matrix.dots(direction[None], Team(), separately=True)[0]
        keys = np.stack([weights, weights if y is None else y, scores, places])
        if self.is_shuffled:
            order = np.lexsort(keys[:3])
            matrix, weights, keys[:3] = Matrix(matrix.X[order]), weights[order], keys[:3, order]
            y = None if y is None else y[order]
        for line in keys[:3]:  # roots, lest one huge value hide the others
            np.copysign(np.sqrt(np.abs(line)), line, out=line)
        return Block(matrix, y, weights), classes, np.einsum("ai,bi->ab", keys, keys)
