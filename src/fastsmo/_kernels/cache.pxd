from libc.stdint cimport int64_t

from fastsmo._kernels.values cimport Targets, Terms, Values
from fastsmo._parallel.scratch cimport Scratch


cdef class RowCache:
    cdef Scratch scratch, storage
    cdef char* rows
    cdef public int64_t n_bytes
    cdef int64_t reserved, row_bytes, capacity
    cdef int64_t* slot_of        # per key; -1 if absent
    cdef int64_t* key_of         # per slot; -1 if empty
    cdef int64_t* last_used      # per slot: the batch that last asked for it
    cdef void** addresses        # per slot
    cdef int64_t hand, batch, n_claimed
    cdef bytes subject           # says what the rows are rows of
    cdef bint is_whole           # false while rows are being filled, or if that was interrupted

    cdef int prepare(self, bytes subject, int64_t n_keys, int64_t row_bytes) except -1
    cdef int64_t fetch(self, const int64_t* keys, int64_t count, void** rows,
                       int64_t* missing) noexcept nogil
    cdef void** claim_all(self) noexcept nogil
    cdef const char* peek(self, int64_t key) noexcept nogil
    cdef void claim(self, int64_t key) noexcept nogil


cdef class Budget:
    cdef readonly int64_t nominal        # bytes of cache by which all decisions are made
    cdef int64_t spare                   # bytes left for packing rows ahead
    cdef RowCache cache                  # holds as much as this thread really may
    cdef readonly bint lasts             # later problems will come back to the same rows


cdef class Submatrix:
    cdef Values values
    cdef Budget budget
    cdef RowCache cache
    cdef Scratch scratch
    cdef Targets targets
    cdef int64_t packed_bytes
    cdef bint is_cached

    # The job in hand.
    cdef int64_t* ids
    cdef int64_t* missing
    cdef void** rows
    cdef void** new_rows
    cdef Terms terms
    cdef double* parts[2]

    cdef int open(self, Values values, Budget budget, const int64_t* ids, int64_t count,
                  bint is_one_block) except -1
    cdef void close(self) noexcept
    cdef int cache_if_room(self, int64_t n_rows) except -1
    cdef bint is_filling(self) noexcept nogil
    cdef int fetch_all(self) except -1 nogil
    cdef int block(self, const int64_t* keys, int64_t count, void** lines) except -1 nogil
    cdef int add(self, Terms terms, double* positive, double* negative) except -1 nogil
