# Dual coordinate descent: see `sweeps.pyx`. Each lane of a vector is one problem, and no lane's
# arithmetic depends on another's. Vectors may reach past a record's part; those lanes are masked.

cdef extern from "vector.h" nogil:
    vec chosen_lanes(int bits, vec x)
    int positive_lanes(vec x)
    int lowest_bit "__builtin_ctz"(unsigned int bits)


cdef void shuffle(int64_t* order, int64_t count, uint64_t* state) noexcept nogil:
    """Fisher-Yates, with Knuth's 64-bit linear congruential generator."""
    cdef uint64_t random = state[0]
    cdef int64_t i, j
    for i in range(count - 1, 0, -1):
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        j = <int64_t>(<int64_t>(random >> 12) * (0.5 ** 52) * (i + 1))
        order[i], order[j] = order[j], order[i]
    state[0] = random


# ---- rows against weights in the working precision; the float32 build takes only float32 rows ----

cdef inline real real_at(Row row, int64_t k) noexcept nogil:
    return (<const float*>row.values)[row.begin + k] if SINGLE else <real>value_at(row, k)


cdef inline vec reals_at(Row row, int64_t k) noexcept nogil:
    if SINGLE:
        return (<const vec*>(<const float*>row.values + row.begin + k))[0]
    return <vec>values_at(row, k)


cdef inline double total_of(vec x) noexcept nogil:
    if SINGLE:
        return lane_sum(widen(<float*>&x) + widen(<float*>&x + DOUBLE_LANES))
    return lane_sum(<dvec>x)


cdef inline vec last_reals(Row row) noexcept nogil:
    """The dense row's last vector, without the values that whole vectors have covered."""
    return chosen_lanes(-(1 << (LANES - row.count % LANES)), reals_at(row, row.count - LANES))


