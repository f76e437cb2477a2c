"""What a kernel fit must know of a Dask training set before its rounds, and its rows afterwards."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._dask.blocks import compute
from fastsmo._dask.kernel_problems import Enclosure, Problem, Regression, Rows, Separation
from fastsmo._dask.kernel_tasks import Setting, stack
from fastsmo._dask.training_set import Block, BlockSet
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import ChiSquared, Kernel, Laplacian
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Floats, Ints


class Survey(NamedTuple):
    """Of a block's rows that have weight."""

    counts: Ints  # per class
    largest_weight: float
    sums: Floats  # of their entries and of those entries' sizes, each row with its share
    sample: Ints  # evenly spaced rows, the longest, and one of each class
    X: Data  # of those
    y: Floats


class KernelSet:
    """`factors` are the classes' weights, or None without classes.

    `build(sample, scale_gamma)` makes the kernel matrix of a sample, as for a fit in memory, given
    a function from a kind of kernel to the whole set's gamma='scale'.
    """

    def __init__(
        self,
        blocks: BlockSet,
        factors: Floats | None,
        build: Callable[[Matrix, Callable[[type[Kernel]], float]], KernelMatrix],
        n_jobs: int,
    ) -> None:
        self.blocks, self.factors = blocks, factors
        totals = blocks.block_weights if factors is None else blocks.class_totals[factors > 0]
        self.total = float(totals.sum())  # of the sample weights that count
        rate = tuning.DASK_SAMPLE / blocks.n_rows
        surveys = self.on_blocks(partial(_survey, self.total, rate))
        self.counts = np.array([s.counts for s in surveys])  # (block, class)
        self.largest_weight = max(s.largest_weight for s in surveys)
        self.sums = np.sum([s.sums for s in surveys], axis=0)
        starts = zip(blocks.starts[:-1], surveys, strict=True)
        self.sample_rows = np.concatenate([first + s.sample for first, s in starts])
        self.sample_y = np.concatenate([s.y for s in surveys])
        is_sparse = any(hasattr(s.X, "nnz") for s in surveys)
        self.sample = Matrix(stack([s.X for s in surveys], is_sparse))

        K = build(self.sample, self.scale_gamma)
        self.setting = Setting(K.kernel, K.matrix.is_sparse, factors, K.cache_bytes, n_jobs)
        self.typical_value = K.typical_value
        value_bytes = K.matrix.X.dtype.itemsize + 4 * K.matrix.is_sparse
        self.row_bytes = 8 + value_bytes * K.matrix.n_values / K.matrix.n_rows  # on average
        self.folds: list[Any] = [None] * len(surveys)  # per block; see `Rows`

    def on_blocks(self, function: Callable[..., Any], *states: list[Any]) -> list[Any]:
        """Each block's `function(block, its Rows, *its states)`."""
        sent = ([dask.delayed(own, traverse=False) for own in state] for state in states)
        return list(compute(*self.blocks.map(partial(_with_rows, function, self.factors), *sent)))

    def scale_gamma(self, kind: type[Kernel]) -> float:
        """`Kernel.scale_gamma`, with its sums taken over all the blocks."""
        spread, X = self.sums[1], self.sample.X
        if kind is not ChiSquared:
            mean = self.sums[0] / self.sample.n_columns
            # If all entries are equal, the rounding of their mean would pass for a spread.
            if X.min() == X.max() and abs(float(X.max()) - mean) < 1e-10 * abs(mean):
                mean = float(X.max())
            power = 1 if kind is Laplacian else 2
            spread = sum(self.on_blocks(partial(_deviation, self.total, mean, power)))
        return kind._inverse(float(spread), self.sample, np.ones(self.sample.n_rows))

    def fetch(self, rows: Ints) -> tuple[Matrix, Floats]:
        """X and y of these rising rows, with X dense or sparse as it was given."""
        starts = self.blocks.starts
        pieces = np.split(rows, rows.searchsorted(starts[1:-1]))
        places = [own - first for own, first in zip(pieces, starts[:-1], strict=True)]
        X, y = zip(*self.on_blocks(_take, places), strict=True)
        return Matrix(stack(list(X), self.sample.is_sparse)), np.concatenate(y)

    def deal(self, folds: Ints) -> Floats:
        """Give each block its part of the folds, which go with all the rows class by class. Return
        the (fold, class) totals of the weights outside each fold."""
        pieces = np.split(folds.astype(np.int8), self.counts.T.cumsum()[:-1])
        self.folds = [
            np.concatenate(pieces[b :: len(self.counts)]) for b in range(len(self.counts))
        ]
        totals = self.on_blocks(partial(_outside, int(folds.max()) + 1), self.folds)
        return np.array(totals).sum(axis=0)

    def by_class(self, parts: list[Floats], labels: Any = slice(None)) -> Floats:
        """Join the blocks' values for their rows of these classes, keeping them class by class."""
        ends = self.counts[:, labels].cumsum(axis=1)[:, :-1]
        pieces = [np.split(part, own) for part, own in zip(parts, ends, strict=True)]
        return np.concatenate([piece for line in zip(*pieces, strict=True) for piece in line])

    def counts_of(self, problem: Problem) -> Floats:
        """Its rows in each block."""
        labels = list(problem.labels) if isinstance(problem, Separation) else [0]
        return self.counts[:, labels].sum(axis=1).astype(np.float64)

    def is_filled(self, problem: Problem) -> bool:
        """Whether its own start is other than 0."""
        if isinstance(problem, Enclosure):
            return True
        return bool((problem.tube if isinstance(problem, Regression) else problem.price).nu)

    def bound(self, problem: Problem) -> float:
        """On its variables, if it starts at 0; otherwise 0."""
        if isinstance(problem, Enclosure) or self.is_filled(problem):
            return 0.0
        return (
            problem if isinstance(problem, Regression) else problem.price
        ).C * self.largest_weight


