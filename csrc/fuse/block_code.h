/* A group's steps as the interpreter wants them: calls of loops on registers, each of which is one block.
 *
 * The first registers are the operands, so loads and stores need no instruction: a value is read from its
 * input, and computed in its output. The other registers are reused as their values end. */
#ifndef BW_FUSE_BLOCK_CODE_H
#define BW_FUSE_BLOCK_CODE_H

#include "fuse/group.h"

enum { BW_BLOCK_BYTES = 2048, BW_STACK_SCRATCH_BYTES = 24 * 1024 };

typedef struct bw_block_instruction {
    bw_loop loop; /* of a map, a cast or a copy; else NULL */
    const bw_group_step *step;
    uint32_t operands; /* a bit for each that it reads or writes */
    uint8_t out, in[3];
    bool per_row;
} bw_block_instruction;

typedef struct bw_block_code {
    bw_block_instruction *instructions;
    int count;
    int register_count;
    int widest_item;                  /* in bytes */
    uint32_t per_row;                 /* a bit for each operand whose register has one element for each row */
    uint8_t sizes[BW_GROUP_OPERANDS]; /* of the operands' elements */
    int64_t longest_short_row;        /* see bw_run_short_row */
} bw_block_code;

/* Sets the group's `code`. */
bw_status bw_write_block_code(bw_arena *arena, bw_group *group, bw_error *err);

#endif
