/* Libraries box numbers in arrays of one element, and compute with those. For each such array that is made
 * from scalars, this computes the element as a scalar too, and reads that wherever the element is read. The
 * arrays stay as they are, and are dead code unless something needs one as an array. */
#include "core/alloc.h"
#include "ir/results.h"
#include "ir/structure.h"
#include "ops/foreign/foreign.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "passes/passes.h"

enum { MAX_OPERANDS = 4 };

typedef struct scalarizer {
    bw_graph *graph;
    bw_ssa **elements; /* by id, for the values that were there at the start */
    bool *has_changed;
    bw_error *err;
} scalarizer;

static bool is_boxed(const bw_ssa *value) {
    return !value->type->is_list && value->type->rank > 0 && bw_type_count(value->type) == 1;
}

/* Whether a value's only element is at hand as a scalar. Nothing can write to such an array. */
static bool has_element(const scalarizer *self, bw_ssa *value) {
    value = bw_ssa_resolve(value);
    if (bw_type_is_scalar(value->type)) return true;
    return is_boxed(value) && (value->contents != NULL || self->elements[value->id] != NULL);
}

static bw_status insert(scalarizer *self, const bw_node_parts *parts, bw_node *beside, bw_ssa **out) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(self->graph, parts, &node, self->err));
    if (beside != NULL) node->site = beside->site;
    bw_node_insert(beside != NULL ? beside->region : &self->graph->body,
                   beside != NULL ? beside->previous : NULL, node);
    *out = node->results[0];
    return BW_OK;
}

/* Requires has_element. */
static bw_status element_of(scalarizer *self, bw_ssa *value, bw_ssa **out) {
    value = bw_ssa_resolve(value);
    if (bw_type_is_scalar(value->type)) {
        *out = value;
        return BW_OK;
    }
    bw_ssa **element = &self->elements[value->id];
    bw_type type = bw_scalar_type(value->type->dtype);
    if (*element == NULL && bw_is_made_by(value, &bw_op_placeholder)) {
        BW_TRY(bw_graph_placeholder(self->graph, &type, element, self->err));
    } else if (*element == NULL) { /* a constant, so this will be folded */
        bw_node_parts parts = {&bw_op_reshape, &value, 1, NULL, 0, &type, 1};
        BW_TRY(insert(self, &parts, NULL, element));
    }
    *out = *element;
    return BW_OK;
}

static bool writes_every_element(const bw_node *update) {
    for (int i = 0; i < update->attr_count; i++) {
        if (update->attrs[i] >= BW_ITEM_SLICE) return false;
    }
    return true;
}

/* The position of the input whose element is the result's, given that each has only one, or -1. */
static int source_of(const bw_node *node) {
    const bw_op *op = node->op;
    if (op == &bw_op_update) return writes_every_element(node) ? 1 : -1;
    if (op == &bw_op_reduce_sum || op == &bw_op_reduce_prod)
        return node->results[0]->type->dtype == BW_BOOL ? 0 : -1;
    bool keeps_element = op == &bw_op_full || op == &bw_op_copy || op == &bw_op_contiguous ||
                         op == &bw_op_reduce_max || op == &bw_op_reduce_min ||
                         (op->traits & (BW_TRAIT_REARRANGES | BW_TRAIT_LOAD)) != 0;
    return keeps_element ? 0 : -1;
}

static bool is_elementwise(const bw_node *node) {
    if (node->op == &bw_op_ufunc) return bw_foreign_loop_is_elementwise(node->attrs[0]);
    return (node->op->traits & BW_TRAIT_ELEMENTWISE) != 0;
}

/* f([a], [b]) holds f(a, b). */
static bw_status scalarize_elementwise(scalarizer *self, bw_node *node) {
    bw_ssa *operands[MAX_OPERANDS];
    if (!is_boxed(node->results[0]) || node->input_count > MAX_OPERANDS) return BW_OK;
    for (int i = 0; i < node->input_count; i++) {
        if (!has_element(self, node->inputs[i])) return BW_OK;
    }
    for (int i = 0; i < node->input_count; i++)
        BW_TRY(element_of(self, node->inputs[i], &operands[i]));
    bw_type type = bw_scalar_type(node->results[0]->type->dtype);
    bw_node_parts parts = {node->op, operands, node->input_count, node->attrs, node->attr_count, &type, 1};
    return insert(self, &parts, node, &self->elements[node->results[0]->id]);
}

static bw_status scalarize_op(scalarizer *self, bw_node *node) {
    if (node->result_count != 1 || node->raises != 0 || bw_op_has_effect(node->op)) return BW_OK;
    if (is_elementwise(node)) return scalarize_elementwise(self, node);
    bw_ssa *result = node->results[0];
    if (!is_boxed(result) && !bw_type_is_scalar(result->type)) return BW_OK;
    int source = source_of(node);
    if (source < 0 || !has_element(self, node->inputs[source])) return BW_OK;
    if (is_boxed(result)) return element_of(self, node->inputs[source], &self->elements[result->id]);
    *self->has_changed = true;
    BW_TRY(element_of(self, node->inputs[source], &result->replacement));
    bw_node_remove(node);
    return BW_OK;
}

static bw_status scalarize_cond(scalarizer *self, bw_node *cond) {
    for (int i = 0, count = cond->result_count; i < count; i++) {
        bw_ssa *result = cond->results[i];
        bw_ssa *sides[2] = {cond->regions[0]->yields.items[i], cond->regions[1]->yields.items[i]};
        if (!is_boxed(result) || !has_element(self, sides[0]) || !has_element(self, sides[1])) continue;
        for (int side = 0; side < 2; side++) {
            BW_TRY(element_of(self, sides[side], &sides[side]));
            BW_TRY(bw_ssa_array_push(self->graph, &cond->regions[side]->yields, sides[side], self->err));
        }
        bw_type type = bw_scalar_type(result->type->dtype);
        BW_TRY(bw_node_add_result(self->graph, cond, &type, &self->elements[result->id], self->err));
    }
    return BW_OK;
}

static bw_status scalarize_region(scalarizer *self, bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(scalarize_region(self, node->regions[i]));
        if (node->op == &bw_op_cond)
            BW_TRY(scalarize_cond(self, node));
        else if (node->region_count == 0)
            BW_TRY(scalarize_op(self, node));
    }
    return BW_OK;
}

bw_status bw_scalarize(bw_graph *graph, bool *has_changed, bw_error *err) {
    scalarizer self = {graph, bw_calloc((size_t)graph->ssa_count, sizeof(bw_ssa *)), has_changed, err};
    if (self.elements == NULL) return bw_out_of_memory(err);
    bw_status status = scalarize_region(&self, &graph->body);
    bw_free(self.elements);
    return status;
}
