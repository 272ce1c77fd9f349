/* Which values are made from which, as a flat list that looks through branches, loops and calls. */
#ifndef BW_TRANSFORMS_AUTODIFF_FLOWS_H
#define BW_TRANSFORMS_AUTODIFF_FLOWS_H

#include "transforms/autodiff/sweep.h"

typedef struct bw_flow {
    bw_ssa *from, *to;
    bool has_slope;     /* a derivative passes along it, unlike one from a test or an index */
    bool is_ignored;    /* but that is zero, or a custom rule takes its place */
    bool passes_memory; /* `to` may be the memory of `from`, or a list that holds it */
} bw_flow;

/* In the order of the code, so that one walk follows all but those that lead back to a parameter. */
typedef struct bw_flows {
    bw_flow *items;
    int count;
} bw_flows;

/* Those into the nodes from `first` to `last`, and all that they enclose. None after a failure. */
bw_flows bw_find_flows(bw_sweep *sweep, const bw_node *first, const bw_node *last);

/* Whether the op looks only at the sizes of its input. No flow passes through it. */
bool bw_only_measures(const bw_node *node);

#endif
