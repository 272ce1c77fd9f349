/* Finds `x[mask]`, `x[mask] = values` and the length of `x[mask]`, which the tracer writes with `nonzero`. */
#ifndef BW_FUSE_MASK_USES_H
#define BW_FUSE_MASK_USES_H

#include "ir/graph.h"

/* Of a gather or of an assignment by index arrays, the first input that is such an array. Else zero. */
int bw_first_index_input(const bw_node *node);

/* The `nonzero` of a mask, if the node selects or counts exactly its positions. Else NULL. */
bw_node *bw_mask_positions_of(const bw_node *node);

/* Makes a cheap `x[mask] = f(y[mask])` a `where`. Gives each other use a `nonzero` of its own, just before
 * it. */
bw_status bw_rewrite_mask_uses(bw_graph *graph, bw_error *err);

#endif
