"""Score a fitted candidate, and decide what a scorer may be shown."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring, get_scorer

from fastsmo._estimators.scoring import Classifier
from fastsmo._search.sharing import MODELS
from fastsmo._types import Data
from fastsmo._warn import warn

BUILT_IN_SCORER = type(get_scorer("accuracy"))


class Rows(NamedTuple):
    X: Data
    y: Data
    params: dict[str, Any]


class Scoring(NamedTuple):
    scorer: Callable[..., Any]
    is_opaque: bool  # it may look at more than the predictions: the estimator, or the rows
    name: Any  # None for the estimator's own `score`
    error_score: float | str = "raise"
    of_train: bool = False  # too

    @classmethod
    def of(
        cls, estimator: Any, scoring: Any, scorers: Any, error_score: float | str, of_train: bool
    ) -> "Scoring":
        """`scorers` is one, or a dict of them, made from the user's `scoring`."""
        each = scorers.values() if isinstance(scorers, dict) else [scorers]
        is_opaque = scoring is not None and any(type(one) is not BUILT_IN_SCORER for one in each)
        if isinstance(scorers, dict):
            scorers = check_scoring(estimator, scorers, raise_exc=error_score == "raise")
        name = scoring if scoring is None or isinstance(scoring, str) else ""
        return cls(scorers, is_opaque, name, error_score, of_train)

    def score(self, estimator: Any, rows: Rows) -> Any:
        """A score or a dict of them, with None for any that fails."""
        try:
            if self._is_plain_accuracy(estimator, rows):  # checking y outlasts a small fit
                return np.count_nonzero(estimator.predict(rows.X) == rows.y) / len(rows.y)
            score = self.scorer(estimator, *rows[: 1 if rows.y is None else 2], **rows.params)
        except Exception:
            score = self.failure()
        if isinstance(score, dict):
            return {name: self._checked(one) for name, one in score.items()}
        return self._checked(score)

    def failure(self) -> str:
        """Describe the exception being handled, unless it is to be raised."""
        if self.error_score == "raise":
            raise
        return traceback.format_exc()

    def _is_plain_accuracy(self, estimator: Any, rows: Rows) -> bool:
        y = rows.y
        return (
            self.name in (None, "accuracy")
            and not rows.params
            and type(estimator) in MODELS
            and isinstance(estimator, Classifier)
            and type(y) is np.ndarray
            and y.ndim == 1
            and y.dtype.kind in "biuU"
        )

    def _checked(self, score: Any) -> Any:
        if not isinstance(score, str):  # scikit-learn passes a failed metric's traceback
            return score
        warn(f"Scoring failed, so this split's score is {self.error_score}. Details:\n{score}")
        return None
