/* Chooses the direct opcodes. */
#ifndef BW_VM_SELECT_H
#define BW_VM_SELECT_H

#include "vm/code.h"

/* The instruction for a node: a direct one where there is one, else CALL. */
bw_instruction bw_select_instruction(const bw_node *node, const bw_step *step);

/* Turns an int64 comparison into the jump that is taken when it is false, if that is what it is. */
bool bw_fuse_jump_unless(bw_instruction *comparison);

#endif
