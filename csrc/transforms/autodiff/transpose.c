#include "transforms/autodiff/transpose.h"

#include "transforms/autodiff/flows.h"

bw_ssa *bw_add_probe(bw_sweep *sweep, bw_transposition *self, const bw_type *type) {
    bw_ssa *probe = BW_EMIT(&sweep->vjp, "watch", bw_zeros(&sweep->vjp, type));
    bw_sweep_push(sweep, &self->probes, probe);
    return probe;
}

void bw_add_image(bw_sweep *sweep, bw_transposition *self, bw_ssa *image, bw_ssa *given) {
    if (image == NULL || given == NULL) return;
    bw_sweep_push(sweep, &self->images, image);
    bw_sweep_push(sweep, &self->given, given);
}

/* A set of the values from the first probe on. */
typedef struct value_set {
    const bw_graph *graph;
    int first_id;
    bool *has;
} value_set;

static value_set new_set(bw_sweep *sweep, const bw_ssa *first) {
    const bw_graph *graph = sweep->vjp.builder->graph;
    return (value_set){graph, first->id, bw_sweep_alloc(sweep, graph->ssa_count - first->id, sizeof(bool))};
}

static bool has(const value_set *set, const bw_ssa *value) {
    return value->id >= set->first_id && set->has[value->id - set->first_id];
}

static bool has_any(const value_set *set, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (has(set, values[i])) return true;
    return false;
}

static void add_all(const value_set *set, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->id >= set->first_id) set->has[values[i]->id - set->first_id] = true;
}

/* Where an array lies does not depend on its elements. */
static bool is_about_layout(const bw_flow *flow) {
    const bw_node *node = flow->to->node;
    return node != NULL && bw_inspects_layout(node);
}

static void add_dependents(const value_set *set, const bw_flows *flows) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const bw_flow *flow = flows->items; flow < flows->items + flows->count; flow++) {
            if (!has(set, flow->from) || has(set, flow->to) || is_about_layout(flow)) continue;
            add_all(set, &flow->to, 1);
            has_grown = true;
        }
    }
}

static bool reads_none(void *probed, const bw_node *node) {
    for (int i = 0; i < node->region_count; i++)
        if (has_any(probed, node->regions[i]->yields.items, node->regions[i]->yields.count)) return false;
    return bw_only_measures(node) || !has_any(probed, node->inputs, node->input_count);
}

/* The gradient of a linear function is the same everywhere, so it needs nothing that the probes led to. */
static bool is_linear(value_set *probed, const bw_node *first_of_gradient) {
    for (const bw_node *node = first_of_gradient; node != NULL; node = node->next) {
        if (!reads_none(probed, node)) return false;
        for (int i = 0; i < node->region_count; i++)
            if (!bw_region_visit(node->regions[i], reads_none, probed)) return false;
    }
    return true;
}

static bool add_uses(void *context, const bw_node *node) {
    const value_set *used = context;
    add_all(used, node->inputs, node->input_count);
    for (int i = 0; i < node->region_count; i++)
        add_all(used, node->regions[i]->yields.items, node->regions[i]->yields.count);
    if (node->rule != NULL) {
        add_all(used, node->rule->yields.items, node->rule->yields.count);
        bw_region_visit(node->rule, add_uses, context);
    }
    for (int i = 0; i < node->result_count; i++) {
        const bw_type *type = node->results[i]->type;
        for (int axis = 0; axis < type->rank; axis++)
            if (bw_size_is_symbol(type->shape[axis]))
                add_all(used, &bw_symbol_source(used->graph, type->shape[axis])->origin, 1);
    }
    return true;
}

/* The passes would keep an op that may raise, such as a `solve` of the probes. */
static void remove_probed(bw_sweep *sweep, const value_set *probed, const bw_ssa *first) {
    value_set used = new_set(sweep, first);
    if (used.has == NULL) return;
    for (bw_node *node = first->region->last; node != first->node; node = node->previous) {
        if (node->region_count == 0 && !bw_op_has_effect(node->op) &&
            has_any(probed, node->results, node->result_count) &&
            !has_any(&used, node->results, node->result_count)) {
            bw_node_remove(node);
            continue;
        }
        add_uses(&used, node);
        for (int i = 0; i < node->region_count; i++)
            bw_region_visit(node->regions[i], add_uses, &used);
    }
}

bw_ssa **bw_transpose(bw_sweep *sweep, const bw_transposition *self, const char *problem) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa **results = bw_sweep_alloc(sweep, self->probes.count, sizeof *results);
    if (results == NULL || self->probes.count == 0) return NULL;
    const bw_ssa *first = self->probes.items[0];
    const bw_node *last_of_rule = first->region->last;
    const bw_gradient_request request = {.sources = self->probes.items,
                                         .source_count = self->probes.count,
                                         .outputs = self->images.items,
                                         .adjoints = self->given.items,
                                         .output_count = self->images.count};
    if (!BW_ATTEMPT(sweep, bw_build_gradients(vjp->builder, &request, results, vjp->err))) return NULL;

    const bw_flows flows = bw_find_flows(sweep, first->node, last_of_rule);
    value_set probed = new_set(sweep, first);
    if (probed.has == NULL) return NULL;
    add_all(&probed, self->probes.items, self->probes.count);
    add_dependents(&probed, &flows);
    if (!is_linear(&probed, last_of_rule->next)) bw_sweep_refuse(sweep, vjp->node, problem);
    remove_probed(sweep, &probed, first);
    return bw_is_going(sweep) && self->images.count > 0 ? results : NULL;
}
