# All the dot products of a few long rows. Vectors run along the rows, so nothing is transposed.

cdef inline void gram_tile(const dvec* left, const dvec* right, int64_t stride, int64_t length,
                           double* out, int64_t out_stride) noexcept nogil:
    """Add the products of TILE_ROWS rows with four others."""
    cdef dvec total[TILE_ROWS][4]
    cdef dvec z
    cdef int64_t k
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(4):
            total[r][v] = dsplat(0)
    for k in range(length):
        for v in range(4):
            z = right[v * stride + k]
            for r in range(TILE_ROWS):
                total[r][v] = total[r][v] + left[r * stride + k] * z
    for r in range(TILE_ROWS):
        for v in range(4):
            out[r * out_stride + v] += lane_sum(total[r][v])


cdef inline void prefetch_part(Row row, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t size = 4 if row.single else 8
    while begin < end:
        prefetch(<const char*>row.values + (row.begin + begin) * size)
        begin += 64 // size


cdef void add_gram(const Rows* rows, const int64_t* ids, int64_t count, const double* center,
                   int64_t begin, int64_t end, double* slab, double* out) noexcept nogil:
    """Add to the lower triangle of `out` the dense rows' products over at most GRAM_DEPTH columns.
    `out` is square, and it and `slab` have GRAM_PADDING spare rows, which in `slab` are zeros."""
    cdef int64_t i, j, k, length = (end - begin + DOUBLE_LANES - 1) // DOUBLE_LANES
    cdef int64_t stride = GRAM_STRIDE // DOUBLE_LANES, size = count + GRAM_PADDING
    cdef int64_t last, n_loaded = 0
    cdef double* line
    cdef Row row
    for i in range((count + TILE_ROWS - 1) // TILE_ROWS):
        last = (min((i + 1) * TILE_ROWS, count) + 3) // 4
        while n_loaded < min(4 * last, count):
            row, line = row_of(rows, ids[n_loaded]), slab + n_loaded * GRAM_STRIDE
            (<dvec*>line)[length - 1] = dsplat(0)
            for k in range(end - begin):
                line[k] = value_at(row, begin + k) - center[begin + k]
            n_loaded += 1
        for j in range(last):
            if j < TILE_ROWS + 2 and n_loaded + j < count:  # the next rows arrive meanwhile
                prefetch_part(row_of(rows, ids[n_loaded + j]), begin, end)
            gram_tile(<dvec*>slab + i * TILE_ROWS * stride, <dvec*>slab + 4 * j * stride, stride,
                      length, out + i * TILE_ROWS * size + 4 * j, size)
