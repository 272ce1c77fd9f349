#include "fuse/mask_uses.h"

#include "fuse/members.h"
#include "ir/structure.h"
#include "kernels/loops/indexed.h"
#include "kernels/loops/map.h"
#include "ops/index_items.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum {
    FARTHEST_USE = 64, /* nodes; it keeps the search linear */
    MOST_SELECTED_OPS = 6,
    MOST_SELECTED_ARRAYS = 2,
};

int bw_first_index_input(const bw_node *node) {
    if (node->op == &bw_op_gather) return 1;
    const bool scatters = node->op == &bw_op_scatter || node->op == &bw_op_store_scatter;
    return scatters && node->attrs[0] == BW_SCATTER_REPLACE && node->inputs[1]->type->rank > 0 ? 2 : 0;
}

static bool is_row_of(const bw_ssa *value, const bw_ssa *matrix, int row) {
    const bw_node *node = value->node;
    return bw_is_made_by(value, &bw_op_index) && node->inputs[0] == matrix && node->attr_count == 1 &&
           node->attrs[0] == BW_ITEM_INTEGER && bw_integer_of(node->inputs[1], -1) == row;
}

bw_node *bw_mask_positions_of(const bw_node *node) {
    const int first = bw_first_index_input(node);
    const bw_ssa *positions = NULL;
    if (node->op == &bw_op_dim && node->attrs[0] == 1) positions = node->inputs[0];
    if (first > 0 && bw_is_made_by(node->inputs[first], &bw_op_index))
        positions = node->inputs[first]->node->inputs[0];
    if (positions == NULL || !bw_is_made_by(positions, &bw_op_nonzero)) return NULL;
    const bw_type *mask = positions->node->inputs[0]->type;
    if (mask->dtype != BW_BOOL || positions->region != node->region) return NULL;
    if (first > 0 && node->input_count != first + mask->rank) return NULL;
    for (int row = 0; first > 0 && row < mask->rank; row++) {
        if (!is_row_of(node->inputs[first + row], positions, row)) return NULL;
    }
    return positions->node;
}

/* Whether an array that one node reads is the same, and can be held at no cost, until a later one. */
static bool keeps_memory_until(const bw_node *reader, const bw_node *later) {
    int distance = 0;
    for (const bw_node *node = reader->next; node != later; node = node->next) {
        if (++distance > FARTHEST_USE || node->region_count > 0 || !bw_may_sink_past(node)) return false;
    }
    return true;
}

/* ---- x[mask] = f(y[mask]) is x = where(mask, f(y), x) ---- */

typedef struct selector {
    bw_graph *graph;
    bw_node *scatter;
    const bw_node *nonzero;
    int ops_left;
    bw_ssa *arrays[MOST_SELECTED_ARRAYS]; /* the target is the first */
    int array_count;
    bw_error *err;
} selector;

static const bw_type *mask_type(const selector *self) {
    return self->nonzero->inputs[0]->type;
}

static bool can_read_whole(selector *self, const bw_node *gather) {
    bw_ssa *array = gather->inputs[0];
    if (bw_mask_positions_of(gather) != self->nonzero ||
        !bw_shapes_proven_equal(array->type, mask_type(self)) || !keeps_memory_until(gather, self->scatter))
        return false;
    if (bw_position_in(self->arrays, self->array_count, array) >= 0) return true;
    if (self->array_count == MOST_SELECTED_ARRAYS) return false;
    self->arrays[self->array_count++] = array;
    return true;
}

static bool can_compute_whole(selector *self, const bw_ssa *value) {
    const bw_node *node = value->node;
    if (value->type->rank == 0) return true;
    if (bw_is_made_by(value, &bw_op_gather)) return can_read_whole(self, node);
    if (!bw_is_plain_map(node) || self->ops_left-- == 0) return false;
    for (int i = 0; i < node->input_count; i++) {
        if (!can_compute_whole(self, node->inputs[i])) return false;
    }
    return true;
}

