/* Chooses the direct opcodes. */
#ifndef BW_VM_SELECT_H
#define BW_VM_SELECT_H

#include "vm/code.h"

/* The instruction for a node: a direct one where there is one, else CALL. */
bw_instruction bw_select_instruction(const bw_node *node, const bw_step *step);

/* For a node whose result is used once: if that is a length, and the next node compares it with a value,
 * gives that value. Else NULL. */
const bw_ssa *bw_limit_of_length(const bw_node *node);

/* Turns an int64 comparison into the jump that is taken when it is false, if that is what it is. */
bool bw_fuse_jump_unless(bw_instruction *comparison);

#endif
