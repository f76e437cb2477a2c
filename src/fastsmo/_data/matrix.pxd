from libc.stdint cimport int64_t

from fastsmo._simd.table cimport Rows


cdef class Matrix:
    cdef Rows rows
    cdef readonly object X
    cdef readonly int64_t n_rows, n_columns
    cdef readonly int64_t n_values       # stored entries
    cdef readonly int64_t longest_row
    cdef readonly bint is_sparse
    cdef object arrays                   # what `rows` points into
    cdef object plain_moments

    cdef bint read_csr(self, X) except -1
    cdef Matrix twin(self, X, arrays)
    cdef bint suits_groups(self, int64_t k) noexcept
    cdef bint suits_tiles(self, int64_t k, int64_t n) noexcept
    cdef double row_cycles(self) noexcept nogil
    cdef int64_t rows_between_polls(self) noexcept nogil
    cdef int64_t rows_per_block(self) noexcept nogil
