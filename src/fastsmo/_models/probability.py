"""Class probabilities from one-vs-one decision values."""

import numpy as np
from scipy.special import expit

from fastsmo._types import Floats, Ints, Mask

N_FOLDS = 3  # more would cost over four plain fits in all
FLOOR = 1e-7


def assign_folds(sizes: Ints, random: np.random.RandomState) -> Ints:
    """Deal each class's rows round the folds. A class's only row gets -1: it is never held out."""
    deals = [random.permutation(size).argsort() % N_FOLDS for size in sizes[sizes > 1]]
    folds = np.full(sizes.sum(), -1)
    folds[(sizes > 1).repeat(sizes)] = np.concatenate([folds[:0], *deals])
    return folds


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
