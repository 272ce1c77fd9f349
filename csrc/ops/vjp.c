#include "ops/vjp.h"

#include <math.h>

#include "core/half.h"
#include "ops/index_items.h"
#include "ops/registry.h"

void bw_vjp_alias(bw_vjp *vjp) {
    bw_give(vjp, 0, vjp->adjoints[0]);
}

/* The sweep tells the shared rules apart by their addresses. */
void bw_vjp_stretch(bw_vjp *vjp) {
    bw_vjp_alias(vjp);
}

void bw_vjp_constant(bw_vjp *vjp) {
    (void)vjp;
}

static bw_ssa *emit(bw_vjp *vjp, const bw_op *op, bw_ssa *const inputs[], int input_count,
                    const int64_t attrs[], int attr_count) {
    bw_ssa *results[BW_MAX_RESULTS] = {vjp->stand_in};
    if (vjp->status == BW_OK)
        vjp->status =
            bw_build_op(vjp->builder, op, inputs, input_count, attrs, attr_count, results, vjp->err);
    return vjp->status == BW_OK ? results[0] : vjp->stand_in;
}

bw_ssa *bw_emit(bw_vjp *vjp, const char *op, bw_ssa *const inputs[], int input_count, const int64_t attrs[],
                int attr_count) {
    const bw_op *found = bw_op_find(op);
    const int last = input_count - 1;
    if ((found->traits & BW_TRAIT_ELEMENTWISE) == 0 || last < 1 || last > 2 ||
        bw_is_complex(inputs[last - 1]) == bw_is_complex(inputs[last]))
        return emit(vjp, found, inputs, input_count, attrs, attr_count);
    bw_ssa *promoted[] = {inputs[0], inputs[1], inputs[last]};
    const int real = bw_is_complex(inputs[last]) ? last - 1 : last, other = 2 * last - 1 - real;
    promoted[real] = emit(vjp, &bw_op_cast, BW_VALUES(inputs[real]), BW_ATTRS(inputs[other]->type->dtype));
    return emit(vjp, found, promoted, input_count, attrs, attr_count);
}

bw_ssa *bw_emit_sized(bw_vjp *vjp, const char *op, bw_ssa *x, const bw_sizes *sizes) {
    bw_ssa *inputs[1 + BW_MAX_RANK] = {x};
    for (int axis = 0; axis < sizes->rank; axis++)
        inputs[1 + axis] = sizes->items[axis];
    return bw_emit(vjp, op, inputs, 1 + sizes->rank, NULL, 0);
}

bw_ssa *bw_emit_indexed(bw_vjp *vjp, const char *op, bw_ssa *const leading[], int leading_count, int first,
                        const int64_t attrs[], int attr_count) {
    bw_ssa *inputs[2 + 3 * BW_MAX_RANK]; /* an axis takes at most three operands */
    int count = 0;
    for (; count < leading_count; count++)
        inputs[count] = leading[count];
    for (int input = first; input < vjp->node->input_count; input++)
        inputs[count++] = bw_saved_input(vjp, input);
    return bw_emit(vjp, op, inputs, count, attrs, attr_count);
}

bw_region *bw_enter_new_region(bw_vjp *vjp) {
    bw_region *region = NULL;
    if (vjp->status == BW_OK) vjp->status = bw_build_region(vjp->builder, &region, vjp->err);
    if (vjp->status == BW_OK) vjp->status = bw_builder_enter(vjp->builder, region, vjp->err);
    return vjp->status == BW_OK ? region : NULL;
}

bool bw_leave(bw_vjp *vjp) {
    if (vjp->status == BW_OK) vjp->status = bw_builder_leave(vjp->builder, vjp->err);
    return vjp->status == BW_OK;
}

bw_ssa *bw_either(bw_vjp *vjp, bw_ssa *test, bw_region *if_true, bw_ssa *true_value, bw_region *if_false,
                  bw_ssa *false_value) {
    bw_ssa *result = NULL;
    if (vjp->status == BW_OK)
        vjp->status = bw_build_cond(vjp->builder, test, if_true, &true_value, if_false, &false_value, 1,
                                    &result, vjp->err);
    return vjp->status == BW_OK ? result : vjp->stand_in;
}

void bw_vjp_refuse(bw_vjp *vjp, const char *what) {
    if (vjp->status == BW_OK)
        vjp->status = bw_fail(vjp->err, BW_REFUSAL,
                              "the gradient passes through `%s`, which has no derivative rule", what);
}

