"""Say why a linear fit fell short of its tolerance, and what to change."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._estimators.linear_data import LocalSet, TrainingSet
from fastsmo._solvers.linear.problem import typical_size

VAST = 1e6  # times the usual size: products of two such numbers keep under four digits


def advice(model: Any, data: TrainingSet) -> str:
    out_of_steps = model.n_iter_ >= model.max_iter
    causes = [f"It used all of max_iter={model.max_iter}: raise that."] * out_of_steps
    if not out_of_steps and model.dual_gap_ < 1e-11:
        return "That tol is finer than float64 can prove: raise it."
    if isinstance(data, LocalSet):
        causes += _vast_inputs(model, data)
    return " ".join(causes) or (
        f"The solvers stalled: C={model.C:g} is too large for features of this size. "
        "Lower C, or scale the features."
    )


def _vast_inputs(model: Any, data: LocalSet) -> list[str]:
    causes = []
    sizes = abs(data.matrix.X)
    values = sizes.data if sp.issparse(sizes) else sizes.ravel()
    row, column = np.unravel_index(sizes.argmax(), sizes.shape)
    largest = float(data.matrix.X[row, column])
    if abs(largest) > VAST * min(typical_size(values, 0.25), 1.0) and abs(largest) > 1e3:
        place = int(data.original_columns()[column])
        name = place if data.feature_names is None else data.feature_names[place]
        causes.append(
            f"Column {name!r} holds {largest:.3g}, too large beside the other values for float64: "
            "scale the column or, if that is a code for missing values, impute them."
        )
    if data.weights.max() > VAST * typical_size(data.weights, 0.5):
        causes.append(
            f"The sample_weight of row {data.weights.argmax()}, {data.weights.max():.3g}, is too "
            "large beside the others for float64: lower it."
        )
    if data.matrix.bias > VAST:
        causes.append("intercept_scaling is too large for float64: lower it.")
    return causes
