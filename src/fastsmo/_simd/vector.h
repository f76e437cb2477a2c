/* Vector types, and the few operations on them that C has no operator for.
   The build sets REAL_BITS and the instruction set; all logic lives in Cython. */
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define TILE_ROWS 6
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define TILE_ROWS 3
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define TILE_ROWS 2
#define X86(name) _mm_##name
#else
#define VECTOR_BYTES 16
#define TILE_ROWS 5
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t word;
#define MANTISSA_BITS 23
#define REAL_OP(name) X86(name##_ps)
#else
typedef double real;
typedef int64_t word;
#define MANTISSA_BITS 52
#define REAL_OP(name) X86(name##_pd)
#endif

/* Loosely aligned, so that any array of numbers can be read as vectors. */
#define VECTOR_OF(type, name, bytes) \
    typedef type name __attribute__((vector_size(bytes), aligned(4), may_alias))
VECTOR_OF(real, vec, VECTOR_BYTES);
VECTOR_OF(word, wordvec, VECTOR_BYTES);
VECTOR_OF(double, dvec, VECTOR_BYTES);
VECTOR_OF(float, halfvec, VECTOR_BYTES / 2);

#define LANES ((int)(VECTOR_BYTES / sizeof(real)))
#define DOUBLE_LANES (VECTOR_BYTES / 8)
#define EACH(count) for (int i = 0; i < (count); i++)
#define PRIMITIVE static inline __attribute__((always_inline))

PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE dvec dsplat(double x) { return x - (dvec){0}; }

/* A tag is a position kept in the low bits of a value, so a maximum also says where. */
#define TAG_MASK 2047
PRIMITIVE vec tagged(vec x, const word *tags) {
    return (vec)(((wordvec)x & ~TAG_MASK) | *(const wordvec *)tags);
}
PRIMITIVE int tag_of(real x) {
    word bits;
    __builtin_memcpy(&bits, &x, sizeof x);
    return bits & TAG_MASK;
}

/* Alternate the lanes of a and b, beginning at `first`. */
PRIMITIVE vec zipped(vec a, vec b, int first) {
#ifdef __clang__
    vec out;
    EACH(LANES) out[i] = (i % 2 ? b : a)[first + i / 2];
    return out;
#else
    wordvec places;
    _Pragma("GCC unroll 16") EACH(LANES) places[i] = first + i / 2 + i % 2 * LANES;
    return __builtin_shuffle(a, b, places);
#endif
}

PRIMITIVE vec where_positive(vec test, vec x) { return (vec)((wordvec)x & (wordvec)(test > 0)); }

#ifdef X86
#include <immintrin.h>
PRIMITIVE vec vmin(vec a, vec b) { return REAL_OP(min)(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return REAL_OP(max)(a, b); }
#else
PRIMITIVE vec vmax(vec a, vec b) {
    wordvec larger = (wordvec)(a > b);
    return (vec)(((wordvec)a & larger) | ((wordvec)b & ~larger));
}
PRIMITIVE vec vmin(vec a, vec b) { return -vmax(-a, -b); }
#endif

#if defined(__AVX2__)
PRIMITIVE dvec widen(const float *x) { return X86(cvtps_pd)(*(const halfvec *)x); }
#else
PRIMITIVE dvec widen(const float *x) { return __builtin_convertvector(*(const halfvec *)x, dvec); }
#endif

/* One vector of reals from LANES doubles. */
#if REAL_BITS == 64
PRIMITIVE vec narrowed(const dvec *x) { return x[0]; }
#elif defined(__AVX512F__)
PRIMITIVE vec narrowed(const dvec *x) { return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x[0])), _mm512_cvtpd_ps(x[1]), 1); }
#elif defined(__AVX2__)
PRIMITIVE vec narrowed(const dvec *x) { return _mm256_set_m128(_mm256_cvtpd_ps(x[1]), _mm256_cvtpd_ps(x[0])); }
#else
PRIMITIVE vec narrowed(const dvec *x) { return (vec){x[0][0], x[0][1], x[1][0], x[1][1]}; }
#endif

