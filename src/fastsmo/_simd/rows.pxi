# Operations on single rows, for every layout and dtype. The tests on `single` and
# `long_columns` do not change within a loop, so the compiler moves them out of it.

cdef enum:
    FLAT = 6144                  # products held at a time
    ROW_PART = 512               # values of a row that are widened at a time

cdef struct Row:
    const void* values
    const void* columns          # NULL when dense
    int64_t begin                # entry k of the row is at begin + k
    int64_t count
    bint single
    bint long_columns


cdef inline Row row_of(const Rows* rows, int64_t i) noexcept nogil:
    cdef Row row = Row(rows.values, rows.columns, i * rows.n_columns, rows.n_columns,
                       rows.single, rows.long_columns)
    if rows.columns != NULL:
        row.begin = rows.starts[i]
        row.count = rows.starts[i + 1] - row.begin
    return row


cdef inline double value_at(Row row, int64_t k) noexcept nogil:
    if row.single:
        return (<const float*>row.values)[row.begin + k]
    return (<const double*>row.values)[row.begin + k]


cdef inline int64_t stored_column(Row row, int64_t k) noexcept nogil:
    if row.long_columns:
        return (<const int64_t*>row.columns)[row.begin + k]
    return (<const int32_t*>row.columns)[row.begin + k]


cdef inline int64_t column_at(Row row, int64_t k) noexcept nogil:
    return k if row.columns == NULL else stored_column(row, k)


cdef inline dvec values_at(Row row, int64_t k) noexcept nogil:
    return doubles_at(row.values, row.single, row.begin + k)


cdef inline dvec values_from(Row row, int64_t k) noexcept nogil:
    """The row's last few values, padded with zeros."""
    if row.single:
        return first_floats(<const float*>row.values + row.begin + k, row.count - k)
    return first_doubles(<const double*>row.values + row.begin + k, row.count - k)


cdef inline void prefetch_row(const Rows* rows, int64_t i) noexcept nogil:
    """Ask for the start of a row; the processor follows longer ones by itself."""
    cdef Row row = row_of(rows, i)
    cdef int64_t k = 0
    while k < min(row.count, 128):
        prefetch(<const char*>row.values + (row.begin + k) * (4 if row.single else 8))
        if row.columns != NULL:
            prefetch(<const char*>row.columns + (row.begin + k) * (8 if row.long_columns else 4))
        k += 8


cdef inline double row_dot(Row row, const double* w) noexcept nogil:
    cdef dvec even = dsplat(0)
    cdef dvec odd = dsplat(0)
    cdef double first = 0, second = 0
    cdef int64_t k = 0
    if row.columns != NULL:
        while k + 2 <= row.count:
            first += value_at(row, k) * w[stored_column(row, k)]
            second += value_at(row, k + 1) * w[stored_column(row, k + 1)]
            k += 2
        if k < row.count:
            first += value_at(row, k) * w[stored_column(row, k)]
        return first + second
    while k + 2 * DOUBLE_LANES <= row.count:
        even = even + values_at(row, k) * (<const dvec*>(w + k))[0]
        odd = odd + values_at(row, k + DOUBLE_LANES) * (<const dvec*>(w + k))[1]
        k += 2 * DOUBLE_LANES
    if k + DOUBLE_LANES <= row.count:
        even = even + values_at(row, k) * (<const dvec*>(w + k))[0]
        k += DOUBLE_LANES
    if k < row.count:
        odd = odd + values_from(row, k) * first_doubles(w + k, row.count - k)
    return lane_sum(even + odd)


cdef inline void row_add(Row row, double factor, double* w) noexcept nogil:
    """w += factor * row. A dense row may add zeros to up to 7 entries past its end."""
    cdef int64_t k = 0
    if row.columns != NULL:
        for k in range(row.count):
            w[stored_column(row, k)] += factor * value_at(row, k)
        return
    while k + DOUBLE_LANES <= row.count:
        (<dvec*>(w + k))[0] = (<dvec*>(w + k))[0] + dsplat(factor) * values_at(row, k)
        k += DOUBLE_LANES
    if k < row.count:
        (<dvec*>(w + k))[0] = (<dvec*>(w + k))[0] + dsplat(factor) * values_from(row, k)


