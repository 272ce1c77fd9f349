#define BW_GEMM_KERNELS bw_gemm_kernels_avx2
#include "kernels/linalg/gemm_kernels.inc"
