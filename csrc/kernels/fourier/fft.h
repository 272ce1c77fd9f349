/* Fast Fourier transforms of any length, on the thread pool. They compute in double precision. */
#ifndef BW_KERNELS_FOURIER_FFT_H
#define BW_KERNELS_FOURIER_FFT_H

#include "core/tensor.h"

/* Saved graphs hold these numbers. The spectrum of real data is its first `length / 2 + 1` terms. */
typedef enum bw_fft_kind { BW_FFT_FORWARD, BW_FFT_BACKWARD, BW_FFT_FROM_REAL, BW_FFT_TO_REAL } bw_fft_kind;

typedef struct bw_fft {
    bw_fft_kind kind;
    int axis;
    int64_t length; /* positive; the input is cut to what this needs, or padded with zeros */
    double scale;
} bw_fft;

/* `out` has the shape of `x` on the other axes, and does not overlap it. */
bw_status bw_fft_run(const bw_fft *fft, const bw_tensor *x, const bw_tensor *out, bw_error *err);

#endif
