/* The last pass: it gathers nodes into `fused` nodes and their kin, whose `members` they become. */
#ifndef BW_FUSE_GROUPING_H
#define BW_FUSE_GROUPING_H

#include "ir/graph.h"

/* Does nothing if BRANCHWISE_FUSE is 0. After a failure the graph can only be freed. */
bw_status bw_fuse(bw_graph *graph, bw_error *err);

#endif
