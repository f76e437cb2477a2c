"""The threads of one call, and how they share the chunks of jobs.

Helpers start only when there is work for them. An idle one looks for chunks, yielding its core as
it does, and soon falls asleep. Those of this class know nothing of Python: they start in a fraction
of the time of a `threading.Thread`, and never wait for the GIL.
"""
import os

from libc.stdlib cimport calloc, free

from fastsmo import _tuning


cdef extern from "cpu.h" nogil:
    int yield_processor()

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    void* PyThread_allocate_lock()
    void PyThread_free_lock(void* lock)
    int PyThread_acquire_lock(void* lock, int wait)
    int PyThread_acquire_lock_timed(void* lock, long long microseconds, int interruptible)
    void PyThread_release_lock(void* lock)

cdef extern from * nogil:
    enum: ORDERED "__ATOMIC_SEQ_CST"
    int64_t load "__atomic_load_n"(int64_t* counter, int order)
    void store "__atomic_store_n"(int64_t* counter, int64_t value, int order)
    int64_t add "__atomic_add_fetch"(int64_t* counter, int64_t value, int order)
    int64_t exchange "__atomic_exchange_n"(int64_t* counter, int64_t value, int order)
    bint replace "__sync_bool_compare_and_swap"(int64_t* counter, int64_t old, int64_t new)

cdef object getpid = os.getpid
cdef double POLL_SECONDS = _tuning.POLL_SECONDS
cdef double IDLE_SECONDS = _tuning.IDLE_SECONDS
cdef double CYCLES_TO_WAKE = _tuning.CYCLES_TO_WAKE
cdef double CYCLES_TO_START = _tuning.CYCLES_TO_START


cdef class Pool:
    def __cinit__(self, int64_t size):
        self.process = getpid()
        self.n_threads = self.n_awake = self.n_leaders = 1
        self.members = <Member*>calloc(size, sizeof(Member))
        if self.members == NULL:
            raise MemoryError
        self.size = self.limit = size
        prepare(self, 0)

    def __dealloc__(self):
        cdef int64_t thread
        if self.members == NULL:
            return
        if not self.is_closed:  # a team that was used without `with`
            Pool.close(self)
        for thread in range(self.n_threads):
            if self.members[thread].alarm != NULL:
                PyThread_free_lock(self.members[thread].alarm)
        free(self.members)

    cdef void offer(self, int64_t leader, Job job, void* context, int64_t n_chunks,
                    int64_t n_seats) noexcept nogil:
        cdef Member* member = &self.members[leader]
        member.job, member.context = job, context
        store(&member.n_seats, min(n_seats, <int64_t>MAX_SEATS), ORDERED)
        add(&member.end, n_chunks, ORDERED)

    cdef bint lead(self, int64_t leader) noexcept nogil:
        """Do a chunk of the leader's own job, if one is left."""
        return do_chunk(&self.members[leader], self.members[leader].end, 0)

    cdef void withdraw(self, int64_t leader) noexcept nogil:
        """Cancel any chunks left, and wait until helpers are done with the job's context."""
        cdef Member* member = &self.members[leader]
        add(&member.finished, member.end - exchange(&member.claimed, member.end, ORDERED), ORDERED)
        wait_for(&member.finished, member.end)

    cdef void help(self, int64_t thread) noexcept nogil:
        """Do others' chunks until called, or until it is time to poll."""
        cdef Member* me = &self.members[thread]
        cdef double began = now(), idle_since = began
        cdef int64_t step, n_threads
        while may_stay(me, began):
            # Each starts with its neighbour, so that helpers spread over the jobs.
            n_threads = load(&self.n_threads, ORDERED)
            for step in range(1, n_threads):
                if join_job(&self.members[(thread + step) % n_threads], me, thread, began):
                    idle_since = now()
                    break
            else:
                if 0 <= now() - idle_since < IDLE_SECONDS:
                    yield_processor()
                else:
                    sleep(self, me)
                    idle_since = now()

    cdef double call_helpers(self, int64_t n_threads, double credit) except -1 nogil:
        """Call threads enough for every leader to have `n_threads`, as far as `credit` cycles of
        work pay for them. Return the credit to keep."""
        cdef int64_t thread
        cdef int64_t wanted = min(n_threads * load(&self.n_leaders, ORDERED), self.size)
        for thread in range(load(&self.n_threads, ORDERED)):
            if load(&self.n_awake, ORDERED) >= wanted:
                return 0
            if credit < CYCLES_TO_WAKE:
                return credit
            credit -= CYCLES_TO_WAKE * wake(self, &self.members[thread])
        while load(&self.n_threads, ORDERED) < min(wanted, load(&self.limit, ORDERED)):
            if credit < CYCLES_TO_START:
                return credit
            credit -= CYCLES_TO_START
            with gil:
                self.grow()
        return 0

    cdef void call(self, int64_t thread) noexcept nogil:
        """Make a thread return from `help`, now or when it next gets there."""
        store(&self.members[thread].is_called, 1, ORDERED)
        wake(self, &self.members[thread])

    cdef int grow(self) except -1:
        """Add a thread, if the size and the system allow. The GIL guards the count."""
        cdef int64_t thread = self.n_threads
        if thread < self.limit:
            prepare(self, thread)
            add(&self.n_awake, 1, ORDERED)
            add(&self.n_threads, 1, ORDERED)
            if not self.start(thread):
                store(&self.limit, self.n_threads, ORDERED)
        return 0

    cdef bint start(self, int64_t thread) except -1:
        if PyThread_start_new_thread(serve, &self.members[thread]) == <unsigned long>-1:
            return False
        add(&self.n_native, 1, ORDERED)
        return True

    cdef int close(self) except -1:
        cdef int64_t thread
        store(&self.is_closed, 1, ORDERED)
        if self.n_threads > 1 and self.process == getpid():  # a forked child has no helpers
            for thread in range(1, self.n_threads):
                Pool.call(self, thread)
            with nogil:
                wait_for(&self.n_native, 0)
        return 0


