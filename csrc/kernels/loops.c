#include "kernels/loops.h"

#include "kernels/isa.h"

extern const bw_loops bw_loops_baseline, bw_loops_avx2, bw_loops_avx512;

const bw_loops *bw_current_loops(void) {
#if defined(__x86_64__)
    const bw_isa isa = bw_isa_current();
    if (isa == BW_ISA_AVX2) return &bw_loops_avx2;
    if (isa == BW_ISA_AVX512) return &bw_loops_avx512;
#endif
    return &bw_loops_baseline;
}

bw_scalar_op bw_combiner_op(bw_combiner combiner) {
    static const bw_scalar_op ops[BW_COMBINER_COUNT] = {
        [BW_SUM] = BW_SCALAR_add,
        [BW_PRODUCT] = BW_SCALAR_multiply,
        [BW_MAXIMUM] = BW_SCALAR_maximum,
        [BW_MINIMUM] = BW_SCALAR_minimum,
    };
    return ops[combiner];
}
