# Weighted sums of outer products of rows. Only the float64 build's are used.

cdef void add_outer(const Rows* rows, const int64_t* ids, int64_t count, const double* factors,
                    const int32_t* places, int64_t size, int64_t stride, double* space,
                    double* out) noexcept nogil:
    """Add factors[i] * x x^T, x = (row i, bias), to the upper triangle of `out`.

    `places`, if given, says where each column goes (-1: nowhere), in rising order. `out` has
    size + TILE_ROWS lines of `stride`, a multiple of WIDTH; `space` has 2 * OUTER_BATCH + 1,
    and starts as zeros.
    """
    cdef int64_t k, first = 0
    if rows.columns != NULL:
        for k in range(count):
            add_sparse_outer(rows, ids[k], factors[ids[k]], places, stride, space, out)
        return
    while first < count:
        add_dense_outer(rows, ids + first, min(<int64_t>OUTER_BATCH, count - first), factors,
                        places, size, stride, space, out)
        first += OUTER_BATCH


cdef inline void add_sparse_outer(const Rows* rows, int64_t i, double factor,
                                  const int32_t* places, int64_t stride, double* values,
                                  double* out) noexcept nogil:
    cdef Row row = row_of(rows, i)
    cdef int64_t* where = <int64_t*>(values + 2 * stride)
    cdef int64_t a, b, column, used = 0
    cdef double* line
    cdef double x
    for a in range(row.count + 1):
        column = stored_column(row, a) if a < row.count else rows.n_columns
        where[used] = column if places == NULL else places[column]
        values[used] = value_at(row, a) if a < row.count else rows.bias
        used += where[used] >= 0
    for a in range(used):
        line = out + where[a] * stride
        x = factor * values[a]
        for b in range(a, used):
            line[where[b]] += x * values[b]


cdef inline void add_dense_outer(const Rows* rows, const int64_t* ids, int64_t count,
                                 const double* factors, const int32_t* places, int64_t size,
                                 int64_t stride, double* plain, double* out) noexcept nogil:
    cdef double* scaled = plain + OUTER_BATCH * stride
    cdef const real* left[TILE_ROWS]
    cdef vec tile[TILE_ROWS * 4]
    cdef vec* target
    cdef double* line
    cdef Row row
    cdef dvec factor
    cdef int64_t s, k, right, top = 0
    cdef int r, v
    for s in range(count):
        if s + 4 < count:
            prefetch_row(rows, ids[s + 4])
        row = row_of(rows, ids[s])
        line = plain + s * stride
        if places == NULL:
            for k in range(row.count):
                line[k] = value_at(row, k)
            line[row.count] = rows.bias
        else:
            for k in range(row.count + 1):
                if places[k] >= 0:
                    line[places[k]] = value_at(row, k) if k < row.count else rows.bias
    for s in range(count):
        factor = dsplat(factors[ids[s]])
        for k in range(stride // DOUBLE_LANES):
            (<dvec*>(scaled + s * stride))[k] = factor * (<dvec*>(plain + s * stride))[k]
    while top < size:
        for r in range(TILE_ROWS):
            left[r] = <const real*>scaled + top + r
        right = top - top % WIDTH
        while right < size:
            multiply_tile(left, stride, <const real*>plain + right, stride, count, 4, False, tile)
            for r in range(TILE_ROWS):
                target = <vec*>(out + (top + r) * stride + right)
                for v in range(4):
                    target[v] = target[v] + tile[4 * r + v]
            right += WIDTH
        top += TILE_ROWS
