/* Ordering for every dtype, by way of unsigned keys that compare as NumPy sorts: NaN last, and -0.0 as 0.0.
 */
#ifndef BW_KERNELS_SORT_SORT_H
#define BW_KERNELS_SORT_SORT_H

#include "core/dtype.h"

/* A stable sort of at least one element, NaN last, which an interrupt stops. `out` may be `in`. `scratch` is
 * aligned, and has room for the elements up to a multiple of BW_ALIGNMENT bytes. */
typedef void (*bw_float_sort)(void *out, const void *in, int64_t length, void *scratch);

/* The one for the ISA in use, or NULL if the dtype is not a float. */
bw_float_sort bw_float_sort_of(bw_dtype dtype);

/* Evenly spaced elements. */
typedef struct bw_sequence {
    bw_dtype dtype;
    const char *data;
    int64_t step; /* in bytes */
    int64_t length;
} bw_sequence;

typedef struct bw_sort_entry {
    uint64_t key;
    int64_t position;
} bw_sort_entry;

/* Leaves the positions of the `wanted` smallest or largest elements at the front of `entries`, in that order,
 * with ties by position. `entries` has room for twice bw_sort_capacity, and `wanted` is 1 to `row.length`.
 * Complex elements must all be wanted, smallest first. False if it was interrupted. */
bool bw_sort_positions(bw_sequence row, int64_t wanted, bool descending, bw_sort_entry *entries);
int64_t bw_sort_capacity(int64_t length, int64_t wanted);

/* For each of `values`, how many of `sorted` are smaller, or also equal if `right`. */
void bw_search_sorted(bw_sequence sorted, bw_sequence values, bool right, int64_t *counts);

#endif
