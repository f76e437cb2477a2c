# SMO inside one working set, and the scans that choose the set.

cdef struct Lanes:               # a working set's state in working precision
    real gain[MAX_BLOCK]
    real rise[MAX_BLOCK]         # 0 where the variable may rise, hugely negative elsewhere
    real fall[MAX_BLOCK]
    real diagonal[MAX_BLOCK]
    word tags[MAX_BLOCK]
    char slack[64]               # lets the whole be moved onto a cache line


cdef inline real barred() noexcept nogil:
    # Finite, because a tag would turn an infinity into a NaN.
    return <real>(-1e30 if SINGLE else -1e300)


cdef inline void set_freedom(Lanes* lanes, const Block* block, int64_t k) noexcept nogil:
    lanes.rise[k] = 0 if block.alpha[k] < block.high[k] else barred()
    lanes.fall[k] = 0 if block.alpha[k] > block.low[k] else barred()


cdef inline double move_and_scan(Lanes* lanes, int64_t begin, int64_t end, const real* risen,
                                 const real* fallen, real step, int64_t* best) noexcept nogil:
    """Apply the last step to one group's gains; return its gap and its best riser."""
    cdef vec gain
    cdef vec up[2]
    cdef vec down[2]
    cdef int64_t k
    cdef int v
    for v in range(2):
        up[v] = splat(barred())
        down[v] = splat(barred())
    while begin < end:
        for v in range(2):
            k = begin + v * LANES
            gain = (<vec*>(lanes.gain + k))[0] - splat(step) * (
                (<const vec*>(risen + k))[0] - (<const vec*>(fallen + k))[0])
            (<vec*>(lanes.gain + k))[0] = gain
            up[v] = vmax(tagged(gain + (<vec*>(lanes.rise + k))[0], lanes.tags + k), up[v])
            down[v] = vmax((<vec*>(lanes.fall + k))[0] - gain, down[v])
        begin += 2 * LANES
    best[0] = tag_of(largest_lane(vmax(up[0], up[1])))
    if best[0] >= end:
        return -INFINITY
    return (<double>lanes.gain[best[0]] + lanes.rise[best[0]]
            + largest_lane(vmax(down[0], down[1])))


cdef inline int64_t best_partner(const Lanes* lanes, int64_t begin, int64_t end, int64_t i,
                                 const real* row, real flattest) noexcept nogil:
    """Second-order selection (Fan, Chen and Lin, 2005): the largest gain of a free step."""
    cdef vec slope, curvature
    cdef vec best = splat(0)
    cdef int64_t j, k = begin
    while k < end:
        slope = vmax(splat(lanes.gain[i]) - (<const vec*>(lanes.gain + k))[0]
                     + (<const vec*>(lanes.fall + k))[0], splat(0))
        curvature = (splat(lanes.diagonal[i]) + (<const vec*>(lanes.diagonal + k))[0]
                     - splat(2) * (<const vec*>(row + k))[0])
        best = vmax(tagged(slope * slope / vmax(curvature, splat(flattest)), lanes.tags + k), best)
        k += LANES
    j = tag_of(largest_lane(best))
    if begin <= j < end and lanes.fall[j] == 0 and lanes.gain[j] < lanes.gain[i]:
        return j
    # The scores left the floating-point range: take the steepest partner instead.
    j = i
    for k in range(begin, end):
        if lanes.fall[k] == 0 and lanes.gain[k] < lanes.gain[j]:
            j = k
    return j


cdef int64_t newton_step(Block* block, Lanes* lanes, double flattest,
                         int64_t spent) noexcept nogil:
    """Take a Newton step if the `spent` pair steps since the last have paid for it; return how
    many to wait for, negated if the step was taken."""
    cdef Face face
    cdef int64_t a, k, v, size = block.ends[1], count = find_face(block, &face)
    cdef int64_t worth = 20 + count * count * (count + 200) // (12 * (150 + size))
    if not 1 < count <= MAX_FREE or spent < worth:
        return worth if count <= MAX_FREE else spent + size
    cdef double ridge = 10 * flattest * sqrt(count)
    cdef const real* row
    cdef real move
    face.factor = block.space
    if not factor_face(block, &face, ridge):
        return 4 * spent
    for a in range(count):
        face.gain[a] = <double>lanes.gain[face.members[a]] - lanes.gain[face.partners[a]]
    memcpy(block.gain, block.alpha, size * sizeof(double))
    step_on_face(block, &face, ridge)
    for k in range(size):
        if block.alpha[k] != block.gain[k]:
            row, move = <const real*>block.tile + k * block.stride, block.alpha[k] - block.gain[k]
            for v in range(size):
                lanes.gain[v] -= move * row[v]
            set_freedom(lanes, block, k)
    return -worth


