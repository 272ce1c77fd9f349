/* Moves what a loop's body would compute the same each time to just before the loop. */
#include "core/alloc.h"
#include "ir/fold.h"
#include "ir/functions.h"
#include "ops/layout.h"
#include "passes/passes.h"
#include "passes/placeholders.h"
#include "passes/sharing.h"

/* A loop may never reach a node, so what it did not ask for must not be huge. */
#define MOST_SPECULATED_ELEMENTS (1 << 20)

/* By id. */
typedef struct facts {
    bool *is_unsized; /* see passes/placeholders.h */
    bool *is_shared;  /* see passes/sharing.h */
} facts;

/* What is known of a place in a loop's body. */
typedef struct place {
    const bw_node *loop;
    bool loop_changes_memory;
    bool is_guarded; /* a `check` or a `raise` comes earlier in the body */
    const facts *values;
} place;

/* What a region holds, at any depth. */
typedef struct summary {
    bool changes_memory;
    const bw_node *first_guard; /* its first node that is or holds a `check` or a `raise`, or NULL */
} summary;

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

static bool can_read_early(const bw_ssa *input, const place *at) {
    if (at->loop_changes_memory && at->values->is_shared[input->id]) return false;
    return !at->is_guarded || !at->values->is_unsized[input->id];
}

static bool can_hoist(const bw_node *node, const place *at) {
    const bool is_load = (node->op->traits & BW_TRAIT_LOAD) != 0;
    if (!(bw_op_is_pure(node->op) || is_load) || node->raises != 0) return false;
    for (int i = 0; i < node->input_count; i++) {
        const bw_ssa *input = node->inputs[i];
        if (input->region == at->loop->regions[0]) return false;
        if (node->op != &bw_op_dim && !can_read_early(input, at)) return false;
    }
    const bool is_reached = is_sure_to_start(at->loop) && !at->is_guarded;
    for (int i = 0; i < node->result_count; i++) {
        const bw_type *result = node->results[i]->type;
        if (result->is_list || !(is_reached || is_modest(node, result))) return false;
    }
    return true;
}

static void hoist_from(bw_node *loop, summary body, const facts *values) {
    place at = {.loop = loop, .loop_changes_memory = body.changes_memory, .values = values};
    for (bw_node *node = loop->regions[0]->first, *next; node != NULL; node = next) {
        next = node->next;
        at.is_guarded = at.is_guarded || node == body.first_guard;
        if (!can_hoist(node, &at)) continue;
        bw_node_remove(node);
        bw_node_insert(loop->region, loop->previous, node);
    }
}

/* Inner loops go first, so that a node can leave several. */
static summary hoist_in(bw_region *region, const facts *values) {
    summary whole = {0};
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        bool is_guard = node->op == &bw_op_check || node->op == &bw_op_raise || bw_is_call(node);
        whole.changes_memory |= bw_op_changes_memory(node->op);
        for (int i = 0; i < node->region_count; i++) {
            const summary inner = hoist_in(node->regions[i], values);
            if (node->op == &bw_op_while) hoist_from(node, inner, values);
            whole.changes_memory |= inner.changes_memory;
            is_guard |= inner.first_guard != NULL;
        }
        if (is_guard && whole.first_guard == NULL) whole.first_guard = node;
    }
    return whole;
}

static bool is_no_loop(void *unused, const bw_node *node) {
    (void)unused;
    return node->op != &bw_op_while;
}

bw_status bw_hoist_invariants(bw_graph *graph, bw_error *err) {
    if (bw_region_visit(&graph->body, is_no_loop, NULL)) return BW_OK;
    bool *marks = bw_calloc((size_t)graph->ssa_count, 2 * sizeof *marks);
    if (marks == NULL) return bw_out_of_memory(err);
    const facts values = {marks, marks + graph->ssa_count};
    bw_find_unsized_values(graph, values.is_unsized);
    bw_find_shared_values(graph, values.is_shared);
    hoist_in(&graph->body, &values);
    bw_free(marks);
    return BW_OK;
}
