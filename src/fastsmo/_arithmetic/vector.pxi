# Vector types are declared as numbers, so that Cython lets them take + - * and /.
cdef extern from "vector.h" nogil:
    ctypedef double real
    ctypedef int word
    ctypedef double vec              # LANES reals
    ctypedef double dvec             # DOUBLE_LANES doubles
    enum:
        LANES, DOUBLE_LANES, TILE_ROWS
        WIDTH "(4 * LANES)"          # a panel is four vectors wide
        WIDE "(4 * LANES / DOUBLE_LANES)"
        SINGLE "(REAL_BITS == 32)"

    vec splat(real x)
    dvec dsplat(double x)
    vec tagged(vec x, const word* tags)
    int tag_of(real x)
    vec vmax(vec a, vec b)
    vec vmin(vec a, vec b)
    vec where_positive(vec test, vec x)
    real largest_lane(vec x)
    double lane_sum(dvec x)
    vec nearest_integer(vec x)
    vec times_power_of_two(vec x, vec n)
    dvec widen(const float* x)
    dvec first_doubles(const double* x, int n)
    dvec first_floats(const float* x, int n)
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double smaller(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline dvec doubles_at(const void* values, bint single, int64_t k) noexcept nogil:
    if single:
        return widen(<const float*>values + k)
    return (<const dvec*>(<const double*>values + k))[0]


cdef inline vec power_of_two(vec x) noexcept nogil:
    """2 ** x to rounding error; tiny results are held above the slow subnormal range."""
    x = vmax(x, splat(-100 if SINGLE else -700))
    cdef vec n = nearest_integer(x)
    cdef vec r = x - n
    cdef vec p
    # Polynomials fitted to 2 ** r on [-1/2, 1/2], and exact at 0.
    if SINGLE:
        p = splat(1.326470841e-03)
        p = p * r + splat(9.671513926e-03)
        p = p * r + splat(5.550733806e-02)
        p = p * r + splat(2.402224206e-01)
        p = p * r + splat(6.931469776e-01)
    else:
        p = splat(4.43477101866438091e-10)
        p = p * r + splat(7.07378335705033724e-09)
        p = p * r + splat(1.01781995772728556e-07)
        p = p * r + splat(1.32154352815211621e-06)
        p = p * r + splat(1.52527334931037344e-05)
        p = p * r + splat(1.54035304571141052e-04)
        p = p * r + splat(1.33335581467746594e-03)
        p = p * r + splat(9.61812910759411721e-03)
        p = p * r + splat(5.55041086648200843e-02)
        p = p * r + splat(2.40226506959101305e-01)
        p = p * r + splat(6.93147180559945286e-01)
    return times_power_of_two(p * r + splat(1), n)


cdef inline void multiply_tile(
    const real** rows, int64_t step, const real* lines, int64_t line_step, int64_t depth,
    int n_vectors, bint onto, vec* out,
) noexcept nogil:
    """out[r, :] = sum over k of rows[r][k * step] * lines[k, :], held in registers.

    Only the first `n_vectors` of each line's four are computed; the others are zeros.
    With `onto`, the sums continue from what `out` holds.
    """
    cdef vec total[TILE_ROWS][4]
    cdef vec x
    cdef int64_t k
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(4):
            total[r][v] = out[4 * r + v] if onto else splat(0)
    for k in range(depth):
        for r in range(TILE_ROWS):
            x = splat(rows[r][k * step])
            for v in range(n_vectors):
                total[r][v] = total[r][v] + x * (<const vec*>(lines + k * line_step))[v]
    for r in range(TILE_ROWS):
        for v in range(4):
            out[4 * r + v] = total[r][v]
