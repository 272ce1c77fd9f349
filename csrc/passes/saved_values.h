/* Every run of a function uses the same registers, so a call saves those that it will need afterwards. */
#ifndef BW_PASSES_SAVED_VALUES_H
#define BW_PASSES_SAVED_VALUES_H

#include "ir/graph.h"

/* Lists the values that the callee's region has defined by the time of `call`, and may use after it.
 * `marks` has an item for each value; it starts as NULLs, and serves every call. False if memory runs out. */
bool bw_find_saved_values(const bw_node *call, const bw_node *marks[], bw_arena *arena, bw_ssa_array *saved);

#endif
