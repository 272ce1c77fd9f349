/* A sum of broadcast products that is a matrix product, as in `(a[:, :, None] * b).sum(1)`. A `contraction`
 * node holds the two ops, and multiplies their operands as matrices. */
#ifndef BW_FUSE_CONTRACTION_H
#define BW_FUSE_CONTRACTION_H

#include "ir/graph.h"

/* Encloses what ends with this node, if it is such a sum. `use_counts` is by value. */
bw_status bw_fuse_contraction(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err);

#endif
