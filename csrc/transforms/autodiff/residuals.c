/* Brings forward values to the reverse code. A value of the range's own region is simply visible. One from a
 * side becomes a result of its `cond`, and one from a loop's body is taped, unless it can be had again from
 * values that the loop does not change. */
#include "ir/structure.h"
#include "ops/registry.h"
#include "transforms/autodiff/sweep.h"

/* Recomputing recurses once for each op in a chain. */
enum { MAX_HEIGHT = 32, MAX_RECOMPUTED_INPUTS = 2 + 3 * BW_MAX_RANK };

static bool can_repeat(bw_sweep *sweep, const bw_node *node) {
    if (node->op->infer == NULL || bw_op_has_effect(node->op) || (node->op->traits & BW_TRAIT_LISTS) != 0)
        return false;
    if (node->op == &bw_op_impure_ufunc) return false;
    for (int i = 0; i < node->input_count; i++)
        if (bw_is_volatile(sweep, node->inputs[i])) return false;
    return node->result_count == 1 && !bw_is_volatile(sweep, node->results[0]) &&
           node->input_count <= MAX_RECOMPUTED_INPUTS;
}

static void rate_op(bw_sweep *sweep, const bw_node *node, int loops) {
    int level = 0, height = 1;
    for (int i = 0; i < node->input_count; i++) {
        const bw_facts *input = bw_facts_of(sweep, node->inputs[i]);
        if (input->level > level) level = input->level;
        if (input->height >= height) height = input->height + 1;
    }
    const bw_facts *base = bw_facts_of(sweep, node->inputs[0]);
    const bool views_invariant =
        (node->op->traits & BW_TRAIT_VIEW) != 0 && (base->level < loops || base->height > 0);
    if (height > MAX_HEIGHT || !(level < loops || views_invariant)) return;
    bw_facts *facts = bw_facts_of(sweep, node->results[0]);
    facts->level = level;
    facts->height = height;
}

static void rate_nodes(bw_sweep *sweep, const bw_node *first, const bw_node *last, int loops) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        for (int i = 0; i < node->result_count; i++)
            bw_facts_of(sweep, node->results[i])->level = loops;
        if (loops > 0 && can_repeat(sweep, node)) rate_op(sweep, node, loops);
        for (int i = 0; i < node->region_count; i++) {
            const bw_region *region = node->regions[i];
            for (int carried = 0; carried < region->parameters.count; carried++)
                bw_facts_of(sweep, region->parameters.items[carried])->level = loops + 1;
            rate_nodes(sweep, region->first, region->last, loops + (node->op == &bw_op_while));
        }
    }
}

void bw_find_invariants(bw_sweep *sweep) {
    rate_nodes(sweep, sweep->first, sweep->last, 0);
}

static bw_ssa *recompute(bw_sweep *sweep, const bw_node *node) {
    bw_ssa *inputs[MAX_RECOMPUTED_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = bw_fetch(sweep, node->inputs[i]);
    return bw_emit(&sweep->vjp, node->op->name, inputs, node->input_count, node->attrs, node->attr_count);
}

/* Like bw_fetch, but the sizes in its type may be new symbols. */
static bw_ssa *read_saved(bw_sweep *sweep, bw_ssa *value) {
    bw_region *region = value->region;
    while (!region->open && region->owner->op == &bw_op_cond && bw_is_going(sweep)) {
        bw_facts *facts = bw_facts_of(sweep, value);
        if (facts->saved == NULL) facts->saved = bw_lift(sweep, value);
        value = facts->saved;
        region = value->region;
    }
    if (region->open || !bw_is_going(sweep)) return value;
    bw_facts *facts = bw_facts_of(sweep, value);
    if (facts->saved == NULL) facts->saved = bw_tape(sweep, value, region, value->node, sweep->top);
    const bw_open_loop *loop = sweep->loop;
    while (loop->body != region)
        loop = loop->outer;
    return BW_EMIT(&sweep->vjp, "list_get", facts->saved, loop->trip);
}

/* Saving a decoded array, or a view of one, would keep it whole in memory. */
static bool is_read_from_codes(bw_sweep *sweep, const bw_ssa *value) {
    for (int height = 0; height < MAX_HEIGHT; height++, value = value->node->inputs[0]) {
        const bw_node *node = value->node;
        if (node == NULL || (node->op != &bw_op_decode && (node->op->traits & BW_TRAIT_VIEW) == 0)) break;
        if (!can_repeat(sweep, node)) break;
        if (node->op == &bw_op_decode) return true;
    }
    return false;
}

bw_ssa *bw_fetch(bw_sweep *sweep, bw_ssa *value) {
    if (bw_ssa_is_visible(value) || !bw_is_going(sweep)) return value;
    bw_facts *facts = bw_facts_of(sweep, value);
    if (facts->fetched == NULL || !bw_ssa_is_visible(facts->fetched)) {
        const bool repeats = facts->height > 0 || is_read_from_codes(sweep, value);
        bw_ssa *fetched = repeats ? recompute(sweep, value->node) : read_saved(sweep, value);
        facts->fetched = bw_conform(sweep, fetched, value->type);
    }
    return facts->fetched;
}

bw_ssa *bw_saved_size(bw_vjp *vjp, int64_t size) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    if (!bw_size_is_symbol(size)) return bw_integer(vjp, size);
    const bw_symbol source = *bw_symbol_source(vjp->builder->graph, size);
    bw_ssa *origin = source.origin;
    if (source.axis < 0) return bw_fetch(sweep, origin);
    if (bw_ssa_is_visible(origin)) return bw_size_of(vjp, origin, source.axis);
    bw_facts *facts = bw_facts_of(sweep, origin);
    if (facts->sizes == NULL) facts->sizes = bw_sweep_alloc(sweep, origin->type->rank, sizeof *facts->sizes);
    if (!bw_is_going(sweep)) return vjp->stand_in;
    if (facts->sizes[source.axis] == NULL) {
        const bw_type integer = bw_scalar_type(BW_INT64);
        const bw_node_parts parts = {&bw_op_dim, &origin, 1, BW_ATTRS(source.axis), &integer, 1};
        facts->sizes[source.axis] = bw_insert(sweep, origin->region, origin->node, &parts);
    }
    return bw_fetch(sweep, facts->sizes[source.axis]);
}

/* Applies an op just before the node of the rule, once. */
bw_ssa *bw_saved_measure(bw_vjp *vjp, const bw_node_parts *parts) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    bw_facts *facts = bw_facts_of(sweep, parts->inputs[0]);
    if (facts->measured_for != vjp->node || facts->measure->node->op != parts->op) {
        facts->measure = bw_insert(sweep, vjp->node->region, vjp->node->previous, parts);
        facts->measured_for = vjp->node;
    }
    return bw_fetch(sweep, facts->measure);
}

bw_ssa *bw_saved_input(bw_vjp *vjp, int input) {
    bw_ssa *value = vjp->node->inputs[input];
    if (!bw_is_volatile(bw_sweep_of(vjp), value)) return bw_fetch(bw_sweep_of(vjp), value);
    const bw_node_parts parts = {&bw_op_snapshot, &value, 1, NULL, 0, value->type, 1};
    return bw_saved_measure(vjp, &parts);
}

bw_ssa *bw_saved_result(bw_vjp *vjp, int result) {
    return bw_fetch(bw_sweep_of(vjp), vjp->node->results[result]);
}
