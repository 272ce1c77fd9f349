#define BW_COMPACT_KERNELS bw_compact_kernels_baseline
#include "kernels/compact/tiles.inc"
