/* Copies the part of a range that depends on its sources, for tangents that were not known when it ran. The
 * passes merge the copies of plain ops with their originals, so only branches and loops run twice. Effects
 * are not repeated: the copy leaves them out, or reads what they gave. */
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/editing.h"
#include "transforms/forward/pass.h"

static int64_t size_in_copy(bw_forward *self, int64_t size) {
    bw_vjp *vjp = &self->sweep.vjp;
    if (!bw_size_is_symbol(size)) return size;
    const bw_symbol source = *bw_symbol_source(vjp->builder->graph, size);
    bw_ssa *origin = bw_dual_of(self, source.origin)->clone;
    if (origin == NULL) return size;
    if (source.axis >= 0) return origin->type->shape[source.axis];
    if (origin->symbol == 0 && vjp->status == BW_OK)
        vjp->status = bw_symbol_new(vjp->builder->graph, origin, -1, &origin->symbol, vjp->err);
    return origin->symbol;
}

static bool is_own_size(bw_forward *self, const bw_ssa *value, int64_t size) {
    return bw_is_own_size(self->sweep.vjp.builder->graph, value, size);
}

static bw_type type_in_copy(bw_forward *self, const bw_ssa *value) {
    bw_type type = *value->type;
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] =
            is_own_size(self, value, type.shape[axis]) ? BW_ANY_SIZE : size_in_copy(self, type.shape[axis]);
    return type;
}

/* Its type may have sizes of the original. */
static bw_ssa *blank_in_copy(bw_forward *self, bw_ssa *blank) {
    bw_vjp *vjp = &self->sweep.vjp;
    const bw_type type = type_in_copy(self, blank);
    if (bw_type_count(&type) >= 0 || vjp->status != BW_OK) return blank;
    vjp->status = bw_is_made_by(blank, &bw_op_placeholder)
                      ? bw_graph_placeholder(vjp->builder->graph, &type, &blank, vjp->err)
                      : bw_graph_empty_list(vjp->builder->graph, &type, &blank, vjp->err);
    return blank;
}

/* Whether the copy has memory of its own for a set, and repeats all writes to it. */
static bool is_repeated(const bw_dual *set) {
    return set != NULL && (set->is_active || !set->has_root);
}

static void refuse_write(bw_forward *self, const bw_dual *set) {
    bw_sweep_refuse(&self->sweep, set->store, "the derivative would have to repeat this write");
}

static bw_ssa *snapshot_in_range(bw_sweep *sweep, bw_ssa *value) {
    bw_node *previous = bw_facts_of(sweep, value)->is_in_range ? value->node : sweep->first;
    return bw_insert(sweep, sweep->top, previous,
                     &(bw_node_parts){&bw_op_snapshot, &value, 1, NULL, 0, value->type, 1});
}

/* A shared array, as it was when the range used it. */
static bw_ssa *as_it_was(bw_forward *self, bw_ssa *value) {
    bw_sweep *sweep = &self->sweep;
    if (bw_written_set(self, value) != NULL) refuse_write(self, bw_written_set(self, value));
    if (self->request->timing == BW_AFTERWARDS && !self->request->calls_python) return value;
    if (value->type->is_list)
        bw_sweep_refuse(sweep, sweep->vjp.node,
                        "the derivative would have to repeat this use of a list whose arrays may change");
    return snapshot_in_range(sweep, value);
}

static bw_ssa *in_copy(bw_forward *self, bw_ssa *value) {
    if (value->contents != NULL) return bw_ssa_constant(value) != NULL ? value : blank_in_copy(self, value);
    bw_dual *dual = bw_dual_of(self, value);
    if (dual->clone == NULL && bw_is_made_by(value, &bw_op_stop_gradient) &&
        bw_dual_of(self, value->node->inputs[0])->is_shared)
        return BW_EMIT(&self->sweep.vjp, "stop_gradient", in_copy(self, value->node->inputs[0]));
    if (dual->clone == NULL && dual->is_shared) dual->clone = as_it_was(self, value);
    return dual->clone != NULL ? dual->clone : value;
}

static void name_copy(bw_forward *self, const bw_ssa *value, bw_ssa *copy) {
    bw_dual_of(self, value)->clone = copy;
    if (value->symbol != 0 && !is_own_size(self, value, value->symbol))
        copy->symbol = size_in_copy(self, value->symbol);
}

static void copy_node(bw_forward *self, bw_node *node);

/* NULL after a failure. */
static bw_region *copy_region(bw_forward *self, const bw_region *region) {
    bw_sweep *sweep = &self->sweep;
    bw_vjp *vjp = &sweep->vjp;
    bw_region *copy = bw_enter_new_region(vjp);
    for (int i = 0; i < region->parameters.count; i++) {
        const bw_type type = type_in_copy(self, region->parameters.items[i]);
        bw_ssa *parameter = NULL;
        if (!BW_ATTEMPT(sweep, bw_build_carried(vjp->builder, &type, &parameter, vjp->err))) return NULL;
        name_copy(self, region->parameters.items[i], parameter);
    }
    for (bw_node *node = region->first; node != NULL && bw_is_going(sweep); node = node->next)
        copy_node(self, node);
    for (int i = 0; i < region->yields.count; i++) {
        bw_ssa *yielded = in_copy(self, region->yields.items[i]);
        if (!BW_ATTEMPT(sweep, bw_ssa_array_push(vjp->builder->graph, &copy->yields, yielded, vjp->err)))
            return NULL;
    }
    return bw_leave(vjp) ? copy : NULL;
}

