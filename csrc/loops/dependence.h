/* Finds out whether different turns of a loop may touch the same element. */
#ifndef BW_LOOPS_DEPENDENCE_H
#define BW_LOOPS_DEPENDENCE_H

#include "loops/nest.h"

/* Sets `is_serial` in the memory that a counted loop touches: true if one turn may write an element of it
 * that another reads or writes. Gives whether there is any such memory. */
bool bw_mark_dependences(const bw_loop_nest *nest, const bw_stmt *loop);

/* Whether a statement sets a variable from outside the loop, or reads one. */
bool bw_is_carried_by(const bw_stmt *stmt, const bw_stmt *loop);

/* Why the turns must run in their order, their failures aside. It has no reason if they need not. */
bw_cause bw_find_order(const bw_loop_nest *nest, const bw_stmt *loop);

static inline bool bw_is_parallel(const bw_loop_nest *nest, const bw_stmt *loop) {
    return bw_find_order(nest, loop).reason == BW_REASON_none;
}

#endif
