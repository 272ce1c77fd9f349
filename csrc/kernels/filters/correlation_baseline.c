#define BW_CORRELATIONS bw_correlations_baseline
#include "kernels/filters/correlations.inc"
