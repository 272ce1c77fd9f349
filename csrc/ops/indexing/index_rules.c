/* The gradients of the ops that read or write part of an array. A read adds into the array's one adjoint in
 * place, so its cost is that of the part. */
#include "kernels/loops/indexed.h"
#include "ops/index_items.h"
#include "ops/rules.h"

enum { TARGET, VALUE, FIRST_OPERAND };

/* An index without operands only adds axes, so its gradient is a view too. */
static bw_ssa *without_new_axes(bw_vjp *vjp, bw_ssa *g) {
    bw_ssa *inputs[1 + BW_MAX_RANK] = {g};
    int64_t items[BW_MAX_RANK];
    int count = 1;
    for (int axis = 0; axis < vjp->node->attr_count; axis++) {
        const bool is_new = vjp->node->attrs[axis] == BW_ITEM_NEW_AXIS;
        items[axis] = is_new ? BW_ITEM_INTEGER : BW_ITEM_WHOLE_AXIS;
        if (is_new) inputs[count++] = bw_integer(vjp, 0);
    }
    return bw_emit(vjp, "index", inputs, count, items, vjp->node->attr_count);
}

void bw_vjp_index(bw_vjp *vjp) {
    const bw_node *node = vjp->node;
    if (node->input_count == 1) {
        bw_give(vjp, 0, without_new_axes(vjp, vjp->adjoints[0]));
        return;
    }
    bw_ssa *total = bw_take_total(vjp, 0), *part = vjp->adjoints[0];
    if (total == NULL) {
        total = bw_zeros(vjp, bw_input_type(vjp, 0));
    } else {
        bw_ssa *so_far = bw_emit_indexed(vjp, "index", BW_VALUES(total), 1, node->attrs, node->attr_count);
        part = BW_EMIT(vjp, "add", so_far, part);
    }
    bw_give(vjp, 0, bw_emit_indexed(vjp, "update", BW_VALUES(total, part), 1, node->attrs, node->attr_count));
}

void bw_vjp_update(bw_vjp *vjp) {
    const int64_t *items = vjp->node->attrs;
    const int count = vjp->node->attr_count;
    bw_ssa *g = vjp->adjoints[0];
    if (vjp->node->input_count == FIRST_OPERAND) { /* everything is overwritten */
        bw_give(vjp, VALUE, bw_emit(vjp, "index", BW_VALUES(g), items, count));
        return;
    }
    if (bw_wants(vjp, VALUE)) {
        /* A view would keep the next update from working in place. */
        bw_ssa *part = bw_emit_indexed(vjp, "index", BW_VALUES(g), FIRST_OPERAND, items, count);
        bw_give(vjp, VALUE, bw_wants(vjp, TARGET) ? BW_EMIT(vjp, "copy", part) : part);
    }
    if (bw_wants(vjp, TARGET))
        bw_give(vjp, TARGET,
                bw_emit_indexed(vjp, "update", BW_VALUES(g, bw_real(vjp, 0)), FIRST_OPERAND, items, count));
}

static bw_ssa *total_or_zeros(bw_vjp *vjp) {
    bw_ssa *total = bw_take_total(vjp, 0);
    return total != NULL ? total : bw_zeros(vjp, bw_input_type(vjp, 0));
}

/* Scatters to the places that the node's inputs name, from `first` on. */
static bw_ssa *scatter(bw_vjp *vjp, bw_scatter_mode mode, bw_ssa *x, bw_ssa *value, int first) {
    const int count = vjp->node->input_count - first;
    int64_t attrs[1 + BW_MAX_RANK] = {mode};
    for (int axis = 0; axis < count; axis++)
        attrs[1 + axis] = axis;
    return bw_emit_indexed(vjp, "scatter", BW_VALUES(x, value), first, attrs, 1 + count);
}

void bw_vjp_gather(bw_vjp *vjp) {
    bw_give(vjp, 0, scatter(vjp, BW_SCATTER_ADD, total_or_zeros(vjp), vjp->adjoints[0], 1));
}

/* Reads the places that a scatter writes. */
static bw_ssa *gather(bw_vjp *vjp, bw_ssa *x) {
    const bw_node *node = vjp->node;
    return bw_emit_indexed(vjp, "gather", BW_VALUES(x), FIRST_OPERAND, node->attrs + 1, node->attr_count - 1);
}

