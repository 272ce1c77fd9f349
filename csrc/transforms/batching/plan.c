/* Finds which values vary, and how each node can be emitted. Facts only ever grow, so each step is repeated
 * until none finds anything. */
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/autodiff/sweep.h"
#include "transforms/batching/batcher.h"

/* A rule may add two axes to the items' one. */
enum { LARGEST_RANK = BW_MAX_RANK - 3 };

static void raise_flag(bw_batcher *self, bool *flag, bool is_set) {
    self->has_changed |= is_set && !*flag;
    *flag |= is_set;
}

static void vary_if(bw_batcher *self, const bw_ssa *value, bool varies) {
    raise_flag(self, &bw_value_plan_of(self, value)->varies, varies);
}

static bool is_by_item(const bw_batcher *self, const bw_node *node) {
    return bw_plan_of(self, node)->way == BW_WAY_BY_ITEM;
}

void bw_run_by_item(bw_batcher *self, const bw_node *node) {
    self->has_changed |= !is_by_item(self, node);
    bw_plan_of(self, node)->way = BW_WAY_BY_ITEM;
}

void bw_run_range_by_item(bw_batcher *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != last->next; node = node->next)
        if (!bw_is_uniform_way(bw_plan_of(self, node)->way)) bw_run_by_item(self, node);
}

bool bw_is_rewritten(const bw_batcher *self, const bw_node *node, int region) {
    const bw_way way = bw_plan_of(self, node)->way;
    if (way == BW_WAY_GUARD) return !bw_always_raises(node->regions[region]);
    return way != BW_WAY_ONCE && way != BW_WAY_BY_ITEM;
}

/* ---- Values that cannot be held for all items ---- */

static bool may_differ_between_items(bw_batcher *self, int64_t size) {
    if (!bw_size_is_symbol(size)) return false;
    const bw_symbol *source = bw_symbol_source(self->code.builder->graph, size);
    if (!bw_varies(self, source->origin)) return false;
    return source->axis < 0 || (source->origin->node != NULL && is_by_item(self, source->origin->node));
}

static void find_private_results(bw_batcher *self, const bw_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        const bw_type *type = node->results[i]->type;
        bool is_private = type->is_list || type->rank > LARGEST_RANK;
        for (int axis = 0; axis < type->rank; axis++)
            is_private = is_private || may_differ_between_items(self, type->shape[axis]);
        vary_if(self, node->results[i], true);
        raise_flag(self, &bw_value_plan_of(self, node->results[i])->is_private, is_private);
    }
}

static bool any_varies(bw_batcher *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (bw_varies(self, values[i])) return true;
    return false;
}

static bool any_private(bw_batcher *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (bw_value_plan_of(self, values[i])->is_private) return true;
    return false;
}

static bool any_too_large(bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->type->rank > LARGEST_RANK) return true;
    return false;
}

/* Whether the items can part in a branch or a loop, and its results be put together again. */
static bool can_diverge(bw_batcher *self, const bw_node *node) {
    const bw_ssa_array *uses = &bw_plan_of(self, node)->uses;
    for (int i = 0; i < uses->count; i++)
        if (uses->items[i]->type->is_list && bw_varies(self, uses->items[i])) return false;
    for (int i = 0; i < node->result_count; i++) {
        const bw_type *type = node->results[i]->type;
        if (type->is_list) return false;
        for (int axis = 0; axis < type->rank; axis++) {
            const int64_t size = type->shape[axis];
            if (bw_size_is_symbol(size) &&
                bw_symbol_source(self->code.builder->graph, size)->origin->node == node)
                return false;
        }
    }
    return true;
}

/* ---- Forwards ---- */

static void plan_region(bw_batcher *self, const bw_region *region);

static bw_way plan_op(bw_batcher *self, const bw_node *node) {
    const bw_op *op = node->op;
    const bool is_elementwise = (op->traits & BW_TRAIT_ELEMENTWISE) != 0;
    const bw_batch_rule *rule = op->batch == NULL && is_elementwise ? &bw_batch_elementwise : op->batch;
    bool *varies = bw_batcher_alloc(self, node->input_count, sizeof *varies);
    if (rule == NULL || varies == NULL) return BW_WAY_BY_ITEM;
    for (int i = 0; i < node->input_count; i++)
        varies[i] = bw_varies(self, node->inputs[i]);
    const bw_batch_plan plan = rule->plan == NULL ? BW_BATCHES : rule->plan(node, varies);
    bw_plan_of(self, node)->rule_plan = plan;
    if (plan == BW_ITEM_BY_ITEM) return BW_WAY_BY_ITEM;
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, node->results[i], plan != BW_STAYS_UNIFORM);
    return BW_WAY_RULE;
}

