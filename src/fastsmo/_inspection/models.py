"""Find the estimator inside what users pass, and read the rows that it is asked about."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators import inputs
from fastsmo._estimators.base import Estimator
from fastsmo._types import Data, Floats


class Unwrapped(NamedTuple):
    transformers: list[Any]
    estimator: Any
    is_resampled: bool = False  # by a step that acts only in `fit`, as imbalanced-learn's do

    def transform(self, X: Data) -> Data:
        """X as the estimator sees it, in a form whose rows can be picked out."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return inputs.checked_structure(X).tocsr() if sp.issparse(X) else X


class Sample(NamedTuple):
    X: Data
    y: Any  # positions in `classes_`, or targets; zeros for OneClassSVM
    weights: Floats


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def steps_of(pipeline: Pipeline) -> list[Any]:
    """Those before the last that do anything."""
    return [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]


def look_through(model: Any) -> Unwrapped:
    """Open pipelines and searches, however nested."""
    steps: list[Any] = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            steps, model = steps + steps_of(model), model.steps[-1][1]
        elif hasattr(model, "refit"):
            model = best_estimator_of(model)
        else:
            transformers = [step for step in steps if not is_sampler(step)]
            return Unwrapped(transformers, model, len(transformers) < len(steps))


def unwrap(model: Any) -> Unwrapped:
    found = look_through(model)
    if not isinstance(found.estimator, Estimator):
        kind = type(found.estimator)
        raise TypeError(
            "Margins need one of fastsmo's support vector machines, or a pipeline or search that "
            f"ends in one; got {kind.__module__}.{kind.__name__}."
        )
    check_is_fitted(found.estimator)
    return found


def best_estimator_of(search: Any) -> Any:
    check_is_fitted(search, "cv_results_")
    if not search.refit:
        raise ValueError(f"This {type(search).__name__} kept no model, because refit=False.")
    return search.best_estimator_


def read_sample(model: Unwrapped, X: Data, y: Data, sample_weight: Data) -> Sample:
    if inputs.is_dask(X):
        raise TypeError("Margins need the rows in memory. Pass X.compute(), or a sample of it.")
    estimator, n_rows = model.estimator, inputs.count_rows(X)
    if not n_rows:
        raise ValueError("Margins need at least one row; X is empty.")
    if is_classifier(estimator):
        y = _positions(estimator, X, y)
    else:
        y = (
            inputs.read_targets(estimator, y, n_rows)
            if is_regressor(estimator)
            else np.zeros(n_rows)
        )
    return Sample(model.transform(X), y, inputs.read_weights(sample_weight, n_rows))


def _positions(classifier: Any, X: Data, y: Data) -> Any:
    inputs.require_y(classifier, y)
    y, classes = column_or_1d(y, warn=True), classifier.classes_.tolist()
    check_consistent_length(X, y)
    position = {label: index for index, label in enumerate(classes)}
    labels = np.array([position.get(label, -1) for label in y.tolist()])
    if labels.min() < 0:
        raise ValueError(
            f"y contains {y.tolist()[labels.argmin()]!r}, which is not among the model's "
            f"classes {classes}."
        )
    return labels
