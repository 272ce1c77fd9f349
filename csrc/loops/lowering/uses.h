/* Where the arrays of a `while` are used, and where they come from. */
#ifndef BW_LOOPS_LOWERING_USES_H
#define BW_LOOPS_LOWERING_USES_H

#include "loops/builder.h"

/* A point of the loop. Points are numbered in the order of the text; the members of a fused node count as
 * nodes of its region. */
typedef struct bw_point {
    int position;
    int barriers;                 /* how many writes, branches and loops start or end before it */
    const struct bw_scope *scope; /* NULL outside the loop */
} bw_point;

/* What is known of one value, or of one node. */
typedef struct bw_entry {
    const void *key;
    bw_point point; /* where it is defined */
    struct bw_use *uses;
    struct bw_array *array; /* what the lowering has made of it */
    struct bw_entry *next_array;
    bool has_stores;   /* of a node */
    bool is_unchecked; /* a state of a tally that is known not to overflow */
} bw_entry;

typedef struct bw_uses {
    bw_entry *table;
    size_t mask;
    bw_entry *arrays; /* a list of the values that are no scalars */
} bw_uses;

/* Gives up on a loop that is too long or too deep, or that holds a list. */
void bw_find_uses(bw_nest_builder *b, const bw_node *loop, bw_uses *uses);

/* Of the loop, of a node in it, or of a value that either of those defines or uses. */
bw_entry *bw_entry_of(const bw_uses *uses, const void *key);

/* Whether some path from just after `point` leads to a use of the value as it is there. */
bool bw_is_used_after(const bw_entry *value, bw_point point);

int bw_use_count(const bw_entry *value);

/* Whether one node alone reads its elements, with no barrier before that. */
bool bw_is_used_at_once(const bw_entry *value);

/* The node that computes a value: a member rather than its fused node. NULL for a loop's parameter. */
const bw_node *bw_producer(const bw_ssa *value);

/* Whether a loop's next value at this position is the carried one but for writes, and whether any of those
 * is an `update`. */
bool bw_is_carried_in_place(const bw_node *loop, int position, bool *is_updated);

/* Whether the VM may hold a value as a view that is not C-contiguous, shared memory aside. */
bool bw_may_be_strided(const bw_ssa *value);

#endif
