#include "ops/indexing/index.h"

#include <inttypes.h>

#include "ir/graph.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/rules.h"

/* A slice's operands, by the position of their bits in its item. */
enum { START, STOP, STEP, SLICE_PARTS };

static bool has_part(int64_t item, int part) {
    return ((item >> part) & 1) != 0;
}

bw_status bw_fail_out_of_bounds(int64_t index, int64_t axis, int64_t size, bw_error *err) {
    return bw_fail(err, BW_INDEX_ERROR,
                   "index %" PRId64 " is out of bounds for axis %" PRId64 " with size %" PRId64, index, axis,
                   size);
}

bw_status bw_fail_too_many_indices(int rank, int count, bw_error *err) {
    return bw_fail(err, BW_INDEX_ERROR,
                   "too many indices for array: array is %d-dimensional, but %d were indexed", rank, count);
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t lowest, int64_t highest) {
    if (bound < 0) bound += size;
    if (bound < lowest) return lowest;
    return bound > highest ? highest : bound;
}

static bw_status resolve_slice(int64_t item, const int64_t parts[], int64_t size, bw_slice *slice,
                               bw_error *err) {
    int64_t step = has_part(item, STEP) ? parts[STEP] : 1;
    if (step == 0) return bw_fail(err, BW_VALUE_ERROR, "slice step cannot be zero");
    bool forwards = step > 0;
    int64_t lowest = forwards ? 0 : -1;
    int64_t highest = lowest + size;
    int64_t start = forwards ? lowest : highest;
    int64_t stop = forwards ? highest : lowest;
    if (has_part(item, START)) start = clamp_bound(parts[START], size, lowest, highest);
    if (has_part(item, STOP)) stop = clamp_bound(parts[STOP], size, lowest, highest);

    int64_t length = forwards ? stop - start : start - stop;
    if (length < 0) length = 0;
    if (length > 0 && step != 1) length = (forwards ? length - 1 : 1 - length) / step + 1;
    *slice = (bw_slice){.start = length > 0 ? start : 0, .step = length > 1 ? step : 1, .length = length};
    return BW_OK;
}

bw_status bw_read_slice(const bw_call *call, int64_t item, int *input, int64_t size, bw_slice *slice) {
    int64_t parts[SLICE_PARTS] = {0};
    for (int part = 0; part < SLICE_PARTS; part++)
        if (has_part(item, part)) parts[part] = bw_in_integer(call, (*input)++);
    return resolve_slice(item, parts, size, slice, call->err);
}

static void add_axis(bw_tensor *view, int64_t size, int64_t stride) {
    view->shape[view->rank] = size;
    view->strides[view->rank++] = stride;
}

bw_status bw_index_view(const bw_call *call, const bw_tensor *x, int first, bw_tensor *view) {
    view->buffer = x->buffer;
    view->dtype = x->dtype;
    view->rank = 0;
    int64_t offset = 0;
    int input = first;
    int axis = 0;
    for (int i = 0; i < call->attr_count; i++) {
        int64_t item = call->attrs[i];
        if (item == BW_ITEM_NEW_AXIS) {
            add_axis(view, 1, 0);
            continue;
        }
        if (item == BW_ITEM_INTEGER) {
            int64_t index = bw_in_integer(call, input++);
            if (!bw_wrap_index(&index, x->shape[axis]))
                return bw_fail_out_of_bounds(index, axis, x->shape[axis], call->err);
            offset += index * x->strides[axis];
        } else if (item == BW_ITEM_WHOLE_AXIS) {
            add_axis(view, x->shape[axis], x->strides[axis]);
        } else {
            bw_slice slice;
            BW_TRY(bw_read_slice(call, item, &input, x->shape[axis], &slice));
            offset += slice.start * x->strides[axis];
            add_axis(view, slice.length, slice.step * x->strides[axis]);
        }
        axis++;
    }
    for (; axis < x->rank; axis++)
        add_axis(view, x->shape[axis], x->strides[axis]);
    /* An empty tensor's strides may lead outside its memory. */
    view->data = bw_tensor_count(view) == 0 ? x->data : x->data + offset;
    return BW_OK;
}

