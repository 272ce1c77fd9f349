/* Turns the members of a `fused` node into operands and steps. */
#ifndef BW_FUSE_STEPS_H
#define BW_FUSE_STEPS_H

#include "fuse/group.h"

/* Makes the group, in the graph's arena, and gives it to the node as its `detail`. */
bw_status bw_describe_group(bw_graph *graph, bw_node *node, const bw_type *domain, bw_error *err);

#endif
