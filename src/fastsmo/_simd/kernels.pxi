# Kernel values for a panel of targets against a list of sources, a batch at a time:
# their products, then the kernel's link, then the sink, all inside L1.
#
# A value depends on its two rows alone: each has its own lane, and its terms are added in column
# order. That is what makes results independent of batches, threads and the cache.

cdef enum:
    BATCH = 30                   # even, and a multiple of every TILE_ROWS


cdef inline void dense_products(Product product, const Sources* sources, int64_t first,
                                int64_t count, const real* lines, vec* out) noexcept nogil:
    cdef const real* rows[TILE_ROWS]
    cdef int64_t r, s, length, begin = 0, depth = sources.side.rows.n_columns
    while begin < depth:
        s, length = 0, min(<int64_t>DEPTH, depth - begin)
        while s < count:
            for r in range(TILE_ROWS):
                rows[r] = (<const real*>sources.values + (first + min(s + r, count - 1)) * depth
                           + begin)
            if s == count - 1:
                product_tile(product, rows, 1, 1, lines + begin * WIDTH, WIDTH, length, 4,
                             begin > 0, out + 4 * s)
            else:
                product_tile(product, rows, TILE_ROWS, 1, lines + begin * WIDTH, WIDTH, length, 4,
                             begin > 0, out + 4 * s)
            s += TILE_ROWS
        begin += DEPTH


cdef inline void add_term(Product product, const Sources* sources, int64_t k, const real* lines,
                          const int32_t* slots, vec* total) noexcept nogil:
    cdef int64_t slot = sources.columns[k] if slots == NULL else slots[sources.columns[k]]
    cdef const vec* line = <const vec*>lines + 4 * slot
    cdef vec x = splat((<const real*>sources.values)[k])
    cdef int v
    for v in range(4):
        total[v] = with_term(product, total[v], x, line[v])


cdef inline void sparse_products(Product product, const Sources* listed, int64_t first,
                                 int64_t count, const real* lines, const int32_t* slots,
                                 vec* out) noexcept nogil:
    """Two sources at a time, since each one's sums are a chain that the other can overlap."""
    cdef Sources sources = listed[0]
    cdef const int64_t* starts = sources.starts + first
    cdef vec total[8]
    cdef int64_t k, begin, middle, end, shared, s = 0
    cdef int v
    while s < count:
        begin, middle, end = starts[s], starts[s + 1], starts[min(s + 2, count)]
        shared = min(middle - begin, end - middle)
        for v in range(8):
            total[v] = splat(0)
        for k in range(shared):
            add_term(product, &sources, begin + k, lines, slots, total)
            add_term(product, &sources, middle + k, lines, slots, total + 4)
        for k in range(begin + shared, middle):
            add_term(product, &sources, k, lines, slots, total)
        for k in range(middle + shared, end):
            add_term(product, &sources, k, lines, slots, total + 4)
        for v in range(8):
            out[4 * s + v] = total[v]
        s += 2


cdef inline void products(Product product, const Sources* sources, int64_t first, int64_t count,
                          const Panel* panel, vec* out) noexcept nogil:
    cdef const real* lines = <const real*>panel.values + WIDTH
    if sources.columns == NULL:
        dense_products(product, sources, first, count, lines, out)
    elif panel.slots == NULL:
        sparse_products(product, sources, first, count, lines, NULL, out)
    else:
        sparse_products(product, sources, first, count, lines, panel.slots, out)


