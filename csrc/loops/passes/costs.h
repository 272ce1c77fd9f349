/* Rough times, in cycles. They decide only how a nest runs, never what it gives. */
#ifndef BW_LOOPS_PASSES_COSTS_H
#define BW_LOOPS_PASSES_COSTS_H

#include "loops/nest.h"

/* Of a statement on scalars, without those within it. */
double bw_own_cost(const bw_stmt *stmt);

/* How often a block runs for each time that the statement that owns it does. */
double bw_likely_runs(const bw_block *block);

/* Of one run of a block, with its loops, by their schedule so far. */
double bw_block_cost(const bw_block *block);

/* Whether a scalar op has a vector instruction, or a short run of them. */
bool bw_has_vector_form(const bw_stmt *stmt);

#endif
