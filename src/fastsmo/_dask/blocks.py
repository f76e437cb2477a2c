"""X, y and weights as blocks whose rows correspond.

A merge, sort or shuffle of a frame leaves its rows in no fixed order. Dask's optimiser gives each
selection of columns a shuffle of its own, so that X and y would come out in different orders.
Such frames are therefore left unoptimised, and their blocks are always computed together.
"""

import re
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastsmo._types import Data

# What Dask names the tasks of frames that decide the order of rows.
REORDERING = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle-transfer|hash-?join|broadcastjoin")
PERSIST = (
    "Persist the whole frame first, as in `frame = frame.persist()`, and only then take X, y and "
    "sample_weight from it."
)

# Delayed's optimiser only culls, in a time that grows as the square of the number of blocks.
compute = partial(dask.compute, optimize_graph=False)
persist = partial(dask.persist, optimize_graph=False)


class Blocks(NamedTuple):
    lengths: list[int]  # none is 0
    parts: list[tuple[Any, ...]]  # per block: its X, then each companion; Delayed, data or None
    is_shuffled: bool  # so a block's rows may come in another order each time


def is_frame(values: Data) -> bool:
    return hasattr(type(values), "to_dask_array")


def as_collection(values: Data) -> Any:
    """A Dask frame or series, or a Dask array that is cut along its rows only."""
    if is_frame(values):
        return values
    array = values.data if hasattr(type(values), "dims") else values  # xarray wraps one
    if not isinstance(array, da.Array):
        raise TypeError(f"Expected a Dask array or frame, got a {type(values).__name__} instead.")
    if np.isnan(array.shape[1:]).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def as_table(X: Data) -> Any:
    X = as_collection(X)
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got a {X.ndim}D Dask collection instead.")
    return X


def trial_row(X: Data) -> Any:
    """One row in memory, with the columns of X and their names."""
    X = as_table(X)
    if not is_frame(X):
        return np.ones((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.ones((1, len(X.columns))), columns=X.columns)


def aligned_blocks(X: Data, **companions: Data) -> Blocks:
    """Cut each companion, which has one value per row or is None, where X is cut."""
    lazy = {"X": as_table(X)} | {
        name: as_collection(values)
        for name, values in companions.items()
        if dask.is_dask_collection(values)
    }
    shuffles = {name: _shuffles(values) for name, values in lazy.items()}
    for name, values in companions.items():
        if not _is_constant(values) and shuffles.get(name, set()) != shuffles["X"]:
            raise ValueError(
                f"The rows of X and {name} may be out of step: a merge, sort or shuffle gives its "
                f"rows in no fixed order, and they do not come from the same one. {PERSIST}"
            )
    pieces = {name: _pieces(values, not shuffles["X"]) for name, values in lazy.items()}
    (lengths,) = compute({name: _lengths(lazy[name], pieces[name]) for name in lazy})
    ends = np.cumsum([0, *lengths["X"]]).tolist()
    kept = np.flatnonzero(lengths["X"])
    spans = [(ends[b], ends[b + 1]) for b in kept]
    columns = [[pieces["X"][b] for b in kept]]
    for name, values in companions.items():
        if _is_constant(values):
            columns.append([values] * len(spans))
            continue
        if name in lazy:
            shape = sum(lengths[name]), *(int(length) for length in lazy[name].shape[1:])
        else:
            values = values if hasattr(values, "dtype") else np.asarray(values)
            shape = values.shape
        if shape not in ((ends[-1],), (ends[-1], 1)):
            raise ValueError(
                f"{name} has shape {shape}, inconsistent with the {ends[-1]} rows of X."
            )
        if name in lazy:
            columns.append([_cut(pieces[name], lengths[name], *span) for span in spans])
        else:
            columns.append([dask.delayed(_rows(values, *span), traverse=False) for span in spans])
    parts = list(zip(*columns, strict=True))
    return Blocks([end - begin for begin, end in spans], parts, bool(shuffles["X"]))


def check_order(X: Data, *companions: Data) -> None:
    """Refuse a block whose parts have the same index in different orders.

    That is the only trace of a shuffle that is left once X and y have been persisted one by one.
    """
    for values in companions:
        differs = (
            hasattr(X, "iloc") and hasattr(values, "iloc") and not X.index.equals(values.index)
        )
        if differs and X.index.sort_values().equals(values.index.sort_values()):
            raise ValueError(f"The rows of X and y are out of step, by their index. {PERSIST}")


def as_column(part: Data) -> Any:
    """A block's part of a companion, in one dimension."""
    if len(getattr(part, "shape", ())) == 2:
        part = (part.iloc if hasattr(part, "iloc") else part)[:, 0]
    if isinstance(part, np.ndarray) and part.dtype == object and not isinstance(part[0], str):
        return np.array(part.tolist())  # Dask makes objects of pandas' nullable numbers
    return part


def joined(*pieces: Data) -> Any:
    """Pieces of one column, end to end. Those of pandas keep their dtype."""
    if len(pieces) == 1:
        return pieces[0]
    if not any(hasattr(piece, "iloc") for piece in pieces):
        return np.concatenate(pieces)
    import pandas as pd

    return pd.concat(pieces)


def _is_constant(values: Data) -> bool:
    return values is None or np.isscalar(values)


def _shuffles(values: Any) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__()}
    return set(filter(REORDERING.search, names))


def _pieces(values: Any, may_optimize: bool) -> list[Any]:
    if is_frame(values):
        return list(values.to_delayed(optimize_graph=may_optimize))
    # Optimised one by one, arrays would each repeat the work that they have in common.
    return list(values.to_delayed(optimize_graph=False).ravel())


def _lengths(values: Any, pieces: list[Any]) -> list[Any]:
    if is_frame(values) or np.isnan(values.shape[0]):
        return [dask.delayed(_length)(piece) for piece in pieces]
    return list(values.chunks[0])


def _length(piece: Data) -> int:
    return int(piece.shape[0])


def _cut(pieces: list[Any], lengths: list[int], begin: int, end: int) -> Any:
    ends = np.cumsum(lengths)
    chosen = range(ends.searchsorted(begin, "right"), ends.searchsorted(end) + 1)
    starts = (ends - lengths).tolist()
    spans = [(max(begin - starts[p], 0), end - starts[p]) for p in chosen]
    if len(chosen) == 1 and (starts[chosen[0]], ends[chosen[0]]) == (begin, end):
        return pieces[chosen[0]]
    return dask.delayed(_gather)(spans, *(pieces[p] for p in chosen))


def _gather(spans: list[tuple[int, int]], *pieces: Data) -> Any:
    rows = [_rows(piece, *span) for piece, span in zip(pieces, spans, strict=True)]
    return joined(*filter(len, rows))


def _rows(values: Data, begin: int, end: int) -> Any:
    return (values.iloc if hasattr(values, "iloc") else values)[begin:end]
