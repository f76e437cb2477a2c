# Newton's method on the free variables of a working set. Pair steps find out quickly which
# variables are free, but on an ill-conditioned kernel they crawl toward those variables' values.

cdef struct Face:
    int64_t count                # variables that trade against their group's reference
    int64_t members[MAX_FREE]
    int64_t partners[MAX_FREE]   # each one's reference
    double gain[MAX_FREE]
    double move[MAX_FREE]
    double* factor               # upper triangular, in lines of MAX_FREE


cdef inline double room_of(const Block* block, int64_t k) noexcept nogil:
    return smaller(block.alpha[k] - block.low[k], block.high[k] - block.alpha[k])


cdef int64_t find_face(const Block* block, Face* face) noexcept nogil:
    """List the free variables; return how many they are, even if that is too many to list."""
    cdef int64_t group, k, reference, begin = 0
    face.count = 0
    for group in range(2):
        reference = begin
        for k in range(begin, block.ends[group]):
            if room_of(block, k) > room_of(block, reference):
                reference = k
        for k in range(begin, block.ends[group]):
            if k != reference and room_of(block, k) > 0:
                if face.count < MAX_FREE:
                    face.members[face.count], face.partners[face.count] = k, reference
                face.count += 1
        begin = block.ends[group]
    return face.count


cdef bint factor_face(const Block* block, Face* face, double ridge) noexcept nogil:
    """Cholesky; false if the kernel is not positive semi-definite here."""
    cdef const real* own
    cdef const real* other
    cdef double* line
    cdef const double* earlier
    cdef double x
    cdef int64_t a, b, c, count = face.count
    for a in range(count):
        own = <const real*>block.tile + face.members[a] * block.stride
        other = <const real*>block.tile + face.partners[a] * block.stride
        line = face.factor + a * MAX_FREE
        for b in range(a, count):
            line[b] = ((<double>own[face.members[b]] - other[face.members[b]])
                       - (<double>own[face.partners[b]] - other[face.partners[b]]))
        line[a] += ridge
        for c in range(a):
            earlier = face.factor + c * MAX_FREE
            x = earlier[a]
            for b in range(a, count):
                line[b] -= x * earlier[b]
        if not line[a] > 0.1 * ridge:
            return False
        x = 1 / sqrt(line[a])
        for b in range(a, count):
            line[b] *= x
    return True


cdef void solve_face(Face* face) noexcept nogil:
    cdef double* move = face.move
    cdef const double* line
    cdef double x
    cdef int64_t a, b, count = face.count
    memcpy(move, face.gain, count * sizeof(double))
    for a in range(count):
        line = face.factor + a * MAX_FREE
        move[a] /= line[a]
        x = move[a]
        for b in range(a + 1, count):
            move[b] -= x * line[b]
    for a in range(count - 1, -1, -1):
        line = face.factor + a * MAX_FREE
        x = row_dot(Row(line, NULL, a + 1, count - a - 1, False, False), move + a + 1)
        move[a] = (move[a] - x) / line[a]


cdef void drop_from_face(Face* face, int64_t gone) noexcept nogil:
    """Hold one variable still: rotate its line of the factor into those below it."""
    cdef double* spare = face.factor + gone * MAX_FREE
    cdef double* line
    cdef double length, cosine, sine, x
    cdef int64_t a, b
    for a in range(gone + 1, face.count):
        line = face.factor + a * MAX_FREE
        length = sqrt(line[a] * line[a] + spare[a] * spare[a])
        cosine, sine = line[a] / length, spare[a] / length
        for b in range(a, face.count):
            x = line[b]
            line[b] = cosine * x + sine * spare[b]
            spare[b] = cosine * spare[b] - sine * x
        spare[a] = 0
    for a in range(gone):
        face.factor[a * MAX_FREE + gone] = 0
    spare[gone], face.gain[gone] = 1, 0


cdef inline double reach_of(const Block* block, int64_t k, double move) noexcept nogil:
    """How much of `move` the bounds allow."""
    if move == 0:
        return INFINITY
    return ((block.high[k] if move > 0 else block.low[k]) - block.alpha[k]) / move


cdef void step_on_face(Block* block, Face* face, double ridge) noexcept nogil:
    """Go to the optimum of the free variables, fixing each that meets a bound on the way."""
    cdef double balance[2]
    cdef int64_t references[2]
    cdef double step
    cdef int64_t a, group, blocker
    references[0], references[1] = face.partners[0], face.partners[face.count - 1]
    while True:
        solve_face(face)
        step, blocker, balance[0], balance[1] = 1, -1, 0, 0
        for a in range(face.count):
            balance[face.partners[a] != references[0]] -= face.move[a]
            if reach_of(block, face.members[a], face.move[a]) < step:
                step, blocker = reach_of(block, face.members[a], face.move[a]), a
        if not fabs(balance[0]) + fabs(balance[1]) < INFINITY:
            return
        for group in range(2):
            if reach_of(block, references[group], balance[group]) < step:
                step, blocker = reach_of(block, references[group], balance[group]), -1
        for a in range(face.count):
            shift(block, face.members[a], face.move[a], step)
            face.gain[a] += step * (ridge * face.move[a] - face.gain[a])
        for group in range(2):
            shift(block, references[group], balance[group], step)
        if blocker < 0:
            return
        drop_from_face(face, blocker)


cdef inline void shift(Block* block, int64_t k, double move, double step) noexcept nogil:
    if reach_of(block, k, move) * (1 - 1e-14) <= step:
        block.alpha[k] = block.high[k] if move > 0 else block.low[k]
    else:
        block.alpha[k] += step * move
