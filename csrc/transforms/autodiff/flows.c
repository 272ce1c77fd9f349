#include "transforms/autodiff/flows.h"

#include "ir/functions.h"
#include "ops/registry.h"

bool bw_only_measures(const bw_node *node) {
    return node->op == &bw_op_dim || node->op == &bw_op_list_length || node->op == &bw_op_list_sizes;
}

static bool is_staircase(const bw_node *node) {
    const bw_op *op = node->op;
    return op == &bw_op_floor || op == &bw_op_ceil || op == &bw_op_trunc || op == &bw_op_rint ||
           op == &bw_op_floor_divide || (op == &bw_op_sign && !bw_is_complex(node->inputs[0]));
}

/* Whether the derivative of `to` does without that of `from`. */
static bool is_ignored(const bw_ssa *from, const bw_ssa *to) {
    const bw_node *node = to->node;
    if (node == NULL) return false;
    if (node->op == &bw_op_with_slope) return from != node->inputs[0] && from != node->inputs[1];
    if (node->rule == NULL) return is_staircase(node);
    for (int i = node->result_count; i < node->input_count; i++)
        if (node->inputs[i] == from) return false;
    return true;
}

/* Without `items`, it only counts. */
static void add_flow(bw_flows *flows, bw_ssa *from, bw_ssa *to, bool has_slope, bool passes_memory) {
    if (from->contents != NULL) return;
    if (flows->items != NULL)
        flows->items[flows->count] = (bw_flow){
            .from = from,
            .to = to,
            .has_slope =
                has_slope && bw_dtype_is_inexact(from->type->dtype) && bw_dtype_is_inexact(to->type->dtype),
            .is_ignored = is_ignored(from, to),
            .passes_memory = passes_memory && from->type->rank > 0 && to->type->rank > 0,
        };
    flows->count++;
}

static void add_renamings(bw_flows *flows, bw_ssa *const from[], bw_ssa *const to[], int count) {
    for (int i = 0; i < count; i++)
        add_flow(flows, from[i], to[i], true, true);
}

static void add_test(bw_flows *flows, bw_ssa *test, bw_ssa *const decided[], int count) {
    for (int i = 0; i < count; i++)
        add_flow(flows, test, decided[i], false, false);
}

static void add_nodes(bw_flows *flows, const bw_node *first, const bw_node *last);

static void add_cond(bw_flows *flows, const bw_node *cond) {
    add_test(flows, cond->inputs[0], cond->results, cond->result_count);
    for (int i = 0; i < 2; i++) {
        const bw_region *side = cond->regions[i];
        add_nodes(flows, side->first, side->last);
        add_renamings(flows, side->yields.items, cond->results, cond->result_count);
    }
}

static void add_loop(bw_flows *flows, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    bw_ssa *const *carried = body->parameters.items;
    const int count = loop->result_count;
    add_test(flows, loop->inputs[0], carried, count);
    add_renamings(flows, loop->inputs + 1, carried, count);
    add_nodes(flows, body->first, body->last);
    add_test(flows, body->yields.items[0], carried, count);
    add_renamings(flows, body->yields.items + 1, carried, count);
    add_renamings(flows, carried, loop->results, count);
}

/* The results of a call come from those of its function, so all of them are needed if one is. */
static void add_entry(bw_flows *flows, const bw_node *node, const bw_node *function) {
    const bw_region *body = function->regions[0];
    add_renamings(flows, node->inputs, body->parameters.items, node->input_count);
    if (node == function) add_nodes(flows, body->first, body->last);
    add_renamings(flows, node == function ? body->yields.items : function->results, node->results,
                  node->result_count);
}

static void add_op(bw_flows *flows, const bw_node *node) {
    const bool is_constant = node->op->vjp == bw_vjp_constant;
    const bool passes_memory = !is_constant && node->rule == NULL && bw_passes_memory_on(node);
    for (int result = 0; result < node->result_count; result++) {
        bw_ssa *to = node->results[result];
        for (int input = 0; input < node->input_count; input++)
            add_flow(flows, node->inputs[input], to, !is_constant,
                     passes_memory && (input == 0 || to->type->is_list));
    }
}

static void add_nodes(bw_flows *flows, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        const bw_node *function = bw_enters_function(node) ? bw_function_entered_by(node) : NULL;
        if (node->op == &bw_op_cond)
            add_cond(flows, node);
        else if (node->op == &bw_op_while)
            add_loop(flows, node);
        else if (function != NULL)
            add_entry(flows, node, function);
        else if (!bw_only_measures(node))
            add_op(flows, node);
    }
}

bw_flows bw_find_flows(bw_sweep *sweep, const bw_node *first, const bw_node *last) {
    bw_flows flows = {0};
    add_nodes(&flows, first, last);
    flows = (bw_flows){.items = bw_sweep_alloc(sweep, flows.count, sizeof *flows.items)};
    if (flows.items != NULL) add_nodes(&flows, first, last);
    return flows;
}
