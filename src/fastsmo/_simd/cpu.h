/* What the processor can do, and how to hand it to another thread. */
#if defined(__x86_64__)
#include <cpuid.h>

/* 0: baseline, 1: AVX2 with FMA, 2: AVX-512 F, DQ, BW and VL. */
static inline int best_simd_level(void) {
    const unsigned fma = bit_FMA | bit_AVX | bit_OSXSAVE;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    unsigned a, b, c, d, saved; /* saved: the registers that the operating system preserves */
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & fma) != fma) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if ((saved & 0x06) != 0x06 || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return 0;
    return (saved & 0xe0) == 0xe0 && (b & avx512) == avx512 ? 2 : 1;
}
#else
static inline int best_simd_level(void) { return 0; }
#endif

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define yield_processor SwitchToThread
#else
#include <sched.h>
#define yield_processor sched_yield
#endif
