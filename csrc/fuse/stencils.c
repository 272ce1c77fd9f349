/* A *root* is an element-wise op. It *owns* the cheap element-wise ops and the *shifts*, which are slices
 * with constant bounds, that serve it alone. Those are written again in the root's shape, once for each
 * offset at which they are read. What is left to slice are the *leaves*. */
#include "fuse/stencils.h"

#include <string.h>

#include "core/alloc.h"
#include "fuse/group.h"
#include "fuse/members.h"
#include "kernels/loops/map.h"
#include "ops/index_items.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum {
    FEWEST_BYTES = 4 << 20, /* a smaller array stays in the caches */
    MOST_RANK = 4,
    OPS_FOR_AN_ARRAY = 12, /* so many take as long as writing an element to memory and reading it back */
    MOST_OPS = BW_MAX_MEMBERS - 4,
    MOST_LEAVES = BW_GROUP_OPERANDS - 8,
};

typedef struct value_state {
    bw_node *root; /* that all its uses so far serve */
    int uses;      /* those */
    int stretch;   /* of nodes between barriers, in which they are */
    bool is_owned, is_shifted;
    int ops, arrays; /* of a root: the ops that it owns, and how many of them are read through shifts */
} value_state;

typedef struct inliner {
    bw_graph *graph;
    const int *use_counts; /* by id, as is the next */
    value_state *values;
    int stretch;
    bw_error *err;
} inliner;

typedef struct offset {
    int64_t along[MOST_RANK];
} offset;

/* A value at an offset, in the root's shape. Its inputs are earlier terms. */
typedef struct term {
    bw_ssa *value, *written;
    offset at;
    bool is_leaf;
    int inputs[BW_MAP_INPUTS];
} term;

typedef struct expansion {
    const inliner *pass;
    bw_node *root;
    term terms[MOST_OPS + MOST_LEAVES];
    int count, leaves;
} expansion;

static bool is_large(const bw_type *type) {
    return type->rank <= MOST_RANK && bw_type_count(type) >= FEWEST_BYTES / bw_dtype_size(BW_FLOAT64);
}

/* If the node is a shift, adds where it starts to `at`. */
static bool add_shift(const bw_node *node, offset *at) {
    if (node == NULL || node->op != &bw_op_index) return false;
    const bw_type *whole = node->inputs[0]->type;
    if (!is_large(whole) || !is_large(node->results[0]->type)) return false;
    offset moved = *at;
    for (int axis = 0, input = 1; axis < node->attr_count; axis++) {
        const int64_t item = node->attrs[axis];
        if (item == BW_ITEM_WHOLE_AXIS) continue;
        if (item < BW_ITEM_SLICE || (item & BW_SLICE_STEP) != 0) return false;
        int64_t start = (item & BW_SLICE_START) != 0 ? bw_integer_of(node->inputs[input++], INT64_MIN) : 0;
        if (start < 0) start += whole->shape[axis];
        if (start < 0) return false;
        moved.along[axis] += start;
        input += (item & BW_SLICE_STOP) != 0;
    }
    *at = moved;
    return true;
}

/* Whether it is cheap, and each input has its shape or is a scalar. */
static bool can_repeat(const bw_node *node) {
    if (!bw_is_plain_map(node) || !is_large(node->results[0]->type)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const bw_type *type = node->inputs[i]->type;
        if (type->rank > 0 && !bw_shapes_proven_equal(type, node->results[0]->type)) return false;
    }
    return true;
}

static int cost_of(const bw_node *node) {
    enum { DIVISION = 8 };
    return node->op == &bw_op_divide || node->op == &bw_op_reciprocal || node->op == &bw_op_sqrt ? DIVISION
                                                                                                 : 1;
}

/* Gives the term's number, or -1 if there would be too many for one group. */
static int expand(expansion *self, bw_ssa *value, offset at) {
    while (add_shift(value->node, &at))
        value = value->node->inputs[0];
    if (value->type->rank == 0) at = (offset){{0}};
    for (int i = 0; i < self->count; i++) {
        if (self->terms[i].value == value && memcmp(&self->terms[i].at, &at, sizeof at) == 0) return i;
    }
    const value_state *state = &self->pass->values[value->id];
    const bool is_inside = value->node == self->root || (state->is_owned && state->root == self->root);
    term found = {.value = value, .at = at, .is_leaf = !is_inside};
    for (int i = 0; is_inside && i < value->node->input_count; i++) {
        found.inputs[i] = expand(self, value->node->inputs[i], at);
        if (found.inputs[i] < 0) return -1;
    }
    if (is_inside ? self->count - self->leaves == MOST_OPS : self->leaves++ == MOST_LEAVES) return -1;
    self->terms[self->count] = found;
    return self->count++;
}

