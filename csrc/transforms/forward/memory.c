/* Shared memory. The tangents of an array that the range writes are in shared memory too, and each view, load
 * and store is repeated on them, so that they overlap just as the values do. Any other tangent is a value. */
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/forward/pass.h"

static bw_dual *representative(bw_dual *dual) {
    while (dual->parent != NULL) {
        if (dual->parent->parent != NULL) dual->parent = dual->parent->parent;
        dual = dual->parent;
    }
    return dual;
}

bw_dual *bw_written_set(bw_forward *self, const bw_ssa *value) {
    bw_dual *set = representative(bw_dual_of(self, value));
    return set->store != NULL ? set : NULL;
}

static void join(bw_forward *self, const bw_ssa *first, const bw_ssa *second) {
    bw_dual *kept = representative(bw_dual_of(self, first)),
            *other = representative(bw_dual_of(self, second));
    if (kept != other) other->parent = kept;
}

/* The array that this one is a view of or another name for, or NULL. */
static bw_ssa *viewed_by(const bw_ssa *value) {
    const bw_node *node = value->node;
    if (node == NULL || node->input_count == 0 || node->region_count > 0 || node->rule != NULL) return NULL;
    if (node->op == &bw_op_pin || (node->op->traits & BW_TRAIT_LISTS) != 0) return NULL;
    return bw_passes_memory_on(node) ? node->inputs[0] : NULL;
}

static bool may_be_shared(const bw_ssa *value) {
    while (viewed_by(value) != NULL)
        value = viewed_by(value);
    if (value->type->rank == 0 || value->contents != NULL) return false;
    const bw_node *node = value->node;
    return node == NULL || node->op == &bw_op_parameter || node->region_count > 0 || bw_is_call(node) ||
           (node->rule == NULL && bw_passes_memory_on(node));
}

static void add_root(bw_forward *self, bw_ssa *root) {
    bw_dual *dual = bw_dual_of(self, root);
    dual->is_shared = dual->is_root = true;
    bw_sweep_push(&self->sweep, &self->outside, root);
}

/* Adds the value and the views that lead to it, the oldest first. */
static void add_outside(bw_forward *self, bw_ssa *value) {
    if (bw_dual_of(self, value)->is_shared || !may_be_shared(value)) return;
    bw_ssa_array views = {0};
    for (; !bw_dual_of(self, value)->is_shared && viewed_by(value) != NULL; value = viewed_by(value))
        bw_sweep_push(&self->sweep, &views, value);
    if (!bw_dual_of(self, value)->is_shared) add_root(self, value);
    for (int i = views.count - 1; i >= 0; i--) {
        bw_dual_of(self, views.items[i])->is_shared = true;
        join(self, value, views.items[i]);
        bw_sweep_push(&self->sweep, &self->outside, views.items[i]);
    }
}

static bool note_definitions(void *context, const bw_node *node) {
    bw_forward *self = context;
    for (int i = 0; i < node->result_count; i++)
        bw_facts_of(&self->sweep, node->results[i])->is_in_range = true;
    for (int i = 0; node->region_count > 0 && i < node->regions[0]->parameters.count; i++)
        bw_facts_of(&self->sweep, node->regions[0]->parameters.items[i])->is_in_range = true;
    if (node->op == &bw_op_pin) bw_dual_of(self, node->results[0])->is_shared = true;
    return true;
}

static bool note_store(void *context, const bw_node *node) {
    bw_forward *self = context;
    if (bw_op_is_store(node->op) && bw_dual_of(self, node->inputs[0])->is_shared)
        representative(bw_dual_of(self, node->inputs[0]))->store = node;
    return true;
}

static bool spread_sharing(bw_forward *self) {
    bool has_spread = false;
    for (const bw_flow *flow = self->flows.items; flow < self->flows.items + self->flows.count; flow++) {
        bw_dual *to = bw_dual_of(self, flow->to);
        if (!flow->passes_memory || !bw_dual_of(self, flow->from)->is_shared || to->is_root) continue;
        has_spread = has_spread || !to->is_shared;
        to->is_shared = true;
        join(self, flow->from, flow->to);
    }
    return has_spread;
}

