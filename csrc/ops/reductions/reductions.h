#ifndef BW_OPS_REDUCTIONS_REDUCTIONS_H
#define BW_OPS_REDUCTIONS_REDUCTIONS_H

#include "ir/op.h"

/* Whether it is one of the `reduce_` ops, whose variant is a bw_combiner. */
bool bw_op_is_reduction(const bw_op *op);

/* A bit for each axis that such an op reduces. Its first attribute is `keepdims`. */
uint32_t bw_reduced_axes(const int64_t attrs[], int attr_count);

/* Writes the shape that is left when `axes` are reduced, and gives its rank. */
int bw_reduced_shape(int rank, const int64_t shape[], uint32_t axes, bool keepdims, int64_t reduced[]);

#endif
