"""Copy a dense matrix that is mostly zeros into CSR form, on a team of threads."""
from libc.stdint cimport int32_t, int64_t

import numpy as np
import scipy.sparse as sp

from fastsmo._simd.table cimport Rows
from fastsmo._parallel.scratch cimport address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix

ctypedef fused number:
    float
    double

cdef enum:
    SEGMENT = 128                # rows in a chunk

cdef struct Copy:
    const Rows* rows
    int64_t* starts
    int32_t* columns             # NULL while counting
    void* values


def compressed(Matrix matrix not None, Team team not None):
    if matrix.is_sparse or matrix.n_columns >= 2 ** 31:
        raise ValueError("Expected a dense matrix with fewer than 2 ** 31 columns.")
    starts = np.zeros(matrix.n_rows + 1, np.int64)
    cdef Copy copy = Copy(&matrix.rows, <int64_t*>address(starts), NULL, NULL)
    cdef int64_t n_chunks = round_up(matrix.n_rows, SEGMENT) // SEGMENT
    with nogil:
        team.run(copy_job, &copy, n_chunks, matrix.n_values)
    np.cumsum(starts, out=starts)
    columns = np.empty(starts[matrix.n_rows], np.int32)
    values = np.empty(starts[matrix.n_rows], matrix.X.dtype)
    if len(values):
        copy.columns, copy.values = <int32_t*>address(columns), address(values)
        with nogil:
            team.run(copy_job, &copy, n_chunks, matrix.n_values)
    cdef Matrix result = Matrix(sp.csr_array((values, columns, starts), matrix.X.shape))
    result.rows.bias = matrix.rows.bias
    return result


cdef void copy_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Copy* copy = <Copy*>context
    cdef int64_t i
    for i in range(chunk * SEGMENT, min((chunk + 1) * SEGMENT, copy.rows.n_rows)):
        if copy.rows.single:
            copy_row(copy, i, <float*>copy.rows.values, <float*>copy.values)
        else:
            copy_row(copy, i, <double*>copy.rows.values, <double*>copy.values)


cdef inline void copy_row(Copy* copy, int64_t i, number* source, number* values) noexcept nogil:
    cdef int64_t j, used = 0, end, d = copy.rows.n_columns
    cdef int32_t* columns = copy.columns
    source += i * d
    if columns == NULL:
        for j in range(d):
            used += source[j] != 0
        copy.starts[i + 1] = used
        return
    used, end, j = copy.starts[i], copy.starts[i + 1], 0
    while used < end and j < d:
        values[used], columns[used] = source[j], <int32_t>j
        used += source[j] != 0
        j += 1
