#include "core/isa.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const char *bw_isa_name(bw_isa isa) {
    static const char *const names[] = {
        [BW_ISA_BASELINE] = "baseline",
        [BW_ISA_AVX2] = "avx2",
        [BW_ISA_AVX512] = "avx512",
        [BW_ISA_NEON] = "neon",
    };
    return names[isa];
}

#if defined(__x86_64__)
static bw_isa best_supported(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        return BW_ISA_BASELINE;
    }
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
        return BW_ISA_AVX512;
    }
    return BW_ISA_AVX2;
}

static bw_isa choose(void) {
    const bw_isa best = best_supported();
    const char *wanted = getenv("BRANCHWISE_ISA");
    for (bw_isa isa = BW_ISA_BASELINE; wanted != NULL && isa < best; isa++) {
        if (strcmp(wanted, bw_isa_name(isa)) == 0) {
            return isa;
        }
    }
    return best;
}
#elif defined(__aarch64__)
static bw_isa choose(void) {
    return BW_ISA_NEON;
}
#else
static bw_isa choose(void) {
    return BW_ISA_BASELINE;
}
#endif

bw_isa bw_isa_current(void) {
    static atomic_int chosen = -1;
    int isa = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (isa < 0) {
        isa = (int)choose();
        atomic_store_explicit(&chosen, isa, memory_order_relaxed);
    }
    return (bw_isa)isa;
}
