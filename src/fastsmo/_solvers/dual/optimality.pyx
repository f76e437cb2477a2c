"""How far a point is from the optimum of a boxed dual."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np


cdef inline double middle_of(Window window) noexcept nogil:
    if window.up == -INFINITY:
        return window.down
    return window.up if window.down == INFINITY else (window.up + window.down) / 2


cdef Window window_of(const double* target, const double* scores, int64_t n_rows,
                      const double* alpha, const double* low, const double* high,
                      int64_t begin, int64_t end) noexcept nogil:
    cdef Window window = Window(-INFINITY, INFINITY, 0)
    cdef int64_t v, n_free = 0
    cdef double gain
    for v in range(begin, end):
        gain = target[v] - scores[v if v < n_rows else v - n_rows]
        window.up = max(window.up, gain if alpha[v] < high[v] else -INFINITY)
        window.down = min(window.down, gain if alpha[v] > low[v] else INFINITY)
        if low[v] < alpha[v] < high[v]:
            window.level += gain
            n_free += 1
    window.level = window.level / n_free if n_free else middle_of(window)
    return window


cdef class Point:
    """A problem's arrays with values for its variables and scores, seen to fit together."""
    cdef const double[::1] target, low, high, alpha, scores
    cdef int64_t n_rows, n_groups
    cdef int64_t ends[3]

    def __cinit__(self, problem, alpha, scores):
        self.target, self.low, self.high = problem.target, problem.low, problem.high
        self.alpha, self.scores = alpha, scores
        cdef int64_t count = len(alpha), split = problem.split
        self.n_rows, self.n_groups = len(scores), 1 + (split < count)
        if not (0 < split <= count <= 2 * self.n_rows
                and len(self.target) == len(self.low) == len(self.high) == count):
            raise ValueError("The problem's arrays differ in length.")
        self.ends[0], self.ends[1], self.ends[2] = 0, split, count

    cdef Window window(self, int64_t group) noexcept:
        return window_of(&self.target[0], &self.scores[0], self.n_rows, &self.alpha[0],
                         &self.low[0], &self.high[0], self.ends[group], self.ends[group + 1])


def assess(problem, alpha, scores):
    """Return the KKT gap, each group's level, and alpha's 1-norm and 2-norm. The 1-norm is not
    finite if a score is not."""
    cdef Point point = Point(problem, alpha, scores)
    cdef Window window
    cdef double gap = -INFINITY, size = 0, squares = 0
    cdef int64_t group, v
    levels = []
    for group in range(point.n_groups):
        window = point.window(group)
        gap = max(gap, window.up - window.down)
        levels.append(window.level)
    for v in range(point.ends[2]):
        size += fabs(point.alpha[v]) + 0 * point.scores[v if v < point.n_rows else 0]
        squares += point.alpha[v] * point.alpha[v]
    return gap, levels, size, squares ** 0.5


def suspects(problem, alpha, scores, const double[::1] doubt, double goal):
    """The rows with some `doubt` in their score, whose gain may lie outside a window as wide as
    `goal` around the middle of their group's gap."""
    cdef Point point = Point(problem, alpha, scores)
    cdef int64_t group, v, i
    cdef double gain, middle
    if len(doubt) != point.n_rows:
        raise ValueError("Expected one doubt for each row.")
    found = np.zeros(point.n_rows, bool)
    cdef unsigned char[::1] marks = found.view(np.uint8)
    for group in range(point.n_groups):
        middle = middle_of(point.window(group))
        for v in range(point.ends[group], point.ends[group + 1]):
            i = v if v < point.n_rows else v - point.n_rows
            gain = point.target[v] - point.scores[i] - middle
            marks[i] |= (doubt[i] > 0) & (
                (point.alpha[v] < point.high[v]) & (doubt[i] + gain > goal / 2)
                | (point.alpha[v] > point.low[v]) & (doubt[i] - gain > goal / 2))
    return found.nonzero()[0]
