/* A *tally* is a carried int64 that a loop only adds to, and never looks at. Its turns may add in any order.
 */
#ifndef BW_LOOPS_LOWERING_TALLIES_H
#define BW_LOOPS_LOWERING_TALLIES_H

#include "loops/lowering/uses.h"

enum { BW_MOST_TALLY_STATES = 64 };

typedef struct bw_tally {
    const bw_ssa *states[BW_MOST_TALLY_STATES]; /* the values that it takes within a turn */
    int count;
    /* Whether it is Python's integer. Its steps are then so small that no run lives to see it overflow,
     * unless it starts near the limit. */
    bool is_checked;
} bw_tally;

bool bw_find_tally(const bw_uses *uses, const bw_node *loop, int position, bw_tally *tally);

#endif
