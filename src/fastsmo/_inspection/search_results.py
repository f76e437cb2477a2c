"""Read a fitted search's scores along one or two of its parameters."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsmo._types import Floats


class Slice(NamedTuple):
    """The candidates that differ from the best one only in some parameters."""

    keys: list[str]  # those parameters' full names
    values: list[tuple[Any, ...]]  # for each candidate
    mean: Floats
    std: Floats
    held: dict[str, Any]  # the other parameters
    score_name: str


def slice_through_best(search: Any, names: list[str], metric: str | None) -> Slice:
    """The best is the best of the candidates that set all of `names`."""
    if not hasattr(search, "refit"):
        raise TypeError(
            f"Expected a search such as PathSearchCV or GridSearchCV; got {type(search).__name__}."
        )
    check_is_fitted(search, "cv_results_")
    results, metric = search.cv_results_, _choose_metric(search, metric)
    candidates = results["params"]
    keys = [_full_name(name, candidates) for name in names]
    mean, std = (np.asarray(results[f"{kind}_test_{metric}"]) for kind in ("mean", "std"))
    scored = [
        index
        for index, candidate in enumerate(candidates)
        if candidate.keys() >= set(keys) and not np.isnan(mean[index])
    ]
    if not scored:
        raise ValueError(f"No candidate that sets {' and '.join(keys)} has a score.")

    def others(index: int) -> dict[str, Any]:
        return {key: value for key, value in sorted(candidates[index].items()) if key not in keys}

    held = others(max(scored, key=lambda index: mean[index]))
    # Values may be arrays or estimators, which == does not compare.
    chosen = [index for index in scored if repr(others(index)) == repr(held)]
    values = [tuple(candidates[index][key] for key in keys) for index in chosen]
    name = search.scoring if isinstance(search.scoring, str) else metric
    return Slice(keys, values, mean[chosen], std[chosen], held, name)


def _choose_metric(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    metrics = [key.removeprefix(prefix) for key in search.cv_results_ if key.startswith(prefix)]
    if metric is None:
        metric = metrics[0] if len(metrics) == 1 else search.refit
    if metric not in metrics:
        raise ValueError(f"Set metric to one of the search's metrics: {metrics}.")
    return metric


def _full_name(name: str, candidates: list[dict[str, Any]]) -> str:
    """'C' stands for 'svc__C' too."""
    keys = sorted({key for candidate in candidates for key in candidate})
    found = [key for key in keys if key == name or key.endswith("__" + name)]
    if len(found) != 1:
        raise ValueError(
            f"The plot needs a search over exactly one parameter named {name}; this one "
            f"searched {keys}."
        )
    return found[0]
