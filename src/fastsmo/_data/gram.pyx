"""The dot products of a few long dense rows, a slab of columns at a time."""
from libc.stdint cimport int64_t
from libc.string cimport memset

import numpy as np

from fastsmo._data.matrix cimport Matrix
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GRAM_DEPTH, GRAM_PADDING, GRAM_STRIDE, Rows

cdef struct Parts:               # ranges of columns, each with a sum of its own
    const Rows* rows
    const int64_t* ids
    int64_t count
    const double* center
    int64_t width                # of a part
    int64_t begin, end           # the columns in hand, within each part
    double* slabs                # per seat
    double* sums


def gram(Matrix matrix not None, rows, center, Team team not None):
    """F @ F.T in float64, with F = X[rows] - center. Its bits do not depend on the threads."""
    cdef const int64_t[::1] ids = np.arange(matrix.n_rows)[rows]  # which checks them
    cdef int64_t n = len(ids), d = matrix.n_columns, size = n + GRAM_PADDING
    cdef const double[::1] origin = np.zeros(d) if center is None else center
    if matrix.is_sparse or len(origin) != d or n == 0:
        raise ValueError("Expected some dense rows, and a center to match.")
    # The parts' sums take a small share of the rows' own room, and of the time.
    cdef int64_t n_parts = max(1, min(64, d // max(<int64_t>GRAM_DEPTH, 16 * n)))
    n_parts += n_parts % 2 * (d > GRAM_DEPTH)
    cdef Scratch scratch = Scratch()
    cdef Parts parts = Parts(
        &matrix.rows, &ids[0], n, &origin[0], round_up(d, 8 * n_parts) // n_parts, 0, 0,
        <double*>scratch.take(8 * team.size * size * GRAM_STRIDE),
        <double*>scratch.take(8 * n_parts * size * size, True))
    out = np.empty((n, n))
    cdef double* K = <double*>address(out)
    cdef int64_t i, j, part
    cdef int64_t step = GRAM_DEPTH * (1 + 4_000_000 // (n * n))  # between looks for Ctrl-C
    with nogil:
        while parts.end < parts.width:
            parts.begin, parts.end = parts.end, min(parts.end + step, parts.width)
            team.run(part_job, &parts, n_parts,
                     n * (n / 16.0 + 1) * n_parts * (parts.end - parts.begin))
        for i in range(n):
            for part in range(1, n_parts):
                for j in range(i + 1):
                    parts.sums[i * size + j] += parts.sums[(part * size + i) * size + j]
            for j in range(i + 1):
                K[i * n + j] = K[j * n + i] = parts.sums[i * size + j]
    return out


cdef void part_job(void* context, int64_t part, int64_t seat) noexcept nogil:
    cdef const Parts* parts = <const Parts*>context
    cdef int64_t size = parts.count + GRAM_PADDING, begin = part * parts.width + parts.begin
    cdef int64_t end = min(part * parts.width + parts.end, parts.rows.n_columns)
    cdef double* slab = parts.slabs + seat * size * GRAM_STRIDE
    memset(slab + parts.count * GRAM_STRIDE, 0, 8 * GRAM_PADDING * GRAM_STRIDE)
    while begin < end:
        table_for(False).add_gram(parts.rows, parts.ids, parts.count, parts.center, begin,
                                  min(begin + GRAM_DEPTH, end), slab,
                                  parts.sums + part * size * size)
        begin += GRAM_DEPTH
