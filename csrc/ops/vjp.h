/* What a gradient rule works with. docs/internals/autodiff.md explains the sweep that calls the rules.
 *
 * A rule emits ordinary ops, and gives each input that is wanted its share of the results' adjoints. It
 * never checks for failure: after the first one these functions do nothing and return a harmless value,
 * and the sweep reports `status`.
 *
 * As in JAX, a complex adjoint g says that a change dz adds Re(g dz) to the loss. So the rule of a
 * holomorphic op is that of its real form, with no conjugates. */
#ifndef BW_OPS_VJP_H
#define BW_OPS_VJP_H

#include "ir/builder.h"

struct bw_vjp {
    bw_builder *builder;
    bw_status status;
    bw_error *err;
    bool follows_control;             /* so that an adjoint may be the zeros of a path that was not taken */
    bool is_differentiated;           /* so that what the rule emits must have the right derivative too */
    bool is_transposed;               /* for forward mode, so that the rule must not test its adjoints */
    bw_ssa *stand_in;                 /* what is returned after a failure */
    bw_node *node;                    /* whose rule this is; read its values through the functions below */
    bw_ssa *adjoints[BW_MAX_RESULTS]; /* of its results; NULL is zero, but one of them is not */
};

/* Sizes as int64 scalars that the reverse code can see. */
typedef struct bw_sizes {
    int rank;
    bw_ssa *items[BW_MAX_RANK];
} bw_sizes;

/* ---- What the sweep provides ---- */

/* The node's values as the reverse code sees them. Asking may cost a tape, so ask only if needed. */
bw_ssa *bw_saved_input(bw_vjp *vjp, int input);
bw_ssa *bw_saved_result(bw_vjp *vjp, int result);
bw_ssa *bw_saved_size(bw_vjp *vjp, int64_t size);

/* A list cannot be saved. This applies an op to one ahead of the node, and saves the op's result. */
bw_ssa *bw_saved_measure(bw_vjp *vjp, const bw_node_parts *parts);

bool bw_wants(bw_vjp *vjp, int input);

/* Adds to an input's adjoint, if it is wanted. `share` is first fitted to the input's shape. */
void bw_give(bw_vjp *vjp, int input, bw_ssa *share);

/* Gives a matrix `left.T @ right`, or the outer product of two vectors. A loop makes one product of all. */
void bw_give_product(bw_vjp *vjp, int input, bw_ssa *left, bw_ssa *right);

/* Takes away an input's adjoint so far, NULL if zero, for the rule to change in place and give back. */
bw_ssa *bw_take_total(bw_vjp *vjp, int input);

/* For an op with a kink: NaN where a result's adjoint changes with that result, and else zero. NULL if it
 * never does, or does not matter. See transforms/autodiff/kinks.c. */
bw_ssa *bw_bend_of(bw_vjp *vjp, int result);

/* Whether the op can have a zero slope that a later root, above the second, may undo. */
bool bw_is_flat_under_root(bw_vjp *vjp);

/* ---- Rules that several ops have ---- */

void bw_vjp_alias(bw_vjp *vjp);    /* the result equals the first input, whose adjoint it shares */
void bw_vjp_stretch(bw_vjp *vjp);  /* the result is the first input, fitted to a shape */
void bw_vjp_constant(bw_vjp *vjp); /* the derivative is zero, so nothing before the op matters */

/* ---- Emitting ---- */

/* An array argument followed by its length. */
#define BW_VALUES(...) (bw_ssa *[]){__VA_ARGS__}, (int)(sizeof((bw_ssa *[]){__VA_ARGS__}) / sizeof(bw_ssa *))
#define BW_ATTRS(...) (int64_t[]){__VA_ARGS__}, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Adds an op, and returns its first result. An element-wise one may mix real and complex inputs. */
bw_ssa *bw_emit(bw_vjp *vjp, const char *op, bw_ssa *const inputs[], int input_count, const int64_t attrs[],
                int attr_count);

#define BW_EMIT(vjp, op, ...) bw_emit(vjp, op, BW_VALUES(__VA_ARGS__), NULL, 0)

