"""Fit a kernel estimator to a Dask array or frame. This module imports Dask.

The estimator publishes the model as it would in memory, from a small training set that holds the
support vectors and a sample. Only `support_` and `shape_fit_` then need the whole set's numbers.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastsmo._dask import kernel_models as models
from fastsmo._dask.kernel_problems import Separation
from fastsmo._dask.kernel_rounds import Coefficients, Solution
from fastsmo._dask.kernel_set import KernelSet
from fastsmo._dask.kernel_tasks import stack
from fastsmo._dask.training_set import Block, BlockSet
from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._estimators.dask_data import read_blocks
from fastsmo._estimators.kernel_data import build_kernel_matrix, is_built_in
from fastsmo._estimators.progress import offer_models
from fastsmo._kernels.functions import BUILT_IN, Kernel
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._models import probability
from fastsmo._models.pairwise import fit_sigmoids
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._problems.one_vs_one import Boundaries, Classes, pairs_of, places_of
from fastsmo._solvers.dual.problem import Unbounded
from fastsmo._types import Data, Floats, Ints


class Gathered(NamedTuple):
    """What the estimators' `_publish` reads of a training set."""

    X: None
    matrix: Matrix
    K: KernelMatrix
    rows: Ints
    names: Any = None
    classes: Any = None
    class_weight: Any = None


def fit_classifier(estimator: Any, X: Data, y: Data, sample_weight: Data, team: Team) -> None:
    estimator._warn_of_deprecation()
    inputs.require_y(estimator, y)
    blocks = _read(estimator, X, y, sample_weight, labelled=True)
    names = blocks.classes
    inputs.require_two_classes(names)
    factors = inputs.weigh_classes(estimator.class_weight, names, blocks.class_totals)
    estimator._check_feasible(totals := blocks.class_totals * factors)
    data = _kernel_set(estimator, blocks, factors, team)
    sizes = data.counts.sum(axis=0)

    pairs = [(i, j) for i, j in pairs_of(len(names)).tolist() if sizes[i] and sizes[j]]
    outside: dict[int | None, Floats] = {None: totals}
    if estimator._wants_probability():
        folds = probability.assign_folds(sizes, check_random_state(estimator.random_state))
        outside |= enumerate(data.deal(folds))
    problems = [
        Separation((i, j), (own[i], own[j]), estimator._price(), fold)
        for fold, own in outside.items()
        for i, j in pairs
    ]
    guesses = {}
    if estimator._can_warm_start(blocks.n_rows) and np.array_equal(names, estimator.classes_):
        guesses = {p: _last_pair(estimator, *pair) for p, pair in enumerate(pairs)}

    def publish(model: Any, found: list[models.Separated]) -> None:
        _publish_pairs(model, data, found)
        if model._wants_probability():
            starts, weights = np.cumsum([0, *sizes]), data.by_class(data.on_blocks(_weights))
            table = models.held_out_values(data, found, folds, starts)
            model._probA, model._probB = fit_sigmoids(table, weights, starts, team)

    offer_models(estimator, team, publish)
    try:
        found = models.separate_all(data, problems, guesses, estimator._options(), team)
    except models.Inseparable as error:
        first, second = names[list(error.labels)].tolist()
        raise ValueError(f"Classes {first!r} and {second!r} {error}") from None
    publish(estimator, found)


def fit_regressor(estimator: Any, X: Data, y: Data, sample_weight: Data, team: Team) -> None:
    inputs.require_y(estimator, y)
    data = _kernel_set(estimator, _read(estimator, X, y, sample_weight), None, team)
    try:
        solve = partial(models.regress, data, float(estimator.C), estimator._tube())
        _fit_single_output(estimator, data, solve, team)
    except Unbounded:
        raise ValueError(
            "No function of this kernel stays within epsilon of every target, so C=inf has no "
            "solution. Use a finite C or a larger epsilon."
        ) from None


def fit_one_class(estimator: Any, X: Data, sample_weight: Data, team: Team) -> None:
    blocks = _read(estimator, X, None, sample_weight)
    data = _kernel_set(estimator, blocks, None, team)
    _fit_single_output(estimator, data, partial(models.enclose, data, float(estimator.nu)), team)


