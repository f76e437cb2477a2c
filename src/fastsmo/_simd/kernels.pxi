# Kernel values for a panel of targets against a list of sources, a batch at a time:
# dot products, then the kernel's function of them, then the sink, all inside L1.
#
# A value depends on its two rows alone: each has its own lane, and its products are added in
# column order whether or not zeros are skipped. That is what makes results independent of
# batches, threads and the cache.

cdef enum:
    BATCH = 30                   # even, and a multiple of every TILE_ROWS
    DEPTH = 1024                 # lines of a panel used at a time, so that they stay in L2
    STRIP = 32                   # columns transposed at a time
    FAR = 10000                  # half norms beyond which |x|^2 + |z|^2 - 2 x.z loses digits


cdef void load_sources(const Kernel* kernel, Sources* sources) noexcept nogil:
    """Convert as many of the listed rows as fit, and cut `count` down to that."""
    cdef real* values = <real*>sources.values
    cdef int32_t* columns = sources.columns
    cdef const double* center = kernel.center
    cdef double scale = kernel.scale
    cdef Row row
    cdef real x
    cdef int64_t s, k, used = 0, begin
    if kernel.kind == PRECOMPUTED:
        return
    sources.starts[0] = 0
    for s in range(sources.count):
        row = row_of(&sources.side.rows, sources.ids[s])
        if used + row.count > sources.capacity:
            sources.count = s
            return
        if s + 2 < sources.count:
            prefetch_row(&sources.side.rows, sources.ids[s + 2])
        begin = used
        if row.columns != NULL:
            for k in range(row.count):
                values[begin + k] = <real>(value_at(row, k) * scale)
                columns[begin + k] = <int32_t>stored_column(row, k)
        else:
            for k in range(row.count):
                values[begin + k] = <real>((value_at(row, k) - center[k]) * scale)
        if row.columns == NULL and columns != NULL:
            for k in range(row.count):
                x = values[begin + k]
                values[used] = x
                columns[used] = <int32_t>k
                used += x != 0
        else:
            used += row.count
        sources.starts[s + 1] = used


cdef void pack_panel(const Kernel* kernel, Panel* panel) noexcept nogil:
    if kernel.kind == PRECOMPUTED:
        return
    cdef real* half_norms = <real*>panel.values
    cdef int64_t lane
    for lane in range(WIDTH):
        half_norms[lane] = 0
        if lane < panel.count:
            half_norms[lane] = <real>panel.side.half_norms[panel.ids[lane]]
    if panel.slots != NULL:
        pack_sparse(kernel.scale, panel, half_norms + WIDTH)
    elif panel.side.rows.columns != NULL:
        scatter(kernel.scale, panel, NULL, panel.side.rows.n_columns, half_norms + WIDTH)
    else:
        pack_dense(kernel.scale, kernel.center, panel, half_norms + WIDTH)


cdef inline void pack_dense(double scale, const double* center, const Panel* panel,
                            real* lines) noexcept nogil:
    cdef real strip[STRIP]
    cdef Row row
    cdef int64_t lane, k, count, begin = 0, depth = panel.side.rows.n_columns
    if panel.count < WIDTH:
        memset(lines, 0, depth * WIDTH * sizeof(real))
    while begin < depth:
        count = min(<int64_t>STRIP, depth - begin)
        for lane in range(panel.count):
            row = row_of(&panel.side.rows, panel.ids[lane])
            for k in range(count):
                strip[k] = <real>((value_at(row, begin + k) - center[begin + k]) * scale)
            for k in range(count):
                lines[(begin + k) * WIDTH + lane] = strip[k]
        begin += STRIP


