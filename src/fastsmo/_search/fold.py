"""One fold of a search: fit the preprocessing once, then walk each path."""

import os
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from threading import Event
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from fastsmo._estimators.base import Estimator
from fastsmo._search.grids import Plan, find_model
from fastsmo._types import Data, Ints
from fastsmo._warn import warn


class Rules(NamedTuple):
    scorer: Callable[..., Any]
    opaque_scorer: bool  # a user's function, which may look at the whole pipeline or the raw rows
    error_score: float | str
    train_scores: bool
    process: int  # that the search runs in
    cancelled: Event | None  # threads cannot be killed, so they watch this


class Outcome(NamedTuple):
    test: Any  # a score, or a dict of them; None if the fit or the scoring failed
    train: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    fit_error: str | None = None


class Rows(NamedTuple):
    X: Data
    y: Data
    params: dict[str, Any]


class _Recorder(BaseEstimator):
    """Stands in for a pipeline's model, to catch what the pipeline would hand to it."""

    def __init__(self, model: Estimator) -> None:
        self.model = model

    def get_metadata_routing(self) -> Any:
        return self.model.get_metadata_routing()

    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        self.rows_ = Rows(X, y, params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict(self, X: Data) -> Data:
        return X


def run_fold(
    estimator: Any,
    plan: Plan,
    X: Data,
    y: Data,
    split: tuple[Ints, Ints],
    fit_params: dict[str, Any],
    score_params: dict[str, Any],
    rules: Rules,
    threads: int,
) -> dict[int, Outcome]:
    """Score every candidate of `plan`; `threads` is this task's share of the search's process."""
    estimator = clone(estimator).set_params(**clone(plan.shared, safe=False))
    model, prefix = find_model(estimator)
    columns = split[0] if get_tags(estimator).input_tags.pairwise else None
    raw = [_take(Rows(X, y, score_params), rows, columns) for rows in split]
    train = raw[0]._replace(params=_take_params(fit_params, split[0], _length(X)))
    outcomes = {}

    def check_in() -> None:
        if rules.cancelled and rules.cancelled.is_set():
            raise CancelledError

    started = time.perf_counter()
    try:
        scored = raw
        if prefix:
            train = preprocessed(estimator, *train)
            if not rules.opaque_scorer:
                scored = [_transformed(estimator, rows, rules, raw[1]) for rows in raw]
    except Exception:
        failure = _failure(rules)
        return {index: failure for path in plan.paths for index, _ in path}
    overhead = (time.perf_counter() - started) / sum(map(len, plan.paths))

    for path in plan.paths:
        walker = clone(model).set_params(**clone(path[0][1], safe=False))
        walker._begin_path()
        walker._on_poll = check_in
        if walker.n_jobs is None and os.getpid() == rules.process:
            walker.n_jobs = threads
        judged, fit_rows, score_rows = walker, train, scored
        if rules.opaque_scorer:
            judged = _put_last(estimator, walker) if prefix else walker
        for index, parameters in path:
            check_in()
            vars(walker).update({k: v for k, v in parameters.items() if v is not path[0][1][k]})
            outcomes[index] = _try(walker, judged, fit_rows, score_rows, rules, overhead)
    return outcomes


def preprocessed(estimator: Any, X: Data, y: Data, params: dict[str, Any]) -> Rows:
    """What the model would be fitted to. A pipeline is left fitted, with no model at its end."""
    model, prefix = find_model(estimator)
    if not prefix:
        return Rows(X, y, params)
    recorder = _Recorder(model)
    _put_last(estimator, recorder).fit(X, y, **params)
    return recorder.rows_


def _try(
    model: Estimator, judged: Any, train: Rows, scored: list[Rows], rules: Rules, overhead: float
) -> Outcome:
    started = time.perf_counter()
    try:
        model.fit(train.X, train.y, **train.params)
    except Exception:
        return _failure(rules)
    fitted = time.perf_counter()
    test = _score(judged, scored[1], rules)
    times = fitted - started + overhead, time.perf_counter() - fitted
    return Outcome(test, _score(judged, scored[0], rules) if rules.train_scores else None, *times)


def plain_accuracy(estimator: Any, X: Data, y: Data) -> float:
    """The default score, without the checks of y that take longer than a small fit."""
    return float(np.mean(estimator.predict(X) == np.ravel(y)))


def _score(estimator: Any, rows: Rows, rules: Rules) -> Any:
    """A score or a dict of them, with None for any that fails."""

    def checked(score: Any) -> Any:
        if not isinstance(score, str):  # scikit-learn passes a failed metric's traceback
            return score
        warn(f"Scoring failed, so this split's score is {rules.error_score}. Details:\n{score}")
        return None

    try:
        score = rules.scorer(estimator, *rows[: 1 if rows.y is None else 2], **rows.params)
    except Exception:
        score = _failure(rules).fit_error
    return {k: checked(v) for k, v in score.items()} if isinstance(score, dict) else checked(score)


def _failure(rules: Rules) -> Outcome:
    """Record the exception being handled, unless the search is to raise it."""
    if rules.error_score == "raise":
        raise
    return Outcome(None, fit_error=traceback.format_exc())


def _transformed(pipeline: Pipeline, rows: Rows, rules: Rules, test: Rows) -> Rows:
    needed = rows is test or rules.train_scores
    return rows._replace(X=pipeline.predict(rows.X)) if needed else rows


def _put_last(pipeline: Pipeline, step: Any) -> Pipeline:
    name, last = pipeline.steps[-1]
    step = _put_last(last, step) if isinstance(last, Pipeline) else step
    pipeline.steps = [*pipeline.steps[:-1], (name, step)]
    return pipeline


def _length(values: Any) -> int:
    shape = getattr(values, "shape", None)
    if shape is not None:
        return shape[0] if len(shape) else -1
    return len(values) if isinstance(values, list | tuple) else -1


def _take_params(params: dict[str, Any], rows: Ints, n_rows: int) -> dict[str, Any]:
    return {k: _safe_indexing(v, rows) if _length(v) == n_rows else v for k, v in params.items()}


def _take(data: Rows, rows: Ints, columns: Ints | None) -> Rows:
    X = _safe_indexing(data.X, rows)
    if columns is not None:
        X = np.asarray(X)[:, columns]
    y = None if data.y is None else _safe_indexing(data.y, rows)
    return Rows(X, y, _take_params(data.params, rows, _length(data.X)))
