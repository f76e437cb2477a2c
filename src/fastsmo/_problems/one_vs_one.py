"""A boundary for every pair of classes: (0, 1), (0, 2), ..., (k - 2, k - 1).

A row meets each of the k - 1 other classes once, so its numbers are kept in a table of k - 1
lines, as LIBSVM keeps them: in the pair (i, j), line j - 1 holds class i's, and line i class j's.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache, partial

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.matrix import Evaluator, KernelMatrix
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._problems.small_pairs import solve_pairs
from fastsmo._problems.two_classes import (
    Boundary,
    NoMargin,
    Pair,
    Price,
    separate,
    unfinished_margin,
)
from fastsmo._solvers.dual.driver import is_moderate
from fastsmo._solvers.dual.problem import DualState, Options
from fastsmo._solvers.dual.small import STATUS, SmallSolver
from fastsmo._types import Floats, Ints


@lru_cache(maxsize=2)
def pairs_of(k: int) -> Ints:
    """(pair, 2): the two classes of each."""
    pairs = np.stack(np.triu_indices(k, 1), axis=1).astype(np.int64)
    pairs.flags.writeable = False
    return pairs


def places_of(starts: Ints, i: int, j: int) -> tuple[Ints, Ints]:
    """The lines and columns of the pair (i, j) in a table whose classes begin at `starts`."""
    first, second = np.arange(starts[i], starts[i + 1]), np.arange(starts[j], starts[j + 1])
    return np.repeat([j - 1, i], [len(first), len(second)]), np.concatenate((first, second))


class Classes:
    """The `kept` rows, class by class. The tables' columns are in this order."""

    def __init__(self, labels: Ints, kept: Ints, k: int) -> None:
        labels = labels[kept]
        self.k, self.sizes, self.pairs = k, np.bincount(labels, minlength=k), pairs_of(k)
        self.rows = kept[labels.astype(np.min_scalar_type(k)).argsort(kind="stable")]
        self.starts = np.zeros(k + 1, np.int64)
        self.sizes.cumsum(out=self.starts[1:])
        # The rows in the pair that a typical kernel value belongs to.
        self.typical_pair = 2 * float(self.sizes @ self.sizes) / len(self.rows)
        self.is_scattered = k > 10 and self.typical_pair < tuning.TINY_PAIR_ROWS


class PairError(NoMargin):
    def __init__(self, message: str, pair: int) -> None:
        super().__init__(message)
        self.pair = pair


class Boundaries:
    """The state of a one-vs-one fit. Decision values are positive for a pair's first class."""

    def __init__(self, classes: Classes, coef: Floats | None = None) -> None:
        self.classes = classes
        self.coef = np.zeros((classes.k - 1, len(classes.rows))) if coef is None else coef
        self.intercepts, self.gaps = np.zeros((2, len(classes.pairs)))
        self.n_iter = np.zeros(len(classes.pairs), np.int64)
        self.methods: set[str] = set()
        self.large: dict[int, Boundary] = {}  # the pairs that were solved one by one
        self.small_status = "optimal"  # of the others
        self.held_out: Floats | None = None  # a table of cross-validated decision values

    def unfinished(self) -> Boundaries:
        """A copy for a watcher, which claims nothing of its gaps."""
        copy = Boundaries(self.classes, self.coef.copy())
        copy.intercepts[:], copy.gaps[:], copy.n_iter[:] = self.intercepts, np.inf, self.n_iter
        copy.small_status, copy.held_out = "halted", self.held_out
        return copy


