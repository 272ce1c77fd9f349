/* Ops on scalars. One of Python's becomes NumPy's, after a check for the cases in which it raises. */
#include "ir/fold.h"
#include "ir/structure.h"
#include "loops/lowering/lowering.h"
#include "passes/lengths.h"

bw_stmt *bw_lower_map(bw_lowering *self, const bw_node *node, bw_stmt *const inputs[]) {
    if (node->op == &bw_op_cast) return bw_make_cast(self->b, node->results[0]->type->dtype, inputs[0]);
    return bw_make_map(self->b, (bw_scalar_op)node->op->variant, inputs, node->input_count);
}

static bw_stmt *apply(bw_lowering *self, const bw_node *node) {
    bw_stmt *operands[BW_MOST_OPERANDS];
    const int count = bw_list_operands(self, operands);
    return bw_make(self->b, (bw_stmt){BW_STMT_APPLY, node->results[0]->type->dtype, .args = operands,
                                      .arg_count = count, .node = node});
}

/* ---- Integers ---- */

static bw_stmt *is_within(bw_nest_builder *b, bw_stmt *x, int64_t least, int64_t greatest) {
    /* What varies with the data is likelier to be large, and would send the loop to its checked version. */
    if (x->follows_counter &&
        bw_assume_within(b, x, (bw_affine){.constant = least}, (bw_affine){.constant = greatest}))
        return bw_make_truth(b, true);
    bw_stmt *is_high_enough = BW_MAP(b, less_equal, bw_make_integer(b, least), x);
    return BW_MAP(b, bitwise_and, is_high_enough, BW_MAP(b, less_equal, x, bw_make_integer(b, greatest)));
}

static bw_stmt *fits_with_constant(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, int64_t constant) {
    if (op == BW_SCALAR_multiply) return is_within(b, x, INT64_MIN / constant, INT64_MAX / constant);
    const int64_t added = op == BW_SCALAR_add ? constant : -constant;
    return is_within(b, x, added < 0 ? INT64_MIN - added : INT64_MIN,
                     added > 0 ? INT64_MAX - added : INT64_MAX);
}

static bool is_surely_small(bw_nest_builder *b, bw_stmt *x, int bits) {
    const bw_wide limit = (bw_wide)1 << bits;
    return bw_assume_within(b, x, (bw_affine){.constant = -limit}, (bw_affine){.constant = limit});
}

static bw_stmt *fits(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    if (bw_is_constant(x) && !bw_is_constant(y) && op != BW_SCALAR_subtract) return fits(b, op, y, x);
    bw_stmt wrapping = {BW_STMT_MAP, BW_INT64, .variant = (int)op, BW_ARGS(x, y)};
    bw_set_range(&wrapping);
    if (wrapping.is_exact) return bw_make_truth(b, true);
    if (bw_is_constant(y) && y->low > (op == BW_SCALAR_multiply ? 0 : INT64_MIN))
        return fits_with_constant(b, op, x, y->low);
    const int bits = op == BW_SCALAR_multiply ? 31 : 61;
    if ((x->follows_counter || y->follows_counter) && is_surely_small(b, x, bits) &&
        is_surely_small(b, y, bits))
        return bw_make_truth(b, true);
    return bw_make_merged(b, (bw_stmt){BW_STMT_FITS, BW_BOOL, .variant = (int)op, BW_ARGS(x, y)});
}

static bw_stmt *checked(bw_lowering *self, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    if (bw_entry_of(&self->uses, self->node->results[0])->is_unchecked)
        return bw_make_map(self->b, op, (bw_stmt *[]){x, y}, 2);
    bw_check_op(self, fits(self->b, op, x, y));
    return bw_make_exact(self->b, op, x, y);
}

static bw_stmt *differs(bw_nest_builder *b, bw_stmt *x, int64_t value) {
    bw_stmt *other =
        x->dtype == BW_INT64 ? bw_make_integer(b, value) : bw_make_number(b, x->dtype, (double)value);
    return BW_MAP(b, not_equal, x, other);
}

static bw_stmt *is_natural(bw_nest_builder *b, bw_stmt *x) {
    return BW_MAP(b, less_equal, bw_make_number(b, x->dtype, 0), x);
}

