"""A leader and its helpers, sharing jobs that last as little as 10 microseconds.

Unlike an OpenMP team, the leader never waits for a helper to arrive: it works through the
chunks itself, and waits only for those that a helper has already claimed. Idle helpers yield
their core and soon leave. So a fit degrades gently on a busy machine, and since no thread
outlives the call that started it, forking is safe.
"""
from concurrent.futures import ThreadPoolExecutor

cimport cython
from cpython.exc cimport PyErr_CheckSignals


cdef extern from "cpu.h" nogil:
    int yield_processor()

cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec, tv_nsec
    enum: TIME_UTC
    int timespec_get(timespec* now, int base)

cdef extern from * nogil:
    enum: ORDERED "__ATOMIC_SEQ_CST"
    int64_t load "__atomic_load_n"(int64_t* counter, int order)
    void store "__atomic_store_n"(int64_t* counter, int64_t value, int order)
    int64_t add "__atomic_add_fetch"(int64_t* counter, int64_t value, int order)

cdef double POLL_SECONDS = 0.1
cdef double IDLE_SECONDS = 0.002
cdef double CYCLES_TO_SHARE = 3e4
cdef double CYCLES_TO_WAKE = 2e6


cdef inline double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec


@cython.final
cdef class Team:
    """Up to `size` threads, led by the one that uses it. A context manager."""

    def __init__(self, int64_t size=1):
        self.size = size
        self.free_seats = list(range(1, size))
        self.last_poll = now()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        store(&self.closing, 1, ORDERED)
        self.on_poll = self.on_round = None
        if self.executor is not None:
            self.executor.shutdown()

    def check_in(self):
        """Give Ctrl-C and cancellation their turn."""
        self.poll()

    def end_round(self, double gap):
        """Tell the watcher, if any, how far the solver has come."""
        self.report(gap)

    cdef int report(self, double gap) except -1 nogil:
        if self.on_round is not None and not self.halted:
            with gil:
                self.halted = self.on_round(gap)
        return self.poll()

    cdef int poll(self) except -1 nogil:
        if 0 <= now() - self.last_poll < POLL_SECONDS:
            return 0
        with gil:
            PyErr_CheckSignals()
            if self.on_poll is not None:
                self.on_poll()
        self.last_poll = now()
        return 0

    cdef int run(self, Job job, void* context, int64_t n_chunks, double cycles) except -1 nogil:
        """Do every chunk of a job that takes about `cycles` in all."""
        cdef int64_t chunk
        if self.size == 1 or n_chunks == 1 or cycles < CYCLES_TO_SHARE:
            for chunk in range(n_chunks):
                job(context, chunk, 0)
                self.poll()
            return 0
        if load(&self.present, ORDERED) < min(self.size, n_chunks) - 1:
            self.solo_cycles += cycles
            if self.solo_cycles > CYCLES_TO_WAKE:
                with gil:
                    self.call_helpers()
        self.job, self.context = job, context
        store(&self.unfinished, n_chunks, ORDERED)
        store(&self.unclaimed, n_chunks, ORDERED)
        try:
            while self.work_once(0):
                self.poll()
        finally:
            # After an interruption, cancel the rest; helpers must be done with the context.
            while add(&self.unclaimed, -1, ORDERED) >= 0:
                add(&self.unfinished, -1, ORDERED)
            chunk = 0
            while load(&self.unfinished, ORDERED) > 0:
                chunk += 1
                if chunk > 20000:
                    yield_processor()
        return 0

    cdef bint work_once(self, int64_t seat) noexcept nogil:
        if load(&self.unclaimed, ORDERED) <= 0:
            return False
        cdef int64_t chunk = add(&self.unclaimed, -1, ORDERED)
        if chunk < 0:
            return False
        self.job(self.context, chunk, seat)
        add(&self.unfinished, -1, ORDERED)
        return True

    cdef int call_helpers(self) except -1:
        self.solo_cycles = 0
        if self.executor is None:
            self.executor = ThreadPoolExecutor(self.size - 1, "fastsmo")
        while self.free_seats:
            add(&self.present, 1, ORDERED)
            self.executor.submit(self._help, self.free_seats.pop())
        return 0

    def _help(self, int64_t seat):
        cdef double idle_since = now()
        with nogil:
            while not load(&self.closing, ORDERED):
                if self.work_once(seat):
                    idle_since = now()
                elif 0 <= now() - idle_since < IDLE_SECONDS:
                    yield_processor()
                else:
                    break
        self.free_seats.append(seat)
        add(&self.present, -1, ORDERED)
