#include "ir/results.h"

/* Makes room for more results, an input with each, and one input by itself. */
static bw_status make_room(bw_graph *graph, bw_node *node, bw_error *err) {
    if (node->result_count < node->result_capacity) return BW_OK;
    const size_t results = (size_t)node->result_count, capacity = 2 * results + (size_t)node->input_count + 4;
    bw_ssa **values = bw_arena_copy(&graph->arena, node->results, results, capacity, sizeof *values);
    bw_type *types = bw_arena_copy(&graph->arena, node->result_types, results, capacity, sizeof *types);
    const size_t given = (size_t)node->input_count;
    bw_ssa **inputs = bw_arena_copy(&graph->arena, node->inputs, given, given + capacity + 1, sizeof *inputs);
    if (values == NULL || types == NULL || inputs == NULL) return bw_out_of_memory(err);
    node->results = values;
    node->result_types = types;
    node->inputs = inputs;
    node->result_capacity = (int)capacity;
    return BW_OK;
}

bw_status bw_node_add_result(bw_graph *graph, bw_node *node, const bw_type *type, bw_ssa **out,
                             bw_error *err) {
    BW_TRY(make_room(graph, node, err));
    BW_TRY(bw_ssa_new(graph, type, out, err));
    (*out)->node = node;
    (*out)->region = node->region;
    (*out)->position = node->result_count;
    ((bw_type *)node->result_types)[node->result_count] = *(*out)->type;
    node->results[node->result_count++] = *out;
    return BW_OK;
}

bw_status bw_node_add_input(bw_graph *graph, bw_node *node, bw_ssa *input, bw_error *err) {
    node->result_capacity = 0; /* the room that is left is for inputs that come with results */
    BW_TRY(make_room(graph, node, err));
    node->inputs[node->input_count++] = input;
    return BW_OK;
}

bw_status bw_region_add_parameter(bw_graph *graph, bw_region *region, const bw_type *type, bw_ssa **out,
                                  bw_error *err) {
    BW_TRY(bw_ssa_new(graph, type, out, err));
    (*out)->region = region;
    (*out)->position = region->parameters.count;
    return bw_ssa_array_push(graph, &region->parameters, *out, err);
}

bw_status bw_loop_add_carried_as(bw_graph *graph, bw_node *loop, bw_ssa *initial, const bw_type *type,
                                 bw_ssa **out, bw_error *err) {
    bw_region *body = loop->regions[0];
    bw_ssa *result = NULL;
    BW_TRY(bw_node_add_result(graph, loop, type, &result, err));
    loop->inputs[loop->input_count++] = initial;
    BW_TRY(bw_region_add_parameter(graph, body, type, out, err));
    return bw_ssa_array_push(graph, &body->yields, *out, err);
}

bw_status bw_loop_add_carried(bw_graph *graph, bw_node *loop, bw_ssa *initial, bw_ssa **out, bw_error *err) {
    return bw_loop_add_carried_as(graph, loop, initial, initial->type, out, err);
}
