/* Small steps that several passes take. */
#ifndef BW_PASSES_REWRITING_H
#define BW_PASSES_REWRITING_H

#include "ir/graph.h"

/* Adds a node of one result just before `next`, and gives it that node's site. */
bw_status bw_add_before(bw_graph *graph, bw_node *next, const bw_node_parts *parts, bw_ssa **out,
                        bw_error *err);

/* How often each value is used, by id, for bw_free. NULL if memory runs out. */
int *bw_count_uses(const bw_graph *graph);

/* `otherwise` unless the value is a constant int64. */
int64_t bw_integer_of(const bw_ssa *value, int64_t otherwise);

/* If the loop does nothing but count from zero to decide when it ends, the end, else NULL. */
const bw_ssa *bw_trip_count(const bw_node *loop);

/* The value that such a loop counts with. */
const bw_ssa *bw_counter_of(const bw_node *loop);

static inline bool bw_is_elementwise(const bw_node *node) {
    return node != NULL && (node->op->traits & BW_TRAIT_ELEMENTWISE) != 0;
}

/* Whether it is an element-wise op that cannot raise, and takes a vector instruction or a few. */
bool bw_is_plain_map(const bw_node *node);

/* Whether a new array may stand for the result of an `update` or a `scatter`. For one that goes through
 * `x.T`, that would leave `x` in the other order. */
bool bw_writes_in_c_order(const bw_node *write);

#endif
