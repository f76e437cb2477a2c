"""Fit a pipeline's steps before the last, once for all the candidates that end it."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from fastsmo._search.scores import Rows
from fastsmo._search.sharing import last_step
from fastsmo._types import Data


class _Recorder(BaseEstimator):
    """Stands in for a pipeline's last step, to catch what the pipeline would hand to it."""

    def __init__(self, model: Any) -> None:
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


def preprocess(pipeline: Pipeline, rows: Rows) -> tuple[Pipeline, Rows]:
    """A fitted pipeline whose `predict` only transforms, and what its model would be fitted to."""
    recorder = _Recorder(last_step(pipeline))
    head = with_last(clone(pipeline), recorder).fit(rows.X, rows.y, **rows.params)
    return head, recorder.rows_


def with_last(pipeline: Pipeline, step: Any) -> Pipeline:
    """A pipeline with the same steps, but for the last."""
    other, (name, last) = copy.copy(pipeline), pipeline.steps[-1]
    step = with_last(last, step) if type(last) is Pipeline else step
    other.steps = [*pipeline.steps[:-1], (name, step)]
    return other
