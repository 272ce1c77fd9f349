/* What is done to a nest once it is built, in this order. None changes a bit of any result, nor which error
 * is raised after which writes. */
#ifndef BW_LOOPS_PASSES_PASSES_H
#define BW_LOOPS_PASSES_PASSES_H

#include "loops/builder.h"

void bw_remove_dead_statements(bw_loop_nest *nest);

/* Interchanges and tiles pairs of loops, so that the inner one walks along memory. */
void bw_reorder_loops(bw_nest_builder *b);

/* Sets each loop's `turn_cost`. */
void bw_estimate_costs(bw_loop_nest *nest);

/* Chooses the loops that get lanes, and those that get threads. */
void bw_schedule_loops(bw_loop_nest *nest);

/* Where a turn loads what the one before has stored, hands that on in a variable. */
void bw_forward_stores(bw_nest_builder *b);

#endif
