/* concatenate, list_concatenate and list_stack. */
#include <inttypes.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status check_axis(bw_infer *infer, int rank) {
    if (rank == 0)
        return bw_fail(infer->err, BW_VALUE_ERROR, "zero-dimensional arrays cannot be concatenated");
    if (infer->attrs[0] < 0 || infer->attrs[0] >= rank)
        return bw_infer_misuse(infer, "an axis below the rank");
    return BW_OK;
}

static bw_status fail_mismatch(int axis, int64_t first_size, int64_t position, int64_t size, bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR,
                   "all the input array dimensions except for the concatenation axis must match exactly, but "
                   "along dimension %d, the array at index 0 has size %" PRId64
                   " and the array at index %" PRId64 " has size %" PRId64,
                   axis, first_size, position, size);
}

static bw_status fail_too_long(bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "total number of elements too large to concatenate");
}

static bw_status add_static_size(int64_t *total, int64_t size, bw_error *err) {
    if (*total == 0)
        *total = size;
    else if (bw_size_is_constant(*total) && bw_size_is_constant(size))
        return __builtin_add_overflow(*total, size, total) ? fail_too_long(err) : BW_OK;
    else if (size != 0)
        *total = BW_ANY_SIZE;
    return BW_OK;
}

static bw_status infer_concatenate(bw_infer *infer) {
    const bw_type *first = infer->in[0];
    BW_TRY(check_axis(infer, first->rank));
    bw_type *out = infer->out;
    *out = *first;
    for (int input = 1; input < infer->in_count; input++) {
        const bw_type *part = infer->in[input];
        if (part->dtype != first->dtype) return bw_infer_misuse(infer, "inputs of one dtype");
        if (part->rank != first->rank)
            return bw_fail(
                infer->err, BW_VALUE_ERROR,
                "all the input arrays must have same number of dimensions, but the array at index 0 "
                "has %d dimension(s) and the array at index %d has %d dimension(s)",
                first->rank, input, part->rank);
        for (int axis = 0; axis < first->rank; axis++) {
            int64_t size = part->shape[axis];
            if (axis == infer->attrs[0])
                BW_TRY(add_static_size(&out->shape[axis], size, infer->err));
            else if (!bw_infer_may_equal(infer, first->shape[axis], size))
                return fail_mismatch(axis, first->shape[axis], input, size, infer->err);
            else if (bw_size_is_constant(size))
                out->shape[axis] = size;
        }
    }
    return bw_check_total_size(out, infer->err);
}

/* The parts to join are the items of the op's list, or else its inputs. */
static int64_t count_parts(const bw_call *call) {
    return call->in[0]->list != NULL ? call->in[0]->list->length : call->in_count;
}

static const bw_tensor *get_part(const bw_call *call, int64_t position, bw_tensor *storage) {
    if (call->in[0]->list == NULL) return bw_in(call, (int)position);
    bw_list_borrow(call->in[0]->list, position, storage);
    return storage;
}

/* Sets the dtype and the shape of `joined`. */
static bw_status measure_parts(const bw_call *call, int joined_axis, bw_tensor *joined) {
    bw_tensor storage;
    bw_tensor_borrow(get_part(call, 0, &storage), joined);
    for (int64_t position = 1; position < count_parts(call); position++) {
        const bw_tensor *part = get_part(call, position, &storage);
        for (int axis = 0; axis < part->rank; axis++)
            if (axis != joined_axis && part->shape[axis] != joined->shape[axis])
                return fail_mismatch(axis, joined->shape[axis], position, part->shape[axis], call->err);
        int64_t *length = &joined->shape[joined_axis];
        if (__builtin_add_overflow(*length, part->shape[joined_axis], length))
            return fail_too_long(call->err);
    }
    int64_t bytes;
    return bw_shape_bytes(joined->dtype, joined->rank, joined->shape, &bytes, call->err);
}

/* The parts from `position` on go into the result, from `start` along the axis. */
typedef struct joining {
    const bw_call *call;
    int axis;
    int64_t position, start;
} joining;