static bw_status write_leaf(const expansion *self, term *leaf, const bw_type *type) {
    bw_graph *graph = self->pass->graph;
    leaf->written = leaf->value;
    if (leaf->value->type->rank == 0 || bw_shapes_proven_equal(leaf->value->type, type)) return BW_OK;
    bw_ssa *inputs[1 + 2 * MOST_RANK] = {leaf->value};
    int64_t items[MOST_RANK];
    for (int i = 0; i < 2 * type->rank; i++) {
        const int axis = i / 2;
        bw_tensor bound;
        bw_tensor_set_scalar(&bound, BW_INT64,
                             (bw_scalar){.i64 = leaf->at.along[axis] + i % 2 * type->shape[axis]});
        BW_TRY(bw_graph_constant(graph, &bound, &inputs[1 + i], self->pass->err));
        items[axis] = BW_ITEM_SLICE + BW_SLICE_START + BW_SLICE_STOP;
    }
    const bw_node_parts parts = {&bw_op_index, inputs, 1 + 2 * type->rank, items, type->rank, type, 1};
    return bw_add_before(graph, self->root, &parts, &leaf->written, self->pass->err);
}

/* The last term is the root, which stays where it is. */
static bw_status write_terms(expansion *self) {
    for (term *next = self->terms; next < self->terms + self->count; next++) {
        bw_type type = *self->root->results[0]->type;
        type.dtype = next->value->type->dtype;
        if (next->is_leaf) {
            BW_TRY(write_leaf(self, next, &type));
            continue;
        }
        bw_node *node = next->value->node;
        if (node != self->root) {
            bw_node_parts parts = bw_parts_of(node);
            parts.result_types = &type;
            BW_TRY(bw_add_before(self->pass->graph, self->root, &parts, &next->written, self->pass->err));
            next->written->node->site = node->site;
            node = next->written->node;
        }
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = self->terms[next->inputs[i]].written;
    }
    return BW_OK;
}

static bw_status inline_into(const inliner *self, bw_node *root) {
    const value_state *state = &self->values[root->results[0]->id];
    expansion whole = {.pass = self, .root = root};
    if (expand(&whole, root->results[0], (offset){{0}}) < 0) return BW_OK;
    int ops = 0;
    for (int i = 0; i < whole.count - 1; i++)
        ops += whole.terms[i].is_leaf ? 0 : cost_of(whole.terms[i].value->node);
    return ops - state->ops <= state->arrays * OPS_FOR_AN_ARRAY ? write_terms(&whole) : BW_OK;
}

/* All its users have been visited. */
static void find_owner(inliner *self, bw_node *node) {
    if (!bw_may_sink_past(node) || node->region_count > 0) self->stretch++;
    const bool is_shift = add_shift(node, &(offset){{0}});
    if (!is_shift && !can_repeat(node)) return;
    value_state *state = &self->values[node->results[0]->id];
    state->is_owned = state->uses > 0 && state->uses == self->use_counts[node->results[0]->id] &&
                      state->stretch == self->stretch;
    if (is_shift && !state->is_owned) return;
    bw_node *root = state->is_owned ? state->root : node;
    value_state *totals = &self->values[root->results[0]->id];
    if (!is_shift && state->is_owned) {
        totals->ops += cost_of(node);
        totals->arrays += state->is_shifted;
        if (totals->ops > MOST_OPS) totals->arrays = INT_MIN / 2; /* this also bounds the depth of `expand` */
    }
    for (int i = 0; i < node->input_count; i++) {
        value_state *input = &self->values[node->inputs[i]->id];
        if (input->uses == 0) *input = (value_state){.root = root, .stretch = self->stretch};
        input->uses += input->root == root;
        input->is_shifted |= is_shift;
    }
}

static bw_status inline_in(inliner *self, const bw_region *region) {
    self->stretch++;
    for (bw_node *node = region->last; node != NULL; node = node->previous)
        find_owner(self, node);
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(inline_in(self, node->regions[i]));
        if (bw_is_elementwise(node) && self->values[node->results[0]->id].arrays > 0)
            BW_TRY(inline_into(self, node));
    }
    return BW_OK;
}

static bool shifts_nothing_computed(void *unused, const bw_node *node) {
    (void)unused;
    return !add_shift(node, &(offset){{0}}) || !bw_is_elementwise(node->inputs[0]->node);
}

bw_status bw_inline_stencils(bw_graph *graph, bw_error *err) {
    if (bw_region_visit(&graph->body, shifts_nothing_computed, NULL)) return BW_OK;
    int *use_counts = bw_count_uses(graph);
    inliner self = {graph, use_counts, bw_calloc((size_t)graph->ssa_count, sizeof(value_state)), .err = err};
    const bw_status status =
        use_counts != NULL && self.values != NULL ? inline_in(&self, &graph->body) : bw_out_of_memory(err);
    bw_free(use_counts);
    bw_free(self.values);
    return status == BW_OK ? bw_remove_dead_code(graph, err) : status;
}
