#define BW_GEMM_KERNELS bw_gemm_kernels_avx512
#include "kernels/linalg/gemm_kernels.inc"
