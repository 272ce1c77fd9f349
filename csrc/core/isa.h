/* Which instruction set the kernels use. */
#ifndef BW_CORE_ISA_H
#define BW_CORE_ISA_H

/* NEON is the baseline on Arm, so it runs the kernels that are built without ISA flags. */
typedef enum { BW_ISA_BASELINE, BW_ISA_AVX2, BW_ISA_AVX512, BW_ISA_NEON } bw_isa;

/* The best ISA of this CPU, or a lower one that BRANCHWISE_ISA names. Fixed by the first call. */
bw_isa bw_isa_current(void);

/* Of the tables `name_baseline`, `name_avx2` and `name_avx512`, the one to use. Only x86 builds the last two.
 */
#if defined(__x86_64__)
#define BW_FOR_ISA(name)                                                                                     \
    (*(bw_isa_current() == BW_ISA_AVX2     ? &name##_avx2                                                    \
       : bw_isa_current() == BW_ISA_AVX512 ? &name##_avx512                                                  \
                                           : &name##_baseline))
#else
#define BW_FOR_ISA(name) name##_baseline
#endif

static inline int bw_isa_vector_bytes(bw_isa isa) {
    return isa == BW_ISA_AVX512 ? 64 : isa == BW_ISA_AVX2 ? 32 : 16;
}

/* "baseline", "avx2", "avx512" or "neon". */
const char *bw_isa_name(bw_isa isa);

#endif
