"""The part of a kernel matrix that one problem works on, with its rows cached where that pays.

Caching changes how long a sum takes, and never its value.
"""
cimport cython

from fastsmo._parallel.scratch cimport round_up
from fastsmo._simd.table cimport MAX_BLOCK

from fastsmo import _tuning as tuning

cdef enum:
    COPIED_ROWS = 8              # in a chunk; every panel width is a multiple

cdef struct Copies:              # the parts of cached rows that make up a block
    void** rows                  # per line of the block; NULL if it is not cached
    const int64_t* columns
    int64_t count
    void** lines
    bint single


@cython.final
cdef class RowCache:
    """Equal rows in a fixed number of bytes, evicted by the clock rule. Knows no kernels."""

    cdef int prepare(self, bytes subject, int64_t n_keys, int64_t row_bytes) except -1:
        """Forget any other subject. The storage is kept, since fresh pages are slow to touch."""
        cdef int64_t k
        if self.is_whole and subject == self.subject and row_bytes == self.row_bytes:
            return 0
        self.is_whole, self.subject = False, subject
        self.row_bytes = row_bytes
        self.capacity = min(n_keys, self.n_bytes // row_bytes)
        if self.capacity * row_bytes > self.reserved:
            self.storage, self.reserved = Scratch(), 0
            k = min(self.n_bytes, 2 * self.capacity * row_bytes)
            self.rows = <char*>self.storage.take(k)
            self.reserved = k
        self.scratch = Scratch()
        self.slot_of = <int64_t*>self.scratch.take(8 * n_keys)
        self.key_of = <int64_t*>self.scratch.take(8 * self.capacity)
        self.last_used = <int64_t*>self.scratch.take(8 * self.capacity, True)
        self.addresses = <void**>self.scratch.take(sizeof(void*) * self.capacity)
        for k in range(n_keys):
            self.slot_of[k] = -1
        for k in range(self.capacity):
            self.key_of[k] = -1
        self.hand, self.batch, self.n_claimed, self.is_whole = 0, 0, 0, True
        return 0

    cdef int64_t fetch(self, const int64_t* keys, int64_t count, void** rows,
                       int64_t* missing) noexcept nogil:
        """Find room for up to `capacity` keys at once. List the positions of those that the
        caller must fill, and return how many they are."""
        cdef int64_t k, n_missing = 0
        self.batch += 1
        for k in range(count):
            if self.slot_of[keys[k]] >= 0:
                self.last_used[self.slot_of[keys[k]]] = self.batch
        for k in range(count):
            if self.slot_of[keys[k]] < 0:
                self.claim(keys[k])
                missing[n_missing] = k
                n_missing += 1
            rows[k] = self.rows + self.slot_of[keys[k]] * self.row_bytes
        self.n_claimed += n_missing
        return n_missing

    cdef void** claim_all(self) noexcept nogil:
        """Give every key a row, for the caller to fill. There must be room."""
        cdef int64_t k
        for k in range(self.capacity):
            self.slot_of[k] = self.key_of[k] = k
            self.addresses[k] = self.rows + k * self.row_bytes
        self.n_claimed = self.capacity
        return self.addresses

    cdef const char* peek(self, int64_t key) noexcept nogil:
        return NULL if self.slot_of[key] < 0 else self.rows + self.slot_of[key] * self.row_bytes

    cdef void claim(self, int64_t key) noexcept nogil:
        # A row used since the hand last passed gets a second chance; this batch's always stay.
        while self.last_used[self.hand] > 0:
            if self.last_used[self.hand] != self.batch:
                self.last_used[self.hand] = 0
            self.hand = (self.hand + 1) % self.capacity
        if self.key_of[self.hand] >= 0:
            self.slot_of[self.key_of[self.hand]] = -1
        self.key_of[self.hand], self.slot_of[key] = key, self.hand
        self.last_used[self.hand] = self.batch
        self.hand = (self.hand + 1) % self.capacity


@cython.final
cdef class Budget:
    """The memory of one thread's problems."""

    def __init__(self, int64_t nominal, int64_t spare, RowCache cache not None, bint lasts):
        self.nominal, self.spare, self.cache, self.lasts = nominal, spare, cache, lasts


@cython.final
cdef class Submatrix:
    """K[ids, ids]. A key is a position in `ids`."""

    cdef int open(self, Values values, Budget budget, const int64_t* ids, int64_t count,
                  bint is_one_block) except -1:
        self.values, self.budget, self.cache, self.scratch = values, budget, budget.cache, Scratch()
        self.targets = Targets(ids, count, NULL)
        self.ids = <int64_t*>self.scratch.take(4 * 8 * 2 * MAX_BLOCK)
        self.missing = self.ids + 2 * MAX_BLOCK
        self.rows = <void**>(self.ids + 4 * MAX_BLOCK)
        self.new_rows = <void**>(self.ids + 6 * MAX_BLOCK)
        if values.value_cycles * values.width > tuning.DEAR_CYCLES and not is_one_block:
            self.cache_if_room(count // tuning.CACHED_SHARE)
        cdef int64_t n_bytes = round_up(count, values.width) // values.width * values.panel_bytes
        if 0 < n_bytes <= budget.spare:
            self.targets.panels = <char*>self.scratch.take(n_bytes)
            self.packed_bytes, budget.spare = n_bytes, budget.spare - n_bytes
        # Half of a small matrix costs less than its blocks and rows would, all the more where each
        # fetch must pack long sparse rows anew.
        cdef bint is_small = count <= tuning.WHOLE_ROWS * (1 if self.packed_bytes else 2)
        with nogil:
            if self.packed_bytes:
                values.pack(self.targets)
            if is_small:
                self.fetch_all()
        return 0

    cdef void close(self) noexcept:
        self.budget.spare += self.packed_bytes

    cdef int cache_if_room(self, int64_t n_rows) except -1:
        """Start caching if about `n_rows` rows fit, keeping any that are there already."""
        cdef int64_t count = self.targets.count
        cdef int64_t row_bytes = round_up(count, self.values.width) * self.values.table.real_bytes
        self.is_cached = self.values.value_cycles > 0 and self.budget.nominal // row_bytes >= n_rows
        if self.is_cached:
            self.cache.prepare((<char*>self.targets.ids)[:8 * count], count, row_bytes)
        return 0

    cdef bint is_filling(self) noexcept nogil:
        """Whether enough rows have been asked for that all of them might be."""
        return self.is_cached and 12 * self.cache.n_claimed > self.targets.count

    cdef int fetch_all(self) except -1 nogil:
        """If the whole matrix fits and most of it is missing, compute it at half price."""
        if self.is_cached and self.cache.capacity == self.targets.count > 2 * self.cache.n_claimed:
            self.cache.is_whole = False
            self.values.fill_square(self.targets, self.cache.claim_all())
            self.cache.is_whole = True
        return 0

    cdef int block(self, const int64_t* keys, int64_t count, void** lines) except -1 nogil:
        """lines[k] = K[keys[k], keys], for a whole number of panels."""
        cdef int64_t k, n_missing = 0
        # Picking values out of a cached row reads most of it from memory.
        cdef bint copying = self.is_cached and self.values.value_cycles > min(
            8, self.targets.count / count)
        cdef Copies copies = Copies(self.rows, keys, count, lines, self.values.single)
        for k in range(count):
            self.ids[k] = self.targets.ids[keys[k]]
            self.rows[k] = <void*>self.cache.peek(keys[k]) if copying else NULL
            if self.rows[k] == NULL:
                self.missing[n_missing], self.new_rows[n_missing] = self.ids[k], lines[k]
                n_missing += 1
        if n_missing == count:
            return self.values.fill_square(Targets(self.ids, count, NULL), lines)
        self.values.team.run(copy_job, &copies, count // COPIED_ROWS,
                             4.0 * (count - n_missing) * count)
        return self.values.fill(Targets(self.ids, count, NULL), self.missing, n_missing,
                                self.new_rows)

    cdef int add(self, Terms terms, double* positive, double* negative) except -1 nogil:
        """`Values.add` for all the rows, with terms that are named by their keys."""
        cdef int64_t k, count, n_missing, first = 0
        if not (self.is_cached and self.cache.capacity > 0):
            for k in range(terms.count):
                self.ids[k] = self.targets.ids[terms.ids[k]]
            terms.ids = self.ids
            return self.values.add(self.targets, terms, positive, negative)
        self.parts[0], self.parts[1] = positive, negative
        while first < terms.count:
            count = min(self.cache.capacity, terms.count - first)
            n_missing = self.cache.fetch(terms.ids + first, count, self.rows, self.missing)
            self.cache.is_whole = False
            for k in range(n_missing):
                self.new_rows[k] = self.rows[self.missing[k]]
                self.missing[k] = self.targets.ids[terms.ids[first + self.missing[k]]]
            self.values.fill(self.targets, self.missing, n_missing, self.new_rows)
            self.cache.is_whole = True
            self.terms = Terms(NULL, terms.weights + first, count,
                               max(0, min(count, terms.split - first)))
            self.values.team.run(add_job, <void*>self, 2 * self.values.team.size,
                                 0.5 * count * self.targets.count)
            first += count
        return 0


cdef void copy_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Copies job = (<Copies*>context)[0]
    cdef const void* row
    cdef void* line
    cdef int64_t s, k
    for s in range(chunk * COPIED_ROWS, (chunk + 1) * COPIED_ROWS):
        row, line = job.rows[s], job.lines[s]
        for k in range(job.count if row != NULL else 0):
            if job.single:
                (<float*>line)[k] = (<const float*>row)[job.columns[k]]
            else:
                (<double*>line)[k] = (<const double*>row)[job.columns[k]]


cdef void add_job(void* part, int64_t chunk, int64_t seat) noexcept nogil:
    # One long stretch of each row per thread, since short ones defeat the prefetcher.
    cdef Terms terms = (<Submatrix>part).terms
    cdef int64_t width = (<Submatrix>part).values.width
    cdef int64_t end = round_up((<Submatrix>part).targets.count, width)
    cdef int64_t length = round_up(1 + end // (<Submatrix>part).values.team.size, width)
    cdef int64_t side = chunk % 2, first = side * terms.split, begin = chunk // 2 * length
    (<Submatrix>part).values.table.add_weighted(
        (<Submatrix>part).rows + first, terms.weights + first,
        terms.count - first if side else terms.split, begin, min(begin + length, end),
        (<Submatrix>part).parts[side])
