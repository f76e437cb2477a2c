"""Read a Dask training set by the same rules as one in memory. This module imports Dask."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from fastsmo._dask.blocks import trial_row
from fastsmo._dask.training_set import Block, BlockSet, Readers
from fastsmo._data.matrix import Matrix
from fastsmo._estimators import inputs
from fastsmo._parallel.team import Team
from fastsmo._types import Data


def read_blocks(
    estimator: Any,
    X: Data,
    y: Data,
    sample_weight: Data,
    labelled: bool,
    measure: Callable[[Block], Any],
) -> BlockSet:
    """Record the columns of X on the estimator, and check every block. `y` may be None."""
    inputs.read_matrix(estimator, trial_row(X), reset=True)
    blank = type(estimator)(**estimator.get_params(deep=False))  # without a model or callbacks
    read_y = partial(inputs.read_labels if labelled else _read_targets, blank)
    readers = Readers(partial(_read_matrix, blank), read_y, inputs.read_raw_weights)
    blocks = BlockSet(X, y, sample_weight, readers, measure)
    inputs.check_weight_range(blocks.least_weight, float(blocks.block_weights.sum()))
    return blocks


def _read_matrix(blank: Any, X: Data, check_values: bool) -> Matrix:
    if check_values:
        return inputs.read_training_matrix(copy.copy(blank), X, Team())
    return inputs.read_matrix(copy.copy(blank), X, reset=True)


def _read_targets(blank: Any, y: Data, n_rows: int) -> tuple[None, Any]:
    return None, inputs.read_targets(blank, y, n_rows)
