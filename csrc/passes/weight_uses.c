#include "passes/weight_uses.h"

#include "ir/structure.h"
#include "ops/registry.h"

typedef struct search {
    const bw_ssa_array *parameters;
    bw_weight_use *uses;
} search;

/* Whether the node gives its input, or that input's transpose, without touching the elements. */
static bool only_renames(const bw_node *node) {
    return node->op == &bw_op_transpose || (node->op->traits & BW_TRAIT_LOAD) != 0;
}

static bool looks_up_rows(const bw_node *node) {
    return node->op == &bw_op_gather && node->input_count == 2;
}

/* The uses of the parameter that this value renames, or NULL. Each transpose on the way flips the flag. */
static bw_weight_use *uses_behind(const search *state, const bw_ssa *value, bool *is_transposed) {
    for (; value->node != NULL && only_renames(value->node); value = value->node->inputs[0]) {
        const bw_node *node = value->node;
        if (node->op == &bw_op_transpose && node->attr_count == 2 && node->attrs[0] == 1)
            *is_transposed = !*is_transposed;
    }
    const int position = value->position;
    if (position >= state->parameters->count || state->parameters->items[position] != value) return NULL;
    return &state->uses[position];
}

static void note_use(const search *state, const bw_ssa *value, bool is_right_operand) {
    bool is_transposed = false;
    bw_weight_use *uses = uses_behind(state, value, &is_transposed);
    if (uses == NULL) return;
    if (!is_right_operand || value->type->rank != 2)
        *uses |= BW_WEIGHT_ANY;
    else
        *uses |= is_transposed ? BW_WEIGHT_RIGHT_TRANSPOSED : BW_WEIGHT_RIGHT;
}

static void note_yields(const search *state, const bw_region *region) {
    for (int i = 0; i < region->yields.count; i++)
        note_use(state, region->yields.items[i], false);
}

static bool note_node(void *context, const bw_node *node) {
    const search *state = context;
    if (only_renames(node) || node->op == &bw_op_dim || node->members != NULL) return true;
    for (int i = looks_up_rows(node) ? 1 : 0; i < node->input_count; i++)
        note_use(state, node->inputs[i], node->op == &bw_op_matmul && i == 1);
    for (int i = 0; i < node->region_count; i++)
        note_yields(state, node->regions[i]);
    return true;
}

/* w[ids] can read the form that is packed for x @ w.T, as a tied embedding needs. It is no reason to pack. */
static bool note_lookup(void *context, const bw_node *node) {
    const search *state = context;
    if (!looks_up_rows(node)) return true;
    bool is_transposed = false;
    bw_weight_use *uses = uses_behind(state, node->inputs[0], &is_transposed);
    if (uses != NULL && *uses != (is_transposed ? BW_WEIGHT_RIGHT : BW_WEIGHT_RIGHT_TRANSPOSED))
        *uses = BW_WEIGHT_ANY;
    return true;
}

void bw_find_weight_uses(const bw_graph *graph, bw_weight_use uses[]) {
    search state = {&graph->body.parameters, uses};
    bw_region_visit(&graph->body, note_node, &state);
    note_yields(&state, &graph->body);
    bw_region_visit(&graph->body, note_lookup, &state);
}
