/* `custom_gradient` and `custom_jvp`: markers whose inputs are a function's outputs and then its inputs. One
 * holds the rule that the user wrote as a region, which each transform that reaches it copies, and transposes
 * if it is for the other mode. */
#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/autodiff/transpose.h"
#include "transforms/rebuilding.h"

static bw_status run_custom(const bw_call *call) {
    for (int i = 0; i < call->out_count; i++)
        bw_take(call, i, call->out[i]);
    return BW_OK;
}

static const bw_op custom_op = {
    .name = "custom_gradient", .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER, .run = run_custom};

static const bw_op forward_op = {
    .name = "custom_jvp", .traits = BW_TRAIT_DISTINCT | BW_TRAIT_MARKER, .run = run_custom};

bool bw_has_forward_rule(const bw_node *node) {
    return node->op == &forward_op;
}

static int share_count(const bw_custom_gradient *custom) {
    return custom->is_forward ? custom->output_count : custom->input_count;
}

static bw_status check_custom(const bw_builder *builder, const bw_custom_gradient *custom, bw_error *err) {
    bw_region *rule = custom->rule;
    bw_ssa *const *carried = custom->is_forward ? custom->inputs : custom->outputs;
    bw_ssa *const *yielded = custom->is_forward ? custom->outputs : custom->inputs;
    bool fits = rule->parent == builder->region && rule->owner == NULL && custom->input_count > 0 &&
                rule->parameters.count == custom->input_count + custom->output_count - share_count(custom);
    for (int i = 0; fits && i < custom->input_count; i++) {
        const bw_ssa *input = custom->inputs[i];
        fits = input != NULL && input->node != NULL && input->region == builder->region &&
               input->node->op->vjp == bw_vjp_alias;
    }
    for (int i = 0; fits && i < rule->parameters.count; i++)
        fits = bw_types_alike(carried[i]->type, rule->parameters.items[i]->type);
    for (int i = 0; fits && i < share_count(custom); i++) {
        const bw_ssa *share = custom->shares[i];
        fits = share != NULL && bw_types_alike(yielded[i]->type, share->type) &&
               (share->region == rule || bw_ssa_is_visible(share));
    }
    return fits ? BW_OK
                : bw_fail(err, BW_INTERNAL_ERROR, "custom_gradient: the rule does not fit the values");
}

/* The snapshots through which a rule reads shared memory. They come just before its marker. */
typedef struct freezer {
    bw_builder *builder;
    bw_ssa_array snapshots;
    bw_error *err;
} freezer;

static bw_status freeze(freezer *self, bw_ssa **use) {
    bw_ssa *value = *use;
    if (!bw_ssa_is_visible(value) || value->type->is_list || !bw_may_be_shared(value)) return BW_OK;
    for (int i = 0; i < self->snapshots.count; i++) {
        if (self->snapshots.items[i]->node->inputs[0] != value) continue;
        *use = self->snapshots.items[i];
        return BW_OK;
    }
    const bw_node_parts parts = {&bw_op_snapshot, &value, 1, NULL, 0, value->type, 1};
    BW_TRY(bw_append_node(self->builder, &parts, 0, use, self->err));
    return bw_ssa_array_push(self->builder->graph, &self->snapshots, *use, self->err);
}

static bw_status freeze_reads(freezer *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->input_count && node->op != &bw_op_dim; i++)
            BW_TRY(freeze(self, &node->inputs[i]));
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(freeze_reads(self, node->regions[i]));
    }
    for (int i = 0; i < region->yields.count; i++)
        BW_TRY(freeze(self, &region->yields.items[i]));
    return BW_OK;
}

bw_status bw_build_custom_gradient(bw_builder *builder, const bw_custom_gradient *custom, bw_ssa *results[],
                                   bw_error *err) {
    BW_TRY(check_custom(builder, custom, err));
    bw_graph *graph = builder->graph;
    bw_type *types = bw_arena_alloc(&graph->arena, (size_t)custom->output_count, sizeof *types);
    if (types == NULL) return bw_out_of_memory(err);
    bw_ssa_array inputs = {0};
    for (int i = 0; i < custom->output_count; i++) {
        types[i] = *custom->outputs[i]->type;
        BW_TRY(bw_ssa_array_push(graph, &inputs, custom->outputs[i], err));
    }
    for (int i = 0; i < custom->input_count; i++)
        BW_TRY(bw_ssa_array_push(graph, &inputs, custom->inputs[i], err));
    custom->rule->yields.count = 0;
    for (int i = 0; i < share_count(custom); i++)
        BW_TRY(bw_ssa_array_push(graph, &custom->rule->yields, custom->shares[i], err));
    BW_TRY(bw_expect_visible(inputs.items, inputs.count, err));
    if (custom->freezes_memory) BW_TRY(freeze_reads(&(freezer){builder, .err = err}, custom->rule));
    const bw_node_parts parts = {custom->is_forward ? &forward_op : &custom_op,
                                 inputs.items,
                                 inputs.count,
                                 NULL,
                                 0,
                                 types,
                                 custom->output_count};
    BW_TRY(bw_append_node(builder, &parts, 0, results, err));
    builder->region->last->rule = custom->rule;
    custom->rule->owner = builder->region->last;
    return BW_OK;
}

