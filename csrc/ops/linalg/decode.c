/* `decode`: the float32 array that compact codes stand for. fuse/compact_reads.c spares most uses of it. */
#include "core/strided.h"
#include "kernels/compact/compact.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "ops/vjp.h"

static bw_status infer_decode(bw_infer *infer) {
    const bw_type *codes = infer->in[0];
    bw_compact matrix;
    BW_TRY(bw_compact_describe(infer->attrs, infer->attr_count, &matrix, infer->err));
    if (codes->dtype != BW_UINT8 || codes->rank != 1 || codes->shape[0] != bw_compact_bytes(&matrix))
        return bw_infer_misuse(infer, "the bytes of an array of that form");
    infer->out->dtype = BW_FLOAT32;
    infer->out->rank = infer->attr_count - BW_FORM_HEAD;
    for (int axis = 0; axis < infer->out->rank; axis++)
        infer->out->shape[axis] = infer->attrs[BW_FORM_HEAD + axis];
    return BW_OK;
}

static bw_status run_decode(const bw_call *call) {
    bw_compact matrix;
    BW_TRY(bw_compact_describe(call->attrs, call->attr_count, &matrix, call->err));
    BW_TRY(bw_tensor_new(BW_FLOAT32, call->attr_count - BW_FORM_HEAD, call->attrs + BW_FORM_HEAD,
                         bw_out(call, 0), call->err));
    bw_tensor codes;
    BW_TRY(bw_tensor_contiguous(bw_in(call, 0), &codes, call->err));
    matrix.codes = codes.data;
    bw_compact_decode(&matrix, (float *)bw_out(call, 0)->data);
    bw_tensor_release(&codes);
    return BW_OK;
}

BW_OP(decode, .inputs = {1, 1}, .attrs = {BW_FORM_HEAD, BW_FORM_HEAD + BW_MAX_RANK}, .results = 1,
      .infer = infer_decode, .run = run_decode, .vjp = bw_vjp_constant);
