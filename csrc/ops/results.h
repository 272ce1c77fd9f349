/* Finds memory for the result of an op that can work in place. */
#ifndef BW_OPS_RESULTS_H
#define BW_OPS_RESULTS_H

#include "core/strided.h"
#include "ir/op.h"
#include "kernels/loops/map.h"

/* Makes the first output a C-contiguous tensor. `in` holds the first `count` inputs: if one of them can be
 * overwritten, it becomes the output, and its entry then points there. */
static inline bw_status bw_result_over_input(const bw_call *call, const bw_tensor *in[], int count,
                                             bw_dtype dtype, int rank, const int64_t shape[]) {
    bw_tensor *out = bw_out(call, 0);
    for (int i = 0; i < count; i++) {
        if (in[i]->dtype == dtype && bw_has_shape(in[i], rank, shape) && bw_can_reuse(call, i) &&
            bw_is_dense(in[i])) {
            bw_take(call, i, call->out[0]);
            in[i] = out;
            return BW_OK;
        }
    }
    return bw_tensor_new(dtype, rank, shape, out, call->err);
}

/* Makes the first output a C-contiguous tensor like the first input, and gives that input's elements in C
 * order. They are in the output itself, unless the input is contiguous and must be kept. */
static inline bw_status bw_result_like_input(const bw_call *call, const char **elements) {
    const bw_tensor *in = bw_in(call, 0);
    if (bw_is_dense(in)) {
        BW_TRY(bw_result_over_input(call, &in, 1, in->dtype, in->rank, in->shape));
    } else {
        BW_TRY(bw_map_copy(in, bw_out(call, 0), call->err));
        in = bw_out(call, 0);
    }
    *elements = in->data;
    return BW_OK;
}

#endif
