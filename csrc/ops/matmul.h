/* `matmul` in two halves, for fused groups that finish each block of a product while it is in cache. */
#ifndef BW_OPS_MATMUL_H
#define BW_OPS_MATMUL_H

#include "ir/op.h"
#include "kernels/gemm.h"

bool bw_op_is_matmul(const bw_op *op);

/* Checks the sizes and allocates the result. */
bw_status bw_matmul_start(const bw_call *call);

/* Computes the result. `epilogue` may be NULL, and is not called if an operand is empty. */
bw_status bw_matmul_fill(const bw_call *call, void (*epilogue)(const bw_gemm *gemm, bw_gemm_block block),
                         void *context);

#endif
