"""Rounds of a kernel fit, which all its problems share.

In a round the client solves each problem's working set, and sends the rows that moved. Every block
adds their kernel values to its scores, and offers variables for the next working sets. A block's
state follows from its rows and the orders so far, so Dask can recompute one that is lost.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._dask import kernel_tasks as tasks
from fastsmo._dask.blocks import compute, persist
from fastsmo._dask.kernel_ascent import RemoteAscent
from fastsmo._dask.kernel_problems import Problem
from fastsmo._dask.kernel_set import KernelSet
from fastsmo._dask.kernel_tasks import Check, Holding, Move, Offer, Orders, Step
from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.driver import SETTLED
from fastsmo._solvers.dual.problem import Dual, DualState, Options, Unbounded
from fastsmo._types import Floats, Ints

NO_PLACES, NO_COEF = np.zeros(0, np.int64), np.zeros(0)
# Orders travel inside the graph, since data that was scattered is lost with its worker.
LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


class Coefficients(NamedTuple):
    rows: Ints  # rising, among all those of the training set
    coef: Floats

    def at(self, rows: Ints) -> Floats:
        if not len(self.rows):
            return np.zeros(len(rows))
        places = np.minimum(self.rows.searchsorted(rows), len(self.rows) - 1)
        return np.where(self.rows[places] == rows, self.coef[places], 0.0)


class Solution(NamedTuple):
    rows: Ints  # of the support vectors, which `state.coef` goes with
    state: DualState
    scores: list[Floats]  # per block, of the rows of its dual; only where there are folds


class UnboundedProblem(Unbounded):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def solve_problems(
    data: KernelSet,
    problems: Sequence[Problem],
    guesses: dict[int, Coefficients],
    options: Options,
    team: Team,
) -> list[Solution]:
    """As `solve_dual`, a guess never makes the result worse."""
    with Team(team.size) as quiet, dask.config.set(LARGE_GRAPHS):
        quiet.on_poll = team.on_poll  # the watcher is told of whole rounds only
        found = Rounds(data, problems, options, team, quiet).run(guesses)
    if failed := [p for p in guesses if found[p].state.status not in SETTLED]:
        team.follow("state", lambda: None)  # which expects all the problems
        again = solve_problems(data, [problems[p] for p in failed], {}, options, team)
        for p, solution in zip(failed, again, strict=True):
            found[p] = solution
    return found


class Rounds:
    def __init__(
        self,
        data: KernelSet,
        problems: Sequence[Problem],
        options: Options,
        team: Team,
        quiet: Team,
    ) -> None:
        self.data, self.setting, self.team, self.quiet = data, data.setting, team, quiet
        room = int(self.setting.cache_bytes / (data.row_bytes * len(problems)))
        self.ascents = [
            RemoteAscent(
                *(problem, self.setting, options, data.bound(problem)),
                *(data.typical_value, data.counts_of(problem), room),
            )
            for problem in problems
        ]
        self.held = [
            _sendable(Holding(b, int(first), data.folds[b]))
            for b, first in enumerate(data.blocks.starts[:-1])
        ]

    def run(self, guesses: dict[int, Coefficients]) -> list[Solution]:
        offer = self.begin(guesses)
        self.team.follow("dual", self.solutions)
        while True:
            for p, summaries in offer.summaries.items():
                self.ascents[p].take_stock(summaries)
            self.team.end_round(max(a.gap / (min(1.0, a.scale) or 1.0) for a in self.ascents))
            for p in offer.summaries:
                self.ascents[p].decide(self.team.halted)
            active = [p for p, ascent in enumerate(self.ascents) if not ascent.is_done]
            if self.team.halted:
                for p in active:
                    self.ascents[p].decide(is_halted=True)
            if self.team.halted or not active:
                return self.solutions()
            # Checks wait for the last problem, so that they share a pass too.
            moving = [p for p in active if not self.ascents[p].is_checking]
            offer = self.move(offer, self.solve(offer, moving)) if moving else self.check(active)

    def begin(self, guesses: dict[int, Coefficients]) -> Offer:
        """Move from 0 to a feasible point: the problem's own start, or one near the guess."""
        everything = range(len(self.ascents))
        if not (guesses or any(self.data.is_filled(a.problem) for a in self.ascents)):
            return self.send(self.steps(everything), None)
        guessed = _sendable({p: guess.rows for p, guess in guesses.items()})
        offer = self.joined(self.ask(tasks.starts, everything, [guessed] * len(self.held)))
        values = {}
        for p, variables in offer.variables.items():
            alpha = variables["alpha"].copy()
            if p in guesses and len(alpha):
                coef = guesses[p].at(variables["row"])
                if self.ascents[p].form.is_normalised and coef.any():  # undo its margin
                    coef *= np.abs(alpha).sum() / np.abs(coef).sum() * (1 + 1e-12)  # past bounds
                split = int(np.count_nonzero(variables["group"] == 0))
                box = variables["low"], variables["high"]
                alpha = Dual(variables["row"], coef, *box, alpha, split).nearest_feasible(coef)
                self.ascents[p].methods.add("warm")
            values[p], variables["alpha"] = alpha, 0
        return self.move(offer, values)

    def solve(self, offer: Offer, moving: list[int]) -> dict[int, Floats]:
        sizes = np.array([len(offer.variables[p]) for p in moving], float)
        at_once = min(self.quiet.size, len(moving))

        def solve_one(p: int, team: Team) -> Floats:
            variables = offer.variables[p]
            matrix = self.setting.matrix(offer.X[offer.rows.searchsorted(variables["row"])], team)
            with matrix.on(team, 1 / at_once) as K:
                try:
                    return self.ascents[p].solve(K, variables)
                except Unbounded:
                    raise UnboundedProblem(self.ascents[p].problem) from None

        cycles = (sizes * (3000 + sizes)).tolist()
        found = map_tasks(self.quiet, solve_one, moving, cycles, at_once)
        return dict(zip(moving, found, strict=True))

    def move(self, offer: Offer, values: dict[int, Floats]) -> Offer:
        """Give the offered variables these values."""
        magnitudes = (
            self.setting.matrix(offer.X, self.quiet).magnitudes if len(offer.rows) else NO_COEF
        )
        actions, terms = {}, {}
        for p, alpha in values.items():
            moved = (alpha != offer.variables[p]["alpha"]).nonzero()[0]
            variables = offer.variables[p][moved]
            changes = variables[["block", "index", "alpha"]].astype(tasks.CHANGE)
            changes["alpha"], change = alpha[moved], alpha[moved] - variables["alpha"]
            places = offer.rows.searchsorted(variables["row"])
            travel = float(np.einsum("i,i", np.abs(change), magnitudes[places]))
            actions[p] = Move(changes, travel, self.ascents[p].single)
            terms[p] = _by_row(places, change)
        return self.broadcast(offer, actions, terms)

    def check(self, chosen: list[int]) -> Offer:
        """Recompute open rows from all the support vectors."""
        offer = self.joined([part for part, _ in self.supports(chosen, False)])
        terms = {
            p: _by_row(offer.rows.searchsorted(variables["row"]), variables["alpha"])
            for p, variables in offer.variables.items()
        }
        return self.broadcast(offer, {p: self.ascents[p].check() for p in chosen}, terms)

    def solutions(self) -> list[Solution]:
        parts = self.supports(range(len(self.ascents)), self.data.folds[0] is not None)
        offer, found = self.joined([part for part, _ in parts]), []
        for p, ascent in enumerate(self.ascents):
            rows, coef = _by_row(offer.variables[p]["row"], offer.variables[p]["alpha"])
            state = ascent.state(coef, self.setting.kernel.is_linear)
            found.append(Solution(rows, state, [scores[p] for _, scores in parts]))
        return found

    # ---- Passes ----

    def broadcast(
        self,
        offer: Offer,
        actions: dict[int, Move] | dict[int, Check],
        terms: dict[int, Coefficients],
    ) -> Offer:
        """Send the terms' rows, in batches that a worker can hold twice within `cache_size`."""
        used = np.unique(np.concatenate([term.rows for term in terms.values()]))
        n_bytes = max(self.setting.cache_bytes / 2, tuning.DASK_SMALLEST_BATCH)
        batches = np.array_split(used, 1 + int(len(used) * self.data.row_bytes / n_bytes))
        for number, batch in enumerate(batches):
            steps = self.steps(list(actions))
            for p, (places, coef) in terms.items():
                own = np.isin(places, batch)
                steps[p] = steps[p]._replace(
                    action=None if number else actions[p],
                    places=batch.searchsorted(places[own]),
                    coef=coef[own],
                    request=steps[p].request if number == len(batches) - 1 else None,
                )
            found = self.send(steps, offer.X[batch])
        return found

    def steps(self, chosen: Sequence[int]) -> dict[int, Step]:
        ascents = ((p, self.ascents[p]) for p in chosen)
        return {
            p: Step(a.problem, a.cap, None, NO_PLACES, NO_COEF, a.request()) for p, a in ascents
        }

    def send(self, steps: dict[int, Step], sources: Any) -> Offer:
        self.team.check_in()
        orders = [_sendable(Orders(steps, sources))] * len(self.held)
        advance = partial(tasks.advance, self.setting)
        self.held = list(persist(*self.data.blocks.map(advance, self.held, orders)))
        return self.joined(compute(*(own.offer for own in self.held)))

    def supports(self, chosen: Sequence[int], with_scores: bool) -> Any:
        return self.ask(partial(tasks.supports, with_scores=with_scores), chosen)

    def ask(self, function: Any, chosen: Sequence[int], *states: Any) -> Any:
        orders = [_sendable(Orders(self.steps(chosen)))] * len(self.held)
        function = partial(function, self.setting)
        return compute(*self.data.blocks.map(function, self.held, orders, *states))

    def joined(self, offers: Sequence[Offer]) -> Offer:
        """All the blocks' offers as one, with each problem's variables group by group."""
        variables, summaries = {}, {}
        absent = np.zeros(2, tasks.SUMMARY)
        absent[["up", "down", "top", "bottom"]] = (-np.inf,) * 4
        for p in sorted({p for offer in offers for p in offer.variables}):
            own = np.concatenate([offer.variables[p] for offer in offers if p in offer.variables])
            variables[p] = own[own["group"].argsort(kind="stable")]
            if any(p in offer.summaries for offer in offers):
                summaries[p] = np.stack([offer.summaries.get(p, absent) for offer in offers])
        X = tasks.stack([offer.X for offer in offers], self.setting.is_sparse)
        return Offer(np.concatenate([offer.rows for offer in offers]), X, variables, summaries)


def _by_row(rows: Ints, values: Floats) -> Coefficients:
    """The sums of the rows' variables, where they are not 0."""
    rows, places = np.unique(rows, return_inverse=True)
    sums = np.bincount(places, values, len(rows)).astype(np.float64)
    return Coefficients(rows[sums != 0], sums[sums != 0])


def _sendable(value: Any) -> Any:
    return dask.delayed(value, traverse=False)
