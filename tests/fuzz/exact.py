"""A model's decision values, each with a bound on its rounding error.

The bounds are the usual ones (Higham, Accuracy and Stability of Numerical Algorithms, chapter 3):
a sum of m terms is off by at most m roundings of the sum of their sizes.
"""

import copy
import math

import numpy as np
from oracles import dense, outputs
from scipy.spatial.distance import cdist

LONG = np.longdouble
BLOCK = 2**17  # kernel values at a time


def decision_function(model, X_train):
    """A function from rows, in float64 or long double, to (row, output) values and error bounds."""
    if not hasattr(model, "kernel"):
        return _affine(np.atleast_2d(dense(model.coef_)), 0.0, model.intercept_)
    if model.kernel == "linear":
        return _affine(*_summed_weights(model, X_train), model.intercept_)
    coef = dense(model.dual_coef_)
    vectors = model.support_ if model.kernel == "precomputed" else X_train[model.support_]
    step = max(16, BLOCK // max(1, len(vectors)))

    def block(A):
        K, roundings = _kernel(model, A, vectors)
        values = _by_output(model, K, coef.astype(A.dtype)) + model.intercept_
        sizes = _by_output(model, roundings + (len(vectors) + 2) * np.abs(K), np.abs(coef))
        return values, np.finfo(A.dtype).eps * (sizes + np.abs(model.intercept_))

    def decide(A):
        return tuple(map(np.vstack, zip(*map(block, _split(A, step)), strict=True)))

    return decide


def _split(A, step):
    return np.split(A, range(step, len(A), step))


def _by_output(model, K, coef):
    """K times the coefficients of each output, which scikit-learn packs by class."""
    if len(coef) == 1:
        return K @ coef.T
    ends = np.cumsum(model.n_support_)
    blocks = map(slice, ends - model.n_support_, ends, strict=True)
    sums = np.stack([K[:, block] @ coef[:, block].T for block in blocks], axis=1)
    i, j = np.triu_indices(len(ends), 1)
    return sums[:, i, j - 1] + sums[:, j, i]


def _affine(W, doubt, intercept):
    def decide(A):
        eps = np.finfo(A.dtype).eps
        slack = (doubt + eps * (A.shape[1] + 2) * np.abs(W)).astype(float)
        errors = np.abs(A) @ slack.T + eps * np.abs(intercept)
        return A @ W.T.astype(A.dtype) + intercept, errors

    return decide


def _slopes(model, d):
    """As the model's values show them, so far out along each axis that the intercept is lost."""
    by_pair, far = copy.copy(model), 2.0**200
    by_pair.decision_function_shape = "ovo"
    return outputs(by_pair, far * np.eye(d)).reshape(d, -1).T / far


def _summed_weights(model, X):
    """w = sum_j a_j (x_j - c) for each output, and how far each weight is in doubt.

    The a_j sum to 0 only to rounding, so the centre c matters a little. The model may take any c
    between the origin and the bulk of the rows; the one that best explains its slopes is used.
    """
    coef, columns, eps = dense(model.dual_coef_), X[model.support_].T, np.finfo(float).eps
    W = _by_output(model, columns.astype(LONG), coef.astype(LONG)).T
    doubt = _by_output(model, np.abs(columns), np.abs(coef)).T * coef.shape[1] * np.finfo(LONG).eps
    owner = np.arange(len(model.n_support_)).repeat(model.n_support_)
    firsts, seconds = np.triu_indices(len(coef) + 1, 1)
    totals, matters = np.zeros((len(W), 1)), doubt * np.abs(X).max(axis=0) > 1e-6 * model.tol
    for output, (i, j) in enumerate(zip(firsts, seconds, strict=True)):
        own = np.flatnonzero((owner == i) | (owner == j))
        a = coef[np.where(owner[own] == i, j - 1, i), own]
        totals[output] = 0.0 if hasattr(model, "offset_") else math.fsum(a)
        for column in np.flatnonzero(matters[output]):
            W[output, column], doubt[output, column] = _exact_dot(a, columns[column, own]), 0
    low, high = np.quantile(X, [0.1, 0.9], axis=0)
    ends = W - totals * np.minimum(low, 0), W - totals * np.maximum(high, 0)
    W = np.clip(_slopes(model, X.shape[1]), np.minimum(*ends), np.maximum(*ends))
    return W, doubt + np.abs(totals) * (high - low) + 4 * eps * np.abs(W)


def _exact_dot(a, b):
    """Correctly rounded: halves of 26 bits (Veltkamp's split) have exact products."""

    def halves(x):
        upper = (scaled := x * (2**27 + 1)) - (scaled - x)
        return upper, x - upper

    return math.fsum(np.concatenate([p * q for p in halves(a) for q in halves(b)]))


def _kernel(model, A, B):
    """Kernel values in A's precision, and each one's error in units of that precision."""
    kind, gamma, d = model.kernel, model._gamma, A.shape[1] + 4
    if kind == "precomputed":
        return A[:, B], 0.0
    B = B.astype(A.dtype, copy=False)
    if kind == "intersection":
        K = _sum_over_columns(np.minimum, A, B)
        return K, d * K
    if kind in ("rbf", "laplacian", "chi2"):
        exponent = gamma * _distances(kind, A, B)
        K = np.exp(-np.minimum(exponent, 600))  # underflow is slow
        return K, K * (2 + d * exponent) + 1e-230
    dots = A @ B.T
    if kind in ("cosine", "tanimoto"):
        left, right = (A * A).sum(axis=1)[:, None], (B * B).sum(axis=1)
        bottom = np.sqrt(left * right) if kind == "cosine" else left + right - dots
        K = np.divide(dots, bottom, out=np.full_like(dots, kind == "tanimoto"), where=bottom > 0)
        return K, 4.0 * d
    inner = gamma * dots + model.coef0
    roundings = d * gamma * (np.abs(A) @ np.abs(B).T) + abs(model.coef0)
    blur = np.finfo(A.dtype).eps * roundings
    if kind == "sigmoid":
        slope = 1 - np.tanh(np.maximum(np.abs(inner) - blur, 0)) ** 2
        return np.tanh(inner), slope * roundings + 2 * np.minimum(np.abs(inner), 1)
    slope = model.degree * _power(np.abs(inner) + blur, model.degree - 1)
    return _power(inner, model.degree), 2 * slope * roundings


def _power(base, degree):
    return math.prod([base] * degree, start=np.ones_like(base))


def _distances(kind, A, B):
    """Sums of terms that are never negative, so nothing cancels."""
    if kind == "chi2":
        return _sum_over_columns(lambda a, b: (a - b) ** 2 / (a + b + 1e-300), A, B)
    if A.dtype == np.float64:
        return cdist(A, B, "sqeuclidean" if kind == "rbf" else "cityblock")
    size = np.square if kind == "rbf" else np.abs
    return _sum_over_columns(lambda a, b: size(a - b), A, B)


def _sum_over_columns(term, A, B):
    total = np.zeros((len(A), len(B)), A.dtype)
    for a, b in zip(A.T, np.ascontiguousarray(B.T), strict=True):
        total += term(a[:, None], b)
    return total
