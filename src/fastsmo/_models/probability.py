"""Class probabilities from one-vs-one decision values."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from fastsmo._models.pairwise import fit_sigmoid
from fastsmo._types import Floats, Ints, Mask

N_FOLDS = 3  # more would cost over four plain fits in all
FLOOR = 1e-7


def assign_folds(members: list[Ints], n_rows: int, random: np.random.RandomState) -> Ints:
    """Deal each class's rows round the folds. A class's only row gets -1: it is never held out."""
    folds = np.full(n_rows, -1)
    for rows in members:
        if len(rows) > 1:
            folds[random.permutation(rows)] = np.arange(len(rows)) % N_FOLDS
    return folds


def calibrate(
    score: Callable[[Mask, Mask], Floats], folds: Ints, weights: Floats, n_positive: int
) -> tuple[float, float]:
    """Platt's (A, B) for one pair. `score(train, test)` fits some rows and scores others."""
    values = np.empty(len(folds))
    for fold in range(int(folds.min()), int(folds.max()) + 1):
        test = folds == fold
        if test.any():
            values[test] = score(~test | (fold < 0), test)
    return fit_sigmoid(values, weights, n_positive)


def couple(values: Floats, A: Floats, B: Floats, present: Mask) -> Floats:
    """Merge the pairs' sigmoids by the second method of Wu, Lin and Weng (2004), solved exactly.

    Classes that are not `present` had no weight in the fit, and get probability 0.
    """
    first, second = np.triu_indices(len(present), 1)
    pairs = present[first] & present[second]
    wins = np.clip(expit(-(A * values + B)[:, pairs]), FLOOR, 1 - FLOOR)
    k = int(present.sum())
    probabilities = np.zeros((len(values), len(present)))
    if k == 2:
        probabilities[:, present] = np.hstack([wins, 1 - wins])
        return probabilities
    first, second = np.triu_indices(k, 1)
    beats = np.zeros((len(values), k, k))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    Q = -beats * beats.transpose(0, 2, 1)
    Q[:, np.arange(k), np.arange(k)] = np.square(beats).sum(axis=1)
    # Adding a constant changes p . Q p by a constant on the simplex, and makes Q invertible.
    found = np.maximum(np.linalg.solve(Q + 1, np.ones((len(values), k, 1)))[..., 0], 1e-300)
    probabilities[:, present] = found / found.sum(axis=1, keepdims=True)
    return probabilities
