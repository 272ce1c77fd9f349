/* The list ops that gradients need. A *blank* item stands for zeros of any shape: it is an array without
 * elements, or the scalar zero. */
#include "kernels/loops/map.h"
#include "ops/batch_rules.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status infer_loose_list(bw_infer *infer) {
    if (!infer->in[0]->is_list || !bw_dtype_is_inexact(infer->in[0]->dtype))
        return bw_infer_misuse(infer, "a list of floats");
    *infer->out = *infer->in[0];
    for (int axis = 0; axis < infer->out->rank; axis++)
        infer->out->shape[axis] = BW_ANY_SIZE;
    return BW_OK;
}

static bw_status resize(bw_list **list, int64_t length, bw_error *err) {
    if ((*list)->length == length) return BW_OK;
    BW_TRY(bw_list_make_unique(list, err));
    while ((*list)->length > length && (*list)->length > 0)
        bw_list_delete(*list, (*list)->length - 1);
    if ((*list)->length >= length) return BW_OK;
    bw_tensor blank;
    BW_TRY(bw_tensor_new((*list)->dtype, (*list)->rank, (const int64_t[BW_MAX_RANK]){0}, &blank, err));
    blank.scalar = (bw_scalar){0};
    bw_status status = BW_OK;
    while (status == BW_OK && (*list)->length < length)
        status = bw_list_insert(*list, (*list)->length, &blank, err);
    bw_tensor_release(&blank);
    return status;
}

static bw_status infer_resize(bw_infer *infer) {
    BW_TRY(bw_infer_expect_integer(infer, 1));
    return infer_loose_list(infer);
}

static bw_status run_resize(const bw_call *call) {
    bw_take(call, 0, call->out[0]);
    return resize(&call->out[0]->list, bw_in_integer(call, 1), call->err);
}

static bw_status infer_add(bw_infer *infer) {
    if (!bw_types_alike(infer->in[0], infer->in[1])) return bw_infer_misuse(infer, "lists of one kind");
    return infer_loose_list(infer);
}

static bw_status add_item(bw_list *list, int64_t position, const bw_tensor *added, bw_error *err) {
    if (bw_tensor_count(added) == 0) return BW_OK;
    bw_tensor item, sum;
    bw_list_borrow(list, position, &item);
    if (!bw_has_shape(&item, added->rank, added->shape)) {
        bw_list_set(list, position, added);
        return BW_OK;
    }
    BW_TRY(bw_tensor_new(item.dtype, item.rank, item.shape, &sum, err));
    const bw_loop add = bw_current_loops()->map[BW_SCALAR_add][item.dtype];
    bw_map(add, BW_CHUNK_PLAIN, &sum, (const bw_tensor *[]){&item, added}, 2);
    bw_list_set(list, position, &sum);
    bw_tensor_release(&sum);
    return BW_OK;
}

static bw_status run_add(const bw_call *call) {
    const bw_list *other = call->in[1]->list;
    bw_take(call, 0, call->out[0]);
    bw_list **list = &call->out[0]->list;
    if (other->length == 0) return BW_OK;
    BW_TRY(bw_list_make_unique(list, call->err));
    if ((*list)->length < other->length) BW_TRY(resize(list, other->length, call->err));
    for (int64_t position = 0; position < other->length; position++) {
        bw_tensor added;
        bw_list_borrow(other, position, &added);
        BW_TRY(add_item(*list, position, &added, call->err));
    }
    return BW_OK;
}

static bw_status infer_spread(bw_infer *infer) {
    if (infer->attrs[0] < BW_ITEM_WHOLE_AXIS) return bw_infer_misuse(infer, "a slice");
    const bw_type positions = {.rank = 1, .shape = {BW_ANY_SIZE}};
    BW_TRY(bw_infer_index(infer, &positions, 2, infer->out));
    return infer_resize(infer);
}

static bw_status run_spread(const bw_call *call) {
    const bw_list *source = call->in[0]->list;
    bw_list **list = &call->out[0]->list;
    BW_TRY(bw_list_new(source->dtype, source->rank, list, call->err));
    BW_TRY(resize(list, bw_in_integer(call, 1), call->err));
    int input = 2;
    bw_slice slice;
    BW_TRY(bw_read_slice(call, call->attrs[0], &input, (*list)->length, &slice));
    for (int64_t i = 0; i < slice.length && i < source->length; i++) {
        bw_tensor item;
        bw_list_borrow(source, i, &item);
        bw_list_set(*list, slice.start + i * slice.step, &item);
    }
    return BW_OK;
}

static bool has_axis(const bw_infer *infer) {
    return infer->attrs[0] >= 0 && infer->attrs[0] < infer->in[0]->rank;
}

