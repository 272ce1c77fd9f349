/* A batch of products may read an array whose matrices interleave, as `einsum("nkj,kij->nki", f(x), w)` does.
 * Each product would then take a few bytes from every page. If `f` is element-wise and only products read its
 * result, it is computed with the batch's axes first: f(x) = transpose(f(transpose(x))). */
#include "core/alloc.h"
#include "ops/index_items.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum {
    FEWEST_ELEMENTS = 1 << 16, /* a smaller array is in the caches anyway */
    LONG_ROW_BYTES = 256,      /* such rows are read well wherever they lie */
    MOST_STEPS = 16,
};

typedef struct rewriter {
    bw_graph *graph;
    int *use_counts;
    int *product_uses; /* those by a product, or by a transpose that has no others */
    bool *has_changed;
    int64_t order[BW_MAX_RANK]; /* of the axes of the value that is being rewritten */
    bw_error *err;
} rewriter;

static bw_type permuted(const bw_type *type, const int64_t order[]) {
    bw_type result = *type;
    for (int axis = 0; axis < type->rank; axis++)
        result.shape[axis] = type->shape[order[axis]];
    return result;
}

static bw_status add_transpose(const rewriter *self, bw_node *next, const int64_t order[], bw_ssa **value) {
    const bw_type type = permuted((*value)->type, order);
    bw_ssa *source = *value;
    const bw_node_parts parts = {&bw_op_transpose, &source, 1, order, type.rank, &type, 1};
    return bw_add_before(self->graph, next, &parts, value, self->err);
}

/* Makes an input of `user` a view with its axes in the new order. */
static bw_status reorder_view(const rewriter *self, bw_node *user, bw_ssa **input) {
    bw_ssa *source = *input;
    bw_type aligned = *source->type;
    aligned.rank = user->results[0]->type->rank;
    const int missing = aligned.rank - source->type->rank;
    int64_t items[BW_MAX_RANK];
    for (int axis = 0; axis < aligned.rank; axis++) {
        aligned.shape[axis] = axis < missing ? 1 : source->type->shape[axis - missing];
        items[axis] = BW_ITEM_NEW_AXIS;
    }
    const bw_node_parts parts = {&bw_op_index, &source, 1, items, missing, &aligned, 1};
    if (missing > 0) BW_TRY(bw_add_before(self->graph, user, &parts, input, self->err));
    return add_transpose(self, user, self->order, input);
}

static bool can_reorder(const bw_ssa *value, const bw_region *region) {
    return bw_is_elementwise(value->node) && value->node->raises == 0 && value->region == region &&
           value->replacement == NULL;
}

static bool serves_only(const rewriter *self, const bw_ssa *value, const bw_node *user) {
    int uses = 0;
    for (int i = 0; i < user->input_count; i++)
        uses += user->inputs[i] == value;
    return uses == self->use_counts[value->id];
}

/* Adds a twin of an element-wise node just before it, and likewise of those that only feed it. */
static bw_status reorder_node(const rewriter *self, bw_node *node, int steps, bw_ssa **out) {
    bw_ssa *inputs[3] = {NULL};
    for (int i = 0; i < node->input_count; i++) {
        bw_ssa *input = inputs[i] = node->inputs[i];
        if (input->type->rank == 0) continue;
        if (i > 0 && input == node->inputs[i - 1])
            inputs[i] = inputs[i - 1];
        else if (steps > 0 && can_reorder(input, node->region) && serves_only(self, input, node) &&
                 bw_shapes_proven_equal(input->type, node->results[0]->type))
            BW_TRY(reorder_node(self, input->node, steps - 1, &inputs[i]));
        else
            BW_TRY(reorder_view(self, node, &inputs[i]));
    }
    const bw_type type = permuted(node->results[0]->type, self->order);
    const bw_node_parts parts = {node->op, inputs, node->input_count, node->attrs, node->attr_count,
                                 &type,    1};
    return bw_add_before(self->graph, node, &parts, out, self->err);
}

/* Gives the value under an operand's transposes if its matrices interleave, and sets a better order. */
static bw_ssa *interleaved_source(rewriter *self, bw_ssa *operand) {
    const int rank = operand->type->rank;
    if (rank < 3) return NULL;
    int64_t *order = self->order;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis;
    for (; bw_is_made_by(operand, &bw_op_transpose); operand = operand->node->inputs[0])
        for (int axis = 0; axis < rank; axis++)
            order[axis] = operand->node->attrs[order[axis]];
    if (order[rank - 2] == rank - 1) {
        order[rank - 2] = order[rank - 1];
        order[rank - 1] = rank - 1;
    }
    const bw_type *type = operand->type;
    const bool suits = order[rank - 1] == rank - 1 && order[rank - 2] != rank - 2 &&
                       bw_type_count(type) >= FEWEST_ELEMENTS &&
                       type->shape[rank - 1] * bw_dtype_size(type->dtype) < LONG_ROW_BYTES;
    return suits ? operand : NULL;
}

static bw_status rewrite_operand(rewriter *self, const bw_node *product, int input) {
    bw_ssa *source = interleaved_source(self, product->inputs[input]), *twin = NULL;
    if (source == NULL || !can_reorder(source, product->region) ||
        self->product_uses[source->id] != self->use_counts[source->id])
        return BW_OK;
    BW_TRY(reorder_node(self, source->node, MOST_STEPS, &twin));
    int64_t back[BW_MAX_RANK];
    for (int axis = 0; axis < source->type->rank; axis++)
        back[self->order[axis]] = axis;
    BW_TRY(add_transpose(self, source->node, back, &twin));
    source->replacement = twin;
    *self->has_changed = true;
    return BW_OK;
}

static bw_status rewrite_in(rewriter *self, const bw_region *region) {
    for (const bw_node *node = region->last; node != NULL; node = node->previous) {
        const int id = node->op == &bw_op_transpose ? node->results[0]->id : -1;
        const bool counts =
            id < 0 ? node->op == &bw_op_matmul : self->product_uses[id] == self->use_counts[id];
        for (int i = 0; counts && i < node->input_count; i++)
            self->product_uses[node->inputs[i]->id]++;
    }
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(rewrite_in(self, node->regions[i]));
        for (int i = 0; node->op == &bw_op_matmul && i < 2; i++)
            BW_TRY(rewrite_operand(self, node, i));
    }
    return BW_OK;
}

bw_status bw_lay_out_batches(bw_graph *graph, bool *has_changed, bw_error *err) {
    rewriter self = {
        .graph = graph, .use_counts = bw_count_uses(graph), .has_changed = has_changed, .err = err};
    self.product_uses = bw_calloc((size_t)graph->ssa_count, sizeof *self.product_uses);
    const bool has_memory = self.use_counts != NULL && self.product_uses != NULL;
    const bw_status status = has_memory ? rewrite_in(&self, &graph->body) : bw_out_of_memory(err);
    bw_free(self.use_counts);
    bw_free(self.product_uses);
    return status;
}
