"""Judge fitted models in plain float64, from their fitted attributes alone."""

from itertools import combinations

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController


def dense(values):
    return np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)


def outputs(model, X):
    """Decision values, or a regressor's predictions."""
    return getattr(model, "decision_function", model.predict)(X)


def kernel_values(A, B, kind, gamma=1.0, degree=3, coef0=0.0):
    if sp.issparse(A) and sp.issparse(B):  # only the columns in use are made dense
        both = sp.vstack([A, B]).tocoo()
        used, columns = np.unique(both.col, return_inverse=True)
        both = sp.coo_array((both.data, (both.row, columns)), (both.shape[0], len(used) + 1))
        A, B = np.split(both.toarray(), [A.shape[0]])
    A, B = dense(A), dense(B)
    if kind == "rbf" and A.shape[1] <= 50:
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kind == "rbf":
        A, B = A - A[0], B - A[0]
        return np.exp(-gamma * ((A * A).sum(1)[:, None] + (B * B).sum(1) - 2 * A @ B.T))
    if kind == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    if kind == "chi2":
        return np.exp(-gamma * np.array([_ratio((a - B) ** 2, a + B).sum(1) for a in A]))
    if kind == "intersection":
        return np.array([np.minimum(a, B).sum(1) for a in A])
    if kind == "cosine":
        return _ratio(A @ B.T, np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1)))
    if kind == "tanimoto":
        return _ratio(A @ B.T, (A * A).sum(1)[:, None] + (B * B).sum(1) - A @ B.T, empty=1.0)
    if kind == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return inner**degree if kind == "poly" else np.tanh(inner)


def _ratio(top, bottom, empty=0.0):
    return np.divide(top, bottom, out=np.full(top.shape, empty), where=bottom != 0)


def pair_coefficients(model):
    """(support vector, output) coefficients, unpacked from scikit-learn's layout."""
    packed, k = dense(model.dual_coef_), len(model.n_support_)
    if k <= 2:
        return packed.T
    owner = np.arange(k).repeat(model.n_support_)
    pairs = combinations(range(k), 2)
    return np.transpose([packed[j - 1] * (owner == i) + packed[i] * (owner == j) for i, j in pairs])


def decision_values(model, X, X_train):
    """(row, output) values of a kernel model; one output for each pair of classes."""
    if callable(model.kernel):
        K = dense(model.kernel(X, X_train))[:, model.support_]
    elif model.kernel == "precomputed":
        K = dense(X)[:, model.support_]
    else:
        vectors = X_train[model.support_]
        K = kernel_values(X, vectors, model.kernel, model._gamma, model.degree, model.coef0)
    return K @ pair_coefficients(model) + model.intercept_


def kkt_gap(model, X, y=None, sample_weight=None):
    """LIBSVM's stopping quantity, widened to cover the intercept, for any kernel model.

    It also asserts that the coefficients are feasible.
    """
    values = decision_values(model, X, X)
    weights = np.ones(len(values)) if sample_weight is None else dense(sample_weight)
    coefs = np.zeros(values.shape)
    coefs[model.support_] = pair_coefficients(model)
    if hasattr(model, "classes_"):
        return max(_pair_gaps(model, np.asarray(y), weights, coefs, values))
    coef, value = coefs[:, 0], values[:, 0]
    if hasattr(model, "offset_"):
        return _gap(-value, coef, 0 * weights, weights, model.nu * weights.sum())
    bounds = _bounds(model.C, weights)
    if "epsilon" in model.get_params():
        return _gap(y - value, coef, -bounds, bounds, epsilon=model.epsilon)
    return _nu_svr_gap(y - value, coef, bounds, model.nu)


def _bounds(C, weights):
    return np.where(weights > 0, C, 0.0) * weights


def _movable(coef, low, high, total):
    """Which coefficients may rise and which may fall, once all are seen to be feasible."""
    slack = 1e-9 * np.minimum(high - low, np.abs(coef).max())
    assert ((low - slack <= coef) & (coef <= high + slack)).all(), "outside the box"
    assert abs(coef.sum() - total) <= 1e-8 * np.abs(coef).sum(), "equality constraint broken"
    return coef < high - slack, coef > low + slack


def _gap(residual, coef, low, high, total=0.0, epsilon=0.0):
    rising, falling = _movable(coef, low, high, total)
    up = (residual - np.where(coef >= 0, epsilon, -epsilon))[rising].max(initial=0.0)
    down = (residual - np.where(coef > 0, epsilon, -epsilon))[falling].min(initial=0.0)
    return up - down


def _pair_gaps(model, y, weights, coefs, values):
    labels, k = np.searchsorted(model.classes_, y), len(model.classes_)
    weights = weights * model.class_weight_[labels]
    pairs = [(1, 0)] if k == 2 else combinations(range(k), 2)
    for (i, j), coef, value in zip(pairs, coefs.T, values.T, strict=True):
        first, second = weights * (labels == i), weights * (labels == j)
        residual = np.where(labels == i, 1, -1) - value
        if not (first.any() and second.any()):
            assert not coef.any(), "a class without weight has a boundary"
        elif "C" in model.get_params():
            yield _gap(residual, coef, -_bounds(model.C, second), _bounds(model.C, first))
        else:  # tol applies before the coefficients are divided by the margin
            total = model.nu * (first + second).sum() / 2
            margin = 2 * total / np.abs(coef).sum()
            residual, coef = margin * residual, margin * coef
            yield _gap(residual, coef * (labels != j), 0 * first, first, total)
            yield _gap(residual, coef * (labels == j), -second, 0 * second, -total)


