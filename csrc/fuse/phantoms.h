/* Runs the nodes of fuse/compact_reads.h. The views are applied to a *phantom*: a tensor with the decoded
 * array's strides, and no elements. That tells which elements the reader wants. */
#ifndef BW_FUSE_PHANTOMS_H
#define BW_FUSE_PHANTOMS_H

#include "ir/op.h"

/* The call's detail is its node. */
bw_status bw_run_compact_read(const bw_call *call);

#endif
