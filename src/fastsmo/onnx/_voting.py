"""From one-vs-one decision values to votes, scores and probabilities, in ONNX."""

from typing import Any

import numpy as np

from fastsmo._models.kernel import KernelModel
from fastsmo._models.probability import FLOOR
from fastsmo._types import Floats, Ints
from fastsmo.onnx._graph import Graph


def votes(graph: Graph, values: str, model: KernelModel) -> str:
    """(row, class). A value of 0 votes for the second class of its pair."""
    first_wins = graph.as_float(graph("Greater", values, 0.0))
    return graph.sums(_shares_won(graph, first_wins, *model.pair_table()), False)


def one_vs_rest_scores(graph: Graph, values: str, votes: str, model: KernelModel) -> str:
    """The votes, and a fraction under 1/3 that grows with the class's summed values."""
    outputs, signs = model.pair_table()
    sums = graph.sums(graph("Mul", graph.columns(values, outputs), signs), False)
    fraction = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
    return graph("Add", votes, fraction)


def probabilities(graph: Graph, values: str, estimator: Any) -> str:
    """As `_models.probability.couple` computes them."""
    present = estimator._weighted_classes
    k, among = int(present.sum()), np.ix_(present, present)
    logits = graph("Sub", graph("Mul", values, -estimator._probA), estimator._probB)
    wins = graph("Min", graph("Max", graph("Sigmoid", logits), FLOOR), 1 - FLOOR)
    outputs, signs = estimator._model().pair_table()
    beats = _shares_won(graph, wins, outputs[among], signs[among])
    merged = graph.sums(beats, False) if k == 2 else _couple(graph, beats, k)
    return merged if present.all() else graph("MatMul", merged, np.eye(len(present))[present])


def _shares_won(graph: Graph, first_wins: str, outputs: Ints, signs: Floats) -> str:
    """(row, class, other class), from the share of each pair that goes to its first class."""
    sign = graph.constant(signs)
    is_second = graph("Max", graph("Neg", sign), 0.0)
    return graph("Add", graph("Mul", graph.columns(first_wins, outputs), sign), is_second)


def _couple(graph: Graph, beats: str, k: int) -> str:
    beaten, identity = graph("Transpose", beats, perm=[0, 2, 1]), graph.constant(np.eye(k))
    diagonal = graph("Mul", graph.sums(graph("Mul", beaten, beaten)), identity)
    Q = graph("Sub", diagonal, graph("Mul", beats, beaten))
    # ONNX has no linear solver, so (Q + 1) p = 1 is solved by Gauss-Jordan elimination on
    # [Q + 1, 1]. The matrix is positive definite, and needs no pivoting.
    system = graph("Add", graph("MatMul", Q, np.eye(k, k + 1)), 1.0)
    for index in range(k):
        pivot = graph.constant([index])
        row = graph("Gather", system, pivot, axis=1)
        row = graph("Div", row, graph("Gather", row, pivot, axis=2))
        column, unit = (graph("Gather", matrix, pivot, axis=-1) for matrix in (system, identity))
        system = graph("Sub", system, graph("Mul", graph("Sub", column, unit), row))
    found = graph("Max", graph("Gather", system, k, axis=2), 0.0)
    return graph("Div", found, graph.sums(found))
