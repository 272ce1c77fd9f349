#include "ops/indexing/gather.h"

#include <stdio.h>
#include <string.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "kernels/linalg/gemm.h"
#include "ops/batch_rules.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/rules.h"

enum { ELEMENTS_PER_TASK = 1 << 15 };

/* Starts NumPy's message for arrays that do not broadcast. `name_array` continues it. */
static void start_mismatch(bw_error *err) {
    bw_error_set(err, BW_INDEX_ERROR,
                 "shape mismatch: indexing arrays could not be broadcast together with shapes ");
}

static void name_array(int rank, const int64_t shape[], bw_error *err) {
    size_t length = strlen(err->message);
    if (rank > 0)
        snprintf(err->message + length, sizeof err->message - length, "%s ", bw_shape_text(rank, shape).text);
}

static bw_status check_indices(const bw_tensor *indices, int64_t axis, int64_t size, bw_error *err) {
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &indices, 1); more; more = bw_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            int64_t index = *(const int64_t *)(walk.data[0] + i * walk.step[0]);
            if (!bw_wrap_index(&index, size)) return bw_fail_out_of_bounds(index, axis, size, err);
        }
    }
    return BW_OK;
}

/* The shape that the arrays broadcast to. A mismatch is an IndexError here, not a ufunc's ValueError. */
static bw_status infer_index_shape(bw_infer *infer, int first, bw_type *out) {
    unsigned earlier = infer->raises;
    infer->raises = 0;
    bw_status status = bw_infer_broadcast(infer, first, infer->in_count - first, out);
    infer->raises = earlier | (infer->raises != 0 ? BW_STATUS_BIT(BW_INDEX_ERROR) : 0);
    if (status != BW_VALUE_ERROR) return status;
    start_mismatch(infer->err);
    for (int input = first; input < infer->in_count; input++)
        name_array(infer->in[input]->rank, infer->in[input]->shape, infer->err);
    return BW_INDEX_ERROR;
}

/* NumPy checks scalars first and always, and arrays only if they select something. `is_checked` says that
 * this kind is sure to be checked. */
static bw_status infer_bounds(bw_infer *infer, int first, bool of_scalars, bool is_checked) {
    const int64_t *axes = infer->attrs + infer->attr_count - (infer->in_count - first);
    for (int axis = 0; first + axis < infer->in_count; axis++) {
        if ((infer->in[first + axis]->rank == 0) != of_scalars) continue;
        const bw_tensor *indices = bw_infer_constant(infer, first + axis);
        int64_t size = infer->in[0]->shape[axis];
        bool is_known = indices != NULL && bw_size_is_constant(size);
        if (is_known && check_indices(indices, axes[axis], size, infer->err) == BW_OK) continue;
        if (is_known && is_checked && infer->raises == 0) return BW_INDEX_ERROR;
        bw_infer_may_raise(infer, BW_INDEX_ERROR);
    }
    return BW_OK;
}

bw_status bw_infer_selection(bw_infer *infer, int first, bw_type *out) {
    const bw_type *x = infer->in[0];
    int array_count = infer->in_count - first;
    for (int input = first; input < infer->in_count; input++)
        if (infer->in[input]->dtype != BW_INT64) return bw_infer_misuse(infer, "int64 indices");
    if (array_count > x->rank) return bw_fail_too_many_indices(x->rank, array_count, infer->err);
    if (infer->attr_count != infer->in_count - 1)
        return bw_infer_misuse(infer, "an axis number for each index");
    *out = bw_scalar_type(x->dtype);
    BW_TRY(infer_bounds(infer, first, true, true));
    BW_TRY(infer_index_shape(infer, first, out));
    BW_TRY(bw_check_rank(out->rank + x->rank - array_count, infer->err));
    int64_t selected = bw_type_count(out);
    if (selected != 0) BW_TRY(infer_bounds(infer, first, false, selected > 0));
    for (int axis = array_count; axis < x->rank; axis++)
        out->shape[out->rank++] = x->shape[axis];
    return bw_check_total_size(out, infer->err);
}

