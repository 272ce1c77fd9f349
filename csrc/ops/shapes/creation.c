/* full and iota. */
#include "core/strided.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/vjp.h"

static bw_status infer_full(bw_infer *infer) {
    if (infer->in[0]->rank != 0) return bw_infer_misuse(infer, "a scalar to fill with");
    infer->out->dtype = infer->in[0]->dtype;
    if (infer->in_count == 1) infer->same_as = 0;
    return bw_infer_shape_inputs(infer, 1);
}

static bw_status run_full(const bw_call *call) {
    const bw_tensor *value = bw_in(call, 0);
    bw_tensor *out = bw_out(call, 0);
    int64_t shape[BW_MAX_RANK];
    int rank = bw_read_shape_inputs(call, 1, shape);
    BW_TRY(bw_tensor_new(value->dtype, rank, shape, out, call->err));
    bw_tensor stretched;
    bw_broadcast_to(value, rank, shape, &stretched);
    bw_copy_elements(out, &stretched);
    return BW_OK;
}

static bw_status infer_iota(bw_infer *infer) {
    BW_TRY(bw_infer_expect_integer(infer, 0));
    bw_type *out = infer->out;
    *out = (bw_type){.dtype = BW_INT64, .rank = 1};
    if (bw_infer_is_nonnegative(infer, 0))
        BW_TRY(bw_infer_size(infer, 0, &out->shape[0]));
    else if (bw_infer_constant(infer, 0) == NULL)
        out->shape[0] = BW_ANY_SIZE;
    return bw_check_total_size(out, infer->err);
}

static bw_status run_iota(const bw_call *call) {
    int64_t size = bw_in_integer(call, 0);
    const int64_t length = size < 0 ? 0 : size;
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &length, out, call->err));
    int64_t *values = (int64_t *)out->data;
    for (int64_t i = 0; i < size; i++)
        values[i] = i;
    return BW_OK;
}

BW_OP(full, .inputs = {1, BW_VARIADIC}, .results = 1, .traits = BW_TRAIT_MOVES_ELEMENTS, .infer = infer_full,
      .run = run_full, .vjp = bw_vjp_stretch, .batch = &bw_batch_stretch);

BW_OP(iota, .inputs = {1, 1}, .results = 1, .infer = infer_iota, .run = run_iota);
