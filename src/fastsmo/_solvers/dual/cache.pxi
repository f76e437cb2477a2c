@cython.final
cdef class RowCache:
    """Equal rows in a fixed number of bytes, evicted by the clock rule. Knows no kernels."""
    cdef Scratch scratch, storage
    cdef char* rows
    cdef int64_t n_bytes, reserved, row_bytes, capacity
    cdef int64_t* slot_of        # per key; -1 if absent
    cdef int64_t* key_of         # per slot; -1 if empty
    cdef int64_t* last_used      # per slot: the batch that last asked for it
    cdef void** addresses        # per slot
    cdef int64_t hand, batch, n_claimed
    cdef bytes subject           # says what the rows are rows of
    cdef bint is_whole           # false while rows are being filled, or if that was interrupted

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

    cdef inline const char* peek(self, int64_t key) noexcept nogil:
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


cdef enum:
    COPIED_ROWS = 8              # in a chunk; every panel width is a multiple

cdef struct Copies:              # the parts of cached rows that make up a tile
    const void** rows            # per line of the tile; NULL if it is not cached
    const int64_t* columns
    Block* block
    bint single


cdef void copy_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Copies job = (<Copies*>context)[0]
    cdef void* tile = <void*>job.block.tile
    cdef const void* row
    cdef int64_t line, k, start, end = job.block.ends[1]
    for line in range(chunk * COPIED_ROWS, (chunk + 1) * COPIED_ROWS):
        row, start = job.rows[line], line * job.block.stride
        for k in range(end if row != NULL else 0):
            if job.single:
                (<float*>tile)[start + k] = (<const float*>row)[job.columns[k]]
            else:
                (<double*>tile)[start + k] = (<const double*>row)[job.columns[k]]