def _nu_svr_gap(residual, coef, bounds, nu):
    """How far the rows are from agreeing on one width for the tube."""
    rising, falling = _movable(coef, -bounds, bounds, 0.0)
    budget, spent = nu * bounds.sum(), np.abs(coef).sum()
    assert spent <= budget * (1 + 1e-8), "more than nu allows"
    sides = (residual, coef, rising), (-residual, -coef, falling)
    tiny = 1e-9 * bounds
    least = np.array([r[(c >= -tiny) & free].max(initial=-np.inf) for r, c, free in sides])
    most = np.array([r[c > tiny].min(initial=np.inf) for r, c, _ in sides])
    if spent < budget * (1 - 1e-8):  # the budget is not binding, so the tube has no width
        return (max(*least, 0) - min(*most, 0)) / 2
    return max(*(least - most), (max(*least, 0) - min(most)) / 2)


def linear_gap(model, X, y, sample_weight=None):
    """A proven bound on how far LinearSVC or LinearSVR is above its optimum, relatively.

    The L2 penalty needs a dense solve with a variable per row and margin, so keep X small.
    """
    X, W = dense(X), np.atleast_2d(dense(model.coef_))
    if model.fit_intercept:
        X = np.column_stack([X, np.full(len(X), model.intercept_scaling)])
        W = np.column_stack([W, model.intercept_ / model.intercept_scaling])
    weights = np.ones(len(X)) if sample_weight is None else dense(sample_weight)
    joint = getattr(model, "multi_class", None) == "crammer_singer"
    power = 2 if model.loss.startswith("squared") and not joint else 1
    gaps = []
    for w, Z, p, cost in linear_problems(model, X, np.asarray(y), weights, W):
        Z, p, cost = Z[cost > 0], p[cost > 0], cost[cost > 0]
        shortfall = np.maximum(p - Z @ w, 0).max(axis=1)
        loss = cost @ shortfall**power
        if getattr(model, "penalty", None) == "l1" and not joint:
            primal = np.abs(w).sum() + loss
            alpha = 2 * cost * shortfall
            alpha /= max(1, np.abs(alpha @ Z[:, 0]).max())
            dual = alpha.sum() - (alpha**2 / (4 * cost)).sum()
        else:
            primal, dual = w @ w / 2 + loss, _dual_bound(Z, p, cost, power)
        gaps.append((primal - dual) / primal if primal else 0.0)
    return max(gaps)


def linear_problems(model, X, y, weights, W):
    """Yield (w, Z, p, cost), where row i's loss is max(0, max over m of p[i, m] - Z[i, m] . w)."""
    cost = model.C * weights
    if not hasattr(model, "classes_"):
        yield W[0], np.stack([X, -X], 1), np.stack([y, -y], 1) - model.epsilon, cost
        return
    labels, k = np.searchsorted(model.classes_, y), len(model.classes_)
    if model.class_weight == "balanced":
        factors = weights.sum() / (k * np.bincount(labels, weights))
    else:
        factors = np.array([(model.class_weight or {}).get(c, 1) for c in model.classes_])
    weighted = cost * factors[labels]
    if model.multi_class == "crammer_singer":
        rivals = np.eye(k)[(labels[:, None] + np.arange(1, k)) % k]
        Z = np.einsum("imk,id->imkd", np.eye(k)[labels][:, None] - rivals, X)
        W = np.vstack([-W, W]) / 2 if k == 2 else W
        yield W.ravel(), Z.reshape(len(X), k - 1, -1), np.ones((len(X), k - 1)), weighted
        return
    for c, w in zip(range(k == 2, k), W, strict=True):
        Z = np.where(labels == c, 1.0, -1.0)[:, None, None] * X[:, None]
        yield w, Z, np.ones((len(X), 1)), np.where((labels == c) | (k == 2), weighted, cost)


@ThreadpoolController().wrap(limits=1, user_api="blas")  # its threads crawl on a busy machine
def _dual_bound(Z, p, cost, power):
    """The best dual objective that a textbook interior-point method finds.

    Every iterate is feasible, so the bound holds however inexact the solves are.
    """
    if p.max() <= 0:  # w = 0 has no loss
        return 0.0
    n, m = p.shape
    Z = Z.reshape(n * m, -1)
    sums = sp.kron(sp.eye(n), np.ones((1, m)), "csr")
    Q, caps = Z @ Z.T, cost
    if power == 2:  # no row's loss exceeds the objective at w = 0, which caps its variables
        Q += (sums.T @ sp.diags(0.5 / cost) @ sums).toarray()
        caps = 2 * np.sqrt(cost * (1 + cost @ np.maximum(p, 0).max(axis=1) ** 2))
    p = p.ravel()
    G, h = sp.vstack([-sp.eye(n * m), sums], "csr"), np.r_[np.zeros(n * m), caps]
    a = caps.repeat(m) / (4 * m)
    slack = h - G @ a
    prices, best = np.full(len(h), 1 + np.abs(Q @ a - p).mean()), 0.0
    for _ in range(100):
        best = max(best, p @ a - a @ Q @ a / 2)
        if slack @ prices < 1e-9 * best:
            break
        aim = 0.1 * (slack @ prices) / len(h)
        H = Q + (G.T @ sp.diags(prices / slack) @ G).toarray()
        H.flat[:: len(H) + 1] *= 1 + 1e-13
        try:
            factor = scipy.linalg.cho_factor(H)
        except scipy.linalg.LinAlgError:  # as near the boundary as float64 allows
            break
        move = scipy.linalg.cho_solve(factor, p - Q @ a - G.T @ (aim / slack))
        used = G @ move
        repricing = (aim + prices * used) / slack - prices
        step = 0.99 / max(0.99, (used / slack).max(), (-repricing / prices).max())
        a, slack, prices = a + step * move, slack - step * used, prices + step * repricing
    return best
