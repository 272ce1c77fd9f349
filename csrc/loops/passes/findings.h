/* What the loop compiler has made of each loop, for `explain()`. */
#ifndef BW_LOOPS_PASSES_FINDINGS_H
#define BW_LOOPS_PASSES_FINDINGS_H

#include "loops/nest.h"

/* Of a `while`, or of one loop that an op on arrays has become inside a nest. A node may have several. */
typedef struct bw_finding {
    const bw_node *node;
    bw_cause no_nest; /* if it has a reason, the rest is zero */
    int lanes;
    bw_cause no_lanes; /* with lanes, why most of a turn is in the tail */
    bw_cause no_threads;
    bool saves_arrays; /* before its threads start */
    bool is_simple;    /* enough for the C compiler to try vectors */
    bool is_kernel;    /* it is one call of the engine's dot product or reduction */
} bw_finding;

typedef struct bw_loop_observer {
    void (*note)(void *context, const bw_finding *finding);
    void *context;
} bw_loop_observer;

/* Tells of each loop of a scheduled nest, outer ones first, but not of the versions for odd cases. */
void bw_report_nest(const bw_loop_nest *nest, const bw_loop_observer *observer);

#endif
