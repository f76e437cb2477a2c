"""Ways to hold the same array of small whole numbers."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from samples import with_int64_indices


def read_only(X):
    X = X.copy()
    for part in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
        part.flags.writeable = False
    return X


def unaligned(X):
    moved = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


def unsorted(X):
    flipped = sp.csr_array(X[:, ::-1])
    return sp.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), X.shape)


def with_duplicates(X):
    X = sp.csr_array(X)
    return sp.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)


def with_stored_zeros(X):
    stored = sp.csr_array(X + (np.arange(X.shape[1]) < 3))
    stored.data -= stored.indices < 3
    return stored


def with_strided_parts(X):
    X = sp.csr_array(X)
    X.data, X.indices, X.indptr = (part.repeat(2)[::2] for part in (X.data, X.indices, X.indptr))
    return X


DENSE_FORMS = {
    "read-only": read_only,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "float32": np.float32,
    "float16": np.float16,
    "int64": np.int64,
    "uint8": np.uint8,
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}
SPARSE_FORMS = {
    "csr_matrix": sp.csr_matrix,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
    "bsr": sp.bsr_array,
    "float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "integers": lambda X: sp.csr_array(X, dtype=np.int32),
    "64-bit indices": with_int64_indices,
    "unsorted": unsorted,
    "unsorted and read-only": lambda X: read_only(unsorted(X)),
    "read-only": lambda X: read_only(sp.csr_array(X)),
    "duplicates": with_duplicates,
    "stored zeros": with_stored_zeros,
    "strided parts": with_strided_parts,
}
