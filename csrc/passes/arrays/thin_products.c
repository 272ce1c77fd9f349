/* Rewrites `f(A) @ x` as `sum(f(A) * x, axis=1)`, and `x @ f(A)` likewise, where `f` is element-wise. The
 * product is then one fused group with `f`, whose large result is never in memory. */
#include "core/alloc.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum {
    FEWEST_ELEMENTS = 1 << 16, /* a smaller matrix is still in the caches when it is multiplied */
    SHORTEST_ROW = 32,
    LONGEST_ROW = 1 << 16, /* a group does not sum longer ones */
};

typedef struct rewriter {
    bw_graph *graph;
    const int *use_counts;
    bw_error *err;
} rewriter;

static bool suits(const rewriter *self, const bw_node *product, int matrix_input) {
    const bw_ssa *matrix = product->inputs[matrix_input], *vector = product->inputs[1 - matrix_input];
    const bw_type *type = matrix->type;
    if (type->rank != 2 || vector->type->rank != 1 || !bw_dtype_is_float(type->dtype)) return false;
    if (bw_type_count(type) < FEWEST_ELEMENTS || type->shape[0] == 1) return false;
    return type->shape[1] >= SHORTEST_ROW && type->shape[1] <= LONGEST_ROW &&
           bw_is_elementwise(matrix->node) && matrix->region == product->region &&
           self->use_counts[matrix->id] == 1;
}

static bw_status rewrite(const rewriter *self, bw_node *product, int matrix_input) {
    static const int64_t as_column[] = {BW_ITEM_WHOLE_AXIS, BW_ITEM_NEW_AXIS};
    static const int64_t sum_attrs[2][2] = {{false, 1}, {false, 0}};
    bw_ssa *factors[] = {product->inputs[matrix_input], product->inputs[1 - matrix_input]};
    const bw_type *type = factors[0]->type;
    if (matrix_input == 1) {
        const bw_type column = {type->dtype, 2, .shape = {type->shape[0], 1}};
        const bw_node_parts parts = {&bw_op_index, &factors[1], 1, as_column, 2, &column, 1};
        BW_TRY(bw_add_before(self->graph, product, &parts, &factors[1], self->err));
    }
    const bw_node_parts parts = {&bw_op_multiply, factors, 2, NULL, 0, type, 1};
    BW_TRY(bw_add_before(self->graph, product, &parts, &product->inputs[0], self->err));
    product->op = &bw_op_reduce_sum;
    product->input_count = 1;
    product->attrs = sum_attrs[matrix_input];
    product->attr_count = 2;
    return BW_OK;
}

static bw_status rewrite_in(const rewriter *self, const bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(rewrite_in(self, node->regions[i]));
        if (node->op != &bw_op_matmul || node->raises != 0) continue;
        const int matrix_input = node->inputs[0]->type->rank == 1;
        if (suits(self, node, matrix_input)) BW_TRY(rewrite(self, node, matrix_input));
    }
    return BW_OK;
}

bw_status bw_sum_thin_products(bw_graph *graph, bw_error *err) {
    int *use_counts = bw_count_uses(graph);
    if (use_counts == NULL) return bw_out_of_memory(err);
    const bw_status status = rewrite_in(&(rewriter){graph, use_counts, err}, &graph->body);
    bw_free(use_counts);
    return status;
}
