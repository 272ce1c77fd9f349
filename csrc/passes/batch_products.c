/* Rewrites `xs[t] @ w` in a loop as `(xs @ w)[t]`, with the product before the loop. One tall product reads
 * `w` once and shares threads, where a product for each turn can do neither. Any `t` gives the same item or
 * the same error, so the loop's counter only tells whether the rewrite pays. */
#include "ir/structure.h"
#include "ops/indexing/index.h"
#include "ops/registry.h"
#include "passes/passes.h"

enum {
    FEWEST_ITEMS = 8,
    MOST_ROWS_IN_ITEM = 8, /* a taller item is an efficient product already */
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
    bool is_reversed;
} item_product;

/* `otherwise` unless the value is a constant int64. */
static int64_t integer_of(const bw_ssa *value, int64_t otherwise) {
    const bw_tensor *constant = bw_ssa_constant(value);
    return constant != NULL && bw_type_is_scalar_of(value->type, BW_INT64) ? constant->scalar.i64 : otherwise;
}

/* If the loop does nothing but count from zero to decide when it ends, the end, else NULL. */
static const bw_ssa *trip_count(const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    const bw_ssa *test = body->yields.items[0];
    if (!bw_is_made_by(test, &bw_op_less) || !bw_is_made_by(test->node->inputs[0], &bw_op_add)) return NULL;
    const bw_ssa *next = test->node->inputs[0], *counter = next->node->inputs[0];
    const bool counts = counter->node == NULL && counter->region == body &&
                        integer_of(next->node->inputs[1], 0) == 1 &&
                        integer_of(loop->inputs[1 + counter->position], -1) == 0 &&
                        body->yields.items[1 + counter->position] == next;
    return counts ? test->node->inputs[1] : NULL;
}

static bool visits_most_items(const bw_ssa *trips, const bw_type *items) {
    const int64_t count = items->shape[0];
    if (bw_size_is_constant(count)) return count >= FEWEST_ITEMS && integer_of(trips, 0) > count / 2;
    if (bw_is_made_by(trips, &bw_op_maximum) && integer_of(trips->node->inputs[1], -1) == 0)
        trips = trips->node->inputs[0];
    if (!bw_is_made_by(trips, &bw_op_dim)) return false;
    return bw_sizes_proven_equal(trips->node->inputs[0]->type->shape[trips->node->attrs[0]], count);
}

static bool takes_item(const bw_ssa *value, const bw_region *body) {
    const bw_node *node = value->node;
    return node != NULL && node->op == &bw_op_index && node->attr_count == 1 &&
           node->attrs[0] == BW_ITEM_INTEGER && node->region == body && node->inputs[0]->region != body;
}

static bool match(bw_node *node, item_product *found) {
    if (node->op != &bw_op_matmul || node->raises != 0) return false;
    const bool is_reversed = !takes_item(node->inputs[0], node->region);
    const bw_ssa *item = node->inputs[is_reversed];
    *found = (item_product){node, item->node, node->inputs[!is_reversed], is_reversed};
    if (!takes_item(item, node->region) || found->matrix->region == node->region) return false;
    if (found->matrix->type->rank != 2 || !bw_dtype_is_float(item->type->dtype)) return false;
    if (item->type->rank == 1) return true;
    const int64_t rows = item->type->shape[0];
    return item->type->rank == 2 && !is_reversed && bw_size_is_constant(rows) && rows <= MOST_ROWS_IN_ITEM;
}

static bw_type type_of_all(const item_product *found) {
    const bw_type *one = found->product->results[0]->type;
    bw_type all = *found->item->inputs[0]->type;
    all.shape[all.rank - 1] = one->shape[one->rank - 1];
    return all;
}

static bool is_modest(const item_product *found) {
    const bw_type all = type_of_all(found);
    const int64_t depth = found->matrix->type->shape[found->is_reversed], width = all.shape[all.rank - 1];
    if (!bw_size_is_constant(depth) || !bw_size_is_constant(width)) return false;
    const int64_t count = bw_type_count(&all);
    return count >= 0 ? count <= MOST_RESULTS : (width - 1) / MOST_GROWTH < depth;
}

static bw_status add_before(const batcher *self, bw_node *next, const bw_node_parts *parts, int32_t site,
                            bw_ssa **out) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(self->graph, parts, &node, self->err));
    node->site = site;
    bw_node_insert(next->region, next->previous, node);
    *out = node->results[0];
    return BW_OK;
}

static bw_status rewrite(const batcher *self, bw_node *loop, const item_product *found) {
    bw_node *product = found->product;
    bw_ssa *operands[] = {found->item->inputs[0], found->matrix}, *all = NULL;
    if (found->is_reversed) {
        const bw_type *type = found->matrix->type;
        const bw_type swapped = {type->dtype, 2, .shape = {type->shape[1], type->shape[0]}};
        const bw_node_parts parts = {
            &bw_op_transpose, &found->matrix, 1, (const int64_t[]){1, 0}, 2, &swapped, 1};
        BW_TRY(add_before(self, loop, &parts, product->site, &operands[1]));
    }
    const bw_type type = type_of_all(found);
    BW_TRY(add_before(self, loop, &(bw_node_parts){product->op, operands, 2, NULL, 0, &type, 1},
                      product->site, &all));
    /* The product's node becomes an index. It goes first, and raises in place of the old one, which may then
     * be dead. */
    bw_node_remove(product);
    bw_node_insert(found->item->region, found->item->previous, product);
    product->site = found->item->site;
    product->raises = found->item->raises;
    found->item->raises = 0;
    product->op = found->item->op;
    product->inputs[0] = all;
    product->inputs[1] = found->item->inputs[1];
    product->attrs = found->item->attrs;
    product->attr_count = found->item->attr_count;
    *self->has_changed = true;
    return BW_OK;
}

static bw_status batch_in_loop(const batcher *self, bw_node *loop) {
    const bw_ssa *trips = trip_count(loop);
    if (trips == NULL || bw_region_changes_memory(loop->regions[0])) return BW_OK;
    for (bw_node *node = loop->regions[0]->first, *next; node != NULL; node = next) {
        next = node->next;
        item_product found;
        if (match(node, &found) && visits_most_items(trips, found.item->inputs[0]->type) && is_modest(&found))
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
