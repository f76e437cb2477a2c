from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t


cdef class Scratch:
    cdef list arrays
    cdef void* take(self, int64_t n_bytes, bint zeroed=*) except NULL


cdef inline void* address(object array) except? NULL:
    """The first element of a C-contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef inline int64_t round_up(int64_t count, int64_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit
