#include "ops/batch.h"

#include "ops/index_items.h"
#include "ops/registry.h"

bw_ssa *bw_emit_safe(bw_vjp *code, const char *op, bw_ssa *const inputs[], int input_count,
                     const int64_t attrs[], int attr_count) {
    bw_builder *builder = code->builder;
    const unsigned raised = builder->raised;
    const int first_new = builder->graph->node_count;
    bw_ssa *result = bw_emit(code, op, inputs, input_count, attrs, attr_count);
    if (result->node != NULL && result->node->id >= first_new) result->node->raises = 0;
    builder->raised = raised;
    return result;
}

void bw_batch_again(bw_batch *batch, const int64_t attrs[], int attr_count) {
    bw_vjp *code = batch->code;
    if (code->status == BW_OK)
        code->status = bw_build_op(code->builder, batch->node->op, batch->inputs, batch->node->input_count,
                                   attrs, attr_count, batch->results, code->err);
}

void bw_batch_again_shifted(bw_batch *batch, int first_axis) {
    const bw_node *node = batch->node;
    int64_t attrs[1 + BW_MAX_RANK];
    for (int i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i] + (i >= first_axis);
    bw_batch_again(batch, attrs, node->attr_count);
}

bw_ssa *bw_scalar_of_dtype(bw_vjp *code, bw_dtype dtype, int64_t value) {
    return bw_emit(code, "cast", BW_VALUES(bw_integer(code, value)), BW_ATTRS(dtype));
}

bw_ssa *bw_spread(bw_vjp *code, bw_ssa *x, bw_ssa *count) {
    bw_ssa *inputs[2 + BW_MAX_RANK] = {x, count};
    for (int axis = 0; axis < x->type->rank; axis++)
        inputs[2 + axis] = bw_size_of(code, x, axis);
    /* A placeholder lacks the run-time sizes of its type, and only `fit` takes that. */
    const char *op = bw_type_count(x->type) < 0 ? "fit" : "broadcast";
    return bw_emit_safe(code, op, inputs, 2 + x->type->rank, NULL, 0);
}

bw_ssa *bw_blank_item(bw_vjp *code, bw_ssa *x) {
    bw_sizes sizes = {0};
    for (int axis = 1; axis < x->type->rank; axis++)
        sizes.items[sizes.rank++] = bw_size_of(code, x, axis);
    return bw_emit_sized(code, "broadcast", bw_scalar_of_dtype(code, x->type->dtype, 0), &sizes);
}

bw_ssa *bw_varying_input(bw_batch *batch, int input) {
    bw_ssa *x = batch->inputs[input];
    return batch->varies[input] ? x : bw_spread(batch->code, x, batch->count);
}

bw_ssa *bw_align(bw_vjp *code, bw_ssa *x, int rank) {
    const int missing = rank + 1 - x->type->rank;
    if (missing <= 0 || code->status != BW_OK) return x;
    int64_t items[BW_MAX_RANK] = {BW_ITEM_WHOLE_AXIS};
    for (int i = 1; i <= missing; i++)
        items[i] = BW_ITEM_NEW_AXIS;
    return bw_emit(code, "index", BW_VALUES(x), items, 1 + missing);
}

bw_ssa *bw_move_axis(bw_vjp *code, bw_ssa *x, int from, int to) {
    int64_t order[BW_MAX_RANK];
    for (int axis = 0, source = 0; axis < x->type->rank; axis++) {
        source += source == from;
        order[axis] = axis == to ? from : source++;
    }
    return bw_emit(code, "transpose", BW_VALUES(x), order, x->type->rank);
}

bw_ssa *bw_reshape_leading(bw_vjp *code, bw_ssa *x, bw_ssa *const leading[], int leading_count, int first) {
    bw_ssa *inputs[1 + 2 * BW_MAX_RANK] = {x};
    int count = 1;
    for (int i = 0; i < leading_count; i++)
        inputs[count++] = leading[i];
    for (int axis = first; axis < x->type->rank; axis++)
        inputs[count++] = bw_size_of(code, x, axis);
    return bw_emit_safe(code, "reshape", inputs, count, NULL, 0);
}

/* ---- Shared rules ---- */

bw_batch_plan bw_plan_first_input(const bw_node *node, const bool varies[]) {
    for (int input = 1; input < node->input_count; input++)
        if (varies[input]) return BW_ITEM_BY_ITEM;
    return BW_BATCHES;
}

/* Of these ops, only a power of integers looks at values before it computes. */
static bw_batch_plan plan_elementwise(const bw_node *node, const bool varies[]) {
    const bool is_checked = node->op == &bw_op_power && bw_dtype_is_signed(node->inputs[1]->type->dtype);
    return is_checked && varies[1] ? BW_BATCHES_FAILING : BW_BATCHES;
}

static void emit_elementwise(bw_batch *batch) {
    const bw_node *node = batch->node;
    for (int input = 0; input < node->input_count; input++)
        if (batch->varies[input])
            batch->inputs[input] = bw_align(batch->code, batch->inputs[input], node->results[0]->type->rank);
    bw_batch_again(batch, node->attrs, node->attr_count);
}

static void emit_rows(bw_batch *batch) {
    bw_batch_again(batch, batch->node->attrs, batch->node->attr_count);
}

static void emit_along(bw_batch *batch) {
    for (int input = 0; input < batch->node->input_count; input++)
        batch->inputs[input] = bw_varying_input(batch, input);
    bw_batch_again_shifted(batch, 0);
}

static void emit_alike(bw_batch *batch) {
    for (int input = 0; input < batch->node->input_count; input++)
        batch->inputs[input] = bw_varying_input(batch, input);
    emit_rows(batch);
}

static bw_batch_plan plan_never(const bw_node *node, const bool varies[]) {
    (void)node;
    (void)varies;
    return BW_ITEM_BY_ITEM;
}

const bw_batch_rule bw_batch_elementwise = {plan_elementwise, emit_elementwise};
const bw_batch_rule bw_batch_rows = {bw_plan_first_input, emit_rows};
const bw_batch_rule bw_batch_along = {NULL, emit_along};
const bw_batch_rule bw_batch_alike = {NULL, emit_alike};
const bw_batch_rule bw_batch_never = {plan_never, NULL};
