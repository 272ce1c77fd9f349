/* Functions and their calls. A call is built before its function, which then checks it. */
#include "ir/builder_internal.h"
#include "ir/functions.h"

typedef struct signature {
    bw_graph *graph;
    bw_type *parameters, *results; /* with BW_ANY_SIZE for each size that may differ from call to call */
    int parameter_count, result_count;
    bw_status status;
    bw_error *err;
} signature;

/* Gives each missing value a placeholder of its type, and checks that the others fit. */
static bw_status complete(const signature *self, bw_ssa *values[], const bw_type types[], int count) {
    for (int i = 0; i < count; i++) {
        if (values[i] == NULL || bw_is_made_by(values[i], &bw_op_placeholder))
            BW_TRY(bw_graph_placeholder(self->graph, &types[i], &values[i], self->err));
        else
            BW_TRY(bw_expect_fit("function", values[i], &types[i], self->err));
    }
    return BW_OK;
}

static bw_status complete_call(const signature *self, bw_node *call) {
    if (call->input_count != self->parameter_count || call->result_count != self->result_count)
        return bw_fail(self->err, BW_INTERNAL_ERROR, "a call has other inputs or results than its function");
    for (int i = 0; i < call->result_count; i++) {
        const bw_type *claimed = call->results[i]->type, *given = &self->results[i];
        bool fits = bw_types_alike(claimed, given);
        for (int axis = 0; fits && axis < given->rank; axis++) {
            const int64_t size = claimed->shape[axis];
            const bool is_new =
                bw_size_is_symbol(size) && bw_symbol_source(self->graph, size)->origin == call->results[i];
            fits = is_new || size == given->shape[axis];
        }
        if (!fits)
            return bw_fail(self->err, BW_INTERNAL_ERROR, "a call expects %s, but its function gives %s",
                           bw_type_text(claimed).text, bw_type_text(given).text);
    }
    return complete(self, call->inputs, self->parameters, call->input_count);
}

static bool is_complete_call(void *context, bw_node *call) {
    signature *self = context;
    self->status = complete_call(self, call);
    return self->status == BW_OK;
}

/* The calls of inner functions too, since those may call this one. */
static void give_effects_to_calls(bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        if (bw_is_call(node)) node->op = &bw_op_call_with_effects;
        for (int i = 0; i < node->region_count; i++)
            give_effects_to_calls(node->regions[i]);
    }
}

static bw_status expect_operands(const bw_builder *builder, const bw_invocation *given, bw_error *err) {
    for (int i = 0; i < given->argument_count; i++) {
        if (given->arguments[i] != NULL) BW_TRY(bw_expect_visible(&given->arguments[i], 1, err));
    }
    for (int i = 0; i < given->result_count; i++)
        BW_TRY(bw_expect_valid_type(builder, &given->result_types[i], err));
    return BW_OK;
}

bw_status bw_build_call(bw_builder *builder, int64_t level, bool has_effects, const bw_invocation *given,
                        bw_ssa *results[], bw_error *err) {
    BW_TRY(expect_operands(builder, given, err));
    bw_node_parts parts = {.op = has_effects ? &bw_op_call_with_effects : &bw_op_call,
                           .inputs = given->arguments,
                           .input_count = given->argument_count,
                           .attrs = &level,
                           .attr_count = 1,
                           .result_types = given->result_types,
                           .result_count = given->result_count};
    bw_ssa *missing = NULL; /* until the function says what type it has */
    const bw_type any_type = bw_scalar_type(BW_BOOL);
    BW_TRY(bw_graph_placeholder(builder->graph, &any_type, &missing, err));
    BW_TRY(bw_append_node(builder, &parts, 0, results, err));
    bw_ssa **inputs = builder->region->last->inputs;
    for (int i = 0; i < given->argument_count; i++) {
        if (inputs[i] == NULL) inputs[i] = missing;
    }
    return BW_OK;
}

static void *copy_of(bw_graph *graph, const void *items, int count, size_t size) {
    return bw_arena_copy(&graph->arena, items, (size_t)count, (size_t)count, size);
}

bw_status bw_build_function(bw_builder *builder, bw_region *body, bw_ssa *const returned[],
                            const bw_invocation *given, bw_ssa *results[], bw_error *err) {
    bw_graph *graph = builder->graph;
    const int count = body->parameters.count;
    BW_TRY(bw_expect_free_child(builder, body, err));
    BW_TRY(expect_operands(builder, given, err));
    BW_TRY(bw_expect_visible_in(body, returned, given->result_count, err));
    if (given->argument_count != count)
        return bw_fail(err, BW_INTERNAL_ERROR, "function: the body takes %d values, not %d", count,
                       given->argument_count);

    signature self = {
        .graph = graph, .parameter_count = count, .result_count = given->result_count, .err = err};
    self.parameters = bw_arena_alloc(&graph->arena, (size_t)count, sizeof *self.parameters);
    self.results = copy_of(graph, given->result_types, self.result_count, sizeof *self.results);
    bw_ssa **inputs = copy_of(graph, given->arguments, count, sizeof *inputs);
    bw_ssa **yields = copy_of(graph, returned, self.result_count, sizeof *yields);
    if (self.parameters == NULL || self.results == NULL || inputs == NULL || yields == NULL)
        return bw_out_of_memory(err);
    for (int i = 0; i < count; i++)
        self.parameters[i] = bw_forget_symbols(body->parameters.items[i]->type, graph);
    BW_TRY(complete(&self, inputs, self.parameters, count));
    BW_TRY(complete(&self, yields, self.results, self.result_count));
    if (!bw_visit_calls(body, is_complete_call, &self)) return self.status;

    body->yields = (bw_ssa_array){yields, self.result_count, self.result_count};
    if (bw_region_has_effects(body)) give_effects_to_calls(body);
    bw_node_parts parts = {&bw_op_function, inputs, count, NULL, 0, self.results, self.result_count};
    BW_TRY(bw_append_node(builder, &parts, 0, results, err));
    bw_adopt_region(builder->region->last, body);
    return BW_OK;
}