def solve_one_vs_one(
    K: KernelMatrix,
    classes: Classes,
    weights: Floats,
    price: Price,
    start: Boundaries | None,
    options: Options,
    team: Team,
    folds: Ints | None = None,
) -> Boundaries:
    """`weights` and `folds` go with `classes.rows`. A row in a fold other than -1 gets its held-out
    value from a fit without that fold."""
    found = Boundaries(classes, None if start is None else start.coef.copy())
    pairs = np.arange(len(classes.pairs))
    if not classes.sizes.all():  # a class without weight always loses, and needs no fit to say so
        first, second = classes.sizes[classes.pairs.T]
        found.intercepts[:], pairs = np.sign(first - second), pairs[(first > 0) & (second > 0)]
        for empty in (classes.sizes == 0).nonzero()[0].tolist():  # whatever the start had there
            found.coef[max(empty - 1, 0), : classes.starts[empty]] = 0
            found.coef[min(empty, classes.k - 2), classes.starts[empty] :] = 0
    if folds is not None:
        found.held_out = np.zeros(found.coef.shape)
    team.follow("state", found.unfinished)
    for page, chosen in _pages(K, classes, pairs, price.C * weights.max(), options.tol, team):
        solve = partial(_Pairs, page, classes, price, options, found.held_out)
        solve(weights, found, start, True).run(chosen, team)
        for fold in range(0 if folds is None else folds.max() + 1):
            part = Boundaries(classes)
            solve(np.where(folds == fold, 0.0, weights), part, None, False).run(chosen, team)
        del page, solve
    return found