static bool can_repeat(const bw_node *node) {
    return node->result_count == 0 || bw_op_is_store(node->op) || bw_is_call(node) ||
           bw_op_is_repeatable(node->op);
}

/* What has no result only reports or checks, which the original has done. */
static bool is_left_out(bw_forward *self, const bw_node *node) {
    const bool may_write = node->op == &bw_op_callback && self->request->calls_python;
    if (may_write || !can_repeat(node))
        bw_sweep_refuse(&self->sweep, node, "the derivative would have to repeat this side effect");
    return node->result_count == 0 && node->region_count == 0 && !bw_is_call(node);
}

static void copy_node(bw_forward *self, bw_node *node) {
    bw_sweep *sweep = &self->sweep;
    if (is_left_out(self, node)) return;
    const bw_dual *set = bw_view_depends_on_strides(node) ? bw_written_set(self, node->results[0]) : NULL;
    if (set != NULL && set->has_root) refuse_write(self, set);
    if (bw_is_recall(node)) { /* the mirror that an inner sweep made has the same elements */
        bw_dual_of(self, node->results[0])->clone = in_copy(self, node->inputs[1]);
        return;
    }
    bw_ssa **inputs = bw_sweep_alloc(sweep, node->input_count, sizeof *inputs);
    bw_ssa **results = bw_sweep_alloc(sweep, node->result_count, sizeof *results);
    bw_type *types = bw_sweep_alloc(sweep, node->result_count, sizeof *types);
    if (!bw_is_going(sweep)) return;
    sweep->vjp.node = node;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = in_copy(self, node->inputs[i]);
    bw_copied_parts own = {inputs, types, .rule = node->rule != NULL ? copy_region(self, node->rule) : NULL};
    for (int i = 0; i < node->region_count; i++)
        own.regions[i] = copy_region(self, node->regions[i]);
    for (int i = 0; i < node->result_count; i++)
        types[i] = type_in_copy(self, node->results[i]);
    if (!BW_ATTEMPT(sweep, bw_append_copy(&sweep->vjp, node, &own, results))) return;
    for (int i = 0; i < node->result_count; i++)
        name_copy(self, node->results[i], results[i]);
}

static bool leaves_repeated_memory(void *context, const bw_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        if (is_repeated(bw_written_set(context, node->results[i]))) return false;
    }
    return true;
}

static bool is_passive(void *context, const bw_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (bw_needs_tangent(context, node->results[i])) return false;
    return true;
}

static bool holds_throughout(bw_forward *self, const bw_node *node, bool (*test)(void *, const bw_node *)) {
    for (int i = 0; i < node->region_count; i++)
        if (!bw_region_visit(node->regions[i], test, self)) return false;
    return test(self, node);
}

/* A sweep finds a custom rule's function between its inputs and its marker, and an outer one checks that. */
static void choose_function(const bw_forward *self, const bw_node *marker, bool is_copied[]) {
    for (int i = marker->result_count; i < marker->input_count; i++)
        is_copied[marker->inputs[i]->node->id] = true;
    const bw_node *first = marker->inputs[marker->result_count]->node;
    for (const bw_node *node = marker; self->request->is_differentiated && node != first;
         node = node->previous)
        is_copied[node->id] = is_copied[node->id] || (node->result_count > 0 && can_repeat(node));
}

/* By node. NULL after a failure. */
static bool *choose_nodes(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    bool *is_copied = bw_sweep_alloc(sweep, sweep->vjp.builder->graph->node_count, sizeof *is_copied);
    for (const bw_node *node = sweep->last; node != sweep->first && is_copied != NULL;
         node = node->previous) {
        if (node->result_count > 0 && bw_facts_of(sweep, node->results[0])->is_source) continue;
        if (holds_throughout(self, node, is_passive) && holds_throughout(self, node, leaves_repeated_memory))
            continue;
        is_copied[node->id] = true;
        if (node->rule != NULL) choose_function(self, node, is_copied);
    }
    return is_copied;
}

static void copy_outside_memory(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    for (int i = 0; i < self->outside.count && bw_is_going(sweep); i++) {
        bw_ssa *value = self->outside.items[i];
        bw_dual *dual = bw_dual_of(self, value);
        if (!is_repeated(bw_written_set(self, value))) continue;
        if (dual->is_root)
            dual->clone = BW_EMIT(&sweep->vjp, "pin", snapshot_in_range(sweep, value));
        else if ((value->node->op->traits & BW_TRAIT_VIEW) != 0)
            copy_node(self, value->node);
        else
            dual->clone = in_copy(self, value->node->inputs[0]);
    }
}

void bw_replay(bw_forward *self, bw_ssa *sources[], bw_ssa *outputs[]) {
    bw_sweep *sweep = &self->sweep;
    const bw_tangent_request *request = self->request;
    copy_outside_memory(self);
    for (int i = 0; i < request->source_count; i++) {
        sources[i] = BW_EMIT(&sweep->vjp, "watch", in_copy(self, request->sources[i]));
        bw_dual_of(self, request->sources[i])->clone = sources[i];
    }
    const int node_count = sweep->vjp.builder->graph->node_count;
    const bool *is_copied = choose_nodes(self);
    for (bw_node *node = sweep->first; node != NULL && bw_is_going(sweep);
         node = node == sweep->last ? NULL : node->next)
        if (node->id < node_count && is_copied[node->id]) copy_node(self, node);
    for (int i = 0; i < request->output_count; i++)
        outputs[i] = in_copy(self, request->outputs[i]);
}
