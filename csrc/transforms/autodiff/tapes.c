/* Edits regions that already belong to their ops. A tape is a list that is threaded from the top of the
 * range, through every `cond` and `while` on the way, to the one place that appends to it. */
#include "ir/results.h"
#include "ir/structure.h"
#include "ops/registry.h"
#include "transforms/autodiff/sweep.h"

bw_ssa *bw_insert(bw_sweep *sweep, bw_region *region, bw_node *previous, const bw_node_parts *parts) {
    bw_node *node = NULL;
    if (!BW_ATTEMPT(sweep, bw_node_new(sweep->vjp.builder->graph, parts, &node, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    node->site = sweep->vjp.builder->site;
    bw_node_insert(region, previous, node);
    return node->results[0];
}

/* Adds a result to the `cond` of `side`, which gives `own`, while the other side gives `other`. */
static bw_ssa *add_choice(bw_sweep *sweep, const bw_region *side, const bw_type *type, bw_ssa *own,
                          bw_ssa *other) {
    bw_graph *graph = sweep->vjp.builder->graph;
    bw_node *cond = side->owner;
    bw_ssa *result = NULL;
    if (!BW_ATTEMPT(sweep, bw_node_add_result(graph, cond, type, &result, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    for (int i = 0; i < 2; i++) {
        bw_region *region = cond->regions[i];
        if (!BW_ATTEMPT(sweep, bw_ssa_array_push(graph, &region->yields, region == side ? own : other,
                                                 sweep->vjp.err)))
            break;
    }
    return result;
}

bw_ssa *bw_lift(bw_sweep *sweep, bw_ssa *value) {
    bw_graph *graph = sweep->vjp.builder->graph;
    const bw_type type = bw_forget_symbols(value->type, graph);
    bw_ssa *placeholder = NULL;
    if (!BW_ATTEMPT(sweep, bw_graph_placeholder(graph, &type, &placeholder, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    return add_choice(sweep, value->region, &type, value, placeholder);
}

/* Makes a loop carry one more value, unchanged for now. */
static bw_status add_carried(bw_graph *graph, bw_region *body, bw_ssa *initial, bw_ssa **out, bw_error *err) {
    bw_node *loop = body->owner;
    bw_ssa *result = NULL;
    BW_TRY(bw_node_add_result(graph, loop, initial->type, &result, err));
    loop->inputs[loop->input_count++] = initial;
    BW_TRY(bw_ssa_new(graph, initial->type, out, err));
    (*out)->region = body;
    (*out)->position = body->parameters.count;
    BW_TRY(bw_ssa_array_push(graph, &body->parameters, *out, err));
    return bw_ssa_array_push(graph, &body->yields, *out, err);
}

/* Carries `start` from `top` into a region, and returns its name there. */
static bw_ssa *thread_in(bw_sweep *sweep, bw_region *region, const bw_region *top, bw_ssa *start) {
    if (region == top) return start;
    bw_ssa *outer = thread_in(sweep, region->parent, top, start), *inner = NULL;
    if (region->owner->op == &bw_op_cond) return outer;
    return BW_ATTEMPT(sweep, add_carried(sweep->vjp.builder->graph, region, outer, &inner, sweep->vjp.err))
               ? inner
               : outer;
}

/* Carries what has become of a value from thread_in back out, and returns its name in `top`. */
static bw_ssa *thread_out(bw_sweep *sweep, bw_region *region, const bw_region *top, bw_ssa *before,
                          bw_ssa *after) {
    for (; region != top && bw_is_going(sweep); region = region->parent) {
        const bw_node *owner = region->owner;
        if (owner->op == &bw_op_cond) {
            after = add_choice(sweep, region, after->type, after, before);
            continue;
        }
        region->yields.items[region->yields.count - 1] = after;
        before = owner->inputs[owner->input_count - 1];
        after = owner->results[owner->result_count - 1];
    }
    return after;
}

bw_ssa *bw_tape(bw_sweep *sweep, bw_ssa *value, bw_region *region, bw_node *previous, const bw_region *top) {
    bw_builder *builder = sweep->vjp.builder;
    const bw_type item = bw_forget_symbols(value->type, NULL);
    bw_ssa *empty = NULL;
    if (!BW_ATTEMPT(sweep, bw_build_empty_list(builder, &item, &empty, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    bw_ssa *before = thread_in(sweep, region, top, empty);
    const bw_node_parts parts = {&bw_op_list_record, BW_VALUES(before, value), NULL, 0, empty->type, 1};
    return thread_out(sweep, region, top, before, bw_insert(sweep, region, previous, &parts));
}

void bw_count_trips(bw_sweep *sweep, bw_node *loop) {
    bw_region *body = loop->regions[0];
    bw_ssa *one = bw_integer(&sweep->vjp, 1);
    bw_ssa *before = thread_in(sweep, body, sweep->top, bw_integer(&sweep->vjp, 0));
    const bw_node_parts parts = {&bw_op_add, BW_VALUES(before, one), NULL, 0, one->type, 1};
    thread_out(sweep, body, sweep->top, before, bw_insert(sweep, body, NULL, &parts));
}