bw_status bw_selection_start(const bw_call *call, int first, const bw_tensor *x, bw_selection *selection) {
    int array_count = call->in_count - first;
    const int64_t *axes = call->attrs + call->attr_count - array_count;
    const bw_tensor *arrays[BW_MAX_RANK];
    for (int axis = 0; axis < array_count; axis++) {
        arrays[axis] = bw_in(call, first + axis);
        if (arrays[axis]->rank == 0)
            BW_TRY(check_indices(arrays[axis], axes[axis], x->shape[axis], call->err));
    }
    if (bw_broadcast_shapes(arrays, array_count, &selection->index_rank, selection->shape, call->err) !=
        BW_OK) {
        start_mismatch(call->err);
        for (int axis = 0; axis < array_count; axis++)
            name_array(arrays[axis]->rank, arrays[axis]->shape, call->err);
        return BW_INDEX_ERROR;
    }
    selection->rank = selection->index_rank;
    for (int axis = array_count; axis < x->rank; axis++)
        selection->shape[selection->rank++] = x->shape[axis];
    int64_t bytes;
    BW_TRY(bw_shape_bytes(x->dtype, selection->rank, selection->shape, &bytes, call->err));
    selection->scratch = NULL;
    selection->count = 1;
    for (int axis = 0; axis < selection->index_rank; axis++)
        selection->count *= selection->shape[axis];
    return BW_OK;
}

/* Adds the bytes that each index moves along one axis of `x`. */
static bw_status add_offsets(const bw_tensor *indices, int64_t axis_number, int64_t size, int64_t stride,
                             int64_t *offsets, bw_error *err) {
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, &indices, 1); more; more = bw_walk_next(&walk)) {
        const char *row = walk.data[0];
        for (int64_t i = 0, length = walk.length, step = walk.step[0]; i < length; i++) {
            int64_t index = *(const int64_t *)(row + i * step);
            if (!bw_wrap_index(&index, size)) return bw_fail_out_of_bounds(index, axis_number, size, err);
            *offsets++ += index * stride;
        }
    }
    return BW_OK;
}

bw_status bw_selection_locate(const bw_call *call, int first, const bw_tensor *x, bw_selection *selection) {
    int array_count = call->in_count - first;
    const bw_tensor *array = bw_in(call, first);
    if (array_count == 1 && bw_tensor_is_contiguous(array) && !bw_tensor_may_overlap(array, x) &&
        bw_indices_below((const int64_t *)array->data, selection->count, x->shape[0])) {
        selection->positions = (const int64_t *)array->data;
        selection->scale = x->strides[0];
        return BW_OK;
    }

    int64_t bytes;
    BW_TRY(bw_shape_bytes(BW_INT64, 1, &selection->count, &bytes, call->err));
    int64_t *offsets = selection->inline_positions;
    if (selection->count > BW_SELECTION_INLINE) {
        BW_TRY(bw_buffer_new((size_t)bytes, &selection->scratch, call->err));
        offsets = (int64_t *)selection->scratch->data;
    }
    memset(offsets, 0, (size_t)bytes);
    selection->positions = offsets;
    selection->scale = 1;
    const int64_t *axes = call->attrs + call->attr_count - array_count;
    for (int axis = 0; axis < array_count; axis++) {
        bw_tensor indices;
        bw_broadcast_to(bw_in(call, first + axis), selection->index_rank, selection->shape, &indices);
        BW_TRY(add_offsets(&indices, axes[axis], x->shape[axis], x->strides[axis], offsets, call->err));
    }
    return BW_OK;
}

bool bw_selection_pack(const bw_selection *selection, const bw_tensor *tensor, bw_tensor *packed) {
    int64_t shape[BW_MAX_RANK] = {selection->count};
    int rank = 1;
    for (int axis = selection->index_rank; axis < selection->rank; axis++)
        shape[rank++] = selection->shape[axis];
    return bw_reshape_view(tensor, rank, shape, packed);
}

enum { ELEMENTS_PER_POLL = 1 << 19 };

/* Moves items between a tensor and their packed form, a row of each item at a time. */
typedef struct transfer {
    const bw_selection *selection;
    const bw_tensor *x;
    const bw_tensor *packed;
    bool writes;
    bw_scatter_mode mode;
} transfer;

static void borrow_item(const bw_tensor *tensor, int item_rank, bw_tensor *item) {
    bw_tensor_borrow(tensor, item);
    item->rank = item_rank;
    for (int axis = 0; axis < item_rank; axis++) {
        item->shape[axis] = tensor->shape[tensor->rank - item_rank + axis];
        item->strides[axis] = tensor->strides[tensor->rank - item_rank + axis];
    }
}

