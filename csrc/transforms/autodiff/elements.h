/* Single elements of views, and values that stand for others in the eyes of the sweep. */
#ifndef BW_TRANSFORMS_AUTODIFF_ELEMENTS_H
#define BW_TRANSFORMS_AUTODIFF_ELEMENTS_H

#include "ops/index_items.h"
#include "transforms/autodiff/sweep.h"

/* An integer for each of an array's first axes. */
typedef struct bw_element {
    int rank;
    bw_ssa *indices[BW_MAX_RANK];
} bw_element;

/* These three take an op with the items of an index. */
static inline bool bw_has_only_integers(const bw_node *node) {
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i] != BW_ITEM_INTEGER) return false;
    return true;
}

static inline bool bw_selects_element(const bw_node *node) {
    return node->attr_count > 0 && node->attr_count == node->inputs[0]->type->rank &&
           bw_has_only_integers(node);
}

bw_element bw_element_named_by(const bw_node *node);

/* For such a view, the second finds one of its elements in the view's input. */
bool bw_is_plain_view(const bw_node *node);
bw_element bw_element_in_base(bw_vjp *vjp, const bw_node *view, const bw_element *element);

/* `array[element]`, or if `written` is not NULL, the array after `array[element] = written`. */
bw_ssa *bw_emit_at(bw_vjp *vjp, bw_ssa *array, bw_ssa *written, const bw_element *element);

/* Emits a node like this one, which has one result and is about to be turned into another. */
bw_ssa *bw_repeat_node(bw_sweep *sweep, const bw_node *node);

/* A *recall* gives what was `read`, but to the sweep it is another name for `mirrored`, which is equal. The
 * second makes one of a node that has two inputs or more. */
bw_ssa *bw_recall(bw_sweep *sweep, bw_ssa *read, bw_ssa *mirrored);
void bw_turn_into_recall(bw_node *node, bw_ssa *read, bw_ssa *mirrored);

/* Does that for active elements that a loop reads through views. Says whether there were any. */
bool bw_read_elements_directly(bw_sweep *sweep);

#endif
