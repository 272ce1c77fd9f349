/* Batches the ops that read or write part of an array. Integers that vary make a gather or a scatter. */
#include "kernels/loops/indexed.h"
#include "ops/batch_rules.h"
#include "ops/index_items.h"
#include "ops/registry.h"

enum { TARGET, VALUE };
enum { MOST_ITEMS = 1 + 2 * BW_MAX_RANK, MOST_OPERANDS = 3 * BW_MAX_RANK };

static int first_operand(const bw_node *node) {
    return node->op == &bw_op_index || node->op == &bw_op_gather ? 1 : 2;
}

static bool has_varying_operand(const bw_node *node, const bool varies[]) {
    for (int input = first_operand(node); input < node->input_count; input++)
        if (varies[input]) return true;
    return false;
}

static bw_ssa *item_positions(bw_batch *batch, int rank) {
    return bw_align(batch->code, BW_EMIT(batch->code, "iota", batch->count), rank);
}

static bw_ssa *is_outside(bw_vjp *code, bw_ssa *index, bw_ssa *size) {
    return BW_EMIT(code, "bitwise_or", BW_EMIT(code, "less", index, BW_EMIT(code, "negative", size)),
                   BW_EMIT(code, "less_equal", size, index));
}

static bw_ssa *zero_where(bw_vjp *code, bw_ssa *is_bad, bw_ssa *index) {
    return BW_EMIT(code, "where", is_bad, bw_integer(code, 0), index);
}

/* A varying value that is assigned to `rank` axes of each item. It may have more, of size one. */
static bw_ssa *as_assigned(bw_batch *batch, int rank) {
    bw_ssa *value = batch->inputs[VALUE];
    if (!batch->varies[VALUE]) return value;
    const int surplus = value->type->rank - 1 - rank;
    if (surplus <= 0) return bw_align(batch->code, value, rank);
    bw_ssa *inputs[1 + BW_MAX_RANK] = {value, batch->count};
    for (int axis = 0; axis < rank; axis++)
        inputs[2 + axis] = bw_size_of(batch->code, value, 1 + surplus + axis);
    return bw_emit(batch->code, "reshape", inputs, 2 + rank, NULL, 0);
}

/* ---- Basic indexing ---- */

static int operand_count(int64_t item) {
    if (item >= BW_ITEM_SLICE) return __builtin_popcountll((uint64_t)(item - BW_ITEM_SLICE));
    return item == BW_ITEM_INTEGER;
}

static bw_batch_plan plan_basic(const bw_node *node, const bool varies[]) {
    for (int i = 0, input = first_operand(node); i < node->attr_count; i++) {
        for (int left = operand_count(node->attrs[i]); left > 0; left--, input++)
            if (varies[input] && node->attrs[i] != BW_ITEM_INTEGER) return BW_ITEM_BY_ITEM;
    }
    return has_varying_operand(node, varies) ? BW_BATCHES_GUARDED : BW_BATCHES;
}

/* A node's index in two steps: a gather by its integers, if any varies, and a view for the rest. */
typedef struct steps {
    int64_t order[BW_MAX_RANK]; /* of the array's axes, with the gathered ones first */
    bw_ssa *indices[BW_MAX_RANK];
    int64_t axis_numbers[BW_MAX_RANK];
    int index_count;
    int64_t items[MOST_ITEMS];
    bw_ssa *operands[MOST_OPERANDS];
    int item_count, operand_count;
    int part_rank; /* for one item */
} steps;

static void add_integer(bw_batch *batch, steps *found, int input, int axis, bw_ssa *size) {
    bw_ssa *index = batch->inputs[input];
    if (batch->varies[input]) {
        bw_ssa *is_bad = is_outside(batch->code, index, size);
        bw_flag_failures(batch, is_bad);
        index = zero_where(batch->code, is_bad, index);
    }
    found->axis_numbers[found->index_count] = axis;
    found->indices[found->index_count++] = index;
}

