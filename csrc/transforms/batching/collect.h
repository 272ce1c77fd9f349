/* Makes a loop over items hand out what a value of its body is in each pass. */
#ifndef BW_TRANSFORMS_BATCHING_COLLECT_H
#define BW_TRANSFORMS_BATCHING_COLLECT_H

#include "ops/vjp.h"

/* A `while` of the current region, whose carried value `counter` runs from zero to `count`. */
typedef struct bw_item_loop {
    bw_node *node;
    bw_ssa *counter, *count;
} bw_item_loop;

/* Whether the sizes of `value` are known outside its loop. */
bool bw_can_collect_rows(const bw_graph *graph, const bw_ssa *value);

/* These give a new result of the loop: an array with a row for each pass, and a list. */
bw_ssa *bw_collect_rows(bw_vjp *code, const bw_item_loop *loop, bw_ssa *value);
bw_ssa *bw_collect_list(bw_vjp *code, const bw_item_loop *loop, bw_ssa *value);

/* The size in a type that an integer stands for. */
int64_t bw_static_size(bw_vjp *code, bw_ssa *integer);

#endif
