/* Sources and ordinary ops. Regions and control ops are in builder_control.c. */
#include <string.h>

#include "core/alloc.h"
#include "core/strided.h"
#include "ir/builder_internal.h"
#include "ir/fold.h"
#include "ir/structure.h"
#include "ir/verify.h"

bw_status bw_builder_new(bw_builder **out, bw_error *err) {
    bw_builder *builder = bw_calloc(1, sizeof *builder);
    if (builder != NULL) builder->graph = bw_graph_new();
    if (builder == NULL || builder->graph == NULL) {
        bw_free(builder);
        return bw_out_of_memory(err);
    }
    builder->region = &builder->graph->body;
    *out = builder;
    return BW_OK;
}

void bw_builder_free(bw_builder *builder) {
    if (builder == NULL) return;
    bw_numbering_free(&builder->numbering);
    bw_graph_free(builder->graph);
    bw_free(builder);
}

bw_status bw_expect_visible(bw_ssa *const values[], int count, bw_error *err) {
    for (int i = 0; i < count; i++) {
        if (!bw_ssa_is_visible(values[i]))
            return bw_fail(err, BW_INTERNAL_ERROR, "a value is used outside its region");
    }
    return BW_OK;
}

bw_status bw_expect_valid_type(const bw_builder *builder, const bw_type *type, bw_error *err) {
    if (type->rank < 0 || type->rank > BW_MAX_RANK || (unsigned)type->dtype >= BW_DTYPE_COUNT)
        return bw_fail(err, BW_INTERNAL_ERROR, "a type's rank or dtype is out of range");
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = type->shape[axis];
        if (!bw_size_is_symbol(size)) continue;
        if (bw_symbol_number(size) >= builder->graph->symbol_count ||
            !bw_ssa_is_visible(bw_symbol_source(builder->graph, size)->origin))
            return bw_fail(err, BW_INTERNAL_ERROR, "%s has a symbol that is not visible here",
                           bw_type_text(type).text);
    }
    return BW_OK;
}

bw_status bw_append_node(bw_builder *builder, const bw_node_parts *parts, unsigned raises, bw_ssa *results[],
                         bw_error *err) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(builder->graph, parts, &node, err));
    if (bw_op_is_pure(node->op)) BW_TRY(bw_numbering_add(&builder->numbering, node, err));
    node->site = builder->site;
    node->raises = raises;
    bw_node_insert(builder->region, builder->region->last, node);
    /* Python has no such error, so no `except` awaits it. */
    const bool is_limited = (node->op->traits & BW_TRAIT_INT64_LIMIT) != 0;
    builder->raised |= is_limited ? raises & ~BW_STATUS_BIT(BW_OVERFLOW_ERROR) : raises;
    if (bw_op_has_effect(node->op)) builder->effect_count++;
    for (int i = 0; i < node->result_count; i++)
        results[i] = node->results[i];
    return BW_OK;
}

bw_status bw_build_parameter(bw_builder *builder, const bw_type *type, const char *name, bw_ssa **out,
                             bw_error *err) {
    bw_graph *graph = builder->graph;
    BW_TRY(bw_expect_valid_type(builder, type, err));
    for (int axis = 0; axis < type->rank; axis++) {
        /* Nothing would check that two inputs agree. */
        if (bw_size_is_symbol(type->shape[axis]))
            return bw_fail(err, BW_INTERNAL_ERROR, "a parameter cannot share a symbol");
    }
    bw_node_parts parts = {.op = &bw_op_parameter, .result_types = type, .result_count = 1};
    bw_node *node = NULL;
    BW_TRY(bw_node_new(graph, &parts, &node, err));
    node->name = bw_arena_copy(&graph->arena, name, strlen(name), strlen(name) + 1, 1);
    if (node->name == NULL) return bw_out_of_memory(err);
    bw_node_set_region(node, &graph->body);
    node->results[0]->position = graph->body.parameters.count;
    *out = node->results[0];
    return bw_ssa_array_push(graph, &graph->body.parameters, *out, err);
}