/* That of a batch within this one. Which of its errors comes first is for this one's replay to find. */
static bool is_replay(const bw_node *cond) {
    const bw_node *last = cond->regions[0]->last;
    return last != NULL && last->op == &bw_op_raise && last->previous != NULL &&
           last->previous->op == &bw_op_while;
}

static bw_way plan_cond(bw_batcher *self, const bw_node *node) {
    const bool diverges = bw_varies(self, node->inputs[0]);
    const int raising_sides = bw_always_raises(node->regions[0]) + bw_always_raises(node->regions[1]);
    const bool is_guard = raising_sides == 1 && (diverges || is_replay(node));
    if (diverges && !is_guard && (raising_sides == 2 || !can_diverge(self, node))) return BW_WAY_BY_ITEM;
    for (int side = 0; side < 2; side++) {
        const bw_region *region = node->regions[side];
        if (is_guard && bw_always_raises(region)) continue;
        plan_region(self, region);
        if (any_private(self, region->yields.items, region->yields.count)) return BW_WAY_BY_ITEM;
        for (int i = 0; i < node->result_count; i++)
            vary_if(self, node->results[i],
                    (diverges && !is_guard) || bw_varies(self, region->yields.items[i]));
    }
    if (is_guard) return BW_WAY_GUARD;
    return diverges ? BW_WAY_SPLIT : BW_WAY_BRANCH;
}

/* The items that are left in a loop have all made as many passes, so a count of those stays uniform. */
static bw_way plan_loop(bw_batcher *self, const bw_node *node) {
    const bw_region *body = node->regions[0];
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, body->parameters.items[i],
                bw_varies(self, node->inputs[i + 1]) || bw_varies(self, body->yields.items[i + 1]));
    plan_region(self, body);
    const bool diverges = bw_varies(self, node->inputs[0]) || bw_varies(self, body->yields.items[0]);
    if (any_private(self, body->yields.items, body->yields.count) ||
        any_private(self, body->parameters.items, body->parameters.count) ||
        (diverges && (bw_always_raises(body) || !can_diverge(self, node))))
        return BW_WAY_BY_ITEM;
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, node->results[i], diverges || bw_varies(self, body->parameters.items[i]));
    return diverges ? BW_WAY_SHRINK : BW_WAY_LOOP;
}

/* A rule runs later, in a sweep, where nothing could replay the loop for it. */
static bw_way plan_custom(bw_batcher *self, const bw_node *node) {
    const bw_region *rule = node->rule;
    for (int i = node->result_count; i < node->input_count; i++)
        if (node->inputs[i]->node == NULL || is_by_item(self, node->inputs[i]->node)) return BW_WAY_BY_ITEM;
    for (const bw_node *inner = rule->first; inner != NULL; inner = inner->next) {
        const bw_summary *summary = &bw_plan_of(self, inner)->summary;
        if (summary->may_raise || summary->has_effects) return BW_WAY_BY_ITEM;
    }
    for (int i = 0; i < rule->parameters.count; i++)
        vary_if(self, rule->parameters.items[i],
                !bw_has_forward_rule(node) || bw_varies(self, node->inputs[node->result_count + i]));
    plan_region(self, rule);
    if (any_private(self, rule->yields.items, rule->yields.count)) return BW_WAY_BY_ITEM;
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, node->results[i], true);
    return BW_WAY_CUSTOM;
}

/* The sweep looks for a custom rule's function between its watched inputs and its node. */
static void keep_with_function(bw_batcher *self, const bw_node *node) {
    const bw_node *first = node;
    for (int i = node->result_count; i < node->input_count; i++) {
        const bw_node *watch = node->inputs[i]->node;
        if (node->inputs[i]->region != node->region || watch == NULL) continue;
        bw_run_by_item(self, watch);
        if (bw_plan_of(self, watch)->position < bw_plan_of(self, first)->position) first = watch;
    }
    bw_run_range_by_item(self, first, node);
}

