/* Value numbering: finds a visible node that computes what a new one would. */
#ifndef BW_IR_NUMBERING_H
#define BW_IR_NUMBERING_H

#include "ir/graph.h"

/* Zeroed, it is empty. */
typedef struct bw_numbering {
    struct bw_numbering_slot *slots;
    size_t capacity;
    size_t count;
} bw_numbering;

void bw_numbering_free(bw_numbering *numbering);

/* Compares the op, the inputs and the attributes. NULL if no such node is visible. */
bw_node *bw_numbering_find(const bw_numbering *numbering, const bw_node_parts *parts);

/* Takes the place of an equal node, so that closed regions do not slow the search. */
bw_status bw_numbering_add(bw_numbering *numbering, bw_node *node, bw_error *err);

/* Like bw_graph_constant, but equal scalars are one value. */
bw_status bw_numbering_constant(bw_numbering *numbering, bw_graph *graph, bw_tensor *tensor, bw_ssa **out,
                                bw_error *err);

bw_status bw_numbering_scalar(bw_numbering *numbering, bw_graph *graph, bw_dtype dtype, bw_scalar scalar,
                              bw_ssa **out, bw_error *err);

#endif