static bw_status infer_sizes(bw_infer *infer) {
    if (!infer->in[0]->is_list || !has_axis(infer)) return bw_infer_misuse(infer, "a list and an axis");
    *infer->out = (bw_type){.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    return BW_OK;
}

static bw_status run_sizes(const bw_call *call) {
    const bw_list *list = call->in[0]->list;
    BW_TRY(bw_tensor_new(BW_INT64, 1, &list->length, bw_out(call, 0), call->err));
    for (int64_t position = 0; position < list->length; position++) {
        bw_tensor item;
        bw_list_borrow(list, position, &item);
        ((int64_t *)bw_out(call, 0)->data)[position] = item.shape[call->attrs[0]];
    }
    return BW_OK;
}

static bw_status infer_split(bw_infer *infer) {
    const bw_type *x = infer->in[0], *sizes = infer->in[infer->in_count - 1];
    const bool by_sizes = infer->in_count == 2;
    if (x->is_list || x->rank == 0 || infer->attr_count != by_sizes)
        return bw_infer_misuse(infer, "an array, alone or with sizes and an axis");
    if (by_sizes && (sizes->is_list || sizes->dtype != BW_INT64 || sizes->rank != 1 || !has_axis(infer)))
        return bw_infer_misuse(infer, "a vector of sizes and an axis");
    if (by_sizes) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *infer->out = (bw_type){.dtype = x->dtype, .rank = x->rank - !by_sizes, .is_list = true};
    for (int axis = 0; axis < infer->out->rank; axis++)
        infer->out->shape[axis] = BW_ANY_SIZE;
    return BW_OK;
}

static bw_status split_rows(const bw_tensor *x, bw_list *list, bw_error *err) {
    if (list->rank == 0) return bw_list_fill(list, x, err);
    bw_tensor row = {.buffer = x->buffer, .dtype = x->dtype, .rank = x->rank - 1};
    for (int axis = 0; axis < row.rank; axis++) {
        row.shape[axis] = x->shape[axis + 1];
        row.strides[axis] = x->strides[axis + 1];
    }
    for (int64_t i = 0; i < x->shape[0]; i++) {
        row.data = bw_tensor_count(x) == 0 ? x->data : x->data + i * x->strides[0];
        BW_TRY(bw_list_insert(list, i, &row, err));
    }
    return BW_OK;
}

static bw_status split_by_sizes(const bw_tensor *x, const bw_tensor *sizes, int axis, bw_list *list,
                                bw_error *err) {
    bw_tensor part;
    bw_tensor_borrow(x, &part);
    for (int64_t i = 0, start = 0; i < sizes->shape[0]; i++, start += part.shape[axis]) {
        part.shape[axis] = *(const int64_t *)(sizes->data + i * sizes->strides[0]);
        if (part.shape[axis] < 0 || part.shape[axis] > x->shape[axis] - start)
            return bw_fail(err, BW_VALUE_ERROR, "list_split: the sizes do not fit the array");
        part.data = bw_tensor_count(&part) == 0 ? x->data : x->data + start * x->strides[axis];
        BW_TRY(bw_list_insert(list, i, &part, err));
    }
    return BW_OK;
}

static bw_status run_split(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    BW_TRY(bw_list_new(x->dtype, call->out_types[0].rank, &call->out[0]->list, call->err));
    bw_list *list = call->out[0]->list;
    if (call->in_count == 1) return split_rows(x, list, call->err);
    return split_by_sizes(x, bw_in(call, 1), (int)call->attrs[0], list, call->err);
}

#define ADJOINT_OP(op, least_inputs, most_inputs, least_attrs, most_attrs, rule, batching)                   \
    BW_OP(list_##op, .inputs = {least_inputs, most_inputs}, .attrs = {least_attrs, most_attrs},              \
          .results = 1, .traits = BW_TRAIT_LISTS, .infer = infer_##op, .run = run_##op, .vjp = (rule),       \
          .batch = &bw_batch_list_##batching)

ADJOINT_OP(resize, 2, 2, 0, 0, bw_vjp_list_resize, edit);
ADJOINT_OP(add, 2, 2, 0, 0, bw_vjp_list_add, edit);
ADJOINT_OP(spread, 2, 5, 1, 1, bw_vjp_list_spread, edit);
ADJOINT_OP(sizes, 1, 1, 1, 1, NULL, measure);

BW_OP(list_split, .inputs = {1, 2}, .attrs = {0, 1}, .results = 1,
      .traits = BW_TRAIT_LISTS | BW_TRAIT_COLLECTS, .infer = infer_split, .run = run_split,
      .vjp = bw_vjp_list_split, .batch = &bw_batch_list_split);