static bw_status check_items(bw_infer *infer, int rank, int first) {
    int operand_count = 0;
    int indexed = 0;
    int result_rank = rank;
    for (int i = 0; i < infer->attr_count; i++) {
        int64_t item = infer->attrs[i];
        if (item == BW_ITEM_INTEGER) {
            operand_count++;
            result_rank--;
        } else if (item == BW_ITEM_NEW_AXIS) {
            result_rank++;
        } else if (item >> SLICE_PARTS == 1) {
            operand_count += has_part(item, START) + has_part(item, STOP) + has_part(item, STEP);
        } else if (item != BW_ITEM_WHOLE_AXIS) {
            return bw_infer_misuse(infer, "index items as attributes");
        }
        indexed += item != BW_ITEM_NEW_AXIS;
    }
    if (first + operand_count != infer->in_count) return bw_infer_misuse(infer, "the operands of its items");
    for (int input = first; input < infer->in_count; input++)
        BW_TRY(bw_infer_expect_integer(infer, input));
    if (indexed > rank) return bw_fail_too_many_indices(rank, indexed, infer->err);
    return bw_check_rank(result_rank, infer->err);
}

static bw_status infer_integer(bw_infer *infer, int input, int axis, int64_t size) {
    const bw_tensor *constant = bw_infer_constant(infer, input);
    if (constant == NULL || !bw_size_is_constant(size)) {
        bw_infer_may_raise(infer, BW_INDEX_ERROR);
        return BW_OK;
    }
    int64_t index = constant->scalar.i64;
    return bw_wrap_index(&index, size) ? BW_OK : bw_fail_out_of_bounds(index, axis, size, infer->err);
}

static bw_status infer_slice(bw_infer *infer, int64_t item, int *input, int64_t size, int64_t *length) {
    int64_t parts[SLICE_PARTS] = {[STEP] = 1};
    bool is_static = true;
    for (int part = 0; part < SLICE_PARTS; part++) {
        if (!has_part(item, part)) continue;
        const bw_ssa *operand = infer->inputs[(*input)++];
        const bw_tensor *constant = bw_ssa_constant(operand);
        bool stops_at_end =
            part == STOP && !has_part(item, STEP) && bw_size_is_symbol(size) && operand->symbol == size;
        if (stops_at_end) {
            item -= BW_SLICE_STOP;
        } else if (constant != NULL) {
            parts[part] = constant->scalar.i64;
        } else {
            is_static = false;
            if (part == STEP) bw_infer_may_raise(infer, BW_VALUE_ERROR);
        }
    }
    /* A slice that takes all of the longest axis takes all of any other. */
    int64_t longest = bw_size_is_constant(size) ? size : INT64_MAX;
    bw_slice slice;
    BW_TRY(resolve_slice(item, parts, longest, &slice, infer->err));
    if (size == 0 || (is_static && slice.length == longest))
        *length = size;
    else
        *length = is_static && bw_size_is_constant(size) ? slice.length : BW_ANY_SIZE;
    return BW_OK;
}

bw_status bw_infer_index(bw_infer *infer, const bw_type *x, int first, bw_type *out) {
    BW_TRY(check_items(infer, x->rank, first));
    *out = bw_scalar_type(x->dtype);
    int input = first;
    int axis = 0;
    for (int i = 0; i < infer->attr_count; i++) {
        int64_t item = infer->attrs[i];
        if (item == BW_ITEM_NEW_AXIS) {
            out->shape[out->rank++] = 1;
            continue;
        }
        if (item == BW_ITEM_INTEGER)
            BW_TRY(infer_integer(infer, input++, axis, x->shape[axis]));
        else if (item == BW_ITEM_WHOLE_AXIS)
            out->shape[out->rank++] = x->shape[axis];
        else
            BW_TRY(infer_slice(infer, item, &input, x->shape[axis], &out->shape[out->rank++]));
        axis++;
    }
    for (; axis < x->rank; axis++)
        out->shape[out->rank++] = x->shape[axis];
    return BW_OK;
}

static bw_status infer_index(bw_infer *infer) {
    BW_TRY(bw_infer_index(infer, infer->in[0], 1, infer->out));
    if (infer->in_count == 1 && infer->out->rank == infer->in[0]->rank) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_index(const bw_call *call) {
    bw_tensor view;
    BW_TRY(bw_index_view(call, bw_in(call, 0), 1, &view));
    return bw_give_view(call, &view);
}

BW_OP(index, .inputs = {1, BW_VARIADIC}, .attrs = {0, BW_VARIADIC}, .results = 1,
      .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES, .infer = infer_index, .run = run_index,
      .vjp = bw_vjp_index, .batch = &bw_batch_index);
