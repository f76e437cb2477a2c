"""Labels for a model whose classes came in another order, where the first of equals wins."""

import numpy as np

from fastsmo._models.pairwise import tally
from fastsmo._problems.one_vs_one import pairs_of
from fastsmo._types import Floats, Ints


def pairs_in_order(order: Ints) -> tuple[Ints, Floats]:
    """For each pair of the classes taken in `order`: its place now, and -1 if it is reversed."""
    first, second = order[pairs_of(len(order))].T
    i, j = np.minimum(first, second), np.maximum(first, second)
    return i * (2 * len(order) - i - 3) // 2 + j - 1, np.where(first < second, 1.0, -1.0)


def most_voted(values: Floats, order: Ints) -> Ints:
    """From (row, pair) decision values."""
    places, signs = pairs_in_order(order)
    return order[tally(values.take(places, axis=1) * signs, len(order), False).argmax(axis=1)]


def highest_scored(scores: Floats, order: Ints) -> Ints:
    """From (class, row) scores; two classes have the second one's alone."""
    scores = np.vstack([-scores, scores]) if len(scores) == 1 else scores
    return order[scores[order].argmax(axis=0)]
