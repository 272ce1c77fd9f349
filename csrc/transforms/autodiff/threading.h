/* Adds variables to code that is already built. A *thread* walks through some nodes with the builder at its
 * side, and passes its values through each `cond`, `while`, `function` and `call` that may change them. */
#ifndef BW_TRANSFORMS_AUTODIFF_THREADING_H
#define BW_TRANSFORMS_AUTODIFF_THREADING_H

#include "transforms/autodiff/sweep.h"

enum { BW_MOST_THREADED = 2 };

/* Each hook may be NULL. It may emit ops, and set `values`. While those are NULL, nothing is passed on. */
typedef struct bw_thread bw_thread;
struct bw_thread {
    bw_sweep *sweep;
    int count;
    bw_ssa *values[BW_MOST_THREADED];
    bw_type types[BW_MOST_THREADED]; /* that they keep; their symbols must stay visible */
    bool (*changes)(const bw_thread *thread, const bw_node *node);
    void (*before)(bw_thread *thread, bw_node *node);
    void (*after)(bw_thread *thread, bw_node *node);
    void (*enter)(bw_thread *thread, bw_region *region, const bw_node *first);
    void (*leave)(bw_thread *thread, bw_region *region);
    const struct bw_threaded_function *functions; /* those around this point that pass the values on */
};

/* Walks from `first` to `last`, which are nodes of an open region. */
void bw_run_thread(bw_thread *thread, bw_node *first, const bw_node *last);

/* Walks through a loop's body, without passing the values into or out of the loop itself. */
void bw_thread_body(bw_thread *thread, bw_region *body);

/* Joins the nodes whose results have this `chain` in their facts, in the order in which they run: the first
 * input of each becomes the result of the one before, or `start`. Returns the result of the last. */
bw_ssa *bw_join_chain(bw_sweep *sweep, const void *chain, bw_ssa *start, bw_node *first, const bw_node *last);

/* Makes a loop carry one more value, unchanged for now. Returns its name in the body. */
bw_ssa *bw_add_carried(bw_sweep *sweep, bw_region *body, const bw_type *type, bw_ssa *initial);

/* Adds a result to the `cond` of `side`, which gives `own`, while the other side gives `other`. */
bw_ssa *bw_add_choice(bw_sweep *sweep, const bw_region *side, const bw_type *type, bw_ssa *own,
                      bw_ssa *other);

/* The first takes the builder out to a region around its own, and returns where it was, for the second. */
bw_region *bw_step_out(bw_sweep *sweep, bw_region *outer);
void bw_step_back(bw_sweep *sweep, bw_region *inner);

/* Says of the nodes that were emitted here since a bw_builder_mark that they cannot fail. */
void bw_mark_as_safe(bw_sweep *sweep, int64_t mark);

#endif
