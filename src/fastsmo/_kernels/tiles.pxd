from libc.stdint cimport int64_t

from fastsmo._simd.table cimport Kernel, Panel, Side, Sink, Sources, Table
from fastsmo._parallel.scratch cimport Scratch
from fastsmo._parallel.team cimport Team


cdef struct Targets:
    const int64_t* ids
    int64_t count
    char* panels                 # packed ahead, or NULL to pack each one when it is needed


cdef class Tiles:
    cdef const Table* table
    cdef readonly Team team
    cdef readonly int64_t width
    cdef readonly bint single
    cdef double value_cycles     # roughly, for one kernel value
    cdef int64_t panel_bytes
    cdef Kernel kernel
    cdef Side source_side, target_side
    cdef Sources sources
    cdef Panel* seats            # a panel's worth of space for each thread
    cdef Scratch scratch
    cdef object owners

    # The job in hand.
    cdef Targets targets
    cdef Sink sink
    cdef int64_t n_outputs
    cdef int64_t chunk_panels
    cdef bint is_triangle        # each panel takes the sources up to its own last row

    cdef int pack(self, Targets* targets) except -1 nogil
    cdef int add(self, Targets targets, const int64_t* ids, const double* weights,
                 int64_t count, double* sums) except -1 nogil
    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil
    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil
    cdef int pour(self, Targets targets, const int64_t* ids, int64_t count, Sink sink,
                  int64_t n_outputs) except -1 nogil
    cdef int share_panels(self, void (*job)(void*, int64_t, int64_t) noexcept nogil,
                          double panel_cycles) except -1 nogil
    cdef Panel panel_at(self, int64_t index, int64_t seat) noexcept nogil