cdef inline real real_dot(Row row, const real* w) noexcept nogil:
    cdef vec sums[4]
    cdef real parts[4]
    cdef int64_t k = 0
    cdef int v
    for v in range(4):
        sums[v], parts[v] = splat(0), 0
    if row.columns != NULL or row.count < LANES:
        while k + 4 <= row.count:
            for v in range(4):
                parts[v] += real_at(row, k + v) * w[column_at(row, k + v)]
            k += 4
        for k in range(k, row.count):
            parts[0] += real_at(row, k) * w[column_at(row, k)]
        return (parts[0] + parts[1]) + (parts[2] + parts[3])
    while k + WIDTH <= row.count:
        for v in range(4):
            sums[v] = sums[v] + reals_at(row, k + v * LANES) * (<const vec*>(w + k))[v]
        k += WIDTH
    while k + LANES <= row.count:
        sums[0] = sums[0] + reals_at(row, k) * (<const vec*>(w + k))[0]
        k += LANES
    if k < row.count:
        sums[1] = sums[1] + last_reals(row) * (<const vec*>(w + row.count - LANES))[0]
    return <real>total_of((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void real_add(Row row, real factor, real* w) noexcept nogil:
    cdef int64_t k
    if row.columns != NULL or row.count < LANES:
        for k in range(row.count):
            w[column_at(row, k)] += factor * real_at(row, k)
        return
    for k in range(row.count // LANES):
        (<vec*>w)[k] = (<vec*>w)[k] + splat(factor) * reals_at(row, k * LANES)
    if row.count % LANES:
        w += row.count - LANES
        (<vec*>w)[0] = (<vec*>w)[0] + splat(factor) * last_reals(row)


cdef inline void lanes_dot(Row row, const vec* w, int n_vectors, vec* out) noexcept nogil:
    """A sparse row against interleaved weights."""
    cdef vec sums[4][4]
    cdef int64_t k = 0
    cdef int r, v
    for r in range(4):
        for v in range(n_vectors):
            sums[r][v] = splat(0)
    while k + 4 <= row.count:
        for r in range(4):
            for v in range(n_vectors):
                sums[r][v] = sums[r][v] + splat(real_at(row, k + r)) * w[
                    n_vectors * stored_column(row, k + r) + v]
        k += 4
    for k in range(k, row.count):
        for v in range(n_vectors):
            sums[0][v] = sums[0][v] + splat(real_at(row, k)) * w[
                n_vectors * stored_column(row, k) + v]
    for v in range(n_vectors):
        out[v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v])


cdef inline void lanes_add(Row row, const vec* factors, int n_vectors, vec* w) noexcept nogil:
    cdef vec held[4]
    cdef vec x
    cdef vec* line
    cdef int64_t k
    cdef int v
    for v in range(n_vectors):
        held[v] = factors[v]
    for k in range(row.count):
        line, x = w + n_vectors * stored_column(row, k), splat(real_at(row, k))
        for v in range(n_vectors):
            line[v] = line[v] + x * held[v]


# ---- a sweep ----

cdef struct SweepLanes:               # a vector of problems, while a sweep runs
    vec intercept, step, shrink_at, cap, momentum
    vec sums[N_SUMS]


cdef inline int coordinate_step(Loss loss, SweepLanes* lanes, real* record, int64_t k, real norm,
                                int bits, vec score, vec* moves) noexcept nogil:
    """Maximise the chosen lanes' duals over one row's variable. Return the lanes to shrink."""
    cdef vec target = (<vec*>record)[0], cost = (<vec*>(record + k))[0]
    cdef vec old = (<vec*>(record + 2 * k))[0], previous = (<vec*>(record + 3 * k))[0]
    cdef vec zero = splat(0), epsilon = splat(<real>loss.epsilon)
    cdef vec residual = target - (score + lanes.intercept)
    cdef vec ridge = splat(0.5) / cost if loss.squared else zero
    cdef vec limit = splat(INFINITY) if loss.squared else cost
    cdef vec low = -(where_positive(-target, limit) if loss.one_sided else limit)
    cdef vec high = where_positive(target, limit) if loss.one_sided else limit
    cdef vec curvature = splat(norm + <real>(1e-30 if SINGLE else 1e-290)) + lanes.step + ridge
    cdef vec inverse = splat(1) / curvature, slope = residual - ridge * old
    cdef vec new = old + slope * inverse
    new = new - vmin(vmax(new, -epsilon * inverse), epsilon * inverse)
    new = vmin(vmax(new, low), high)
    cdef vec move = chosen_lanes(bits, new - old)
    moves[0] = move
    (<vec*>(record + 2 * k))[0] = chosen_lanes(bits, new) + chosen_lanes(~bits, old)
    lanes.intercept = lanes.intercept + lanes.step * move

    # The terms of `gaps.pyx`, as they were before the step.
    cdef vec held = vmin(vmax(old, low), high)
    cdef vec free = (target * vmin(residual * target, zero) if loss.one_sided
                     else vmin(vmax(residual, -epsilon), epsilon))
    cdef vec excess = residual - free, off = excess - ridge * held
    cdef vec paid = cost * (excess * excess if loss.squared else magnitude(excess))
    cdef vec gap = cost * off * off if loss.squared else (
        cost - where_positive(excess, held) + where_positive(-excess, held)) * magnitude(excess)
    cdef vec terms[N_SUMS]
    terms[GAP] = gap + (epsilon * magnitude(held) - held * free)
    terms[LOSS] = counted_lanes(paid, lanes.cap)
    terms[GAIN] = move * (slope - splat(0.5) * curvature * move) - epsilon * (
        magnitude(new) - magnitude(old))
    terms[MOVED] = move
    terms[RESPONSE] = where_positive(vmin(magnitude(new), limit - magnitude(new)), inverse)
    terms[VISITS] = splat(1)
    cdef int s
    for s in range(VIOLATION):
        lanes.sums[s] = lanes.sums[s] + chosen_lanes(bits, terms[s])
    lanes.sums[VIOLATION] = vmax(lanes.sums[VIOLATION],
                                 chosen_lanes(bits, magnitude(move) * curvature))
    # A variable that stays put is at 0 or at its bound, and this is how hard it is held there.
    cdef vec pressure = magnitude(excess) + (
        magnitude(free) if loss.one_sided else epsilon - magnitude(free))
    cdef vec motion = magnitude(move) + where_positive(lanes.momentum, magnitude(old - previous))
    return bits & positive_lanes(pressure - lanes.shrink_at) & ~positive_lanes(
        motion + terms[RESPONSE])


cdef inline void sweep_lanes(const Rows* matrix, Descent* state, SweepLanes* lanes,
                             const int64_t* ids, int64_t count, int64_t n_ahead,
                             int n_lines) noexcept nogil:
    """`n_lines` is the number of vectors in a line of interleaved weights, or 0."""
    cdef Rows rows = matrix[0]
    cdef Loss loss = state.loss
    cdef int64_t k = state.n_problems, size = 4 * k + 1, place, i, p
    cdef int v, bits, left, moved, n_vectors = n_lines if n_lines else (k + LANES - 1) // LANES
    cdef real* weights = <real*>state.weights
    cdef real* record
    cdef vec scores[4]
    cdef vec moves[4]
    cdef Row row
    if SINGLE:
        rows.single = True
    for v in range(4):
        scores[v] = splat(0)
    for place in range(count):
        if place + 6 < n_ahead:
            if rows.columns != NULL:
                prefetch(rows.starts + ids[place + 6])
            for p in range(0, size * sizeof(real) + 63, 64):
                prefetch(<char*>(<real*>state.records + ids[place + 6] * size) + p)
            prefetch_row(&rows, ids[place + 2])
        i = ids[place]
        row, record = row_of(&rows, i), <real*>state.records + i * size
        bits = left = state.active[i] & state.busy
        if n_lines:
            lanes_dot(row, <vec*>weights, n_lines, scores)
        elif k == 1:
            scores[0] = splat(real_dot(row, weights))
        else:
            while left:
                p, left = lowest_bit(left), left & (left - 1)
                (<real*>scores)[p] = real_dot(row, weights + p * state.stride)
        moved = 0
        for v in range(n_vectors):
            moves[v], left = splat(0), bits >> v * LANES & ((1 << LANES) - 1)
            if left:
                state.active[i] &= ~(coordinate_step(
                    loss, lanes + v, record + v * LANES, k, record[4 * k], left, scores[v],
                    moves + v) << v * LANES)
                moved |= positive_lanes(magnitude(moves[v])) << v * LANES
        if n_lines and moved:
            lanes_add(row, moves, n_lines, <vec*>weights)
        while moved and not n_lines:
            p, moved = lowest_bit(moved), moved & (moved - 1)
            real_add(row, (<real*>moves)[p], weights + p * state.stride)


cdef void sweep(const Rows* rows, Descent* state, const int64_t* ids, int64_t count,
                int64_t n_ahead) noexcept nogil:
    """Visit `count` rows, out of the `n_ahead` that are listed. Add to each problem's sums."""
    cdef SweepLanes lanes[4]
    cdef SweepLanes* own
    cdef Lane* lane
    cdef int64_t p, s
    memset(lanes, 0, sizeof(lanes))
    for p in range(state.n_problems):
        lane = state.lanes + p
        own = lanes + p // LANES
        (<real*>&own.intercept)[p % LANES] = <real>lane.intercept
        (<real*>&own.step)[p % LANES] = <real>lane.step
        (<real*>&own.shrink_at)[p % LANES] = <real>lane.shrink_at
        (<real*>&own.cap)[p % LANES] = <real>lane.cap
        (<real*>&own.momentum)[p % LANES] = lane.has_momentum
    if not state.interleaved:
        sweep_lanes(rows, state, lanes, ids, count, n_ahead, 0)
    elif state.stride == LANES:
        sweep_lanes(rows, state, lanes, ids, count, n_ahead, 1)
    elif state.stride == 2 * LANES:
        sweep_lanes(rows, state, lanes, ids, count, n_ahead, 2)
    else:
        sweep_lanes(rows, state, lanes, ids, count, n_ahead, 4)
    cdef double found
    for p in range(state.n_problems):
        lane = state.lanes + p
        lane.intercept = (<real*>&lanes[p // LANES].intercept)[p % LANES]
        for s in range(N_SUMS):
            found = (<real*>&lanes[p // LANES].sums[s])[p % LANES]
            lane.sums[s] = larger(lane.sums[s], found) if s == VIOLATION else lane.sums[s] + found


# ---- extrapolation ----

cdef inline vec drift(real* now, real* before, const real* costs, const int64_t* ids,
                      int64_t count, int64_t size, int bits, const vec* step) noexcept nogil:
    """Over `count` vectors that lie `size` apart, or those listed: sum (now - before)^2, times
    the ridge if there are costs; or, given a step, go on by that much of the difference."""
    cdef vec total = splat(0), x, old, change
    cdef int64_t place, at
    for place in range(count):
        at = (place if ids == NULL else ids[place]) * size
        x, old = (<vec*>(now + at))[0], (<vec*>(before + at))[0] if before else splat(0)
        change = chosen_lanes(bits, x - old)
        if step != NULL:
            (<vec*>(now + at))[0] = x + step[0] * change
            old = (<vec*>(before + at))[0]  # with few problems, the two vectors overlap
            (<vec*>(before + at))[0] = chosen_lanes(bits, x) + chosen_lanes(~bits, old)
        elif costs == NULL:
            total = total + change * change
        else:
            total = total + where_positive(magnitude(change), splat(0.5) * change * change / (
                <const vec*>(costs + at))[0])
    return total


cdef void extrapolate(const Rows* rows, Descent* state, const int64_t* ids, int64_t count,
                      int bits, const double* steps, double* squares) noexcept nogil:
    """For the chosen problems, let q be the change in alpha since it was last extrapolated, which
    is confined to the listed rows. Without steps, set `squares` to |X^T q|^2 + sum ridge q^2.
    With them, add step * q to alpha, and keep the weights in step."""
    cdef int64_t k = state.n_problems, v, first, p
    cdef real* w = <real*>state.weights
    cdef real* before = <real*>state.previous
    cdef real* records = <real*>state.records
    cdef vec step = splat(0), own, total
    cdef int part
    for v in range((k + LANES - 1) // LANES):
        first = v * LANES
        part, total = bits >> first & ((1 << LANES) - 1), splat(0)
        if not part:
            continue
        for p in range(min(<int64_t>LANES, k - first) if steps else 0):
            (<real*>&step)[p] = <real>steps[first + p]
        if steps or state.loss.squared:
            total = drift(records + 2 * k + first, records + 3 * k + first, records + k + first,
                          ids, count, 4 * k + 1, part, &step if steps else NULL)
        if state.interleaved:
            total = total + drift(w + first, before + first if before else NULL, NULL, NULL,
                                  rows.n_columns, state.stride, part, &step if steps else NULL)
        for p in range(first, min(first + LANES, k)):
            squares[p] = (<real*>&total)[p - first]
            if bits >> p & 1 and not state.interleaved:
                own = splat((<real*>&step)[p - first])
                squares[p] += total_of(drift(
                    w + p * state.stride, before + p * state.stride if before else NULL, NULL, NULL,
                    state.stride // LANES, LANES, -1, &own if steps else NULL))
