/* Slides taps along a signal, on the thread pool. The order of an output's terms depends on sizes alone, and
 * is the same for all outputs that meet every tap. */
#ifndef BW_KERNELS_FILTERS_CORRELATION_H
#define BW_KERNELS_FILTERS_CORRELATION_H

#include "core/dtype.h"

/* out[i] is the sum of signal[start + i + k] * taps[k], over each k for which both exist. All three are
 * contiguous, and no sum of their sizes and `start` overflows. */
typedef struct bw_correlation {
    const void *signal, *taps;
    void *out;
    int64_t length, tap_count, start, count;
} bw_correlation;

/* Whether there is a kernel: for float32, float64, int32 and int64. */
bool bw_can_correlate(bw_dtype dtype);

/* Quickest if the signal is the longer. */
void bw_correlate(bw_dtype dtype, const bw_correlation *whole);

/* The kernel of one dtype and ISA. It computes the outputs from `begin`, a multiple of `tile`, to `end`. */
typedef struct bw_correlation_kernel {
    void (*run)(const bw_correlation *c, int64_t begin, int64_t end);
    int64_t tile;
} bw_correlation_kernel;

#endif
