/* Max pooling and its transpose, on the thread pool. */
#ifndef BW_KERNELS_CONVOLUTION_POOLING_H
#define BW_KERNELS_CONVOLUTION_POOLING_H

#include "kernels/convolution/convolution.h"

/* Each pixel of `pooled` has a window of `keys`. Each channel chooses the first greatest key there, or the
 * first NaN, and never the padding. The arrays are C-contiguous images, and `values` has the keys' shape. */
typedef struct bw_pooling {
    bw_dtype dtype;
    char *keys, *values, *pooled;
    int64_t images, channels, sizes[2], pooled_sizes[2];
    int64_t window[2], strides[2], padding[2];
} bw_pooling;

/* Sets `pooled` to the chosen values, or to zero for a window that is all padding. */
void bw_max_pool(const bw_pooling *problem);

/* Sets each of the values to the sum of the elements of `pooled` that choose it. */
void bw_max_unpool(const bw_pooling *problem);

#endif
