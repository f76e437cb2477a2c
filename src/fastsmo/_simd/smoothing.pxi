# The losses of linear models, a vector of rows at a time, with their kinks smoothed for
# Newton's method. Only the float64 build's are used.
#
# A row's multiplier u is its dual variable over its cost: the residual beyond epsilon, over the
# width, clipped to the box. Squared losses have no upper limit, and a width of 1/2 of their own.

cdef struct Shape:               # a Loss, spread over the lanes
    vec epsilon
    vec limit                    # of the multiplier's size
    vec sided                    # times the target: how far each end of the box moves toward 0
    bint one_sided
    bint squared


cdef inline Shape shape_of(Loss loss) noexcept nogil:
    cdef real limit = <real>(1e300 if loss.squared else 1)
    return Shape(splat(<real>loss.epsilon), splat(limit), splat(limit * loss.one_sided),
                 loss.one_sided, loss.squared)


cdef inline vec lanes_at(const double* values, int64_t k, int64_t end) noexcept nogil:
    """Past `end` the lanes are zeros, which cost nothing."""
    if k + LANES <= end:
        return (<const vec*>(values + k))[0]
    return <vec>first_doubles(values + k, end - k)


cdef inline void store_lanes(vec x, double* values, int64_t k, int64_t end) noexcept nogil:
    if k + LANES <= end:
        (<vec*>(values + k))[0] = x
    else:
        store_last(x, values + k, end - k)


cdef void store_last(vec x, double* values, int64_t count) noexcept nogil:
    memcpy(values, &x, count * sizeof(double))


cdef inline vec magnitude(vec x) noexcept nogil:
    return vmax(x, -x)


cdef inline vec multiplier_of(const Smoothed* rows, Shape shape, vec residual, vec target,
                              int64_t k, int64_t end) noexcept nogil:
    if rows.anchor != NULL:
        residual = residual + splat(<real>(rows.width - 0.5 * shape.squared)) * lanes_at(
            rows.anchor, k, end)
    cdef vec u = residual - vmin(vmax(residual, -shape.epsilon), shape.epsilon)
    cdef vec shift = shape.sided * target
    return vmin(vmax(u * splat(<real>(1 / rows.width)), vmax(shift, splat(0)) - shape.limit),
                vmin(shift, splat(0)) + shape.limit)


cdef inline vec in_band(Shape shape, vec u) noexcept nogil:
    """1 where the smoothed loss is curved, 0 where it is straight."""
    return where_positive(vmin(magnitude(u), shape.limit - magnitude(u)), splat(1))


cdef inline vec counted_lanes(vec loss, vec cap) noexcept nogil:
    cdef vec outlier = splat(<real>counted(INFINITY, 1)) * cap
    return loss - where_positive(loss - cap, loss) + where_positive(loss - cap, outlier)


cdef void advance(const Smoothed* problem, int64_t k, int64_t end, double step,
                  double* alpha_change, double* band_change, double* sums) noexcept nogil:
    """Take the step. Write what changed in each row's dual variable and in its cost within
    the band. Set `sums` to the true loss, the rows' share of the gap, and how many rows crossed
    the band's edge and lie within it."""
    cdef Smoothed rows = problem[0]
    cdef Shape shape = shape_of(rows.loss)
    cdef vec totals[4]
    cdef vec target, cost, residual, old, u, free, excess, loss, gap, band, crossing
    cdef int s
    for s in range(4):
        totals[s] = splat(0)
    while k < end:
        target, cost = lanes_at(rows.target, k, end), lanes_at(rows.cost, k, end)
        residual = lanes_at(rows.residual, k, end) - splat(<real>step) * lanes_at(
            rows.change, k, end)
        old = lanes_at(rows.multiplier, k, end)
        u = multiplier_of(&rows, shape, residual, target, k, end)
        band = in_band(shape, u)
        crossing = band - in_band(shape, old)
        store_lanes(residual, rows.residual, k, end)
        store_lanes(u, rows.multiplier, k, end)
        store_lanes(cost * (u - old), alpha_change, k, end)
        store_lanes(cost * crossing, band_change, k, end)

        # The terms of `gaps.pyx`.
        free = (target * vmin(residual * target, splat(0)) if shape.one_sided
                else vmin(vmax(residual, -shape.epsilon), shape.epsilon))
        excess = residual - free
        if shape.squared:
            loss, gap = excess * excess, (excess - splat(0.5) * u) * (excess - splat(0.5) * u)
        else:
            loss, gap = magnitude(excess), magnitude(excess) - u * excess
        totals[0] = totals[0] + counted_lanes(cost * loss, splat(<real>rows.cap))
        totals[1] = totals[1] + cost * (gap + (shape.epsilon * magnitude(u) - u * free))
        totals[2] = totals[2] + crossing * crossing
        totals[3] = totals[3] + band
        k += LANES
    for s in range(4):
        sums[s] = lane_sum(<dvec>totals[s])


cdef void slope(const Smoothed* problem, int64_t k, int64_t end, double step,
                double* multipliers, double* sums) noexcept nogil:
    """Set `sums` to the smoothed loss's first and second derivatives along the direction, and
    `multipliers`, if given, to the multipliers there."""
    cdef Smoothed rows = problem[0]
    cdef Shape shape = shape_of(rows.loss)
    cdef vec first = splat(0)
    cdef vec second = splat(0)
    cdef vec change, weighted, u
    while k < end:
        change = lanes_at(rows.change, k, end)
        weighted = change * lanes_at(rows.cost, k, end)
        u = multiplier_of(&rows, shape,
                          lanes_at(rows.residual, k, end) - splat(<real>step) * change,
                          lanes_at(rows.target, k, end), k, end)
        if multipliers != NULL:
            store_lanes(u, multipliers, k, end)
        first = first - weighted * u
        second = second + weighted * change * in_band(shape, u)
        k += LANES
    sums[0] = lane_sum(<dvec>first)
    sums[1] = lane_sum(<dvec>second) / rows.width
