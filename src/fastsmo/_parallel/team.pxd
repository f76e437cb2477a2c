from libc.stdint cimport int64_t

# Does one chunk of a job. `seat` says which thread runs it, to pick its scratch space.
ctypedef void (*Job)(void* context, int64_t chunk, int64_t seat) noexcept nogil


cdef class Team:
    cdef readonly int64_t size
    cdef public object on_poll       # called a few times a second; raises to cancel the work
    cdef public object on_round      # called with the gap after each round; true asks to halt
    cdef readonly bint halted        # solvers wrap up early once this is set
    cdef object executor
    cdef list free_seats
    cdef double last_poll
    cdef double solo_cycles          # work done without helpers since the last call for them
    cdef int64_t present             # helpers called and not yet gone
    cdef int64_t closing
    cdef Job job
    cdef void* context
    cdef char padding[64]            # keeps the contested counters off the line above
    cdef int64_t unclaimed
    cdef int64_t unfinished

    cdef int run(self, Job job, void* context, int64_t n_chunks, double cycles) except -1 nogil
    cdef int poll(self) except -1 nogil
    cdef int report(self, double gap) except -1 nogil
    cdef int call_helpers(self) except -1
    cdef bint work_once(self, int64_t seat) noexcept nogil
