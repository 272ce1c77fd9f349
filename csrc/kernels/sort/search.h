/* Searching one sorted table for many values. */
#ifndef BW_KERNELS_SORT_SEARCH_H
#define BW_KERNELS_SORT_SEARCH_H

#include "core/buffer.h"
#include "kernels/sort/sort.h"

/* A table of floats may get a guide: its range is cut into equal cells, and a value is compared only with the
 * few knots in its own. */
typedef struct bw_search {
    bw_sequence sorted;
    bw_buffer *guide; /* or NULL. It holds the two arrays. */
    const double *knots;
    const int32_t *before; /* for each cell, how many knots lie in earlier ones */
    double low, scale, last_cell;
    int64_t first_leap; /* of a bisection that covers the fullest cell */
} bw_search;

/* For about `count` values. Only memory can run out. */
bw_status bw_search_start(bw_search *search, bw_sequence sorted, int64_t count, bw_error *err);
void bw_search_end(bw_search *search);

/* Gives what bw_search_sorted does. Several threads may call it at once. */
void bw_search_run(const bw_search *search, bw_sequence values, bool right, int64_t *counts);

#endif
