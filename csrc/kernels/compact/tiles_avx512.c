#define BW_COMPACT_KERNELS bw_compact_kernels_avx512
#include "kernels/compact/tiles.inc"
