"""scikit-learn's mixins, with a `score` that keeps the rows of Dask collections in step."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from fastsmo._estimators.inputs import is_dask, require_y
from fastsmo._types import Data


class Classifier(ClassifierMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the rows that `predict` labels rightly.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        return _score(accuracy_score, self, X, y, sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², the share of the variance of y that `predict` accounts for.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        return _score(r2_score, self, X, y, sample_weight)


def _score(metric: Any, estimator: Any, X: Data, y: Data, sample_weight: Data) -> float:
    if is_dask(X):
        from fastsmo._dask.prediction import predict_beside

        estimator._require_fitted()
        require_y(estimator, y)
        predicted, y, sample_weight = predict_beside(estimator, X, y, sample_weight)
    else:
        predicted = estimator.predict(X)
    return metric(y, predicted, sample_weight=sample_weight)
