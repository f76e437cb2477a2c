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
    vec zipped(vec a, vec b, int first)
    vec where_positive(vec test, vec x)
    real largest_lane(vec x)
    double lane_sum(dvec x)
    vec nearest_integer(vec x)
    vec times_power_of_two(vec x, vec n)
    vec narrowed(const dvec* parts)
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


cdef inline void horner_step(vec* p, const vec* r, double coefficient) noexcept nogil:
    cdef int v
    for v in range(4):
        p[v] = p[v] * r[v] + splat(<real>coefficient)


cdef inline void powers_of_two(const vec* x, vec* out) noexcept nogil:
    """2 ** x for four vectors, to rounding error; tiny results are held above the slow subnormal
    range. They advance in step, since one alone would leave the processor waiting on it."""
    cdef vec n[4]
    cdef vec r[4]
    cdef vec p[4]
    cdef int v
    for v in range(4):
        r[v] = vmax(x[v], splat(-100 if SINGLE else -700))
    for v in range(4):
        n[v] = nearest_integer(r[v])
    for v in range(4):
        r[v] = r[v] - n[v]
        p[v] = splat(1.326470841e-03 if SINGLE else 4.43477101866438091e-10)
    # Polynomials fitted to 2 ** r on [-1/2, 1/2], and exact at 0.
    if SINGLE:
        horner_step(p, r, 9.671513926e-03)
        horner_step(p, r, 5.550733806e-02)
        horner_step(p, r, 2.402224206e-01)
        horner_step(p, r, 6.931469776e-01)
    else:
        horner_step(p, r, 7.07378335705033724e-09)
        horner_step(p, r, 1.01781995772728556e-07)
        horner_step(p, r, 1.32154352815211621e-06)
        horner_step(p, r, 1.52527334931037344e-05)
        horner_step(p, r, 1.54035304571141052e-04)
        horner_step(p, r, 1.33335581467746594e-03)
        horner_step(p, r, 9.61812910759411721e-03)
        horner_step(p, r, 5.55041086648200843e-02)
        horner_step(p, r, 2.40226506959101305e-01)
        horner_step(p, r, 6.93147180559945286e-01)
    horner_step(p, r, 1)
    for v in range(4):
        out[v] = times_power_of_two(p[v], n[v])


cdef inline vec with_term(Product product, vec total, vec x, vec z) noexcept nogil:
    """Add one column's term. It is the same either way round, and 0 if x or z is."""
    if product == MINIMUM:
        return total + (where_positive(x, splat(2)) - splat(1)) * vmin(
            vmax(z, vmin(x, splat(0))), vmax(x, splat(0)))
    if product == HARMONIC:
        return total + x * z / vmax(x + z, splat(<real>(1e-30 if SINGLE else 1e-300)))
    return total + x * z


cdef inline void product_tile(
    Product product, const real** rows, int n_rows, int64_t step, const real* lines,
    int64_t line_step, int64_t depth, int n_vectors, bint onto, vec* out,
) noexcept nogil:
    """out[r, :] = sum over k of term(rows[r][k * step], lines[k, :]), held in registers.

    Only the first `n_vectors` of each line's four are computed; the others are zeros.
    With `onto`, the sums are added to what `out` holds.
    """
    cdef vec total[TILE_ROWS][4]
    cdef vec x
    cdef int64_t k
    cdef int r, v
    for r in range(n_rows):
        for v in range(4):
            total[r][v] = splat(0)
    for k in range(depth):
        for r in range(n_rows):
            x = splat(rows[r][k * step])
            for v in range(n_vectors):
                total[r][v] = with_term(product, total[r][v], x,
                                        (<const vec*>(lines + k * line_step))[v])
    for r in range(n_rows):
        for v in range(4):
            out[4 * r + v] = out[4 * r + v] + total[r][v] if onto else total[r][v]


cdef inline void multiply_tile(
    const real** rows, int64_t step, const real* lines, int64_t line_step, int64_t depth,
    int n_vectors, bint onto, vec* out,
) noexcept nogil:
    product_tile(DOT, rows, TILE_ROWS, step, lines, line_step, depth, n_vectors, onto, out)
