"""From one-vs-one decision values to votes, scores and probabilities, in ONNX."""

from typing import Any

import numpy as np

from fastsmo._models.probability import FLOOR
from fastsmo.onnx._graph import Graph


def votes(graph: Graph, values: str, k: int) -> str:
    """(row, class). A value of 0 votes for the second class of its pair."""
    first_wins = graph.as_float(graph("Greater", values, 0.0))
    return graph("Add", _by_class(graph, first_wins, k), np.arange(k, dtype=float))


def one_vs_rest_scores(graph: Graph, values: str, k: int) -> str:
    """The votes, and a fraction under 1/3 that grows with the class's summed values."""
    sums = _by_class(graph, values, k)
    fraction = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
    return graph("Add", votes(graph, values, k), fraction)


def probabilities(graph: Graph, values: str, model: Any) -> str:
    """As `_models.probability.couple` computes them."""
    present = model._weighted_classes
    first, second = np.triu_indices(len(present), 1)
    logits = graph("Sub", graph("Mul", values, -model._probA), model._probB)
    wins = graph("Sigmoid", graph.columns(logits, np.flatnonzero(present[first] & present[second])))
    wins = graph("Min", graph("Max", wins, FLOOR), 1 - FLOOR)
    chances = graph("Concat", wins, graph("Sub", 1.0, wins), axis=1)
    k = int(present.sum())
    merged = chances if k == 2 else _couple(graph, chances, k)
    return graph("MatMul", merged, np.eye(len(present))[present])


def _by_class(graph: Graph, values: str, k: int) -> str:
    """Add each pair's value to its first class, and take it from its second."""
    first, second = np.triu_indices(k, 1)
    return graph("MatMul", values, np.eye(k)[first] - np.eye(k)[second])


def _couple(graph: Graph, chances: str, k: int) -> str:
    """`chances` holds each pair's probability of its first class, then those of the second."""
    first, second = np.triu_indices(k, 1)
    place, identity = np.zeros((k, k), int), np.eye(k)
    place[first, second], place[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    beats = graph("Mul", graph.columns(chances, place), 1 - identity)
    beaten = graph("Transpose", beats, perm=[0, 2, 1])
    diagonal = graph("Mul", graph.row_sums(graph("Mul", beaten, beaten), k), identity)
    Q = graph("Sub", diagonal, graph("Mul", beats, beaten))
    # ONNX has no linear solver, so (Q + 1) p = 1 is solved by Gauss-Jordan elimination on
    # [Q + 1, 1]. The matrix is positive definite, and needs no pivoting.
    system = graph("Add", graph("MatMul", Q, np.eye(k, k + 1)), 1.0)
    for pivot in range(k):
        row = graph.columns(system, [pivot])
        row = graph("Div", row, graph("Gather", row, [pivot], axis=2))
        factors = graph("Sub", graph("Gather", system, [pivot], axis=2), identity[:, [pivot]])
        system = graph("Sub", system, graph("Mul", factors, row))
    found = graph("Max", graph("Gather", system, k, axis=2), 0.0)
    return graph("Div", found, graph.row_sums(found, k))
