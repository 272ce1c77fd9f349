/* Ordering for every dtype, by way of unsigned keys that compare as NumPy sorts: NaN last, and -0.0 as 0.0.
 */
#ifndef BW_KERNELS_SORT_SORT_H
#define BW_KERNELS_SORT_SORT_H

#include "core/alloc.h"
#include "core/dtype.h"

/* The places in a sorted row that are wanted. A negative one counts from the end. */
enum { BW_MOST_RANKS = 64 };
typedef struct bw_ranks {
    int count;
    int64_t items[BW_MOST_RANKS];
} bw_ranks;

/* A stable sort of at least one element, NaN last, which an interrupt stops. `out` may be `in`. `scratch` is
 * aligned, and has bw_sort_scratch_bytes. Unless `wanted` is NULL, it may leave the elements between two of
 * those ranks out of order. */
typedef void (*bw_float_sort)(void *out, const void *in, int64_t length, void *scratch,
                              const bw_ranks *wanted);

enum { BW_SHARED_SORT = 1 << 15, BW_SHARED_SORT_SLACK = 4096 }; /* elements, and bytes */

static inline int64_t bw_sort_scratch_bytes(int64_t length, int64_t size) {
    const int64_t bytes = (length * size / BW_ALIGNMENT + 1) * BW_ALIGNMENT;
    return length < BW_SHARED_SORT ? bytes : bytes + BW_SHARED_SORT_SLACK;
}

/* The one for the ISA in use, or NULL if the dtype is not a float. */
bw_float_sort bw_float_sort_of(bw_dtype dtype);

/* Evenly spaced elements. */
typedef struct bw_sequence {
    bw_dtype dtype;
    const char *data;
    int64_t step; /* in bytes */
    int64_t length;
} bw_sequence;

static inline bw_sequence bw_subsequence(bw_sequence whole, int64_t first, int64_t length) {
    return (bw_sequence){whole.dtype, whole.data + first * whole.step, whole.step, length};
}

/* Of float32 or float64. */
static inline __attribute__((always_inline)) double bw_real_at(bw_sequence row, int64_t position) {
    const void *element = row.data + position * row.step;
    return row.dtype == BW_FLOAT32 ? *(const float *)element : *(const double *)element;
}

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