static bw_stmt *lower_int(bw_lowering *self, bw_stmt *x) {
    bw_nest_builder *b = self->b;
    bw_stmt *whole = bw_make_cast(b, BW_INT64, x);
    if (x->dtype == BW_UINT64) bw_check_op(self, is_natural(b, whole));
    if (bw_dtype_is_float(x->dtype))
        bw_check_op(self,
                    BW_MAP(b, bitwise_and, BW_MAP(b, less_equal, bw_make_number(b, x->dtype, -0x1p63), x),
                           BW_MAP(b, less, x, bw_make_number(b, x->dtype, 0x1p63))));
    return whole;
}

static bw_stmt *lower_narrow(bw_lowering *self, bw_dtype dtype, bw_stmt *x) {
    bw_stmt any = {.kind = BW_STMT_INPUT, .dtype = dtype};
    bw_set_range(&any);
    bw_check_op(self, is_within(self->b, x, dtype == BW_UINT64 ? 0 : any.low, any.high));
    return bw_make_cast(self->b, dtype, x);
}

/* ---- Ops with a quick way that does not always serve ---- */

/* The quick result if the test holds, and otherwise what `slow` makes. */
static bw_stmt *quick_or_slow(bw_lowering *self, bw_stmt *test, bw_stmt *quick,
                              bw_stmt *(*slow)(bw_lowering *self, const bw_node *node)) {
    bw_nest_builder *b = self->b;
    if (bw_equals(test, 1)) return quick;
    bw_stmt *result = bw_make_variable(b, quick->dtype);
    bw_make_set(b, result, quick);
    const bw_branch branch = bw_start_branch(b, test);
    branch.stmt->blocks[1]->is_rare = true;
    bw_enter_side(b, &branch, false);
    bw_make_set(b, result, slow(self, self->node));
    bw_leave_side(b, &branch);
    bw_finish_branch(b, &branch);
    return bw_make_get(b, result);
}

static bw_stmt *lower_true_division(bw_lowering *self, bw_stmt *x, bw_stmt *y) {
    bw_nest_builder *b = self->b;
    bw_check_op(self, differs(b, y, 0));
    if (y->dtype == BW_FLOAT64) return BW_MAP(b, divide, x, y);
    const int64_t limit = (INT64_C(1) << 53) - 1;
    bw_stmt *are_exact =
        BW_MAP(b, bitwise_and, is_within(b, x, -limit, limit), is_within(b, y, -limit, limit));
    return quick_or_slow(self, are_exact,
                         BW_MAP(b, divide, bw_make_cast(b, BW_FLOAT64, x), bw_make_cast(b, BW_FLOAT64, y)),
                         apply);
}

/* Part 0 or 1 of what a `hypot` or a complex `abs` takes. */
static bw_stmt *leg_of(bw_lowering *self, const bw_node *node, int leg) {
    if (node->op == &bw_op_hypot) return bw_scalar_of(self, node->inputs[leg]);
    bw_stmt *z = bw_scalar_of(self, node->inputs[0]);
    return leg == 0 ? BW_MAP(self->b, real, z) : BW_MAP(self->b, imag, z);
}

static bw_stmt *exact_length(bw_lowering *self, const bw_node *node) {
    bw_nest_builder *b = self->b;
    bw_stmt *x = leg_of(self, node, 0), *y = leg_of(self, node, 1), *length = BW_MAP(b, hypot, x, y);
    if (node->op == &bw_op_hypot) return length;
    bw_stmt *was_infinite = BW_MAP(b, bitwise_or, BW_MAP(b, isinf, x), BW_MAP(b, isinf, y));
    bw_check_op(self, BW_MAP(b, bitwise_or, BW_MAP(b, invert, BW_MAP(b, isinf, length)), was_infinite));
    return length;
}

/* As bw_try_rough_length has it. */
static bw_stmt *lower_length(bw_lowering *self, const bw_node *node) {
    bw_nest_builder *b = self->b;
    const bw_ssa *compared = bw_limit_of_length(node);
    if (compared == NULL || compared == node->results[0] ||
        !bw_is_used_at_once(bw_entry_of(&self->uses, node->results[0])))
        return exact_length(self, node);
    bw_stmt *x = leg_of(self, node, 0), *y = leg_of(self, node, 1), *limit = bw_scalar_of(self, compared);
    bw_stmt *rough = BW_MAP(b, sqrt, BW_MAP(b, add, BW_MAP(b, multiply, x, x), BW_MAP(b, multiply, y, y)));
    bw_stmt *is_in_range =
        BW_MAP(b, bitwise_and, BW_MAP(b, less, rough, bw_make_number(b, BW_FLOAT64, 1e150)),
               BW_MAP(b, less, bw_make_number(b, BW_FLOAT64, 1e-140), limit));
    bw_stmt *margin = BW_MAP(b, multiply, bw_make_number(b, BW_FLOAT64, 0x1p-48), limit);
    bw_stmt *is_clear = BW_MAP(b, less, margin, BW_MAP(b, absolute, BW_MAP(b, subtract, rough, limit)));
    return quick_or_slow(self, BW_MAP(b, bitwise_and, is_in_range, is_clear), rough, exact_length);
}

