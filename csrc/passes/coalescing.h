/* Register coalescing. Some results are born where their predecessor ends, and are the same tensor as a rule:
 * the result of writing one element, of a `load`, or of a loop or a `cond` that passes it on. The two can
 * share a register, and then a loop that fills an array moves nothing. */
#ifndef BW_PASSES_COALESCING_H
#define BW_PASSES_COALESCING_H

#include "passes/liveness.h"

/* Whether the op's attributes index its first input with one integer for each axis. */
bool bw_names_one_element(const bw_node *node);

/* Whether it is an `update` or a `store` of a scalar to one element. */
bool bw_writes_one_element(const bw_node *node);

/* The value whose register `result` can take, or NULL. */
const bw_ssa *bw_predecessor(const bw_liveness *liveness, const bw_ssa *result);

#endif
