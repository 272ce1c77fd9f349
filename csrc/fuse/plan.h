/* One run of a fused group: its actual sizes, where its operands are, and how it is cut into tiles. */
#ifndef BW_FUSE_PLAN_H
#define BW_FUSE_PLAN_H

#include "fuse/group.h"

typedef struct bw_plan {
    const bw_group *group;
    int64_t shape[BW_MAX_RANK]; /* of the domain */
    int64_t count;              /* of its elements */
    char *data[BW_GROUP_OPERANDS];
    int64_t strides[BW_MAX_RANK][BW_GROUP_OPERANDS]; /* by axis of the domain; zero where it is stretched */
    uint32_t copied;                                 /* a bit for each input that is read from a copy */
    bw_buffer *copies[BW_GROUP_OPERANDS];

    /* Set by bw_plan_arrange. The outer axes that are left go from the innermost. */
    int outer_rank;
    const int64_t *outer_strides[BW_MAX_RANK];
    int64_t outer_sizes[BW_MAX_RANK];
    int64_t rows, length;
    int64_t piece, pieces_per_row;        /* threads share pieces, and each gives one partial result */
    int64_t row_steps[BW_GROUP_OPERANDS]; /* of every tile */
    atomic_bool ran_out_of_memory;
} bw_plan;

/* Takes the domain's sizes from the inputs, given by operand. False unless they all agree and none is 0. */
bool bw_plan_start(bw_plan *plan, const bw_group *group, const bw_tensor *const inputs[]);

/* Says where an operand is. A partial one has no strides of its own: it is given a scalar here, and after
 * bw_plan_arrange its `data` must have room for each piece. */
void bw_plan_bind(bw_plan *plan, int operand, const bw_tensor *tensor);

/* Has the inputs that have a bit in `chosen` read from contiguous copies, which last until bw_plan_release.
 */
bw_status bw_plan_copy_inputs(bw_plan *plan, const bw_tensor *const inputs[], uint32_t chosen, bw_error *err);
void bw_plan_release(bw_plan *plan);

/* Merges axes, once every operand is bound. Rows go in C order, except that the outer axes with a bit in
 * `reduced` change fastest. */
void bw_plan_arrange(bw_plan *plan, uint32_t reduced);

/* Likewise, but each row stays as long as the inner axis. */
void bw_plan_arrange_rows(bw_plan *plan);

static inline int64_t bw_plan_pieces(const bw_plan *plan) {
    return plan->rows * plan->pieces_per_row;
}

/* Runs the whole domain, on the thread pool if that pays. */
void bw_plan_run(bw_plan *plan);

/* Some columns of some rows. */
typedef struct bw_plan_block {
    int64_t row, rows, column, columns;
} bw_plan_block;

/* Runs a block of a group that reduces nothing, on this thread, after bw_plan_arrange_rows. */
void bw_plan_run_block(bw_plan *plan, bw_plan_block block);

enum { BW_FOLDED_TILE_BYTES = 16 * 1024 };

/* Runs a block of a group with a `reduction` on this thread, and gives a total for each column. The terms of
 * `tile_rows` rows must fit in BW_FOLDED_TILE_BYTES. */
void bw_plan_fold_block(bw_plan *plan, bw_plan_block block, int64_t tile_rows, char *totals);

#endif
