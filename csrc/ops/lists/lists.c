/* Lists, with Python's indices and errors. The ops that join their items are in concatenate.c. */
#include "core/strided.h"
#include "ops/batch_rules.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status expect_list(const bw_infer *infer) {
    return infer->in[0]->is_list ? BW_OK : bw_infer_misuse(infer, "a list");
}

/* For a list that gains the last input, or that input's items. */
static bw_status infer_widened(bw_infer *infer, bool gains_list) {
    BW_TRY(expect_list(infer));
    const bw_type *gained = infer->in[infer->in_count - 1];
    bw_type *out = infer->out;
    *out = *infer->in[0];
    if (gained->is_list != gains_list || gained->dtype != out->dtype || gained->rank != out->rank)
        return bw_infer_misuse(infer, "items of the list's dtype and rank");
    for (int axis = 0; axis < out->rank; axis++)
        if (gained->shape[axis] != out->shape[axis]) out->shape[axis] = BW_ANY_SIZE;
    return BW_OK;
}

/* For an op whose second input must be the position of an item. */
static bw_status infer_position(bw_infer *infer) {
    BW_TRY(expect_list(infer));
    bw_infer_may_raise(infer, BW_INDEX_ERROR);
    *infer->out = *infer->in[0];
    return bw_infer_expect_integer(infer, 1);
}

static bw_status read_position(const bw_call *call, const char *role, int64_t *position) {
    *position = bw_in_integer(call, 1);
    if (bw_wrap_index(position, call->in[0]->list->length)) return BW_OK;
    return bw_fail(call->err, BW_INDEX_ERROR, "%s out of range", role);
}

/* Makes the result a list with the first input's items that the op may change. */
static bw_status open_list(const bw_call *call) {
    bw_take(call, 0, call->out[0]);
    return bw_list_make_unique(&call->out[0]->list, call->err);
}

/* Copies items of one word, from the slice's item `done` on, as far as the list has room. Gives how many. */
static int64_t append_words(bw_list *list, const bw_list *source, bw_slice slice, int64_t done) {
    if (bw_list_item_bytes(list->dtype, list->rank) != sizeof(uint64_t)) return 0;
    const int64_t room = list->capacity - list->first - list->length, left = slice.length - done;
    const int64_t count = left < room ? left : room;
    const uint64_t *from = bw_list_slot(source, slice.start + done * slice.step, 0);
    uint64_t *to = bw_list_slot(list, list->length, 0);
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * slice.step];
    list->length += count;
    return count;
}

static bw_status append_slice(bw_list *list, const bw_list *source, bw_slice slice, bw_error *err) {
    for (int64_t done = 0; done < slice.length; done++) {
        done += append_words(list, source, slice, done);
        if (done == slice.length) break;
        bw_tensor item;
        bw_list_borrow(source, slice.start + done * slice.step, &item);
        BW_TRY(bw_list_insert(list, list->length, &item, err));
    }
    return BW_OK;
}

static bw_status infer_append(bw_infer *infer) {
    return infer_widened(infer, false);
}

static bw_status run_append(const bw_call *call) {
    BW_TRY(open_list(call));
    bw_list *list = call->out[0]->list;
    return bw_list_insert(list, list->length, bw_in(call, 1), call->err);
}

/* A list_append for residuals. A small view is copied: it would keep its whole buffer alive, and make each
 * later update of that buffer a copy. */
static bw_status run_record(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 1);
    if (!bw_is_small_view(x, x->rank)) return run_append(call);
    BW_TRY(open_list(call));
    bw_tensor copy;
    BW_TRY(bw_tensor_copy(x, &copy, call->err));
    bw_status status = bw_list_insert(call->out[0]->list, call->out[0]->list->length, &copy, call->err);
    bw_tensor_release(&copy);
    return status;
}

static bw_status infer_insert(bw_infer *infer) {
    BW_TRY(bw_infer_expect_integer(infer, 1));
    return infer_widened(infer, false);
}

static bw_status run_insert(const bw_call *call) {
    BW_TRY(open_list(call));
    bw_list *list = call->out[0]->list;
    int64_t position = bw_in_integer(call, 1);
    if (!bw_wrap_index(&position, list->length)) position = position < 0 ? 0 : list->length;
    return bw_list_insert(list, position, bw_in(call, 2), call->err);
}

static bw_status infer_extend(bw_infer *infer) {
    return infer_widened(infer, true);
}

static bw_status run_extend(const bw_call *call) {
    BW_TRY(open_list(call));
    const bw_list *other = call->in[1]->list;
    return append_slice(call->out[0]->list, other, (bw_slice){.step = 1, .length = other->length}, call->err);
}

static bw_status infer_set(bw_infer *infer) {
    BW_TRY(infer_position(infer));
    return infer_widened(infer, false);
}

static bw_status run_set(const bw_call *call) {
    int64_t position;
    BW_TRY(read_position(call, "list assignment index", &position));
    BW_TRY(open_list(call));
    bw_list_set(call->out[0]->list, position, bw_in(call, 2));
    return BW_OK;
}

