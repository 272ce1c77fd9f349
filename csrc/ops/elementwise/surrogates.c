/* Markers that give their first input, and take their derivatives from their second. They let a composed
 * function keep NumPy's own arithmetic for its value, where that arithmetic differentiates badly. */
#include <float.h>
#include <math.h>

#include "ops/layout.h"
#include "ops/rules.h"

/* No gradient passes through float16 or complex values, so there is nothing to mark. */
static bool is_idle(bw_infer *infer) {
    const bw_dtype dtype = infer->in[1]->dtype;
    if (bw_dtype_is_inexact(dtype) && !bw_dtype_is_float(dtype)) infer->same_as = 0;
    return infer->same_as == 0;
}

static bw_status infer_surrogate(bw_infer *infer) {
    if (is_idle(infer)) return BW_OK;
    if (!bw_dtype_is_float(infer->in[0]->dtype) || !bw_types_alike(infer->in[0], infer->in[1]))
        return bw_infer_misuse(infer, "two float arrays of one kind");
    *infer->out = *infer->in[0];
    return BW_OK;
}

static bw_status infer_length(bw_infer *infer) {
    if (is_idle(infer)) return BW_OK;
    const bw_type *length = infer->in[0], *vectors = infer->in[1];
    bool fits = bw_dtype_is_float(length->dtype) && length->dtype == vectors->dtype &&
                length->rank + infer->attr_count == vectors->rank;
    for (int i = 0; fits && i < infer->attr_count; i++)
        fits = infer->attrs[i] > (i == 0 ? -1 : infer->attrs[i - 1]) && infer->attrs[i] < vectors->rank;
    if (!fits) return bw_infer_misuse(infer, "lengths, their float vectors, and the axes in order");
    *infer->out = *length;
    return BW_OK;
}

static void vjp_surrogate(bw_vjp *vjp) {
    bw_give(vjp, 1, vjp->adjoints[0]);
}

/* Makes one number for each vector fit the vectors. */
static bw_ssa *per_vector(bw_vjp *vjp, bw_ssa *x) {
    if (x->type->rank == 0) return x;
    for (int i = 0; i < vjp->node->attr_count; i++)
        x = bw_new_axis(vjp, x, (int)vjp->node->attrs[i]);
    return x;
}

static bw_ssa *sum_of_squares(bw_vjp *vjp, bw_ssa *x) {
    int64_t attrs[1 + BW_MAX_RANK] = {true};
    for (int i = 0; i < vjp->node->attr_count; i++)
        attrs[1 + i] = vjp->node->attrs[i];
    bw_ssa *squares = BW_EMIT(vjp, "multiply", x, x);
    return bw_emit(vjp, "reduce_sum", BW_VALUES(squares), attrs, 1 + vjp->node->attr_count);
}

/* Unit vectors, measured at a scale where the squares are in range. That of a zero vector is zero, and has
 * no derivative. */
static bw_ssa *rescaled_directions(bw_vjp *vjp, bw_ssa *x, bw_ssa *is_short, bw_ssa *is_long) {
    const double step = x->type->dtype == BW_FLOAT32 ? 0x1p90 : 0x1p600;
    bw_ssa *scale = BW_EMIT(vjp, "where", is_long, bw_real(vjp, 1 / step), bw_real(vjp, 1));
    x = BW_EMIT(vjp, "multiply", x, BW_EMIT(vjp, "where", is_short, bw_real(vjp, step), scale));
    return bw_direction(vjp, x, BW_EMIT(vjp, "sqrt", sum_of_squares(vjp, x)));
}

static void vjp_length(bw_vjp *vjp) {
    bw_ssa *x = bw_saved_input(vjp, 1), *g = per_vector(vjp, vjp->adjoints[0]);
    bw_ssa *length = per_vector(vjp, bw_saved_result(vjp, 0));
    const double shortest =
        sqrt(x->type->dtype == BW_FLOAT32 ? FLT_MIN / FLT_EPSILON : DBL_MIN / DBL_EPSILON);
    bw_ssa *is_short = BW_EMIT(vjp, "less", length, bw_real(vjp, shortest));
    bw_ssa *is_long = BW_EMIT(vjp, "isinf", length);
    bw_ssa *is_any_extreme = bw_fit(vjp, BW_EMIT(vjp, "bitwise_or", is_short, is_long), &(bw_sizes){0});
    bw_region *if_any = bw_enter_new_region(vjp);
    bw_ssa *careful = BW_EMIT(vjp, "chain", g, rescaled_directions(vjp, x, is_short, is_long));
    bw_leave(vjp);
    bw_region *if_none = bw_enter_new_region(vjp);
    bw_ssa *usual = BW_EMIT(vjp, "chain", BW_EMIT(vjp, "chain", g, BW_EMIT(vjp, "reciprocal", length)), x);
    bw_leave(vjp);
    bw_give(vjp, 1, bw_either(vjp, is_any_extreme, if_any, careful, if_none, usual));

    bw_ssa *bend = bw_bend_of(vjp, 0);
    if (bend == NULL) return;
    bw_ssa *is_zero =
        BW_EMIT(vjp, "equal", BW_EMIT(vjp, "add", length, BW_EMIT(vjp, "absolute", x)), bw_real(vjp, 0));
    bw_give(vjp, 1, bw_unknown_slope(vjp, is_zero, per_vector(vjp, bend), x));
}

void bw_vjp_squared_length(bw_vjp *vjp, bw_ssa *g) {
    bw_ssa *twice = per_vector(vjp, BW_EMIT(vjp, "add", g, g));
    bw_give(vjp, 1, BW_EMIT(vjp, "chain", twice, bw_saved_input(vjp, 1)));
}

BW_OP(surrogate, .inputs = {2, 2}, .results = 1, .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER,
      .infer = infer_surrogate, .run = bw_run_identity, .vjp = vjp_surrogate);

BW_OP(length, .inputs = {2, 2}, .attrs = {0, BW_MAX_RANK}, .results = 1,
      .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER | BW_TRAIT_ROOT, .infer = infer_length,
      .run = bw_run_identity, .vjp = vjp_length);
