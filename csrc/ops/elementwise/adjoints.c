/* The tensor ops that only gradients use. */
#include "core/strided.h"
#include "kernels/loops/float_tests.h"
#include "kernels/loops/reduce.h"
#include "kernels/math/scalar_math.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/results.h"
#include "ops/rules.h"

static bw_status infer_marker(bw_infer *infer) {
    *infer->out = *infer->in[0];
    return BW_OK;
}

static bw_status infer_fit(bw_infer *infer) {
    infer->out->dtype = infer->in[0]->dtype;
    BW_TRY(bw_infer_shape_inputs(infer, 1));
    if (bw_shapes_proven_equal(infer->in[0], infer->out)) infer->same_as = 0;
    return BW_OK;
}

static bw_status give_zeros(bw_dtype dtype, int rank, const int64_t shape[], bw_tensor *out, bw_error *err) {
    bw_tensor zero, view;
    bw_tensor_set_scalar(&zero, dtype, (bw_scalar){0});
    bw_broadcast_to(&zero, rank, shape, &view);
    return bw_tensor_view(&view, out, err);
}

static bw_status stretch(const bw_tensor *x, int rank, const int64_t shape[], bw_tensor *out, bw_error *err) {
    bw_tensor view;
    if (bw_broadcast_to(x, rank, shape, &view)) return bw_tensor_view(&view, out, err);
    return give_zeros(x->dtype, rank, shape, out, err);
}

static bw_status run_fit(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    int64_t shape[BW_MAX_RANK], summed_shape[BW_MAX_RANK], bytes;
    const int rank = bw_read_shape_inputs(call, 1, shape);
    if (bw_has_shape(x, rank, shape)) return bw_run_identity(call);
    BW_TRY(bw_shape_bytes(x->dtype, rank, shape, &bytes, call->err));
    uint32_t axes = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        const int own = axis + rank - x->rank;
        const bool is_summed = own < 0 || shape[own] == 1;
        summed_shape[axis] = is_summed ? 1 : x->shape[axis];
        if (summed_shape[axis] != x->shape[axis]) axes |= 1U << axis;
    }
    if (axes == 0) return stretch(x, rank, shape, bw_out(call, 0), call->err);
    bw_tensor sums;
    BW_TRY(bw_tensor_new(x->dtype, x->rank, summed_shape, &sums, call->err));
    bw_status status = bw_reduce(BW_SUM, x, axes, sums.data, call->err);
    if (status == BW_OK) status = stretch(&sums, rank, shape, bw_out(call, 0), call->err);
    bw_tensor_release(&sums);
    return status;
}

static bw_status infer_mute(bw_infer *infer) {
    if (!bw_dtype_is_inexact(infer->in[0]->dtype) || !bw_dtype_is_inexact(infer->in[1]->dtype))
        return bw_infer_misuse(infer, "floats or complex numbers");
    return bw_infer_widens(infer) ? BW_OK : infer_marker(infer);
}

static bool holds_for_parts(bool (*test)(const bw_tensor *), const bw_tensor *x) {
    if (!bw_dtype_is_complex(x->dtype)) return test(x);
    bw_tensor part;
    bw_tensor_borrow(x, &part);
    part.dtype = bw_dtype_part(x->dtype);
    if (!test(&part)) return false;
    if (bw_tensor_count(x) > 0) part.data += bw_dtype_size(part.dtype);
    return test(&part);
}

static bw_status run_mute(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    if (!holds_for_parts(bw_all_zero, bw_in(call, 1)) || holds_for_parts(bw_all_finite, x))
        return bw_run_identity(call);
    return give_zeros(x->dtype, x->rank, x->shape, bw_out(call, 0), call->err);
}

