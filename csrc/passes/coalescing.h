/* Register coalescing. Some results are born where their predecessor ends, and are the same tensor as a rule:
 * the result of writing one element, of editing a list or a pool, or of a loop, a `cond` or a call that
 * passes it on. The two can share a register, and then a loop that fills an array moves nothing. */
#ifndef BW_PASSES_COALESCING_H
#define BW_PASSES_COALESCING_H

#include "passes/liveness.h"

/* Whether the op's attributes index its first input with one integer for each axis. */
bool bw_names_one_element(const bw_node *node);

/* Whether it is an `update` or a `store` of a scalar to one element. */
bool bw_writes_one_element(const bw_node *node);

/* Whether the op makes a small change to the list or the pool that is its first input, and gives it back as
 * its first result. */
bool bw_edits_container(const bw_node *node);

/* A function's result *continues* a parameter if that is the predecessor of its predecessor, and so on, and
 * every call is passed such a successor in its place. This sets each function's `continued` to the positions
 * of those parameters, or -1. False if memory runs out. */
bool bw_find_continued_parameters(const bw_graph *graph, bw_liveness *liveness);

/* The value whose register `result` can take, or NULL. */
const bw_ssa *bw_predecessor(const bw_liveness *liveness, const bw_ssa *result);

#endif
