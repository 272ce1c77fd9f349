/* `matmul` in two halves, for fused groups that finish each block of a product while it is in cache. */
#ifndef BW_OPS_LINALG_MATMUL_H
#define BW_OPS_LINALG_MATMUL_H

#include "ir/graph.h"
#include "kernels/linalg/gemm.h"

bool bw_op_is_matmul(const bw_op *op);

/* If the node multiplies a matrix of floats by a vector, the position of that matrix, else -1. While the
 * matrix stays the same, the node's calls may share a `memo`, which starts as NULL; see
 * kernels/linalg/steady.h. */
int bw_matmul_matrix_input(const bw_node *node);

/* Checks the sizes and allocates the result. */
bw_status bw_matmul_start(const bw_call *call);

/* Computes the result. `epilogue` may be NULL, and is not called if an operand is empty. */
bw_status bw_matmul_fill(const bw_call *call, void (*epilogue)(const bw_gemm *gemm, bw_gemm_block block),
                         void *context);

#endif
