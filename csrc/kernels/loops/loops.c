#include "kernels/loops/loops.h"

#include "core/isa.h"

extern const bw_loops bw_loops_baseline, bw_loops_avx2, bw_loops_avx512;

const bw_loops *bw_chosen_loops = &bw_loops_baseline;

#if defined(__x86_64__)
__attribute__((constructor)) static void choose_loops(void) {
    if (bw_isa_current() == BW_ISA_AVX2) bw_chosen_loops = &bw_loops_avx2;
    if (bw_isa_current() == BW_ISA_AVX512) bw_chosen_loops = &bw_loops_avx512;
}
#endif

bw_scalar_op bw_combiner_op(bw_combiner combiner) {
    static const bw_scalar_op ops[BW_COMBINER_COUNT] = {
        [BW_SUM] = BW_SCALAR_add,
        [BW_PRODUCT] = BW_SCALAR_multiply,
        [BW_MAXIMUM] = BW_SCALAR_maximum,
        [BW_MINIMUM] = BW_SCALAR_minimum,
    };
    return ops[combiner];
}
