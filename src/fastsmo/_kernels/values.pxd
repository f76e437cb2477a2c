from libc.stdint cimport int64_t

from fastsmo._parallel.team cimport Team
from fastsmo._simd.table cimport Table


cdef struct Targets:             # rows whose scores are wanted
    const int64_t* ids
    int64_t count
    char* panels                 # packed ahead, or NULL to pack each one when it is needed

cdef struct Terms:               # a weighted sum of kernel rows, kept in two parts
    const int64_t* ids
    const double* weights
    int64_t count
    int64_t split                # terms before this go to the positive part, the rest to the other


cdef class Values:
    cdef const Table* table
    cdef readonly Team team
    cdef readonly int64_t width          # outputs are padded to a multiple of this
    cdef readonly bint single
    cdef readonly double value_cycles    # roughly, to compute one; 0 if they are looked up
    cdef int64_t n_sources, n_targets
    cdef int64_t panel_bytes             # to pack `width` targets ahead; 0 if that is not done

    cdef int pack(self, Targets targets) except -1 nogil
    cdef int add(self, Targets targets, Terms terms, double* positive,
                 double* negative) except -1 nogil
    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil
    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil


cdef const int64_t* checked_ids(const int64_t[::1] rows, int64_t limit) except? NULL
cdef const double* checked_doubles(const double[::1] values, int64_t count) except? NULL
