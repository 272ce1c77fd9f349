#include "passes/sharing.h"

#include "ir/functions.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"
#include "passes/propagation.h"

/* An op that is not known to compute a new array is taken for a view. */
static bool may_pass_memory_on(const bw_node *node, const bw_ssa *value) {
    enum { COMPUTES = BW_TRAIT_ELEMENTWISE | BW_TRAIT_ROWWISE | BW_TRAIT_BILINEAR | BW_TRAIT_IN_PLACE };
    if (value->type->is_list) return true;
    const bw_op *op = node->op;
    const bool copies = op == &bw_op_copy || op == &bw_op_gather || op == &bw_op_concatenate;
    return !bw_type_is_scalar(value->type) && (op->traits & COMPUTES) == 0 && !copies &&
           !bw_op_is_reduction(op);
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

static bool always_passes_memory_on(const bw_node *node, const bw_ssa *value) {
    const bw_op *op = node->op;
    if (bw_type_is_scalar(value->type)) return false;
    if (op == &bw_op_cond || op == &bw_op_while || bw_enters_function(node)) return true;
    return (op == &bw_op_load || op == &bw_op_index || op == &bw_op_transpose) &&
           node->inputs[0]->type->rank > 0;
}

/* The result of a store is left out, since the value that it writes would mark it. */
static bool mark_if_new(void *is_unshared, const bw_node *node) {
    for (int i = 0; node->members == NULL && node->op != &bw_op_pin && i < node->result_count; i++) {
        const bw_ssa *result = node->results[i];
        ((bool *)is_unshared)[result->id] |=
            result->type->rank > 0 && node->op != &bw_op_store && !always_passes_memory_on(node, result);
    }
    return true;
}

typedef struct stores {
    bool *is_unshared;
    bool has_changed;
} stores;

static bool mark_like_target(void *context, const bw_node *node) {
    stores *self = context;
    if (node->op != &bw_op_store || !self->is_unshared[node->inputs[0]->id]) return true;
    self->has_changed |= !self->is_unshared[node->results[0]->id];
    self->is_unshared[node->results[0]->id] = true;
    return true;
}

void bw_find_unshared_values(const bw_graph *graph, bool is_unshared[]) {
    for (int i = 0; i < graph->constants.count; i++)
        is_unshared[graph->constants.items[i]->id] = !bw_type_is_scalar(graph->constants.items[i]->type);
    bw_region_visit(&graph->body, mark_if_new, is_unshared);
    for (stores found = {is_unshared, true}; found.has_changed;) {
        found.has_changed = false;
        bw_propagate_marks(graph, always_passes_memory_on, is_unshared);
        bw_region_visit(&graph->body, mark_like_target, &found);
    }
}
