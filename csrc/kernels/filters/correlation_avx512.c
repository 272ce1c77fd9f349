#define BW_CORRELATIONS bw_correlations_avx512
#include "kernels/filters/correlations.inc"
