#include "passes/coalescing.h"

#include "ir/structure.h"
#include "ops/indexing/index.h"

bool bw_names_one_element(const bw_node *node) {
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i] != BW_ITEM_INTEGER) return false;
    }
    return node->attr_count > 0 && node->attr_count == node->inputs[0]->type->rank;
}

bool bw_writes_one_element(const bw_node *node) {
    return bw_op_is_slice_update(node->op) && node->inputs[1]->type->rank == 0 && bw_names_one_element(node);
}

/* The value from outside a `cond` that one side hands down to a result, or NULL. */
static const bw_ssa *passed_through(const bw_liveness *liveness, const bw_ssa *result, int side) {
    const bw_region *region = result->node->regions[side];
    if (!liveness->nodes[result->node->id].regions[side].yield_is_last[result->position]) return NULL;
    const bw_ssa *value = region->yields.items[result->position];
    while (value != NULL && value->region == region)
        value = bw_predecessor(liveness, value);
    return value;
}

const bw_ssa *bw_predecessor(const bw_liveness *liveness, const bw_ssa *result) {
    const bw_node *node = result->node;
    if (node->op == &bw_op_cond) {
        const bw_ssa *value = passed_through(liveness, result, 0);
        return value != NULL && value == passed_through(liveness, result, 1) ? value : NULL;
    }
    const bool is_loop = node->op == &bw_op_while;
    if (!is_loop && (node->op->traits & BW_TRAIT_LOAD) == 0 && !bw_writes_one_element(node)) return NULL;
    const int input = is_loop ? result->position + 1 : 0;
    return liveness->nodes[node->id].input_is_last[input] ? node->inputs[input] : NULL;
}
