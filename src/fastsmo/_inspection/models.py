"""Find the classifier inside what users pass, and read the rows that it is asked about."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators import inputs
from fastsmo._estimators.base import is_dask
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._estimators.linear_base import LinearClassifier
from fastsmo._types import Data, Floats, Ints


class Unwrapped(NamedTuple):
    transformers: list[Any]
    classifier: Any

    def transform(self, X: Data) -> Data:
        """X as the classifier sees it, in a form whose rows can be picked out."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return inputs.checked_structure(X).tocsr() if sp.issparse(X) else X


class Sample(NamedTuple):
    X: Data
    labels: Ints  # positions in `classes_`
    weights: Floats


def unwrap(model: Any) -> Unwrapped:
    """Look through pipelines and searches, however nested, for a fitted fastsmo classifier."""
    transformers: list[Any] = []
    while not isinstance(model, KernelClassifier | LinearClassifier):
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *steps, model = (step for _, step in model.steps)
            transformers += [step for step in steps if step not in (None, "passthrough")]
        elif hasattr(model, "refit"):
            model = best_estimator_of(model)
        else:
            raise TypeError(
                "Margins need a fastsmo classifier (SVC, NuSVC, LinearSVC or SGDSVC), or a "
                "pipeline or search that ends in one; got "
                f"{type(model).__module__}.{type(model).__name__}."
            )
    check_is_fitted(model)
    return Unwrapped(transformers, model)


def best_estimator_of(search: Any) -> Any:
    check_is_fitted(search, "cv_results_")
    if not search.refit:
        raise ValueError(f"This {type(search).__name__} kept no model, because refit=False.")
    return search.best_estimator_


def read_sample(model: Unwrapped, X: Data, y: Data, sample_weight: Data) -> Sample:
    if is_dask(X):
        raise TypeError("Margins need the rows in memory. Pass X.compute(), or a sample of it.")
    y = column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    if not len(y):
        raise ValueError("Margins need at least one row; X and y are empty.")
    classes = model.classifier.classes_.tolist()
    position = {label: index for index, label in enumerate(classes)}
    labels = np.array([position.get(label, -1) for label in y.tolist()])
    if labels.min() < 0:
        raise ValueError(
            f"y contains {y.tolist()[labels.argmin()]!r}, which is not among the model's "
            f"classes {classes}."
        )
    return Sample(model.transform(X), labels, inputs.read_weights(sample_weight, len(y)))