def _read(
    estimator: Any, X: Data, y: Data, sample_weight: Data, labelled: bool = False
) -> BlockSet:
    if not is_built_in(estimator.kernel):
        raise ValueError(
            "A Dask array can be fitted only with a built-in kernel: a precomputed or callable one "
            "needs the whole n x n matrix in one place, and has no bound on its rounding errors. "
            "Pass X.compute() or a sample of it."
        )
    return read_blocks(estimator, X, y, sample_weight, labelled, _nothing)


def _nothing(block: Block) -> None:
    return None


def _weights(block: Block, rows: Any) -> Floats:
    return block.weights[rows.order]


def _kernel_set(estimator: Any, blocks: BlockSet, factors: Floats | None, team: Team) -> KernelSet:
    def build(sample: Matrix, scale_gamma: Callable[[type[Kernel]], float]) -> KernelMatrix:
        settled = copy.copy(estimator)
        if estimator.gamma == "scale":
            settled.gamma = scale_gamma(BUILT_IN[estimator.kernel])
        return build_kernel_matrix(settled, sample, np.ones(sample.n_rows), team)

    return KernelSet(blocks, factors, build, estimator.n_jobs or 1)  # Dask's threads fill the cores


def _fit_single_output(
    estimator: Any, data: KernelSet, solve: Callable[..., Solution], team: Team
) -> None:
    def publish(model: Any, found: Solution) -> None:
        rows, _, gathered = _gather(data, [found])
        coef = Coefficients(found.rows, found.state.coef).at(rows)
        model._publish(gathered, found.state._replace(coef=coef), team)
        _renumber(model, rows, data.blocks.n_rows)

    guesses = {}
    if estimator._can_warm_start(data.blocks.n_rows):
        guesses[0] = Coefficients(estimator.support_, estimator._dual_coef_[0])
    offer_models(estimator, team, publish)
    publish(estimator, solve(guesses, estimator._options(), team))


def _last_pair(estimator: Any, i: int, j: int) -> Coefficients:
    starts = np.cumsum([0, *estimator._n_support])
    lines, columns = places_of(starts, i, j)
    order = estimator.support_[columns].argsort()
    return Coefficients(
        estimator.support_[columns][order], estimator._dual_coef_[lines, columns][order]
    )


def _publish_pairs(model: Any, data: KernelSet, found: list[models.Separated]) -> None:
    found, k = [own for own in found if own.problem.fold is None], len(data.blocks.classes)
    rows, labels, gathered = _gather(data, [own.solution for own in found])
    classes = Classes(labels, gathered.rows, k)
    columns, table = classes.rows.argsort(), Boundaries(classes)
    first, second = classes.sizes[classes.pairs.T] > 0
    table.intercepts[:] = 1.0 * first - second  # a class without weight always loses
    for problem, solution, boundary in found:
        (i, j), (state, margin, _) = problem.labels, boundary
        index, places = i * (2 * k - i - 3) // 2 + j - 1, rows.searchsorted(solution.rows)
        table.coef[np.where(labels[places] == i, j - 1, i), columns[places]] = state.coef / margin
        table.intercepts[index] = duals.intercept(state) / margin
        table.gaps[index], table.n_iter[index] = state.gap / min(margin, 1.0), state.n_iter
        table.methods |= state.methods
        table.large[index] = boundary
    labelled = gathered._replace(
        names=data.blocks.classes, classes=classes, class_weight=data.factors
    )
    model._publish(labelled, table, Team())
    _renumber(model, rows, data.blocks.n_rows)


def _gather(data: KernelSet, found: list[Solution]) -> tuple[Ints, Any, Gathered]:
    """The support vectors, with the sample, which has every class and any row to blame."""
    rows = np.unique(np.concatenate([data.sample_rows, *(own.rows for own in found)]))
    matrix, y = data.fetch(rows)
    is_same = matrix.is_sparse == data.setting.is_sparse
    K = data.setting.matrix(
        matrix.X if is_same else stack([matrix.X], not matrix.is_sparse), Team()
    )
    return rows, y, Gathered(None, matrix, K, K.kept)


def _renumber(model: Any, rows: Ints, n_rows: int) -> None:
    model.support_ = rows[model.support_].astype(np.int32 if n_rows < 2**31 else np.int64)
    model.shape_fit_ = (n_rows, model.shape_fit_[1])
