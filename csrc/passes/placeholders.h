/* A placeholder is empty where its type has a run-time size. Ops trust types, so only the `raise` that guards
 * each use of an absent value keeps them from reading past its end. */
#ifndef BW_PASSES_PLACEHOLDERS_H
#define BW_PASSES_PLACEHOLDERS_H

#include "ir/graph.h"

/* Marks each value whose sizes may belie its type for that reason. `is_unsized` is by id, and starts false.
 */
void bw_find_unsized_values(const bw_graph *graph, bool is_unsized[]);

#endif
