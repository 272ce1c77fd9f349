#include "transforms/batching/collect.h"

#include "ir/results.h"
#include "ir/structure.h"
#include "ops/batch.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "transforms/editing.h"

int64_t bw_static_size(bw_vjp *code, bw_ssa *integer) {
    const bw_tensor *constant = bw_ssa_constant(integer);
    if (constant != NULL) return constant->scalar.i64;
    if (integer->symbol == 0 && code->status == BW_OK)
        code->status = bw_symbol_new(code->builder->graph, integer, -1, &integer->symbol, code->err);
    return integer->symbol;
}

bool bw_can_collect_rows(const bw_graph *graph, const bw_ssa *value) {
    const bw_type outside = bw_forget_symbols(value->type, graph);
    for (int axis = 0; axis < outside.rank; axis++)
        if (outside.shape[axis] == BW_ANY_SIZE) return false;
    return outside.rank + 1 < BW_MAX_RANK;
}

static bw_ssa *insert_before(bw_vjp *code, const bw_node *loop, const bw_node_parts *parts) {
    return bw_insert_node(code, loop->region, loop->previous, parts);
}

static bw_ssa *append_to_body(bw_vjp *code, const bw_node *loop, const bw_node_parts *parts) {
    return bw_insert_node(code, loop->regions[0], loop->regions[0]->last, parts);
}

static bw_ssa *size_before(bw_vjp *code, const bw_node *loop, int64_t size) {
    if (bw_size_is_constant(size)) return bw_integer(code, size);
    bw_symbol source = *bw_symbol_source(code->builder->graph, size);
    if (source.axis < 0) return source.origin;
    const bw_type integer = bw_scalar_type(BW_INT64);
    return insert_before(code, loop,
                         &(bw_node_parts){&bw_op_dim, &source.origin, 1, BW_ATTRS(source.axis), &integer, 1});
}

static bw_ssa *carry(bw_vjp *code, bw_node *loop, bw_ssa *initial) {
    bw_ssa *carried = NULL;
    if (code->status == BW_OK)
        code->status = bw_loop_add_carried(code->builder->graph, loop, initial, &carried, code->err);
    return code->status == BW_OK ? carried : code->stand_in;
}

/* Ends the body with a node that makes the next value of what `carry` added. */
static bw_ssa *pass_on(bw_vjp *code, const bw_node *loop, const bw_node_parts *parts) {
    bw_ssa *next = append_to_body(code, loop, parts);
    if (code->status != BW_OK) return code->stand_in;
    const bw_ssa_array *yields = &loop->regions[0]->yields;
    yields->items[yields->count - 1] = next;
    return loop->results[loop->result_count - 1];
}

bw_ssa *bw_collect_rows(bw_vjp *code, const bw_item_loop *loop, bw_ssa *value) {
    const bw_type *item = value->type;
    bw_type type = {
        .dtype = item->dtype, .rank = 1 + item->rank, .shape = {bw_static_size(code, loop->count)}};
    bw_ssa *inputs[1 + BW_MAX_RANK] = {bw_scalar_of_dtype(code, item->dtype, 0), loop->count};
    for (int axis = 0; axis < item->rank; axis++) {
        type.shape[1 + axis] = item->shape[axis];
        inputs[2 + axis] = size_before(code, loop->node, item->shape[axis]);
    }
    bw_ssa *zeros = insert_before(code, loop->node,
                                  &(bw_node_parts){&bw_op_full, inputs, 1 + type.rank, NULL, 0, &type, 1});
    bw_ssa *rows = carry(code, loop->node, zeros);
    if (bw_type_count(item) < 0) { /* it may be a placeholder, which lacks these sizes */
        inputs[1] = value;
        value = append_to_body(code, loop->node,
                               &(bw_node_parts){&bw_op_fit, inputs + 1, type.rank, NULL, 0, item, 1});
    }
    return pass_on(code, loop->node,
                   &(bw_node_parts){&bw_op_update, BW_VALUES(rows, value, loop->counter),
                                    BW_ATTRS(BW_ITEM_INTEGER), &type, 1});
}

bw_ssa *bw_collect_list(bw_vjp *code, const bw_item_loop *loop, bw_ssa *value) {
    const bw_type item = bw_forget_symbols(value->type, NULL);
    bw_ssa *empty = NULL;
    if (code->status == BW_OK) code->status = bw_build_empty_list(code->builder, &item, &empty, code->err);
    if (code->status != BW_OK) return code->stand_in;
    bw_ssa *list = carry(code, loop->node, empty);
    return pass_on(code, loop->node,
                   &(bw_node_parts){&bw_op_list_append, BW_VALUES(list, value), NULL, 0, empty->type, 1});
}