/* `op(x, sizes...)`. */
bw_ssa *bw_emit_sized(bw_vjp *vjp, const char *op, bw_ssa *x, const bw_sizes *sizes);

/* `op(leading..., the node's own inputs from `first` on)`, with the attributes given. */
bw_ssa *bw_emit_indexed(bw_vjp *vjp, const char *op, bw_ssa *const leading[], int leading_count, int first,
                        const int64_t attrs[], int attr_count);

/* Opens a region inside the current one, or gives NULL after a failure. bw_leave says whether all is well. */
bw_region *bw_enter_new_region(bw_vjp *vjp);
bool bw_leave(bw_vjp *vjp);

/* A `cond` with one result, of two regions that have been left. */
bw_ssa *bw_either(bw_vjp *vjp, bw_ssa *test, bw_region *if_true, bw_ssa *true_value, bw_region *if_false,
                  bw_ssa *false_value);

/* Fails the sweep: `what` has no gradient. */
void bw_vjp_refuse(bw_vjp *vjp, const char *what);

static inline const bw_type *bw_input_type(const bw_vjp *vjp, int input) {
    return vjp->node->inputs[input]->type;
}

static inline const bw_type *bw_result_type(const bw_vjp *vjp, int result) {
    return vjp->node->results[result]->type;
}

bw_ssa *bw_integer(bw_vjp *vjp, int64_t value);

/* A constant of any inexact dtype. A complex NaN is one in both parts. */
bw_ssa *bw_number(bw_vjp *vjp, bw_dtype dtype, double value);

/* These two have the dtype of the node's first result. */
bw_ssa *bw_real(bw_vjp *vjp, double value);
bw_ssa *bw_as_real(bw_vjp *vjp, bw_ssa *x);

double bw_known_real(const bw_ssa *value); /* NaN unless it is an inexact constant, and a real scalar */

static inline bool bw_is_complex(const bw_ssa *value) {
    return bw_dtype_is_complex(value->type->dtype);
}

bw_ssa *bw_conjugated(bw_vjp *vjp, bw_ssa *x); /* a real value is its own */
bw_ssa *bw_times_i(bw_vjp *vjp, bw_ssa *x);    /* of a real or a complex value, without arithmetic */

/* Zeros, whose derivative is that of `x`. */
bw_ssa *bw_displacement(bw_vjp *vjp, bw_ssa *x);

/* Zeros, whose derivative by `x` is `bend` where `is_kink`. There `x` must be zero. */
bw_ssa *bw_unknown_slope(bw_vjp *vjp, bw_ssa *is_kink, bw_ssa *bend, bw_ssa *x);

/* `x / length`. Where the length is zero so is this, and its derivative is NaN. */
bw_ssa *bw_direction(bw_vjp *vjp, bw_ssa *x, bw_ssa *length);

bw_sizes bw_saved_sizes(bw_vjp *vjp, const bw_type *type); /* of a forward value */
bw_ssa *bw_size_of(bw_vjp *vjp, bw_ssa *x, int axis);      /* of a reverse value */
bw_sizes bw_sizes_of(bw_vjp *vjp, bw_ssa *x);

/* The zero adjoint for a forward type. */
bw_ssa *bw_zeros(bw_vjp *vjp, const bw_type *type);

/* The `fit` op, or plainer ones where the types say which axes to sum and to stretch. */
bw_ssa *bw_fit(bw_vjp *vjp, bw_ssa *x, const bw_sizes *sizes);

bw_ssa *bw_sum_along(bw_vjp *vjp, bw_ssa *x, int axis); /* keeps the axis */
bw_ssa *bw_new_axis(bw_vjp *vjp, bw_ssa *x, int axis);
bw_ssa *bw_flip(bw_vjp *vjp, bw_ssa *x, int axis);
bw_ssa *bw_slice_along(bw_vjp *vjp, bw_ssa *x, int axis, bw_ssa *start, bw_ssa *stop);
bw_ssa *bw_swap_last_axes(bw_vjp *vjp, bw_ssa *x);

/* Compares each row number with each column number by `op`, for a matrix like those of `x`. */
bw_ssa *bw_triangle(bw_vjp *vjp, const char *op, bw_ssa *x);

#endif
