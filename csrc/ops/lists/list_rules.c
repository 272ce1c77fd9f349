/* The gradients of the list ops. The adjoint of a list may stop short, and may hold blanks (see
 * list_adjoints.c), so its zero is the empty list. A rule first gives it the length that it stands for. */
#include "ops/indexing/index.h"
#include "ops/registry.h"
#include "ops/rules.h"

static bw_ssa *length_of_input(bw_vjp *vjp, int input) {
    const bw_type integer = bw_scalar_type(BW_INT64);
    const bw_node_parts parts = {&bw_op_list_length, &vjp->node->inputs[input], 1, NULL, 0, &integer, 1};
    return bw_saved_measure(vjp, &parts);
}

static bw_ssa *resized(bw_vjp *vjp, bw_ssa *list, bw_ssa *length) {
    return BW_EMIT(vjp, "list_resize", list, length);
}

static bw_ssa *blank(bw_vjp *vjp) {
    bw_sizes sizes = {.rank = bw_input_type(vjp, 0)->rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.items[axis] = bw_integer(vjp, 0);
    return bw_emit_sized(vjp, "full", bw_real(vjp, 0), &sizes);
}

/* The result's adjoint, with `change` more items than the first input has. */
static bw_ssa *whole_adjoint(bw_vjp *vjp, bw_ssa *change) {
    return resized(vjp, vjp->adjoints[0], BW_EMIT(vjp, "add", length_of_input(vjp, 0), change));
}

/* The node's index, counted from the start. */
static bw_ssa *position_from_start(bw_vjp *vjp) {
    bw_ssa *index = bw_saved_input(vjp, 1);
    bw_ssa *is_negative = BW_EMIT(vjp, "less", index, bw_integer(vjp, 0));
    return BW_EMIT(vjp, "where", is_negative, BW_EMIT(vjp, "add", index, length_of_input(vjp, 0)), index);
}

/* For a node that put its last input at `position`. */
static void give_inserted(bw_vjp *vjp, bw_ssa *position) {
    const int item = vjp->node->input_count - 1;
    bw_ssa *g = whole_adjoint(vjp, bw_integer(vjp, 1));
    if (bw_wants(vjp, item)) bw_give(vjp, item, BW_EMIT(vjp, "list_get", g, position));
    if (bw_wants(vjp, 0)) bw_give(vjp, 0, BW_EMIT(vjp, "list_delete", g, position));
}

void bw_vjp_list_append(bw_vjp *vjp) {
    give_inserted(vjp, bw_integer(vjp, -1));
}

void bw_vjp_list_insert(bw_vjp *vjp) {
    bw_ssa *position = BW_EMIT(vjp, "maximum", position_from_start(vjp), bw_integer(vjp, 0));
    give_inserted(vjp, BW_EMIT(vjp, "minimum", position, length_of_input(vjp, 0)));
}

void bw_vjp_list_extend(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0], *length = length_of_input(vjp, 0);
    if (bw_wants(vjp, 1))
        bw_give(vjp, 1,
                bw_emit(vjp, "list_slice", BW_VALUES(g, length), BW_ATTRS(BW_ITEM_SLICE | BW_SLICE_START)));
    bw_give(vjp, 0, resized(vjp, g, length));
}

void bw_vjp_list_set(bw_vjp *vjp) {
    bw_ssa *g = resized(vjp, vjp->adjoints[0], length_of_input(vjp, 0)), *index = bw_saved_input(vjp, 1);
    if (bw_wants(vjp, 2)) bw_give(vjp, 2, BW_EMIT(vjp, "list_get", g, index));
    if (bw_wants(vjp, 0)) bw_give(vjp, 0, BW_EMIT(vjp, "list_set", g, index, blank(vjp)));
}

void bw_vjp_list_put(bw_vjp *vjp) {
    bw_ssa *position = position_from_start(vjp), *length = length_of_input(vjp, 0);
    bw_ssa *reach = BW_EMIT(vjp, "maximum", length, BW_EMIT(vjp, "add", position, bw_integer(vjp, 1)));
    bw_ssa *g = resized(vjp, vjp->adjoints[0], reach);
    if (bw_wants(vjp, 2)) bw_give(vjp, 2, BW_EMIT(vjp, "list_get", g, position));
    if (bw_wants(vjp, 0))
        bw_give(vjp, 0, resized(vjp, BW_EMIT(vjp, "list_set", g, position, blank(vjp)), length));
}

