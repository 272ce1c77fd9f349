#define BW_FLOAT_SORTS bw_float_sorts_avx2
#include "kernels/sort/float_sorts.inc"
