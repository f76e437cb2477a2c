"""Fit and score the candidates of a plan on some splits.

The work nests as what it shares does, and each level is a batch of tasks:

    a split's preprocessing, or else X itself    validated rows, dot products
      the candidates with one kernel             the kernel matrix
        a path on a split                        the training set, and the last state
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from fastsmo import _tuning as tuning
from fastsmo._estimators.inputs import count_rows, is_dask
from fastsmo._estimators.row_view import Path, RowView, pick_rows
from fastsmo._estimators.shared_kernel import SharedKernel, SharedRows
from fastsmo._parallel.lending import map_fits
from fastsmo._parallel.team import Team
from fastsmo._search import sharing
from fastsmo._search.grids import Candidate, Plan
from fastsmo._search.preprocessing import preprocess, with_last
from fastsmo._search.scores import Rows, Scoring
from fastsmo._search.small_fits import SmallFits
from fastsmo._types import Data, Ints


class Split(NamedTuple):
    number: int
    y: Data  # of all the rows
    train: Ints
    test: Ints


class Outcome(NamedTuple):
    test: Any  # a score, or a dict of them; None if the fit or the scoring failed
    train: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    fit_error: str | None = None


class Fold(NamedTuple):
    """A split as the last step sees it: the rows of the shared X to fit and to score."""

    split: Split
    rows: Ints | None  # None for all
    params: dict[str, Any]  # of the fit
    scored: tuple[Any, Any] | None  # the training and test rows, or their numbers; None for raw
    head: Any = None  # the fitted preprocessing,
    head_time: float = 0.0  # and each candidate's share of its time


class Trials:
    """Collects `outcomes` by the numbers of the candidate and the split."""

    def __init__(
        self,
        X: Data,
        fit_params: dict[str, Any],
        score_params: dict[str, Any],
        scoring: Scoring,
        on_done: Callable[[int], None] = lambda n_fits: None,
    ) -> None:
        self.X, self.fit_params, self.score_params = X, fit_params, score_params
        self.n_rows, self.scoring, self.on_done = count_rows(X), scoring, on_done
        self.outcomes: dict[tuple[int, int], Outcome] = {}
        self.only_kernel: SharedKernel | None = None  # if all the fits were on one stored matrix

    def run(self, plans: Sequence[Plan], splits: Sequence[Split], team: Team) -> None:
        # Small training sets would need less than the matrix of all the rows.
        do_overlap = sum(len(split.train) ** 2 for split in splits) >= self.n_rows**2 / 2
        tasks: list[tuple[Plan, Sequence[Split]]] = []
        for plan in plans:
            is_direct = plan.takes_views and not (plan.has_head or plan.is_pairwise) and do_overlap
            tasks += [(plan, splits)] if is_direct else [(plan, [split]) for split in splits]

        def run_one(task: tuple[Plan, Sequence[Split]], team: Team) -> None:
            plan, own = task
            if not plan.is_known or is_dask(self.X):
                for split in own:
                    self._run_plainly(plan, split)
            elif own is splits:
                self._run_directly(plan, own, len(tasks) == 1, team)
            else:
                self._run_apart(plan, own[0], team)

        cycles = [
            sharing.fit_cycles(plan.first.estimator, self.X) * len(plan.candidates) * len(own)
            for plan, own in tasks
        ]
        map_fits(team, run_one, tasks, cycles)

    def _run_plainly(self, plan: Plan, split: Split) -> None:
        for candidate in plan.candidates:
            train = self._raw(plan, split, split.train, self.fit_params)
            self._try(
                plan, candidate, clone(candidate.estimator), train, Fold(split, None, {}, None)
            )

    def _run_directly(self, plan: Plan, splits: Sequence[Split], is_all: bool, team: Team) -> None:
        folds = [
            Fold(
                split,
                split.train,
                self._params(self.fit_params, split.train),
                None if self.scoring.is_opaque else (split.train, split.test),
            )
            for split in splits
        ]
        order = sharing.storage_order(plan.first.estimator, splits[0].y, self.n_rows)
        self._walk_all(plan, self.X, order, folds, is_all, team)

    def _run_apart(self, plan: Plan, split: Split, team: Team) -> None:
        """For a split that has rows of its own."""
        started, head = time.perf_counter(), None
        train = self._raw(plan, split, split.train, self.fit_params)
        try:
            if plan.has_head:
                head, train = preprocess(plan.first.estimator, train)
        except Exception:
            failed = Outcome(None, fit_error=self.scoring.failure())
            self.outcomes.update({(c.number, split.number): failed for c in plan.candidates})
            self.on_done(len(plan.candidates))
            return
        head_time = (time.perf_counter() - started) / len(plan.candidates)
        X, rows, scored = train.X, None, self._transformed(plan, split, head)
        order = sharing.storage_order(plan.first.model, train.y, count_rows(X))
        # Test rows can be looked up too. Training rows cannot: `fit_transform` may differ.
        may_look_up = plan.takes_views and sharing.has_kernel(plan.first.model)
        if scored and may_look_up and not self.scoring.of_train and _are_wide(X, scored[1]):
            rows, test = np.split(np.arange(len(X) + len(scored[1])), [len(X)])
            X, scored = np.concatenate([X, scored[1]]), (None, test)
            order = None if order is None else np.append(order, test)
        fold = Fold(split, rows, train.params, scored, head, head_time)
        self._walk_all(plan, X, order, [fold], False, team)

    def _transformed(self, plan: Plan, split: Split, head: Any) -> tuple[Any, Any] | None:
        """The rows to score, as the last step gets them; None if the scorer must see them raw."""
        is_routed = head is not None and self.scoring.name is None and self.score_params
        if self.scoring.is_opaque or is_routed:
            return None

        def transform(rows: Ints) -> Data:
            X = self._raw(plan, split, rows, {}).X
            return X if head is None else head.predict(X)

        with suppress(Exception):  # each candidate's scoring will raise it again
            return transform(split.train) if self.scoring.of_train else None, transform(split.test)
        return None

    def _walk_all(
        self,
        plan: Plan,
        X: Data,
        order: Ints | None,
        folds: list[Fold],
        is_all: bool,
        team: Team,
    ) -> None:
        estimator = plan.first.model
        is_scaled = getattr(sharing.find_model(estimator)[0], "gamma", None) == "scale"
        is_split = len(folds) > 1 or sharing.splits_rows(estimator)
        rows = SharedRows(X, order, len(plan.groups) > 1 or (is_scaled and is_split))

        def walk_group(paths: list[list[Candidate]], team: Team) -> None:
            kernel, models = None, [candidate.model for path in paths for candidate in path]
            is_whole = folds[0].rows is None and not is_split
            is_alone = is_whole and len(models) == 1 and type(models[0]) in sharing.MODELS
            if plan.takes_views and not is_alone and (is_whole or sharing.has_kernel(models[0])):
                kernel = sharing.share_kernel(rows, models, 1.0, team)
            if is_all and len(plan.groups) == 1 and kernel and kernel.is_stored:
                self.only_kernel = kernel
            walks = [(path, fold) for path in paths for fold in folds]
            if kernel and len(folds) > 1:
                walks = self._walk_small(paths, folds, kernel, team)
            cycles = sharing.fit_cycles(estimator, X, kernel)
            map_fits(
                team,
                lambda walk, team: self._walk(plan, *walk, X, kernel, team),
                walks,
                [cycles * len(path) for path, _ in walks],
            )

        cycles = sharing.fit_cycles(estimator, X) * len(folds)
        map_fits(team, walk_group, plan.groups, [cycles * sum(map(len, g)) for g in plan.groups])

    def _walk_small(
        self, paths: list[list[Candidate]], folds: list[Fold], kernel: SharedKernel, team: Team
    ) -> list[tuple[list[Candidate], Fold]]:
        """Do what `SmallFits` can, and return the walks that are left."""
        small, models = None, [candidate.model for path in paths for candidate in path]
        if self.scoring.name in (None, "accuracy") and not (self.fit_params or self.score_params):
            small = SmallFits.if_suited(kernel, models, folds[0].split.y, team)
        if small is None:
            return [(path, fold) for path in paths for fold in folds]

        def walk(task: tuple[list[Candidate], list[Fold]], team: Team) -> list[Candidate]:
            path, splits = task[0], [fold.split for fold in task[1]]
            numbers, targets, trains, tests = zip(*splits, strict=True)
            scored, left = (tests, trains)[: 1 + self.scoring.of_train], list(path)
            for found in small.walk([c.model for c in path], targets, trains, scored, team):
                done = left.pop(0)
                for number, *scores in zip(numbers, *found.accuracies, strict=True):
                    self.outcomes[done.number, number] = Outcome(*scores)._replace(
                        fit_time=found.fit_time, score_time=found.score_time
                    )
                self.on_done(len(splits))
            return left

        size = small.n_at_once
        tasks = [(path, folds[i : i + size]) for path in paths for i in range(0, len(folds), size)]
        cycles = small.cycles(len(folds[0].split.train))
        lefts = map_fits(team, walk, tasks, [cycles * len(p) * len(own) for p, own in tasks])
        return [
            (left, fold)
            for left, (_, own) in zip(lefts, tasks, strict=True)
            if left
            for fold in own
        ]

    def _walk(
        self,
        plan: Plan,
        path: list[Candidate],
        fold: Fold,
        X: Data,
        kernel: SharedKernel | None,
        team: Team,
    ) -> None:
        train, trail = Rows(X, take(fold.split.y, fold.split.train), fold.params), Path()
        if plan.takes_views:
            is_transient = fold.rows is not None and fold.scored is not None
            train = train._replace(X=RowView(X, fold.rows, kernel, trail, is_transient))
            if fold.scored and is_transient:
                seen, unseen = (None if rows is None else RowView(X, rows) for rows in fold.scored)
                fold = fold._replace(scored=(seen, unseen))
        last = None  # an outcome that holds for the rest of the path
        for candidate in path:
            team.check_in()
            key = candidate.number, fold.split.number
            if last and sharing.is_valid(candidate.model):
                self.outcomes[key] = last._replace(fit_time=fold.head_time, score_time=0.0)
                self.on_done(1)
                continue
            trail.step()
            with sharing.in_this_thread(candidate.model):
                self._try(plan, candidate, sharing.unfitted(candidate.model), train, fold)
            if trail.has_ended and not (self.scoring.is_opaque or self.outcomes[key].fit_error):
                last = self.outcomes[key]

    def _try(self, plan: Plan, candidate: Candidate, model: Any, train: Rows, fold: Fold) -> None:
        started, split = time.perf_counter(), fold.split

        def score(part: int) -> Any:
            rows = (split.train, split.test)[part]
            if fold.scored is None:  # cut afresh, since a transformer may work in place
                judged = model if fold.head is None else with_last(fold.head, model)
                return self.scoring.score(judged, self._raw(plan, split, rows, self.score_params))
            y, params = take(split.y, rows), self._params(self.score_params, rows)
            return self.scoring.score(model, Rows(fold.scored[part], y, params))

        try:
            model.fit(*train[: 1 if train.y is None else 2], **train.params)
        except Exception:
            outcome = Outcome(None, fit_error=self.scoring.failure())
        else:
            fitted, test = time.perf_counter(), score(1)
            times = fitted - started + fold.head_time, time.perf_counter() - fitted
            outcome = Outcome(test, score(0) if self.scoring.of_train else None, *times)
        self.outcomes[candidate.number, split.number] = outcome
        self.on_done(1)

    def _raw(self, plan: Plan, split: Split, rows: Ints, params: dict[str, Any]) -> Rows:
        if not plan.is_pairwise:
            X = take(self.X, rows)
        elif getattr(self.X, "shape", None) == (self.n_rows, self.n_rows):
            X = _safe_indexing(take(self.X, rows), split.train, axis=1)
        else:
            raise ValueError("X should be a square kernel matrix, as an array or a sparse matrix.")
        return Rows(X, take(split.y, rows), self._params(params, rows))

    def _params(self, params: dict[str, Any], rows: Ints) -> dict[str, Any]:
        return {k: take(v, rows) if _length(v) == self.n_rows else v for k, v in params.items()}


def as_split(number: int, y: Data, parts: tuple[Any, Any], n_rows: int) -> Split:
    """A splitter may give lists, masks or negative numbers."""
    everyone = np.arange(n_rows)
    return Split(number, y, *(everyone[part] if np.size(part) else everyone[:0] for part in parts))


def _are_wide(train: Data, test: Data) -> bool:
    return (
        type(train) is type(test) is np.ndarray
        and (train.ndim, train.dtype, train.shape[1:]) == (2, test.dtype, test.shape[1:])
        and train.shape[1] >= max(len(train), 2 * tuning.SHARED_PRODUCT_CYCLES)
    )


def _length(values: Any) -> int:
    shape = getattr(values, "shape", None)
    if shape is not None:
        return shape[0] if len(shape) else -1
    return len(values) if isinstance(values, list | tuple) else -1


def take(values: Data, rows: Ints) -> Data:
    return None if values is None else pick_rows(values, rows)
