/* Which values a store or the host could change. See "Shared memory" in docs/internals/ops.md. */
#ifndef BW_PASSES_SHARING_H
#define BW_PASSES_SHARING_H

#include "ir/graph.h"

/* Marks each value that may be or hold shared memory. `is_shared` is by id, and starts false. */
void bw_find_shared_values(const bw_graph *graph, bool is_shared[]);

/* Likewise, each array that may be anything else. One without this mark is shared memory on every run. */
void bw_find_unshared_values(const bw_graph *graph, bool is_unshared[]);

#endif
