"""Lay a search's outcomes out as `cv_results_`."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from fastsmo._search.fold import Outcome
from fastsmo._search.grids import Parameters
from fastsmo._warn import warn

Table = Sequence[Sequence[Outcome]]  # (candidate, split)


def report_failures(table: Table, error_score: Any) -> None:
    errors = [outcome.fit_error for line in table for outcome in line if outcome.fit_error]
    total = len(table) * len(table[0])
    details = "\n".join(dict.fromkeys(errors))
    if len(errors) == total:
        raise ValueError(f"All the {total} fits failed:\n{details}")
    if errors:
        warn(
            f"{len(errors)} fits failed out of a total of {total}. Their scores are set to "
            f"{error_score}; pass error_score='raise' to stop at the first.\n{details}",
            FitFailedWarning,
        )


def metric_names(table: Table) -> list[str] | None:
    """The keys of the scores, if the scorer returns several."""
    scores = (outcome.test for line in table for outcome in line)
    return next((list(score) for score in scores if isinstance(score, dict)), None)


def tabulate(
    candidates: list[Parameters], table: Table, error_score: Any, train_scores: bool
) -> dict[str, Any]:
    results: dict[str, Any] = {}

    def summarise(name: str, values: Any) -> None:
        results[f"mean_{name}"] = np.mean(values, axis=1)
        results[f"std_{name}"] = np.std(values, axis=1)

    for name in ("fit_time", "score_time"):
        summarise(name, [[getattr(outcome, name) for outcome in line] for line in table])
    for key in dict.fromkeys(key for candidate in candidates for key in candidate):
        results[f"param_{key}"] = _parameter_column(candidates, key)
    results["params"] = candidates
    for metric in metric_names(table) or ["score"]:
        for part in ("test", "train")[: 1 + train_scores]:
            scores = np.array(
                [[_number(getattr(o, part), metric, error_score) for o in line] for line in table]
            )
            for split, column in enumerate(scores.T):
                results[f"split{split}_{part}_{metric}"] = column
            summarise(f"{part}_{metric}", scores)
            if part == "test":
                if not np.isfinite(scores).all():
                    warn(f"One or more of the test scores are non-finite: {scores.mean(axis=1)}")
                means = np.nan_to_num(results[f"mean_test_{metric}"], nan=-np.inf, neginf=-1e308)
                results[f"rank_test_{metric}"] = rankdata(-means, method="min").astype(np.int32)
    return results


def _number(score: Any, metric: str, error_score: Any) -> float:
    score = score[metric] if isinstance(score, dict) else score
    if score is None:
        return float(error_score)
    if not isinstance(score, Number) and np.ndim(score):
        raise ValueError(f"scoring must return a number, got {score!r} instead.")
    return float(score)  # type: ignore[arg-type]


def _parameter_column(candidates: list[Parameters], key: str) -> np.ma.MaskedArray[Any, Any]:
    values = {i: candidate[key] for i, candidate in enumerate(candidates) if key in candidate}
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    dtype = np.array(list(values.values())).dtype if numeric else object
    column, missing = np.zeros(len(candidates), dtype), np.ones(len(candidates), bool)
    for index, value in values.items():
        column[index], missing[index] = value, False
    return np.ma.MaskedArray(column, missing)
