/* A fused group: ops over one shape that run together, a few rows at a time. docs/internals/fusion.md has the
 * reasons.
 *
 * The shape is the group's *domain*. Its last axis whose static size is not 1 is the *inner* axis, and the
 * others are *outer* axes. A *row* is the elements along the inner axis. The group is a list of steps in SSA
 * form, each of which has a value for every element or for every row. Reductions divide it into stages.
 *
 * A run first makes a plan (fuse/plan.h). That checks sizes, finds memory for the outputs, merges the axes
 * that every operand allows, and hands *tiles* of rows to threads. If the actual sizes are not the domain's
 * (an error, an empty array, a size that turns out to be 1), the members run one by one instead.
 *
 * No bit depends on the tiles or on the threads:
 * - A map or a cast gives what its loop in kernels/loops/loops.h gives, with no contraction between steps.
 * - A reduction takes one whole row of the tile, as the `along` loop does: from 0 for a sum (so a float sum
 *   is `0 + bw_row_sum(row, length)`, see kernels/math/row_math.h), from 1 for a product, and from the first
 *   element for an extreme.
 * - A reduction over the whole domain is that same step, stored to an operand that `is_partial`. The plan
 *   reduces those partial results in C order, by bw_join_sums if they are a vector's sums. Unless the group
 *   `needs_whole_rows`, it first merges what axes it can into the inner one, and cuts each row into pieces of
 *   BW_GROUP_PIECE elements and a remainder, which are then the rows of the tiles. A single partial result is
 *   the total itself.
 * - A reduction along outer axes is no step. Its terms are stored a tile at a time, and fuse/columns.c folds
 *   them, in tiles whose shape depends on sizes and strides alone. */
#ifndef BW_FUSE_GROUP_H
#define BW_FUSE_GROUP_H

#include "ir/graph.h"
#include "kernels/loops/loops.h"

enum {
    BW_GROUP_OPERANDS = 32, /* at most, as is the next */
    BW_GROUP_STEPS = 256,
    BW_GROUP_PIECE = 1024,
};

/* Memory that the steps read or write. */
typedef struct bw_group_operand {
    bw_dtype dtype;
    int position;    /* among the fused node's inputs, or for an output among its results */
    uint32_t axes;   /* a bit for each axis of the domain that it has; it is stretched along the others */
    int first_axis;  /* the axis of the domain that its own axis 0 stands for */
    bool per_row;    /* it lacks the inner axis. If `axes` is 0, it is one element for the whole run. */
    bool is_partial; /* see above */
    int step;        /* the last that needs an input's memory, or the one whose value an output gets */
    uint32_t donors; /* of an output: a bit for each input that it may overwrite, if unique and dense */
} bw_group_operand;

typedef enum bw_group_action {
    BW_GROUP_LOAD,   /* the elements of `operand`, repeated along the row if only the operand is `per_row` */
    BW_GROUP_MAP,    /* the bw_scalar_op `variant` of the arguments, which are `per_row` if this is */
    BW_GROUP_CAST,   /* argument 0 as `dtype`, likewise */
    BW_GROUP_REDUCE, /* each row of argument 0, by the bw_combiner `variant` */
    BW_GROUP_SPREAD, /* argument 0, which is `per_row`, repeated along the row */
    BW_GROUP_STORE,  /* writes argument 0 to `operand`; both are `per_row` if this is */
} bw_group_action;

typedef struct bw_group_step {
    bw_group_action action;
    bw_dtype dtype; /* of its value */
    bool per_row;
    int variant;
    int operand;
    int argument_count;
    int arguments[3]; /* earlier steps */
} bw_group_step;

/* Compiled code for one tile of `rows` by `length` elements, both at least 1. Row r of operand i starts at
 * `data[i] + r * row_steps[i]`, and is one element if the operand is `per_row`, else `length` contiguous
 * ones. Tiles with other layouts go to the interpreter. Nothing is aligned beyond its dtype but `scratch`.
 *
 * An output may be the very elements of an input whose `step` is not later than its own. No other output
 * overlaps anything. Several threads call it at once. */
typedef void (*bw_group_kernel)(char *const data[], const int64_t row_steps[], int64_t rows, int64_t length,
                                char *scratch);

typedef struct bw_group {
    const bw_node *node; /* the `fused` one; its `members` are the ops that it stands for */
    bw_type domain;      /* only the rank and the shape; run-time sizes are taken to be equal, and checked */
    int inner_axis;
    bool needs_whole_rows; /* it reduces along the inner axis alone */
    bool has_partials;
    int flat_input; /* if it can be one row of its operands and scalars, an input with its shape; else -1 */

    bw_group_operand operands[BW_GROUP_OPERANDS]; /* the inputs, then the outputs */
    int input_count, operand_count;
    bw_group_step *steps; /* a value's stores come straight after it */
    int step_count;

    /* If not NULL, the last member: an `update` or a `store`, whose slice is the last operand. The plan finds
     * that slice, so its rows may lie anywhere. Other outputs are C-contiguous. */
    const bw_node *update;
    /* If not NULL, the last member: a reduction along outer axes, whose terms are the last operand. */
    const bw_node *reduction;

    int64_t cost;                     /* of an element, in plain vector ops */
    const struct bw_block_code *code; /* the steps, for the interpreter */

    /* The native tier may set these at any time, `kernel_scratch_rows` first and then `kernel`, with release
     * order. `scratch` then has that many times `8 * length` bytes, each rounded up to BW_ALIGNMENT. */
    int kernel_scratch_rows;
    _Atomic(bw_group_kernel) kernel;
} bw_group;

/* The member that takes the last operand, which is then no result of the node, or NULL. */
static inline const bw_node *bw_group_sink(const bw_group *group) {
    return group->update != NULL ? group->update : group->reduction;
}

/* An ordinary op to the VM. Its node's `detail`, and so its call's, is the group. */
extern const bw_op bw_op_fused;

#endif
