"""Score a fitted candidate, and decide what a scorer may be shown."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring, get_scorer

from fastsmo._estimators.scoring import Classifier, Regressor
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
    ) -> Scoring:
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
            if (score := self._quick_score(estimator, rows)) is not None:
                return score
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

    def _quick_score(self, estimator: Any, rows: Rows) -> Any:
        """Accuracy or R² where y is clean: scikit-learn's checks of it outlast a small fit."""
        if rows.params or type(estimator) not in MODELS:
            return None
        y = np.asarray(rows.y)
        if y.ndim != 1 or len(y) < 2 or y.dtype.kind not in "biufU":
            return None
        is_float = y.dtype.kind == "f"
        if is_float and not np.abs(y).max() < 1e15:
            return None
        if isinstance(estimator, Classifier) and self.name in (None, "accuracy"):
            if not is_float or (y == np.rint(y)).all():
                return np.count_nonzero(estimator.predict(rows.X) == y) / len(y)
        elif isinstance(estimator, Regressor) and self.name in (None, "r2"):
            y = y.astype(np.float64)
            if total := np.square(y - y.mean()).sum():
                return 1 - np.square(y - estimator.predict(rows.X)).sum() / total
        return None

    def _checked(self, score: Any) -> Any:
        if not isinstance(score, str):  # scikit-learn passes a failed metric's traceback
            return score
        warn(f"Scoring failed, so this split's score is {self.error_score}. Details:\n{score}")
        return None
