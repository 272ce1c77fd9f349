#include "transforms/editing.h"

#include "ir/builder_internal.h"
#include "ir/structure.h"
#include "ops/registry.h"

bool bw_is_blank(const bw_ssa *value) {
    return bw_is_made_by(value, &bw_op_placeholder) || bw_is_made_by(value, &bw_op_empty_list);
}

bool bw_is_own_size(const bw_graph *graph, const bw_ssa *value, int64_t size) {
    return bw_size_is_symbol(size) && bw_symbol_source(graph, size)->origin == value;
}

bool bw_op_is_repeatable(const bw_op *op) {
    return !bw_op_has_effect(op) && op != &bw_op_impure_ufunc && op != &bw_op_address;
}

bw_ssa *bw_insert_node(bw_vjp *code, bw_region *region, bw_node *previous, const bw_node_parts *parts) {
    bw_node *node = NULL;
    if (code->status == BW_OK) code->status = bw_node_new(code->builder->graph, parts, &node, code->err);
    if (code->status != BW_OK) return code->stand_in;
    node->site = code->builder->site;
    bw_node_insert(region, previous, node);
    return node->results[0];
}

bw_status bw_append_copy(bw_vjp *code, const bw_node *node, const bw_copied_parts *own, bw_ssa *results[]) {
    bw_node_parts parts = bw_parts_of(node);
    parts.inputs = own->inputs;
    parts.result_types = own->result_types;
    code->builder->site = node->site;
    BW_TRY(bw_append_node(code->builder, &parts, node->raises, results, code->err));
    bw_node *copy = code->builder->region->last;
    for (int i = 0; i < node->region_count; i++)
        bw_adopt_region(copy, own->regions[i]);
    copy->rule = own->rule;
    if (own->rule != NULL) own->rule->owner = copy;
    return BW_OK;
}