static void find_steps(bw_batch *batch, bw_ssa *x, steps *found) {
    const bw_node *node = batch->node;
    const bool gathers = has_varying_operand(node, batch->varies);
    const int item_rank = node->inputs[TARGET]->type->rank, offset = x->type->rank - item_rank;
    *found = (steps){.items = {BW_ITEM_WHOLE_AXIS}, .item_count = 1, .part_rank = item_rank};
    if (gathers && offset > 0) found->indices[found->index_count++] = item_positions(batch, 0);
    bool is_gathered[BW_MAX_RANK] = {offset > 0};
    for (int i = 0, axis = 0, input = first_operand(node); i < node->attr_count; i++) {
        const int64_t item = node->attrs[i];
        found->part_rank += (item == BW_ITEM_NEW_AXIS) - (item == BW_ITEM_INTEGER);
        if (gathers && item == BW_ITEM_INTEGER) {
            is_gathered[offset + axis] = true;
            found->order[found->index_count] = offset + axis;
            add_integer(batch, found, input++, axis, bw_size_of(batch->code, x, offset + axis));
        } else {
            found->items[found->item_count++] = item;
            for (int left = operand_count(item); left > 0; left--)
                found->operands[found->operand_count++] = batch->inputs[input++];
        }
        axis += item != BW_ITEM_NEW_AXIS;
    }
    for (int axis = 0, next = found->index_count; gathers && axis < x->type->rank; axis++)
        if (!is_gathered[axis]) found->order[next++] = axis;
}

/* `op(leading..., operands...)`. */
static bw_ssa *apply_items(bw_vjp *code, const char *op, bw_ssa *const leading[], int count,
                           const steps *found) {
    bw_ssa *inputs[2 + MOST_OPERANDS] = {leading[0], leading[count - 1]};
    for (int i = 0; i < found->operand_count; i++)
        inputs[count++] = found->operands[i];
    return bw_emit(code, op, inputs, count, found->items, found->item_count);
}

static bw_ssa *gather_items(bw_vjp *code, bw_ssa *x, const steps *found) {
    bw_ssa *inputs[1 + BW_MAX_RANK] = {x};
    for (int i = 0; i < found->index_count; i++)
        inputs[1 + i] = found->indices[i];
    return bw_emit(code, "gather", inputs, 1 + found->index_count, found->axis_numbers, found->index_count);
}

static bw_ssa *scatter_items(bw_vjp *code, bw_ssa *x, bw_ssa *values, const steps *found) {
    bw_ssa *inputs[2 + BW_MAX_RANK] = {x, values};
    int64_t attrs[1 + BW_MAX_RANK] = {BW_SCATTER_REPLACE};
    for (int i = 0; i < found->index_count; i++) {
        inputs[2 + i] = found->indices[i];
        attrs[1 + i] = found->axis_numbers[i];
    }
    return bw_emit(code, "scatter", inputs, 2 + found->index_count, attrs, 1 + found->index_count);
}

/* Tries the index on one item's shape, since the message names an axis by its number. */
static void check_uniform_index(bw_batch *batch, bw_ssa *x) {
    const bw_node *node = batch->node;
    if ((node->raises & BW_STATUS_BIT(BW_INDEX_ERROR)) == 0) return;
    bw_ssa *inputs[1 + MOST_OPERANDS] = {bw_blank_item(batch->code, x)};
    int count = 1;
    for (int input = first_operand(node); input < node->input_count; input++)
        inputs[count++] = batch->inputs[input];
    bw_emit(batch->code, "index", inputs, count, node->attrs, node->attr_count);
}

static void emit_index(bw_batch *batch) {
    bw_vjp *code = batch->code;
    bw_ssa *x = batch->inputs[TARGET];
    steps found;
    find_steps(batch, x, &found);
    if (found.index_count == 0)
        check_uniform_index(batch, x);
    else
        x = gather_items(code, bw_emit(code, "transpose", BW_VALUES(x), found.order, x->type->rank), &found);
    batch->results[0] = apply_items(code, "index", BW_VALUES(x), &found);
}

