/* Batches lists. One list serves all items, so its length and the positions in it must be uniform. The
 * transform has given the items' axis to every list that an op makes another from. */
#include "ops/batch_rules.h"

static bw_batch_plan plan_edit(const bw_node *node, const bool varies[]) {
    for (int input = 1; input < node->input_count; input++)
        if (varies[input] && !node->inputs[input]->type->is_list) return BW_ITEM_BY_ITEM;
    return BW_BATCHES;
}

static void emit_edit(bw_batch *batch) {
    bw_batch_again(batch, batch->node->attrs, batch->node->attr_count);
}

/* The last input is the item. */
static bw_batch_plan plan_insertion(const bw_node *node, const bool varies[]) {
    return node->input_count == 3 && varies[1] ? BW_ITEM_BY_ITEM : BW_BATCHES;
}

static void emit_insertion(bw_batch *batch) {
    const int item = batch->node->input_count - 1;
    batch->inputs[item] = bw_varying_input(batch, item);
    emit_edit(batch);
}

static bw_batch_plan plan_measure(const bw_node *node, const bool varies[]) {
    (void)node;
    (void)varies;
    return BW_STAYS_UNIFORM;
}

static void emit_measure(bw_batch *batch) {
    bw_batch_again_shifted(batch, 0);
}

static void emit_split(bw_batch *batch) {
    if (batch->node->input_count == 1) batch->inputs[0] = bw_move_axis(batch->code, batch->inputs[0], 0, 1);
    bw_batch_again_shifted(batch, 0);
}

/* The blank of a list of scalars is a zero, which can be stacked. With the items' axis it is empty. */
static bw_ssa *fill_blanks(bw_batch *batch, bw_ssa *list) {
    bw_vjp *code = batch->code;
    bw_ssa *zero = bw_scalar_of_dtype(code, list->type->dtype, 0),
           *length = BW_EMIT(code, "list_length", list);
    bw_ssa *zeros = bw_emit_safe(code, "broadcast", BW_VALUES(zero, length, batch->count), NULL, 0);
    return BW_EMIT(code, "list_add", BW_EMIT(code, "list_split", zeros), list);
}

static void emit_stack(bw_batch *batch) {
    const bw_type *item = batch->node->inputs[0]->type;
    const bool may_be_adjoint = batch->node->attrs[0] != 0 && bw_dtype_is_float(item->dtype);
    if (may_be_adjoint && item->rank == 0) batch->inputs[0] = fill_blanks(batch, batch->inputs[0]);
    emit_edit(batch);
    if (batch->code->status == BW_OK) batch->results[0] = bw_move_axis(batch->code, batch->results[0], 1, 0);
}

const bw_batch_rule bw_batch_list_edit = {plan_edit, emit_edit};
const bw_batch_rule bw_batch_list_insertion = {plan_insertion, emit_insertion};
const bw_batch_rule bw_batch_list_measure = {plan_measure, emit_measure};
const bw_batch_rule bw_batch_list_split = {bw_plan_first_input, emit_split};
const bw_batch_rule bw_batch_list_stack = {NULL, emit_stack};
