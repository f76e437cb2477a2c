"""Copy rows of a matrix as float64, in one threaded pass."""
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._data.matrix cimport Matrix
from fastsmo._parallel.scratch cimport address
from fastsmo._parallel.team cimport Team
from fastsmo._simd.table cimport Rows

cdef enum:
    CHUNK_VALUES = 1 << 18       # a huge page's worth, so that the threads fault in their own

cdef struct Copy:
    const Rows* source
    const int64_t* rows
    int64_t n_rows, share
    double* out


def take_rows(Matrix matrix not None, rows, Team team not None):
    if matrix.is_sparse or len(rows) * matrix.n_columns < CHUNK_VALUES:
        return matrix.X[rows].astype(np.float64, copy=False)
    cdef const int64_t[::1] ids = np.arange(matrix.n_rows)[rows]  # which checks them
    out = np.empty((len(rows), matrix.n_columns))
    cdef Copy copy = Copy(&matrix.rows, &ids[0], len(rows), 1 + CHUNK_VALUES // matrix.n_columns,
                          <double*>address(out))
    with nogil:
        team.run(copy_job, &copy, (copy.n_rows + copy.share - 1) // copy.share,
                 2.0 * copy.n_rows * matrix.n_columns)
    return out


cdef void copy_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Copy copy = (<Copy*>context)[0]
    cdef const void* values = copy.source.values
    cdef bint single = copy.source.single
    cdef int64_t i, j, begin, d = copy.source.n_columns
    for i in range(chunk * copy.share, min((chunk + 1) * copy.share, copy.n_rows)):
        begin = copy.rows[i] * d
        for j in range(d):
            copy.out[i * d + j] = ((<const float*>values)[begin + j] if single
                                   else (<const double*>values)[begin + j])