void bw_find_sets(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    bw_visit_nodes(self->sweep.first, self->sweep.last, note_definitions, self);
    for (const bw_flow *flow = self->flows.items; flow < self->flows.items + self->flows.count; flow++) {
        if (!bw_facts_of(sweep, flow->to)->is_source) {
            if (!bw_facts_of(sweep, flow->from)->is_in_range) add_outside(self, flow->from);
        } else if (may_be_shared(flow->from)) { /* a Variable, which is then known by this name alone */
            add_root(self, flow->to);
        }
    }
    for (bool has_spread = true; has_spread;)
        has_spread = spread_sharing(self);
    bw_visit_nodes(self->sweep.first, self->sweep.last, note_store, self);
    for (int i = 0; i < self->outside.count; i++)
        representative(bw_dual_of(self, self->outside.items[i]))->has_root = true;
}

void bw_mirror_outside(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    for (int i = 0; i < self->outside.count && bw_is_going(sweep); i++) {
        bw_ssa *value = self->outside.items[i];
        if (!bw_needs_tangent(self, value) || bw_facts_of(sweep, value)->is_source) continue;
        bw_dual *dual = bw_dual_of(self, value);
        if (dual->is_root)
            dual->tangent = BW_EMIT(&sweep->vjp, "pin", bw_zeros(&sweep->vjp, value->type));
        else if ((value->node->op->traits & BW_TRAIT_VIEW) != 0)
            bw_push_op(self, value->node);
        else
            dual->tangent = bw_tangent_of(self, viewed_by(value));
    }
}

bool bw_view_depends_on_strides(const bw_node *node) {
    return node->op == &bw_op_reshape || node->op == &bw_op_contiguous;
}

/* An array from outside may have other strides than its tangents. */
void bw_require_same_view(bw_forward *self, const bw_node *node) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_ssa *base = node->inputs[0], *view = node->results[0];
    if (!bw_view_depends_on_strides(node)) return;
    if (!bw_written_set(self, view)->has_root || !bw_is_going(&self->sweep)) return;
    bw_ssa *differ =
        BW_EMIT(vjp, "not_equal", BW_EMIT(vjp, "may_overlap", view, base),
                BW_EMIT(vjp, "may_overlap", bw_tangent_of(self, view), bw_tangent_of(self, base)));
    bw_ssa *is_wrong = BW_EMIT(vjp, "bitwise_and", differ, BW_EMIT(vjp, "may_overlap", base, base));
    bw_region *if_wrong = bw_enter_new_region(vjp);
    BW_EMIT(vjp, "require_apart", base, base);
    bw_leave(vjp);
    bw_region *if_right = bw_enter_new_region(vjp);
    bw_leave(vjp);
    bw_either(vjp, is_wrong, if_wrong, is_wrong, if_right, is_wrong);
}

/* A replay reads the arrays from outside once more, so there any write to them matters. */
static bool may_interfere(bw_forward *self, const bw_ssa *written, const bw_ssa *other) {
    return self->request->timing != BW_ALONGSIDE || bw_facts_of(&self->sweep, written)->is_varied ||
           bw_facts_of(&self->sweep, other)->is_varied;
}

void bw_require_roots_apart(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    for (int i = 0; i < self->outside.count; i++) {
        bw_ssa *written = self->outside.items[i];
        const bw_dual *set = bw_written_set(self, written);
        if (set == NULL || !bw_dual_of(self, written)->is_root) continue;
        bw_ssa_array roots = {0};
        bw_sweep_push(sweep, &roots, written);
        for (int j = 0; j < self->outside.count; j++) {
            bw_ssa *other = self->outside.items[j];
            if (j != i && bw_dual_of(self, other)->is_root && may_interfere(self, written, other))
                bw_sweep_push(sweep, &roots, other);
        }
        if (!bw_is_going(sweep)) return;
        sweep->vjp.builder->site = set->store->site;
        if (roots.count > 1) bw_emit(&sweep->vjp, "require_apart", roots.items, roots.count, NULL, 0);
    }
}
