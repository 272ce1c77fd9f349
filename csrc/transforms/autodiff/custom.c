/* `custom_gradient` and `custom_jvp`: markers whose inputs are a function's outputs and then its inputs. One
 * holds the rule that the user wrote as a region, which each transform that reaches it copies, and transposes
 * if it is for the other mode. */
#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "transforms/autodiff/transpose.h"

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

void bw_require_closed(bw_sweep *sweep, const bw_node *node) {
    closure_search search = {sweep, node->inputs[node->result_count]->id};
    const bw_node *last_input = node->inputs[node->input_count - 1]->node;
    bool is_closed = true;
    for (const bw_node *inner = node; is_closed && inner != last_input && inner != NULL;
         inner = inner->previous) {
        is_closed = uses_own_values(&search, inner);
        for (int i = 0; is_closed && i < inner->region_count; i++)
            is_closed = bw_region_visit(inner->regions[i], uses_own_values, &search);
    }
    if (!is_closed)
        bw_sweep_refuse(sweep, node,
                        "this function has a custom rule, but uses a differentiated value that is not one of "
                        "its arguments");
}

/* A value of the rule, or the forward value that it closes over. */
static bw_ssa *copy_of(bw_sweep *sweep, bw_ssa *value) {
    bw_ssa *copy = bw_facts_of(sweep, value)->copy;
    if (copy != NULL) return copy;
    return bw_fetch(sweep, value);
}

/* NULL after a failure. A placeholder stays one. */
static bw_ssa **copies_of(bw_sweep *sweep, bw_ssa *const values[], int count, bool allows_absence) {
    bw_ssa **copies = bw_sweep_alloc(sweep, count, sizeof *copies);
    for (int i = 0; copies != NULL && i < count; i++) {
        const bool is_absent = bw_is_made_by(values[i], &bw_op_placeholder);
        copies[i] = is_absent && allows_absence ? NULL : copy_of(sweep, values[i]);
    }
    return bw_is_going(sweep) ? copies : NULL;
}

static void copy_nodes(bw_sweep *sweep, const bw_region *region);

/* Returns the copies of what the region yields. */
static bw_ssa **copy_region(bw_sweep *sweep, const bw_region *region, bw_region **copy) {
    bw_vjp *vjp = &sweep->vjp;
    *copy = bw_enter_new_region(vjp);
    for (int i = 0; i < region->parameters.count; i++) {
        const bw_type type = bw_forget_symbols(region->parameters.items[i]->type, NULL);
        bw_ssa **carried = &bw_facts_of(sweep, region->parameters.items[i])->copy;
        if (!BW_ATTEMPT(sweep, bw_build_carried(vjp->builder, &type, carried, vjp->err))) return NULL;
    }
    copy_nodes(sweep, region);
    bw_ssa **yields = copies_of(sweep, region->yields.items, region->yields.count, true);
    return bw_leave(vjp) ? yields : NULL;
}

static bw_status copy_control(bw_sweep *sweep, const bw_node *node, bw_ssa *inputs[], bw_ssa *results[]) {
    bw_vjp *vjp = &sweep->vjp;
    bw_region *regions[2] = {NULL};
    bw_ssa **first = copy_region(sweep, node->regions[0], &regions[0]);
    if (first == NULL) return vjp->status;
    if (node->op == &bw_op_while)
        return bw_build_loop(vjp->builder, regions[0], inputs[0], inputs + 1, first[0], first + 1,
                             node->result_count, results, vjp->err);
    bw_ssa **second = copy_region(sweep, node->regions[1], &regions[1]);
    if (second == NULL) return vjp->status;
    return bw_build_cond(vjp->builder, inputs[0], regions[0], first, regions[1], second, node->result_count,
                         results, vjp->err);
}

static bw_status copy_callback(bw_sweep *sweep, const bw_node *node, bw_ssa *inputs[], bw_ssa *results[]) {
    bw_vjp *vjp = &sweep->vjp;
    bw_type *types = bw_sweep_alloc(sweep, node->result_count, sizeof *types);
    if (types == NULL) return vjp->status;
    for (int i = 0; i < node->result_count; i++)
        types[i] = bw_forget_symbols(node->results[i]->type, NULL);
    return bw_build_callback(vjp->builder, node->attrs[0], inputs, node->input_count, types,
                             node->result_count, results, vjp->err);
}

static bw_status copy_custom(bw_sweep *sweep, const bw_node *node, bw_ssa *inputs[], bw_ssa *results[]) {
    const int count = node->result_count;
    bw_custom_gradient custom = {.inputs = inputs + count,
                                 .input_count = node->input_count - count,
                                 .outputs = inputs,
                                 .output_count = count,
                                 .is_forward = bw_has_forward_rule(node)};
    custom.shares = copy_region(sweep, node->rule, &custom.rule);
    if (custom.shares == NULL) return sweep->vjp.status;
    return bw_build_custom_gradient(sweep->vjp.builder, &custom, results, sweep->vjp.err);
}

static bw_status copy_node(bw_sweep *sweep, const bw_node *node, bw_ssa *inputs[], bw_ssa *results[]) {
    bw_builder *builder = sweep->vjp.builder;
    bw_error *err = sweep->vjp.err;
    builder->site = node->site;
    if (bw_is_store(node))
        return bw_fail(err, BW_REFUSAL, "a custom gradient cannot write to an array from outside it");
    if (bw_enters_function(node))
        return bw_fail(err, BW_REFUSAL, "a custom gradient cannot hold a recursion of run-time depth");
    if (node->rule != NULL) return copy_custom(sweep, node, inputs, results);
    if (node->region_count > 0) return copy_control(sweep, node, inputs, results);
    if (node->op == &bw_op_callback) return copy_callback(sweep, node, inputs, results);
    if (node->op == &bw_op_raise)
        return bw_build_raise(builder, node->attrs[0], inputs, node->input_count, err);
    if (node->op == &bw_op_check)
        return bw_build_check(builder, inputs[0], node->attrs[0], inputs + 1, node->input_count - 1, err);
    return bw_build_op(builder, node->op, inputs, node->input_count, node->attrs, node->attr_count, results,
                       err);
}

static void copy_nodes(bw_sweep *sweep, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        bw_ssa **inputs = copies_of(sweep, node->inputs, node->input_count, node->op == &bw_op_while);
        bw_ssa **results = bw_sweep_alloc(sweep, node->result_count, sizeof *results);
        if (!BW_ATTEMPT(sweep, copy_node(sweep, node, inputs, results))) return;
        for (int i = 0; i < node->result_count; i++)
            bw_facts_of(sweep, node->results[i])->copy = results[i];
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
    copy_nodes(sweep, rule);
    for (int i = 0; i < rule->yields.count && bw_is_going(sweep); i++)
        found[i] = copy_of(sweep, rule->yields.items[i]);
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