static bw_status run_put(const bw_call *call) {
    if (bw_in_integer(call, 1) != call->in[0]->list->length) return run_set(call);
    return run_insert(call);
}

static bw_status infer_of(bw_infer *infer) {
    bw_type *out = infer->out;
    *out = *infer->in[0];
    for (int i = 1; i < infer->in_count; i++) {
        if (!bw_types_alike(infer->in[i], out)) return bw_infer_misuse(infer, "items of one dtype and rank");
        for (int axis = 0; axis < out->rank; axis++)
            if (infer->in[i]->shape[axis] != out->shape[axis]) out->shape[axis] = BW_ANY_SIZE;
    }
    out->is_list = true;
    return BW_OK;
}

static bw_status run_of(const bw_call *call) {
    BW_TRY(bw_list_new(bw_in(call, 0)->dtype, bw_in(call, 0)->rank, &call->out[0]->list, call->err));
    for (int i = 0; i < call->in_count; i++)
        BW_TRY(bw_list_insert(call->out[0]->list, i, bw_in(call, i), call->err));
    return BW_OK;
}

static bw_status run_delete(const bw_call *call) {
    int64_t position;
    BW_TRY(read_position(call, "list assignment index", &position));
    BW_TRY(open_list(call));
    bw_list_delete(call->out[0]->list, position);
    return BW_OK;
}

static bw_status infer_get(bw_infer *infer) {
    BW_TRY(infer_position(infer));
    infer->out->is_list = false;
    return BW_OK;
}

static bw_status run_get(const bw_call *call) {
    int64_t position;
    BW_TRY(read_position(call, "list index", &position));
    bw_tensor item;
    bw_list_borrow(call->in[0]->list, position, &item);
    return bw_tensor_view(&item, bw_out(call, 0), call->err);
}

static bw_status infer_length(bw_infer *infer) {
    *infer->out = bw_scalar_type(BW_INT64);
    return expect_list(infer);
}

static bw_status run_length(const bw_call *call) {
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64, (bw_scalar){.i64 = call->in[0]->list->length});
    return BW_OK;
}

static bw_status infer_slice(bw_infer *infer) {
    BW_TRY(expect_list(infer));
    if (infer->attrs[0] < BW_ITEM_WHOLE_AXIS) return bw_infer_misuse(infer, "a slice");
    const bw_type positions = {.rank = 1, .shape = {BW_ANY_SIZE}};
    BW_TRY(bw_infer_index(infer, &positions, 1, infer->out));
    *infer->out = *infer->in[0];
    if (infer->in_count == 1) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_slice(const bw_call *call) {
    const bw_list *source = call->in[0]->list;
    int input = 1;
    bw_slice slice;
    BW_TRY(bw_read_slice(call, call->attrs[0], &input, source->length, &slice));
    BW_TRY(bw_list_new(source->dtype, source->rank, &call->out[0]->list, call->err));
    return append_slice(call->out[0]->list, source, slice, call->err);
}

#define LIST_OP(op_name, arity, op_traits, infer_function, run_function, rule, batching)                     \
    BW_OP(op_name, .inputs = {arity, arity}, .results = 1, .traits = BW_TRAIT_LISTS | (op_traits),           \
          .infer = (infer_function), .run = (run_function), .vjp = (rule),                                   \
          .batch = &bw_batch_list_##batching)

#define EDITS (BW_TRAIT_MOVES_ELEMENTS | BW_TRAIT_BRIEF)

LIST_OP(list_append, 2, EDITS, infer_append, run_append, bw_vjp_list_append, insertion);
LIST_OP(list_record, 2, 0, infer_append, run_record, bw_vjp_list_append, insertion);
LIST_OP(list_insert, 3, EDITS, infer_insert, run_insert, bw_vjp_list_insert, insertion);
LIST_OP(list_extend, 2, BW_TRAIT_MOVES_ELEMENTS, infer_extend, run_extend, bw_vjp_list_extend, edit);
LIST_OP(list_set, 3, EDITS, infer_set, run_set, bw_vjp_list_set, insertion);
LIST_OP(list_put, 3, EDITS, infer_set, run_put, bw_vjp_list_put, insertion);
LIST_OP(list_delete, 2, EDITS, infer_position, run_delete, bw_vjp_list_delete, edit);
LIST_OP(list_get, 2, EDITS, infer_get, run_get, bw_vjp_list_get, edit);
LIST_OP(list_length, 1, BW_TRAIT_BRIEF, infer_length, run_length, NULL, measure);

BW_OP(list_of, .inputs = {1, BW_VARIADIC}, .results = 1,
      .traits = BW_TRAIT_MOVES_ELEMENTS | BW_TRAIT_COLLECTS, .infer = infer_of, .run = run_of,
      .vjp = bw_vjp_list_of, .batch = &bw_batch_alike);

BW_OP(list_slice, .inputs = {1, 4}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_LISTS | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_slice, .run = run_slice,
      .vjp = bw_vjp_list_slice, .batch = &bw_batch_list_edit);