static void emit_update(bw_batch *batch) {
    bw_vjp *code = batch->code;
    bw_ssa *x = bw_varying_input(batch, TARGET);
    if (code->status != BW_OK) return;
    const int rank = x->type->rank;
    steps found;
    find_steps(batch, x, &found);
    bw_ssa *value = as_assigned(batch, found.part_rank);
    if (found.index_count == 0) {
        check_uniform_index(batch, x);
        batch->results[0] = apply_items(code, "update", BW_VALUES(x, value), &found);
        return;
    }
    x = bw_emit(code, "transpose", BW_VALUES(x), found.order, rank);
    if (found.operand_count > 0 || found.part_rank != rank - found.index_count)
        value = apply_items(code, "update", BW_VALUES(gather_items(code, x, &found), value), &found);
    int64_t back[BW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        back[found.order[axis]] = axis;
    batch->results[0] =
        bw_emit(code, "transpose", BW_VALUES(scatter_items(code, x, value, &found)), back, rank);
}

/* ---- Arrays of indices ---- */

static bw_batch_plan plan_arrays(const bw_node *node, const bool varies[]) {
    return has_varying_operand(node, varies) ? BW_BATCHES_GUARDED : BW_BATCHES;
}

static int index_rank(const bw_node *node) {
    int rank = 0;
    for (int input = first_operand(node); input < node->input_count; input++)
        if (node->inputs[input]->type->rank > rank) rank = node->inputs[input]->type->rank;
    return rank;
}

/* NumPy checks scalars always, but arrays only if together they select something. */
static void guard_indices(bw_batch *batch, bw_ssa *x) {
    bw_vjp *code = batch->code;
    const bw_node *node = batch->node;
    const int first = first_operand(node), offset = x->type->rank - node->inputs[TARGET]->type->rank;
    bw_ssa *is_any_bad = NULL;
    bool any_array_varies = false;
    for (int input = first; input < node->input_count; input++) {
        const bool is_array = node->inputs[input]->type->rank > 0, varies = batch->varies[input];
        if (!is_array && !varies) continue;
        bw_ssa *index = batch->inputs[input];
        if (varies) index = bw_align(code, index, index_rank(node));
        bw_ssa *is_bad = is_outside(code, index, bw_size_of(code, x, offset + input - first));
        if (varies) batch->inputs[input] = zero_where(code, is_bad, index);
        if (is_array)
            is_any_bad = is_any_bad == NULL ? is_bad : BW_EMIT(code, "bitwise_or", is_any_bad, is_bad);
        else
            bw_flag_failures(batch, is_bad);
        any_array_varies |= is_array && varies;
    }
    if (any_array_varies) bw_flag_failures(batch, is_any_bad);
}

/* Emits the op on `leading` and the indices. An array that varies gets the items' positions as one more. */
static void emit_selection(bw_batch *batch, bw_ssa *const leading[], int count) {
    const bw_node *node = batch->node;
    const int first = count, leading_attrs = first - 1;
    guard_indices(batch, leading[0]);
    bw_ssa *inputs[3 + BW_MAX_RANK] = {leading[0], leading[first - 1]};
    int64_t attrs[2 + BW_MAX_RANK] = {leading_attrs > 0 ? node->attrs[0] : 0};
    if (leading[0]->type->rank > node->inputs[TARGET]->type->rank)
        inputs[count++] = item_positions(batch, index_rank(node));
    for (int input = first; input < node->input_count; input++, count++) {
        inputs[count] = batch->inputs[input];
        attrs[count - 1] = node->attrs[input - 1];
    }
    batch->results[0] = bw_emit(batch->code, node->op->name, inputs, count, attrs, count - 1);
}

static void emit_gather(bw_batch *batch) {
    emit_selection(batch, BW_VALUES(batch->inputs[TARGET]));
}

static void emit_scatter(bw_batch *batch) {
    const bw_node *node = batch->node;
    const int rank = index_rank(node) + node->inputs[TARGET]->type->rank - (node->input_count - 2);
    emit_selection(batch, BW_VALUES(bw_varying_input(batch, TARGET), as_assigned(batch, rank)));
}

const bw_batch_rule bw_batch_index = {plan_basic, emit_index};
const bw_batch_rule bw_batch_update = {plan_basic, emit_update};
const bw_batch_rule bw_batch_gather = {plan_arrays, emit_gather};
const bw_batch_rule bw_batch_scatter = {plan_arrays, emit_scatter};
