#include "ir/graph.h"

#include "core/alloc.h"
#include "ir/blanks.h"
#include "ir/structure.h"

/* Keeps ids, and the register numbers made from them, well inside an int. */
#define MAX_ITEMS (1 << 28)

bw_graph *bw_graph_new(void) {
    bw_graph *graph = bw_calloc(1, sizeof *graph);
    if (graph != NULL) graph->body.open = true;
    return graph;
}

void bw_graph_free(bw_graph *graph) {
    if (graph == NULL) return;
    for (int i = 0; i < graph->constants.count; i++)
        bw_ssa_drop_contents(graph->constants.items[i]);
    bw_arena_free(&graph->arena);
    bw_free(graph);
}

/* Gives `items`, or a larger copy if it is full. NULL on failure. */
static void *with_room(bw_arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    if (count >= MAX_ITEMS) return NULL;
    int larger = count < 2 ? 4 : 2 * count;
    void *copy = bw_arena_copy(arena, items, (size_t)count, (size_t)larger, size);
    if (copy != NULL) *capacity = larger;
    return copy;
}

bool bw_ssa_array_add(bw_arena *arena, bw_ssa_array *array, bw_ssa *value) {
    bw_ssa **items = with_room(arena, array->items, array->count, &array->capacity, sizeof *items);
    if (items == NULL) return false;
    array->items = items;
    items[array->count++] = value;
    return true;
}

bw_status bw_ssa_array_push(bw_graph *graph, bw_ssa_array *array, bw_ssa *value, bw_error *err) {
    return bw_ssa_array_add(&graph->arena, array, value) ? BW_OK : bw_out_of_memory(err);
}

bw_status bw_symbol_new(bw_graph *graph, bw_ssa *origin, int axis, int64_t *symbol, bw_error *err) {
    bw_symbol *symbols = with_room(&graph->arena, graph->symbols, graph->symbol_count,
                                   &graph->symbol_capacity, sizeof *symbols);
    if (symbols == NULL) return bw_out_of_memory(err);
    graph->symbols = symbols;
    symbols[graph->symbol_count] = (bw_symbol){origin, axis};
    *symbol = -2 - (int64_t)graph->symbol_count++;
    return BW_OK;
}

bw_type bw_forget_symbols(const bw_type *type, const bw_graph *graph) {
    bw_type loose = *type;
    for (int axis = 0; axis < type->rank; axis++) {
        const int64_t size = type->shape[axis];
        if (bw_size_is_symbol(size) &&
            (graph == NULL || !bw_ssa_is_visible(bw_symbol_source(graph, size)->origin)))
            loose.shape[axis] = BW_ANY_SIZE;
    }
    return loose;
}

/* The value keeps `type`, which must be in the arena. */
static bw_status make_value(bw_graph *graph, bw_type *type, bw_ssa **out, bw_error *err) {
    bw_ssa *value = bw_arena_alloc(&graph->arena, 1, sizeof *value);
    if (value == NULL || graph->ssa_count >= MAX_ITEMS) return bw_out_of_memory(err);
    value->type = type;
    value->id = graph->ssa_count++;
    for (int axis = 0; !type->is_list && axis < type->rank; axis++) {
        if (type->shape[axis] == BW_ANY_SIZE)
            BW_TRY(bw_symbol_new(graph, value, axis, &type->shape[axis], err));
    }
    *out = value;
    return BW_OK;
}

static void *copy_of(bw_graph *graph, const void *items, int count, size_t size) {
    return bw_arena_copy(&graph->arena, items, (size_t)count, (size_t)count, size);
}

bw_status bw_ssa_new(bw_graph *graph, const bw_type *type, bw_ssa **out, bw_error *err) {
    bw_type *own_type = copy_of(graph, type, 1, sizeof *type);
    if (own_type == NULL) return bw_out_of_memory(err);
    return make_value(graph, own_type, out, err);
}

bw_status bw_node_new(bw_graph *graph, const bw_node_parts *parts, bw_node **out, bw_error *err) {
    bw_node *node = bw_arena_alloc(&graph->arena, 1, sizeof *node);
    bw_ssa **inputs = copy_of(graph, parts->inputs, parts->input_count, sizeof *inputs);
    int64_t *attrs = copy_of(graph, parts->attrs, parts->attr_count, sizeof *attrs);
    bw_type *types = copy_of(graph, parts->result_types, parts->result_count, sizeof *types);
    bw_ssa **results = bw_arena_alloc(&graph->arena, (size_t)parts->result_count, sizeof *results);
    if (node == NULL || inputs == NULL || attrs == NULL || types == NULL || results == NULL ||
        graph->node_count >= MAX_ITEMS)
        return bw_out_of_memory(err);
    *node = (bw_node){
        .op = parts->op,
        .inputs = inputs,
        .results = results,
        .result_types = types,
        .attrs = attrs,
        .input_count = parts->input_count,
        .result_count = parts->result_count,
        .attr_count = parts->attr_count,
        .id = graph->node_count++,
        .site = -1,
    };
    for (int i = 0; i < node->result_count; i++) {
        BW_TRY(make_value(graph, &types[i], &results[i], err));
        results[i]->node = node;
        results[i]->position = i;
    }
    *out = node;
    return BW_OK;
}