static bw_ssa *scalar_constant(bw_vjp *vjp, bw_dtype dtype, bw_scalar scalar) {
    bw_ssa *constant = NULL;
    if (vjp->status == BW_OK)
        vjp->status = bw_numbering_scalar(&vjp->builder->numbering, vjp->builder->graph, dtype, scalar,
                                          &constant, vjp->err);
    return vjp->status == BW_OK ? constant : vjp->stand_in;
}

bw_ssa *bw_integer(bw_vjp *vjp, int64_t value) {
    return scalar_constant(vjp, BW_INT64, (bw_scalar){.i64 = value});
}

bw_ssa *bw_number(bw_vjp *vjp, bw_dtype dtype, double value) {
    const double imaginary = isnan(value) ? value : 0;
    bw_scalar scalar = {0};
    if (dtype == BW_FLOAT16)
        scalar.f16 = bw_half_from_double(value);
    else if (dtype == BW_FLOAT32)
        scalar.f32 = (float)value;
    else if (dtype == BW_COMPLEX64)
        scalar.c64 = __builtin_complex((float)value, (float)imaginary);
    else if (dtype == BW_COMPLEX128)
        scalar.c128 = __builtin_complex(value, imaginary);
    else
        scalar.f64 = value;
    return scalar_constant(vjp, dtype, scalar);
}

bw_ssa *bw_real(bw_vjp *vjp, double value) {
    return bw_number(vjp, bw_result_type(vjp, 0)->dtype, value);
}

bw_ssa *bw_as_real(bw_vjp *vjp, bw_ssa *x) {
    return bw_emit(vjp, "cast", BW_VALUES(x), BW_ATTRS(bw_result_type(vjp, 0)->dtype));
}

double bw_known_real(const bw_ssa *value) {
    const bw_tensor *constant = bw_ssa_constant(value);
    if (constant == NULL || constant->rank != 0 || !bw_dtype_is_inexact(constant->dtype)) return NAN;
    const bw_element_c128 number = bw_scalar_to_complex(constant->dtype, constant->scalar);
    return __imag__ number == 0 ? __real__ number : NAN;
}

bw_ssa *bw_conjugated(bw_vjp *vjp, bw_ssa *x) {
    return bw_is_complex(x) ? BW_EMIT(vjp, "conjugate", x) : x;
}

bw_ssa *bw_times_i(bw_vjp *vjp, bw_ssa *x) {
    if (!bw_is_complex(x)) return BW_EMIT(vjp, "complex", bw_number(vjp, x->type->dtype, 0), x);
    return BW_EMIT(vjp, "complex", BW_EMIT(vjp, "negative", BW_EMIT(vjp, "imag", x)),
                   BW_EMIT(vjp, "real", x));
}

bw_ssa *bw_displacement(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "subtract", x, BW_EMIT(vjp, "stop_gradient", x));
}

bw_ssa *bw_unknown_slope(bw_vjp *vjp, bw_ssa *is_kink, bw_ssa *bend, bw_ssa *x) {
    return BW_EMIT(vjp, "chain", BW_EMIT(vjp, "where", is_kink, bend, bw_real(vjp, 0)), x);
}

bw_ssa *bw_direction(bw_vjp *vjp, bw_ssa *x, bw_ssa *length) {
    bw_ssa *is_zero = BW_EMIT(vjp, "equal", length, bw_real(vjp, 0));
    bw_ssa *at_zero = vjp->is_differentiated ? BW_EMIT(vjp, "chain", x, bw_real(vjp, NAN)) : bw_real(vjp, 0);
    return BW_EMIT(vjp, "where", is_zero, at_zero, BW_EMIT(vjp, "divide", x, length));
}

bw_sizes bw_saved_sizes(bw_vjp *vjp, const bw_type *type) {
    bw_sizes sizes = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        sizes.items[axis] = bw_saved_size(vjp, type->shape[axis]);
    return sizes;
}

bw_ssa *bw_size_of(bw_vjp *vjp, bw_ssa *x, int axis) {
    return bw_emit(vjp, "dim", BW_VALUES(x), BW_ATTRS(axis));
}

