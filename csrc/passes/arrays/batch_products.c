/* Rewrites `xs[t] @ w` in a loop as `(xs @ w)[t]`, with the product before the loop. One tall product reads
 * `w` once and shares threads, where a product for each turn can do neither. Any `t` gives the same item or
 * the same error, so the loop's counter only tells whether the rewrite pays.
 *
 * The item may be a column, `xs[:, t]`. The matrix may be a *triangle*'s slice, such as `w[:, t:]`: a whole
 * product has twice the terms of those, but takes far less time. */
#include "ir/structure.h"
#include "ops/indexing/index.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum {
    FEWEST_ITEMS = 8,
    MOST_ROWS_IN_ITEM = 8, /* a taller item is an efficient product already */
    FARTHEST_FROM_DIAGONAL = 4,
    /* These bound the memory that the program did not ask for. */
    MOST_GROWTH = 4,
    MOST_RESULTS = 1 << 24,
};

typedef struct batcher {
    bw_graph *graph;
    bool *has_changed;
    bw_error *err;
} batcher;

/* The product of one item, `matrix @ item` if `is_reversed`. */
typedef struct item_product {
    bw_node *product;
    bw_node *item;
    bw_ssa *matrix;
    const bw_node *slice; /* what the product takes of the matrix, or NULL for all */
    bool is_reversed, is_column;
} item_product;

static int64_t item_count(const item_product *found) {
    return found->item->inputs[0]->type->shape[found->is_column];
}

static bool visits_most_items(const bw_ssa *trips, int64_t count) {
    if (bw_size_is_constant(count)) return count >= FEWEST_ITEMS && bw_integer_of(trips, 0) > count / 2;
    if (bw_is_made_by(trips, &bw_op_maximum) && bw_integer_of(trips->node->inputs[1], -1) == 0)
        trips = trips->node->inputs[0];
    if (!bw_is_made_by(trips, &bw_op_dim)) return false;
    return bw_sizes_proven_equal(trips->node->inputs[0]->type->shape[trips->node->attrs[0]], count);
}

/* If the value is indexed in the loop, along this axis alone, from an older array: the item. Else -1. */
static int64_t only_item(const bw_ssa *value, int axis, const bw_region *body) {
    const bw_node *node = value->node;
    if (!bw_is_made_by(value, &bw_op_index) || node->region != body || node->inputs[0]->region == body ||
        node->attr_count != axis + 1)
        return -1;
    return axis == 0 || node->attrs[0] == BW_ITEM_WHOLE_AXIS ? node->attrs[axis] : -1;
}

static bool takes_item(const bw_ssa *value, const bw_region *body) {
    return only_item(value, 0, body) == BW_ITEM_INTEGER ||
           (only_item(value, 1, body) == BW_ITEM_INTEGER && value->type->rank == 1);
}

static bool match(bw_node *node, item_product *found) {
    if (node->op != &bw_op_matmul || node->raises != 0) return false;
    const bool is_reversed = !takes_item(node->inputs[0], node->region);
    const bw_ssa *item = node->inputs[is_reversed];
    if (!takes_item(item, node->region)) return false;
    *found = (item_product){node, item->node,  node->inputs[!is_reversed],
                            NULL, is_reversed, item->node->attr_count == 2};
    if (item->type->rank == 1 && only_item(found->matrix, !is_reversed, node->region) > BW_ITEM_SLICE) {
        found->slice = found->matrix->node;
        found->matrix = found->slice->inputs[0];
    }
    if (found->matrix->region == node->region) return false;
    if (found->matrix->type->rank != 2 || !bw_dtype_is_float(item->type->dtype)) return false;
    if (item->type->rank == 1) return true;
    const int64_t rows = item->type->shape[0];
    return item->type->rank == 2 && !is_reversed && bw_size_is_constant(rows) && rows <= MOST_ROWS_IN_ITEM;
}

static bw_type type_of_all(const item_product *found) {
    bw_type all = *found->item->inputs[0]->type;
    all.shape[0] = item_count(found);
    all.shape[all.rank - 1] = found->matrix->type->shape[!found->is_reversed];
    return all;
}

static bool is_near(const bw_ssa *bound, const bw_ssa *counter) {
    while (bw_is_made_by(bound, &bw_op_add) || bw_is_made_by(bound, &bw_op_py_add)) {
        bw_ssa *const *terms = bound->node->inputs;
        const int offset = bw_ssa_constant(terms[1]) != NULL;
        if ((uint64_t)bw_integer_of(terms[offset], -1) > FARTHEST_FROM_DIAGONAL) return false;
        bound = terms[!offset];
    }
    return bound == counter;
}

