"""A model's decision values, in ONNX's standard operators.

Those of `ai.onnx.ml` would be shorter, but they hold coefficients in float32 only.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._types import Floats
from fastsmo.onnx._graph import Graph


def decision_values(graph: Graph, model: Any) -> str:
    """(row, output). A kernel classifier has one per pair, positive for the first class."""
    if not isinstance(model, KernelEstimator):
        W = model._weights()
        return graph("Add", graph("MatMul", graph.input(), W[:, :-1].T), W[:, -1])
    if model.kernel == "linear":
        sums = graph("MatMul", graph.input(), _dense(model._model().primal_weights()).T)
    else:
        sums = _kernel_sums(graph, model)
    return graph("Add", sums, model._intercept_)


def _kernel_sums(graph: Graph, model: Any) -> str:
    X, vectors = graph.input(), _dense(model.support_vectors_)
    kernel = model._model().kernel
    if kernel.is_shift_invariant:
        # Distances come from dot products, which cancel far from the origin.
        center = np.median(vectors, axis=0).astype(graph.dtype) if len(vectors) else 0.0
        X, vectors = graph("Sub", X, center), vectors - center
    squares = graph.row_sums(graph("Mul", X, X), vectors.shape[1])
    starts, parts = np.cumsum(model.n_support_)[:-1], []
    for own, coef in zip(
        np.split(vectors, starts), np.split(model._dual_coef_.T, starts), strict=True
    ):
        if not len(own):  # runtimes differ on empty tensors
            own, coef = np.zeros((1, own.shape[1])), np.zeros((1, coef.shape[1]))
        parts.append(graph("MatMul", kernel.to_onnx(graph, X, squares, own), coef))
    k = len(parts)
    if k == 1:
        return parts[0]
    # Each class has a share in k - 1 pairs, in the order of the lines of `dual_coef_`.
    shares, (first, second) = graph("Concat", *parts, axis=1), np.triu_indices(k, 1)
    return graph(
        "Add",
        graph.columns(shares, first * (k - 1) + second - 1),
        graph.columns(shares, second * (k - 1) + first),
    )


def _dense(array: Any) -> Floats:
    return array.toarray() if sp.issparse(array) else array
