#define BW_LOOPS bw_loops_avx512
#include "kernels/loops/loops.inc"
