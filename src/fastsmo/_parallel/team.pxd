from libc.stdint cimport int64_t

# Does one chunk of a job. `seat`, below the team's size, picks the scratch space: no two threads
# hold the same seat at once, and the leader's is 0.
ctypedef void (*Job)(void* context, int64_t chunk, int64_t seat) noexcept nogil


cdef class Team:
    cdef readonly int64_t size
    cdef public object on_poll       # called a few times a second; raises to cancel the work
    cdef public object on_round      # called with the gap after each round; true asks to halt
    cdef public tuple problems       # if watched: (index, count) in each enclosing `map_tasks`
    cdef dict followed               # if watched: see `follow`
    cdef readonly bint halted        # solvers wrap up early once this is set
    cdef readonly object pool        # None until helpers are first wanted
    cdef object batch                # of a task's team: the tasks that it belongs to
    cdef int64_t leader              # the leading thread's number in the pool
    cdef bint is_open                # inside `with`, whose end closes the pool
    cdef double last_poll
    cdef double credit               # cycles done short of helpers, not yet spent on calling any

    cdef int run(self, Job job, void* context, int64_t n_chunks, double cycles) except -1 nogil
    cdef int poll(self) except -1 nogil
    cdef int report(self, double gap) except -1 nogil
    cdef int raise_if_cancelled(self) except -1