bw_status bw_build_constant(bw_builder *builder, const bw_tensor *tensor, bw_ssa **out, bw_error *err) {
    bw_tensor copy;
    BW_TRY(bw_tensor_copy(tensor, &copy, err));
    return bw_numbering_constant(&builder->numbering, builder->graph, &copy, out, err);
}

bw_status bw_build_empty_list(bw_builder *builder, const bw_type *item, bw_ssa **out, bw_error *err) {
    BW_TRY(bw_expect_valid_type(builder, item, err));
    return bw_graph_empty_list(builder->graph, item, out, err);
}

static bw_status check_operands(const bw_node_parts *parts, bw_error *err) {
    const bw_op *op = parts->op;
    if (parts->input_count < op->inputs.least || parts->input_count > op->inputs.most)
        return bw_fail(err, BW_INTERNAL_ERROR, "%s cannot take %d inputs", op->name, parts->input_count);
    if (parts->attr_count < op->attrs.least || parts->attr_count > op->attrs.most)
        return bw_fail(err, BW_INTERNAL_ERROR, "%s cannot take %d attributes", op->name, parts->attr_count);
    for (int i = 0; (op->traits & BW_TRAIT_LISTS) == 0 && i < parts->input_count; i++) {
        if (parts->inputs[i]->type->is_list)
            return bw_fail(err, BW_INTERNAL_ERROR, "%s cannot take a list", op->name);
    }
    return bw_expect_visible(parts->inputs, parts->input_count, err);
}

/* Fills `infer`, whose `out` and `err` are set. */
static bw_status run_inference(bw_graph *graph, const bw_node_parts *parts, bw_infer *infer) {
    enum { FEW = 16 };
    const bw_type *few[FEW];
    const bw_type **types =
        parts->input_count <= FEW ? few : bw_malloc((size_t)parts->input_count, sizeof *types);
    if (types == NULL) return bw_out_of_memory(infer->err);
    for (int i = 0; i < parts->input_count; i++)
        types[i] = parts->inputs[i]->type;
    memset(infer->out, 0, (size_t)parts->result_count * sizeof *infer->out);
    infer->op = parts->op;
    infer->in = types;
    infer->in_count = parts->input_count;
    infer->attrs = parts->attrs;
    infer->attr_count = parts->attr_count;
    infer->same_as = -1;
    infer->graph = graph;
    infer->inputs = parts->inputs;
    bw_status status = parts->op->infer(infer);
    infer->in = NULL;
    if (types != few) bw_free(types);
    return status;
}

/* A size is asked of the value that its symbol comes from. Equal sizes are then one integer, and a
 * placeholder, whose run-time sizes are not those of its type, is never asked. */
static bw_status build_size(bw_builder *builder, int64_t size, bw_ssa **out, bw_error *err) {
    if (bw_size_is_constant(size))
        return bw_numbering_scalar(&builder->numbering, builder->graph, BW_INT64, (bw_scalar){.i64 = size},
                                   out, err);
    bw_symbol source = *bw_symbol_source(builder->graph, size);
    BW_TRY(bw_expect_visible(&source.origin, 1, err));
    if (source.axis < 0) {
        *out = source.origin;
        return BW_OK;
    }
    int64_t axis = source.axis;
    bw_type type = bw_scalar_type(BW_INT64);
    bw_node_parts parts = {&bw_op_dim, &source.origin, 1, &axis, 1, &type, 1};
    const bw_node *known = bw_numbering_find(&builder->numbering, &parts);
    if (known != NULL)
        *out = known->results[0];
    else
        BW_TRY(bw_append_node(builder, &parts, 0, out, err));
    (*out)->symbol = size;
    return BW_OK;
}

