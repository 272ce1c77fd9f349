/* The interpreter has a handler for each opcode, and quicker ones for some settings of an instruction. They
 * write the same registers, so the code means what it did, to native code and to a profile too.
 *
 * Going from one handler to the next costs more than most of them do. So X_THEN_Y does its instruction as X,
 * and goes straight on to Y for the next. That one keeps a handler of its own, for jumps that land on it. */
#ifndef BW_VM_HANDLERS_H
#define BW_VM_HANDLERS_H

#include "vm/code.h"

#define BW_QUICK_HANDLERS(X)                                                                                 \
    X(SHIFT) /* FLOOR_DIVIDE_I64 by a constant, 2 to the power of c */                                       \
    X(MASK)  /* REMAINDER_I64 by such a constant */                                                          \
    X(CARRY) /* the end of a loop: any number of COPY_SCALARs, and the repeat */                             \
    X(MASK_THEN_JUMP_IF_EQUAL)                                                                               \
    X(MASK_THEN_JUMP_IF_NOT_EQUAL)                                                                           \
    X(AND_THEN_JUMP_IF_EQUAL)                                                                                \
    X(AND_THEN_JUMP_IF_NOT_EQUAL)                                                                            \
    X(LESS_F64_THEN_JUMP_UNLESS)                                                                             \
    X(NOT_EQUAL_I64_THEN_CARRY)                                                                              \
    X(LESS_I64_THEN_CARRY)                                                                                   \
    X(LESS_EQUAL_I64_THEN_CARRY)                                                                             \
    X(CHECKED_MULTIPLY_THEN_CHECKED_ADD)                                                                     \
    X(MULTIPLY_I64_THEN_ADD_I64)                                                                             \
    X(MULTIPLY_F64_THEN_ADD_F64)

/* Their numbers follow the opcodes'. */
enum { BW_LAST_OPCODE = BW_OPCODE_COUNT - 1, BW_QUICK_HANDLERS(BW_OPCODE_NAME) };

/* Sets each instruction's `handler`, once the code is complete. */
void bw_choose_handlers(bw_program *program);

#endif
