/* What is known of the integers in a nest: constant bounds, and inequalities between affine forms. */
#ifndef BW_LOOPS_RANGES_H
#define BW_LOOPS_RANGES_H

#include "loops/nest.h"

enum { BW_AFFINE_TERMS = 8 }; /* at most */

typedef __int128 bw_wide;

typedef struct bw_summand {
    bw_stmt *atom;
    int64_t factor;
} bw_summand;

/* A sum in true integers, which do not wrap. One that has outgrown its room `is_lost`, and proves nothing. */
typedef struct bw_affine {
    bw_wide constant;
    bw_summand terms[BW_AFFINE_TERMS];
    int count;
    bool is_lost;
} bw_affine;

/* A list of forms that are not negative at some point of the nest. */
typedef struct bw_fact {
    bw_affine form;
    const struct bw_fact *next;
} bw_fact;

/* Sets `low` and `high` from the arguments' own, and `is_exact` where they show it. */
void bw_set_range(bw_stmt *stmt);

/* The form that an int64 equals. */
bw_affine bw_affine_of(bw_stmt *value);

/* A form that it equals modulo 2^64, and so exactly wherever that form lies within int64. */
bw_affine bw_modular_affine_of(bw_stmt *value);

/* a + factor * b, and a + amount. */
bw_affine bw_affine_sum(bw_affine a, int64_t factor, const bw_affine *b);
bw_affine bw_affine_shifted(bw_affine a, bw_wide amount);

static inline bw_affine bw_affine_difference(bw_affine a, bw_affine b) {
    return bw_affine_sum(a, -1, &b);
}

int64_t bw_factor_of(const bw_affine *form, const bw_stmt *atom);

/* These are false wherever no proof was found. */
bool bw_proves_nonnegative(const bw_fact *facts, const bw_affine *form);
bool bw_proves_gap(const bw_fact *facts, bw_stmt *lesser, bw_stmt *greater, int64_t least_gap);

/* The least or the greatest that a form becomes within `body`, in terms of what is defined outside it and of
 * the counter `kept`, which may be NULL. A `tight` bound is reached, if the loops run at all. */
typedef struct bw_bounding {
    const bw_block *body;
    const bw_stmt *kept;
    bool is_tight;
} bw_bounding;

bw_affine bw_least(bw_affine form, bw_bounding how);
bw_affine bw_greatest(bw_affine form, bw_bounding how);

/* The most turns that a loop can take. */
int64_t bw_most_turns(const bw_stmt *loop);

#endif
