#ifndef BW_OPS_REDUCTIONS_H
#define BW_OPS_REDUCTIONS_H

#include "ir/op.h"

/* Whether it is one of the `reduce_` ops, whose variant is a bw_combiner. */
bool bw_op_is_reduction(const bw_op *op);

#endif
