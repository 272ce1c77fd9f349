#include "kernels/loops/loops.h"

#include "core/isa.h"

extern const bw_loops bw_loops_baseline, bw_loops_avx2, bw_loops_avx512;

const bw_loops *bw_chosen_loops = &bw_loops_baseline;

__attribute__((constructor)) static void choose_loops(void) {
    bw_chosen_loops = &BW_FOR_ISA(bw_loops);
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
