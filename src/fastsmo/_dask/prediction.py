"""Lazy prediction, block by block."""

import copy
from typing import Any

import dask
import numpy as np

from fastsmo._dask.blocks import row_blocks
from fastsmo._types import Data


def map_rows(estimator: Any, method: str, X: Data) -> Any:
    """A Dask array of `estimator.method(X)`, for the estimator as it is now."""
    X = row_blocks(X)
    model = copy.deepcopy(estimator)
    model.n_jobs = model.n_jobs or 1  # Dask's own threads fill the cores
    # A trial row checks the number of columns now, and shows the result's shape and dtype.
    empty = getattr(model, method)(np.ones((1, X.shape[1])))[:0]
    return X.map_blocks(
        _predict,
        dask.delayed(model, traverse=False),
        method,
        empty,
        chunks=(X.chunks[0], *((length,) for length in empty.shape[1:])),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def _predict(block: Data, model: Any, method: str, empty: Any) -> Any:
    return getattr(model, method)(block) if block.shape[0] else empty
