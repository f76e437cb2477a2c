"""The loops of Crammer and Singer's multi-class machine.

Each row's dual variable is a point `beta` of the simplex over the classes, and it adds
cost * (its own class's corner - beta) * x to the weights. `margins` are the scores, plus 1 for
every class but the row's own.
"""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, Table, counted
from fastsmo._parallel.scratch cimport Scratch, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix


cdef inline void project(double* point, int64_t k) noexcept nogil:
    """Onto the simplex, in place (Michelot, 1986)."""
    cdef double total, top = -INFINITY, cut = -1
    cdef int64_t m, count, before = k + 1
    for m in range(k):
        top = max(top, point[m])
    for m in range(k):
        point[m] -= top
    while True:
        total, count = 0, 0
        for m in range(k):
            total += point[m] * (point[m] > cut)
            count += point[m] > cut
        if count >= before or count == 0:
            break
        cut, before = (total - 1) / count, count
    for m in range(k):
        point[m] = max(point[m] - cut, 0.0)


def project_rows(double[:, ::1] points):
    cdef int64_t i
    with nogil:
        for i in range(points.shape[0]):
            project(&points[i, 0], points.shape[1])


def simplex_slopes(const double[:, ::1] points, const double[:, ::1] change,
                   const double[::1] cost, double distance):
    """With beta the projection of points + distance * change, the cost-weighted sums of
    beta . change and of its derivative by the distance."""
    cdef int64_t i, m, count, k = points.shape[1]
    if change.shape[1] != k or not points.shape[0] == change.shape[0] == cost.shape[0]:
        raise ValueError("The arrays differ in shape.")
    cdef double[::1] beta = np.empty(k)
    cdef double first = 0, second = 0, inner, total, squares, x
    with nogil:
        for i in range(points.shape[0]):
            for m in range(k):
                beta[m] = points[i, m] + distance * change[i, m]
            project(&beta[0], k)
            inner, total, squares, count = 0, 0, 0, 0
            for m in range(k):
                x = change[i, m] * (beta[m] > 0)
                inner += beta[m] * x
                total += x
                squares += x * x
                count += beta[m] > 0
            first += cost[i] * inner
            second += cost[i] * (squares - total * total / max(count, 1))
    return first, second


@cython.final
cdef class SimplexDescent:
    """Dual descent a row at a time, with shrinking (Keerthi et al., 2008)."""
    cdef Matrix matrix
    cdef Team team
    cdef Scratch scratch
    cdef const int64_t[::1] labels
    cdef const double[::1] cost, squared_norms
    cdef double[:, ::1] W, beta
    cdef uint8_t* active          # (row, class)
    cdef int64_t* order
    cdef int64_t* classes        # those active in the row in hand,
    cdef double* margins         # and theirs
    cdef int64_t n_active, k
    cdef uint64_t random
    cdef double shrink_at, violation, gap, loss, cap
    cdef readonly double passes

    def __init__(self, Matrix matrix not None, problem, squared_norms, uint64_t seed, Team team):
        cdef int64_t n = matrix.n_rows, k = problem.n_classes
        labels, cost, self.cap = problem.labels, problem.cost, problem.cap
        if not (len(labels) == len(cost) == len(squared_norms) == n
                and 0 <= labels.min() <= labels.max() < k):
            raise ValueError("The labels do not match the matrix.")
        self.matrix, self.team, self.scratch, self.k = matrix, team, Scratch(), k
        self.labels, self.cost, self.squared_norms = labels, cost, squared_norms
        self.W = np.zeros((k, round_up(matrix.n_columns + 1, GROUP)))
        self.beta = np.eye(k)[labels]
        self.active = <uint8_t*>self.scratch.take(n * k)
        self.order = <int64_t*>self.scratch.take(8 * n)
        self.classes = <int64_t*>self.scratch.take(8 * k)
        self.margins = <double*>self.scratch.take(8 * k)
        self.random, self.shrink_at = seed, INFINITY
        self.unshrink()

    def alpha(self):
        """The factors of the rows in the weights, as (class, row)."""
        return (np.eye(self.k)[self.labels] - self.beta).T * self.cost

    def start_from(self, alpha):
        """Begin at the feasible point nearest to such factors."""
        beta = np.asarray(self.beta)
        beta -= (alpha / (np.asarray(self.cost) + 1e-290)).T
        project_rows(beta)
        np.asarray(self.W)[:, :self.matrix.n_columns + 1] = self.matrix.combine(
            self.alpha(), self.team)

    def weights(self):
        return np.asarray(self.W)[:, :self.matrix.n_columns + 1].reshape(1, -1)

    def improve(self, double goal, double max_passes):
        with nogil:
            while self.passes < max_passes:
                table_for(False).shuffle(self.order, self.n_active, &self.random)
                self.sweep(False)
                self.shrink_at = 0.5 * self.violation
                if self.gap <= goal:
                    break

    def audit(self):
        with nogil:
            self.unshrink()
            self.sweep(True)
        return self.loss + np.square(self.W).sum() / 2, self.gap

    cdef void unshrink(self) noexcept nogil:
        cdef int64_t i, m
        self.n_active = 0
        for i in range(self.matrix.n_rows):
            self.order[self.n_active] = i
            self.n_active += self.cost[i] > 0
            for m in range(self.k):
                self.active[i * self.k + m] = True

    cdef int sweep(self, bint auditing) except -1 nogil:
        cdef int64_t place, count, kept = 0, visits = 1
        self.violation = self.gap = self.loss = 0
        for place in range(self.n_active):
            self.order[kept] = self.order[place]
            count = self.visit(self.order[place], auditing)
            kept += count > 1
            visits += count
            if place % 64 == 0:
                self.team.poll()
        self.passes += 1 if auditing else <double>visits / (self.matrix.n_rows * self.k)
        self.n_active = kept
        return 0

    cdef int64_t visit(self, int64_t i, bint auditing) noexcept nogil:
        """Solve for one row's beta; return how many of its classes stay active."""
        cdef const Table* table = table_for(False)
        cdef double* beta = &self.beta[i, 0]
        cdef double* margins = self.margins
        cdef uint8_t* active = self.active + i * self.k
        cdef double top = -INFINITY, bottom = INFINITY, mean = 0, cost = self.cost[i]
        cdef int64_t m, c, count = 0, staying = 0
        for m in range(self.k):
            if active[m]:
                margins[count] = (m != self.labels[i]) + table.dot_one(
                    &self.matrix.rows, i, &self.W[m, 0])
                top = max(top, margins[count])
                bottom = min(bottom, margins[count] if beta[m] > 0 else INFINITY)
                mean += beta[m] * margins[count]
                self.classes[count] = m
                count += 1
        self.violation = max(self.violation, top - bottom)
        self.gap += cost * (top - mean)
        if auditing:
            self.loss += counted(cost * (top - margins[self.labels[i]]), self.cap)
        for c in range(count):
            if margins[c] >= bottom - self.shrink_at:
                margins[staying], self.classes[staying] = margins[c], self.classes[c]
                staying += 1
            else:
                active[self.classes[c]] = False
        if not auditing and top > bottom:
            for c in range(staying):
                margins[c] = beta[self.classes[c]] + (margins[c] - top) / (
                    cost * self.squared_norms[i] + 1e-290)
            project(margins, staying)
            for c in range(staying):
                m = self.classes[c]
                if margins[c] != beta[m]:
                    table.add_one(&self.matrix.rows, i, cost * (beta[m] - margins[c]),
                                  &self.W[m, 0])
                    beta[m] = margins[c]
        return staying