static bw_status add_whole_op(const selector *self, bw_node_parts parts, bw_dtype dtype, bw_ssa **out) {
    bw_type type = *mask_type(self);
    type.dtype = dtype;
    parts.result_types = &type;
    return bw_add_before(self->graph, self->scatter, &parts, out, self->err);
}

static bw_status compute_whole(const selector *self, bw_ssa *value, bw_ssa **out) {
    bw_node *node = value->node;
    *out = value;
    if (value->type->rank == 0) return BW_OK;
    if (node->op == &bw_op_gather) {
        node->raises = 0; /* the array has the mask's shape */
        *out = node->inputs[0];
        return BW_OK;
    }
    bw_ssa *inputs[BW_MAP_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        BW_TRY(compute_whole(self, node->inputs[i], &inputs[i]));
    bw_node_parts parts = bw_parts_of(node);
    parts.inputs = inputs;
    return add_whole_op(self, parts, value->type->dtype, out);
}

/* It computes every element, however few are selected. So it must take about as long as making the mask did.
 */
static bw_status try_select(bw_graph *graph, const bw_node *nonzero, bw_node *scatter, bw_error *err) {
    if (scatter->op != &bw_op_scatter) return BW_OK;
    bw_ssa *inputs[] = {nonzero->inputs[0], scatter->inputs[1], scatter->inputs[0]};
    selector self = {graph, scatter, nonzero, MOST_SELECTED_OPS, {inputs[2]}, 1, err};
    if (!bw_writes_in_c_order(scatter) || !bw_is_elementwise(inputs[0]->node) ||
        !bw_shapes_proven_equal(inputs[2]->type, mask_type(&self)) || !can_compute_whole(&self, inputs[1]))
        return BW_OK;
    BW_TRY(compute_whole(&self, inputs[1], &inputs[1]));
    const bw_node_parts select = {&bw_op_where, inputs, 3, .result_count = 1};
    BW_TRY(add_whole_op(&self, select, inputs[2]->type->dtype, &scatter->results[0]->replacement));
    bw_node_remove(scatter);
    return BW_OK;
}

/* ---- The pass ---- */

static bw_status separate(bw_graph *graph, const bw_node *nonzero, bw_node *user, bw_error *err) {
    const int first = bw_first_index_input(user);
    bw_node_parts parts = bw_parts_of(nonzero);
    bw_ssa *positions = NULL;
    BW_TRY(bw_add_before(graph, user, &parts, &positions, err));
    if (first == 0) user->inputs[0] = positions;
    for (int i = first; first > 0 && i < user->input_count; i++) {
        parts = bw_parts_of(user->inputs[i]->node);
        BW_TRY(bw_add_before(graph, user, &parts, &user->inputs[i], err));
        user->inputs[i]->node->inputs[0] = positions;
    }
    return BW_OK;
}

/* So it is not shared memory. */
static bool is_computed(const bw_ssa *mask) {
    return bw_is_elementwise(mask->node) || bw_is_made_by(mask, &bw_op_update);
}

typedef bw_status (*use_visitor)(bw_graph *graph, const bw_node *nonzero, bw_node *user, bw_error *err);

static bw_status visit_uses(bw_graph *graph, const bw_region *region, use_visitor visit, bw_error *err) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(visit_uses(graph, node->regions[i], visit, err));
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = bw_ssa_resolve(node->inputs[i]);
        const bw_node *nonzero = bw_mask_positions_of(node);
        if (nonzero == NULL || !(is_computed(nonzero->inputs[0]) || keeps_memory_until(nonzero, node)))
            continue;
        BW_TRY(visit(graph, nonzero, node, err));
    }
    return BW_OK;
}

bw_status bw_rewrite_mask_uses(bw_graph *graph, bw_error *err) {
    const int count_before = graph->node_count;
    BW_TRY(visit_uses(graph, &graph->body, try_select, err));
    BW_TRY(visit_uses(graph, &graph->body, separate, err));
    return graph->node_count == count_before ? BW_OK : bw_remove_dead_code(graph, err);
}
