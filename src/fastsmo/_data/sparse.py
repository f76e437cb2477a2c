"""SciPy's sparse matrices and arrays. Only arrays are used inside: SciPy 2 warns of each matrix
that is constructed, even as the slice of another."""

from typing import Any

import scipy.sparse as sp


def as_array(X: Any) -> Any:
    return _recast(X, getattr(sp, f"{X.format}_array"))


def as_matrix(X: Any) -> Any:
    return _recast(X, getattr(sp, f"{X.format}_matrix"))


def _recast(X: Any, kind: Any) -> Any:
    """The two classes of a format hold the same state, so it is handed over as unpickling would.
    Nothing is copied or checked."""
    if type(X) is kind:
        return X
    other = kind.__new__(kind)
    vars(other).update(vars(X))
    return other
