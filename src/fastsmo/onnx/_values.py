"""A model's decision values, in ONNX's standard operators.

Those of `ai.onnx.ml` would be shorter, but they hold coefficients in float32 only.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._inspection.columns import medians_of, repeated
from fastsmo._models.kernel import KernelModel
from fastsmo.onnx._graph import Graph
from fastsmo.onnx._operands import Operands


def decision_values(graph: Graph, X: str, estimator: Any) -> str:
    """(row, output). A kernel classifier has one per pair, positive for the first class."""
    if isinstance(estimator, KernelEstimator):
        return graph("Add", _kernel_sums(graph, X, estimator._model()), estimator._intercept_)
    W = estimator._weights()
    return graph("Add", graph("MatMul", X, W[:, :-1].T), W[:, -1])


def _kernel_sums(graph: Graph, X: str, model: KernelModel) -> str:
    kernel, vectors = model.kernel, model.vectors
    assert kernel is not None
    if not vectors.shape[0]:  # runtimes differ on empty tensors
        return graph("MatMul", X, np.zeros((vectors.shape[1], model.n_outputs)))
    if kernel.is_linear and (weights := model.weights_if_smaller()) is not None:
        return Operands(graph, X, weights).dots()
    # Sums of products cancel far from the origin. A linear kernel's coefficients sum to 0 here,
    # so its vectors can move alone.
    if kernel.is_linear or kernel.is_shift_invariant:
        center = medians_of(vectors).astype(graph.dtype)
        vectors = vectors - (repeated(center, vectors.shape[0]) if sp.issparse(vectors) else center)
        X = X if kernel.is_linear or not center.any() else graph("Sub", X, center)
    K = kernel.to_onnx(graph, Operands(graph, X, vectors))
    if model.n_outputs == 1:
        return graph("MatMul", K, model.dual_coef.T)
    parts = []
    for begin, end in pairwise(model.starts.tolist()):
        own, coef = np.arange(begin, end), model.dual_coef[:, begin:end].T
        if begin == end:
            own, coef = np.zeros(1), np.zeros((1, model.k - 1))
        parts.append(graph("MatMul", graph.columns(K, own), coef))
    sums = graph("Concat", *parts, axis=1)
    return graph("Add", *(graph.columns(sums, share) for share in model.shares()))