cdef int64_t pair_steps(Block* block, double goal, int64_t max_steps) noexcept nogil:
    """Move pairs of `alpha` until the set's gap is under `goal`; return how many moved."""
    cdef Lanes space
    cdef Lanes* lanes = <Lanes*>(<char*>&space + (-<size_t>&space & 63))
    cdef const real* tile = <const real*>block.tile
    cdef const real* row_i = tile
    cdef const real* row_j = tile
    cdef double* alpha = block.alpha
    cdef double epsilon = 1.2e-7 if SINGLE else 2.3e-16
    cdef double flattest = 1e-30 if SINGLE else 1e-290
    cdef double gap, other_gap, curvature, room_i, room_j, old_i, old_j, step = 0
    cdef int64_t i, j, k, other, begin, end, steps = 0

    for k in range(block.ends[1]):
        lanes.tags[k] = <word>k
        lanes.gain[k] = <real>block.gain[k]
        lanes.diagonal[k] = tile[k * block.stride + k] if block.low[k] < block.high[k] else 0
        flattest = larger(flattest, epsilon * fabs(lanes.diagonal[k]))
        set_freedom(lanes, block, k)

    cdef int64_t wait = block.ends[1], last = 0
    while True:
        if steps - last >= wait:
            move_and_scan(lanes, 0, block.ends[1], row_i, row_j, <real>step, &i)
            step, wait = 0, newton_step(block, lanes, flattest, steps - last)
            if wait < 0:
                wait, last = -wait, steps
        begin, end = 0, block.ends[0]
        gap = move_and_scan(lanes, begin, end, row_i, row_j, <real>step, &i)
        if block.ends[1] > end:
            other_gap = move_and_scan(lanes, end, block.ends[1], row_i, row_j, <real>step, &other)
            if other_gap > gap:
                gap, i, begin, end = other_gap, other, end, block.ends[1]
        if not gap >= goal or steps >= max_steps:
            break
        row_i = tile + i * block.stride
        j = best_partner(lanes, begin, end, i, row_i, <real>flattest)
        row_j = tile + j * block.stride

        curvature = <double>lanes.diagonal[i] + lanes.diagonal[j]
        curvature = larger(curvature - 2.0 * row_i[j], epsilon * fabs(curvature) + 1e-300)
        old_i, old_j = alpha[i], alpha[j]
        room_i, room_j = block.high[i] - old_i, old_j - block.low[j]
        step = smaller((<double>lanes.gain[i] - lanes.gain[j]) / curvature,
                       smaller(room_i, room_j))
        # Land on a bound exactly, rather than a rounding error short of it.
        alpha[i] = block.high[i] if step >= room_i * (1 - 1e-14) else old_i + step
        alpha[j] = block.low[j] if step >= room_j * (1 - 1e-14) else old_j - step
        if alpha[i] == old_i and alpha[j] == old_j:
            break
        set_freedom(lanes, block, i)
        set_freedom(lanes, block, j)
        steps += 1
    return steps


cdef void bucket_maxima(const double* scores, const double* offsets, double sign, int64_t count,
                        int64_t n_buckets, double* best, int64_t* where) noexcept nogil:
    """Deal offsets + sign * scores round the buckets, and keep each one's largest."""
    cdef int64_t b, place, begin = 0
    cdef double value, old
    for b in range(n_buckets):
        best[b] = -INFINITY
        where[b] = 0
    while begin < count:
        for b in range(min(n_buckets, count - begin)):
            value = offsets[begin + b] + sign * scores[begin + b]
            old, place = best[b], where[b]
            where[b] = begin + b if value > old else place
            best[b] = value if value > old else old
        begin += n_buckets


cdef void mark_above(const double* scores, const double* offsets, double sign, int64_t count,
                     double threshold, uint8_t* marks) noexcept nogil:
    cdef int64_t k
    for k in range(count):
        marks[k] |= offsets[k] + sign * scores[k] >= threshold
