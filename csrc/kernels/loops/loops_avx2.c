#define BW_LOOPS bw_loops_avx2
#include "kernels/loops/loops.inc"
