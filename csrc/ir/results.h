/* Widens a `cond` or a `while` that is already built. */
#ifndef BW_IR_RESULTS_H
#define BW_IR_RESULTS_H

#include "ir/graph.h"

/* Adds a result, and makes room for one more input. The caller adds what the regions yield for it. */
bw_status bw_node_add_result(bw_graph *graph, bw_node *node, const bw_type *type, bw_ssa **out,
                             bw_error *err);

/* Makes a loop carry one more value, which its body yields unchanged for now. Gives its name in the body. */
bw_status bw_loop_add_carried(bw_graph *graph, bw_node *loop, bw_ssa *initial, bw_ssa **out, bw_error *err);

#endif
