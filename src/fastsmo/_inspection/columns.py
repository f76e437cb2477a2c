"""The typical row of a matrix, dense or sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._types import Floats


def medians_of(X: Any) -> Floats:
    """Of each column, without its missing values."""
    if not sp.issparse(X):
        return np.nanmedian(X, axis=0)
    X, medians = sp.csr_array(X), np.zeros(X.shape[1])
    full = np.flatnonzero(2 * np.bincount(X.indices) >= X.shape[0])  # the others' is 0
    medians[full] = np.nanmedian(X[:, full].toarray(), axis=0)
    return medians


def repeated(row: Floats, n_rows: int) -> Any:
    """As a sparse matrix."""
    return sp.csr_array(np.ones((n_rows, 1))) @ sp.csr_array(row[None])
