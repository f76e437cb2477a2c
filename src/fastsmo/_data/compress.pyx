"""Copy a dense matrix that is mostly zeros into CSR form, and close up a sparse one's columns."""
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
    int32_t* columns
    void* values


def compressed(Matrix matrix not None, Team team not None):
    if matrix.is_sparse or matrix.n_columns >= 2 ** 31:
        raise ValueError("Expected a dense matrix with fewer than 2 ** 31 columns.")
    starts = np.zeros(matrix.n_rows + 1, np.int64)
    np.cumsum(matrix.moments(team)[3], dtype=np.int64, out=starts[1:])
    columns = np.empty(starts[matrix.n_rows], np.int32)
    values = np.empty(starts[matrix.n_rows], matrix.X.dtype)
    cdef Copy copy = Copy(&matrix.rows, <int64_t*>address(starts), <int32_t*>address(columns),
                          address(values))
    with nogil:
        team.run(copy_job, &copy, round_up(matrix.n_rows, SEGMENT) // SEGMENT, matrix.n_values)
    cdef Matrix result = Matrix(sp.csr_array((values, columns, starts), matrix.X.shape))
    result.rows.bias = matrix.rows.bias
    return result


def without_empty_columns(Matrix matrix not None):
    """A sparse matrix with its columns closed up, and which those were; or itself and None, if
    there are too few empty ones to matter."""
    if not matrix.is_sparse or matrix.n_columns >= 2 ** 31:
        raise ValueError("Expected a sparse matrix with fewer than 2 ** 31 columns.")
    values, columns, starts = matrix.arrays
    columns = columns[:matrix.n_values].astype(np.int32, copy=False)
    cdef const int32_t[::1] old = columns
    cdef int32_t[::1] places = np.zeros(matrix.n_columns, np.int32)
    cdef int64_t k, count = 0
    for k in range(matrix.n_values):
        places[old[k]] = 1
    cdef int64_t[::1] used = np.empty(min(matrix.n_columns, matrix.n_values) + 1, np.int64)
    cdef int32_t is_used
    for k in range(matrix.n_columns):
        is_used, used[count], places[k] = places[k], k, <int32_t>count
        count += is_used
    if 8 * count > 7 * matrix.n_columns:
        return matrix, None
    columns = np.empty(matrix.n_values, np.int32)
    cdef int32_t[::1] new = columns
    for k in range(matrix.n_values):
        new[k] = places[old[k]]
    X = sp.csr_array((values[:matrix.n_values], columns, matrix.X.indptr), (matrix.n_rows, count))
    cdef Matrix result = matrix.twin(X, (values, columns, starts))
    result.rows.columns, result.rows.long_columns = address(columns), False
    result.n_columns = result.rows.n_columns = count
    return result, np.asarray(used[:count])


cdef void copy_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Copy* copy = <Copy*>context
    cdef int64_t i
    for i in range(chunk * SEGMENT, min((chunk + 1) * SEGMENT, copy.rows.n_rows)):
        if copy.rows.single:
            copy_row(copy, i, <float*>copy.rows.values, <float*>copy.values)
        else:
            copy_row(copy, i, <double*>copy.rows.values, <double*>copy.values)


cdef inline void copy_row(Copy* copy, int64_t i, number* source, number* values) noexcept nogil:
    """The places of the non-zeros are found first, without a branch, and only then their values."""
    cdef int64_t j = 0, k, d = copy.rows.n_columns, used = copy.starts[i], end = copy.starts[i + 1]
    cdef int32_t* columns = copy.columns
    source += i * d
    while used + 8 < end and j + 8 <= d:
        for k in range(8):
            columns[used] = <int32_t>(j + k)
            used += source[j + k] != 0
        j += 8
    while used < end and j < d:
        columns[used] = <int32_t>j
        used += source[j] != 0
        j += 1
    for k in range(used, end):  # only if the caller has changed X meanwhile
        columns[k] = 0
    for k in range(copy.starts[i], end):
        values[k] = source[columns[k]]


def scaled_rows(Matrix matrix not None, const int64_t[::1] ids, const double[::1] factors):
    """These rows of a float64 CSR matrix, with each column times its factor; zeros are left out."""
    if not matrix.is_sparse or matrix.rows.single or len(factors) != matrix.n_columns:
        raise ValueError("Expected a sparse float64 matrix, and a factor for each column.")
    cdef const Rows* rows = &matrix.rows
    cdef int64_t place, k, j, used = 0
    for place in range(ids.shape[0]):
        if not 0 <= ids[place] < rows.n_rows:
            raise IndexError(f"There is no row {ids[place]}.")
        used += rows.starts[ids[place] + 1] - rows.starts[ids[place]]
    arrays = np.empty(used + 1), np.empty(used + 1, np.int64), np.zeros(len(ids) + 1, np.int64)
    cdef double[::1] values = arrays[0]
    cdef int64_t[::1] columns = arrays[1], starts = arrays[2]
    with nogil:
        used = 0
        for place in range(ids.shape[0]):
            for k in range(rows.starts[ids[place]], rows.starts[ids[place] + 1]):
                j = (<int64_t*>rows.columns)[k] if rows.long_columns else (
                    <int32_t*>rows.columns)[k]
                values[used], columns[used] = (<double*>rows.values)[k] * factors[j], j
                used += factors[j] != 0
            starts[place + 1] = used
    cdef Matrix result = matrix.twin(None, arrays)
    result.rows.values, result.rows.columns = &values[0], &columns[0]
    result.rows.starts = &starts[0]
    result.n_rows = result.rows.n_rows = len(ids)
    result.n_values, result.rows.long_columns, result.plain_moments = used, True, None
    return result
