#include "passes/rewriting.h"

#include "core/alloc.h"
#include "kernels/loops/map.h"
#include "ops/registry.h"

bw_status bw_add_before(bw_graph *graph, bw_node *next, const bw_node_parts *parts, bw_ssa **out,
                        bw_error *err) {
    bw_node *node = NULL;
    BW_TRY(bw_node_new(graph, parts, &node, err));
    node->site = next->site;
    bw_node_insert(next->region, next->previous, node);
    *out = node->results[0];
    return BW_OK;
}

static void count_in(int use_counts[], const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->input_count; i++)
            use_counts[node->inputs[i]->id]++;
        for (int i = 0; i < node->region_count; i++)
            count_in(use_counts, node->regions[i]);
    }
    for (int i = 0; i < region->yields.count; i++)
        use_counts[region->yields.items[i]->id]++;
}

int *bw_count_uses(const bw_graph *graph) {
    int *use_counts = bw_calloc((size_t)graph->ssa_count, sizeof *use_counts);
    if (use_counts != NULL) count_in(use_counts, &graph->body);
    return use_counts;
}

int64_t bw_integer_of(const bw_ssa *value, int64_t otherwise) {
    const bw_tensor *constant = bw_ssa_constant(value);
    return constant != NULL && bw_type_is_scalar_of(value->type, BW_INT64) ? constant->scalar.i64 : otherwise;
}

const bw_ssa *bw_trip_count(const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    const bw_ssa *test = body->yields.items[0];
    if (!bw_is_made_by(test, &bw_op_less) || !bw_is_made_by(test->node->inputs[0], &bw_op_add)) return NULL;
    const bw_ssa *next = test->node->inputs[0], *counter = next->node->inputs[0];
    const bool counts = counter->node == NULL && counter->region == body &&
                        bw_integer_of(next->node->inputs[1], 0) == 1 &&
                        bw_integer_of(loop->inputs[1 + counter->position], -1) == 0 &&
                        body->yields.items[1 + counter->position] == next;
    return counts ? test->node->inputs[1] : NULL;
}

bool bw_is_plain_map(const bw_node *node) {
    if (!bw_is_elementwise(node) || node->raises != 0) return false;
    const bw_dtype dtype = node->inputs[node->input_count - 1]->type->dtype;
    return node->op == &bw_op_cast ||
           bw_chunk_of(node->op->variant, dtype) == bw_chunk_of(BW_SCALAR_add, dtype);
}

bool bw_writes_in_c_order(const bw_node *write) {
    return !bw_is_made_by(write->inputs[0], &bw_op_transpose);
}

const bw_ssa *bw_counter_of(const bw_node *loop) {
    const bw_ssa *next = loop->regions[0]->yields.items[0]->node->inputs[0];
    return next->node->inputs[0];
}
