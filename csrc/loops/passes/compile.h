/* From a `while` op to a nest that is ready to be printed. */
#ifndef BW_LOOPS_PASSES_COMPILE_H
#define BW_LOOPS_PASSES_COMPILE_H

#include "loops/nest.h"

/* False if the loop holds an op that does better outside a nest, or if memory runs out: `failure` then says
 * which. Free the nest in either case. One that is not regular keeps its checks and its order, and serves any
 * arrays. */
bool bw_compile_nest(const bw_node *loop, bw_nest_setting setting, bool is_regular, bw_loop_nest *nest);

#endif
