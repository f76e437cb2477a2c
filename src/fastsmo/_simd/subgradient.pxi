# Stochastic subgradient steps on the hinge loss, one row at a time.

cdef inline void fold_scale(Stream* state, int64_t size) noexcept nogil:
    """Multiply the pending factors into the arrays before they cost digits."""
    cdef int64_t k
    for k in range(size):
        if state.sums != NULL:
            state.sums[k] += state.sum_scale * state.weights[k]
        state.weights[k] *= state.scale
    state.scale = 1
    state.sum_scale = 0


cdef inline void stream_add(Row row, const double* moves, double factor, bint interleaved,
                            double* w) noexcept nogil:
    cdef double scaled[GROUP]
    cdef int p
    if interleaved:
        for p in range(GROUP):
            scaled[p] = factor * moves[p]
        group_add(row, scaled, w)
    else:
        row_add(row, factor * moves[0], w)


cdef void stream(const Rows* matrix, Stream* state, const int64_t* order,
                 int64_t count) noexcept nogil:
    """One subgradient step per listed row. Decay and averaging act on two scalars, so that a
    step costs only the row's non-zeros (Xu, 2011). Step t weighs t ** 3 in the average."""
    cdef Rows rows = matrix[0]
    cdef bint moved, interleaved = state.n_problems > 1
    cdef double scores[GROUP]
    cdef double moves[GROUP]
    cdef double rate, sign, slack, weight
    cdef Row row
    cdef int64_t k, i, p
    memset(moves, 0, sizeof(moves))
    for k in range(count):
        if k + 12 < count:
            prefetch(state.labels + order[k + 12])
            prefetch(state.cost + order[k + 12])
            if state.squared_norms != NULL:
                prefetch(state.squared_norms + order[k + 12])
            if state.duals != NULL:
                prefetch(state.duals + order[k + 12] * state.n_problems)
            if rows.columns != NULL:
                prefetch(rows.starts + order[k + 12])
            prefetch_row(&rows, order[k + 6])
        i = order[k]
        row = row_of(&rows, i)
        if interleaved:
            group_dot(row, state.weights, state.intercepts, 0, scores)
        else:
            scores[0] = row_dot(row, state.weights)
        rate = state.rate / (1 + state.decay * state.steps)
        state.steps += 1
        moved, weight = False, state.steps * state.steps * state.steps
        for p in range(state.n_problems):
            sign = 2 * (state.labels[i] == state.positive[p]) - 1
            moves[p] = 0
            slack = 1 - sign * (state.scale * scores[p] + state.intercepts[p])
            if slack > 0:
                moves[p], moved = rate * state.cost[i], True
                if state.squared_norms != NULL:
                    moves[p] = smaller(moves[p],
                                       slack / (state.squared_norms[i] + state.intercept_rate))
                if state.duals != NULL:
                    state.duals[i * state.n_problems + p] += <float>(
                        state.dual_weight * moves[p] / rate)
                moves[p] *= sign
            state.intercepts[p] += state.intercept_rate * moves[p]
            state.intercept_sums[p] += weight * state.intercepts[p]
        state.scale *= 1 - rate * state.alpha
        if fabs(state.scale) < state.least_scale:
            fold_scale(state, rows.n_columns * (GROUP if interleaved else 1))
        if moved:
            stream_add(row, moves, 1 / state.scale, interleaved, state.weights)
            if state.sums != NULL:
                stream_add(row, moves, -state.sum_scale / state.scale, interleaved, state.sums)
        state.sum_scale += weight * state.scale