#if defined(__AVX512F__)
PRIMITIVE real largest_lane(vec x) { return REAL_OP(reduce_max)(x); }
PRIMITIVE double lane_sum(dvec x) { return _mm512_reduce_add_pd(x); }
PRIMITIVE vec nearest_integer(vec x) { return REAL_OP(roundscale)(x, 8); }
PRIMITIVE vec times_power_of_two(vec x, vec n) { return REAL_OP(scalef)(x, n); }
PRIMITIVE dvec first_doubles(const double *x, int n) { return _mm512_maskz_loadu_pd((1 << n) - 1, x); }
PRIMITIVE dvec first_floats(const float *x, int n) { return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1 << n) - 1, x)); }
#else
#define ROUNDER ((real)((word)3 << (MANTISSA_BITS - 1))) /* adding it leaves an integer in the low bits */
PRIMITIVE vec times_power_of_two(vec x, vec n) { return (vec)((wordvec)x + ((wordvec)(n + ROUNDER) << MANTISSA_BITS)); }
#endif

#if VECTOR_BYTES == 32
PRIMITIVE real largest_lane(vec x) {
    x = vmax(x, (vec)_mm256_permute2f128_ps((__m256)x, (__m256)x, 1));
    x = vmax(x, (vec)_mm256_permute_pd((__m256d)x, 5));
    return REAL_BITS == 64 ? x[0] : vmax(x, (vec)_mm256_permute_ps((__m256)x, 1))[0];
}
PRIMITIVE vec nearest_integer(vec x) { return REAL_OP(round)(x, 8); }
PRIMITIVE double lane_sum(dvec x) { __m128d half = _mm256_castpd256_pd128(x) + _mm256_extractf128_pd(x, 1); return half[0] + half[1]; }
PRIMITIVE dvec first_doubles(const double *x, int n) { return _mm256_maskload_pd(x, (__m256i){0, 1, 2, 3} < n); }
PRIMITIVE dvec first_floats(const float *x, int n) { return _mm256_cvtps_pd(_mm_maskload_ps(x, (__m128i)((__v4si){0, 1, 2, 3} < n))); }
#elif VECTOR_BYTES == 16
PRIMITIVE real largest_lane(vec x) { real top = x[0]; EACH(LANES) top = x[i] > top ? x[i] : top; return top; }
PRIMITIVE vec nearest_integer(vec x) { return (x + ROUNDER) - ROUNDER; }
PRIMITIVE double lane_sum(dvec x) { return x[0] + x[1]; }
PRIMITIVE dvec first_doubles(const double *x, int n) { dvec v = {0}; EACH(DOUBLE_LANES) v[i] = i < n ? x[i] : 0; return v; }
PRIMITIVE dvec first_floats(const float *x, int n) { dvec v = {0}; EACH(DOUBLE_LANES) v[i] = i < n ? x[i] : 0; return v; }
#endif

/* Lanes as bits, the first lane lowest: keep the chosen lanes and zero the others, or ask which
   lanes are positive. */
PRIMITIVE vec chosen_lanes(int bits, vec x) {
    wordvec own;
    EACH(LANES) own[i] = 1 << i;
    return (vec)((wordvec)x & (wordvec)((own & bits) == own));
}
#if defined(__AVX512F__) && REAL_BITS == 32
PRIMITIVE int positive_lanes(vec x) { return _mm512_cmp_ps_mask(x, splat(0), _CMP_GT_OQ); }
#elif defined(__AVX512F__)
PRIMITIVE int positive_lanes(vec x) { return _mm512_cmp_pd_mask(x, splat(0), _CMP_GT_OQ); }
#elif defined(X86)
PRIMITIVE int positive_lanes(vec x) { return REAL_OP(movemask)((vec)(x > 0)); }
#else
PRIMITIVE int positive_lanes(vec x) { int bits = 0; EACH(LANES) bits |= (x[i] > 0) << i; return bits; }
#endif
