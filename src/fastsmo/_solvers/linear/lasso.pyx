"""Coordinate descent on a quadratic with an L1 penalty.

Both routines improve `w` in place, given the quadratic's `gradient` there, and return the largest
violation of the optimality conditions that their last sweep met.
"""
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, Table
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix


cdef inline double best_weight(double w, double gradient, double curvature) noexcept nogil:
    cdef double free = w * curvature - gradient
    return (free - min(max(free, -1.0), 1.0)) / curvature


def sweep_hessian(const double[:, ::1] H, double[::1] gradient, double[::1] w, double goal,
                  int64_t max_sweeps):
    """The quadratic has the Hessian H. `gradient` is kept up to date."""
    cdef int64_t i, j, size = w.shape[0]
    cdef double new, move, worst = 0
    if not H.shape[0] == H.shape[1] == gradient.shape[0] == size:
        raise ValueError("The arrays differ in length.")
    with nogil:
        for _ in range(max_sweeps):
            worst = 0
            for j in range(size):
                new = best_weight(w[j], gradient[j], H[j, j])
                move, w[j] = new - w[j], new
                if move != 0:
                    worst = max(worst, fabs(move) * H[j, j])
                    for i in range(size):
                        gradient[i] += move * H[j, i]
            if worst <= goal:
                break
    return worst


def sweep_factor(Matrix F not None, const double[::1] gradient, double[::1] w, double goal,
                 int64_t max_sweeps, Team team not None):
    """The quadratic has the Hessian F @ F.T, which is never formed."""
    if not F.n_rows == gradient.shape[0] == w.shape[0]:
        raise ValueError("The arrays differ in length.")
    cdef const Table* table = table_for(False)
    cdef const double[::1] curvatures = F.moments(team)[1] + 1e-30
    cdef double[::1] image = np.zeros(F.n_columns + GROUP)  # F.T @ the moves so far
    cdef int64_t[::1] order = np.arange(F.n_rows, dtype=np.int64)
    cdef uint64_t random = 0
    cdef int64_t k, j
    cdef double new, move, worst = 0
    with nogil:
        for _ in range(max_sweeps):
            worst = 0
            table.shuffle(&order[0], F.n_rows, &random)
            for k in range(F.n_rows):
                j = order[k]
                new = best_weight(w[j], gradient[j] + table.dot_one(&F.rows, j, &image[0]),
                                  curvatures[j])
                move, w[j] = new - w[j], new
                if move != 0:
                    worst = max(worst, fabs(move) * curvatures[j])
                    table.add_one(&F.rows, j, move, &image[0])
            team.poll()
            if worst <= goal:
                break
    return worst
