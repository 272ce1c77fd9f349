/* Attention whose weights are not otherwise used: a product, ops that normalise its rows, and a second
 * product. An `attention` node runs them all on a few rows at a time, so the weights are never whole. */
#ifndef BW_FUSE_ATTENTION_H
#define BW_FUSE_ATTENTION_H

#include "ir/graph.h"

/* Looks at one region's own nodes, once its groups are fused. `use_counts` is by value. */
bw_status bw_fuse_attention(bw_graph *graph, bw_region *region, int use_counts[], bw_error *err);

#endif
