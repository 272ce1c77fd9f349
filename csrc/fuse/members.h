/* Nodes that stand for several others. The members keep their inputs and their values, so the graph still
 * reads as the user's ops, and they can always run one by one. Each member has one result. */
#ifndef BW_FUSE_MEMBERS_H
#define BW_FUSE_MEMBERS_H

#include "ir/graph.h"

enum { BW_MAX_MEMBERS = 64, BW_MAX_MEMBER_INPUTS = 64 };

/* Moves nodes of one region, given in their order there, into a new node in the place of the last. Its inputs
 * are what they use from outside, once each. Its results are those of theirs that are used elsewhere, which
 * `use_counts` tells, by id, and is kept true. */
bw_status bw_enclose(bw_graph *graph, const bw_op *op, bw_node *const members[], int count, int use_counts[],
                     bw_node **out, bw_error *err);

/* Whether an op that only reads tensors may be put off until after this node, errors aside. */
bool bw_may_sink_past(const bw_node *node);

/* Whether it could be told that an op had failed after this node, and not before it. */
static inline bool bw_orders_errors(const bw_node *node) {
    return node->raises != 0 || bw_op_has_effect(node->op);
}

/* Where a value is in an array, or -1. */
static inline int bw_position_in(bw_ssa *const values[], int count, const bw_ssa *value) {
    for (int i = 0; i < count; i++) {
        if (values[i] == value) return i;
    }
    return -1;
}

/* Prepares the call of one member out of the call of its whole `node`, with `in` as room for the inputs.
 * Those that other members compute are left NULL. */
bw_call bw_member_call(const bw_call *call, const bw_node *node, const bw_node *member, bw_value *in[],
                       bw_value *const out[]);

/* Runs a member's call, and names its site if it fails. */
bw_status bw_run_member(const bw_node *member, const bw_call *call);

/* Does what `call` asks of `node` as if it had never been enclosed. */
bw_status bw_run_members(const bw_call *call, const bw_node *node);

#endif
