# The losses of linear models, row by row, with their kinks smoothed for Newton's method.
#
# A row's pull is its dual variable over its cost: the residual beyond epsilon, over the
# width, clipped to the box. Squared losses are the case of width 1/2 and no upper limit.

cdef enum:
    CHUNK = 256                  # rows whose terms are computed in one loop and added in another


cdef inline double beyond(double residual, double epsilon) noexcept nogil:
    return residual - smaller(larger(residual, -epsilon), epsilon)


cdef inline double lowest_pull(Loss loss, double target) noexcept nogil:
    return 0 if loss.one_sided & (target > 0) else (-INFINITY if loss.squared else -1)


cdef inline double highest_pull(Loss loss, double target) noexcept nogil:
    return 0 if loss.one_sided & (target < 0) else (INFINITY if loss.squared else 1)


cdef inline double clipped(Loss loss, double target, double pull) noexcept nogil:
    return smaller(larger(pull, lowest_pull(loss, target)), highest_pull(loss, target))


cdef inline double in_band(Loss loss, double pull) noexcept nogil:
    """1 where the smoothed loss is curved, 0 where it is straight."""
    cdef double size = fabs(pull)
    return 1.0 if (size > 0) & (size < (INFINITY if loss.squared else 1)) else 0.0


cdef inline double loss_of(Loss loss, double target, double residual) noexcept nogil:
    cdef double excess = larger(
        (residual * target if loss.one_sided else fabs(residual)) - loss.epsilon, 0)
    return excess * (excess if loss.squared else 1)


cdef inline double row_gap(Loss loss, double target, double residual, double pull) noexcept nogil:
    """A row's share of the duality gap, over its cost; never negative."""
    return (loss_of(loss, target, residual) - pull * residual + loss.epsilon * fabs(pull)
            + (0.25 if loss.squared else 0) * pull * pull)


cdef inline double weighted_sum(const double* weights, const double* terms,
                                int64_t count) noexcept nogil:
    cdef dvec total = dsplat(0)
    cdef int64_t k = 0
    while k + DOUBLE_LANES <= count:
        total = total + (<const dvec*>(weights + k))[0] * (<const dvec*>(terms + k))[0]
        k += DOUBLE_LANES
    return lane_sum(total + first_doubles(weights + k, count - k)
                    * first_doubles(terms + k, count - k))


cdef inline void pulls_at(const Smoothed* rows, int64_t begin, int64_t count, double step,
                          double* pulls) noexcept nogil:
    cdef Loss loss = rows.loss
    cdef const double* target = rows.target + begin
    cdef double width = rows.width, sharpness = 1 / rows.width
    cdef int64_t k
    for k in range(count):
        pulls[k] = rows.residual[begin + k] - step * rows.change[begin + k]
    if rows.anchor != NULL:
        for k in range(count):
            pulls[k] += width * rows.anchor[begin + k]
    for k in range(count):
        pulls[k] = clipped(loss, target[k], beyond(pulls[k], loss.epsilon) * sharpness)


cdef void advance(const Smoothed* rows, int64_t begin, int64_t end, double step,
                  double* alpha_change, double* band_change, double* sums) noexcept nogil:
    """Take the step. Write what changed in each row's dual variable and in its cost within
    the band. Add to `sums` the true loss, the rows' share of the gap, and how many rows crossed
    the band's edge and lie within it."""
    cdef Loss loss = rows.loss
    cdef double pulls[CHUNK]
    cdef double losses[CHUNK]
    cdef double gaps[CHUNK]
    cdef const double* target
    cdef const double* cost
    cdef double* residual
    cdef double* old
    cdef int64_t k, count, n_changed = 0, n_in_band = 0
    while begin < end:
        count = min(<int64_t>CHUNK, end - begin)
        target, cost = rows.target + begin, rows.cost + begin
        residual, old = rows.residual + begin, rows.pull + begin
        pulls_at(rows, begin, count, step, pulls)
        for k in range(count):
            residual[k] -= step * rows.change[begin + k]
        for k in range(count):
            losses[k] = loss_of(loss, target[k], residual[k])
            gaps[k] = row_gap(loss, target[k], residual[k], pulls[k])
        for k in range(count):
            band_change[begin + k] = cost[k] * (in_band(loss, pulls[k]) - in_band(loss, old[k]))
        for k in range(count):
            alpha_change[begin + k] = cost[k] * (pulls[k] - old[k])
            old[k] = pulls[k]
        sums[0] += weighted_sum(cost, losses, count)
        sums[1] += weighted_sum(cost, gaps, count)
        for k in range(count):
            n_changed += band_change[begin + k] != 0
            n_in_band += in_band(loss, pulls[k]) != 0
        begin += CHUNK
    sums[2] += n_changed
    sums[3] += n_in_band


cdef void slope(const Smoothed* rows, int64_t begin, int64_t end, double step,
                double* sums) noexcept nogil:
    """Add the smoothed loss's first and second derivatives along the direction to `sums`."""
    cdef Loss loss = rows.loss
    cdef double first[CHUNK]
    cdef double second[CHUNK]
    cdef const double* change
    cdef int64_t k, count
    while begin < end:
        count = min(<int64_t>CHUNK, end - begin)
        change = rows.change + begin
        pulls_at(rows, begin, count, step, first)
        for k in range(count):
            second[k] = in_band(loss, first[k]) * change[k] * change[k]
            first[k] *= change[k]
        sums[0] -= weighted_sum(rows.cost + begin, first, count)
        sums[1] += weighted_sum(rows.cost + begin, second, count) / rows.width
        begin += CHUNK
