"""The accuracy of many small SVC fits on one kernel matrix, several to a call of the solver.

Making a model outlasts solving such a fit, and holds the interpreter. So each fit's classes are
taken as further classes of one problem, of which only the pairs within a fit are solved. Whatever
is unusual, down to a warning, is left to an ordinary fit.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._estimators import inputs
from fastsmo._estimators.shared_kernel import SharedKernel
from fastsmo._estimators.svc import SVC
from fastsmo._kernels.functions import UNIT64
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._models.pairwise import tally
from fastsmo._parallel.team import Team
from fastsmo._problems.one_vs_one import Boundaries, pairs_of
from fastsmo._problems.small_pairs import solve_pairs
from fastsmo._search.sharing import is_valid
from fastsmo._solvers.dual.driver import is_moderate
from fastsmo._solvers.dual.small import STATUS, SmallSolver
from fastsmo._types import Data, Floats, Ints

MOST_CLASSES = 10  # with more, the pairs of a single fit repay its model
PAIRS_AT_ONCE = 10  # up to which the solver treats each as it would a lone pair


class Stacked(NamedTuple):
    """As `one_vs_one.Classes`, for the classes of several fits."""

    k: int
    rows: Ints
    starts: Ints
    pairs: Ints


class Scored(NamedTuple):
    accuracies: list[list[float]]  # for each set of scored rows, of each fit
    fit_time: float  # for each fit
    score_time: float


class SmallFits:
    """For `K` of all the rows, whose `values` are at hand, and `k` classes."""

    def __init__(self, K: KernelMatrix, values: Floats, k: int) -> None:
        self.K, self.values, self.k, self.pairs = K, values, k, pairs_of(k)
        self.n_at_once = max(1, PAIRS_AT_ONCE // len(self.pairs))
        outputs = np.zeros((k, k), np.int64)
        outputs[tuple(self.pairs.T)] = np.arange(len(self.pairs))
        # (line of the table, class): the pair that the coefficient belongs to
        self.outputs = (outputs + outputs.T)[~np.eye(k, dtype=bool)].reshape(k, k - 1).T

    @classmethod
    def if_suited(
        cls, kernel: SharedKernel, models: Sequence[Any], y: Data, team: Team
    ) -> Self | None:
        n_rows = kernel.rows.n_rows
        if not (kernel.is_fixed and n_rows <= tuning.FLOAT64_ROWS and all(map(_is_plain, models))):
            return None
        if (read := _read_labels(models[0], [y], n_rows)) is None:
            return None
        K, rows = kernel.build(models[0], kernel.matrix, np.ones(n_rows), team), np.arange(n_rows)
        with K.on(team) as evaluator:
            return cls(K, evaluator.block(rows, rows), len(read[0]))

    def cycles(self, n_rows: int) -> float:
        """Roughly, of a fit to so many rows."""
        return (self.k - 1) * n_rows * (300 + 16 * n_rows / self.k)

    def walk(
        self,
        models: Sequence[Any],
        targets: Sequence[Data],
        trains: Sequence[Ints],
        scored: Sequence[Sequence[Ints]],
        team: Team,
    ) -> Iterator[Scored]:
        """Fit each model of a path to each of the `targets` on its rows, from the last solution.
        It stops early at any that needs an ordinary fit."""
        started, first, k, m = time.perf_counter(), models[0], self.k, len(trains)
        read = _read_labels(first, targets, len(self.values))
        if read is None or len(read[0]) != k or not all(len(r) for each in scored for r in each):
            return
        names, labels = read
        is_train = np.zeros(labels.shape, bool)
        for line, train in zip(is_train, trains, strict=True):
            line[train] = True
        fits, rows = is_train.nonzero()
        keys = (labels[is_train] + k * fits).astype(np.uint8)
        sizes = np.bincount(keys, minlength=m * k)
        pairs = (self.pairs + k * np.arange(m)[:, None, None]).reshape(-1, 2)
        capacity = int(sizes[pairs].sum(axis=1).max())
        has_repeats = len(rows) < sum(map(len, trains))
        if has_repeats or not sizes.all() or capacity > tuning.SMALL_VARIABLES:
            return
        if (factors := _class_weights(first, names, sizes.reshape(m, k))) is None:
            return
        order = keys.argsort(kind="stable")
        rows, weights, own = rows[order], factors.repeat(sizes), keys[order] % k
        classes: Any = Stacked(m * k, rows, np.append(0, sizes.cumsum()), pairs)
        found, options = Boundaries(classes), first._options()
        in_table = k * fits + np.arange(k - 1)[:, None], np.arange(len(rows))
        coef = np.zeros((m, len(self.pairs), len(self.values)))
        in_coef = fits, self.outputs[:, own], rows
        with self.K.on(team) as evaluator:
            solver, chosen = SmallSolver(evaluator, options, capacity), np.arange(len(pairs))
            for model in models:
                team.check_in()
                price = model._price()
                if not is_moderate(self.K, price.C * factors.max(), options):
                    return
                verdicts = solve_pairs(solver, classes, chosen, weights, price, found, None, True)
                gap = found.gaps.max() + 2 * UNIT64 * np.abs(found.intercepts).max()
                if (verdicts != STATUS.index("optimal")).any() or not gap < options.tol:
                    return
                fitted, coef[in_coef] = time.perf_counter(), found.coef[in_table]
                scores = [self._score(coef, found.intercepts, labels, each) for each in scored]
                yield Scored(scores, (fitted - started) / m, (time.perf_counter() - fitted) / m)
                started = time.perf_counter()

    def _score(
        self, coef: Floats, intercepts: Floats, labels: Ints, each: Sequence[Ints]
    ) -> list[float]:
        counts = np.array([len(rows) for rows in each])
        fits, rows = np.arange(len(each)).repeat(counts), np.concatenate(each)
        if len(self.pairs) * len(each) <= PAIRS_AT_ONCE:  # a thin product only reads the values
            sums = (coef.reshape(-1, len(self.values)) @ self.values).reshape(coef.shape)
            sums = sums[fits, :, rows]
        else:
            sums = self.values[rows] @ coef[0].T
        values = np.add(sums, intercepts.reshape(len(each), -1)[fits], order="C")
        winners = values[:, 0] <= 0 if self.k == 2 else tally(values, self.k, False).argmax(axis=1)
        return list(np.bincount(fits, winners == labels[fits, rows]) / counts)


def _is_plain(model: Any) -> bool:
    if type(model) is not SVC or not is_valid(model):
        return False
    return model.probability == "deprecated" and model._may_resume and not model.break_ties


def _read_labels(model: Any, targets: Sequence[Data], n_rows: int) -> tuple[Any, Ints] | None:
    """The classes, and (target, row) their numbers."""
    with suppress(TypeError, ValueError):
        if np.ndim(targets[0]) != 1:
            return None
        columns = np.array([inputs.read_column(model, y, n_rows) for y in targets])
        if len(np.unique(columns[0])) <= MOST_CLASSES:
            names, labels = inputs.read_labels(model, columns.ravel(), columns.size)
            return (names, labels.reshape(columns.shape)) if len(names) > 1 else None
    return None


def _class_weights(model: Any, names: Any, sizes: Ints) -> Floats | None:
    """Of each fit's classes, if they are all positive."""
    if model.class_weight is None:
        return np.ones(sizes.size)
    with suppress(TypeError, ValueError):
        factors = np.concatenate(
            [inputs.weigh_classes(model.class_weight, names, 1.0 * own) for own in sizes]
        )
        return factors if factors.min() > 0 else None
    return None
