"""Each row's highest score, in one pass over scores that lie output by output."""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

import numpy as np

ctypedef fused number:
    float
    double


def highest(const number[:, :] scores, const double[::1] intercepts):
    """For (output, row) scores plus intercepts: each row's first highest output, and its lead."""
    cdef int64_t p, i, count, begin, k = scores.shape[0], n = scores.shape[1]
    if len(intercepts) != k:
        raise ValueError(f"intercept_ has {len(intercepts)} values, but coef_ has {k} rows.")
    if n > 1 and scores.strides[1] != sizeof(number):
        raise ValueError("Each output's scores must be contiguous.")
    winners, leads = np.empty(n, np.int64), np.empty(n)
    cdef int64_t[::1] winners_out = winners
    cdef double[::1] leads_out = leads
    cdef number best[256]
    cdef number second[256]
    cdef number place[256]      # a number, so that the loop has one kind of lane
    cdef number score, top, lower, higher, leader, intercept
    cdef const number* line
    with nogil:
        for begin in range(0, n, 256):
            count = min(256, n - begin)
            for i in range(count):
                best[i], second[i], place[i] = -INFINITY, -INFINITY, 0
            for p in range(k):
                line, intercept = &scores[p, begin], <number>intercepts[p]
                for i in range(count):
                    # Written as minima and maxima, which compilers vectorise.
                    score, top = line[i] + intercept, best[i]
                    lower, higher = min(score, top), max(top, score)
                    leader = <number>p * (<number>1 if score > top else <number>0)
                    second[i] = max(second[i], lower)
                    place[i] = max(place[i], leader)
                    best[i] = higher
            for i in range(count):
                winners_out[begin + i] = <int64_t>place[i]
                leads_out[begin + i] = <double>best[i] - second[i]
    return winners, leads
