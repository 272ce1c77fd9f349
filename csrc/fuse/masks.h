/* A `masked` node holds one use of a mask (see fuse/mask_uses.h) with its `nonzero`. It goes by the mask
 * itself, and so needs no list of positions. */
#ifndef BW_FUSE_MASKS_H
#define BW_FUSE_MASKS_H

#include "ir/graph.h"

/* Encloses what ends with this node, if it is such a use. `use_counts` is by value. */
bw_status bw_fuse_mask(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err);

#endif
