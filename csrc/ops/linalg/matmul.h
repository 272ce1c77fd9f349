/* What the VM needs to know of `matmul`. */
#ifndef BW_OPS_LINALG_MATMUL_H
#define BW_OPS_LINALG_MATMUL_H

#include "ir/graph.h"

/* If the node multiplies a matrix of floats by a vector, the position of that matrix, else -1. While the
 * matrix stays the same, the node's calls may share a `memo`, which starts as NULL; see
 * kernels/linalg/invariant.h. */
int bw_matmul_matrix_input(const bw_node *node);

#endif
