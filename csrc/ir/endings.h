/* Regions that never end well. Their code runs once at most, so it need not be quick. */
#ifndef BW_IR_ENDINGS_H
#define BW_IR_ENDINGS_H

#include "ir/graph.h"
#include "ir/structure.h"

static inline bool bw_always_raises(const bw_region *region) {
    for (const bw_node *node = region->last; node != NULL; node = node->previous)
        if (node->op == &bw_op_raise) return true;
    return false;
}

/* Whether the region is, or lies in, a side of a `cond` that ends with a `raise`. */
static inline bool bw_leads_to_raise(const bw_region *region) {
    for (; region->owner != NULL; region = region->parent)
        if (region->owner->op == &bw_op_cond && region->last != NULL && region->last->op == &bw_op_raise)
            return true;
    return false;
}

#endif
