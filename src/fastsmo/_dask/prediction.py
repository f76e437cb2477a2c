"""Prediction, block by block."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastsmo._dask.blocks import (
    aligned_blocks,
    as_column,
    as_table,
    check_order,
    compute,
    is_frame,
    joined,
    trial_row,
)
from fastsmo._types import Data


def map_rows(estimator: Any, method: str, X: Data) -> Any:
    """A Dask array of `estimator.method(X)`, for the estimator as it is now."""
    X = as_table(X)
    model, empty = _snapshot(estimator, method, X)
    if is_frame(X):  # its partitions go to the model as they are, with their names and dtypes
        lengths, parts, _ = aligned_blocks(X)
        results = [dask.delayed(_predict)(block, model, method, empty) for (block,) in parts]
        arrays = [
            da.from_delayed(result, (length, *empty.shape[1:]), meta=empty)
            for result, length in zip(results, lengths, strict=True)
        ]
        return da.concatenate(arrays) if arrays else da.from_array(empty, chunks=-1)
    return X.map_blocks(
        _predict,
        model,
        method,
        empty,
        chunks=(X.chunks[0], *((length,) for length in empty.shape[1:])),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def predict_beside(estimator: Any, X: Data, y: Data, sample_weight: Data) -> list[Any]:
    """The predictions, y and the weights in memory, from one computation and so in one order."""
    model, empty = _snapshot(estimator, "predict", X)
    blocks = aligned_blocks(X, y=y, sample_weight=sample_weight)
    if not blocks.parts:
        raise ValueError("Found a Dask collection with 0 rows, which is empty.")
    rows = compute(*(dask.delayed(_beside)(model, empty, *parts) for parts in blocks.parts))
    return [joined(*c) if np.ndim(c[0]) else None for c in zip(*rows, strict=True)]


def _snapshot(estimator: Any, method: str, X: Data) -> tuple[Any, Any]:
    """A Delayed copy of the estimator, and its result for no rows."""
    model = copy.deepcopy(estimator)
    model.n_jobs = model.n_jobs or 1  # Dask's own threads fill the cores
    # A trial row checks the columns and their names now, and shows the result's shape and dtype.
    return dask.delayed(model, traverse=False), getattr(model, method)(trial_row(X))[:0]


def _predict(block: Data, model: Any, method: str, empty: Any) -> Any:
    return getattr(model, method)(block) if block.shape[0] else empty


def _beside(model: Any, empty: Any, X: Data, y: Data, sample_weight: Data) -> tuple[Any, ...]:
    check_order(X, y, sample_weight)
    return _predict(X, model, "predict", empty), as_column(y), as_column(sample_weight)