cdef int prepare(Pool pool, int64_t thread) except -1:
    cdef Member* member = &pool.members[thread]
    member.pool, member.alarm = <void*>pool, PyThread_allocate_lock()
    if member.alarm == NULL:
        raise MemoryError
    PyThread_acquire_lock(member.alarm, False)
    return 0


cdef void serve(void* argument) noexcept nogil:
    cdef Member* me = <Member*>argument
    while not load(&(<Pool>me.pool).is_closed, ORDERED):
        Pool.help(<Pool>me.pool, me - (<Pool>me.pool).members)
    add(&(<Pool>me.pool).n_native, -1, ORDERED)


cdef inline bint may_stay(Member* me, double began) noexcept nogil:
    if load(&me.is_called, ORDERED):
        store(&me.is_called, 0, ORDERED)
        return False
    return 0 <= now() - began < POLL_SECONDS


cdef bint join_job(Member* leader, Member* me, int64_t thread, double began) noexcept nogil:
    """Take a seat in a leader's job, and do chunks. Return whether there were any to do."""
    # If the job ends meanwhile, `n_seats` may be the next one's; but then no ticket below `end` is
    # left, and the seat goes unused.
    cdef int64_t end = load(&leader.end, ORDERED)
    if load(&leader.claimed, ORDERED) >= end:
        return False
    cdef int64_t step, seat, n_others = load(&leader.n_seats, ORDERED) - 1
    for step in range(n_others):
        seat = 1 + (thread + step) % n_others  # the same each time, if free: its scratch is warm
        if not load(&leader.is_taken[seat], ORDERED) and replace(&leader.is_taken[seat], 0, 1):
            while do_chunk(leader, end, seat):
                if load(&me.is_called, ORDERED) or now() - began >= POLL_SECONDS:
                    break
            store(&leader.is_taken[seat], 0, ORDERED)
            return True
    return False


cdef inline bint do_chunk(Member* leader, int64_t end, int64_t seat) noexcept nogil:
    cdef int64_t ticket
    while True:
        ticket = load(&leader.claimed, ORDERED)
        if ticket >= end:
            return False
        if replace(&leader.claimed, ticket, ticket + 1):
            leader.job(leader.context, end - 1 - ticket, seat)
            add(&leader.finished, 1, ORDERED)
            return True


cdef void wait_for(int64_t* counter, int64_t value) noexcept nogil:
    cdef int64_t spins = 0
    while load(counter, ORDERED) != value:
        spins += 1
        if spins > 20000:  # some microseconds: the other thread may be waiting for this core
            yield_processor()


cdef void sleep(Pool pool, Member* me) noexcept nogil:
    """Until woken, or until it is time to poll."""
    add(&pool.n_awake, -1, ORDERED)
    store(&me.is_asleep, 1, ORDERED)
    if load(&me.is_called, ORDERED) or not PyThread_acquire_lock_timed(
            me.alarm, <long long>(1e6 * POLL_SECONDS), False):
        wake(pool, me)
        PyThread_acquire_lock(me.alarm, True)  # released just now, by this thread or another


cdef bint wake(Pool pool, Member* member) noexcept nogil:
    if not (load(&member.is_asleep, ORDERED) and replace(&member.is_asleep, 1, 0)):
        return False
    add(&pool.n_awake, 1, ORDERED)
    PyThread_release_lock(member.alarm)
    return True
