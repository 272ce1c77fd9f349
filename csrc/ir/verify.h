/* Checks what lowering relies on, so that a fault in the builder's caller or in a pass is an error, not a
 * crash. */
#ifndef BW_IR_VERIFY_H
#define BW_IR_VERIFY_H

#include "ir/graph.h"

/* Each use must follow its definition, and regions must agree with their ops in dtypes and ranks. */
bw_status bw_graph_verify(const bw_graph *graph, bw_error *err);

#endif
