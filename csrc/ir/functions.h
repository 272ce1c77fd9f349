/* Recursion. A `function` runs its one region on its inputs, and gives what that yields. A `call` inside the
 * region, at any depth, runs it again on other inputs. Its attribute says how many functions lie between the
 * two. Like a loop's body, the region may use what its ancestors define. */
#ifndef BW_IR_FUNCTIONS_H
#define BW_IR_FUNCTIONS_H

#include "ir/graph.h"
#include "ir/structure.h"

static inline bool bw_is_call(const bw_node *node) {
    return node->op == &bw_op_call || node->op == &bw_op_call_with_effects;
}

/* Whether the node is a `function` or a `call`. */
static inline bool bw_enters_function(const bw_node *node) {
    return node->op == &bw_op_function || bw_is_call(node);
}

/* The function that such a node enters, or NULL if a call has none. */
bw_node *bw_function_entered_by(const bw_node *node);

/* Visits the calls of the function whose region this is, or will be, until `visit` returns false. */
bool bw_visit_calls(const bw_region *body, bool (*visit)(void *context, bw_node *call), void *context);

bool bw_region_has_calls(const bw_region *region);

#endif
