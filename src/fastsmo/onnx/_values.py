"""A model's decision values, in ONNX's standard operators.

Those of `ai.onnx.ml` would be shorter, but they hold coefficients in float32 only.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._inspection.columns import medians_of, repeated
from fastsmo._models.kernel import KernelModel
from fastsmo.onnx._graph import Graph
from fastsmo.onnx._operands import Operands


def check_exportable(model: Any, source: Any) -> None:
    check_is_fitted(model)
    if not is_built_in(getattr(model, "kernel", "linear")):
        raise ValueError(
            f"This {type(model).__name__} cannot be exported to ONNX, because its kernel is "
            f"{'callable' if callable(model.kernel) else 'precomputed'}. Use a built-in kernel."
        )
    # A model from a LIBSVM file takes any X that is wide enough.
    given, is_open = _width(source), not hasattr(model, "n_features_in_")
    expected = model.shape_fit_[1] if is_open else model.n_features_in_
    if given is not None and (given < expected if is_open else given != expected):
        raise ValueError(
            f"The input has {given} features, but {type(model).__name__} is expecting {expected}."
        )


def _width(source: Any) -> int | None:
    shape = source.type.shape
    return shape[1] if len(shape) == 2 and isinstance(shape[1], int) else None


def decision_values(graph: Graph, source: Any, estimator: Any) -> str:
    """(row, output). A kernel classifier has one per pair, positive for the first class."""
    X = graph.input(source)
    if isinstance(estimator, KernelEstimator):
        model = estimator._model().widened(_width(source) or estimator.shape_fit_[1])
        return graph("Add", _kernel_sums(graph, X, model), estimator._intercept_)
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
            own, coef = np.arange(1), np.zeros((1, model.k - 1))
        parts.append(graph("MatMul", graph.columns(K, own), coef))
    sums = graph("Concat", *parts, axis=1)
    return graph("Add", *(graph.columns(sums, share) for share in model.shares()))
