/* What the transforms share for copying code that is already built, and for adding to it. */
#ifndef BW_TRANSFORMS_EDITING_H
#define BW_TRANSFORMS_EDITING_H

#include "ops/vjp.h"

/* Whether it is a placeholder or an empty list. Their types may hold symbols, so a copy needs its own. */
bool bw_is_blank(const bw_ssa *value);

/* Whether a size in the type of `value` is a symbol that begins with that very value. */
bool bw_is_own_size(const bw_graph *graph, const bw_ssa *value, int64_t size);

/* Whether a copy of the op, on equal inputs, gives equal results and changes nothing. */
bool bw_op_is_repeatable(const bw_op *op);

/* Adds a node, whose one result has the type given, after `previous`. */
bw_ssa *bw_insert_node(bw_vjp *code, bw_region *region, bw_node *previous, const bw_node_parts *parts);

/* What a node's copy has of its own. The regions are children of the builder's that no op has taken. */
typedef struct bw_copied_parts {
    bw_ssa *const *inputs;
    const bw_type *result_types;
    bw_region *regions[2], *rule;
} bw_copied_parts;

/* Appends the copy. Its types are not inferred, so this serves any op, whatever built it. */
bw_status bw_append_copy(bw_vjp *code, const bw_node *node, const bw_copied_parts *own, bw_ssa *results[]);

#endif
