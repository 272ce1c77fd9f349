/* What the parts that turn a `while` into a nest share.
 *
 * Each value of the graph becomes a bw_array, which is one of three things: a scalar; a *view* of some
 * memory; or a *formula*, whose elements are computed in the loops of the one node that reads them. */
#ifndef BW_LOOPS_LOWERING_LOWERING_H
#define BW_LOOPS_LOWERING_LOWERING_H

#include "loops/lowering/uses.h"
#include "ops/registry.h"

typedef struct bw_lowering bw_lowering;
typedef struct bw_array bw_array;

typedef struct bw_shape {
    int rank;
    bw_stmt *sizes[BW_NEST_RANK];
} bw_shape;

/* One axis of a view goes along an axis of its memory, or along none, which is -1. */
typedef struct bw_direction {
    int axis;
    int64_t step;
} bw_direction;

struct bw_array {
    bw_dtype dtype;
    bw_shape shape;
    bw_stmt *scalar;

    bw_access first; /* of a view: its first element */
    bw_direction directions[BW_NEST_RANK];

    bw_stmt *(*formula)(bw_lowering *self, const bw_array *array, bw_stmt *const indices[]);
    const bw_node *node;
    int depth; /* of the formulas within it */
    bw_array *operands[3];
    const void *context;  /* or what else the formula needs */
    bw_stmt *sizes_agree; /* whether no operand, at any depth, turns out to be stretched */
    bw_stmt *last_indices[BW_NEST_RANK], *last_element;
    const bw_block *last_block;

    bool is_dense; /* the VM has it C-contiguous */
};

struct bw_lowering {
    bw_nest_builder builder;
    bw_nest_builder *b;
    bw_uses uses;
    const bw_node *node; /* the one at hand */
    int stores;          /* how many have been met; see bw_memory */
    int64_t stack_bytes;
    int64_t weight;   /* of each element of the node at hand, in plain ones */
    bool may_stretch; /* while formulas are computed whose sizes may not agree */
};

static inline bool bw_may_be_shared(const bw_lowering *self, const bw_ssa *value) {
    return self->b->nest->setting.may_be_shared[value->id];
}

static inline bool bw_is_surely_shared(const bw_lowering *self, const bw_ssa *value) {
    return bw_may_be_shared(self, value) && !self->b->nest->setting.may_be_unshared[value->id];
}

/* ---- regions.c ---- */

void bw_lower_outermost_loop(bw_lowering *self, const bw_node *node);

/* ---- aliases.c ---- */

/* Gives up on a loop after which two of the graph's results may be one array. */
void bw_require_results_apart(bw_nest_builder *b, const bw_node *loop);

/* ---- values.c ---- */

void bw_bind_captured_arrays(bw_lowering *self);

/* What has been made of a value. */
bw_array *bw_array_of(bw_lowering *self, const bw_ssa *value);
bw_stmt *bw_scalar_of(bw_lowering *self, const bw_ssa *value);

/* A formula is kept as such only if it is used at once. */
void bw_bind(bw_lowering *self, const bw_ssa *value, bw_array *array);
void bw_bind_scalar(bw_lowering *self, const bw_ssa *value, bw_stmt *scalar);

bw_array *bw_new_array(bw_lowering *self, bw_array model);

/* A view of all of an array that the nest is given. One that it `owns` is a value, which it may update. */
bw_array *bw_given_array(bw_lowering *self, const bw_ssa *value, bool owns, bool must_be_dense);

/* A view of all of some new scratch space. */
bw_array *bw_new_scratch(bw_lowering *self, bw_dtype dtype, const bw_shape *shape);

/* Whether the node at hand may write to a view without any other value changing. */
bool bw_may_overwrite(const bw_lowering *self, const bw_array *view);

/* Fails as the op of the node at hand does on its inputs, unless the test holds. */
void bw_check_op(bw_lowering *self, bw_stmt *test);

/* The inputs of the node at hand, as bw_failure has them. Gives how many there are. */
int bw_list_operands(bw_lowering *self, bw_stmt *operands[BW_MOST_OPERANDS]);

/* ---- elements.c ---- */

bw_access bw_access_to(bw_lowering *self, const bw_array *view, bw_stmt *const indices[]);
bw_stmt *bw_element_of(bw_lowering *self, bw_array *array, bw_stmt *const indices[]);

/* Of an array that is broadcast to `shape`. */
bw_stmt *bw_broadcast_element(bw_lowering *self, bw_array *array, const bw_shape *shape,
                              bw_stmt *const indices[]);

/* The number of elements if it is a constant, else -1; and the most that it can be. */
int64_t bw_constant_count(const bw_shape *shape);
double bw_most_elements(const bw_shape *shape);

/* Makes statements for each index, in C order. It gives up on a shape that fused groups serve better. */
typedef void (*bw_index_visitor)(void *context, bw_stmt *const indices[]);
void bw_for_each_index(bw_lowering *self, const bw_shape *shape, bw_index_visitor visit, void *context);

/* Writes a value that broadcasts to a view, as if all of it were read first. */
void bw_assign(bw_lowering *self, const bw_array *view, bw_array *value);

bw_array *bw_copy_of(bw_lowering *self, bw_array *array); /* in new scratch space */
bw_array *bw_as_view(bw_lowering *self, bw_array *array); /* itself, or else such a copy */
bool bw_are_same_view(bw_lowering *self, const bw_array *a, const bw_array *b);
bw_stmt *bw_sizes_equal(bw_lowering *self, bw_stmt *a, bw_stmt *b);

/* ---- Each lowers the node at hand and gives true, or gives false if it is of another family. ---- */

bool bw_lower_scalar_op(bw_lowering *self, const bw_node *node);
bool bw_lower_view(bw_lowering *self, const bw_node *node);
bool bw_lower_formula(bw_lowering *self, const bw_node *node);
bool bw_lower_reduction(bw_lowering *self, const bw_node *node);

/* One element of an element-wise op's result, from those of its inputs. */
bw_stmt *bw_lower_map(bw_lowering *self, const bw_node *node, bw_stmt *const inputs[]);

#endif
