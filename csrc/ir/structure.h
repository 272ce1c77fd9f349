/* The ops that the builder and the passes must recognise. All others live in ops/. */
#ifndef BW_IR_STRUCTURE_H
#define BW_IR_STRUCTURE_H

#include "ir/op.h"

/* Sources: their values are visible everywhere, and their nodes are in no region's list. */
extern const bw_op bw_op_parameter, bw_op_constant, bw_op_placeholder, bw_op_empty_list;

/* Lowered to jumps. */
extern const bw_op bw_op_cond, bw_op_while;

/* See ir/functions.h. Both calls have one name: the second is of a function that has effects. */
extern const bw_op bw_op_function, bw_op_call, bw_op_call_with_effects;

/* How many more calls the host would let nest. */
extern const bw_op bw_op_calls_left;

/* Their attribute is a host's number. A `check` is a `raise` with a test before its inputs. */
extern const bw_op bw_op_callback, bw_op_raise, bw_op_check;

/* Its results stand for symbols. */
extern const bw_op bw_op_dim;

#endif
