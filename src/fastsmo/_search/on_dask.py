"""Many fits on a Dask X. Each reads X anew, beside targets in memory, so its rows must stay put."""

from typing import Any

import numpy as np

from fastsmo._estimators.inputs import is_dask
from fastsmo._types import Data


def gather_companions(
    owner: str, X: Data, y: Data, params: dict[str, Any], picks_rows: bool = False
) -> tuple[Data, dict[str, Any]]:
    """y and the parameters in memory, once it is clear that their rows go with those of X."""
    if not (lazy := list(filter(is_dask, (X, y, *params.values())))):
        return y, params
    from fastsmo._dask.blocks import PERSIST, REORDERING, as_table, check_order, is_frame

    if any(REORDERING.search(str(key)) for values in lazy for key in values.__dask_graph__()):
        raise ValueError(
            f"{owner} reads X and y apart, so their rows may be out of step: a merge, sort or "
            f"shuffle gives its rows in no fixed order. {PERSIST}"
        )
    if picks_rows and is_dask(X) and (is_frame(X) or np.isnan(as_table(X).shape[0])):
        raise TypeError(
            f"{owner} picks rows by number, which needs X in memory or a Dask array of known "
            "length. Pass X.compute(), X.to_dask_array(lengths=True) or X.compute_chunk_sizes()."
        )
    y, *values = (one.compute() if is_dask(one) else one for one in (y, *params.values()))
    if len(lazy) > 1 and is_dask(X) and is_frame(X) and X.ndim == 2:
        check_order(X[[]].compute(), y, *values)
    return y, dict(zip(params, values, strict=True))
