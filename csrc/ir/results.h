/* Widens a control op that is already built. */
#ifndef BW_IR_RESULTS_H
#define BW_IR_RESULTS_H

#include "ir/graph.h"

/* Adds a result, and makes room for one more input. The caller adds what the regions yield for it. */
bw_status bw_node_add_result(bw_graph *graph, bw_node *node, const bw_type *type, bw_ssa **out,
                             bw_error *err);

/* Makes a loop carry one more value, which its body yields unchanged for now. Gives its name in the body. */
bw_status bw_loop_add_carried(bw_graph *graph, bw_node *loop, bw_ssa *initial, bw_ssa **out, bw_error *err);

/* Likewise, for a value whose sizes may change. */
bw_status bw_loop_add_carried_as(bw_graph *graph, bw_node *loop, bw_ssa *initial, const bw_type *type,
                                 bw_ssa **out, bw_error *err);

/* For a `function` and its calls, and for its region. */
bw_status bw_node_add_input(bw_graph *graph, bw_node *node, bw_ssa *input, bw_error *err);
bw_status bw_region_add_parameter(bw_graph *graph, bw_region *region, const bw_type *type, bw_ssa **out,
                                  bw_error *err);

#endif
