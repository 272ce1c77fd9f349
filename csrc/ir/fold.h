/* Constant folding, by running the op. The builder and the passes share it. */
#ifndef BW_IR_FOLD_H
#define BW_IR_FOLD_H

#include "ir/numbering.h"

#define BW_MAX_FOLDED_ELEMENTS 4096

/* Whether equal inputs always give results that can stand in for each other. */
static inline bool bw_op_is_pure(const bw_op *op) {
    return !bw_op_has_effect(op) && (op->traits & BW_TRAIT_DISTINCT) == 0;
}

/* Whether the op is pure, its inputs are constants and its results are known to be small. */
bool bw_can_fold(const bw_node_parts *parts);

/* Gives a constant for each result, or the op's own failure. */
bw_status bw_fold(bw_graph *graph, bw_numbering *numbering, const bw_node_parts *parts, bw_ssa *results[],
                  bw_error *err);

#endif
