#include "passes/sharing.h"

#include "ops/registry.h"
#include "passes/propagation.h"

/* An op that is not known to compute a new array is taken for a view. */
static bool may_pass_memory_on(const bw_node *node, const bw_ssa *value) {
    enum { COMPUTES = BW_TRAIT_ELEMENTWISE | BW_TRAIT_ROWWISE | BW_TRAIT_BILINEAR | BW_TRAIT_IN_PLACE };
    if (value->type->is_list) return true;
    return !bw_type_is_scalar(value->type) && (node->op->traits & COMPUTES) == 0 && node->op != &bw_op_copy;
}

static bool mark_if_pinned(void *is_shared, const bw_node *node) {
    if (node->op == &bw_op_pin) ((bool *)is_shared)[node->results[0]->id] = true;
    return true;
}

void bw_find_shared_values(const bw_graph *graph, bool is_shared[]) {
    for (int i = 0; i < graph->body.parameters.count; i++) {
        const bw_ssa *parameter = graph->body.parameters.items[i];
        is_shared[parameter->id] = !bw_type_is_scalar(parameter->type);
    }
    bw_region_visit(&graph->body, mark_if_pinned, is_shared);
    bw_propagate_marks(graph, may_pass_memory_on, is_shared);
}
