#ifndef BW_PASSES_LENGTHS_H
#define BW_PASSES_LENGTHS_H

#include "ir/graph.h"

/* For a node whose result is used once: if that is a length, and the next node compares it with a value,
 * gives that value. Else NULL. */
const bw_ssa *bw_limit_of_length(const bw_node *node);

#endif