static void transfer_items(void *context, int64_t begin, int64_t end) {
    const transfer *job = context;
    bw_tensor listed, packed;
    borrow_item(job->x, job->packed->rank - 1, &listed);
    borrow_item(job->packed, job->packed->rank - 1, &packed);
    int64_t pitch = job->packed->strides[0];
    const bw_tensor *operands[] = {&listed, &packed};
    bw_walk walk;
    for (bool more = bw_walk_start(&walk, operands, 2); more; more = bw_walk_next(&walk)) {
        bw_indexed_rows rows = {
            .dtype = listed.dtype,
            .count = end - begin,
            .length = walk.length,
            .positions = job->selection->positions + begin,
            .scale = job->selection->scale,
            .table = walk.data[0],
            .table_step = walk.step[0],
            .packed = walk.data[1] + begin * pitch,
            .pitch = pitch,
            .packed_step = walk.step[1],
        };
        if (job->writes)
            bw_scatter_rows(&rows, job->mode);
        else
            bw_gather_rows(&rows);
    }
}

void bw_selection_write(const bw_selection *selection, const bw_tensor *x, const bw_tensor *packed,
                        bw_scatter_mode mode) {
    transfer job = {.selection = selection, .x = x, .packed = packed, .writes = true, .mode = mode};
    if (selection->count == 0) return;
    const int64_t at_once = ELEMENTS_PER_POLL / (bw_tensor_count(packed) / selection->count + 1) + 1;
    for (int64_t begin = 0; begin < selection->count; begin += at_once) {
        if (begin > 0 && bw_is_interrupted()) return;
        transfer_items(&job, begin, selection->count - begin < at_once ? selection->count : begin + at_once);
    }
}

static void read_selection(const bw_selection *selection, const bw_tensor *x, const bw_tensor *out) {
    int64_t elements = bw_tensor_count(out);
    if (elements == 0) return;
    bw_tensor packed;
    bw_selection_pack(selection, out, &packed);
    transfer job = {.selection = selection, .x = x, .packed = &packed};
    int64_t items_per_task = ELEMENTS_PER_TASK / (elements / selection->count) + 1;
    bw_parallel_for(selection->count, items_per_task, transfer_items, &job);
}

/* A weight has a packed form here only if the graph multiplies by its transpose: passes/weight_uses.c. */
static bool read_packed_rows(const bw_selection *selection, const bw_tensor *x, const bw_tensor *out) {
    bw_buffer *packed = (x->buffer->flags & BW_BUFFER_VARIABLE) != 0 ? bw_buffer_get_cache(x->buffer) : NULL;
    if (packed == NULL) return false;
    const bw_gemm product = {.dtype = x->dtype, .depth = x->shape[1], .columns = x->shape[0]};
    const int64_t row_bytes = x->shape[1] * bw_dtype_size(x->dtype);
    for (int64_t i = 0; i < selection->count; i++) {
        const int64_t row = selection->positions[i] * selection->scale / x->strides[0];
        bw_gemm_unpack_column(&product, packed->data, row, out->data + i * row_bytes);
    }
    bw_buffer_release(packed);
    return true;
}

static bw_status infer_gather(bw_infer *infer) {
    return bw_infer_selection(infer, 1, infer->out);
}

static bw_status run_gather(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    bw_tensor *out = bw_out(call, 0);
    bw_selection selection;
    BW_TRY(bw_selection_start(call, 1, x, &selection));
    BW_TRY(bw_tensor_new(x->dtype, selection.rank, selection.shape, out, call->err));
    bw_status status = bw_selection_locate(call, 1, x, &selection);
    if (status == BW_OK && !read_packed_rows(&selection, x, out)) read_selection(&selection, x, out);
    bw_buffer_release(selection.scratch);
    return status;
}

BW_OP(gather, .inputs = {2, BW_VARIADIC}, .attrs = {1, BW_VARIADIC}, .results = 1,
      .traits = BW_TRAIT_REARRANGES, .infer = infer_gather, .run = run_gather, .vjp = bw_vjp_gather,
      .batch = &bw_batch_gather);
