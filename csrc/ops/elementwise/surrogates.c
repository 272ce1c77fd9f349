/* Markers that give their first input, and take their derivatives from the others. They let a composed
 * function keep NumPy's own arithmetic for its value, where that arithmetic differentiates badly. */
#include <float.h>
#include <math.h>

#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/rules.h"

static bw_status infer_surrogate(bw_infer *infer) {
    const bool may_vary = bw_dtype_is_inexact(infer->in[0]->dtype), is_recall = infer->attr_count > 0;
    if (!(may_vary || is_recall) || !bw_types_alike(infer->in[0], infer->in[1]))
        return bw_infer_misuse(infer, "two inexact arrays of one kind");
    *infer->out = *infer->in[0];
    return BW_OK;
}

static bw_status infer_with_slope(bw_infer *infer) {
    const bw_type *y = infer->in[0];
    for (int i = 0; i < infer->in_count; i++) {
        if (!bw_dtype_is_inexact(y->dtype) || infer->in[i]->dtype != y->dtype || infer->in[i]->rank > y->rank)
            return bw_infer_misuse(infer, "inexact values of one dtype, which broadcast to the first");
    }
    *infer->out = *y;
    return BW_OK;
}

static bw_status infer_length(bw_infer *infer) {
    if (bw_infer_widens(infer)) return BW_OK;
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

static void vjp_with_slope(bw_vjp *vjp) {
    bw_give(vjp, 0, vjp->adjoints[0]);
    if (bw_wants(vjp, 1)) bw_give(vjp, 1, BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_saved_input(vjp, 2)));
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

static void emit_batched_slope(bw_batch *batch) {
    batch->inputs[0] = bw_varying_input(batch, 0);
    bw_batch_elementwise.emit(batch);
}

static const bw_batch_rule batch_with_slope = {.emit = emit_batched_slope};

BW_OP(surrogate, .inputs = {2, 2}, .attrs = {0, 1}, .results = 1,
      .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER, .infer = infer_surrogate, .run = bw_run_identity,
      .vjp = vjp_surrogate, .batch = &bw_batch_alike);

BW_OP(with_slope, .inputs = {3, 3}, .results = 1, .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER,
      .infer = infer_with_slope, .run = bw_run_identity, .vjp = vjp_with_slope, .batch = &batch_with_slope);

BW_OP(length, .inputs = {2, 2}, .attrs = {0, BW_MAX_RANK}, .results = 1,
      .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER | BW_TRAIT_ROOT, .infer = infer_length,
      .run = bw_run_identity, .vjp = vjp_length, .batch = &bw_batch_along);
