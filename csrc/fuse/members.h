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

/* The tensor that the call of a whole `node` got for a value that its members use from outside. */
static inline const bw_tensor *bw_outer_input(const bw_call *call, const bw_node *node, const bw_ssa *value) {
    return bw_in(call, bw_position_in(node->inputs, node->input_count, value));
}

/* Prepares the call of one member out of the call of its whole `node`, with `in` as room for the inputs.
 * Those that other members compute are left NULL. */
bw_call bw_member_call(const bw_call *call, const bw_node *node, const bw_node *member, bw_value *in[],
                       bw_value *const out[]);

/* Runs a member's call, and names its site if it fails. */
bw_status bw_run_member(const bw_node *member, const bw_call *call);

/* Where each member's result goes, by its position. */
typedef struct bw_member_values {
    const bw_node *node;
    int count;
    bw_ssa *names[BW_MAX_MEMBERS];
    bw_value *of[BW_MAX_MEMBERS];
    bw_value temporaries[BW_MAX_MEMBERS];
} bw_member_values;

/* Given a call, the node's results go to its outputs. All others are temporaries, which the second releases.
 */
void bw_start_member_values(bw_member_values *values, const bw_node *node, const bw_call *call);
void bw_release_member_values(bw_member_values *values);

/* Runs the members that have a bit in `chosen`. What they use of the others must be in `values` already. */
bw_status bw_run_chosen_members(const bw_call *call, bw_member_values *values, uint64_t chosen);

/* Does what `call` asks of `node` as if it had never been enclosed. */
bw_status bw_run_members(const bw_call *call, const bw_node *node);

#endif
