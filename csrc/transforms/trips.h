/* What can be known of a loop's trips without running it. */
#ifndef BW_TRANSFORMS_TRIPS_H
#define BW_TRANSFORMS_TRIPS_H

#include "ir/graph.h"

/* A loop is *counted* if it ends when, and only when, an integer that rises by one reaches a bound. */
typedef struct bw_counting {
    bw_ssa *counter, *start, *bound; /* all NULL if it is not; the last two come from outside */
    int64_t trips;                   /* or -1 if that is not a constant */
} bw_counting;

bw_counting bw_counting_of(const bw_node *loop);

/* If each trip adds one integer from outside to this carried one, or subtracts it, the node that does so. */
const bw_node *bw_step_of(const bw_ssa *carried);
bool bw_steps_down(const bw_node *step);

#endif
