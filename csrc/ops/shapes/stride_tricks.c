/* The ops that show how an array lies in memory, or read that memory in another way. */

#include "core/strided.h"
#include "kernels/loops/indexed.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/vjp.h"

/* Such an argument is read through a copy, whose bytes and strides are not the original's. */
static bw_status require_original(const bw_tensor *x, bw_error *err) {
    if (x->buffer == NULL || (x->buffer->flags & BW_BUFFER_ALIGNED_COPY) == 0) return BW_OK;
    return bw_fail(err, BW_REFUSAL,
                   "a graph cannot look at the memory of a byte-swapped or unaligned array. Pass a copy in "
                   "native order, such as `x.astype(x.dtype.name)`.");
}

static bool is_aligned(const bw_tensor *view) {
    const uint64_t mask = (uint64_t)bw_dtype_size(bw_dtype_part(view->dtype)) - 1;
    uint64_t bits = (uintptr_t)view->data;
    for (int axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1) bits |= (uint64_t)view->strides[axis];
    return (bits & mask) == 0 || bw_tensor_count(view) == 0;
}

static bw_status refuse_unaligned(bw_error *err) {
    return bw_fail(err, BW_REFUSAL, "the elements of this view are not aligned. Take it of a `.copy()`.");
}

/* ---- Questions ---- */

