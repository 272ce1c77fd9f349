/* Batches Python's arithmetic, and the ops that only gradients use. */
#include "ops/batch_rules.h"
#include "ops/registry.h"

/* ---- Python's numbers. Sums and products of integers run item by item, which checks them best. ---- */

static bw_batch_plan plan_python_number(const bw_node *node, const bool varies[]) {
    (void)varies;
    const bw_dtype dtype = node->inputs[0]->type->dtype;
    const bool takes_integers = node->op == &bw_op_py_remainder || node->op == &bw_op_py_int;
    if (bw_dtype_is_complex(dtype) || dtype == BW_UINT64 || !(bw_dtype_is_float(dtype) || takes_integers))
        return BW_ITEM_BY_ITEM;
    return node->raises == 0 ? BW_BATCHES : BW_BATCHES_GUARDED;
}

static bw_ssa *overflows(bw_vjp *code, bw_ssa *power, bw_ssa *base, bw_ssa *exponent) {
    bw_ssa *were_finite =
        BW_EMIT(code, "bitwise_and", BW_EMIT(code, "isfinite", base), BW_EMIT(code, "isfinite", exponent));
    return BW_EMIT(code, "bitwise_and", were_finite,
                   BW_EMIT(code, "invert", BW_EMIT(code, "isfinite", power)));
}

static bw_ssa *is_beyond_int64(bw_vjp *code, bw_ssa *x) {
    bw_ssa *least = bw_scalar_of_dtype(code, x->type->dtype, INT64_MIN);
    bw_ssa *fits = BW_EMIT(code, "bitwise_and", BW_EMIT(code, "less_equal", least, x),
                           BW_EMIT(code, "less", x, BW_EMIT(code, "negative", least)));
    return BW_EMIT(code, "invert", fits);
}

static void emit_python_number(bw_batch *batch) {
    bw_vjp *code = batch->code;
    const bw_op *op = batch->node->op;
    const int last = batch->node->input_count - 1;
    bw_ssa *x = batch->inputs[0], *y = batch->inputs[last];
    if (op == &bw_op_py_int) {
        batch->results[0] = bw_emit(code, "cast", BW_VALUES(x), BW_ATTRS(BW_INT64));
        if (batch->node->raises != 0) bw_flag_failures(batch, is_beyond_int64(code, x));
    } else if (op == &bw_op_py_power) {
        batch->results[0] = BW_EMIT(code, "float_power", x, y);
        bw_flag_failures(batch, overflows(code, batch->results[0], x, y));
    } else {
        const char *name = op == &bw_op_py_divide      ? "divide"
                           : op == &bw_op_py_remainder ? "remainder"
                                                       : "floor_divide";
        batch->results[0] = BW_EMIT(code, name, x, y);
        bw_ssa *zero = bw_scalar_of_dtype(code, y->type->dtype, 0);
        if (batch->node->raises != 0)
            bw_flag_failures(batch, BW_EMIT(code, "equal", bw_varying_input(batch, last), zero));
    }
}

/* ---- Gradients' ops ---- */

static void emit_fit(bw_batch *batch) {
    bw_vjp *code = batch->code;
    const int rank = batch->node->input_count - 1;
    bw_ssa *x = bw_align(code, batch->inputs[0], rank);
    const int surplus = x->type->rank - 1 - rank;
    bw_ssa *inputs[2 + BW_MAX_RANK] = {x, batch->count};
    for (int axis = 0; axis < surplus + rank; axis++)
        inputs[2 + axis] = axis < surplus ? bw_integer(code, 1) : batch->inputs[1 + axis - surplus];
    x = bw_emit(code, "fit", inputs, 2 + surplus + rank, NULL, 0);
    batch->results[0] = surplus > 0 ? bw_reshape_leading(code, x, BW_VALUES(batch->count), 1 + surplus) : x;
}

/* A matrix that all items share stays one, and is muted only if no item has an adjoint. */
static bw_batch_plan plan_mute(const bw_node *node, const bool varies[]) {
    (void)node;
    return varies[0] ? BW_BATCHES : BW_STAYS_UNIFORM;
}

static void emit_mute(bw_batch *batch) {
    bw_vjp *code = batch->code;
    if (!batch->varies[0] || !batch->varies[1]) {
        bw_batch_again(batch, NULL, 0);
        return;
    }
    bw_ssa *x = batch->inputs[0], *g = batch->inputs[1];
    int64_t attrs[BW_MAX_RANK] = {false};
    for (int axis = 1; axis < g->type->rank; axis++)
        attrs[axis] = axis;
    bw_ssa *has_adjoint = BW_EMIT(code, "not_equal", g, bw_scalar_of_dtype(code, g->type->dtype, 0));
    if (g->type->rank > 1)
        has_adjoint = bw_emit(code, "reduce_sum", BW_VALUES(has_adjoint), attrs, g->type->rank);
    bw_ssa *is_kept = BW_EMIT(code, "bitwise_or", BW_EMIT(code, "isfinite", x),
                              bw_align(code, has_adjoint, x->type->rank - 1));
    batch->results[0] = BW_EMIT(code, "where", is_kept, x, bw_scalar_of_dtype(code, x->type->dtype, 0));
}

const bw_batch_rule bw_batch_python_number = {plan_python_number, emit_python_number};
const bw_batch_rule bw_batch_fit = {bw_plan_first_input, emit_fit};
const bw_batch_rule bw_batch_mute = {plan_mute, emit_mute};
