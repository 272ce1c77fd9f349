/* Regions, and the ops that have them or that call the host. */
#include "core/stack.h"
#include "ir/builder_internal.h"
#include "ir/structure.h"

/* Passes recurse into regions. These bytes cover their frames, with gcc and with clang. */
enum { SHALLOW = 8, STACK_FOR_LEAVES = 48 << 10, STACK_PER_REGION = 1 << 10 };

static bool fits_stack(int depth) {
    return depth <= SHALLOW || bw_stack_room() >= STACK_FOR_LEAVES + (size_t)depth * STACK_PER_REGION;
}

bw_status bw_build_region(bw_builder *builder, bw_region **out, bw_error *err) {
    if (builder->region->depth >= BW_MAX_NESTING)
        return bw_fail(err, BW_REFUSAL, "branches and loops are nested more than %d deep", BW_MAX_NESTING);
    if (!fits_stack(builder->region->depth))
        return bw_fail(err, BW_REFUSAL,
                       "the branches and loops here nest too deeply for this thread's stack. Call "
                       "`threading.stack_size(8 << 20)` before you start the thread.");
    bw_region *region = bw_arena_alloc(&builder->graph->arena, 1, sizeof *region);
    if (region == NULL) return bw_out_of_memory(err);
    region->parent = builder->region;
    region->depth = builder->region->depth + 1;
    *out = region;
    return BW_OK;
}

bw_status bw_expect_free_child(const bw_builder *builder, const bw_region *region, bw_error *err) {
    if (region->parent != builder->region)
        return bw_fail(err, BW_INTERNAL_ERROR, "the region is not a child of the current one");
    if (region->owner != NULL) return bw_fail(err, BW_INTERNAL_ERROR, "the region already belongs to an op");
    return BW_OK;
}

bw_status bw_builder_enter(bw_builder *builder, bw_region *region, bw_error *err) {
    BW_TRY(bw_expect_free_child(builder, region, err));
    region->open = true;
    builder->region = region;
    return BW_OK;
}

bw_status bw_builder_leave(bw_builder *builder, bw_error *err) {
    if (builder->region->parent == NULL)
        return bw_fail(err, BW_INTERNAL_ERROR, "there is no region to leave");
    builder->region->open = false;
    builder->region = builder->region->parent;
    return BW_OK;
}

bw_status bw_build_carried(bw_builder *builder, const bw_type *type, bw_ssa **out, bw_error *err) {
    bw_region *body = builder->region;
    if (body->parent == NULL) return bw_fail(err, BW_INTERNAL_ERROR, "only a loop's body has carried values");
    body->open = false; /* so that its own symbols do not pass */
    bw_status status = bw_expect_valid_type(builder, type, err);
    body->open = true;
    BW_TRY(status);
    BW_TRY(bw_ssa_new(builder->graph, type, out, err));
    (*out)->region = body;
    (*out)->position = body->parameters.count;
    return bw_ssa_array_push(builder->graph, &body->parameters, *out, err);
}

bw_status bw_expect_visible_in(bw_region *child, bw_ssa *const values[], int count, bw_error *err) {
    bw_status status = BW_OK;
    child->open = true;
    for (int i = 0; status == BW_OK && i < count; i++) {
        if (values[i] != NULL) status = bw_expect_visible(&values[i], 1, err);
    }
    child->open = false;
    return status;
}

static bw_status expect_test(const bw_ssa *test, bw_error *err) {
    if (bw_type_is_scalar_of(test->type, BW_BOOL)) return BW_OK;
    return bw_fail(err, BW_INTERNAL_ERROR, "a test must be a bool scalar, not %s",
                   bw_type_text(test->type).text);
}

static bw_status push_or_placeholder(bw_graph *graph, bw_ssa_array *array, bw_ssa *value, const bw_type *type,
                                     bw_error *err) {
    if (value == NULL) BW_TRY(bw_graph_placeholder(graph, type, &value, err));
    return bw_ssa_array_push(graph, array, value, err);
}

void bw_adopt_region(bw_node *node, bw_region *region) {
    node->regions[node->region_count++] = region;
    region->owner = node;
}

static bw_status join_types(const bw_graph *graph, const bw_ssa *a, const bw_ssa *b, bw_type *out,
                            bw_error *err) {
    if (a == NULL && b == NULL)
        return bw_fail(err, BW_INTERNAL_ERROR, "cond: a result is missing on both sides");
    /* The symbols from inside a side mean nothing outside it. */
    *out = bw_forget_symbols(a != NULL ? a->type : b->type, graph);
    if (a == NULL || b == NULL) return BW_OK;
    if (!bw_types_alike(a->type, b->type))
        return bw_fail(err, BW_INTERNAL_ERROR, "cond: one side gives %s and the other %s",
                       bw_type_text(a->type).text, bw_type_text(b->type).text);
    for (int axis = 0; axis < out->rank; axis++) {
        if (a->type->shape[axis] != b->type->shape[axis]) out->shape[axis] = BW_ANY_SIZE;
    }
    return BW_OK;
}

