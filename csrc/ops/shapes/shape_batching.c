/* Batches the ops that give elements another shape. */
#include "ops/batch_rules.h"

/* Tries the node on one item's shape, since the message lists the sizes. */
static void check_sizes(bw_batch *batch) {
    if (batch->node->raises == 0) return;
    bw_ssa *x = batch->inputs[0];
    batch->inputs[0] = bw_blank_item(batch->code, x);
    bw_batch_again(batch, batch->node->attrs, batch->node->attr_count);
    batch->inputs[0] = x;
}

/* `op(x, count, sizes...)`. A constant takes the place of -1, which no items would leave open. */
static bw_ssa *with_sizes(bw_batch *batch, const char *op, bw_ssa *x) {
    const bw_type *item = batch->node->results[0]->type;
    bw_ssa *inputs[2 + BW_MAX_RANK] = {x, batch->count};
    for (int axis = 0; axis < item->rank; axis++) {
        const bool is_known = bw_size_is_constant(item->shape[axis]);
        inputs[2 + axis] = is_known ? bw_integer(batch->code, item->shape[axis]) : batch->inputs[1 + axis];
    }
    return bw_emit(batch->code, op, inputs, 2 + item->rank, NULL, 0);
}

static void emit_reshape(bw_batch *batch) {
    check_sizes(batch);
    for (int axis = 0; batch->node->raises != 0 && axis < batch->node->input_count - 1; axis++)
        batch->inputs[1 + axis] = bw_size_of(batch->code, batch->results[0], axis);
    batch->results[0] = with_sizes(batch, "reshape", batch->inputs[0]);
}

/* `broadcast` and `full`, whose result is as good as a new array: a write to it makes one. */
static void emit_stretch(bw_batch *batch) {
    if (batch->node->inputs[0]->type->rank > 0) check_sizes(batch);
    bw_ssa *x = bw_align(batch->code, batch->inputs[0], batch->node->results[0]->type->rank);
    batch->results[0] = with_sizes(batch, "broadcast", x);
}

static void emit_transpose(bw_batch *batch) {
    int64_t order[BW_MAX_RANK] = {0};
    for (int axis = 0; axis < batch->node->attr_count; axis++)
        order[1 + axis] = batch->node->attrs[axis] + 1;
    bw_batch_again(batch, order, 1 + batch->node->attr_count);
}

static void emit_windows(bw_batch *batch) {
    bw_batch_again_shifted(batch, 0);
}

const bw_batch_rule bw_batch_reshape = {bw_plan_first_input, emit_reshape};
const bw_batch_rule bw_batch_stretch = {bw_plan_first_input, emit_stretch};
const bw_batch_rule bw_batch_transpose = {NULL, emit_transpose};
const bw_batch_rule bw_batch_windows = {bw_plan_first_input, emit_windows};
