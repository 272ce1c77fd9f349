/* A fixed list that is indexed at run time becomes an engine list where it is read. That takes time in its
 * length, so it must not happen in each turn of a loop. A list only refers to its items, and so it may be
 * made before any store to them. */
#include "ir/structure.h"
#include "passes/passes.h"

/* The outermost loop or recursion around the node that its inputs come from outside of, or NULL. */
static bw_node *outermost_loop(const bw_node *node) {
    int depth = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->region->depth > depth) depth = node->inputs[i]->region->depth;
    }
    bw_node *loop = NULL;
    for (const bw_region *region = node->region; region->depth > depth; region = region->parent) {
        if (region->owner->op != &bw_op_cond) loop = region->owner;
    }
    return loop;
}

void bw_lift_lists(bw_region *region) {
    for (bw_node *node = region->first, *next; node != NULL; node = next) {
        next = node->next;
        for (int i = 0; i < node->region_count; i++)
            bw_lift_lists(node->regions[i]);
        if ((node->op->traits & BW_TRAIT_COLLECTS) == 0 || node->raises != 0) continue;
        bw_node *loop = outermost_loop(node);
        if (loop == NULL) continue;
        bw_node_remove(node);
        bw_node_insert(loop->region, loop->previous, node);
    }
}
