/* Lets products, lookups and slices read a compact array's codes, so that it is never decoded whole. */
#ifndef BW_FUSE_COMPACT_READS_H
#define BW_FUSE_COMPACT_READS_H

#include "ir/graph.h"

/* Each such *reader* becomes a node whose members are a `decode` of its own, some views, and itself. Products
 * with the same left operand share a node. */
bw_status bw_fuse_compact_reads(bw_graph *graph, bw_error *err);

#endif
