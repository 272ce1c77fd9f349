/* Follows a property of values forward, through ops, branches, loops and calls. */
#ifndef BW_PASSES_PROPAGATION_H
#define BW_PASSES_PROPAGATION_H

#include "ir/graph.h"

/* Whether a result or a parameter of `node` has the property if a value that it comes from has. */
typedef bool (*bw_inherits)(const bw_node *node, const bw_ssa *value);

/* `marks` is by id, and starts true for the values where the property begins. */
void bw_propagate_marks(const bw_graph *graph, bw_inherits inherits, bool marks[]);

#endif