static bw_status infer_stride(bw_infer *infer) {
    if (infer->attrs[0] < 0 || infer->attrs[0] >= infer->in[0]->rank)
        return bw_infer_misuse(infer, "an axis below the rank");
    *infer->out = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status run_stride(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    BW_TRY(require_original(x, call->err));
    bw_tensor_set_scalar(bw_out(call, 0), BW_INT64, (bw_scalar){.i64 = x->strides[call->attrs[0]]});
    return BW_OK;
}

static bw_status infer_bool(bw_infer *infer) {
    *infer->out = bw_scalar_type(BW_BOOL);
    return BW_OK;
}

static bw_status run_is_writeable(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    BW_TRY(require_original(x, call->err));
    const bool is_locked = bw_tensor_is_shared(x) && (x->buffer->flags & BW_BUFFER_READ_ONLY) != 0;
    bw_tensor_set_scalar(bw_out(call, 0), BW_BOOL, (bw_scalar){.u64 = !is_locked});
    return BW_OK;
}

static bw_status run_may_overlap(const bw_call *call) {
    const bw_tensor *a = bw_in(call, 0), *b = bw_in(call, 1);
    BW_TRY(require_original(a, call->err));
    BW_TRY(require_original(b, call->err));
    const bool overlaps = bw_tensor_is_shared(a) && bw_tensor_is_shared(b) && bw_tensor_may_overlap(a, b);
    bw_tensor_set_scalar(bw_out(call, 0), BW_BOOL, (bw_scalar){.u64 = overlaps});
    return BW_OK;
}

/* ---- reinterpret ---- */

/* Turns the length of the last axis into that of the view. */
static bw_status rescale(int64_t *length, int64_t from, int64_t to, bw_error *err) {
    int64_t bytes;
    if (__builtin_mul_overflow(*length, from, &bytes) || bytes % to != 0)
        return bw_fail(err, BW_VALUE_ERROR,
                       "When changing to a larger dtype, its size must be a divisor of the total size in "
                       "bytes of the last axis of the array.");
    *length = bytes / to;
    return BW_OK;
}

static bw_status infer_reinterpret(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    bw_type *out = infer->out;
    *out = *x;
    BW_TRY(bw_infer_dtype_attr(infer, 0, &out->dtype));
    if (out->dtype == x->dtype) infer->same_as = 0;
    const int64_t from = bw_dtype_size(x->dtype), to = bw_dtype_size(out->dtype);
    if (from == to) return BW_OK;
    if (x->rank == 0)
        return bw_fail(infer->err, BW_VALUE_ERROR,
                       "Changing the dtype of a 0d array is only supported if the itemsize is unchanged");
    if (to > from) bw_infer_may_raise(infer, BW_REFUSAL);
    int64_t *length = &out->shape[out->rank - 1];
    if (bw_size_is_constant(*length)) return rescale(length, from, to, infer->err);
    if (to > from) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *length = BW_ANY_SIZE;
    return BW_OK;
}

/* Borrows `x` under another dtype, or returns false if that takes a copy. */
static bool borrow_as(const bw_tensor *x, bw_dtype dtype, int64_t length, bw_tensor *view) {
    const int64_t from = bw_dtype_size(x->dtype), to = bw_dtype_size(dtype);
    bw_tensor_borrow(x, view);
    view->dtype = dtype;
    if (from == to) return is_aligned(view);
    const int last = x->rank - 1;
    view->shape[last] = length;
    view->strides[last] = to;
    const bool is_dense = x->shape[last] == 1 || x->strides[last] == from || bw_tensor_count(x) == 0;
    return is_dense && is_aligned(view);
}

static bw_status run_reinterpret(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    const bw_dtype dtype = call->out_types->dtype;
    BW_TRY(require_original(x, call->err));
    int64_t length = x->rank > 0 ? x->shape[x->rank - 1] : 1;
    BW_TRY(rescale(&length, bw_dtype_size(x->dtype), bw_dtype_size(dtype), call->err));
    bw_tensor view;
    if (borrow_as(x, dtype, length, &view)) return bw_give_view(call, &view);
    if (bw_tensor_is_shared(x)) return refuse_unaligned(call->err);

    bw_tensor copy;
    BW_TRY(bw_tensor_copy(x, &copy, call->err));
    borrow_as(&copy, dtype, length, &view);
    const bw_status status = bw_tensor_view(&view, bw_out(call, 0), call->err);
    bw_tensor_release(&copy);
    return status;
}

/* Between complex numbers and pairs of their parts. */
static void vjp_reinterpret(bw_vjp *vjp) {
    const bw_dtype dtype = bw_input_type(vjp, 0)->dtype;
    if (bw_dtype_part(dtype) != bw_dtype_part(bw_result_type(vjp, 0)->dtype)) bw_vjp_refuse(vjp, "view");
    bw_ssa *g = BW_EMIT(vjp, "copy", bw_conjugated(vjp, vjp->adjoints[0]));
    bw_give(vjp, 0, bw_conjugated(vjp, bw_emit(vjp, "reinterpret", BW_VALUES(g), BW_ATTRS(dtype))));
}

/* ---- Views whose elements overlap ---- */

/* An op would overwrite a unique buffer in place, so only shared memory can be viewed in this way. */
static bw_status give_overlapping(const bw_call *call, const bw_tensor *view) {
    if (bw_tensor_is_shared(view)) return bw_give_view(call, view);
    return bw_tensor_copy(view, bw_out(call, 0), call->err);
}

static bw_status count_windows(int64_t size, int64_t width, int64_t *count, bw_error *err) {
    if (width < 0) return bw_fail(err, BW_VALUE_ERROR, "`window_shape` cannot contain negative values");
    if (width > size)
        return bw_fail(err, BW_VALUE_ERROR, "window shape cannot be larger than input array shape");
    if (__builtin_add_overflow(size - width, 1, count)) return bw_out_of_memory(err);
    return BW_OK;
}

static bw_status infer_windows(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    bw_type *out = infer->out;
    const int64_t axis = infer->attrs[0];
    if (axis < 0 || axis >= x->rank) return bw_infer_misuse(infer, "an axis below the rank");
    BW_TRY(bw_check_rank(x->rank + 1, infer->err));
    BW_TRY(bw_infer_expect_integer(infer, 1));
    *out = *x;
    int64_t *width = &out->shape[out->rank++];
    BW_TRY(bw_infer_size(infer, 1, width));
    if (bw_size_is_constant(x->shape[axis]) && bw_size_is_constant(*width)) {
        BW_TRY(count_windows(x->shape[axis], *width, &out->shape[axis], infer->err));
    } else {
        out->shape[axis] = BW_ANY_SIZE;
        bw_infer_may_raise(infer, BW_VALUE_ERROR);
    }
    return bw_check_total_size(out, infer->err);
}

static bw_status run_windows(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    const int64_t axis = call->attrs[0], width = bw_in_integer(call, 1);
    bw_tensor view;
    bw_tensor_borrow(x, &view);
    BW_TRY(count_windows(x->shape[axis], width, &view.shape[axis], call->err));
    view.shape[view.rank] = width;
    view.strides[view.rank++] = x->strides[axis];
    int64_t bytes;
    BW_TRY(bw_shape_bytes(view.dtype, view.rank, view.shape, &bytes, call->err));
    return give_overlapping(call, &view);
}

/* Each element gets the sum over the windows that hold it. `scatter` takes the axis at the front. */
static void vjp_windows(bw_vjp *vjp) {
    const int axis = (int)vjp->node->attrs[0], rank = bw_input_type(vjp, 0)->rank;
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, 0));
    bw_sizes moved = sizes;
    moved.items[0] = sizes.items[axis];
    int64_t forth[BW_MAX_RANK] = {axis, rank}, back[BW_MAX_RANK] = {0};
    for (int other = 0, place = 1; other < rank; other++) {
        if (other == axis) continue;
        moved.items[place] = sizes.items[other];
        back[other] = place++;
        forth[place] = other;
    }
    bw_ssa *g = bw_emit(vjp, "transpose", BW_VALUES(vjp->adjoints[0]), forth, rank + 1);
    bw_ssa *starts = bw_new_axis(vjp, BW_EMIT(vjp, "iota", bw_size_of(vjp, g, 0)), 1);
    bw_ssa *places = BW_EMIT(vjp, "add", starts, BW_EMIT(vjp, "iota", bw_size_of(vjp, g, 1)));
    bw_ssa *zeros = bw_emit_sized(vjp, "full", bw_real(vjp, 0), &moved);
    bw_ssa *sums = bw_emit(vjp, "scatter", BW_VALUES(zeros, g, places), BW_ATTRS(BW_SCATTER_ADD, 0));
    bw_give(vjp, 0, bw_emit(vjp, "transpose", BW_VALUES(sums), back, rank));
}