cdef inline void pack_sparse(double scale, const Panel* panel, real* lines) noexcept nogil:
    """Give a line only to the columns that these rows use."""
    cdef int32_t* slots = panel.slots
    cdef Row row
    cdef int64_t lane, k, column
    cdef int32_t used = 1, slot
    for lane in range(panel.count):
        row = row_of(&panel.side.rows, panel.ids[lane])
        for k in range(row.count):
            column = stored_column(row, k)
            slot = slots[column]
            slots[column] = slot + used * (slot == 0)
            used += slot == 0
    scatter(scale, panel, slots, used, lines)


cdef inline void scatter(double scale, const Panel* panel, const int32_t* slots, int64_t n_lines,
                         real* lines) noexcept nogil:
    """Write sparse rows onto lines of zeros; without `slots`, each column has its own."""
    cdef Row row
    cdef int64_t lane, k, line
    memset(lines, 0, n_lines * WIDTH * sizeof(real))
    for lane in range(panel.count):
        if lane + 4 < panel.count:
            prefetch_row(&panel.side.rows, panel.ids[lane + 4])
        row = row_of(&panel.side.rows, panel.ids[lane])
        for k in range(row.count):
            line = stored_column(row, k) if slots == NULL else slots[stored_column(row, k)]
            lines[line * WIDTH + lane] = <real>(value_at(row, k) * scale)


cdef void release_panel(Panel* panel) noexcept nogil:
    """Set the slots back to zero for the next panel."""
    cdef Row row
    cdef int64_t lane, k
    if panel.slots != NULL:
        for lane in range(panel.count):
            row = row_of(&panel.side.rows, panel.ids[lane])
            for k in range(row.count):
                panel.slots[stored_column(row, k)] = 0


cdef inline void dense_products(const Sources* sources, int64_t first, int64_t count,
                                const real* lines, int n_vectors, vec* out) noexcept nogil:
    cdef const real* rows[TILE_ROWS]
    cdef int64_t r, s, begin = 0, depth = sources.side.rows.n_columns
    while begin < depth:
        s = 0
        while s < count:
            for r in range(TILE_ROWS):
                rows[r] = (<const real*>sources.values + (first + min(s + r, count - 1)) * depth
                           + begin)
            multiply_tile(rows, 1, lines + begin * WIDTH, WIDTH, min(<int64_t>DEPTH, depth - begin),
                          n_vectors, begin > 0, out + 4 * s)
            s += TILE_ROWS
        begin += DEPTH


cdef inline void add_term(const Sources* sources, int64_t k, const real* lines,
                          const int32_t* slots, vec* total) noexcept nogil:
    cdef int64_t slot = sources.columns[k] if slots == NULL else slots[sources.columns[k]]
    cdef const vec* line = <const vec*>lines + 4 * slot
    cdef vec x = splat((<const real*>sources.values)[k])
    cdef int v
    for v in range(4):
        total[v] = total[v] + x * line[v]