cdef inline void group_dot(Row row, const double* w, const double* start, double factor,
                           double* out) noexcept nogil:
    """A row against GROUP interleaved weight vectors, on top of factor * start."""
    cdef dvec even[GROUP]
    cdef dvec odd[GROUP]
    cdef int64_t k = 0
    cdef int v
    for v in range(GROUP // DOUBLE_LANES):
        even[v] = dsplat(factor) * (<const dvec*>start)[v]
        odd[v] = dsplat(0)
    while k + 2 <= row.count:
        for v in range(GROUP // DOUBLE_LANES):
            even[v] = even[v] + group_term(row, k, w, v)
            odd[v] = odd[v] + group_term(row, k + 1, w, v)
        k += 2
    for v in range(GROUP // DOUBLE_LANES):
        if k < row.count:
            even[v] = even[v] + group_term(row, k, w, v)
        (<dvec*>out)[v] = even[v] + odd[v]


cdef inline dvec group_term(Row row, int64_t k, const double* w, int v) noexcept nogil:
    return dsplat(value_at(row, k)) * (<const dvec*>(w + GROUP * column_at(row, k)))[v]


cdef inline void group_add(Row row, const double* factors, double* w) noexcept nogil:
    cdef dvec held[GROUP]
    cdef dvec x
    cdef dvec* line
    cdef int64_t k
    cdef int v
    for v in range(GROUP // DOUBLE_LANES):
        held[v] = (<const dvec*>factors)[v]
    for k in range(row.count):
        line = <dvec*>(w + GROUP * column_at(row, k))
        x = dsplat(value_at(row, k))
        for v in range(GROUP // DOUBLE_LANES):
            line[v] = line[v] + x * held[v]


cdef void moments(const Rows* rows, const double* center, int64_t begin, int64_t end,
                  double* out) noexcept nogil:
    """Four lines of n_rows: each row's sum, sum of squares, sum of sizes, and non-zeros. Dense
    rows are taken about `center`, if given. Only the float64 build's is used."""
    cdef Row row
    cdef dvec x, size
    cdef dvec totals[4]
    cdef int64_t i, k
    cdef int line
    for i in range(begin, end):
        row, k = row_of(rows, i), 0
        for line in range(4):
            totals[line] = dsplat(0)
        while k < row.count:
            if k + DOUBLE_LANES <= row.count:
                x = values_at(row, k)
                if center != NULL:
                    x = x - (<const dvec*>(center + k))[0]
            else:
                x = values_from(row, k)
                if center != NULL:
                    x = x - first_doubles(center + k, row.count - k)
            size = <dvec>vmax(<vec>x, <vec>(-x))
            totals[0] = totals[0] + x
            totals[1] = totals[1] + x * x
            totals[2] = totals[2] + size
            totals[3] = totals[3] + <dvec>where_positive(<vec>size, splat(1))
            k += DOUBLE_LANES
        for line in range(4):
            out[line * rows.n_rows + i] = lane_sum(totals[line])


cdef double dot_one(const Rows* rows, int64_t i, const double* w) noexcept nogil:
    return row_dot(row_of(rows, i), w) + rows.bias * w[rows.n_columns]


cdef void add_one(const Rows* rows, int64_t i, double factor, double* w) noexcept nogil:
    row_add(row_of(rows, i), factor, w)
    w[rows.n_columns] += factor * rows.bias


cdef inline void short_row_dots(const Rows* rows, int64_t first, int64_t count, const double* w,
                                double intercept, double* out) noexcept nogil:
    """Short sparse rows spend their time mispredicting where each ends, so take all their
    products in one flat loop, and add them up through masks."""
    cdef double products[FLAT]
    cdef Row flat = row_of(rows, first)
    cdef dvec total
    cdef int64_t i, k, end
    cdef int v
    for k in range(rows.starts[first + count] - flat.begin):
        products[k] = value_at(flat, k) * w[stored_column(flat, k)]
    for i in range(first, first + count):
        k, end, total = rows.starts[i] - flat.begin, rows.starts[i + 1] - flat.begin, dsplat(0)
        while True:
            for v in range(3):
                total = total + first_doubles(products + k, min(end - k, <int64_t>DOUBLE_LANES))
                k = min(k + DOUBLE_LANES, end)
            if k == end:
                break
        out[i] = lane_sum(total) + intercept


cdef void dots(const Rows* matrix, const int64_t* ids, int64_t count, const double* w,
               bint separately, double* out) noexcept nogil:
    """out[i] = (row i, bias) . w for each listed row. Unless they are taken `separately`, the
    last bit of a row's result may depend on its neighbours."""
    cdef Rows rows = matrix[0]
    cdef double intercept = rows.bias * w[rows.n_columns] if rows.bias else 0
    cdef int64_t k
    if count and rows.columns != NULL and not separately and ids[count - 1] - ids[0] == count - 1:
        k = rows.starts[ids[0] + count] - rows.starts[ids[0]]
        if k <= min(<int64_t>FLAT, 24 * count):
            short_row_dots(&rows, ids[0], count, w, intercept, out)
            return
    for k in range(count):
        out[ids[k]] = row_dot(row_of(&rows, ids[k]), w) + intercept


cdef void group_dots(const Rows* rows, int64_t begin, int64_t end, const double* w,
                     double* out) noexcept nogil:
    """The same for a range of rows and interleaved weights; `out` is (row, GROUP)."""
    cdef int64_t i
    for i in range(begin, end):
        group_dot(row_of(rows, i), w, w + GROUP * rows.n_columns, rows.bias,
                  out + GROUP * (i - begin))


cdef void add_rows(const Rows* matrix, const int64_t* ids, int64_t count, const double* factors,
                   bint squared, double* w) noexcept nogil:
    """w += factors[i] * (row i, bias), or its elementwise square, for each listed row."""
    cdef Rows rows = matrix[0]
    cdef Row row
    cdef double total = 0, factor
    cdef int64_t k, j
    cdef bint scattered = count > 0 and ids[count - 1] - ids[0] > 2 * count
    for k in range(count):
        if scattered and k + 4 < count:
            prefetch_row(&rows, ids[k + 4])
        row = row_of(&rows, ids[k])
        factor = factors[ids[k]]
        total += factor
        if squared:
            for j in range(row.count):
                w[column_at(row, j)] += factor * value_at(row, j) * value_at(row, j)
        else:
            row_add(row, factor, w)
    w[rows.n_columns] += total * rows.bias * (rows.bias if squared else 1)


cdef void group_adds(const Rows* rows, int64_t begin, int64_t end, const double* factors,
                     int64_t n_problems, double* w) noexcept nogil:
    """The same for a range of rows and interleaved weights; `factors` is (problem, row)."""
    cdef double own[GROUP]
    cdef int64_t i, p
    cdef bint is_used
    memset(own, 0, sizeof(own))
    for i in range(begin, end):
        is_used = False
        for p in range(n_problems):
            own[p] = factors[p * rows.n_rows + i]
            is_used |= own[p] != 0
        if is_used:
            group_add(row_of(rows, i), own, w)
            for p in range(GROUP):
                w[GROUP * rows.n_columns + p] += rows.bias * own[p]


cdef void tile_dots(const Rows* rows, int64_t begin, int64_t end, const double* panel,
                    int64_t count, double* out, int64_t stride) noexcept nogil:
    """Dense rows against `count` weight vectors, interleaved in lines of WIDTH. `out` has a line
    of `stride` for each. Only the float64 build's is used."""
    cdef double widened[TILE_ROWS][ROW_PART]
    cdef const real* left[TILE_ROWS]
    cdef vec tile[4 * TILE_ROWS]
    cdef const real* lines
    cdef int64_t i, part, first, depth, k, p, d = rows.n_columns
    cdef Row row
    cdef int r
    while begin < end:
        for k in range(4 * TILE_ROWS):
            tile[k] = splat(<real>rows.bias) * (<const vec*>(panel + d * WIDTH))[k % 4]
        for part in range((d + ROW_PART - 1) // ROW_PART):
            first = part * ROW_PART
            depth, lines = min(<int64_t>ROW_PART, d - first), <const real*>panel + first * WIDTH
            for r in range(TILE_ROWS):
                row = row_of(rows, min(begin + r, end - 1))
                left[r] = <const real*>row.values + row.begin + first
                if row.single:
                    for k in range(depth):
                        widened[r][k] = (<const float*>row.values)[row.begin + first + k]
                    left[r] = <const real*>widened[r]
            if count <= 2 * LANES:
                multiply_tile(left, 1, lines, WIDTH, depth, 2, True, tile)
            elif count <= 3 * LANES:
                multiply_tile(left, 1, lines, WIDTH, depth, 3, True, tile)
            else:
                multiply_tile(left, 1, lines, WIDTH, depth, 4, True, tile)
        for p in range(count):
            for i in range(min(<int64_t>TILE_ROWS, end - begin)):
                out[p * stride + begin + i] = (<real*>tile)[i * WIDTH + p]
        begin += TILE_ROWS
