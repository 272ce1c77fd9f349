/* What a batching rule works with. docs/internals/batching.md explains the transform that calls the rules.
 *
 * A node was traced for one item. Its rule emits ordinary ops that do the same for all items at once. A value
 * that *varies* between the items has one more axis, the first; in a list, each of its arrays has. Any other
 * value is *uniform*, and is as it was. The rule is called only if some input varies.
 *
 * An op needs no rule: without one it runs item by item. BW_TRAIT_ELEMENTWISE stands for
 * bw_batch_elementwise.
 */
#ifndef BW_OPS_BATCH_H
#define BW_OPS_BATCH_H

#include "ops/vjp.h"

typedef struct bw_batch {
    bw_vjp *code;                    /* for the functions of ops/vjp.h that emit, which see to failures */
    const bw_node *node;             /* as it was traced: read its attributes, and the types of one item */
    bw_ssa *count;                   /* of the items */
    bw_ssa **inputs;                 /* the rule may change this array */
    const bool *varies;              /* by input */
    bw_ssa *results[BW_MAX_RESULTS]; /* the rule's to write */
} bw_batch;

/* What a rule can do for a node, given which inputs vary. */
typedef enum bw_batch_plan {
    BW_ITEM_BY_ITEM,    /* nothing */
    BW_BATCHES,         /* it gives varying results, and fails only because of sizes or uniform values */
    BW_BATCHES_GUARDED, /* an item's values may make the op fail, and the rule calls bw_flag_failures */
    BW_BATCHES_FAILING, /* likewise, but what it emits then fails, with a message that fits any item */
    BW_STAYS_UNIFORM,   /* it gives uniform results */
} bw_batch_plan;

struct bw_batch_rule {
    bw_batch_plan (*plan)(const bw_node *node, const bool varies[]); /* NULL always says BW_BATCHES */
    void (*emit)(bw_batch *batch);
};

/* ---- What the transform provides ---- */

/* Says that the op fails for some item if any element of `is_bad`, a varying bool, is true. The run then ends
 * with the loop's error. Until it does, the rule's ops must go on with harmless values. */
void bw_flag_failures(bw_batch *batch, bw_ssa *is_bad);

/* ---- Rules that several ops have ---- */

/* The inputs broadcast against each other. */
extern const bw_batch_rule bw_batch_elementwise;

/* The op takes any leading axes in its first input. If another varies, it runs item by item. */
extern const bw_batch_rule bw_batch_rows;

/* It takes any leading axes, the same in all its inputs. For the second, all its attributes are axes. */
extern const bw_batch_rule bw_batch_alike, bw_batch_along;

/* The op looks at addresses, so nothing around it may be batched either. */
extern const bw_batch_rule bw_batch_never;

/* A plan: BW_BATCHES if no input but the first varies. */
bw_batch_plan bw_plan_first_input(const bw_node *node, const bool varies[]);

/* ---- Emitting ---- */

/* Emits an op that cannot fail, although inference cannot tell. */
bw_ssa *bw_emit_safe(bw_vjp *code, const char *op, bw_ssa *const inputs[], int input_count,
                     const int64_t attrs[], int attr_count);

/* Emits the node's own op on `inputs` as they are now, and sets the results. */
void bw_batch_again(bw_batch *batch, const int64_t attrs[], int attr_count);

/* Likewise with the node's attributes, of which those from `first_axis` on are raised by one. */
void bw_batch_again_shifted(bw_batch *batch, int first_axis);

/* `x` repeated along a new first axis, as a view. */
bw_ssa *bw_spread(bw_vjp *code, bw_ssa *x, bw_ssa *count);

/* Zeros in the shape of one item of `x`, which take no memory. */
bw_ssa *bw_blank_item(bw_vjp *code, bw_ssa *x);

/* An input with the items' axis, whether or not it varies. */
bw_ssa *bw_varying_input(bw_batch *batch, int input);

/* A varying value with axes of size one after the first, so that each item has `rank` axes. */
bw_ssa *bw_align(bw_vjp *code, bw_ssa *x, int rank);

bw_ssa *bw_move_axis(bw_vjp *code, bw_ssa *x, int from, int to);

/* `x.reshape(leading..., sizes...)`, with the sizes of `x` from axis `first` on. */
bw_ssa *bw_reshape_leading(bw_vjp *code, bw_ssa *x, bw_ssa *const leading[], int leading_count, int first);

bw_ssa *bw_scalar_of_dtype(bw_vjp *code, bw_dtype dtype, int64_t value);

#endif