cdef inline void sparse_products(const Sources* listed, int64_t first, int64_t count,
                                 const real* lines, const int32_t* slots,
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
            add_term(&sources, begin + k, lines, slots, total)
            add_term(&sources, middle + k, lines, slots, total + 4)
        for k in range(begin + shared, middle):
            add_term(&sources, k, lines, slots, total)
        for k in range(middle + shared, end):
            add_term(&sources, k, lines, slots, total + 4)
        for v in range(8):
            out[4 * s + v] = total[v]
        s += 2


cdef inline void look_up(const Sources* sources, int64_t first, int64_t count, const Panel* panel,
                         real* out) noexcept nogil:
    cdef Row row
    cdef int64_t s, lane
    for s in range(count):
        row = row_of(&sources.side.rows, sources.ids[first + s])
        for lane in range(WIDTH):
            out[s * WIDTH + lane] = <real>value_at(row, panel.ids[min(lane, panel.count - 1)])


cdef void repair_distances(const Kernel* kernel, const Sources* sources, int64_t source,
                           const Panel* panel, real* products) noexcept nogil:
    """Turn products into exponents; close rows far from the center go by differences."""
    cdef int64_t lane, row = sources.ids[source]
    cdef double norms
    for lane in range(WIDTH):
        norms = (<const real*>panel.values)[lane] + sources.side.half_norms[row]
        products[lane] -= <real>norms
        if norms > FAR and lane < panel.count and products[lane] > -80 - 1e-10 * norms:
            products[lane] = <real>(-0.5 * squared_distance(
                row_of(&sources.side.rows, row), row_of(&panel.side.rows, panel.ids[lane]),
                kernel.scale))


cdef inline void apply_rbf(const Kernel* kernel, const Sources* sources, int64_t first,
                           int64_t count, const Panel* panel, vec* values) noexcept nogil:
    cdef const double* half_norms = sources.side.half_norms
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
        if not SINGLE and farthest + half_norms[ids[s]] > FAR:
            repair_distances(kernel, sources, first + s, panel, <real*>(values + 4 * s))
            powers_of_two(values + 4 * s, values + 4 * s)
        else:
            source = splat(<real>half_norms[ids[s]])
            for v in range(4):
                exponents[v] = values[4 * s + v] - (targets[v] + source)
            powers_of_two(exponents, values + 4 * s)


cdef inline void apply_poly(const Kernel* kernel, int64_t count, vec* values) noexcept nogil:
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


cdef inline void apply_sigmoid(const Kernel* kernel, int64_t count, vec* values) noexcept nogil:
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


cdef inline void drain(const Sink* sink, int64_t first, int64_t count, void** rows,
                       double* sums) noexcept nogil:
    cdef int64_t s, k
    cdef int v
    if sink.rows != NULL:
        for s in range(count):
            for v in range(4):
                (<vec*>(<real*>sink.rows[first + s] + sink.offset))[v] = (<vec*>rows[s])[v]
    elif sink.starts == NULL:
        add_lines(rows, sink.weights + first, count, 0, sums)
    else:
        for s in range(count):
            for k in range(sink.starts[first + s], sink.starts[first + s + 1]):
                add_lines(rows + s, sink.weights + k, 1, 0,
                          sink.sums + <int64_t>sink.outputs[k] * WIDTH)


cdef void evaluate(const Kernel* kernel, const Sources* sources, const Panel* panel,
                   const Sink* sink) noexcept nogil:
    cdef char space[(BATCH + 4) * WIDTH * 8]
    cdef vec* values = <vec*>(space + (-<size_t>space & 63))
    cdef const real* lines = <const real*>panel.values + WIDTH
    cdef void* rows[BATCH]
    cdef int64_t s, count, first = 0
    # One output's sums are kept apart meanwhile: a neighbouring panel's share their cache lines.
    cdef double* sums = <double*>(values + 4 * BATCH)
    cdef bint summing = sink.rows == NULL and sink.starts == NULL
    if summing:
        memcpy(sums, sink.sums, WIDTH * sizeof(double))
    for s in range(BATCH):
        rows[s] = values + 4 * s
    while first < sources.count:
        count = min(<int64_t>BATCH, sources.count - first)
        if kernel.kind == PRECOMPUTED:
            look_up(sources, first, count, panel, <real*>values)
        elif sources.columns == NULL and panel.count <= LANES:
            dense_products(sources, first, count, lines, 1, values)
        elif sources.columns == NULL:
            dense_products(sources, first, count, lines, 4, values)
        elif panel.slots == NULL:
            sparse_products(sources, first, count, lines, NULL, values)
        else:
            sparse_products(sources, first, count, lines, panel.slots, values)
        if kernel.kind == RBF:
            apply_rbf(kernel, sources, first, count, panel, values)
        elif kernel.kind == POLY:
            apply_poly(kernel, count, values)
        elif kernel.kind == SIGMOID:
            apply_sigmoid(kernel, count, values)
        drain(sink, first, count, rows, sums)
        first += BATCH
    if summing:
        memcpy(sink.sums, sums, WIDTH * sizeof(double))