cdef void add_postings(const Kernel* kernel, double value, const void* column,
                       const int32_t* places, int64_t count, void* out) noexcept nogil:
    """Add to many rows' products the term of one column, in which the other row has `value`.
    Without `places`, the column is dense and padded."""
    cdef Product product = kernel.product
    cdef const real* z = <const real*>column
    cdef real* totals = <real*>out
    cdef real x = <real>(value * kernel.scale)
    cdef int64_t k
    if places == NULL:
        for k in range(count // LANES):
            (<vec*>totals)[k] = with_term(product, (<vec*>totals)[k], splat(x), (<const vec*>z)[k])
    elif product == DOT:
        for k in range(count):
            totals[places[k]] += x * z[k]
    else:
        for k in range(count):
            totals[places[k]] += largest_lane(with_term(product, splat(0), splat(x), splat(z[k])))


cdef double weigh(const void* kernel_values, const void* coefficients, int64_t count,
                  double* mass) noexcept nogil:
    """The sum of values * coefficients, whose sizes are added to `mass`. In working precision,
    no sum has over 20 terms."""
    cdef const real* values = <const real*>kernel_values
    cdef const real* coef = <const real*>coefficients
    cdef vec parts[4]
    cdef vec term
    cdef dvec total = dsplat(0)
    cdef dvec size = dsplat(0)
    cdef double rest = 0, rest_size = 0
    cdef int64_t end, k = 0
    cdef int v
    while k + 2 * LANES <= count:
        end = min(k + 32 * LANES, count)
        for v in range(4):
            parts[v] = splat(0)
        while k + 2 * LANES <= end:
            for v in range(2):
                term = (<const vec*>(values + k))[v] * (<const vec*>(coef + k))[v]
                parts[v] = parts[v] + term
                if SINGLE:
                    parts[2 + v] = parts[2 + v] + vmax(term, -term)
            k += 2 * LANES
        for v in range(WIDE // 2):
            total = total + doubles_at(parts, SINGLE, v * DOUBLE_LANES)
            size = size + doubles_at(parts + 2, SINGLE, v * DOUBLE_LANES)
    for end in range(k, count):
        rest += <double>values[end] * coef[end]
        rest_size += fabs(<double>values[end] * coef[end])
    mass[0] += lane_sum(size) + rest_size
    return lane_sum(total) + rest


cdef inline void add_lines(void** rows, const double* weights, int64_t count, int64_t offset,
                           double* sums) noexcept nogil:
    """sums += weights[s] * rows[s][offset : offset + WIDTH] in order, in float64."""
    cdef dvec total[WIDE]
    cdef int64_t s
    cdef int v
    for v in range(WIDE):
        total[v] = (<dvec*>sums)[v]
    for s in range(count):
        for v in range(WIDE):
            total[v] = total[v] + dsplat(weights[s]) * doubles_at(
                rows[s], SINGLE, offset + v * DOUBLE_LANES)
    for v in range(WIDE):
        (<dvec*>sums)[v] = total[v]


cdef void add_weighted(void** rows, const double* weights, int64_t count, int64_t begin,
                       int64_t end, double* sums) noexcept nogil:
    """Add stored kernel rows over [begin, end), few enough at once for the prefetcher."""
    cdef int64_t offset, s = 0
    while s < count:
        offset = begin
        while offset < end:
            add_lines(rows + s, weights + s, min(<int64_t>8, count - s), offset, sums + offset)
            offset += WIDTH
        s += 8


cdef inline void store(const Sink* sink, int64_t first, int64_t count,
                       const vec* values) noexcept nogil:
    cdef int64_t s, lane
    cdef float* narrow
    cdef vec* line
    cdef int v
    for s in range(count):
        if sink.single and not SINGLE:
            narrow = <float*>sink.rows[first + s] + sink.offset
            for lane in range(WIDTH):
                narrow[lane] = <float>(<const real*>(values + 4 * s))[lane]
        else:
            line = <vec*>(<real*>sink.rows[first + s] + sink.offset)
            for v in range(4):
                line[v] = values[4 * s + v]


cdef inline void weigh_panel(const vec* coef, int64_t count, const vec* values,
                             vec* totals) noexcept nogil:
    cdef vec factors[8]
    cdef vec value, mass
    cdef int64_t s
    cdef int v
    for v in range(4):
        factors[v], factors[4 + v] = coef[v], vmax(coef[v], -coef[v])
    for s in range(count):
        value, mass = totals[2 * s], totals[2 * s + 1]
        for v in range(4):
            value = value + values[4 * s + v] * factors[v]
            if SINGLE:
                mass = mass + values[4 * s + v] * factors[4 + v]
        totals[2 * s], totals[2 * s + 1] = value, mass


cdef void evaluate(const Kernel* kernel, const Sources* sources, const Panel* panel,
                   const Sink* sink) noexcept nogil:
    cdef char space[(BATCH + 5) * WIDTH * 8]
    cdef vec* values = <vec*>(space + (-<size_t>space & 63))
    cdef void* rows[BATCH]
    cdef int64_t s, count, split, first = 0
    # The sums are kept apart meanwhile: a neighbouring panel's share their cache lines.
    cdef double* sums = <double*>(values + 4 * BATCH)
    if sink.weights != NULL:
        memcpy(sums, sink.positive + sink.offset, WIDTH * sizeof(double))
        memcpy(sums + WIDTH, sink.negative + sink.offset, WIDTH * sizeof(double))
        for s in range(BATCH):
            rows[s] = values + 4 * s
    while first < sources.count:
        count = min(<int64_t>BATCH, sources.count - first)
        if sources.values == NULL:
            for s in range(count):
                memcpy(values + 4 * s, <real*>sink.rows[first + s] + sink.offset, 4 * sizeof(vec))
        elif kernel.product == DOT:
            products(DOT, sources, first, count, panel, values)
        elif kernel.product == MINIMUM:
            products(MINIMUM, sources, first, count, panel, values)
        else:
            products(HARMONIC, sources, first, count, panel, values)
        apply_link(kernel, sources, first, count, panel, values)
        if sink.rows != NULL:
            store(sink, first, count, values)
        elif sink.coef != NULL:
            weigh_panel(<const vec*>sink.coef, count, values, <vec*>sink.totals + 2 * first)
        else:
            split = max(0, min(count, sink.split - first))
            if split > 0:
                add_lines(rows, sink.weights + first, split, 0, sums)
            if split < count:
                add_lines(rows + split, sink.weights + first + split, count - split, 0,
                          sums + WIDTH)
        first += BATCH
    if sink.weights != NULL:
        memcpy(sink.positive + sink.offset, sums, WIDTH * sizeof(double))
        memcpy(sink.negative + sink.offset, sums + WIDTH, WIDTH * sizeof(double))
