/* What a transform of one length needs besides its data. A complex array here is pairs of doubles. */
#ifndef BW_KERNELS_FOURIER_PLANS_H
#define BW_KERNELS_FOURIER_PLANS_H

#include "core/buffer.h"

enum { BW_FFT_LARGEST_RADIX = 127, BW_FFT_MOST_PASSES = 64 };

/* A transform whose length has only small factors. Every `width`th point goes to the same lane of a vector,
 * so the passes transform all lanes at once. The last step joins the lanes. */
typedef struct bw_fft_passes {
    int64_t length;
    int width, count;
    int radices[BW_FFT_MOST_PASSES];
    const double *twiddles; /* for each pass, its radix's roots, and then `radix - 1` for each butterfly */
    const double *joining; /* for each vector of outputs and each lane but the first, a vector of each part */
} bw_fft_passes;

/* Where a point lies once the parts of two vectors of pairs are apart. No shuffle then crosses 128 bits. */
static inline int bw_fft_lane_of(int point, int lanes) {
    return 2 * point % lanes + 2 * point / lanes;
}

typedef struct bw_fft_plan {
    int64_t points;
    bool is_packed; /* each point is two real ones */
    bw_fft_passes passes;
    const double *chirp, *filter; /* for Bluestein's convolution, or NULL if the passes have `points` */
    const double *unpacking;      /* (1 - i exp(-iπk / points)) / 2, for k up to `points / 2` */
    int64_t scratch;              /* the doubles that a transform needs, aligned as a buffer is */
} bw_fft_plan;

/* The kernels of one ISA. Each result is scaled, has no minus zeros, and may take the input's place. */
typedef struct bw_fft_kernels {
    int lanes;
    void (*run_passes)(const bw_fft_passes *passes, const double *in, double *out, bool backward,
                       double scale, double *scratch);
    void (*convolve)(const bw_fft_plan *plan, const double *in, double *out, bool backward, double scale,
                     double *scratch);
    /* From the spectrum of packed points to that of the real ones, or back. The terms at the ends aside. */
    void (*unpack)(const bw_fft_plan *plan, const double *in, double *out, bool backward, double scale);
} bw_fft_kernels;

const bw_fft_kernels *bw_current_fft_kernels(void);

/* A new reference to a buffer that starts with the plan. Recent plans are kept, for all threads. */
bw_status bw_fft_plan_for(int64_t points, bool is_packed, bw_buffer **out, bw_error *err);

#endif