/* A copy asks by itself only if it is large. */
static bool is_interrupted_at_part(int64_t position) {
    return position % 64 == 63 && bw_is_interrupted();
}

/* Copies a band along the first axis, which is all of it if the parts are joined along that. */
static void copy_band(void *context, int64_t begin, int64_t end) {
    const joining *job = context;
    const bw_tensor *out = bw_out(job->call, 0);
    bw_tensor storage, part, slot;
    bw_tensor_borrow(out, &slot);
    slot.data += job->start * out->strides[job->axis] + begin * out->strides[0];
    for (int64_t position = job->position; position < count_parts(job->call); position++) {
        if (is_interrupted_at_part(position)) return;
        bw_tensor_borrow(get_part(job->call, position, &storage), &part);
        if (job->axis > 0) {
            part.data += begin * part.strides[0];
            part.shape[0] = slot.shape[0] = end - begin;
        }
        slot.shape[job->axis] = part.shape[job->axis];
        bw_copy_elements(&slot, &part);
        slot.data += part.shape[job->axis] * out->strides[job->axis];
    }
}

/* Parts that share cache lines, as columns do, take turns within each band of rows. */
static void copy_parts(const bw_call *call, int axis, int64_t position, int64_t start) {
    enum { BAND_BYTES = 1 << 14, FEWEST_ROWS = 64, FEWEST_BANDS = 8 };
    const bw_tensor *out = bw_out(call, 0);
    if (bw_tensor_count(out) == 0) return;
    joining job = {call, axis, position, start};
    const int64_t band = BAND_BYTES / (bw_tensor_count(out) / out->shape[0] * bw_dtype_size(out->dtype));
    if (axis > 0 && band >= FEWEST_ROWS && out->shape[0] > FEWEST_BANDS * band)
        bw_parallel_for(out->shape[0], band, copy_band, &job);
    else
        copy_band(&job, 0, out->shape[0]);
}

/* Whether a view is in C order with dense rows, has no element twice, and ends inside its buffer. */
static bool fits_buffer(const bw_tensor *view) {
    int64_t extent = bw_dtype_size(view->dtype);
    if (view->strides[view->rank - 1] != extent) return false;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1) continue;
        int64_t span;
        if (view->strides[axis] < extent ||
            __builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &span) ||
            __builtin_add_overflow(extent, span, &extent))
            return false;
    }
    return extent <= view->buffer->data + view->buffer->capacity - view->data;
}

/* Spare room costs memory and contiguity, so only a concatenation's result that is being extended gets it. */
static bw_status run_concatenate(const bw_call *call) {
    int axis = (int)call->attrs[0];
    const bw_tensor *first = bw_in(call, 0);
    int64_t first_length = first->shape[axis];
    bw_tensor *out = bw_out(call, 0);
    bw_tensor joined;
    BW_TRY(measure_parts(call, axis, &joined));
    int64_t length = joined.shape[axis];

    bool grows = false;
    if (first->buffer->is_concatenation && bw_tensor_count(first) > 0 &&
        length - first_length <= first_length)
        BW_TRY(bw_claim_first_input(call, &grows));
    if (grows && fits_buffer(&joined)) {
        BW_TRY(bw_give_view(call, &joined));
        copy_parts(call, axis, 1, first_length);
        return BW_OK;
    }
    if (grows) joined.shape[axis] = 2 * first_length;
    BW_TRY(bw_tensor_new(joined.dtype, joined.rank, joined.shape, out, call->err));
    out->buffer->is_concatenation = true;
    out->shape[axis] = length;
    copy_parts(call, axis, 0, 0);
    return BW_OK;
}

static void vjp_concatenate(bw_vjp *vjp) {
    const int axis = (int)vjp->node->attrs[0];
    bw_ssa *start = bw_integer(vjp, 0);
    for (int input = 0; input < vjp->node->input_count; input++) {
        bw_ssa *stop = BW_EMIT(vjp, "add", start, bw_saved_size(vjp, bw_input_type(vjp, input)->shape[axis]));
        if (bw_wants(vjp, input))
            bw_give(vjp, input, bw_slice_along(vjp, vjp->adjoints[0], axis, start, stop));
        start = stop;
    }
}

