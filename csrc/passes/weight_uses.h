/* Finds the parameters that a graph can read in packed form. See kernels/linalg/weights.h. */
#ifndef BW_PASSES_WEIGHT_USES_H
#define BW_PASSES_WEIGHT_USES_H

#include "ir/graph.h"
#include "kernels/linalg/weights.h"

/* Adds to `uses`, which has an item for each of the graph's parameters. */
void bw_find_weight_uses(const bw_graph *graph, bw_weight_use uses[]);

#endif
