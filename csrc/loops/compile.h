/* From a `while` op to a nest that is ready to be printed. */
#ifndef BW_LOOPS_COMPILE_H
#define BW_LOOPS_COMPILE_H

#include "loops/nest.h"

/* False if the loop holds an op that does better outside a nest, or if memory runs out. Free the nest in
 * either case. One that is not regular keeps its checks and its order, and serves any arrays. */
bool bw_compile_nest(const bw_node *loop, bool is_regular, int vector_bytes, bw_loop_nest *nest);

#endif
