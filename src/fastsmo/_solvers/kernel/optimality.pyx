"""How far a point is from the optimum of a boxed dual."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np


def assess(problem, const double[::1] alpha, const double[::1] scores):
    """Return the KKT gap, each group's gain at its free variables, and alpha's 1- and 2-norm.

    With no free variable, the gain is the middle of what the bounded ones allow.
    """
    cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
    cdef int64_t v, n_free, begin = 0, end, n = scores.shape[0], count = alpha.shape[0]
    cdef double gain, up, down, total, gap = -INFINITY, size = 0, squares = 0
    if not target.shape[0] == low.shape[0] == high.shape[0] == count <= 2 * n:
        raise ValueError("The problem's arrays differ in length.")
    levels = []
    for end in (min(problem.split, count), count):
        if end == begin:
            continue
        up, down, total, n_free = -INFINITY, INFINITY, 0, 0
        for v in range(begin, end):
            gain = target[v] - scores[v if v < n else v - n]
            up = max(up, gain if alpha[v] < high[v] else -INFINITY)
            down = min(down, gain if alpha[v] > low[v] else INFINITY)
            if low[v] < alpha[v] < high[v]:
                total += gain
                n_free += 1
            size += fabs(alpha[v]) + 0 * gain  # a score that is not finite must show
            squares += alpha[v] * alpha[v]
        gap = max(gap, up - down)
        if n_free:
            levels.append(total / n_free)
        else:
            levels.append(down if up == -INFINITY else up if down == INFINITY else (up + down) / 2)
        begin = end
    return gap, levels, size, squares ** 0.5


def suspects(problem, const double[::1] alpha, const double[::1] scores, const double[::1] doubt,
             double goal):
    """The rows with some `doubt` in their score, whose gain may lie outside a window as wide as
    `goal` around the middle of their group's gap."""
    cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
    cdef int64_t v, i, begin = 0, end, n = scores.shape[0], count = alpha.shape[0]
    cdef double gain, up, down, middle
    if doubt.shape[0] != n or not target.shape[0] == low.shape[0] == high.shape[0] == count <= 2 * n:
        raise ValueError("The problem's arrays differ in length.")
    found = np.zeros(n, bool)
    cdef unsigned char[::1] marks = found.view(np.uint8)
    for end in (min(problem.split, count), count):
        up, down = -INFINITY, INFINITY
        for v in range(begin, end):
            gain = target[v] - scores[v if v < n else v - n]
            up = max(up, gain if alpha[v] < high[v] else -INFINITY)
            down = min(down, gain if alpha[v] > low[v] else INFINITY)
        middle = down if up == -INFINITY else up if down == INFINITY else (up + down) / 2
        for v in range(begin, end):
            i = v if v < n else v - n
            gain = target[v] - scores[i] - middle
            marks[i] |= (doubt[i] > 0) & (
                (alpha[v] < high[v]) & (doubt[i] + gain > goal / 2)
                | (alpha[v] > low[v]) & (doubt[i] - gain > goal / 2))
        begin = end
    return found.nonzero()[0]
