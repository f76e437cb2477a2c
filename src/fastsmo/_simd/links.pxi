# From products to kernel values, for `count` sources against one panel; and a single kernel value
# in extended precision, straight from its definition.

cdef inline long double exact_power(long double base, int64_t degree) noexcept nogil:
    cdef long double power = 1
    while degree:
        power, degree = power * base if degree & 1 else power, degree >> 1
        base = base * base if degree else base
    return power


cdef long double exact_value(const Kernel* kernel, const Rows* left, int64_t a, const Rows* right,
                             int64_t b, double* sensitivity) noexcept nogil:
    """The error is under (columns + 10) roundings of `sensitivity`. Distances are summed from
    differences, which cannot cancel."""
    cdef Row first = row_of(left, a), second = row_of(right, b)
    cdef long double x, z, term, total = 0, size = 0, xx = 0, zz = 0
    cdef int64_t i = 0, j = 0, column
    while i < first.count or j < second.count:
        if j == second.count or (i < first.count and column_at(first, i) < column_at(second, j)):
            column = column_at(first, i)
        else:
            column = column_at(second, j)
        x = z = 0
        if i < first.count and column_at(first, i) == column:
            x, i = value_at(first, i), i + 1
        if j < second.count and column_at(second, j) == column:
            z, j = value_at(second, j), j + 1
        if kernel.link != EXPONENTIAL:
            if kernel.center != NULL:
                x, z = x - kernel.center[column], z - kernel.center[column]
            term = x * z if kernel.product == DOT else min(x, z)
            xx, zz = xx + x * x, zz + z * z
        elif kernel.product == HARMONIC:
            term = (x - z) * (x - z) / (x + z) if x + z > 0 else 0
        else:
            term = (x - z) * (x - z) if kernel.product == DOT else fabsl(x - z)
        total, size = total + term, size + fabsl(term)

    sensitivity[0] = <double>size if kernel.link == IDENTITY else 6
    if kernel.link == IDENTITY:
        return total
    if kernel.link == COSINE:
        return total / (sqrtl(xx) * sqrtl(zz)) if total != 0 else 0
    if kernel.link == TANIMOTO:
        return total / (xx + zz - total) if xx + zz > 0 else 1
    total, size = kernel.gamma * total, kernel.gamma * size
    if kernel.link == EXPONENTIAL:
        term = expl(-total)
        sensitivity[0] = <double>(term * (1 + total))
        return term
    total, size = total + kernel.coef0, size + fabs(kernel.coef0)
    if kernel.link == POWER:
        sensitivity[0] = <double>(2 * kernel.degree * exact_power(size, kernel.degree))
        return exact_power(total, kernel.degree)
    sensitivity[0] = 1 if fabsl(total) > 50 + 1e-6 * size else <double>(1 + size)  # tanh is flat
    return tanhl(total)


cdef void far_exponentials(const Kernel* kernel, const Sources* sources, int64_t source,
                           const Panel* panel, real* values) noexcept nogil:
    """Rows that are close to each other but far from the center go by their differences."""
    cdef real exponents[WIDTH]
    cdef int64_t lane, row = sources.ids[source]
    cdef double norms, unused
    for lane in range(WIDTH):
        norms = (<const real*>panel.values)[lane] + sources.side.norms[row]
        exponents[lane] = <real>smaller(values[lane] - norms, 1)
    powers_of_two(<vec*>exponents, <vec*>values)
    for lane in range(panel.count):
        norms = (<const real*>panel.values)[lane] + sources.side.norms[row]
        if norms > FAR and not exponents[lane] < -100 - 1e-10 * norms:
            values[lane] = <real>exact_value(kernel, &sources.side.rows, row, &panel.side.rows,
                                             panel.ids[lane], &unused)


cdef inline void exponential(const Kernel* kernel, const Sources* sources, int64_t first,
                             int64_t count, const Panel* panel, vec* values) noexcept nogil:
    cdef const double* norms = sources.side.norms
    cdef const int64_t* ids = sources.ids + first
    cdef vec targets[4]
    cdef vec exponents[4]
    cdef vec source
    cdef double farthest
    cdef int64_t s
    cdef int v
    for v in range(4):
        targets[v] = (<const vec*>panel.values)[v]
    farthest = largest_lane(vmax(vmax(targets[0], targets[1]), vmax(targets[2], targets[3])))
    for s in range(count):
        if not SINGLE and farthest + norms[ids[s]] > FAR:
            far_exponentials(kernel, sources, first + s, panel, <real*>(values + 4 * s))
        else:
            source = splat(<real>norms[ids[s]])
            for v in range(4):
                exponents[v] = values[4 * s + v] - (targets[v] + source)
            powers_of_two(exponents, values + 4 * s)


cdef inline void integer_power(const Kernel* kernel, int64_t count, vec* values) noexcept nogil:
    cdef vec base[4]
    cdef vec power[4]
    cdef vec coef0 = splat(<real>kernel.coef0)
    cdef int64_t s, bit, degree = kernel.degree, top = 1
    cdef int v
    while 2 * top <= degree:
        top *= 2
    for s in range(count):
        for v in range(4):
            base[v] = values[4 * s + v] + coef0
            power[v] = base[v]
        bit = top >> 1
        while bit:
            for v in range(4):
                power[v] = power[v] * power[v]
            if degree & bit:
                for v in range(4):
                    power[v] = power[v] * base[v]
            bit >>= 1
        for v in range(4):
            values[4 * s + v] = power[v]
    if degree == 0:
        for s in range(4 * count):
            values[s] = splat(1)


cdef inline void hyperbolic(const Kernel* kernel, int64_t count, vec* values) noexcept nogil:
    cdef vec coef0 = splat(<real>kernel.coef0)
    cdef vec decay[4]
    cdef int64_t s
    cdef int v
    for s in range(count):
        # tanh(u) = (1 - e) / (1 + e) with e = exp(-2 u); it is -1 to the last bit below -20.
        for v in range(4):
            decay[v] = vmax(values[4 * s + v] + coef0, splat(-20)) * splat(-2.8853900817779268)
        powers_of_two(decay, decay)
        for v in range(4):
            values[4 * s + v] = (splat(1) - decay[v]) / (splat(1) + decay[v])


cdef inline void normalise(const Kernel* kernel, const Sources* sources, int64_t first,
                           int64_t count, const Panel* panel, vec* values) noexcept nogil:
    cdef vec tiny = splat(<real>(1e-35 if SINGLE else 1e-305))  # makes 0 / 0 a 1
    cdef vec source, target, p
    cdef int64_t s
    cdef int v
    for s in range(count):
        source = splat(<real>sources.side.norms[sources.ids[first + s]])
        for v in range(4):
            target, p = (<const vec*>panel.values)[v], values[4 * s + v]
            if kernel.link == COSINE:
                values[4 * s + v] = p * (source * target)
            else:
                values[4 * s + v] = (p + tiny) / ((source + target) - p + tiny)


cdef inline void apply_link(const Kernel* kernel, const Sources* sources, int64_t first,
                            int64_t count, const Panel* panel, vec* values) noexcept nogil:
    if kernel.link == EXPONENTIAL:
        exponential(kernel, sources, first, count, panel, values)
    elif kernel.link == POWER:
        integer_power(kernel, count, values)
    elif kernel.link == TANH:
        hyperbolic(kernel, count, values)
    elif kernel.link != IDENTITY:
        normalise(kernel, sources, first, count, panel, values)
