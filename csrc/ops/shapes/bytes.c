/* Elements as their bytes, along one more axis. The fields of a structured array are kept so, since they may
 * lie at any address, and a kernel's elements must be aligned. */
#include <string.h>

#include "core/strided.h"
#include "ops/layout.h"

static bw_status infer_to_bytes(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    BW_TRY(bw_check_rank(x->rank + 1, infer->err));
    *infer->out = *x;
    infer->out->dtype = BW_UINT8;
    infer->out->shape[infer->out->rank++] = bw_dtype_size(x->dtype);
    return BW_OK;
}

static void split_elements(bw_tensor *tensor) {
    tensor->shape[tensor->rank] = bw_dtype_size(tensor->dtype);
    tensor->strides[tensor->rank++] = 1;
    tensor->dtype = BW_UINT8;
}

static bw_status run_to_bytes(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    bw_tensor *out = bw_out(call, 0);
    if (x->rank == 0) {
        const int64_t size = bw_dtype_size(x->dtype);
        BW_TRY(bw_tensor_new(BW_UINT8, 1, &size, out, call->err));
        memcpy(out->data, x->data, (size_t)size);
        return BW_OK;
    }
    /* A view of an aligned copy would leave the graph as a view of the original, whose bytes differ. */
    if ((x->buffer->flags & BW_BUFFER_ALIGNED_COPY) == 0)
        bw_take(call, 0, call->out[0]);
    else if (call->attrs[0] == 0)
        BW_TRY(bw_tensor_copy(x, out, call->err));
    else
        return bw_fail(call->err, BW_REFUSAL,
                       "a variable cannot be either a field or a byte-swapped or unaligned array. Copy one.");
    split_elements(out);
    return BW_OK;
}

static bw_status infer_from_bytes(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    bw_dtype dtype = BW_UINT8;
    BW_TRY(bw_infer_dtype_attr(infer, 0, &dtype));
    if (x->dtype != BW_UINT8 || x->rank == 0 || x->shape[x->rank - 1] != bw_dtype_size(dtype))
        return bw_infer_misuse(infer, "uint8, with the bytes of one element along the last axis");
    *infer->out = *x;
    infer->out->dtype = dtype;
    infer->out->rank--;
    return BW_OK;
}

static bw_status run_from_bytes(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    const bw_dtype dtype = (bw_dtype)call->attrs[0];
    const int64_t size = bw_dtype_size(dtype);
    bw_tensor *out = bw_out(call, 0);
    if (x->shape[x->rank - 1] != size)
        return bw_fail(call->err, BW_VALUE_ERROR, "an element has too few bytes");
    BW_TRY(bw_tensor_new(dtype, x->rank - 1, x->shape, out, call->err));
    if (out->rank == 0) {
        bw_copy_row(out->data, 1, x->data, x->strides[0], size, 1);
        return BW_OK;
    }
    bw_tensor view;
    if (x->strides[out->rank] == 1) { /* Whole elements: a copy needs no alignment. */
        bw_tensor_borrow(x, &view);
        view.rank--;
        view.dtype = dtype;
        bw_copy_elements(out, &view);
    } else {
        bw_tensor_borrow(out, &view);
        split_elements(&view);
        bw_copy_elements(&view, x);
    }
    return BW_OK;
}

BW_OP(to_bytes, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .traits = BW_TRAIT_VIEW,
      .infer = infer_to_bytes, .run = run_to_bytes);

BW_OP(from_bytes, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .infer = infer_from_bytes,
      .run = run_from_bytes);