static bw_status infer_recurrence(bw_infer *infer) {
    const bw_type *factors = infer->in[0], *terms = infer->in[1];
    if (!bw_dtype_is_inexact(terms->dtype) || !bw_types_alike(factors, terms) || infer->attrs[0] < 0 ||
        infer->attrs[0] >= terms->rank)
        return bw_infer_misuse(infer, "two float arrays of one kind, and an axis");
    if (bw_infer_widens(infer)) return BW_OK;
    if (!bw_shapes_proven_equal(factors, terms)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *infer->out = *terms;
    return BW_OK;
}

#define ELEMENTS(suffix, tensor) ((bw_element_##suffix *)(tensor)->data)
#define CARRY(suffix)                                                                                        \
    ELEMENTS(suffix, sums)                                                                                   \
    [i] += bw_chain_##suffix(ELEMENTS(suffix, factors)[i], ELEMENTS(suffix, sums)[i - inner])

/* Both are contiguous, and `sums` starts as the terms. */
static void run_along_axis(const bw_tensor *factors, const bw_tensor *sums, int axis) {
    int64_t inner = 1;
    for (int later = axis + 1; later < sums->rank; later++)
        inner *= sums->shape[later];
    const int64_t count = bw_tensor_count(sums), slab = inner * sums->shape[axis];
    for (int64_t start = 0; start < count; start += slab) {
        for (int64_t i = start + inner; i < start + slab; i++) {
            if (sums->dtype == BW_FLOAT32)
                CARRY(f32);
            else if (sums->dtype == BW_FLOAT64)
                CARRY(f64);
            else if (sums->dtype == BW_COMPLEX64)
                CARRY(c64);
            else
                CARRY(c128);
        }
    }
}

static bw_status run_recurrence(const bw_call *call) {
    if (!bw_has_shape(bw_in(call, 0), bw_in(call, 1)->rank, bw_in(call, 1)->shape))
        return bw_fail(call->err, BW_VALUE_ERROR, "recurrence: the shapes differ");
    BW_TRY(bw_tensor_copy(bw_in(call, 1), bw_out(call, 0), call->err));
    bw_tensor factors;
    BW_TRY(bw_tensor_contiguous(bw_in(call, 0), &factors, call->err));
    run_along_axis(&factors, bw_out(call, 0), (int)call->attrs[0]);
    bw_tensor_release(&factors);
    return BW_OK;
}

static bw_status infer_require_apart(bw_infer *infer) {
    bw_infer_may_raise(infer, BW_REFUSAL);
    return BW_OK;
}

static int64_t count_arrays(const bw_value *value) {
    return value->list == NULL ? 1 : value->list->length;
}

static const bw_tensor *array_at(const bw_value *value, int64_t position, bw_tensor *storage) {
    if (value->list == NULL) return &value->tensor;
    bw_list_borrow(value->list, position, storage);
    return storage;
}

static bool overlaps_any(const bw_tensor *array, const bw_value *others) {
    for (int64_t i = 0; i < count_arrays(others); i++) {
        bw_tensor storage;
        const bw_tensor *other = array_at(others, i, &storage);
        if (bw_tensor_is_shared(other) && bw_tensor_may_overlap(array, other)) return true;
    }
    return false;
}

static bw_status run_require_apart(const bw_call *call) {
    for (int64_t i = 0; i < count_arrays(call->in[0]); i++) {
        bw_tensor storage;
        const bw_tensor *written = array_at(call->in[0], i, &storage);
        for (int input = 1; bw_tensor_is_shared(written) && input < call->in_count; input++) {
            if (overlaps_any(written, call->in[input]))
                return bw_fail(call->err, BW_REFUSAL,
                               "a differentiated function writes here to an array that shares memory with "
                               "another one that it uses. Pass a copy of one of them.");
        }
    }
    return BW_OK;
}

#define MARKER(op_name, rule)                                                                                \
    BW_OP(op_name, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER,            \
          .infer = infer_marker, .run = bw_run_identity, .vjp = (rule), .batch = &bw_batch_rows)

MARKER(watch, bw_vjp_alias);
MARKER(stop_gradient, bw_vjp_constant);

/* The attributes are those of transforms/autodiff/checkpoints.h. */
BW_OP(checkpoint, .inputs = {1, 1}, .attrs = {0, 3}, .results = 1,
      .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER, .infer = infer_marker, .run = bw_run_identity,
      .vjp = bw_vjp_constant);

BW_OP(barrier, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_DISTINCT | BW_TRAIT_BRIEF,
      .infer = infer_marker, .run = bw_run_identity, .vjp = bw_vjp_alias, .batch = &bw_batch_rows);

BW_OP(fit, .inputs = {1, BW_VARIADIC}, .results = 1, .traits = BW_TRAIT_VIEW, .infer = infer_fit,
      .run = run_fit, .vjp = bw_vjp_stretch, .batch = &bw_batch_fit);

BW_OP(mute, .inputs = {2, 2}, .results = 1, .traits = BW_TRAIT_VIEW, .infer = infer_mute, .run = run_mute,
      .vjp = bw_vjp_alias, .batch = &bw_batch_mute);

BW_OP(recurrence, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .infer = infer_recurrence,
      .run = run_recurrence, .vjp = bw_vjp_recurrence, .batch = &bw_batch_along);

BW_OP(require_apart, .inputs = {2, BW_VARIADIC}, .traits = BW_TRAIT_DISTINCT | BW_TRAIT_LISTS,
      .infer = infer_require_apart, .run = run_require_apart, .batch = &bw_batch_never);