def _pages(
    K: KernelMatrix, classes: Classes, pairs: Ints, bound: float, tol: float, team: Team
) -> Iterator[tuple[KernelMatrix, Ints]]:
    """Small pairs need most of K. If it is too large to store, the classes are put in groups, and
    the values of two groups are stored at a time."""
    dtype, size = None, math.isqrt(K.cache_bytes // 4) - 64
    if classes.k > 3 and classes.typical_pair < tuning.STORED_PAIR_ROWS:
        dtype = K.storage_type(size, bound, tol, classes.is_scattered)
        if dtype is None:  # in float64 it may fit
            size = int(size / math.sqrt(2))
            dtype = K.storage_type(size, bound, tol, classes.is_scattered)
    if not dtype or classes.sizes.max() > size // 2:
        yield K, pairs
        return
    groups, group, filled = np.empty(classes.k, np.int64), 0, 0
    for c, count in enumerate(classes.sizes.tolist()):
        if filled + count > size // 2:
            group, filled = group + 1, 0
        groups[c], filled = group, filled + count
    space: Floats = np.empty(size * (size + 48), dtype)  # fresh pages are slow to touch
    keys = groups[classes.pairs[pairs]] @ [group + 1, 1]
    for key in np.unique(keys).tolist():
        a, b = divmod(key, group + 1)
        sizes = classes.sizes * ((groups == a) | (groups == b))
        rows, skips = classes.rows[(sizes > 0).repeat(classes.sizes)], None
        if a != b:  # of its own group, a row then meets only its own class
            group_starts = sizes[groups == a].sum() * (groups == b)
            skips = np.column_stack([group_starts, sizes.cumsum() - sizes]).repeat(sizes, axis=0)
        yield K.stored(rows, dtype, team, skips=skips, space=space), pairs[keys == key]


class _Pairs:
    """Solves pairs into `found`. The main fit writes all its rows' decision values to `values`,
    and a fold's fit those of the rows that it leaves out."""

    def __init__(
        self,
        K: KernelMatrix,
        classes: Classes,
        price: Price,
        options: Options,
        values: Floats | None,
        weights: Floats,
        found: Boundaries,
        start: Boundaries | None,
        is_main: bool,
    ) -> None:
        self.K, self.classes, self.price, self.options = K, classes, price, options
        self.values, self.weights, self.found = values, weights, found
        self.start, self.is_main = start, is_main
        self.evaluators: dict[Team, Evaluator] = {}
        self.solvers: dict[Team, SmallSolver] = {}

    def run(self, pairs: Ints, team: Team) -> None:
        sizes = np.add(*self.classes.sizes[self.classes.pairs[pairs].T])
        value_cycles = 2 + (not self.K.store) * self.K.rows.cycles / 8
        with ExitStack() as self.stack:
            self.share, is_open = 1.0, sizes > tuning.SMALL_VARIABLES
            if not is_moderate(self.K, self.price.C * self.weights.max(), self.options):
                is_open[:] = True
            elif len(small := (~is_open).nonzero()[0]):
                self.capacity = int(sizes[small].max())
                cycles = len(small) * self.capacity * (300 + self.capacity * value_cycles)
                n_batches = int(min(len(small), 1 + cycles // tuning.CYCLES_TO_MAP * 4, 256))
                batches = (
                    np.array_split(pairs[small], n_batches) if n_batches > 1 else [pairs[small]]
                )
                verdicts = map_tasks(
                    team, self.solve_small, batches, [cycles / n_batches] * n_batches
                )
                is_open[small] = np.concatenate(verdicts) == 0
            if is_open.any():
                sizes = sizes[is_open].astype(np.float64)
                self.solve_large(pairs[is_open], sizes * (3000 + sizes * value_cycles / 4), team)

    def evaluator(self, team: Team) -> Evaluator:
        if team not in self.evaluators:
            self.evaluators[team] = self.stack.enter_context(self.K.on(team))
        self.evaluators[team].share = self.share
        return self.evaluators[team]

    def solve_small(self, pairs: Ints, team: Team) -> Ints:
        if team not in self.solvers:
            self.solvers[team] = SmallSolver(self.evaluator(team), self.options, self.capacity)
        tables = self.found, self.values, self.is_main
        verdicts = solve_pairs(
            self.solvers[team], self.classes, pairs, self.weights, self.price, *tables
        )
        self.found.methods.add("small")
        if (worst := verdicts.max()) > 1:
            self.found.small_status = STATUS[worst]
        return verdicts

    def solve_large(self, pairs: Ints, cycles: Floats, team: Team) -> None:
        """The pairs that run at once divide the memory, so a dominant one keeps the others out."""
        self.solvers.clear()
        most = min(team.size, int(cycles.sum() / cycles.max() + 1e-6), self.K.cache_bytes >> 22)
        self.share = 1 / max(1, most)
        map_tasks(team, self.solve_one, pairs.tolist(), cycles.tolist(), max(1, most))

    def solve_one(self, index: int, team: Team) -> None:
        K, found, (i, j) = self.evaluator(team), self.found, self.classes.pairs[index].tolist()
        lines, columns = places_of(self.classes.starts, i, j)
        rows, weights = self.classes.rows[columns], self.weights[columns]
        used = weights > 0
        pair = Pair(rows[used], int(used[: self.classes.sizes[i]].sum()), weights[used])
        start = None
        if self.start is not None:
            last = self.start.large.get(index)
            start = last.state if last else DualState(self.start.coef[lines, columns])

        def so_far() -> Boundaries:
            copy, state = found.unfinished(), team.so_far("dual")
            margin = unfinished_margin(state) if self.price.nu else 1.0
            copy.coef[lines[used], columns[used]] = state.coef / margin
            copy.intercepts[index] = duals.intercept(state) / margin
            copy.large[index] = Boundary(state)
            return copy

        if self.is_main:
            team.follow("state", so_far)
        try:
            boundary = separate(K, pair, self.price, start, self.options)
        except NoMargin as error:
            if self.is_main:
                raise PairError(str(error), index) from None
            return  # the main fit's values stand in
        if self.is_main:
            team.follow("state", found.unfinished)
        state, margin, _ = boundary
        found.coef[lines[used], columns[used]] = state.coef / margin
        found.intercepts[index] = duals.intercept(state) / margin
        found.gaps[index], found.n_iter[index] = state.gap / min(margin, 1.0), state.n_iter
        found.methods |= state.methods
        if not self.K.is_reused:
            boundary = boundary._replace(state=state._replace(scores=None))
        found.large[index] = boundary
        if self.values is not None:
            scored = used if self.is_main else ~used
            if self.is_main and state.scores:
                sums = state.scores.values
            else:
                single = bool(state.scores and state.scores.single)
                sums = K.times(rows[scored], pair.rows, state.coef, single)[0]
            self.values[lines[scored], columns[scored]] = sums / margin + found.intercepts[index]
