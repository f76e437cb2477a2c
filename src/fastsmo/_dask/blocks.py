"""Dask arrays as sequences of row blocks."""

from typing import Any

import dask.array as da
import numpy as np

from fastsmo._types import Data


def as_array(values: Data) -> Any:
    return values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values


def row_blocks(X: Data) -> Any:
    """X with every block as wide as the whole."""
    X = as_array(X)
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got a {X.ndim}D Dask array instead.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def with_known_lengths(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def aligned(values: Data, X: Any, name: str) -> Any:
    """One value per row of X, cut into the same blocks."""
    values = as_array(values)
    if not isinstance(values, da.Array):
        values = np.full(X.shape[0], values) if np.isscalar(values) else np.asarray(values)
        values = da.from_array(values, chunks=-1 if len(values) != X.shape[0] else {0: X.chunks[0]})
    values = with_known_lengths(values)
    if values.shape not in ((X.shape[0],), (X.shape[0], 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, inconsistent with the {X.shape[0]} rows of X."
        )
    values = values if values.ndim == 1 else values[:, 0]
    return values if values.chunks[0] == X.chunks[0] else values.rechunk((X.chunks[0],))
