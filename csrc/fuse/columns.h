/* Runs a group that ends in a reduction along outer axes. */
#ifndef BW_FUSE_COLUMNS_H
#define BW_FUSE_COLUMNS_H

#include "fuse/plan.h"

/* Makes and fills the reduction's result. The plan has every other operand bound, and is not yet arranged. */
bw_status bw_reduce_columns(const bw_call *call, bw_plan *plan);

#endif