/* After these come the strides, and then as many sizes. Only a view that has a gradient has `PLACES`. */
enum { START, WHOLE, PLACES };

static bool has_places(int input_count) {
    return input_count % 2 != 0;
}

static int first_stride(int input_count) {
    return PLACES + has_places(input_count);
}

static int first_size(int input_count) {
    return (first_stride(input_count) + input_count) / 2;
}

static bw_status infer_as_strided(bw_infer *infer) {
    if (infer->in[START]->rank == 0 || (has_places(infer->in_count) && infer->in[PLACES]->dtype != BW_INT64))
        return bw_infer_misuse(infer, "two arrays, perhaps places, and as many strides as sizes");
    for (int input = first_stride(infer->in_count); input < infer->in_count; input++)
        BW_TRY(bw_infer_expect_integer(infer, input));
    infer->out->dtype = infer->in[START]->dtype;
    bw_infer_may_raise(infer, BW_REFUSAL);
    return bw_infer_shape_inputs(infer, first_size(infer->in_count));
}

static bool lies_within(const bw_tensor *view, const bw_tensor *whole) {
    if (bw_tensor_count(view) == 0) return true;
    if (view->buffer != whole->buffer) return false;
    int64_t begin = view->data - whole->data, end = begin + bw_dtype_size(view->dtype);
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach)) return false;
        int64_t *side = reach < 0 ? &begin : &end;
        if (__builtin_add_overflow(*side, reach, side)) return false;
    }
    const bw_extent bounds = bw_extent_of(whole);
    return bounds.begin <= begin && end <= bounds.end;
}

static bw_status run_as_strided(const bw_call *call) {
    const bw_tensor *x = bw_in(call, START);
    BW_TRY(require_original(x, call->err));
    if (has_places(call->in_count) && !bw_tensor_is_contiguous(bw_in(call, WHOLE)))
        return bw_fail(
            call->err, BW_REFUSAL,
            "the gradient of `as_strided` needs an array in C order. Take the view of a `.copy()`.");
    bw_tensor view;
    bw_tensor_borrow(x, &view);
    view.rank = bw_read_shape_inputs(call, first_size(call->in_count), view.shape);
    int64_t bytes;
    BW_TRY(bw_shape_bytes(view.dtype, view.rank, view.shape, &bytes, call->err));
    bw_tensor_set_contiguous_strides(&view);
    /* A stride that leads to no element may be any number, which later arithmetic must not meet. */
    for (int axis = 0; axis < view.rank; axis++)
        if (bytes > 0 && view.shape[axis] > 1)
            view.strides[axis] = bw_in_integer(call, first_stride(call->in_count) + axis);
    if (!lies_within(&view, bw_in(call, WHOLE)))
        return bw_fail(call->err, BW_REFUSAL,
                       "this `as_strided` view of shape %s reaches outside its array. Check the strides, or "
                       "pass the whole array and slice it inside the function.",
                       bw_shape_text(view.rank, view.shape).text);
    return is_aligned(&view) ? give_overlapping(call, &view) : refuse_unaligned(call->err);
}

/* The view may reach beyond `START`, so it is the whole array that gets the sums. */
static void vjp_as_strided(bw_vjp *vjp) {
    if (!has_places(vjp->node->input_count)) {
        bw_vjp_refuse(vjp, "as_strided");
        return;
    }
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, WHOLE));
    bw_ssa *count = bw_integer(vjp, 1);
    for (int axis = 0; axis < sizes.rank; axis++)
        count = BW_EMIT(vjp, "multiply", count, sizes.items[axis]);
    bw_ssa *zeros = BW_EMIT(vjp, "full", bw_real(vjp, 0), count), *places = bw_saved_input(vjp, PLACES);
    bw_ssa *sums =
        bw_emit(vjp, "scatter", BW_VALUES(zeros, vjp->adjoints[0], places), BW_ATTRS(BW_SCATTER_ADD, 0));
    bw_give(vjp, WHOLE, bw_emit_sized(vjp, "reshape", sums, &sizes));
}

BW_OP(stride, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .infer = infer_stride, .run = run_stride,
      .batch = &bw_batch_never);

BW_OP(is_writeable, .inputs = {1, 1}, .results = 1, .infer = infer_bool, .run = run_is_writeable,
      .batch = &bw_batch_never);

BW_OP(may_overlap, .inputs = {2, 2}, .results = 1, .infer = infer_bool, .run = run_may_overlap,
      .batch = &bw_batch_never);

BW_OP(reinterpret, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1, .traits = BW_TRAIT_VIEW,
      .infer = infer_reinterpret, .run = run_reinterpret, .vjp = vjp_reinterpret);

BW_OP(windows, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES,
      .infer = infer_windows, .run = run_windows, .vjp = vjp_windows, .batch = &bw_batch_windows);

BW_OP(as_strided, .inputs = {4, BW_VARIADIC}, .results = 1, .traits = BW_TRAIT_VIEW,
      .infer = infer_as_strided, .run = run_as_strided, .vjp = vjp_as_strided, .batch = &bw_batch_never);
