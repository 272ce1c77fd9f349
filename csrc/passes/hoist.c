/* Moves what a loop's body would compute the same each time to just before the loop. */
#include "core/alloc.h"
#include "ir/fold.h"
#include "ir/functions.h"
#include "ops/layout.h"
#include "passes/passes.h"
#include "passes/placeholders.h"

/* A loop may never reach a node, so what it did not ask for must not be huge. */
#define MOST_SPECULATED_ELEMENTS (1 << 20)

/* What is known of a place in a loop's body. */
typedef struct place {
    const bw_node *loop;
    bool loop_has_effects;
    bool is_guarded;        /* a `check` or a `raise` comes earlier in the body */
    const bool *is_unsized; /* see passes/placeholders.h */
} place;

/* What a region holds, at any depth. */
typedef struct summary {
    bool has_effects;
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
    /* A store or a callback may change any tensor between one turn and the next. */
    if (at->loop_has_effects) return bw_type_is_scalar(input->type);
    return !at->is_guarded || !at->is_unsized[input->id];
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

static void hoist_from(bw_node *loop, summary body, const bool is_unsized[]) {
    place at = {.loop = loop, .loop_has_effects = body.has_effects, .is_unsized = is_unsized};
    for (bw_node *node = loop->regions[0]->first, *next; node != NULL; node = next) {
        next = node->next;
        at.is_guarded = at.is_guarded || node == body.first_guard;
        if (!can_hoist(node, &at)) continue;
        bw_node_remove(node);
        bw_node_insert(loop->region, loop->previous, node);
    }
}

/* Inner loops go first, so that a node can leave several. */
static summary hoist_in(bw_region *region, const bool is_unsized[]) {
    summary whole = {0};
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        bool is_guard = node->op == &bw_op_check || node->op == &bw_op_raise || bw_is_call(node);
        whole.has_effects |= (node->op->traits & BW_TRAIT_EFFECT) != 0;
        for (int i = 0; i < node->region_count; i++) {
            const summary inner = hoist_in(node->regions[i], is_unsized);
            if (node->op == &bw_op_while) hoist_from(node, inner, is_unsized);
            whole.has_effects |= inner.has_effects;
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
    bool *is_unsized = bw_calloc((size_t)graph->ssa_count, sizeof *is_unsized);
    if (is_unsized == NULL) return bw_out_of_memory(err);
    bw_find_unsized_values(graph, is_unsized);
    hoist_in(&graph->body, is_unsized);
    bw_free(is_unsized);
    return BW_OK;
}
