/* Runs neighbouring turns of a counted loop side by side, in the lanes of vectors.
 *
 * The body is cut in two. Its *head* runs for all lanes at once, with masks where their paths part. Its
 * *tail* is the statements that depend on earlier turns, as a running sum does, and runs lane after lane. The
 * head writes to arrays only after its last check. So if any lane would fail, nothing has happened yet, and
 * the same turns run again one by one. */
#ifndef BW_LOOPS_PASSES_LANES_H
#define BW_LOOPS_PASSES_LANES_H

#include "loops/nest.h"

/* Sets what bw_stmt keeps for the inside of a loop that has lanes. Gives how many there would be, and the
 * cost of a turn with them; or zero. */
int bw_plan_lanes(const bw_loop_nest *nest, const bw_stmt *loop, double *turn_cost);

/* What takes most from the gain of the plan that has just given so many lanes. `is_tail` says whether that is
 * the tail. */
bw_cause bw_find_hindrance(const bw_loop_nest *nest, const bw_stmt *loop, int lanes, bool *is_tail);

static inline bw_variation bw_variation_in(const bw_stmt *loop, const bw_stmt *value) {
    return bw_is_inside(value, loop->blocks[0]) ? value->variation : BW_UNIFORM;
}

/* Whether some lanes may be idle in `block` that are not in `outer`, which encloses it. */
bool bw_is_masked(const bw_block *block, const bw_block *outer);

/* A lane whose turn would never have come may loop for ever, so such an inner loop gives up after a time. */
static inline bool bw_may_give_up(const bw_stmt *inner, const bw_stmt *loop) {
    return inner->counter == NULL || bw_is_masked(inner->blocks[0], loop->blocks[0]);
}

/* Whether a load or a store reaches adjacent elements, in either direction. */
bool bw_is_contiguous(const bw_stmt *loop, const bw_stmt *access);

#endif