void bw_node_set_region(bw_node *node, bw_region *region) {
    node->region = region;
    for (int i = 0; i < node->result_count; i++)
        node->results[i]->region = region;
    for (int i = 0; i < node->region_count; i++)
        node->regions[i]->parent = region;
}

void bw_node_insert(bw_region *region, bw_node *previous, bw_node *node) {
    bw_node **link_forward = previous == NULL ? &region->first : &previous->next;
    bw_node *next = *link_forward;
    bw_node **link_back = next == NULL ? &region->last : &next->previous;
    node->previous = previous;
    node->next = next;
    node->removed = false;
    *link_forward = node;
    *link_back = node;
    bw_node_set_region(node, region);
}

void bw_node_remove(bw_node *node) {
    bw_node **link_forward = node->previous == NULL ? &node->region->first : &node->previous->next;
    bw_node **link_back = node->next == NULL ? &node->region->last : &node->next->previous;
    *link_forward = node->next;
    *link_back = node->previous;
    node->removed = true;
}

bool bw_region_visit(const bw_region *region, bool (*visit)(void *context, const bw_node *node),
                     void *context) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        if (!visit(context, node)) return false;
        if (node->members != NULL && !bw_region_visit(node->members, visit, context)) return false;
        for (int i = 0; i < node->region_count; i++) {
            if (!bw_region_visit(node->regions[i], visit, context)) return false;
        }
    }
    return true;
}

static bool lacks_effect(void *unused, const bw_node *node) {
    (void)unused;
    return !bw_op_has_effect(node->op);
}

bool bw_region_has_effects(const bw_region *region) {
    return !bw_region_visit(region, lacks_effect, NULL);
}

static bool keeps_memory(void *unused, const bw_node *node) {
    (void)unused;
    return !bw_op_changes_memory(node->op);
}

bool bw_region_changes_memory(const bw_region *region) {
    return !bw_region_visit(region, keeps_memory, NULL);
}

/* A value that is visible everywhere, with contents that hold nothing yet. */
static bw_status add_source(bw_graph *graph, const bw_node_parts *parts, bw_ssa **out, bw_error *err) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(graph, parts, &node, err));
    bw_node_set_region(node, &graph->body);
    bw_ssa *value = node->results[0];
    value->contents = bw_arena_alloc(&graph->arena, 1, sizeof *value->contents);
    if (value->contents == NULL) return bw_out_of_memory(err);
    BW_TRY(bw_ssa_array_push(graph, &graph->constants, value, err));
    *out = value;
    return BW_OK;
}

static void mark_constant(bw_buffer *buffer) {
    /* A view of an older constant has the flag already. */
    if (buffer != NULL && (buffer->flags & BW_BUFFER_CONSTANT) == 0) buffer->flags |= BW_BUFFER_CONSTANT;
}

bw_node_parts bw_constant_parts(const bw_tensor *tensor, int64_t attrs[BW_CONSTANT_ATTRS]) {
    bw_node_parts parts = {.op = &bw_op_constant, .attrs = attrs, .result_count = 1};
    if (tensor->rank > 0) return parts;
    attrs[0] = tensor->dtype;
    const bw_scalar scalar = bw_scalar_load(tensor->dtype, tensor->data);
    attrs[1] = (int64_t)scalar.words[0];
    attrs[2] = (int64_t)scalar.words[1];
    parts.attr_count = 1 + bw_dtype_words(tensor->dtype);
    return parts;
}

bw_status bw_graph_constant(bw_graph *graph, bw_tensor *tensor, bw_ssa **out, bw_error *err) {
    int64_t attrs[BW_CONSTANT_ATTRS];
    bw_type type = bw_type_of(tensor);
    bw_node_parts parts = bw_constant_parts(tensor, attrs);
    parts.result_types = &type;
    bw_status status = add_source(graph, &parts, out, err);
    if (status != BW_OK) {
        bw_tensor_release(tensor);
        return status;
    }
    mark_constant(tensor->buffer);
    bw_tensor_move(tensor, &(*out)->contents->tensor);
    return BW_OK;
}

static bw_status add_blank(bw_graph *graph, const bw_op *op, const bw_type *type, bw_ssa **out,
                           bw_error *err) {
    bw_node_parts parts = {.op = op, .result_types = type, .result_count = 1};
    BW_TRY(add_source(graph, &parts, out, err));
    BW_TRY(bw_blank_value(type, (*out)->contents, err));
    if (!type->is_list) mark_constant((*out)->contents->tensor.buffer);
    return BW_OK;
}

bw_status bw_graph_placeholder(bw_graph *graph, const bw_type *type, bw_ssa **out, bw_error *err) {
    return add_blank(graph, &bw_op_placeholder, type, out, err);
}

bw_status bw_graph_empty_list(bw_graph *graph, const bw_type *item, bw_ssa **out, bw_error *err) {
    bw_type type = *item;
    type.is_list = true;
    return add_blank(graph, &bw_op_empty_list, &type, out, err);
}

void bw_ssa_drop_contents(bw_ssa *value) {
    if (value->contents != NULL) bw_value_release(value->contents);
    value->contents = NULL;
}

const bw_tensor *bw_ssa_constant(const bw_ssa *value) {
    return value->contents != NULL && value->node->op == &bw_op_constant ? &value->contents->tensor : NULL;
}