/* Whether the slices go from one edge of a square result to about its diagonal, in nearly all its rows. */
static bool slices_triangle(const item_product *found, const bw_node *loop) {
    const int64_t item = found->slice->attrs[!found->is_reversed], count = item_count(found);
    if ((item & BW_SLICE_STEP) != 0 || !bw_size_is_constant(count) || type_of_all(found).shape[1] != count ||
        bw_integer_of(bw_trip_count(loop), 0) < count - FARTHEST_FROM_DIAGONAL)
        return false;
    bw_ssa *const *bounds = found->slice->inputs + 1;
    const bw_ssa *counter = bw_counter_of(loop);
    if (found->slice->input_count == 2) return is_near(bounds[0], counter);
    return (is_near(bounds[0], counter) && bw_integer_of(bounds[1], 0) >= count) ||
           (bw_integer_of(bounds[0], -1) == 0 && is_near(bounds[1], counter));
}

static bool is_modest(const item_product *found) {
    const bw_type all = type_of_all(found);
    const int64_t depth = found->matrix->type->shape[found->is_reversed], width = all.shape[all.rank - 1];
    if (!bw_size_is_constant(depth) || !bw_size_is_constant(width)) return false;
    const int64_t count = bw_type_count(&all);
    return count >= 0 ? count <= MOST_RESULTS : (width - 1) / MOST_GROWTH < depth;
}

static bw_status transpose_before(const batcher *self, bw_node *loop, bw_ssa **matrix) {
    const bw_type *type = (*matrix)->type;
    const bw_type swapped = {type->dtype, 2, .shape = {type->shape[1], type->shape[0]}};
    const bw_node_parts parts = {&bw_op_transpose, matrix, 1, (const int64_t[]){1, 0}, 2, &swapped, 1};
    return bw_add_before(self->graph, loop, &parts, matrix, self->err);
}

static bw_status rewrite(const batcher *self, bw_node *loop, const item_product *found) {
    bw_node *product = found->product;
    bw_ssa *factors[] = {found->item->inputs[0], found->matrix}, *inputs[4] = {NULL, found->item->inputs[1]};
    if (found->is_column) BW_TRY(transpose_before(self, loop, &factors[0]));
    if (found->is_reversed) BW_TRY(transpose_before(self, loop, &factors[1]));
    const bw_type type = type_of_all(found);
    const bw_node_parts whole = {product->op, factors, 2, NULL, 0, &type, 1};
    BW_TRY(bw_add_before(self->graph, loop, &whole, &inputs[0], self->err));
    inputs[0]->node->site = product->site;

    int64_t items[2] = {BW_ITEM_INTEGER};
    bw_node_parts parts = {&bw_op_index, inputs, 2, items, 1, product->results[0]->type, 1};
    if (found->slice != NULL) {
        items[parts.attr_count++] = found->slice->attrs[!found->is_reversed];
        for (int i = 1; i < found->slice->input_count; i++)
            inputs[parts.input_count++] = found->slice->inputs[i];
    }
    /* If it has the same errors, the new index raises them in place of the old one, which may then be dead.
     */
    const bool replaces_item = !found->is_column && found->slice == NULL;
    bw_ssa **result = &product->results[0]->replacement;
    BW_TRY(bw_add_before(self->graph, replaces_item ? found->item : product, &parts, result, self->err));
    if (replaces_item) {
        (*result)->node->raises = found->item->raises;
        found->item->raises = 0;
    }
    bw_node_remove(product);
    *self->has_changed = true;
    return BW_OK;
}

static bw_status batch_in_loop(const batcher *self, bw_node *loop) {
    const bw_ssa *trips = bw_trip_count(loop);
    if (trips == NULL || bw_region_changes_memory(loop->regions[0])) return BW_OK;
    for (bw_node *node = loop->regions[0]->first, *next; node != NULL; node = next) {
        next = node->next;
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = bw_ssa_resolve(node->inputs[i]);
        item_product found;
        if (match(node, &found) && visits_most_items(trips, item_count(&found)) && is_modest(&found) &&
            (found.slice == NULL || slices_triangle(&found, loop)))
            BW_TRY(rewrite(self, loop, &found));
    }
    return BW_OK;
}

static bw_status batch_in(const batcher *self, const bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(batch_in(self, node->regions[i]));
        if (node->op == &bw_op_while) BW_TRY(batch_in_loop(self, node));
    }
    return BW_OK;
}

bw_status bw_batch_products(bw_graph *graph, bool *has_changed, bw_error *err) {
    return batch_in(&(batcher){graph, has_changed, err}, &graph->body);
}