static bw_status build_cast(bw_builder *builder, const bw_op *cast, bw_dtype dtype, bw_ssa **value,
                            bw_error *err) {
    bw_ssa *const source = *value;
    return bw_build_op(builder, cast, &source, 1, (const int64_t[]){dtype}, 1, value, err);
}

/* Builds the op on its inputs' compute dtypes, and rounds its results. */
static bw_status build_widened(bw_builder *builder, const bw_node_parts *parts, const bw_op *cast,
                               bw_ssa *results[], bw_error *err) {
    bw_ssa **inputs = bw_malloc((size_t)parts->input_count, sizeof *inputs);
    if (inputs == NULL) return bw_out_of_memory(err);
    bw_status status = BW_OK;
    bw_dtype stored = BW_BOOL;
    for (int i = 0; i < parts->input_count && status == BW_OK; i++) {
        inputs[i] = parts->inputs[i];
        if (bw_dtype_compute(inputs[i]->type->dtype) == inputs[i]->type->dtype) continue;
        stored = inputs[i]->type->dtype;
        status = build_cast(builder, cast, bw_dtype_compute(stored), &inputs[i], err);
    }
    if (status == BW_OK)
        status = bw_build_op(builder, parts->op, inputs, parts->input_count, parts->attrs, parts->attr_count,
                             results, err);
    bw_free(inputs);
    for (int i = 0; i < parts->result_count && status == BW_OK; i++) {
        if (results[i]->type->dtype == bw_dtype_compute(stored))
            status = build_cast(builder, cast, stored, &results[i], err);
    }
    return status;
}

bw_status bw_build_op(bw_builder *builder, const bw_op *op, bw_ssa *const inputs[], int input_count,
                      const int64_t attrs[], int attr_count, bw_ssa *results[], bw_error *err) {
    bw_type types[BW_MAX_RESULTS];
    bw_node_parts parts = {
        op, inputs, input_count, attrs, attr_count, types, bw_op_result_count(op, attrs, attr_count)};
    BW_TRY(check_operands(&parts, err));

    const bw_node *known = bw_op_is_pure(op) ? bw_numbering_find(&builder->numbering, &parts) : NULL;
    if (known != NULL) {
        for (int i = 0; i < parts.result_count; i++)
            results[i] = known->results[i];
        return BW_OK;
    }
    bw_infer infer = {.out = types, .err = err};
    BW_TRY(run_inference(builder->graph, &parts, &infer));
    if (infer.same_as >= 0) {
        results[0] = inputs[infer.same_as];
        return BW_OK;
    }
    if (infer.widening_cast != NULL) return build_widened(builder, &parts, infer.widening_cast, results, err);
    if (op == &bw_op_dim) return build_size(builder, inputs[0]->type->shape[attrs[0]], results, err);
    if (bw_can_fold(&parts)) return bw_fold(builder->graph, &builder->numbering, &parts, results, err);
    return bw_append_node(builder, &parts, infer.raises, results, err);
}

int64_t bw_builder_mark(const bw_builder *builder) {
    return builder->graph->node_count;
}

void bw_builder_rewind(bw_builder *builder, int64_t mark) {
    bw_region *region = builder->region;
    while (region->last != NULL && region->last->id >= mark)
        bw_node_remove(region->last);
}

bw_status bw_builder_finish(bw_builder *builder, bw_ssa *const outputs[], int count, bw_graph **out,
                            bw_error *err) {
    bw_graph *graph = builder->graph;
    if (builder->region != &graph->body)
        return bw_fail(err, BW_INTERNAL_ERROR, "a region was entered and not left");
    BW_TRY(bw_expect_visible(outputs, count, err));
    graph->body.yields.count = 0;
    for (int i = 0; i < count; i++)
        BW_TRY(bw_ssa_array_push(graph, &graph->body.yields, outputs[i], err));
    BW_TRY(bw_graph_verify(graph, err));
    bw_numbering_free(&builder->numbering);
    builder->graph = NULL;
    *out = graph;
    return BW_OK;
}
