/* A large array that is computed only to be read through shifted slices, as in `flux[1:] - flux[:-1]`, takes
 * longer to write and read than to compute once for each slice. */
#ifndef BW_FUSE_STENCILS_H
#define BW_FUSE_STENCILS_H

#include "ir/graph.h"

/* Rewrites `f(a, b)[s]` as `f(a[s], b[s])` there, so that a chain of stencils can be one group. */
bw_status bw_inline_stencils(bw_graph *graph, bw_error *err);

#endif