typedef struct closure_search {
    bw_sweep *sweep;
    const bw_node *marker;
    int first_id; /* of the function's own values */
} closure_search;

static bool are_own(const closure_search *search, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->id < search->first_id && bw_facts_of(search->sweep, values[i])->is_varied)
            return false;
    return true;
}

static bool uses_own_values(void *context, const bw_node *node) {
    for (int i = 0; i < node->region_count; i++)
        if (!are_own(context, node->regions[i]->yields.items, node->regions[i]->yields.count)) return false;
    const closure_search *search = context;
    bool gives_varied = false;
    for (int i = 0; i < node->result_count; i++)
        gives_varied = gives_varied || bw_facts_of(search->sweep, node->results[i])->is_varied;
    return !gives_varied || are_own(context, node->inputs, node->input_count);
}

static void note_as_needed(const closure_search *search, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        bw_facts_of(search->sweep, values[i])->needed_by = search->marker;
}

static bool follow_uses(void *context, const bw_node *node) {
    note_as_needed(context, node->inputs, node->input_count);
    for (int i = 0; i < node->region_count; i++)
        note_as_needed(context, node->regions[i]->yields.items, node->regions[i]->yields.count);
    return uses_own_values(context, node);
}

/* Other code may lie among the function's: tangents, and the snapshots for a rule. */
static bool is_of_function(const closure_search *search, const bw_node *node) {
    bool is_needed = node == search->marker || bw_op_changes_memory(node->op);
    for (int i = 0; i < node->result_count; i++)
        is_needed = is_needed || bw_facts_of(search->sweep, node->results[i])->needed_by == search->marker;
    for (int i = 0; i < node->region_count; i++)
        is_needed = is_needed || bw_region_changes_memory(node->regions[i]);
    return is_needed;
}

void bw_require_closed(bw_sweep *sweep, const bw_node *node) {
    closure_search search = {sweep, node, node->inputs[node->result_count]->id};
    const bw_node *last_input = node->inputs[node->input_count - 1]->node;
    bool is_closed = true;
    for (const bw_node *inner = node; is_closed && inner != last_input && inner != NULL;
         inner = inner->previous)
        is_closed = !is_of_function(&search, inner) || bw_visit_nodes(inner, inner, follow_uses, &search);
    if (!is_closed)
        bw_sweep_refuse(sweep, node,
                        "this function has a custom rule, but uses a differentiated value that is not one of "
                        "its arguments");
}

/* A value of the rule, or the forward value that it closes over. */
static bw_ssa *copy_of(bw_rebuilder *self, bw_ssa *value) {
    bw_ssa *copy = bw_facts_of(bw_sweep_of(self->code), value)->copy;
    return copy != NULL ? copy : bw_fetch(bw_sweep_of(self->code), value);
}

static void name_copy(bw_rebuilder *self, bw_ssa *value, bw_ssa *copy) {
    bw_facts_of(bw_sweep_of(self->code), value)->copy = copy;
}

static bool calls_out_of_rule(const bw_node *call) {
    const bw_node *function = bw_function_entered_by(call);
    for (const bw_node *owner = call; owner != function; owner = owner->region->owner)
        if (owner->rule != NULL) return true;
    return false;
}

static bw_status copy_node(bw_rebuilder *self, const bw_node *node, bw_ssa *results[]) {
    bw_vjp *vjp = self->code;
    bw_builder *builder = vjp->builder;
    builder->site = node->site;
    if (bw_is_call(node) && calls_out_of_rule(node))
        return bw_fail(vjp->err, BW_REFUSAL, "a custom rule cannot go on with the recursion that it is in");
    if (node->rule != NULL || node->region_count > 0 || bw_is_call(node))
        return bw_rebuild_control(self, node, results);
    const int count = node->input_count;
    bw_ssa **inputs = bw_copies_of(self, node->inputs, count);
    const bw_type *types = bw_loose_types(self, node->results, node->result_count);
    if (vjp->status != BW_OK) return vjp->status;
    if (node->op == &bw_op_callback)
        return bw_build_callback(builder, node->attrs[0], inputs, count, types, node->result_count, results,
                                 vjp->err);
    if (node->op == &bw_op_raise) return bw_build_raise(builder, node->attrs[0], inputs, count, vjp->err);
    if (node->op == &bw_op_check)
        return bw_build_check(builder, inputs[0], node->attrs[0], inputs + 1, count - 1, vjp->err);
    return bw_build_op(builder, node->op, inputs, count, node->attrs, node->attr_count, results, vjp->err);
}

