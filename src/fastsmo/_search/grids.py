"""What a search tries, and what its candidates share."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from fastsmo._estimators.kernel_data import scale_gamma
from fastsmo._estimators.svr import SVR
from fastsmo._kernels.functions import BUILT_IN, Exponential
from fastsmo._search import sharing
from fastsmo._search.preprocessing import preprocess
from fastsmo._search.scores import Rows
from fastsmo._warn import warn

Parameters = dict[str, Any]
# The parameter that a path follows, and the sign that orders it from the simplest model on.
PATH_PARAMETERS = {"C": 1, "nu": -1, "alpha": -1}
KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "cache_size", "tol")


class Candidate(NamedTuple):
    number: int
    estimator: Any  # a clone with its parameters, never fitted
    model: Any  # its last step, if it is a pipeline


class Plan(NamedTuple):
    """Candidates that differ only in the parameters of one fastsmo model."""

    is_known: bool  # see `sharing`; if not, there is a single candidate
    takes_views: bool
    is_pairwise: bool
    groups: list[list[list[Candidate]]]  # by kernel, then by path, then along it

    @property
    def first(self) -> Candidate:
        return self.groups[0][0][0]

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for paths in self.groups for path in paths for candidate in path]

    @property
    def has_head(self) -> bool:
        return self.first.model is not self.first.estimator


def path_parameter(model: Any) -> str:
    return next((name for name in PATH_PARAMETERS if name in vars(model)), "C")


def make_plans(estimator: Any, grid: Sequence[Parameters]) -> list[Plan]:
    tree: dict[Any, dict[Any, dict[Any, list[tuple[float, Candidate]]]]] = {}
    for number, parameters in enumerate(grid):
        whole = clone(estimator).set_params(**clone(parameters, safe=False))
        candidate = Candidate(number, whole, sharing.last_step(whole))
        model, prefix = sharing.find_model(whole)
        is_known, position = sharing.is_known(candidate.model), 0.0
        kind = is_known, sharing.takes_views(candidate.model), get_tags(whole).input_tags.pairwise
        outer: Any = number
        kernel = others = None
        if is_known:
            name = path_parameter(model)
            own = {k.removeprefix(prefix): v for k, v in parameters.items() if k.startswith(prefix)}
            outer = _key({k: v for k, v in parameters.items() if not k.startswith(prefix)})
            kernel = _key({k: v for k, v in own.items() if k in KERNEL_PARAMETERS})
            others = _key({k: v for k, v in own.items() if k != name}) if kind[1] else number
            if isinstance(value := getattr(model, name), Real):
                position = PATH_PARAMETERS[name] * float(value)
        path = tree.setdefault((kind, outer), {}).setdefault(kernel, {}).setdefault(others, [])
        path.append((position, candidate))
    return [
        Plan(known, views, pairwise, [list(map(_in_order, g.values())) for g in groups.values()])
        for ((known, views, pairwise), _), groups in tree.items()
    ]


def _in_order(path: list[tuple[float, Candidate]]) -> list[Candidate]:
    """By value; NaN, whose fit will fail, comes last."""
    return [path[place][1] for place in np.argsort([value for value, _ in path], kind="stable")]


def _key(parameters: Parameters) -> frozenset[Any]:
    """Numbers and strings are equal by value, and other objects only to themselves."""
    return frozenset(
        (name, type(value), value if isinstance(value, Real | str) else id(value))
        for name, value in parameters.items()
    )


def default_grid(estimator: Any, rows: Rows) -> Parameters:
    """Powers of ten. Gamma lies around its 'scale' value, and a regressor's C and epsilon are in
    units of y's standard deviation, both taken from what reaches the model."""
    model: Any
    model, prefix = sharing.find_model(estimator)
    if model is None:
        raise ValueError(
            f"Only fastsmo's models have a default grid: {type(estimator).__name__} needs a "
            "param_grid."
        )
    kernel, name = getattr(model, "kernel", None), path_parameter(model)
    is_local = isinstance(kernel, str) and issubclass(BUILT_IN.get(kernel, object), Exponential)
    grid = {
        name: {
            "C": np.logspace(-1, 3, 5) if is_local else np.logspace(-3, 3, 7),
            "nu": np.geomspace(0.01, 0.64, 7),
            "alpha": np.logspace(-7, -1, 7),
        }[name]
    }
    if is_local or is_regressor(model):
        rows = _reaching_model(estimator, rows)
    if is_local:
        grid["gamma"] = _rounded(scale_gamma(rows.X, model.kernel)) * np.logspace(-2, 1, 4)
    if is_regressor(model):
        y = check_array(rows.y, ensure_2d=False, dtype=np.float64, input_name="y")
        spread = _rounded(np.median(y.std(axis=0))) or 1.0
        if not getattr(model, "loss", "").startswith("squared"):  # whose C has no unit
            grid["C"] = grid["C"] * spread
        if isinstance(model, SVR) and model.epsilon == SVR().epsilon:
            grid["epsilon"] = np.array([model.epsilon * spread])
    return {prefix + name: values.tolist() for name, values in grid.items()}


def _reaching_model(estimator: Any, rows: Rows) -> Rows:
    chain = [link for link, _ in sharing.unwrap(estimator)]
    for outer, link in zip([None, *chain], chain, strict=False):
        if isinstance(link, Pipeline) and type(outer) is not Pipeline:
            rows = preprocess(link, rows)[1]
        elif isinstance(link, TransformedTargetRegressor):
            y = np.reshape(np.asarray(rows.y), (len(rows.y), -1))
            fitted = clone(link).set_params(regressor=DummyRegressor()).fit(y, y)
            rows = rows._replace(y=fitted.transformer_.transform(y))
    return rows


def _rounded(value: Any) -> float:
    return float(f"{value:.2g}")


def warn_if_on_edge(candidates: Sequence[Parameters], best: Parameters, prefix: str) -> None:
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
