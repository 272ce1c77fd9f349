#define BW_FFT_KERNELS bw_fft_kernels_avx2
#include "kernels/fourier/passes.inc"
