/* The real or the imaginary parts of a complex array, as a view and as a place to write. */
#include "core/strided.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status check_choice(const bw_infer *infer) {
    if (bw_dtype_is_complex(infer->in[0]->dtype) && (infer->attrs[0] == 0 || infer->attrs[0] == 1))
        return BW_OK;
    return bw_infer_misuse(infer, "a complex array, and 0 or 1");
}

static void borrow_part(const bw_tensor *whole, int64_t which, bw_tensor *part) {
    bw_tensor_borrow(whole, part);
    part->dtype = bw_dtype_part(whole->dtype);
    if (bw_tensor_count(whole) > 0) part->data += which * bw_dtype_size(part->dtype);
}

static bw_status infer_part(bw_infer *infer) {
    BW_TRY(check_choice(infer));
    *infer->out = *infer->in[0];
    infer->out->dtype = bw_dtype_part(infer->in[0]->dtype);
    return BW_OK;
}

static bw_status run_part(const bw_call *call) {
    bw_tensor part;
    borrow_part(bw_in(call, 0), call->attrs[0], &part);
    return bw_give_view(call, &part);
}

static bw_status infer_with_part(bw_infer *infer) {
    const bw_type *whole = infer->in[0], *values = infer->in[1];
    BW_TRY(check_choice(infer));
    if (values->dtype != bw_dtype_part(whole->dtype) || values->rank != whole->rank)
        return bw_infer_misuse(infer, "values of the part's dtype and rank");
    if (!bw_shapes_proven_equal(whole, values)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    *infer->out = *whole;
    return BW_OK;
}

static bool are_same_elements(const bw_tensor *a, const bw_tensor *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return a->data == b->data;
}

static bw_status run_with_part(const bw_call *call) {
    const bw_tensor *whole = bw_in(call, 0), *values = bw_in(call, 1);
    if (!bw_has_shape(values, whole->rank, whole->shape))
        return bw_fail(call->err, BW_VALUE_ERROR, "with_part: the shapes differ");
    bw_tensor part;
    borrow_part(whole, call->attrs[0], &part);
    /* As after a store to the part of a shared array, which must stay the array that it is. */
    if (are_same_elements(&part, values)) return bw_run_identity(call);
    bool is_claimed;
    BW_TRY(bw_claim_first_input(call, &is_claimed));
    BW_TRY(is_claimed ? bw_run_identity(call) : bw_tensor_copy(whole, bw_out(call, 0), call->err));
    borrow_part(bw_out(call, 0), call->attrs[0], &part);
    bw_copy_elements(&part, values);
    return BW_OK;
}

static void vjp_part(bw_vjp *vjp) {
    const bw_scalar_op op = vjp->node->attrs[0] == 0 ? BW_SCALAR_real : BW_SCALAR_imag;
    bw_give(vjp, 0, bw_complex_share(vjp, op, 0, vjp->adjoints[0]));
}

static void vjp_with_part(bw_vjp *vjp) {
    const int replaced = (int)vjp->node->attrs[0];
    bw_ssa *g = vjp->adjoints[0], *zero = bw_number(vjp, bw_input_type(vjp, 1)->dtype, 0);
    bw_give(vjp, 1, bw_complex_share(vjp, BW_SCALAR_complex, replaced, g));
    bw_give(vjp, 0,
            replaced == 0 ? BW_EMIT(vjp, "complex", zero, BW_EMIT(vjp, "imag", g))
                          : BW_EMIT(vjp, "complex", BW_EMIT(vjp, "real", g), zero));
}

BW_OP(part, .inputs = {1, 1}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_VIEW | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_part, .run = run_part,
      .vjp = vjp_part, .batch = &bw_batch_rows);

BW_OP(with_part, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_IN_PLACE | BW_TRAIT_MOVES_ELEMENTS, .infer = infer_with_part, .run = run_with_part,
      .vjp = vjp_with_part, .batch = &bw_batch_alike);
