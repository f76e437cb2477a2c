"""The pairs of a multi-class kernel model: (0, 1), (0, 2), ..., (k - 2, k - 1)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastsmo._kernels.matrix import Gram
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import spread
from fastsmo._solvers.dual.small_pairs import LARGEST_PAIR, solve_pairs
from fastsmo._types import Floats, Ints

BATCH = 128  # small pairs in one call


class Pairs:
    """The classes' rows, and each pair's boundary as it is found."""

    def __init__(self, labels: Ints, kept: Ints, k: int) -> None:
        self.labels, self.k = labels, k
        self.sizes = np.bincount(labels[kept], minlength=k)
        self.rows = kept[np.argsort(labels[kept].astype(np.min_scalar_type(k)), kind="stable")]
        self.starts = np.concatenate([[0], self.sizes.cumsum()])
        self.classes = np.ascontiguousarray(np.argwhere(np.arange(k)[:, None] < np.arange(k)))
        first, second = self.sizes[self.classes.T]
        self.n_rows = first + second
        # A class without weight always loses, and needs no fit to say so.
        self.unsolved = (first > 0) & (second > 0)
        self.intercepts = np.sign(first - second).astype(np.float64)
        self.n_iter = np.zeros(len(first), np.int64)
        self._found: list[tuple[Ints, Ints, Floats]] = []  # support vectors' pairs, rows, coef

    def members(self, c: int) -> Ints:
        return self.rows[self.starts[c] : self.starts[c + 1]]

    def record(self, pair: int, rows: Ints, coef: Floats, intercept: float, n_iter: int) -> None:
        used = (coef != 0).nonzero()[0]
        self._found.append((np.full(len(used), pair), rows[used], coef[used]))
        self.intercepts[pair], self.n_iter[pair] = intercept, n_iter

    def solve_small(self, gram: Gram, bounds: Floats, tol: float, team: Team) -> None:
        """Fit C-SVC to the small pairs, if they are many and rounding is no concern."""
        small = np.flatnonzero(self.unsolved & (self.n_rows <= LARGEST_PAIR))
        if len(small) < 20 or not bounds.max() * gram.typical_value < 1e10 * tol:
            return
        bounds = bounds[self.rows]

        def solve(tiles: Tiles, chosen: Ints) -> None:
            facts, rows, coef = solve_pairs(
                tiles, self.rows, self.starts, bounds, self.classes[chosen], tol
            )
            solved = facts[:, 0] < tol
            places = np.arange(len(chosen)).repeat(facts[:, 3].astype(np.intp))
            keep = solved[places]
            self._found.append((chosen[places[keep]], rows[keep], coef[keep]))
            self.intercepts[chosen], self.n_iter[chosen] = facts[:, 1], facts[:, 2]
            self.unsolved[chosen] = ~solved

        def make_worker(own: Team) -> Callable[[Ints], None]:
            return partial(solve, Tiles(gram.function, gram.rows, gram.rows, False, own))

        batches = np.array_split(small, max(4, len(small) // BATCH))
        spread(make_worker, batches, min(team.size, len(small) // 20), team)

    def pack(self) -> tuple[Ints, Ints, Floats]:
        """Return `support_`, `n_support_` and the coefficients in LIBSVM's layout."""
        pairs, rows, coef = map(np.concatenate, zip(*self._found, strict=True))
        column = np.zeros(len(self.labels), np.intp)
        column[rows] = 1
        support = self.rows[column[self.rows] > 0]
        column[support] = np.arange(len(support))
        own = self.labels[rows]
        other = self.classes.sum(axis=1)[pairs] - own
        dual_coef = np.zeros((self.k - 1, len(support)))
        dual_coef[other - (other > own), column[rows]] = coef
        return support, np.bincount(self.labels[support], minlength=self.k), dual_coef
