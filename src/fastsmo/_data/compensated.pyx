"""`Matrix.dots` and `Matrix.combine` as if in twice the precision, rounded once at the end.

Each product and each sum is split exactly into its rounded value and its error, and the errors are
added up apart (Ogita, Rump and Oishi, Accurate sum and dot product, 2005).
"""
from libc.math cimport fma
from libc.stdint cimport int32_t, int64_t

import numpy as np

from fastsmo._simd.table cimport Rows
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix


cdef inline void accumulate(double* total, double a, double b) noexcept nogil:
    """Add a * b to the number total[0] + total[1]."""
    cdef double product = fma(a, b, 0.0)  # or the compiler might fuse it into the sum
    cdef double rounded = total[0] + product
    cdef double part = rounded - total[0]
    total[1] += fma(a, b, -product) + ((total[0] - (rounded - part)) + (product - part))
    total[0] = rounded


cdef void visit(const Rows* rows, int64_t i, const double* w, double factor,
                double* totals) noexcept nogil:
    """Add row i's product with w to one total or, without w, a multiple of it to one a column."""
    cdef bint is_dense = rows.columns == NULL
    cdef int64_t begin = i * rows.n_columns if is_dense else rows.starts[i]
    cdef int64_t end = begin + rows.n_columns if is_dense else rows.starts[i + 1]
    cdef int64_t k, j
    cdef double x
    for k in range(begin, end + 1):
        if k == end:
            j, x = rows.n_columns, rows.bias
        else:
            x = (<float*>rows.values)[k] if rows.single else (<double*>rows.values)[k]
            j = k - begin if is_dense else (
                (<int64_t*>rows.columns)[k] if rows.long_columns else (<int32_t*>rows.columns)[k])
        if w == NULL:
            accumulate(totals + 2 * j, x, factor)
        else:
            accumulate(totals, x, w[j])


def precise_dots(Matrix matrix not None, W, Team team not None):
    cdef const double[:, ::1] lines = np.ascontiguousarray(W, np.float64)
    if lines.shape[1] != matrix.n_columns + 1:
        raise ValueError("The weights do not match the matrix.")
    cdef double[:, :, ::1] totals = np.zeros((len(W), matrix.n_rows, 2))
    cdef int64_t p, i
    with nogil:
        for p in range(lines.shape[0]):
            for i in range(matrix.n_rows):
                visit(&matrix.rows, i, &lines[p, 0], 0, &totals[p, i, 0])
                if i % 256 == 0:
                    team.poll()
    return np.sum(totals, axis=2)


def precise_combine(Matrix matrix not None, const double[:, :] factors, Team team not None):
    if factors.shape[1] != matrix.n_rows:
        raise ValueError("The factors do not match the matrix.")
    cdef double[:, :, ::1] totals = np.zeros((factors.shape[0], matrix.n_columns + 1, 2))
    cdef int64_t p, i
    with nogil:
        for p in range(factors.shape[0]):
            for i in range(matrix.n_rows):
                if factors[p, i] != 0:
                    visit(&matrix.rows, i, NULL, factors[p, i], &totals[p, 0, 0])
                if i % 256 == 0:
                    team.poll()
    return np.sum(totals, axis=2)
