#include "passes/coalescing.h"

#include "ir/functions.h"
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

bool bw_edits_container(const bw_node *node) {
    if ((node->op->traits & BW_TRAIT_BRIEF) == 0 || node->input_count == 0 || node->result_count == 0)
        return false;
    const bw_type *given = node->results[0]->type;
    if (given->is_list) return node->inputs[0]->type->is_list;
    return node->op->run_on_words != NULL && !bw_type_is_scalar(given);
}

/* The value from outside a `cond` that one side hands down to a result, or NULL. */
static const bw_ssa *passed_through(const bw_liveness *liveness, const bw_ssa *result, int side) {
    const bw_region *region = result->node->regions[side];
    if (!liveness->nodes[result->node->id].regions[side].yield_is_last[result->position]) return NULL;
    const bw_ssa *value = bw_owner_of(region->yields.items[result->position]);
    while (value != NULL && value->region == region)
        value = bw_predecessor(liveness, value);
    return value;
}

static const bw_ssa *if_last(const bw_liveness *liveness, const bw_node *node, int input) {
    const bool is_last = input >= 0 && liveness->nodes[node->id].input_is_last[input];
    return is_last ? bw_owner_of(node->inputs[input]) : NULL;
}

const bw_ssa *bw_predecessor(const bw_liveness *liveness, const bw_ssa *result) {
    const bw_node *node = result->node;
    if (node->op == &bw_op_cond) {
        const bw_ssa *value = passed_through(liveness, result, 0);
        return value != NULL && value == passed_through(liveness, result, 1) ? value : NULL;
    }
    if (node->op == &bw_op_while) return if_last(liveness, node, result->position + 1);
    if (node->op == &bw_op_function || bw_is_call(node)) {
        const bw_node *function = bw_is_call(node) ? bw_function_entered_by(node) : node;
        const int *continued = liveness->nodes[function->id].continued;
        return continued == NULL ? NULL : if_last(liveness, node, continued[result->position]);
    }
    const bool edits = bw_writes_one_element(node) || bw_edits_container(node);
    return edits && result->position == 0 ? if_last(liveness, node, 0) : NULL;
}

typedef struct guess {
    const bw_liveness *liveness;
    const bw_ssa *parameter;
} guess;

/* Whether a chain of predecessors leads from the value, which may be NULL, to the parameter. */
static bool descends(const guess *self, const bw_ssa *value) {
    while (value != NULL && value != self->parameter && value->contents == NULL) {
        const bw_node *owner = value->region->owner;
        if (value->node != NULL && value->node->op != &bw_op_parameter)
            value = bw_predecessor(self->liveness, value);
        else if (owner != NULL && owner->op == &bw_op_while)
            value = if_last(self->liveness, owner, value->position + 1);
        else
            return false;
    }
    return value == self->parameter;
}

static bool passes_successor(void *context, bw_node *call) {
    const guess *self = context;
    return descends(self, if_last(self->liveness, call, self->parameter->position));
}

/* Each guess is checked on the assumption that it holds for the calls. */
static void find_continued(const bw_liveness *liveness, const bw_node *function, int result) {
    const bw_node_liveness *life = &liveness->nodes[function->id];
    const bw_region *body = function->regions[0];
    for (int i = 0; life->regions[0].yield_is_last[result] && i < body->parameters.count; i++) {
        guess attempt = {liveness, body->parameters.items[i]};
        life->continued[result] = i;
        if (descends(&attempt, bw_owner_of(body->yields.items[result])) &&
            bw_visit_calls(body, passes_successor, &attempt))
            return;
    }
    life->continued[result] = -1;
}

static bool visit_function(void *context, const bw_node *node) {
    bw_liveness *liveness = context;
    if (node->op != &bw_op_function) return true;
    int *continued = bw_arena_alloc(&liveness->arena, (size_t)node->result_count, sizeof *continued);
    if (continued == NULL) return false;
    liveness->nodes[node->id].continued = continued;
    for (int i = 0; i < node->result_count; i++)
        continued[i] = -1;
    for (int i = 0; i < node->result_count; i++)
        find_continued(liveness, node, i);
    return true;
}

bool bw_find_continued_parameters(const bw_graph *graph, bw_liveness *liveness) {
    return bw_region_visit(&graph->body, visit_function, liveness);
}