bw_sizes bw_sizes_of(bw_vjp *vjp, bw_ssa *x) {
    bw_sizes sizes = {.rank = x->type->rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.items[axis] = bw_size_of(vjp, x, axis);
    return sizes;
}

bw_ssa *bw_zeros(bw_vjp *vjp, const bw_type *type) {
    if (!type->is_list) {
        const bw_sizes sizes = bw_saved_sizes(vjp, type);
        return bw_emit_sized(vjp, "full", bw_number(vjp, type->dtype, 0), &sizes);
    }
    bw_type item = *type;
    for (int axis = 0; axis < item.rank; axis++)
        item.shape[axis] = BW_ANY_SIZE;
    bw_ssa *list = NULL;
    if (vjp->status == BW_OK) vjp->status = bw_build_empty_list(vjp->builder, &item, &list, vjp->err);
    return vjp->status == BW_OK ? list : vjp->stand_in;
}

/* The static size that an integer stands for. */
static int64_t static_size(const bw_ssa *integer) {
    const bw_tensor *constant = bw_ssa_constant(integer);
    if (constant != NULL) return constant->scalar.i64;
    return integer->symbol != 0 ? integer->symbol : BW_ANY_SIZE;
}

/* Sums over the axes that `sizes` lacks, or where it is known to be one. */
static bw_ssa *sum_known_axes(bw_vjp *vjp, bw_ssa *x, const bw_sizes *sizes) {
    const int surplus = x->type->rank - sizes->rank;
    int64_t attrs[1 + BW_MAX_RANK] = {true};
    int count = 1;
    for (int axis = surplus > 0 ? surplus : 0; axis < x->type->rank; axis++)
        if (static_size(sizes->items[axis - surplus]) == 1 && x->type->shape[axis] != 1)
            attrs[count++] = axis;
    if (count > 1) x = bw_emit(vjp, "reduce_sum", BW_VALUES(x), attrs, count);
    if (surplus <= 0) return x;
    attrs[0] = false;
    for (int axis = 0; axis < surplus; axis++)
        attrs[1 + axis] = axis;
    return bw_emit(vjp, "reduce_sum", BW_VALUES(x), attrs, 1 + surplus);
}

bw_ssa *bw_fit(bw_vjp *vjp, bw_ssa *x, const bw_sizes *sizes) {
    x = sum_known_axes(vjp, x, sizes);
    if (vjp->status != BW_OK) return x;
    bool only_stretches = true;
    for (int axis = 0; axis < x->type->rank; axis++) {
        const int64_t size = x->type->shape[axis];
        const int64_t wanted = static_size(sizes->items[axis + sizes->rank - x->type->rank]);
        only_stretches = only_stretches && (size == 1 || bw_sizes_proven_equal(size, wanted));
    }
    bool is_same = only_stretches && x->type->rank == sizes->rank;
    for (int axis = 0; is_same && axis < sizes->rank; axis++)
        is_same = x->type->shape[axis] == static_size(sizes->items[axis]);
    return is_same ? x : bw_emit_sized(vjp, only_stretches ? "broadcast" : "fit", x, sizes);
}

bw_ssa *bw_sum_along(bw_vjp *vjp, bw_ssa *x, int axis) {
    return bw_emit(vjp, "reduce_sum", BW_VALUES(x), BW_ATTRS(true, axis));
}

/* `x[:, ..., :, item]`, with `axis` colons. */
static bw_ssa *index_along(bw_vjp *vjp, bw_ssa *const inputs[], int count, int axis, int64_t item) {
    int64_t items[BW_MAX_RANK + 1];
    for (int i = 0; i < axis; i++)
        items[i] = BW_ITEM_WHOLE_AXIS;
    items[axis] = item;
    return bw_emit(vjp, "index", inputs, count, items, axis + 1);
}

bw_ssa *bw_new_axis(bw_vjp *vjp, bw_ssa *x, int axis) {
    return index_along(vjp, BW_VALUES(x), axis, BW_ITEM_NEW_AXIS);
}

bw_ssa *bw_flip(bw_vjp *vjp, bw_ssa *x, int axis) {
    return index_along(vjp, BW_VALUES(x, bw_integer(vjp, -1)), axis, BW_ITEM_SLICE | BW_SLICE_STEP);
}

bw_ssa *bw_slice_along(bw_vjp *vjp, bw_ssa *x, int axis, bw_ssa *start, bw_ssa *stop) {
    return index_along(vjp, BW_VALUES(x, start, stop), axis, BW_ITEM_SLICE | BW_SLICE_START | BW_SLICE_STOP);
}

bw_ssa *bw_swap_last_axes(bw_vjp *vjp, bw_ssa *x) {
    const int rank = x->type->rank;
    int64_t order[BW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return bw_emit(vjp, "transpose", BW_VALUES(x), order, rank);
}

bw_ssa *bw_triangle(bw_vjp *vjp, const char *op, bw_ssa *x) {
    bw_ssa *rows = BW_EMIT(vjp, "iota", bw_size_of(vjp, x, x->type->rank - 2));
    bw_ssa *columns = BW_EMIT(vjp, "iota", bw_size_of(vjp, x, x->type->rank - 1));
    return BW_EMIT(vjp, op, bw_new_axis(vjp, rows, 1), columns);
}
