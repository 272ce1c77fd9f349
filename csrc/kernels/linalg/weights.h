/* Packed weights that cost no memory: the packed form takes the place of the plain one.
 *
 * While a weight is packed, the packed form is its buffer's cache and the buffer's own pages hold nothing.
 * So everything that is about to read or write the buffer must first say how, to bw_weight_prepare. */
#ifndef BW_KERNELS_LINALG_WEIGHTS_H
#define BW_KERNELS_LINALG_WEIGHTS_H

#include "core/tensor.h"

/* How a matrix is used. Uses combine with |. */
typedef enum bw_weight_use {
    BW_WEIGHT_UNUSED = 0,
    BW_WEIGHT_RIGHT = 1,            /* only as in x @ w, and then w.T[ids] */
    BW_WEIGHT_RIGHT_TRANSPOSED = 2, /* only as in x @ w.T, and then w[ids] */
    BW_WEIGHT_ANY = 3,
} bw_weight_use;

/* Starts zeroed. */
typedef struct bw_weight {
    bw_weight_use use; /* the latest */
    bool is_packed;
    int repeats;   /* of that use, with none other between */
    int reversals; /* how often packing had to be undone */
} bw_weight;

/* Makes a C-contiguous tensor ready for one use: packs it if the use keeps recurring, and restores it if the
 * use is another. `is_private` promises that the memory is writable, and that only the buffer leads to it.
 *
 * Calls for one weight must not overlap one another, nor the taking of a reference to its buffer. Runs that
 * already hold a reference may go on. It cannot fail: without the memory to pack, the weight stays plain. */
void bw_weight_prepare(bw_weight *weight, const bw_tensor *tensor, bw_weight_use use, bool is_private);

#endif