/* Where a place is named twice, only the last write counts. Numbered writes show which that is. */
static bw_ssa *keep_last_writes(bw_vjp *vjp, bw_ssa *selected) {
    bw_sizes places = bw_saved_sizes(vjp, bw_input_type(vjp, TARGET));
    bw_sizes writes = bw_sizes_of(vjp, selected);
    const int indexed = vjp->node->input_count - FIRST_OPERAND, whole = places.rank - indexed;
    if (vjp->status != BW_OK || writes.rank == whole) return selected;
    bw_ssa *count = bw_integer(vjp, 1);
    for (int axis = 0; axis < writes.rank - whole; axis++)
        count = BW_EMIT(vjp, "multiply", count, writes.items[axis]);
    for (int i = 1; i <= whole; i++)
        places.items[places.rank - i] = writes.items[writes.rank - i] = bw_integer(vjp, 1);
    bw_ssa *numbers = bw_emit_sized(vjp, "reshape", BW_EMIT(vjp, "iota", count), &writes);
    bw_ssa *table = bw_emit_sized(vjp, "full", bw_integer(vjp, 0), &places);
    bw_ssa *winners = gather(vjp, scatter(vjp, BW_SCATTER_REPLACE, table, numbers, FIRST_OPERAND));
    return BW_EMIT(vjp, "where", BW_EMIT(vjp, "equal", winners, numbers), selected, bw_real(vjp, 0));
}

/* All that equal the result share evenly. */
static void give_extremes(bw_vjp *vjp) {
    bw_ssa *result = bw_saved_result(vjp, 0);
    bw_ssa *kept = bw_as_real(vjp, BW_EMIT(vjp, "equal", bw_saved_input(vjp, TARGET), result));
    bw_ssa *taken = bw_as_real(vjp, BW_EMIT(vjp, "equal", bw_saved_input(vjp, VALUE), gather(vjp, result)));
    bw_ssa *ties = scatter(vjp, BW_SCATTER_ADD, kept, taken, FIRST_OPERAND);
    bw_ssa *each = BW_EMIT(vjp, "divide", vjp->adjoints[0], ties);
    bw_give(vjp, TARGET, BW_EMIT(vjp, "chain", each, kept));
    bw_give(vjp, VALUE, BW_EMIT(vjp, "chain", gather(vjp, each), taken));
}

void bw_vjp_scatter(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0];
    switch (vjp->node->attrs[0]) {
    case BW_SCATTER_REPLACE:
        if (bw_wants(vjp, VALUE)) bw_give(vjp, VALUE, keep_last_writes(vjp, gather(vjp, g)));
        if (bw_wants(vjp, TARGET))
            bw_give(vjp, TARGET, scatter(vjp, BW_SCATTER_REPLACE, g, bw_real(vjp, 0), FIRST_OPERAND));
        break;
    case BW_SCATTER_ADD:
        if (bw_wants(vjp, VALUE)) bw_give(vjp, VALUE, gather(vjp, g));
        bw_give(vjp, TARGET, g);
        break;
    case BW_SCATTER_MULTIPLY:
        bw_vjp_refuse(vjp, "multiply.at");
        break;
    default:
        give_extremes(vjp);
    }
}

/* `sort` and `top_k`: each value's adjoint goes back to where the value was. */
void bw_vjp_ordering(bw_vjp *vjp) {
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, 0));
    const int last = sizes.rank - 1;
    bw_ssa *inputs[FIRST_OPERAND + BW_MAX_RANK] = {total_or_zeros(vjp), vjp->adjoints[0]};
    int64_t attrs[1 + BW_MAX_RANK] = {BW_SCATTER_ADD};
    for (int axis = 0; axis < last; axis++) {
        bw_ssa *positions = BW_EMIT(vjp, "iota", sizes.items[axis]);
        for (int later = axis; later < last; later++)
            positions = bw_new_axis(vjp, positions, 1);
        inputs[FIRST_OPERAND + axis] = positions;
    }
    inputs[FIRST_OPERAND + last] = vjp->node->result_count == 2
                                       ? bw_saved_result(vjp, 1)
                                       : BW_EMIT(vjp, "argsort", bw_saved_input(vjp, 0));
    bw_give(vjp, 0, bw_emit(vjp, "scatter", inputs, FIRST_OPERAND + sizes.rank, attrs, 1 + sizes.rank));
}