/* ---- By op ---- */

static bw_stmt *lower_python_complex(bw_lowering *self, const bw_node *node, bw_stmt *x, bw_stmt *y) {
    if (node->op == &bw_op_py_multiply) return bw_make_plain_product(self->b, x, y);
    if (node->op == &bw_op_py_absolute) return lower_length(self, node);
    return apply(self, node);
}

static bw_stmt *lower_python_op(bw_lowering *self, const bw_node *node, bw_stmt *x, bw_stmt *y) {
    bw_nest_builder *b = self->b;
    const bw_op *op = node->op;
    if (op == &bw_op_py_add) return checked(self, BW_SCALAR_add, x, y);
    if (op == &bw_op_py_subtract) return checked(self, BW_SCALAR_subtract, x, y);
    if (op == &bw_op_py_multiply) return checked(self, BW_SCALAR_multiply, x, y);
    if (op == &bw_op_py_negative) return checked(self, BW_SCALAR_subtract, bw_make_integer(b, 0), x);
    if (op == &bw_op_py_divide) return lower_true_division(self, x, y);
    if (op == &bw_op_py_int) return lower_int(self, x);
    if (op == &bw_op_narrow) return lower_narrow(self, node->results[0]->type->dtype, x);
    if (op == &bw_op_py_absolute) {
        bw_check_op(self, differs(b, x, INT64_MIN));
        return BW_MAP(b, absolute, x);
    }
    if (op == &bw_op_py_floor_divide || op == &bw_op_py_remainder) {
        bw_check_op(self, differs(b, y, 0));
        if (op == &bw_op_py_remainder) return BW_MAP(b, remainder, x, y);
        if (y->dtype == BW_INT64)
            bw_check_op(self, BW_MAP(b, bitwise_or, differs(b, y, -1), differs(b, x, INT64_MIN)));
        return BW_MAP(b, floor_divide, x, y);
    }
    if (op == &bw_op_py_right_shift || op == &bw_op_py_left_shift) {
        bw_check_op(self, is_natural(b, y));
        if (op == &bw_op_py_right_shift) return BW_MAP(b, right_shift, x, y);
        bw_stmt *shifted = BW_MAP(b, left_shift, x, y);
        bw_check_op(self, BW_MAP(b, equal, BW_MAP(b, right_shift, shifted, y), x));
        return shifted;
    }
    return apply(self, node);
}

static bw_stmt *lower_value(bw_lowering *self, const bw_node *node) {
    if (node->input_count == 0 || node->input_count > 3) return apply(self, node);
    bw_stmt *inputs[3];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = bw_scalar_of(self, node->inputs[i]);
    bw_stmt *x = inputs[0], *y = inputs[node->input_count - 1];
    if (node->op == &bw_op_hypot) return lower_length(self, node);
    if ((node->op->traits & BW_TRAIT_ELEMENTWISE) == 0)
        return bw_dtype_is_complex(x->dtype) ? lower_python_complex(self, node, x, y)
                                             : lower_python_op(self, node, x, y);
    if (node->op == &bw_op_power && bw_dtype_is_signed(y->dtype)) bw_check_op(self, is_natural(self->b, y));
    return bw_lower_map(self, node, inputs);
}

bool bw_lower_scalar_op(bw_lowering *self, const bw_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->type->rank > 0) return false;
    }
    if (node->op == &bw_op_check || node->op == &bw_op_raise) {
        bw_check_op(self, node->op == &bw_op_raise ? bw_make_truth(self->b, false)
                                                   : bw_scalar_of(self, node->inputs[0]));
        return true;
    }
    const bool is_plain = bw_op_is_pure(node->op) || node->op->run_on_scalars != NULL;
    if (!is_plain || node->result_count != 1 || node->results[0]->type->rank > 0) return false;
    bw_bind_scalar(self, node->results[0], lower_value(self, node));
    return true;
}