bw_status bw_build_cond(bw_builder *builder, bw_ssa *test, bw_region *if_true, bw_ssa *const true_results[],
                        bw_region *if_false, bw_ssa *const false_results[], int count, bw_ssa *results[],
                        bw_error *err) {
    bw_graph *graph = builder->graph;
    BW_TRY(expect_test(test, err));
    BW_TRY(bw_expect_visible(&test, 1, err));
    BW_TRY(bw_expect_free_child(builder, if_true, err));
    BW_TRY(bw_expect_free_child(builder, if_false, err));
    if (if_true == if_false || if_true->parameters.count > 0 || if_false->parameters.count > 0)
        return bw_fail(err, BW_INTERNAL_ERROR, "cond needs two regions that carry nothing");
    BW_TRY(bw_expect_visible_in(if_true, true_results, count, err));
    BW_TRY(bw_expect_visible_in(if_false, false_results, count, err));

    bw_type *types = bw_arena_alloc(&graph->arena, (size_t)count, sizeof *types);
    if (types == NULL) return bw_out_of_memory(err);
    if_true->yields.count = 0;
    if_false->yields.count = 0;
    for (int i = 0; i < count; i++) {
        BW_TRY(join_types(graph, true_results[i], false_results[i], &types[i], err));
        BW_TRY(push_or_placeholder(graph, &if_true->yields, true_results[i], &types[i], err));
        BW_TRY(push_or_placeholder(graph, &if_false->yields, false_results[i], &types[i], err));
    }
    bw_node_parts parts = {
        .op = &bw_op_cond, .inputs = &test, .input_count = 1, .result_types = types, .result_count = count};
    BW_TRY(bw_append_node(builder, &parts, 0, results, err));
    bw_adopt_region(builder->region->last, if_true);
    bw_adopt_region(builder->region->last, if_false);
    return BW_OK;
}

bw_status bw_expect_fit(const char *op, const bw_ssa *value, const bw_type *carried, bw_error *err) {
    if (value == NULL) return BW_OK;
    bool fits = bw_types_alike(value->type, carried);
    for (int axis = 0; fits && axis < carried->rank; axis++)
        fits = carried->shape[axis] == BW_ANY_SIZE || carried->shape[axis] == value->type->shape[axis];
    if (fits) return BW_OK;
    return bw_fail(err, BW_INTERNAL_ERROR, "%s: %s does not fit the carried %s", op,
                   bw_type_text(value->type).text, bw_type_text(carried).text);
}

bw_status bw_build_loop(bw_builder *builder, bw_region *body, bw_ssa *first_test, bw_ssa *const initial[],
                        bw_ssa *next_test, bw_ssa *const following[], int count, bw_ssa *results[],
                        bw_error *err) {
    bw_graph *graph = builder->graph;
    BW_TRY(expect_test(first_test, err));
    BW_TRY(expect_test(next_test, err));
    BW_TRY(bw_expect_free_child(builder, body, err));
    if (count != body->parameters.count)
        return bw_fail(err, BW_INTERNAL_ERROR, "while: the body carries %d values, not %d",
                       body->parameters.count, count);
    BW_TRY(bw_expect_visible_in(body, &next_test, 1, err));
    BW_TRY(bw_expect_visible_in(body, following, count, err));

    bw_type *types = bw_arena_alloc(&graph->arena, (size_t)count, sizeof *types);
    if (types == NULL) return bw_out_of_memory(err);
    bw_ssa_array inputs = {0};
    body->yields.count = 0;
    BW_TRY(bw_ssa_array_push(graph, &inputs, first_test, err));
    BW_TRY(bw_ssa_array_push(graph, &body->yields, next_test, err));
    for (int i = 0; i < count; i++) {
        types[i] = bw_forget_symbols(body->parameters.items[i]->type, graph);
        BW_TRY(bw_expect_fit("while", initial[i], &types[i], err));
        BW_TRY(bw_expect_fit("while", following[i], &types[i], err));
        BW_TRY(push_or_placeholder(graph, &inputs, initial[i], &types[i], err));
        BW_TRY(push_or_placeholder(graph, &body->yields, following[i], &types[i], err));
    }
    BW_TRY(bw_expect_visible(inputs.items, inputs.count, err));
    bw_node_parts parts = {.op = &bw_op_while,
                           .inputs = inputs.items,
                           .input_count = inputs.count,
                           .result_types = types,
                           .result_count = count};
    BW_TRY(bw_append_node(builder, &parts, 0, results, err));
    bw_adopt_region(builder->region->last, body);
    return BW_OK;
}

static bw_status append_host_node(bw_builder *builder, const bw_node_parts *parts, bw_ssa *results[],
                                  bw_error *err) {
    BW_TRY(bw_expect_visible(parts->inputs, parts->input_count, err));
    return bw_append_node(builder, parts, BW_STATUS_BIT(BW_HOST_EXCEPTION), results, err);
}

bw_status bw_build_callback(bw_builder *builder, int64_t host, bw_ssa *const inputs[], int input_count,
                            const bw_type result_types[], int result_count, bw_ssa *results[],
                            bw_error *err) {
    for (int i = 0; i < result_count; i++)
        BW_TRY(bw_expect_valid_type(builder, &result_types[i], err));
    bw_node_parts parts = {&bw_op_callback, inputs, input_count, &host, 1, result_types, result_count};
    return append_host_node(builder, &parts, results, err);
}

bw_status bw_build_raise(bw_builder *builder, int64_t host, bw_ssa *const inputs[], int input_count,
                         bw_error *err) {
    bw_node_parts parts = {&bw_op_raise, inputs, input_count, &host, 1, NULL, 0};
    return append_host_node(builder, &parts, NULL, err);
}

bw_status bw_build_check(bw_builder *builder, bw_ssa *ok, int64_t host, bw_ssa *const inputs[],
                         int input_count, bw_error *err) {
    BW_TRY(expect_test(ok, err));
    const bw_tensor *known = bw_ssa_constant(ok);
    if (known != NULL && known->scalar.boolean) return BW_OK;
    bw_ssa_array all = {0};
    BW_TRY(bw_ssa_array_push(builder->graph, &all, ok, err));
    for (int i = 0; i < input_count; i++)
        BW_TRY(bw_ssa_array_push(builder->graph, &all, inputs[i], err));
    bw_node_parts parts = {&bw_op_check, all.items, all.count, &host, 1, NULL, 0};
    return append_host_node(builder, &parts, NULL, err);
}
