#define BW_FFT_KERNELS bw_fft_kernels_baseline
#include "kernels/fourier/passes.inc"
