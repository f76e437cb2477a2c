"""Minimise several convex, piecewise quadratic functions of one variable, side by side."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np


def find_steps(slopes, const double[::1] linear, const double[::1] quadratic,
               const double[::1] descent, double longest=INFINITY):
    """Minimise `linear * t + quadratic * t^2 / 2 + loss(t)`, whose slope at 0 is `-descent`.

    `slopes(t)` gives each loss's first and second derivatives. Newton steps on the slope are
    kept inside a bracket, with secant steps and halving to fall back on. No step exceeds
    `longest`, which is at least 1.
    """
    cdef int64_t p, attempt, k = linear.shape[0]
    state = np.zeros((6, k))
    cdef double[:, ::1] lines = state
    cdef double[::1] t = lines[0], low = lines[1], high = lines[2], done = lines[3]
    cdef double[::1] low_slope = lines[4], high_slope = lines[5]
    cdef const double[:, :] found
    cdef double slope, guess
    cdef bint all_done
    for p in range(k):
        t[p], high[p], low_slope[p], done[p] = 1, INFINITY, -descent[p], not descent[p] > 0
    steps = state[0]
    for attempt in range(50):
        found, all_done = slopes(steps), True
        for p in range(k):
            slope = linear[p] + t[p] * quadratic[p] + found[0, p]
            if done[p] or fabs(slope) <= 0.1 * descent[p] or (slope < 0 and t[p] >= longest):
                done[p] = True
                continue
            all_done = False
            if slope < 0:
                low[p], low_slope[p] = t[p], slope
            else:
                high[p], high_slope[p] = t[p], slope
            guess = t[p] - slope / (quadratic[p] + found[1, p])
            if high[p] == INFINITY:
                guess = min(guess, 10 * t[p], longest)
            elif not low[p] < guess < high[p]:
                guess = low[p] + (high[p] - low[p]) * (
                    0.5 if attempt % 2 else low_slope[p] / (low_slope[p] - high_slope[p]))
            t[p] = guess
        if all_done:
            break
    for p in range(k):
        if not done[p] or not descent[p] > 0:
            t[p] = low[p]
    return steps
