"""A case is one estimator, with its parameters, on one dataset."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from sklearn.base import is_outlier_detector

from .datasets import Dataset
from .libraries import find

PREDICT_ROWS = 10_000
KERNEL_MODELS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
LINEAR_MODELS = ["LinearSVC", "LinearSVR", "SGDSVC"]
KERNEL_ROWS = {"small": 1_000, "large": 10_000}
LINEAR_ROWS = {"small": 5_000, "large": 200_000}


@dataclass(frozen=True)
class Case:
    estimator: str
    dataset: Dataset
    params: dict = field(default_factory=dict)
    optimum: float | None = None  # a linear model's least objective

    def load(self):
        X, y = self.dataset.load()
        return X, (y - y.mean()) / y.std() if self.estimator.endswith("SVR") else y

    def model(self, library):
        model = find(library, self.estimator)(**self.params)
        return with_params(model, random_state=0)


def with_params(model, **params):
    """Set those of `params` that the model has."""
    return model.set_params(**{name: params[name] for name in params.keys() & model.get_params()})


def score(model, X, y):
    """Accuracy, R² or, for one class, the share of inliers, on the first training rows."""
    X, y = X[:PREDICT_ROWS], y[:PREDICT_ROWS]
    return float((model.predict(X) > 0).mean() if is_outlier_detector(model) else model.score(X, y))


def generated_case(estimator, size, storage="dense", dtype="float64"):
    rows = (KERNEL_ROWS if estimator in KERNEL_MODELS else LINEAR_ROWS)[size]
    scale = "standard" if storage == "dense" else 1.0
    return Case(estimator, Dataset(storage, rows, scale, dtype=dtype))


def _read_cases():
    table = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
    for name, fields in table.items():
        estimator, params = fields.pop("estimator"), fields.pop("params", {})
        optimum = fields.pop("optimum", None)
        yield name, Case(estimator, Dataset(**fields), params, optimum)


REAL_CASES = dict(_read_cases())
