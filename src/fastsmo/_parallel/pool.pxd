from libc.stdint cimport int64_t

ctypedef void (*Job)(void* context, int64_t chunk, int64_t seat) noexcept nogil  # as a team's


cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec, tv_nsec
    enum: TIME_UTC
    int timespec_get(timespec* now, int base)

cdef enum:
    MAX_SEATS = 256

# One thread of a pool, and the job that it leads. Chunks are claimed by tickets that count up over
# all its jobs, so a late helper cannot mistake one job for the next.
cdef struct Member:
    Job job
    void* context
    int64_t n_seats
    int64_t claimed                  # tickets handed out
    int64_t finished                 # tickets done with
    int64_t end                      # the job's last ticket, plus one
    char padding[64]                 # keeps the contested counters on a cache line of their own
    int64_t is_asleep                # whoever clears it, if not the sleeper, releases `alarm`
    int64_t is_called                # asks the thread to return from `help`
    void* alarm
    void* pool
    int64_t is_taken[MAX_SEATS]


cdef class Pool:
    cdef Member* members             # the first is the thread that made the pool
    cdef int64_t size
    cdef readonly int64_t n_threads  # so far, the first included
    cdef int64_t limit               # the size, or fewer once the system has refused a thread
    cdef int64_t n_awake
    cdef int64_t n_leaders           # threads that may offer jobs
    cdef int64_t n_native            # threads without a Python state that have yet to end
    cdef int64_t is_closed
    cdef int64_t process             # its id, to tell a forked child

    cdef void offer(self, int64_t leader, Job job, void* context, int64_t n_chunks,
                    int64_t n_seats) noexcept nogil
    cdef bint lead(self, int64_t leader) noexcept nogil
    cdef void withdraw(self, int64_t leader) noexcept nogil
    cdef void help(self, int64_t thread) noexcept nogil

    cdef double call_helpers(self, int64_t n_threads, double credit) except -1 nogil
    cdef void call(self, int64_t thread) noexcept nogil
    cdef int grow(self) except -1
    cdef bint start(self, int64_t thread) except -1
    cdef int close(self) except -1


cdef inline double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec
