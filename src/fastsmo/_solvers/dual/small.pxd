from libc.stdint cimport int64_t

from fastsmo._kernels.values cimport Values
from fastsmo._parallel.scratch cimport Scratch
from fastsmo._simd.table cimport Block


cdef enum Verdict:
    OPEN                         # for the general solver
    OPTIMAL
    OUT_OF_STEPS
    HALTED

cdef struct Scale:               # see `Dual.scale`
    double least
    double weights[2]

cdef struct Outcome:
    Verdict verdict
    double gap                   # a proven bound
    double levels[2]
    double scale
    int64_t steps


cdef class SmallSolver:
    cdef Values values
    cdef Scratch scratch
    cdef object owners
    cdef const double* entry_errors      # per training row
    cdef const double* magnitudes
    cdef double tol, largest
    cdef int64_t max_iter, capacity

    # The problem in hand, by position. Its second group starts at block.ends[0].
    cdef Block block
    cdef int64_t counts[2]
    cdef int64_t* ids
    cdef double* target
    cdef double* scores
    cdef double* errors
    cdef double* weights
    cdef void** lines

    cdef void lay_out(self, int64_t n_first, int64_t n_second) noexcept nogil
    cdef int load(self) except -1 nogil
    cdef double rescore(self) noexcept nogil
    cdef Outcome judge(self, Scale scale, double* gap) noexcept nogil
    cdef Outcome run(self, Scale scale, bint is_tiny) noexcept nogil
