"""The loops of multi-class prediction. Pairs run (0, 1), (0, 2), ..., (k - 2, k - 1)."""
from libc.math cimport copysign, exp, fabs, log, log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np


def pair_weights(const double[:, ::1] dual_coef, const int64_t[::1] counts):
    """LIBSVM's packed coefficients as the CSR parts of a (support vector, pair) matrix."""
    cdef int64_t k = counts.shape[0], n = dual_coef.shape[1]
    cdef int64_t c, other, line, first, s, begin = 0, used = 0
    for c in range(k):
        begin += counts[c] if 0 <= counts[c] <= n else n + 1
    if dual_coef.shape[0] != k - 1 or begin != n:
        raise ValueError("The coefficients do not match the classes.")
    for line in range(k - 1):
        for s in range(n):
            used += dual_coef[line, s] != 0
    parts = np.zeros(n + 1, np.int64), np.empty(used + 1, np.int32), np.empty(used + 1)
    cdef int64_t[::1] starts = parts[0]
    cdef int32_t[::1] pairs = parts[1]
    cdef double[::1] values = parts[2]
    begin = used = 0
    for c in range(k):
        for s in range(begin, begin + counts[c]):
            for line in range(k - 1):
                other = line + (line >= c)
                first = min(c, other)
                pairs[used] = <int32_t>(first * (2 * k - first - 3) // 2 + max(c, other) - 1)
                values[used] = dual_coef[line, s]
                used += values[used] != 0
            starts[s + 1] = used
        begin += counts[c]
    return parts[0], parts[1][:used], parts[2][:used]


def tally(const double[:, ::1] values, int64_t k, bint with_confidence):
    """Each class's votes, plus if asked a fraction in (-1/3, 1/3) that orders ties."""
    if values.shape[1] != k * (k - 1) // 2:
        raise ValueError("The decision values do not match the classes.")
    scores = np.zeros((values.shape[0], k))
    cdef double[:, ::1] votes = scores
    cdef double[::1] sums = np.empty(k)
    cdef const double* pairs
    cdef double* line
    cdef int64_t row, i, j
    cdef double wins, lost
    with nogil:
        for row in range(values.shape[0]):
            pairs, line = &values[row, 0], &votes[row, 0]
            sums[:] = 0
            for i in range(k):
                wins = 0
                for j in range(i + 1, k):
                    # Read off the sign bit, since a branch on it could not be predicted.
                    lost = 0.5 + copysign(0.5, 0.0 - pairs[j - i - 1])
                    wins += 1 - lost
                    line[j] += lost
                line[i] += wins
                if with_confidence:
                    for j in range(i + 1, k):
                        sums[i] += pairs[j - i - 1]
                        sums[j] -= pairs[j - i - 1]
                    line[i] += sums[i] / (3 * (fabs(sums[i]) + 1))
                pairs += k - i - 1
    return scores


cdef struct Fit:
    double loss, g_slope, g_offset, h_slope, h_cross, h_offset


cdef Fit sigmoid_terms(const double[::1] values, const double[::1] weights, int64_t n_positive,
                       double high, double low, double slope, double offset) noexcept nogil:
    cdef Fit fit = Fit(0, 0, 0, 1e-12, 0, 1e-12)
    cdef double u, e, p, target, first, second
    cdef int64_t i
    for i in range(values.shape[0]):
        u = slope * values[i] + offset
        e = exp(-fabs(u))
        p = (1 if u > 0 else e) / (1 + e)
        target = high if i < n_positive else low
        first, second = weights[i] * (p - target), weights[i] * p * (1 - p)
        fit.loss += weights[i] * (log1p(e) + max(u, 0) - target * u)
        fit.g_slope += first * values[i]
        fit.g_offset += first
        fit.h_slope += second * values[i] * values[i]
        fit.h_cross += second * values[i]
        fit.h_offset += second
    return fit


def fit_sigmoid(const double[::1] values, const double[::1] weights, int64_t n_positive):
    """Platt's (A, B), with P = 1 / (1 + exp(A f + B)) for the first `n_positive` rows' class.

    A is always negative, so probabilities rank rows as the decision values do.
    """
    cdef int64_t i, n = values.shape[0]
    if weights.shape[0] != n:
        raise ValueError("The weights do not match the decision values.")
    cdef double positive = 0, negative = 0, spread = 1e-300
    for i in range(n):
        positive += weights[i] * (i < n_positive)
        negative += weights[i] * (i >= n_positive)
        spread = max(spread, fabs(values[i]))
    cdef double high = (positive + 1) / (positive + 2), low = 1 / (negative + 2)
    cdef double least = 1e-3 / max(spread, 1e-9)
    cdef double slope = least, offset = log((positive + 1) / (negative + 1))
    cdef double d_slope, d_offset, step, descent
    cdef Fit trial, fit = sigmoid_terms(values, weights, n_positive, high, low, slope, offset)
    with nogil:
        for _ in range(100):
            d_slope = -(fit.g_slope - fit.h_cross * fit.g_offset / fit.h_offset) / max(
                fit.h_slope - fit.h_cross * fit.h_cross / fit.h_offset, 1e-12 * fit.h_slope)
            d_slope = max(d_slope, least - slope)
            d_offset = -(fit.g_offset + fit.h_cross * d_slope) / fit.h_offset
            descent = fit.g_slope * d_slope + fit.g_offset * d_offset
            if descent > -1e-9 * fit.loss:
                break
            step = 1
            while step > 1e-10:
                trial = sigmoid_terms(values, weights, n_positive, high, low,
                                      slope + step * d_slope, offset + step * d_offset)
                if trial.loss < fit.loss + 1e-4 * step * descent:
                    break
                step /= 2
            slope, offset, fit = slope + step * d_slope, offset + step * d_offset, trial
    return -slope, -offset
