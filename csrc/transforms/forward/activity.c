/* Finds the values that lie between a source and an output. What holds for one array of a set that is written
 * holds for all of them. */
#include "ir/functions.h"
#include "transforms/forward/pass.h"

/* Sets a mark if the value is to have it, or its set has. Says whether either has gained it. */
static bool mark(const bw_ssa *value, bool is_due, bool *own, bool *of_set) {
    if (!bw_dtype_is_inexact(value->type->dtype)) return false;
    if (!(is_due || *own || *of_set) || (*own && *of_set)) return false;
    *own = *of_set = true;
    return true;
}

static bool vary(bw_forward *self, const bw_ssa *value, bool is_due) {
    bool *own = &bw_facts_of(&self->sweep, value)->is_varied;
    bw_dual *set = bw_written_set(self, value);
    return mark(value, is_due, own, set != NULL ? &set->is_varied : own);
}

static bool activate(bw_forward *self, const bw_ssa *value, bool is_due) {
    bw_facts *facts = bw_facts_of(&self->sweep, value);
    bw_dual *set = bw_written_set(self, value);
    return facts->is_varied &&
           mark(value, is_due, &facts->is_active, set != NULL ? &set->is_active : &facts->is_active);
}

static void spread_variation(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    for (bool has_spread = true; has_spread && bw_is_going(sweep);) {
        has_spread = false;
        for (int i = 0; i < self->outside.count; i++)
            has_spread |= vary(self, self->outside.items[i], false);
        for (int i = 0; i < self->flows.count; i++) {
            const bw_flow *flow = &self->flows.items[i];
            has_spread |= vary(self, flow->from, false);
            has_spread |= vary(self, flow->to, flow->has_slope && bw_facts_of(sweep, flow->from)->is_varied);
        }
    }
}

void bw_spread_activity(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    for (bool has_spread = true; has_spread && bw_is_going(sweep);) {
        has_spread = false;
        for (int i = self->flows.count - 1; i >= 0; i--) {
            const bw_flow *flow = &self->flows.items[i];
            const bw_facts *to = bw_facts_of(sweep, flow->to);
            has_spread |= activate(self, flow->to, false);
            const bool is_needed = to->is_active && !to->is_source && flow->has_slope && !flow->is_ignored;
            has_spread |= activate(self, flow->from, is_needed);
        }
        for (int i = 0; i < self->outside.count; i++)
            has_spread |= activate(self, self->outside.items[i], false);
    }
}

void bw_follow_flows(bw_forward *self) {
    const bw_tangent_request *request = self->request;
    for (int i = 0; i < request->source_count; i++)
        vary(self, request->sources[i], request->tangents[i] != NULL);
    spread_variation(self);
    for (int i = 0; i < request->output_count; i++)
        activate(self, request->outputs[i], true);
    bw_spread_activity(self);
}

static void require_rule(bw_forward *self, const bw_node *node) {
    bw_sweep *sweep = &self->sweep;
    if (!bw_is_going(sweep)) return;
    if (node->rule != NULL) {
        bw_require_closed(sweep, node);
    } else if ((node->op->vjp == NULL || bw_op_is_store(node->op)) && !bw_is_linear(node)) {
        sweep->vjp.builder->site = node->site;
        bw_vjp_refuse(&sweep->vjp, node->op->name);
    }
}

/* Only an adjoint can show that a function of a factorisation's vectors is smooth at a tie. */
static bool is_better_in_reverse(const bw_node *node, const bw_ssa *result) {
    if (node->rule != NULL) return !bw_has_forward_rule(node);
    return node->result_count > 1 && result->type->rank >= 2 &&
           (node->op->traits & BW_TRAIT_MOVES_ELEMENTS) == 0;
}

static bool check_node(void *context, const bw_node *node) {
    bw_forward *self = context;
    if (node->region_count > 0 || bw_is_call(node)) return true;
    bool is_needed = false;
    for (int i = 0; i < node->result_count; i++) {
        const bw_ssa *result = node->results[i];
        if (!bw_needs_tangent(self, result)) continue;
        is_needed = true;
        if (self->request->is_optional && is_better_in_reverse(node, result))
            bw_sweep_refuse(&self->sweep, node, "this is better differentiated in reverse mode");
    }
    if (is_needed) require_rule(self, node);
    return bw_is_going(&self->sweep);
}

static void check_outside(bw_forward *self, const bw_ssa *value) {
    const bw_dual *set = bw_written_set(self, value);
    if (set == NULL || !bw_needs_tangent(self, value)) return;
    if (self->request->calls_python || value->type->is_list)
        bw_sweep_refuse(&self->sweep, set->store,
                        "the gradient passes through this write to an array that a callback may change, or "
                        "that is in a list from outside the differentiated function");
    if (!bw_dual_of(self, value)->is_root) require_rule(self, value->node);
}

void bw_require_rules(bw_forward *self) {
    bw_visit_nodes(self->sweep.first, self->sweep.last, check_node, self);
    for (int i = 0; i < self->outside.count; i++)
        check_outside(self, self->outside.items[i]);
}