void bw_vjp_list_of(bw_vjp *vjp) {
    bw_ssa *g = resized(vjp, vjp->adjoints[0], bw_integer(vjp, vjp->node->input_count));
    for (int input = 0; input < vjp->node->input_count; input++)
        if (bw_wants(vjp, input)) bw_give(vjp, input, BW_EMIT(vjp, "list_get", g, bw_integer(vjp, input)));
}

void bw_vjp_list_delete(bw_vjp *vjp) {
    bw_ssa *g = whole_adjoint(vjp, bw_integer(vjp, -1));
    bw_give(vjp, 0, BW_EMIT(vjp, "list_insert", g, position_from_start(vjp), blank(vjp)));
}

void bw_vjp_list_get(bw_vjp *vjp) {
    bw_ssa *total = bw_take_total(vjp, 0), *item = vjp->adjoints[0], *index = bw_saved_input(vjp, 1);
    const bool is_first = total == NULL;
    total = resized(vjp, is_first ? bw_zeros(vjp, bw_input_type(vjp, 0)) : total, length_of_input(vjp, 0));
    if (!is_first) {
        const bw_sizes sizes = bw_saved_sizes(vjp, bw_result_type(vjp, 0));
        item = BW_EMIT(vjp, "add", bw_fit(vjp, BW_EMIT(vjp, "list_get", total, index), &sizes), item);
    }
    bw_give(vjp, 0, BW_EMIT(vjp, "list_set", total, index, item));
}

void bw_vjp_list_slice(bw_vjp *vjp) {
    bw_ssa *length = length_of_input(vjp, 0);
    bw_give(vjp, 0,
            bw_emit_indexed(vjp, "list_spread", BW_VALUES(vjp->adjoints[0], length), 1, vjp->node->attrs, 1));
}

void bw_vjp_list_spread(bw_vjp *vjp) {
    bw_ssa *g = resized(vjp, vjp->adjoints[0], bw_saved_input(vjp, 1));
    bw_ssa *chosen = bw_emit_indexed(vjp, "list_slice", BW_VALUES(g), 2, vjp->node->attrs, 1);
    bw_give(vjp, 0, resized(vjp, chosen, length_of_input(vjp, 0)));
}

void bw_vjp_list_resize(bw_vjp *vjp) {
    bw_give(vjp, 0, resized(vjp, vjp->adjoints[0], length_of_input(vjp, 0)));
}

void bw_vjp_list_add(bw_vjp *vjp) {
    for (int input = 0; input < 2; input++)
        if (bw_wants(vjp, input))
            bw_give(vjp, input, resized(vjp, vjp->adjoints[0], length_of_input(vjp, input)));
}

void bw_vjp_list_stack(bw_vjp *vjp) {
    bw_give(vjp, 0, BW_EMIT(vjp, "list_split", vjp->adjoints[0]));
}

void bw_vjp_list_concatenate(bw_vjp *vjp) {
    const bw_node *node = vjp->node;
    const bw_type vector = {.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    const bw_node_parts parts = {&bw_op_list_sizes, node->inputs, 1, node->attrs, 1, &vector, 1};
    bw_ssa *sizes = bw_saved_measure(vjp, &parts);
    bw_give(vjp, 0, bw_emit(vjp, "list_split", BW_VALUES(vjp->adjoints[0], sizes), node->attrs, 1));
}

void bw_vjp_list_split(bw_vjp *vjp) {
    const bw_node *node = vjp->node;
    bw_ssa *zeros = bw_zeros(vjp, bw_input_type(vjp, 0));
    bw_ssa *parts = bw_emit_indexed(vjp, "list_split", BW_VALUES(zeros), 1, node->attrs, node->attr_count);
    parts = BW_EMIT(vjp, "list_add", parts, vjp->adjoints[0]);
    if (node->attr_count == 0)
        bw_give(vjp, 0, bw_emit(vjp, "list_stack", BW_VALUES(parts), BW_ATTRS(true)));
    else
        bw_give(vjp, 0, bw_emit(vjp, "list_concatenate", BW_VALUES(parts), node->attrs, 1));
}
