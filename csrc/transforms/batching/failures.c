/* The error that is raised must be the first item's, but batched code meets the errors in the order of the
 * ops.
 *
 * So it only *flags* an item that would fail, goes on with harmless values, and at the end *replays* the loop
 * as it was traced, which raises. A span raises by itself, in the items' order. That is the right order only
 * if nothing after it may fail, so it is widened until nothing does. */
#include "ir/structure.h"
#include "transforms/batching/batcher.h"

/* The nodes that raise by themselves what depends on an item. */
typedef struct raisers {
    const bw_op *op; /* of the latest one that is batched */
    bool exist;
    bool are_mixed; /* their errors may differ */
} raisers;

static bool is_failing_rule(const bw_node_plan *plan) {
    return plan->way == BW_WAY_RULE && plan->rule_plan == BW_BATCHES_FAILING;
}

static bool is_raising_span(const bw_node_plan *plan) {
    return plan->way == BW_WAY_BY_ITEM && (plan->summary.may_raise || plan->summary.has_effects);
}

/* Gives whether the node is or holds such a one. */
static bool find_raisers(const bw_batcher *self, const bw_node *node, raisers *found) {
    bw_node_plan *plan = bw_plan_of(self, node);
    bool has_raisers = is_failing_rule(plan) || is_raising_span(plan);
    if (has_raisers) {
        found->are_mixed |= is_raising_span(plan) || (found->exist && found->op != node->op);
        found->exist = true;
        found->op = node->op;
    }
    plan->has_guards = plan->way == BW_WAY_CHECK || plan->way == BW_WAY_GUARD ||
                       (plan->way == BW_WAY_RULE && plan->rule_plan == BW_BATCHES_GUARDED);
    for (int i = 0; i < node->region_count; i++) {
        if (!bw_is_rewritten(self, node, i)) continue;
        for (const bw_node *inner = node->regions[i]->first; inner != NULL; inner = inner->next) {
            has_raisers |= find_raisers(self, inner, found);
            plan->has_guards |= bw_plan_of(self, inner)->has_guards;
        }
    }
    if (plan->way != BW_WAY_CUSTOM) return has_raisers;
    /* Nothing in a rule fails, but the guards that it may have still need passing on. */
    for (const bw_node *inner = node->rule->first; inner != NULL; inner = inner->next)
        find_raisers(self, inner, &(raisers){0});
    return has_raisers;
}

bool bw_fails_in_order(const bw_batcher *self, const bw_node *node) {
    return find_raisers(self, node, &(raisers){0});
}

void bw_order_failures(bw_batcher *self) {
    bool has_effects = false;
    for (const bw_node *node = self->body->first; node != NULL; node = node->next)
        has_effects |= bw_plan_of(self, node)->summary.has_effects;
    raisers found = {0};
    const bw_node *first = NULL, *last = NULL;
    for (const bw_node *node = self->body->first; node != NULL; node = node->next) {
        const bw_node_plan *plan = bw_plan_of(self, node);
        /* The draws that come before an error must have been made, and no others. */
        if (has_effects && plan->summary.may_raise) bw_run_by_item(self, node);
        const bool has_raisers = find_raisers(self, node, &found);
        if (has_raisers && first == NULL) first = node;
        if (has_raisers || plan->has_guards) last = node;
        found.are_mixed |= first != NULL && plan->has_guards;
    }
    if (found.are_mixed) bw_run_range_by_item(self, first, last);
}

/* ---- Emitting ---- */

void bw_flag_items(bw_batcher *self, bw_ssa *is_bad) {
    bw_vjp *code = &self->code;
    const int rank = is_bad->type->rank;
    if (self->scope.mask != NULL)
        is_bad = BW_EMIT(code, "bitwise_and", is_bad, bw_align(code, self->scope.mask, rank - 1));
    int64_t attrs[1 + BW_MAX_RANK] = {false};
    for (int axis = 0; axis < rank; axis++)
        attrs[1 + axis] = axis;
    bw_ssa *any = bw_emit(code, "reduce_sum", BW_VALUES(is_bad), attrs, 1 + rank);
    self->failed = self->failed == NULL ? any : BW_EMIT(code, "bitwise_or", self->failed, any);
}

void bw_flag_failures(bw_batch *batch, bw_ssa *is_bad) {
    bw_flag_items((bw_batcher *)batch->code, is_bad);
}

bw_ssa *bw_has_failed(bw_batcher *self) {
    return self->failed != NULL ? self->failed : bw_scalar_of_dtype(&self->code, BW_BOOL, false);
}

bw_ssa *bw_unless_failed(bw_batcher *self, bw_ssa *test) {
    if (self->failed == NULL) return test;
    return BW_EMIT(&self->code, "bitwise_and", test, BW_EMIT(&self->code, "invert", self->failed));
}

void bw_replay_if_failed(bw_batcher *self) {
    bw_vjp *code = &self->code;
    bw_ssa *failed = self->failed;
    if (failed == NULL) return;
    self->failed = NULL;
    const bw_scope outer = self->scope;
    bw_region *if_failed = bw_enter_new_region(code);
    const bw_counted_loop counting = bw_start_counting(self, self->loop.count);
    bw_set_image(self, self->loop.counter, counting.counter);
    for (const bw_node *node = self->body->first; node != NULL; node = node->next)
        bw_copy_node(self, node);
    code->builder->site = self->loop.node->site;
    bw_finish_counting(self, &counting);
    bw_restore_scope(self, &outer);
    /* This is never reached. It tells a batch around this one that the side raises. */
    if (!BW_PROCEED(self, bw_build_raise(code->builder, self->request->host, NULL, 0, code->err))) return;
    bw_leave(code);
    bw_region *otherwise = bw_enter_new_region(code);
    if (bw_leave(code))
        code->status =
            bw_build_cond(code->builder, failed, if_failed, NULL, otherwise, NULL, 0, NULL, code->err);
}
