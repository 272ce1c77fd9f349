/* The batching rules that are too long to stand beside their descriptors. Each is in the file that is named
 * after its family. */
#ifndef BW_OPS_BATCH_RULES_H
#define BW_OPS_BATCH_RULES_H

#include "ops/batch.h"

/* index_batching.c */
extern const bw_batch_rule bw_batch_index, bw_batch_update, bw_batch_gather, bw_batch_scatter;

/* elementwise_batching.c */
extern const bw_batch_rule bw_batch_fit, bw_batch_mute, bw_batch_python_number;

/* shape_batching.c */
extern const bw_batch_rule bw_batch_reshape, bw_batch_stretch, bw_batch_transpose, bw_batch_windows;

/* linalg_batching.c */
extern const bw_batch_rule bw_batch_matmul, bw_batch_solve, bw_batch_triangular_solve;
extern const bw_batch_rule bw_batch_matrices; /* for an op that takes a stack of matrices, and may fail */

/* list_batching.c */
extern const bw_batch_rule
    bw_batch_list_edit; /* its inputs are a list, integers, and perhaps an item or a list */
extern const bw_batch_rule bw_batch_list_insertion, bw_batch_list_measure, bw_batch_list_split;
extern const bw_batch_rule bw_batch_list_stack;

#endif
