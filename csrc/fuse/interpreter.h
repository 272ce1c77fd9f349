/* Runs a group on tiles, a block at a time, so that the values between its steps never leave the L1 cache. */
#ifndef BW_FUSE_INTERPRETER_H
#define BW_FUSE_INTERPRETER_H

#include "core/alloc.h"
#include "fuse/group.h"

/* One thread's, for the tiles of one run. Masks have a bit for each operand. */
typedef struct bw_interpreter {
    const bw_group *group;
    const int64_t *steps, *row_steps; /* by operand, in bytes */
    int64_t capacity;                 /* the elements of a block */
    int64_t slot_bytes;               /* of the scratch memory that each register has */
    bool prefetches;

    /* For tiles whose rows have this length. */
    int64_t length;
    int64_t block_rows, block_length;
    uint32_t staged;   /* these are copied to or from their slots, since the loops cannot work on them */
    uint32_t gapped;   /* the loops work on these in place, but a row at a time */
    uint32_t repeated; /* staged inputs that are the same in every block of a tile */

    char *registers[BW_GROUP_STEPS];
    const char *held[BW_GROUP_OPERANDS]; /* what the slot of a repeated input was filled from */
    int64_t held_rows[BW_GROUP_OPERANDS];
} bw_interpreter;

/* Prepares for tiles of at most this size, and gives the bytes of scratch memory that they need. */
int64_t bw_interpreter_start(bw_interpreter *self, const bw_group *group, const int64_t steps[],
                             const int64_t row_steps[], int64_t rows, int64_t length);

/* Like a bw_group_kernel, for any layout. `scratch` must be the same each time, and left alone between. */
void bw_interpret(bw_interpreter *self, char *const data[], int64_t rows, int64_t length, char *scratch);

/* Runs a group that has a `flat_input` on one row, no longer than its code's `longest_short_row`, of dense
 * operands and scalars. It needs no plan, and uses the group's kernel if there is one. */
void bw_run_short_row(const bw_group *group, char *const data[], int64_t length);

static inline int64_t bw_kernel_scratch_bytes(const bw_group *group, int64_t length) {
    return group->kernel_scratch_rows * ((8 * length + BW_ALIGNMENT - 1) & -BW_ALIGNMENT);
}

#endif
