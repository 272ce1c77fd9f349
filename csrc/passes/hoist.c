/* Moves what a loop's body would compute the same each time to just before the loop. */
#include "ir/fold.h"
#include "ir/structure.h"
#include "ops/layout.h"
#include "passes/passes.h"

/* A loop may never start, so what it did not ask for must not be huge. */
#define MOST_SPECULATED_ELEMENTS (1 << 20)

static bool is_sure_to_start(const bw_node *loop) {
    const bw_tensor *test = bw_ssa_constant(loop->inputs[0]);
    return test != NULL && test->scalar.boolean != 0;
}

static bool is_modest(const bw_node *node, const bw_type *result) {
    const int64_t count = bw_type_count(result);
    if (count >= 0 && count <= MOST_SPECULATED_ELEMENTS) return true;
    for (int i = 0; i < node->input_count; i++) {
        if (bw_shapes_proven_equal(node->inputs[i]->type, result)) return true;
    }
    return (node->op->traits & BW_TRAIT_VIEW) != 0;
}

static bool can_hoist(const bw_node *node, const bw_node *loop, bool loop_may_write) {
    const bool is_load = (node->op->traits & BW_TRAIT_LOAD) != 0;
    if (!(bw_op_is_pure(node->op) || is_load) || node->raises != 0) return false;
    for (int i = 0; i < node->input_count; i++) {
        const bw_ssa *input = node->inputs[i];
        if (input->region == loop->regions[0]) return false;
        /* A store or a callback may change any tensor between one turn and the next. */
        if (loop_may_write && !bw_type_is_scalar(input->type) && node->op != &bw_op_dim) return false;
    }
    for (int i = 0; i < node->result_count; i++) {
        const bw_type *result = node->results[i]->type;
        if (result->is_list || !(is_sure_to_start(loop) || is_modest(node, result))) return false;
    }
    return true;
}

static void hoist_from(bw_node *loop, bool may_write) {
    for (bw_node *node = loop->regions[0]->first, *next; node != NULL; node = next) {
        next = node->next;
        if (!can_hoist(node, loop, may_write)) continue;
        bw_node_remove(node);
        bw_node_insert(loop->region, loop->previous, node);
    }
}

/* Inner loops go first, so that a node can leave several. Returns whether the region may write. */
static bool hoist_in(bw_region *region) {
    bool may_write = false;
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        bool node_may_write = bw_op_may_write(node->op);
        for (int i = 0; i < node->region_count; i++)
            node_may_write |= hoist_in(node->regions[i]);
        if (node->op == &bw_op_while) hoist_from(node, node_may_write);
        may_write |= node_may_write;
    }
    return may_write;
}

void bw_hoist_invariants(bw_graph *graph) {
    hoist_in(&graph->body);
}
