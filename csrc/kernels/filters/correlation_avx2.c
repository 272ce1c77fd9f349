#define BW_CORRELATIONS bw_correlations_avx2
#include "kernels/filters/correlations.inc"
