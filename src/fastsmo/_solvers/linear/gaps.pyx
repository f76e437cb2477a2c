"""The rows' terms of a duality gap, written so that nothing cancels.

Split the residual as r = e + t, where t is the nearest residual that costs nothing. Then
f(r) + f*(alpha) - alpha r is

    (cost |e| - alpha e)          + (epsilon |alpha| - alpha t)    for a loss with a kink,
    cost (e - alpha / 2 cost)^2   + (epsilon |alpha| - alpha t)    for its square.

So a row whose dual variable is at its bound adds exactly 0, however large its residual.
"""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._simd.table cimport Loss, counted
from fastsmo._parallel.team cimport Team

cdef double EPSILON = 2.0 ** -52


cdef inline double term(Loss loss, double residual, double low, double high, double cost,
                        double alpha, double center) noexcept nogil:
    cdef double free = min(max(residual, low), high), excess = residual - free
    cdef double inside = loss.epsilon * fabs(alpha) - alpha * free
    if loss.squared:
        return inside + cost * (excess - center) * (excess - center)
    return inside + max((cost - alpha) * excess, (-cost - alpha) * excess)


def row_terms(problems, const double[:, :] alpha, const double[:, :] scores,
              const double[::1] lengths, const double[:, :] score_error, Team team not None):
    """Return a line each of the capped losses, the rows' terms, and the most by which those can
    be too small. A score's error is score_error[0] * length + score_error[1], and its rounding."""
    cdef const double[:, :] targets = problems.target, costs = problems.cost
    cdef const double[:] caps = problems.caps()
    cdef Loss loss = Loss(problems.loss.one_sided, problems.loss.squared, problems.loss.epsilon)
    cdef int64_t p, i, k = alpha.shape[0], n = lengths.shape[0]
    if not (k == targets.shape[0] == costs.shape[0] == scores.shape[0] == caps.shape[0]
            == score_error.shape[1] and score_error.shape[0] == 2
            and n == targets.shape[1] == costs.shape[1] == scores.shape[1] == alpha.shape[1]):
        raise ValueError("The arrays differ in shape.")
    out = np.zeros((3, k))
    cdef double[:, ::1] sums = out
    cdef double paid, gap, worst, cost, a, residual, error, low, high, excess, center
    with nogil:
        for p in range(k):
            paid = gap = worst = 0
            for i in range(n):
                cost, a, residual = costs[p, i], alpha[p, i], targets[p, i] - scores[p, i]
                error = score_error[0, p] * lengths[i] + score_error[1, p] + EPSILON * (
                    fabs(scores[p, i]) + fabs(residual))
                low, high = -loss.epsilon, loss.epsilon
                if loss.one_sided:
                    low = min(-targets[p, i] * INFINITY, 0.0)
                    high = max(-targets[p, i] * INFINITY, 0.0)
                if (a == 0) & (low <= residual - error) & (residual + error <= high) | (cost == 0):
                    continue
                center = 0.5 * a / cost if loss.squared else 0
                excess = fabs(residual - min(max(residual, low), high))
                paid += counted(cost * excess * (excess if loss.squared else 1), caps[p])
                gap += term(loss, residual, low, high, cost, a, center)
                # A term is convex in the residual, so it is largest at one end of its range.
                worst += max(term(loss, residual - error, low, high, cost, a, center),
                             term(loss, residual + error, low, high, cost, a, center))
            sums[0, p], sums[1, p] = paid, gap
            sums[2, p] = worst * (1 + (n + 8) * EPSILON) - gap + EPSILON * paid
            team.poll()
    return out