static bw_status infer_list_concatenate(bw_infer *infer) {
    if (!infer->in[0]->is_list) return bw_infer_misuse(infer, "a list");
    BW_TRY(check_axis(infer, infer->in[0]->rank));
    *infer->out = *infer->in[0];
    infer->out->is_list = false;
    infer->out->shape[infer->attrs[0]] = BW_ANY_SIZE;
    bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return BW_OK;
}

static bw_status run_list_concatenate(const bw_call *call) {
    if (count_parts(call) == 0)
        return bw_fail(call->err, BW_VALUE_ERROR, "need at least one array to concatenate");
    int axis = (int)call->attrs[0];
    bw_tensor joined;
    BW_TRY(measure_parts(call, axis, &joined));
    BW_TRY(bw_tensor_new(joined.dtype, joined.rank, joined.shape, bw_out(call, 0), call->err));
    copy_parts(call, axis, 0, 0);
    return BW_OK;
}

static bw_status infer_list_stack(bw_infer *infer) {
    const bw_type *item = infer->in[0];
    if (!item->is_list) return bw_infer_misuse(infer, "a list");
    BW_TRY(bw_check_rank(item->rank + 1, infer->err));
    bool allows_empty = infer->attrs[0] != 0;
    if (!allows_empty) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *infer->out = (bw_type){.dtype = item->dtype, .rank = item->rank + 1, .shape = {BW_ANY_SIZE}};
    for (int axis = 0; axis < item->rank; axis++) {
        int64_t size = item->shape[axis];
        if (size == BW_ANY_SIZE) bw_infer_may_raise(infer, BW_VALUE_ERROR);
        infer->out->shape[axis + 1] = allows_empty && bw_size_is_symbol(size) ? BW_ANY_SIZE : size;
    }
    return BW_OK;
}

static bw_status stack_nothing(const bw_call *call) {
    if (call->attrs[0] == 0) return bw_fail(call->err, BW_VALUE_ERROR, "need at least one array to stack");
    const bw_type *type = call->out_types;
    int64_t shape[BW_MAX_RANK] = {0};
    for (int axis = 1; axis < type->rank; axis++)
        if (bw_size_is_constant(type->shape[axis])) shape[axis] = type->shape[axis];
    return bw_tensor_new(type->dtype, type->rank, shape, bw_out(call, 0), call->err);
}

static bw_status run_list_stack(const bw_call *call) {
    const bw_list *list = call->in[0]->list;
    if (list->length == 0) return stack_nothing(call);
    bw_tensor item, slot;
    bw_list_borrow(list, 0, &slot);
    int64_t shape[BW_MAX_RANK] = {list->length};
    for (int axis = 0; axis < slot.rank; axis++)
        shape[axis + 1] = slot.shape[axis];
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(list->dtype, list->rank + 1, shape, out, call->err));
    bw_tensor_set_contiguous_strides(&slot);
    int64_t item_bytes = bw_tensor_count(&slot) * bw_dtype_size(list->dtype);
    for (int64_t position = 0; position < list->length && !is_interrupted_at_part(position); position++) {
        bw_list_borrow(list, position, &item);
        if (!bw_has_shape(&item, slot.rank, slot.shape))
            return bw_fail(call->err, BW_VALUE_ERROR, "all input arrays must have the same shape");
        slot.data = out->data + position * item_bytes;
        bw_copy_elements(&slot, &item);
    }
    return BW_OK;
}

BW_OP(concatenate, .inputs = {1, BW_VARIADIC}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_IN_PLACE | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_concatenate,
      .run = run_concatenate, .vjp = vjp_concatenate, .batch = &bw_batch_along);

BW_OP(list_concatenate, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_LISTS | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_list_concatenate,
      .run = run_list_concatenate, .vjp = bw_vjp_list_concatenate, .batch = &bw_batch_along);

BW_OP(list_stack, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_LISTS | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_list_stack, .run = run_list_stack,
      .vjp = bw_vjp_list_stack, .batch = &bw_batch_list_stack);
