#define BW_LOOPS bw_loops_baseline
#include "kernels/loops/loops.inc"