static void copy_nodes(bw_rebuilder *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        bw_ssa **results = bw_sweep_alloc(bw_sweep_of(self->code), node->result_count, sizeof *results);
        if (!BW_ATTEMPT(bw_sweep_of(self->code), copy_node(self, node, results))) return;
        for (int i = 0; i < node->result_count; i++)
            name_copy(self, node->results[i], results[i]);
    }
}

/* A marker's values in the order of its rule, which goes from the derivatives of `from` to those of `to`. */
typedef struct rule_ends {
    bw_ssa **from, **to;
} rule_ends;

static rule_ends ends_of(const bw_node *node) {
    bw_ssa **inputs = node->inputs + node->result_count;
    return bw_has_forward_rule(node) ? (rule_ends){inputs, node->results}
                                     : (rule_ends){node->results, inputs};
}

static void run_rule(bw_sweep *sweep, const bw_node *node, bw_ssa *const given[], bw_ssa *found[]) {
    const bw_region *rule = node->rule;
    for (int i = 0; i < rule->parameters.count; i++)
        bw_facts_of(sweep, rule->parameters.items[i])->copy =
            given[i] != NULL ? given[i] : bw_zeros(&sweep->vjp, ends_of(node).from[i]->type);
    bw_rebuilder rebuilder = {&sweep->vjp, &sweep->arena, copy_of, name_copy, copy_nodes, .is_pure = false};
    copy_nodes(&rebuilder, rule->first, rule->last);
    for (int i = 0; i < rule->yields.count && bw_is_going(sweep); i++)
        found[i] = copy_of(&rebuilder, rule->yields.items[i]);
}

static void run_transposed(bw_sweep *sweep, const bw_node *node, bw_ssa *const given[], bw_ssa *found[]) {
    const int count = node->rule->parameters.count;
    bw_ssa **probes = bw_sweep_alloc(sweep, count, sizeof *probes);
    bw_ssa **images = bw_sweep_alloc(sweep, node->rule->yields.count, sizeof *images);
    if (!bw_is_going(sweep)) return;
    bw_transposition transposition = {0};
    for (int i = 0; i < count; i++) {
        const bw_ssa *value = ends_of(node).from[i];
        if (bw_facts_of(sweep, value)->is_active)
            probes[i] = bw_add_probe(sweep, &transposition, value->type);
    }
    run_rule(sweep, node, probes, images);
    for (int i = 0; i < node->rule->yields.count; i++)
        bw_add_image(sweep, &transposition, images[i], given[i]);
    bw_ssa **transposed = bw_transpose(
        sweep, &transposition,
        bw_has_forward_rule(node) ? "reverse mode needs a `custom_jvp` rule that is linear in its tangents"
                                  : "forward mode needs a `custom_gradient` rule that is linear in "
                                    "the gradients that it gets");
    for (int i = 0; i < count && transposed != NULL; i++)
        if (probes[i] != NULL) found[i] = *transposed++;
}

void bw_reverse_custom(bw_sweep *sweep, bw_node *node) {
    const int input_count = node->input_count - node->result_count;
    bw_ssa **adjoints = bw_sweep_alloc(sweep, node->result_count, sizeof *adjoints);
    bw_ssa **shares = bw_sweep_alloc(sweep, input_count, sizeof *shares);
    if (!bw_is_going(sweep)) return;
    for (int i = 0; i < node->result_count; i++)
        adjoints[i] = bw_facts_of(sweep, node->results[i])->adjoint;
    (bw_has_forward_rule(node) ? run_transposed : run_rule)(sweep, node, adjoints, shares);
    for (int i = 0; i < input_count && bw_is_going(sweep); i++)
        if (shares[i] != NULL) bw_accumulate(sweep, node->inputs[node->result_count + i], shares[i]);
}

void bw_push_custom(bw_sweep *sweep, bw_ssa *const given[], bw_ssa *found[]) {
    const bw_node *node = sweep->vjp.node;
    (bw_has_forward_rule(node) ? run_rule : run_transposed)(sweep, node, given, found);
}
