#define BW_GEMM_KERNELS bw_gemm_kernels_baseline
#include "kernels/linalg/gemm_kernels.inc"
