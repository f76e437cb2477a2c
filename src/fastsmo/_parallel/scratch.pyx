"""Working memory that is freed with its owner, whatever interrupts the work."""
cimport cython

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, uint8 = np.dtype(np.uint8)


@cython.final
cdef class Scratch:
    """NumPy allocates, which gives MemoryError, tracemalloc and huge pages for free."""

    def __cinit__(self):
        self.arrays = []

    cdef void* take(self, int64_t n_bytes, bint zeroed=False) except NULL:
        """Return a block that starts on a cache line."""
        array = (zeros if zeroed else empty)(n_bytes + 64, uint8)
        self.arrays.append(array)
        cdef char* start = <char*>address(array)
        return start + (-<size_t>start & 63)
