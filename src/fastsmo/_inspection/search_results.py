"""Read a fitted search's scores along one or two of its parameters."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsmo._types import Floats


class Slice(NamedTuple):
    """The candidates that differ from the best one only in some parameters. A randomised search
    hardly has any, so all its candidates are taken."""

    keys: list[str]  # those parameters' full names
    candidates: list[dict[str, Any]]
    mean: Floats
    std: Floats
    note: str  # empty unless other parameters vary too
    score_name: str

    def values(self, place: int) -> list[Any]:
        return [candidate[self.keys[place]] for candidate in self.candidates]

    @property
    def parameter(self) -> str:
        """The first one's own name."""
        return self.keys[0].rpartition("__")[2]


def slice_through_best(search: Any, names: list[str], metric: str | None) -> Slice:
    """The best is the best of the candidates that set all of `names`. A search without C may
    have nu in its place."""
    if not hasattr(search, "refit"):
        raise TypeError(
            f"Expected a search such as PathSearchCV or GridSearchCV; got {type(search).__name__}."
        )
    check_is_fitted(search, "cv_results_")
    results, metric = search.cv_results_, _choose_metric(search, metric)
    candidates = results["params"]
    keys = [_full_name(name, candidates) for name in names]
    mean, std = (np.asarray(results[f"{kind}_test_{metric}"]) for kind in ("mean", "std"))
    # A search by halving scores a candidate again in each round. The last score stands.
    latest = {repr(sorted(candidate.items())): index for index, candidate in enumerate(candidates)}
    scored = [
        index
        for index in sorted(latest.values())
        if candidates[index].keys() >= set(keys) and np.isfinite(mean[index])
    ]
    if not scored:
        raise ValueError(f"No candidate that sets {' and '.join(keys)} has a score.")

    def others(index: int) -> dict[str, Any]:
        return {key: value for key, value in sorted(candidates[index].items()) if key not in keys}

    held = others(max(scored, key=lambda index: mean[index]))
    # Values may be arrays or estimators, which == does not compare.
    chosen, note = [index for index in scored if repr(others(index)) == repr(held)], ""
    if hasattr(search, "param_distributions") and len(chosen) < len(scored):
        chosen, note = scored, "Other parameters vary too."
    name = search.scoring if isinstance(search.scoring, str) else metric
    return Slice(keys, [candidates[i] for i in chosen], mean[chosen], std[chosen], note, name)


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
    found = [key for key in keys if key.rpartition("__")[2] == name]
    if name == "C" and not found:
        found = [key for key in keys if key.rpartition("__")[2] == "nu"]
    if len(found) != 1:
        raise ValueError(
            f"The plot needs a search over exactly one parameter named {name}; this one "
            f"searched {keys}."
        )
    return found[0]
