"""scikit-learn's mixins, with a `score` that keeps the rows of Dask collections in step."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from fastsmo._estimators.inputs import is_dask, require_y
from fastsmo._types import Data


class _Scored:
    _metric: Any

    def score(self: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy of a classifier's `predict`, or the R² of a regressor's.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        if is_dask(X):
            from fastsmo._dask.prediction import predict_beside

            self._require_fitted()
            require_y(self, y)
            predicted, y, sample_weight = predict_beside(self, X, y, sample_weight)
        else:
            predicted = self.predict(X)
        return self._metric(y, predicted, sample_weight=sample_weight)


class Classifier(_Scored, ClassifierMixin):
    _metric = staticmethod(accuracy_score)


class Regressor(_Scored, RegressorMixin):
    _metric = staticmethod(r2_score)