static bw_way find_way(bw_batcher *self, const bw_node *node) {
    const bw_node_plan *plan = bw_plan_of(self, node);
    if (node->op == &bw_op_dim)
        return may_differ_between_items(self, node->inputs[0]->type->shape[node->attrs[0]]) ? BW_WAY_BY_ITEM
                                                                                            : BW_WAY_SIZE;
    if (plan->summary.has_effects) return BW_WAY_BY_ITEM;
    if (!any_varies(self, plan->uses.items, plan->uses.count)) return BW_WAY_ONCE;
    if (any_private(self, plan->uses.items, plan->uses.count) ||
        any_too_large(node->inputs, node->input_count) || any_too_large(node->results, node->result_count))
        return BW_WAY_BY_ITEM;
    if (node->op == &bw_op_cond) return plan_cond(self, node);
    if (node->op == &bw_op_while) return plan_loop(self, node);
    if (node->op == &bw_op_raise) return BW_WAY_RAISE;
    if (node->op == &bw_op_check) return bw_varies(self, node->inputs[0]) ? BW_WAY_CHECK : BW_WAY_RAISE;
    if (bw_takes_rows(self, node) && !bw_varies(self, node->inputs[0])) {
        vary_if(self, node->results[0], true);
        return BW_WAY_ROWS;
    }
    if (!bw_is_idle_marker(self, node))
        return node->rule == NULL ? plan_op(self, node) : plan_custom(self, node);
    for (int i = 0; i < node->result_count; i++)
        vary_if(self, node->results[i], bw_varies(self, node->inputs[i]));
    return BW_WAY_ALIAS;
}

/* ---- Backwards: a span reaches from each private value to its last use ---- */

/* The markers of a `checkpoint` are uniform, but must stay around a segment that lies within one span. */
static void keep_segment_marked(bw_batcher *self, const bw_node *end) {
    const bw_node *start = end->inputs[0]->node;
    if (!bw_is_made_by(end->inputs[0], &bw_op_checkpoint) || start->region != end->region) return;
    bool has_span = false;
    for (const bw_node *node = start; node != end; node = node->next) {
        if (!is_by_item(self, node) && !bw_is_uniform_way(bw_plan_of(self, node)->way)) return;
        has_span |= is_by_item(self, node);
    }
    if (has_span) bw_run_by_item(self, start);
}

static void close_spans(bw_batcher *self, const bw_region *region) {
    int reach = INT_MAX;
    for (const bw_node *node = region->last; node != NULL; node = node->previous) {
        const bw_node_plan *plan = bw_plan_of(self, node);
        if (node->op == &bw_op_checkpoint) keep_segment_marked(self, node);
        if (plan->position >= reach) bw_run_range_by_item(self, node, node);
        for (int i = 0; is_by_item(self, node) && i < plan->uses.count; i++) {
            const bw_ssa *used = plan->uses.items[i];
            bw_value_plan *value = bw_value_plan_of(self, used);
            raise_flag(self, &value->is_private, value->varies && used->type->is_list);
            if (!value->is_private || used->region != region || used->node == NULL) continue;
            if (bw_plan_of(self, used->node)->position < reach)
                reach = bw_plan_of(self, used->node)->position;
        }
    }
}

static void plan_region(bw_batcher *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        bw_node_plan *plan = bw_plan_of(self, node);
        const bw_way way = is_by_item(self, node) ? BW_WAY_BY_ITEM : find_way(self, node);
        if (way != BW_WAY_BY_ITEM) {
            plan->way = way;
            continue;
        }
        bw_run_by_item(self, node);
        find_private_results(self, node);
        if (node->rule != NULL && !bw_is_idle_marker(self, node)) keep_with_function(self, node);
    }
    close_spans(self, region);
}

/* A span's copies of rows do not lie where the items do. */
static bool ignores_addresses(void *context, const bw_node *node) {
    const bw_batcher *self = context;
    return node->op->batch != &bw_batch_never || bw_plan_of(self, node)->uses.count == 0;
}

void bw_plan_batch(bw_batcher *self) {
    self->needs_the_loop |= !bw_region_visit(self->body, ignores_addresses, self);
    if (self->needs_the_loop) return;
    vary_if(self, self->loop.counter, true);
    do {
        self->has_changed = false;
        plan_region(self, self->body);
        if (!self->has_changed) bw_choose_ways(self);
        if (!self->has_changed) bw_order_failures(self);
    } while (self->has_changed && bw_is_batching(self));
}
