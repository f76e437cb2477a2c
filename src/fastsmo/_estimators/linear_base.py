"""What the linear models share: predicting from `coef_` and `intercept_`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._estimators.base import Estimator, lazy_on_dask
from fastsmo._estimators.inputs import as_public_csr, checked_structure, read_matrix, require_finite
from fastsmo._estimators.row_view import values_of
from fastsmo._estimators.scoring import Classifier
from fastsmo._models import ties
from fastsmo._models.highest import highest
from fastsmo._models.linear import rough_winners
from fastsmo._types import Data, Floats


class LinearEstimator(Estimator):
    coef_: Any
    intercept_: Any

    def _dense_coef(self) -> Floats:
        return checked_structure(self.coef_).toarray() if sp.issparse(self.coef_) else self.coef_

    def _weights(self, bias: float = 1.0) -> Floats:
        """(output, feature + 1): the coefficients, then the intercept over `bias`."""
        coef = np.atleast_2d(self._dense_coef())
        W = np.empty((len(coef), coef.shape[1] + 1))
        W[:, :-1], W[:, -1] = coef, (np.asarray(self.intercept_) / bias if bias else 0.0)
        return W

    def _read_queries(self, X: Data) -> tuple[Matrix, Floats]:
        """The rows, and the (output, feature) coefficients that match them."""
        matrix = read_matrix(self, values_of(X), reset=False)
        coef = np.atleast_2d(self._dense_coef())
        if coef.shape[1:] != (matrix.n_columns,):
            raise ValueError(
                f"coef_ has shape {coef.shape}, but X has {matrix.n_columns} features."
            )
        return matrix, coef

    def _decide(self, X: Data, finish: Callable[[Floats], Any]) -> Any:
        """Apply `finish` to the (output, row) scores."""
        scores = self._products(*self._read_queries(X))
        scores += np.reshape(self.intercept_, (-1, 1))
        return finish(scores)

    def _products(self, matrix: Matrix, coef: Floats) -> Floats:
        with self._team(matrix.n_rows > 64) as team:
            scores = matrix.dots(coef, team)
        require_finite(self, matrix, scores[0])
        return scores


class LinearClassifier(Classifier, LinearEstimator):
    classes_: Any

    @lazy_on_dask
    def decision_function(self, X: Data) -> Floats:
        """Score each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for ``classes_[1]``.
        """
        return self._decide(X, lambda scores: scores[0] if len(scores) == 1 else scores.T)

    @lazy_on_dask
    def predict(self, X: Data) -> Any:
        """Return each row's highest-scoring class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        if (order := self._tie_order) is not None:
            return self.classes_.take(self._decide(X, lambda s: ties.highest_scored(s, order)))
        return self.classes_.take(self._winners(*self._read_queries(X)))

    def _winners(self, matrix: Matrix, coef: Floats) -> Any:
        if len(coef) == 1:
            return (self._products(matrix, coef)[0] + self.intercept_ > 0).view(np.uint8)
        intercepts = np.zeros(len(coef))
        intercepts += np.ravel(self.intercept_)  # which may be a plain 0
        is_long = min(len(coef), matrix.n_rows) >= tuning.FLOAT32_LINEAR_SIDE and (
            matrix.n_rows * coef.size > tuning.FLOAT32_LINEAR_TERMS
        )
        # BLAS has its threads ready, which counts in so short a job, but it does not heed `n_jobs`.
        if not is_long or matrix.is_sparse or self.n_jobs not in (None, -1):
            return highest(self._products(matrix, coef), intercepts)[0]
        winners, is_proven = rough_winners(matrix.X, coef, intercepts)
        if len(rows := (~is_proven).nonzero()[0]):
            winners[rows] = highest(self._products(Matrix(matrix.X[rows]), coef), intercepts)[0]
        return winners

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller if most of it is zero."""
        self._require_fitted()
        self.coef_ = as_public_csr(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._require_fitted()
        self.coef_ = self._dense_coef()
        return self
