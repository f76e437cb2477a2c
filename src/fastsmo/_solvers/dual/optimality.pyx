"""The Karush-Kuhn-Tucker conditions of a boxed dual.

A variable's gain is its target less its row's score. At the optimum each group has a level that
no variable that may rise is above, and none that may fall is below. The gap is how far from true
that is.
"""
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, sqrtl
from libc.stdint cimport int64_t

import numpy as np


cdef inline double middle_of(Window window) noexcept nogil:
    if window.up == -INFINITY:
        return window.down if window.down < INFINITY else 0
    return window.up if window.down == INFINITY else (window.up + window.down) / 2


cdef inline double error_of(Group* group, int64_t v, int64_t row) noexcept nogil:
    """Of a gain: its score's, and the roundings of its target and of the difference."""
    if group.errors == NULL:
        return 0
    return group.errors[row] + 2 * DBL_EPSILON * (fabs(group.target[v]) + fabs(group.scores[row]))


cdef Window window_of(Group group) noexcept nogil:
    cdef Window window = Window(-INFINITY, INFINITY, 0, 0, 0)
    cdef int64_t v, row, n_free = 0
    cdef double gain, error, top = -INFINITY, bottom = INFINITY, flaw = 0
    cdef bint may_rise, may_fall
    for v in range(group.begin, group.end):
        row = v if v < group.n_rows else v - group.n_rows
        gain, error = group.target[v] - group.scores[row], error_of(&group, v, row)
        may_rise, may_fall = group.alpha[v] < group.high[v], group.alpha[v] > group.low[v]
        window.up = max(window.up, gain if may_rise else -INFINITY)
        window.down = min(window.down, gain if may_fall else INFINITY)
        top = max(top, gain + error if may_rise else -INFINITY)
        bottom = min(bottom, gain - error if may_fall else INFINITY)
        window.level += gain if may_rise & may_fall else 0
        n_free += may_rise & may_fall
        flaw += 0 * (gain + error + group.alpha[v])
    window.level = window.level / n_free if n_free else middle_of(window)
    window.gap = top - bottom
    window.bound = max(top, window.level) - min(bottom, window.level) + flaw
    return window


cdef void snap_group(Group group, double limit) noexcept nogil:
    """A variable within rounding of a bound is at it. Left free, it would set the level. None
    moves by more than `limit`."""
    cdef double near, largest = 0
    cdef int64_t v
    for v in range(group.begin, group.end):
        largest = max(largest, fabs(group.alpha[v]))
    for v in range(group.begin, group.end):
        near = min(limit, 1e-9 * min(largest, group.high[v] - group.low[v]))
        if group.alpha[v] - group.low[v] < near:
            group.alpha[v] = group.low[v]
        elif group.high[v] - group.alpha[v] < near:
            group.alpha[v] = group.high[v]


cdef class Point:
    """A problem's arrays with values for its variables and scores, seen to fit together."""
    cdef Group groups[2]
    cdef int64_t n_groups

    def __cinit__(self, problem, double[::1] alpha, const double[::1] scores,
                  const double[::1] errors):
        cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
        cdef int64_t count = len(alpha), split = problem.split, n_rows = len(scores)
        if not (0 < split <= count <= 2 * n_rows and len(target) == len(low) == len(high) == count
                and (errors is None or len(errors) == n_rows)):
            raise ValueError("The problem's arrays differ in length.")
        cdef const double* bounds = NULL
        if errors is not None:
            bounds = &errors[0]
        self.n_groups = 1 + (split < count)
        self.groups[0] = self.groups[1] = Group(
            &target[0], &low[0], &high[0], &alpha[0], &scores[0],
            bounds, n_rows, 0, count)
        self.groups[0].end = self.groups[1].begin = split


def assess(problem, alpha, scores, errors=None):
    """Return the gap, with these errors in the scores all against it; each group's level; and the
    same gap widened to cover the levels, which is NaN unless all the numbers are finite."""
    cdef Point point = Point(problem, alpha, scores, errors)
    cdef Window window
    cdef double gap = -INFINITY, bound = 0
    cdef int64_t g
    levels = []
    for g in range(point.n_groups):
        window = window_of(point.groups[g])
        gap = max(gap, window.gap)
        bound = max(bound, window.bound) if window.bound >= 0 <= bound else NAN
        levels.append(window.level)
    return gap, levels, bound


def open_rows(problem, alpha, scores, errors, double goal):
    """The rows whose gain may lie outside a window as wide as `goal`, around the middle of their
    group's gap."""
    cdef Point point = Point(problem, alpha, scores, errors)
    cdef Group group
    cdef int64_t g, v, row
    cdef double gain, middle, room
    found = np.zeros(len(scores), bool)
    cdef unsigned char[::1] marks = found.view(np.uint8)
    for g in range(point.n_groups):
        group = point.groups[g]
        middle = middle_of(window_of(group))
        for v in range(group.begin, group.end):
            row = v if v < group.n_rows else v - group.n_rows
            gain = group.target[v] - group.scores[row] - middle
            room = 0.4999 * goal - error_of(&group, v, row)
            marks[row] |= ((group.alpha[v] < group.high[v]) & (gain > room)
                           | (group.alpha[v] > group.low[v]) & (-gain > room))
    return found.nonzero()[0]


def snap(problem, alpha, double limit):
    """See `snap_group`."""
    cdef Point point = Point(problem, alpha, alpha, None)
    cdef int64_t g
    for g in range(point.n_groups):
        snap_group(point.groups[g], limit)


def term_sizes(const double[::1] alpha, const double[::1] lengths):
    """The 2-norm of the variables times their rows' lengths, and the longest row in use."""
    cdef int64_t v, n = lengths.shape[0]
    cdef long double total = 0
    cdef double length, longest = 0
    if alpha.shape[0] > 2 * n:
        raise ValueError("The problem's arrays differ in length.")
    for v in range(alpha.shape[0]):
        if alpha[v] != 0:
            length = lengths[v if v < n else v - n]
            total += (<long double>alpha[v] * length) * (<long double>alpha[v] * length)
            longest = max(longest, length)
    return <double>sqrtl(total), longest
