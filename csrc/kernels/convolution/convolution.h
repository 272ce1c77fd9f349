/* Convolution of images whose channels come last, and its two transposes, on the thread pool.
 *
 * The order in which an element's terms are added depends on shapes and strides alone, never on the number of
 * threads. */
#ifndef BW_KERNELS_CONVOLUTION_CONVOLUTION_H
#define BW_KERNELS_CONVOLUTION_CONVOLUTION_H

#include "core/tensor.h"
#include "kernels/linalg/gemm.h"

/* The axes of images, and of a kernel. */
enum { BW_IMAGES, BW_HEIGHT, BW_WIDTH, BW_CHANNELS };
enum { BW_KERNEL_HEIGHT, BW_KERNEL_WIDTH, BW_GROUP_CHANNELS, BW_GROUPS, BW_GROUP_FILTERS };

/* Work on each block of the result, by the thread that has just computed it. A block's rows are pixels, in C
 * order, and its columns are channels. It may be computed and handed over again. */
typedef struct bw_epilogue {
    void (*run)(void *context, bw_gemm_block block);
    void *context;
} bw_epilogue;

/* y[n, r, c, (g, f)] sums x[n, r * stride + i * dilation - padding, likewise, (g, k)] * kernel[i, j, k, g,
 * f], with zeros outside `x`.
 *
 * The tensors are borrowed, have one float dtype, and are not empty. The one that is written is C-contiguous,
 * and the others may have any strides. No position, padding included, is beyond BW_FARTHEST_POSITION. */
typedef struct bw_convolution {
    bw_tensor x, kernel, y;
    int64_t strides[2], dilations[2], padding[2];
    const bw_epilogue *epilogue; /* or NULL; for bw_convolve alone */
} bw_convolution;

#define BW_FARTHEST_POSITION ((int64_t)1 << 60)

bw_status bw_convolve(const bw_convolution *problem, bw_error *err); /* writes `y` */

/* These take `y` as an adjoint, and write that of `x`, or of the kernel. */
bw_status bw_convolve_transposed(const bw_convolution *problem, bw_error *err);
bw_status bw_convolve_for_kernel(const bw_convolution *problem, bw_error *err);

#endif
