/* Batches products and solvers. With a matrix that all items share, they are one product or one solve. */
#include "ops/batch_rules.h"
#include "ops/index_items.h"

/* Below this many columns, an item's product is too thin to fill a kernel's tile. */
enum { FEW_COLUMNS = 16 };

static bw_ssa *product(bw_vjp *code, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(code, "matmul", a, b);
}

static bw_ssa *drop_axis(bw_vjp *code, bw_ssa *x, int axis) {
    int64_t items[BW_MAX_RANK];
    for (int i = 0; i < axis; i++)
        items[i] = BW_ITEM_WHOLE_AXIS;
    items[axis] = BW_ITEM_INTEGER;
    return bw_emit(code, "index", BW_VALUES(x, bw_integer(code, 0)), items, axis + 1);
}

/* Vectors become matrices, and the items' axis goes before all others. */
static bw_ssa *stacked_product(bw_batch *batch) {
    bw_vjp *code = batch->code;
    const int ranks[] = {batch->node->inputs[0]->type->rank, batch->node->inputs[1]->type->rank};
    const int most = ranks[0] > ranks[1] ? ranks[0] : ranks[1], rank = most > 2 ? most : 2;
    for (int i = 0; i < 2; i++) {
        if (ranks[i] == 1) batch->inputs[i] = bw_new_axis(code, batch->inputs[i], batch->varies[i] + i);
        if (batch->varies[i]) batch->inputs[i] = bw_align(code, batch->inputs[i], rank);
    }
    bw_ssa *result = product(code, batch->inputs[0], batch->inputs[1]);
    if (ranks[1] == 1) result = drop_axis(code, result, rank);
    return ranks[0] == 1 ? drop_axis(code, result, rank - 1) : result;
}

static bw_ssa *batched_product(bw_batch *batch) {
    bw_vjp *code = batch->code;
    bw_ssa *a = batch->inputs[0], *b = batch->inputs[1];
    const bw_type *left = batch->node->inputs[0]->type, *right = batch->node->inputs[1]->type;
    if (!batch->varies[1] && right->rank <= 2) return product(code, a, b);
    if (!batch->varies[0] && left->rank <= 2 && right->rank == 1)
        return product(code, b, left->rank == 1 ? a : bw_swap_last_axes(code, a));
    const bool is_thin =
        right->rank == 2 && bw_size_is_constant(right->shape[1]) && right->shape[1] < FEW_COLUMNS;
    if (!batch->varies[0] && left->rank == 2 && is_thin) {
        bw_ssa *columns = BW_EMIT(code, "contiguous", bw_swap_last_axes(code, b));
        return bw_swap_last_axes(code, product(code, columns, bw_swap_last_axes(code, a)));
    }
    if (left->rank == 1 && right->rank == 1 && batch->node->raises == 0) /* this can be fused */
        return bw_emit(code, "reduce_sum", BW_VALUES(BW_EMIT(code, "multiply", a, b)), BW_ATTRS(false, 1));
    return stacked_product(batch);
}

static void emit_matmul(bw_batch *batch) {
    batch->results[0] = batched_product(batch);
}

/* ---- Solvers ---- */

static bw_batch_plan plan_matrices(const bw_node *node, const bool varies[]) {
    if (node->raises == 0) return BW_BATCHES;
    return varies[0] ? BW_BATCHES_FAILING : BW_BATCHES;
}

static void emit_matrices(bw_batch *batch) {
    bw_batch_alike.emit(batch);
}

/* The right-hand sides of all items, side by side. */
static void solve_all_columns(bw_batch *batch) {
    bw_vjp *code = batch->code;
    bw_ssa *b = batch->inputs[1], *rows = bw_size_of(code, b, 1), *columns = bw_size_of(code, b, 2);
    batch->inputs[1] = bw_emit_safe(
        code, "reshape",
        BW_VALUES(bw_move_axis(code, b, 0, 1), rows, BW_EMIT(code, "multiply", batch->count, columns)), NULL,
        0);
    bw_batch_again(batch, batch->node->attrs, batch->node->attr_count);
    if (code->status != BW_OK) return;
    bw_ssa *x =
        bw_emit_safe(code, "reshape", BW_VALUES(batch->results[0], rows, batch->count, columns), NULL, 0);
    batch->results[0] = bw_move_axis(code, x, 1, 0);
}

static bool shares_one_matrix(const bw_node *node, const bool varies[]) {
    return !varies[0] && node->inputs[0]->type->rank == 2 && node->inputs[1]->type->rank == 2;
}

static void emit_solve(bw_batch *batch) {
    if (shares_one_matrix(batch->node, batch->varies))
        solve_all_columns(batch);
    else
        emit_matrices(batch);
}

static bw_batch_plan plan_triangular_solve(const bw_node *node, const bool varies[]) {
    return shares_one_matrix(node, varies) ? BW_BATCHES : BW_ITEM_BY_ITEM;
}

const bw_batch_rule bw_batch_matmul = {NULL, emit_matmul};
const bw_batch_rule bw_batch_matrices = {plan_matrices, emit_matrices};
const bw_batch_rule bw_batch_solve = {plan_matrices, emit_solve};
const bw_batch_rule bw_batch_triangular_solve = {plan_triangular_solve, solve_all_columns};
