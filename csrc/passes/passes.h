/* Rewrites of a finished graph. None moves an op that has an effect or may raise, or a read past a write. */
#ifndef BW_PASSES_PASSES_H
#define BW_PASSES_PASSES_H

#include "ir/graph.h"

/* Runs the passes below and verifies the outcome. After a failure the graph can only be freed. */
bw_status bw_optimize(bw_graph *graph, bw_error *err);

/* Folds constants and decided branches, merges equal nodes and forwards values that pass through a region
 * unchanged. It finds an unchanging carried value only after the loop's body, and then sets
 * `*worth_repeating`. Some uses may be left to resolve, which bw_remove_dead_code does. */
bw_status bw_simplify(bw_graph *graph, bool *worth_repeating, bw_error *err);

/* Computes with scalars in the place of arrays that have one element. If anything then reads those scalars,
 * it sets `*has_changed`. It leaves dead code, and constants to fold. */
bw_status bw_scalarize(bw_graph *graph, bool *has_changed, bw_error *err);

/* Removes the nodes, `cond` results, carried values and constants that nothing observable depends on. */
bw_status bw_remove_dead_code(bw_graph *graph, bw_error *err);

/* Moves pure nodes that cannot raise out of the loops in which their inputs never change. */
bw_status bw_hoist_invariants(bw_graph *graph, bw_error *err);

/* Moves the making of a list out of all the loops, and the branches in them, that its items are older than.
 */
void bw_lift_lists(bw_region *region);

/* Where each turn of a loop multiplies an item of one array by one matrix, multiplies all the items before
 * the loop instead. It then sets `*has_changed`, and leaves dead code. */
bw_status bw_batch_products(bw_graph *graph, bool *has_changed, bw_error *err);

/* Writes the product of a vector and a large matrix that an element-wise op makes as a sum, which can be
 * fused. */
bw_status bw_sum_thin_products(bw_graph *graph, bw_error *err);

/* Reduces what an element-wise op makes along its last axis first, which can be fused. */
bw_status bw_split_reductions(bw_graph *graph, const bw_region *region, bw_error *err);

/* Computes what a batch of products reads with each matrix in one piece. It then sets `*has_changed`, and
 * leaves dead code. */
bw_status bw_lay_out_batches(bw_graph *graph, bool *has_changed, bw_error *err);

/* Gives a loop over the columns of a large array that array with its columns contiguous. */
bw_status bw_lay_out_columns(bw_graph *graph, bw_error *err);

#endif
