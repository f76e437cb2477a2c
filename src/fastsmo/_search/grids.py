"""What a search tries, and in which order."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import Estimator
from fastsmo._warn import warn

Candidate = dict[str, Any]
# The parameter that a path follows, and the sign that orders it from the simplest model on.
PATH_PARAMETERS = {"C": 1, "nu": -1, "alpha": -1}


class Plan(NamedTuple):
    """Candidates that share their preprocessing."""

    shared: Candidate  # the parameters of everything but the model
    paths: list[list[tuple[int, Candidate]]]  # candidates' numbers, and the model's parameters


def find_model(estimator: Any) -> tuple[Estimator, str]:
    """The fastsmo estimator at the end of `estimator`, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline) and estimator.steps:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if not isinstance(estimator, Estimator):
        kind = type(estimator)
        raise TypeError(
            "PathSearchCV needs a fastsmo estimator, alone or as the last step of a Pipeline, but "
            f"got {kind.__module__}.{kind.__name__}. Use GridSearchCV for other estimators."
        )
    return estimator, prefix


def path_parameter(model: Estimator) -> str:
    return next(name for name in PATH_PARAMETERS if hasattr(model, name))


def default_grid(model: Estimator, prefix: str, scale_gamma: float | None) -> dict[str, Any]:
    """Powers of ten; for gamma, around the value that 'scale' has on the data."""
    name = path_parameter(model)
    values = {
        "C": np.logspace(-3, 3, 7) if scale_gamma is None else np.logspace(-1, 3, 5),
        "nu": np.geomspace(0.01, 0.64, 7),
        "alpha": np.logspace(-7, -1, 7),
    }
    grid = {prefix + name: values[name].tolist()}
    if scale_gamma is not None:
        grid[prefix + "gamma"] = (float(f"{scale_gamma:.2g}") * np.logspace(-2, 1, 4)).tolist()
    return grid


def make_plans(candidates: Sequence[Candidate], model: Estimator, prefix: str) -> list[Plan]:
    name = path_parameter(model)
    plans = []
    for shared, members in _group(
        ({key: value for key, value in candidate.items() if not key.startswith(prefix)}, index)
        for index, candidate in enumerate(candidates)
    ):
        own = {
            index: {
                key.removeprefix(prefix): value
                for key, value in candidates[index].items()
                if key not in shared
            }
            for index in members
        }

        def position(index: int, own: dict[int, Candidate] = own) -> float:
            value = own[index].get(name)
            return PATH_PARAMETERS[name] * float(value) if isinstance(value, Real) else 0.0

        # The name stays, without its value, so that candidates which leave it alone stand apart.
        paths = _group(
            ({key: None if key == name else value for key, value in own[index].items()}, index)
            for index in sorted(members, key=position)
        )
        plans.append(Plan(shared, [[(index, own[index]) for index in path] for _, path in paths]))
    return plans


def _group(items: Iterable[tuple[Candidate, int]]) -> list[tuple[Candidate, list[int]]]:
    """Gather the numbers of equal parameter sets; objects count as equal only to themselves."""
    groups: dict[Any, tuple[Candidate, list[int]]] = {}
    for parameters, index in items:
        key = frozenset(
            (name, type(value), value if isinstance(value, Real | str) else id(value))
            for name, value in parameters.items()
        )
        groups.setdefault(key, (parameters, []))[1].append(index)
    return list(groups.values())


def warn_if_on_edge(candidates: Sequence[Candidate], best: Candidate, prefix: str) -> None:
    for name in (*PATH_PARAMETERS, "gamma"):
        key = prefix + name
        tried = {c[key] for c in candidates if isinstance(c.get(key), Real)}
        value = best.get(key)
        if len(tried) > 2 and value in (min(tried), max(tried)) and 0 < value < np.inf:
            end = "smallest" if value == min(tried) else "largest"
            warn(
                f"The best {key}, {value:g}, is the {end} value tried: it lies on the edge of the "
                "grid, and a better one may lie beyond."
            )
