#include "ops/layout.h"

#include "core/strided.h"
#include "ops/registry.h"

bw_status bw_infer_same_type(bw_infer *infer) {
    *infer->out = *infer->in[0];
    if (infer->out->rank == 0) infer->same_as = 0; /* a scalar has no memory to share or to rearrange */
    return BW_OK;
}

bool bw_infer_widens(bw_infer *infer) {
    for (int i = 0; i < infer->in_count; i++) {
        if (bw_dtype_compute(infer->in[i]->dtype) != infer->in[i]->dtype) infer->widening_cast = &bw_op_cast;
    }
    return infer->widening_cast != NULL;
}

bool bw_reshape_view(const bw_tensor *tensor, int rank, const int64_t shape[], bw_tensor *view) {
    view->buffer = tensor->buffer;
    view->data = tensor->data;
    view->dtype = tensor->dtype;
    view->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        view->shape[axis] = shape[axis];
    if (bw_tensor_is_contiguous(tensor) || bw_tensor_count(tensor) == 0) {
        bw_tensor_set_contiguous_strides(view);
        return true;
    }
    /* From the inside out, new axes are cut from a run of evenly spaced elements, which old axes extend. */
    int old_axis = tensor->rank;
    int64_t run = 1;
    int64_t stride = bw_dtype_size(tensor->dtype);
    for (int axis = rank - 1; axis >= 0; axis--) {
        while (run % shape[axis] != 0) {
            old_axis--;
            if (tensor->shape[old_axis] == 1) continue;
            if (run == 1) stride = tensor->strides[old_axis];
            if (tensor->strides[old_axis] != stride * run) return false;
            run *= tensor->shape[old_axis];
        }
        view->strides[axis] = stride;
        stride *= shape[axis];
        run /= shape[axis];
    }
    return true;
}

bw_status bw_claim_first_input(const bw_call *call, bool *claimed) {
    *claimed = bw_can_reuse(call, 0);
    const bw_buffer *buffer = bw_in(call, 0)->buffer;
    if (*claimed || !bw_is_last_use(call, 0) || buffer == NULL || buffer->flags != 0) return BW_OK;
    for (int input = 1; input < call->in_count; input++) {
        bw_tensor *view = &call->in[input]->tensor;
        if (view->buffer != buffer || !bw_is_last_use(call, input)) continue;
        bw_tensor copy;
        BW_TRY(bw_tensor_copy(view, &copy, call->err));
        bw_tensor_release(view);
        bw_tensor_move(&copy, view);
    }
    *claimed = bw_can_reuse(call, 0);
    return BW_OK;
}

bool bw_shapes_proven_equal(const bw_type *a, const bw_type *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!bw_sizes_proven_equal(a->shape[axis], b->shape[axis])) return false;
    return true;
}

bool bw_infer_may_equal(bw_infer *infer, int64_t a, int64_t b) {
    if (!bw_sizes_proven_equal(a, b)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return !bw_sizes_proven_different(a, b);
}

bool bw_infer_may_stretch(bw_infer *infer, const bw_type *from, const bw_type *to) {
    bool may_fit = true;
    for (int axis = 0; axis < from->rank; axis++) {
        int to_axis = axis + to->rank - from->rank;
        int64_t wanted = to_axis < 0 ? 1 : to->shape[to_axis];
        if (from->shape[axis] != 1 && !bw_infer_may_equal(infer, from->shape[axis], wanted)) may_fit = false;
    }
    return may_fit || bw_type_count(from) < 0 || bw_type_count(to) < 0;
}

bw_status bw_infer_shape_inputs(bw_infer *infer, int first) {
    bw_type *out = infer->out;
    BW_TRY(bw_check_rank(infer->in_count - first, infer->err));
    out->rank = infer->in_count - first;
    for (int axis = 0; axis < out->rank; axis++)
        BW_TRY(bw_infer_size(infer, first + axis, &out->shape[axis]));
    return bw_check_total_size(out, infer->err);
}

int bw_read_shape_inputs(const bw_call *call, int first, int64_t shape[]) {
    for (int input = first; input < call->in_count; input++)
        shape[input - first] = bw_in_integer(call, input);
    return call->in_count - first;
}

bw_status bw_check_rank(int rank, bw_error *err) {
    if (rank <= BW_MAX_RANK) return BW_OK;
    return bw_fail(err, BW_REFUSAL, "an array has %d dimensions, and the limit is %d", rank, BW_MAX_RANK);
}

bw_status bw_check_total_size(const bw_type *type, bw_error *err) {
    int64_t smallest[BW_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        smallest[axis] = bw_size_is_constant(type->shape[axis]) ? type->shape[axis] : 1;
    int64_t bytes;
    return bw_shape_bytes(type->dtype, type->rank, smallest, &bytes, err);
}

bw_status bw_infer_misuse(const bw_infer *infer, const char *expected) {
    return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: expected %s", infer->op->name, expected);
}