def _with_rows(
    function: Callable[..., Any], factors: Floats | None, block: Block, *rest: Any
) -> Any:
    return function(block, Rows(block.y, block.weights, factors), *rest)


def _survey(total: float, rate: float, block: Block, rows: Rows) -> Survey:
    kept, moments = rows.kept, block.matrix.moments(Team())
    sums = np.einsum("ki,i", moments[[0, 2]][:, kept], block.weights[kept] / total)
    chosen = [kept[:: max(1, round(1 / rate))], rows.order[rows.starts[:-1][rows.sizes > 0]]]
    if len(kept):
        chosen.append(kept[[moments[1, kept].argmax()]])
    sample = np.unique(np.concatenate(chosen))
    return Survey(rows.sizes, rows.weights.max(), sums, sample, *_take(block, rows, sample))


def _deviation(total: float, mean: float, power: int, block: Block, rows: Rows) -> float:
    """The block's share of the mean row's sum of |x_k - mean| ** power."""
    matrix, X = block.matrix, block.matrix.X
    with np.errstate(over="ignore", invalid="ignore"):
        if matrix.is_sparse:
            terms = np.abs(X.data.astype(np.float64) - mean) ** power
            stored = Matrix(type(X)((terms, X.indices, X.indptr), shape=X.shape)).moments(Team())[0]
            sums = stored + (matrix.n_columns - np.diff(X.indptr)) * np.abs(mean) ** power
        else:
            sums = matrix.moments(Team(), np.full(matrix.n_columns, mean))[1 if power == 2 else 2]
        return float(np.einsum("i,i", sums[rows.kept], block.weights[rows.kept] / total))


def _take(block: Block, rows: Rows, places: Ints) -> tuple[Data, Floats]:
    return block.matrix.X[places], np.zeros(len(places)) if block.y is None else block.y[places]


def _outside(n_folds: int, block: Block, rows: Rows, folds: Ints) -> Floats:
    order, k = rows.order, len(rows.sizes)
    labels, weights = block.y[order], rows.weights[order]
    return np.array([np.bincount(labels, weights * (folds != f), k) for f in range(n_folds)], float)
