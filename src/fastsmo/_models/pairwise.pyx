"""The loops of multi-class prediction. Pairs run (0, 1), (0, 2), ..., (k - 2, k - 1)."""
from libc.math cimport copysign, exp, fabs, log, log1p
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._parallel.scratch cimport address
from fastsmo._parallel.team cimport Team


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


cdef Fit sigmoid_terms(const double* values, const double* weights, int64_t n, int64_t n_positive,
                       double high, double low, double slope, double offset) noexcept nogil:
    cdef Fit fit = Fit(0, 0, 0, 1e-12, 0, 1e-12)
    cdef double u, e, p, target, first, second
    cdef int64_t i
    for i in range(n):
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


cdef (double, double) fit_sigmoid(const double* values, const double* weights, int64_t n,
                                  int64_t n_positive) noexcept nogil:
    """Newton's method, as in Lin, Lin and Weng (2007)."""
    cdef int64_t i
    cdef double positive = 0, negative = 0, largest = 1e-300
    for i in range(n):
        positive += weights[i] * (i < n_positive)
        negative += weights[i] * (i >= n_positive)
        largest = max(largest, fabs(values[i]))
    cdef double high = (positive + 1) / (positive + 2), low = 1 / (negative + 2)
    cdef double least = 1e-3 / max(largest, 1e-9)
    cdef double slope = least, offset = log((positive + 1) / (negative + 1))
    cdef double d_slope, d_offset, step, descent
    cdef Fit trial, fit = sigmoid_terms(values, weights, n, n_positive, high, low, slope, offset)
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
            trial = sigmoid_terms(values, weights, n, n_positive, high, low,
                                  slope + step * d_slope, offset + step * d_offset)
            if trial.loss < fit.loss + 1e-4 * step * descent:
                break
            step /= 2
        slope, offset, fit = slope + step * d_slope, offset + step * d_offset, trial
    return -slope, -offset


cdef struct Table:
    const double* values
    const double* weights
    const int64_t* starts
    int64_t k
    double* space                # two lines for each thread
    double* out


def fit_sigmoids(const double[:, ::1] values, const double[::1] weights, const int64_t[::1] starts,
                 Team team not None):
    """Platt's A and B for each pair, from a table of decision values whose classes begin at
    `starts`. P = 1 / (1 + exp(A f + B)) is the probability of the pair's first class. A is always
    negative, so probabilities rank rows as the decision values do."""
    cdef int64_t k = starts.shape[0] - 1, n = weights.shape[0]
    if (values.shape[0] != k - 1 or not values.shape[1] == starts[k] == n or starts[0] != 0
            or np.diff(starts).min() < 0):
        raise ValueError("The weights do not match the decision values.")
    out, space = np.empty((2, k * (k - 1) // 2)), np.empty(2 * n * team.size)
    cdef Table table = Table(&values[0, 0], &weights[0], &starts[0], k, <double*>address(space),
                             <double*>address(out))
    with nogil:
        team.run(sigmoids_job, &table, k - 1, 1000.0 * n * k)
    return out


cdef void sigmoids_job(void* context, int64_t i, int64_t seat) noexcept nogil:
    cdef Table table = (<Table*>context)[0]
    cdef int64_t j, side, c, row, count, pair, k = table.k, n = table.starts[table.k]
    cdef double* values = table.space + 2 * n * seat
    for j in range(i + 1, k):
        count, pair = 0, i * (2 * k - i - 3) // 2 + j - 1
        for side in range(2):
            c = j if side else i
            for row in range(table.starts[c], table.starts[c + 1]):
                values[count] = table.values[(i if side else j - 1) * n + row]
                values[n + count] = table.weights[row]
                count += 1
        table.out[pair], table.out[k * (k - 1) // 2 + pair] = fit_sigmoid(
            values, values + n, count, table.starts[i + 1] - table.starts[i])
