#define BW_FLOAT_SORTS bw_float_sorts_baseline
#include "kernels/sort/float_sorts.inc"
