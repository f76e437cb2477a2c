from libc.stdint cimport int64_t

from fastsmo._simd.table cimport Kernel, Side, Sink


cdef Kernel kernel_of(kernel) except *
cdef Side side_of(rows) except *
cdef double cycles_per_value(rows, int64_t width) except -1


cdef inline Sink sink_of(void** rows, bint single) noexcept nogil:
    return Sink(rows, single, 0, NULL, 0, NULL, NULL, NULL, NULL)
