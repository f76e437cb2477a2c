"""A block's part in a kernel fit: it keeps its rows' variables, scores and error bounds.

Workers may differ in their instruction sets, and so in how they round a kernel value. A move that
is undone therefore keeps its errors: the bounds of all the moves are added up.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._dask.kernel_problems import Problem, Rows
from fastsmo._dask.training_set import Block
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import UNIT64, Kernel
from fastsmo._kernels.matrix import Evaluator, KernelMatrix
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import thread_count
from fastsmo._solvers.dual.certificate import EXTENDED, FLOAT64, RUNNING
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Data, Floats, Ints, Mask

# A variable has an index in its block's dual, and a row in the whole training set.
CHANGE = np.dtype([("block", "i8"), ("index", "i8"), ("alpha", "f8")])
VARIABLE = np.dtype(
    [*CHANGE.descr, ("row", "i8"), ("group", "i8")]
    + [(name, "f8") for name in ("target", "gain", "low", "high")]
)
# One group's share of the KKT conditions. `up` is the largest gain of a variable that may rise, and
# `down` the largest negated gain of one that may fall; `top` and `bottom` include the errors.
EXTREMES = ("up", "down", "top", "bottom", "float64_error")
SUMS = ("n_movable", "n_free", "free_gain", "n_violators", "excess", "size", "squares", "n_checked")
SUMMARY = np.dtype([(name, "f8") for name in EXTREMES + SUMS])


class Setting(NamedTuple):
    """What is the same for every block and pass."""

    kernel: Kernel
    is_sparse: bool
    factors: Floats | None  # of the classes
    cache_bytes: int
    n_jobs: int  # within a task

    def matrix(self, X: Data, team: Team, kept: Ints | None = None) -> KernelMatrix:
        kept = np.arange(X.shape[0]) if kept is None else kept
        return KernelMatrix(self.kernel, Matrix(X), kept, self.cache_bytes, team)


class Move(NamedTuple):
    changes: Any  # of dtype CHANGE
    travel: float  # sum |change_j| r_j
    single: bool  # whether float32 will do


class Check(NamedTuple):
    """Recompute the rows whose gain may lie outside a window as wide as `goal`."""

    middles: list[float]
    goal: float
    precision: int  # at the least


class Request(NamedTuple):
    """For variables of the next working set."""

    levels: list[float] | None  # None asks for a plain sample
    quotas: Ints  # per block
    needs_support: bool  # all of it, besides
    seed: int


class Step(NamedTuple):
    """What one pass does for one problem, in this order."""

    problem: Problem
    cap: float  # on the bounds
    action: Move | Check | None  # None goes on with the last one
    places: Ints  # among the sources,
    coef: Floats  # whose kernel values are added with these factors
    request: Request | None


@dataclass(frozen=True)  # which Dask does not look into
class Orders:
    steps: dict[int, Step]
    sources: Data = None


class Offer(NamedTuple):
    """Variables of some problems, with their rows."""

    rows: Ints  # rising
    X: Data
    variables: dict[int, Any]
    summaries: dict[int, Any]  # per group


@dataclass(frozen=True)
class Holding:
    """What a block keeps from pass to pass. Dask may reuse it, so it is never changed."""

    number: int
    first_row: int
    folds: Ints | None = None
    points: dict[int, Point] = field(default_factory=dict)
    offer: Offer | None = None


class Point:
    """One problem's variables on one block."""

    def __init__(self, dual: Dual) -> None:
        self.alpha = np.zeros(len(dual.target))
        self.scores, self.errors = np.zeros((2, len(dual.rows)))
        self.precision = np.full(len(dual.rows), RUNNING, np.int8)
        self.single = False
        self.checked: Ints | None = None  # the rows that are being recomputed,
        self.earlier = np.zeros(0)  # and their scores before

    def move(self, dual: Dual, number: int, move: Move, magnitudes: Floats) -> None:
        own = move.changes[move.changes["block"] == number]
        self.alpha[own["index"]] = own["alpha"]
        # Changes are rounded, and so are a row's coefficient and its quotient by the margin.
        self.errors += (8 * UNIT64 * move.travel) * magnitudes[dual.rows]
        self.single, self.checked, self.precision[:] = move.single, None, RUNNING

    def open(self, dual: Dual, check: Check) -> None:
        """Clear the scores that more precision could settle."""
        gain, errors, rising, falling = self.gains(dual)
        need = _need(gain - _by_group(dual, check.middles), rising, falling) + errors
        need = need.reshape(-1, len(dual.rows)).max(axis=0)
        # The middle will shift a little, which should not open more rows.
        room = check.goal * np.where(self.precision == RUNNING, 0.45, 0.4999)
        self.checked = places = ((need > room) & (self.precision < EXTENDED)).nonzero()[0]
        self.earlier = self.scores[places]
        self.precision[places] = np.maximum(self.precision[places] + 1, check.precision)
        self.scores[places] = self.errors[places] = 0

    def add(self, K: Evaluator, dual: Dual, sources: Ints, coef: Floats) -> None:
        """K[rows, sources] @ coef, for all the rows or those being recomputed."""
        matrix = K.matrix
        error = matrix.float32_error * float(np.abs(coef).max())
        single = (
            self.single
            and self.checked is None
            and 4 * matrix.rank >= len(coef)
            and error < tuning.FLOAT32_ERROR * max(dual.least_scale, 1.0)
        )
        chosen = np.arange(len(dual.rows)) if self.checked is None else self.checked
        is_extended = self.precision[chosen] > FLOAT64
        total = float(np.einsum("i,i", np.abs(coef), matrix.magnitudes[sources]))
        for places, extended in ((chosen[~is_extended], False), (chosen[is_extended], True)):
            if not len(rows := dual.rows[places]):
                continue
            if extended:
                values, errors, mass = K.exact_times(rows, sources, coef)
            else:
                values, mass = K.times(rows, sources, coef, single)
                errors = matrix.error_bound(rows, sources, coef, mass, single)
                mass = total * matrix.magnitudes[rows]
            self.scores[places] += values
            # The sum's rounding, and that of dividing the coefficients by the margin.
            roundings = np.abs(self.scores[places]) + mass * dual.is_normalised
            self.errors[places] += errors + 1.01 * UNIT64 * roundings

    def gains(self, dual: Dual) -> tuple[Floats, Floats, Mask, Mask]:
        """Per variable: the gain, a bound on its error, and whether it may rise and may fall."""
        scores = dual.by_variable(self.scores)
        errors = dual.by_variable(self.errors) + 4 * UNIT64 * (abs(dual.target) + abs(scores))
        return dual.target - scores, errors, self.alpha < dual.high, self.alpha > dual.low

    def survey(
        self, dual: Dual, number: int, request: Request, magnitudes: Floats
    ) -> tuple[Ints, Any]:
        """The variables to offer, and each group's summary."""
        gain, errors, rising, falling = self.gains(dual)
        free, quota = rising & falling, int(request.quotas[number])
        need = _need(gain - _by_group(dual, request.levels or [0.0]), rising, falling)
        # The worst violators are mostly noise, which would pull the model too far. So take the free
        # variables, then violators at random, and then those that are nearest to violating.
        draws = np.random.default_rng([request.seed, number]).random(len(gain))
        priority = np.where((need > 0) | (request.levels is None), 1 + draws, need)
        priority[free.nonzero()[0][_largest(draws[free], quota // 2)]] = 3
        is_chosen = (self.alpha != 0) & request.needs_support
        is_chosen[_largest(np.where(rising | falling, priority, -np.inf), quota)] = True

        summary = np.zeros(2, SUMMARY)
        terms = self.alpha * dual.by_variable(magnitudes[dual.rows])
        for own, group in zip(summary, (slice(dual.split), slice(dual.split, None)), strict=True):
            for sign, may, plain, bound in (
                (1, rising, "up", "top"),
                (-1, falling, "down", "bottom"),
            ):
                signed = np.where(may[group], sign * gain[group], -np.inf)
                own[plain] = signed.max(initial=-np.inf)
                own[bound] = (signed + errors[group]).max(initial=-np.inf)
                # These close the gap if nothing else does, and are partners for the other side.
                is_chosen[group][_largest(signed, 1 + quota // tuning.DASK_EXTREME_SHARE)] = True
            own["n_movable"] = np.count_nonzero((rising | falling)[group])
            own["n_free"], own["free_gain"] = free[group].sum(), gain[group][free[group]].sum()
            own["n_violators"] = np.count_nonzero(need[group] > 0)
            own["excess"] = self.alpha[group].sum() - dual.start[group].sum()
            own["size"] = np.abs(self.alpha[group]).sum()
            own["squares"] = np.square(terms[group]).sum()
        if self.checked is not None:
            shifts = (self.scores[self.checked] - self.earlier)[
                self.precision[self.checked] > FLOAT64
            ]
            summary["n_checked"], summary["float64_error"] = len(self.checked), _top(abs(shifts))
        summary["top"] += 0 * (gain.sum() + errors.sum())  # NaN unless all are finite
        return is_chosen.nonzero()[0], summary


def advance(setting: Setting, block: Block, held: Holding, orders: Orders) -> Holding:
    """One pass over a block."""
    rows, n_rows = Rows(block.y, block.weights, setting.factors, held.folds), block.matrix.n_rows
    duals = {p: _dual(step, rows) for p, step in orders.steps.items()}
    duals = {p: dual for p, dual in duals.items() if len(dual.rows)}
    points, variables, summaries = dict(held.points), {}, {}
    if duals:
        X = stack([block.matrix.X, orders.sources], setting.is_sparse)
        kept = np.concatenate([rows.kept, np.arange(n_rows, X.shape[0])])
        with Team(thread_count(setting.n_jobs)) as team, np.errstate(all="ignore"):
            matrix = setting.matrix(X, team, kept)
            for p, dual in duals.items():
                step = orders.steps[p]
                points[p] = point = copy.deepcopy(points[p]) if p in points else Point(dual)
                if isinstance(step.action, Move):
                    point.move(dual, held.number, step.action, matrix.magnitudes)
                elif step.action is not None:
                    point.open(dual, step.action)
                if len(step.coef):
                    with matrix.on(team) as K:
                        point.add(K, dual, n_rows + step.places, step.coef.copy())
                if step.request is not None:
                    chosen, summaries[p] = point.survey(
                        dual, held.number, step.request, matrix.magnitudes
                    )
                    variables[p] = _describe(held, dual, chosen, point.alpha, point.scores)
    return replace(held, points=points, offer=_offer(setting, block, held, variables, summaries))


def starts(
    setting: Setting, block: Block, held: Holding, orders: Orders, guessed: dict[int, Ints]
) -> Offer:
    """The variables that a cold start fills, at their values there, and those of these rows."""
    rows, variables = Rows(block.y, block.weights, setting.factors, held.folds), {}
    for p, step in orders.steps.items():
        dual = _dual(step, rows)
        is_guessed = np.isin(held.first_row + dual.rows, guessed.get(p, ()))
        chosen = ((dual.start != 0) | np.resize(is_guessed, len(dual.start))).nonzero()[0]
        variables[p] = _describe(held, dual, chosen, dual.start, np.zeros(len(dual.rows)))
    return _offer(setting, block, held, variables, {})


def supports(
    setting: Setting, block: Block, held: Holding, orders: Orders, with_scores: bool
) -> tuple[Offer, dict[int, Any]]:
    """The variables that are not 0, and if asked, all the scores."""
    rows, variables, scores = Rows(block.y, block.weights, setting.factors, held.folds), {}, {}
    for p, step in orders.steps.items():
        dual = _dual(step, rows)
        point = held.points.get(p) or Point(dual)
        chosen = (dual.by_variable(dual.by_row(point.alpha)) != 0) & (point.alpha != 0)
        variables[p] = _describe(held, dual, chosen.nonzero()[0], point.alpha, point.scores)
        scores[p] = point.scores if with_scores else np.zeros(0)
    return _offer(setting, block, held, variables, {}), scores


def stack(parts: list[Data], is_sparse: bool) -> Data:
    """A new array of these rows, in one layout whatever theirs are."""
    parts = [part for part in parts if part is not None]
    if is_sparse:
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.concatenate([part.toarray() if sp.issparse(part) else part for part in parts])


def _dual(step: Step, rows: Rows) -> Dual:
    dual = step.problem.dual(rows)
    if step.cap == np.inf:
        return dual
    return replace(dual, low=np.maximum(dual.low, -step.cap), high=np.minimum(dual.high, step.cap))


def _describe(held: Holding, dual: Dual, chosen: Ints, alpha: Floats, scores: Floats) -> Any:
    found, places = np.empty(len(chosen), VARIABLE), chosen % max(len(dual.rows), 1)
    found["block"], found["index"], found["group"] = held.number, chosen, chosen >= dual.split
    found["row"], found["alpha"] = held.first_row + dual.rows[places], alpha[chosen]
    found["low"], found["high"] = dual.low[chosen], dual.high[chosen]
    found["target"], found["gain"] = dual.target[chosen], dual.target[chosen] - scores[places]
    return found


def _offer(
    setting: Setting, block: Block, held: Holding, variables: dict[int, Any], summaries: Any
) -> Offer:
    rows = np.unique(np.concatenate([np.zeros(0, int), *(v["row"] for v in variables.values())]))
    X = stack([block.matrix.X[rows - held.first_row]], setting.is_sparse)
    return Offer(rows, X, variables, summaries)


def _by_group(dual: Dual, values: list[float]) -> Floats:
    return np.where(np.arange(len(dual.target)) < dual.split, values[0], values[-1])


def _need(gain: Floats, rising: Mask, falling: Mask) -> Floats:
    """By how much each variable violates the level 0; negative if it does not."""
    return np.maximum(np.where(rising, gain, -np.inf), np.where(falling, -gain, -np.inf))


def _largest(values: Floats, count: int) -> Ints:
    """The places of the `count` largest, except for those that are -inf."""
    places = np.arange(len(values))
    if count < len(values):
        places = np.argpartition(-values, count)[:count]
    return places[values[places] > -np.inf]


def _top(values: Floats) -> float:
    return float(values.max(initial=0.0))
