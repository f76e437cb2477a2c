# Dual coordinate descent, one row at a time.

cdef void shuffle(int64_t* order, int64_t count, uint64_t* state) noexcept nogil:
    """Fisher-Yates, with Knuth's 64-bit linear congruential generator."""
    cdef uint64_t random = state[0]
    cdef int64_t i, j
    for i in range(count - 1, 0, -1):
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        j = <int64_t>(<int64_t>(random >> 12) * (0.5 ** 52) * (i + 1))
        order[i], order[j] = order[j], order[i]
    state[0] = random


cdef inline double coordinate_step(Descent* state, int64_t i, int64_t p,
                                   double score) noexcept nogil:
    """Maximise problem p's dual over row i's variable (Hsieh et al., 2008); return its move."""
    cdef Loss loss = state.loss
    cdef int64_t k = i * state.n_problems + p
    cdef double target = state.target[k], cost = state.cost[k], old = state.alpha[k]
    cdef double residual = target - score
    cdef double ridge = 0.5 / cost if loss.squared else 0
    cdef double limit = INFINITY if loss.squared else cost
    cdef double low = 0 if loss.one_sided & (target > 0) else -limit
    cdef double high = 0 if loss.one_sided & (target < 0) else limit
    cdef double gain = residual - ridge * old
    cdef double up = gain - (loss.epsilon if old >= 0 else -loss.epsilon)
    cdef double down = (loss.epsilon if old > 0 else -loss.epsilon) - gain
    cdef double violation = larger(up if old < high else -INFINITY,
                                   down if old > low else -INFINITY)
    cdef double excess = larger(
        residual * target if loss.one_sided else fabs(residual) - loss.epsilon, 0)
    cdef double paid = cost * excess * (excess if loss.squared else 1)
    state.total_loss[p] += counted(paid, state.cap[p])
    if violation <= 0:
        state.active[i] &= ~((violation < -state.shrink_at[p]) << p)
        return 0
    state.violation[p] = larger(state.violation[p], violation)
    state.gap[p] += paid + loss.epsilon * fabs(old) - old * (residual - 0.5 * ridge * old)
    if state.auditing:
        return 0
    cdef double step = 1 / (state.squared_norms[i] + ridge + 1e-290)
    cdef double new = old + gain * step
    new -= smaller(larger(new, -loss.epsilon * step), loss.epsilon * step)
    state.alpha[k] = smaller(larger(new, low), high)
    return state.alpha[k] - old


cdef int64_t sweep(const Rows* matrix, Descent* state, int64_t begin, int64_t end,
                   int64_t kept) noexcept nogil:
    """Visit order[begin:end], packing the rows still active from `kept` on; return their end."""
    cdef Rows rows = matrix[0]
    cdef int64_t d = rows.n_columns, stride = (d + GROUP) // GROUP * GROUP
    cdef double scores[GROUP]
    cdef double moves[GROUP]
    cdef double* w = state.weights
    cdef Row row
    cdef bint moved
    cdef double move
    cdef int64_t k, i, p, ahead
    for k in range(begin, end):
        if k + 6 < state.n_active:
            ahead = state.order[k + 6]
            if rows.columns != NULL:
                prefetch(rows.starts + ahead)
            prefetch(state.squared_norms + ahead)
            prefetch(state.target + ahead * state.n_problems)
            prefetch(state.cost + ahead * state.n_problems)
            prefetch(state.alpha + ahead * state.n_problems)
            prefetch_row(&rows, state.order[k + 2])
        i = state.order[k]
        row = row_of(&rows, i)
        if state.interleaved:
            group_dot(row, w, w + GROUP * d, rows.bias, scores)
            moved = False
            for p in range(GROUP):
                moves[p] = 0
                if state.active[i] >> p & 1:
                    moves[p] = coordinate_step(state, i, p, scores[p])
                moved |= moves[p] != 0
            if moved:
                group_add(row, moves, w)
                for p in range(GROUP):
                    w[GROUP * d + p] += rows.bias * moves[p]
        else:
            for p in range(state.n_problems):
                if state.active[i] >> p & 1:
                    w = state.weights + p * stride
                    move = coordinate_step(state, i, p, dot_one(&rows, i, w))
                    if move != 0:
                        add_one(&rows, i, move, w)
        state.order[kept] = i
        kept += state.active[i] != 0
    return kept
