/* Rewrites a reduction of `f(x)` along the last axis and only some others as one along the last axis, and
 * then the others. The first is fused with `f`, whose large result is then never in memory. */
#include "ops/layout.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewriting.h"

enum { FEWEST_ELEMENTS = 1 << 14, SHORTEST_ROW = 32, LONGEST_ROW = 1 << 16 };

/* A sum of products that are broadcast may be a matrix product, which fuse/contraction.c does better. */
static bool is_plain_map(const bw_node *node) {
    if (!bw_is_elementwise(node)) return false;
    return (node->op->traits & BW_TRAIT_BILINEAR) == 0 ||
           bw_shapes_proven_equal(node->inputs[0]->type, node->inputs[1]->type);
}

static bool suits(const bw_node *node) {
    if (!bw_op_is_reduction(node->op) || node->op == &bw_op_reduce_prod || node->raises != 0) return false;
    const bw_ssa *terms = node->inputs[0];
    const int rank = terms->type->rank, axis_count = node->attr_count - 1;
    if (axis_count < 2 || axis_count == rank || !bw_dtype_is_float(terms->type->dtype)) return false;
    const int64_t row = terms->type->shape[rank - 1];
    return (bw_reduced_axes(node->attrs, node->attr_count) >> (rank - 1) & 1) != 0 && row >= SHORTEST_ROW &&
           row <= LONGEST_ROW && bw_type_count(terms->type) >= FEWEST_ELEMENTS && is_plain_map(terms->node) &&
           terms->region == node->region;
}

static bw_status split(bw_graph *graph, bw_node *node, bw_error *err) {
    bw_type rows = *node->inputs[0]->type;
    rows.shape[rows.rank - 1] = 1;
    const int64_t attrs[] = {true, rows.rank - 1};
    return bw_add_before(graph, node, &(bw_node_parts){node->op, node->inputs, 1, attrs, 2, &rows, 1},
                         &node->inputs[0], err);
}

bw_status bw_split_reductions(bw_graph *graph, const bw_region *region, bw_error *err) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->region_count; i++)
            BW_TRY(bw_split_reductions(graph, node->regions[i], err));
        if (suits(node)) BW_TRY(split(graph, node, err));
    }
    return BW_OK;
}
