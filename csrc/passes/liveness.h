/* Finds the last use of each tensor and list on each path, so that it can be moved there or released at once.
 * Scalars and constants own nothing and are left out. What a loop uses from outside lives until the loop
 * ends.
 *
 * The result of a `load` is only another name for its input: it owns nothing, and its uses count as the
 * input's. */
#ifndef BW_PASSES_LIVENESS_H
#define BW_PASSES_LIVENESS_H

#include "ir/graph.h"

typedef struct bw_region_liveness {
    bw_ssa_array unused; /* to release on entry: idle parameters, and what only the other side uses */
    bool *yield_is_last; /* of a value yielded twice, the later one */
} bw_region_liveness;

typedef struct bw_node_liveness {
    bool *input_is_last;  /* the node may take it; an op may not if it has the value twice */
    bw_ssa_array release; /* to release afterwards, unless the node took them */
    bw_ssa_array ending;  /* the values of its own region that are needed no further */
    bw_region_liveness regions[2];
    int *continued; /* of a function, by result: see bw_find_continued_parameters */
} bw_node_liveness;

/* Zeroed, it is safe to free. */
typedef struct bw_liveness {
    bw_arena arena;
    bw_region_liveness body;
    bw_node_liveness *nodes; /* by id */
    int *use_counts;         /* by id, of every value */
} bw_liveness;

static inline bool bw_ssa_needs_release(const bw_ssa *value) {
    return value->contents == NULL && !bw_type_is_scalar(value->type);
}

static inline bool bw_only_renames(const bw_node *node) {
    return (node->op->traits & BW_TRAIT_LOAD) != 0 && bw_ssa_needs_release(node->inputs[0]);
}

/* The value that owns what this one names: as a rule, itself. */
static inline bw_ssa *bw_owner_of(bw_ssa *value) {
    while (value->node != NULL && bw_only_renames(value->node))
        value = value->node->inputs[0];
    return value;
}

bw_status bw_liveness_compute(const bw_graph *graph, bw_liveness *out, bw_error *err);
void bw_liveness_free(bw_liveness *liveness);

#endif
