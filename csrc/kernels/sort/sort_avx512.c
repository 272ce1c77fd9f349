#define BW_FLOAT_SORTS bw_float_sorts_avx512
#include "kernels/sort/float_sorts.inc"
