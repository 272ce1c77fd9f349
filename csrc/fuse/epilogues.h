/* Joins a convolution and the element-wise ops on its result, such as a bias, a normalisation, a residual and
 * an activation. They then run on each block of that result while it is in the cache. */
#ifndef BW_FUSE_EPILOGUES_H
#define BW_FUSE_EPILOGUES_H

#include "ir/graph.h"

/* For a region whose groups have been made. It does not look into nested ones. */
bw_status bw_fuse_epilogues(bw_graph *graph, bw_region *region, int use_counts[], bw_error *err);

#endif
