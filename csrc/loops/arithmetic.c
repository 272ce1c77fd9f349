/* Scalar ops, and the rules that simplify them. No rule changes a bit of any result. */
#include "loops/builder.h"

static bw_dtype result_dtype(bw_scalar_op op, bw_dtype dtype) {
    enum { SAME, BOOL, PART, PAIR };
#define RESULT(name, arity, dtypes, result, ...) result,
    static const char results[] = {BW_SCALAR_OPS(RESULT)};
    switch (results[op]) {
    case BOOL:
        return BW_BOOL;
    case PART:
        return bw_dtype_part(dtype);
    case PAIR:
        return dtype == BW_FLOAT32 ? BW_COMPLEX64 : BW_COMPLEX128;
    default:
        return dtype;
    }
}

/* Each of the simplify_ functions gives NULL if it finds nothing. */

static bw_stmt *simplify_truth(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    if (op == BW_SCALAR_invert && bw_is_constant(x)) return bw_make_truth(b, bw_equals(x, 0));
    if (op == BW_SCALAR_invert) return bw_is_map(x, BW_SCALAR_invert) ? x->args[0] : NULL;
    if (op != BW_SCALAR_bitwise_and && op != BW_SCALAR_bitwise_or) return NULL;
    const int neutral = op == BW_SCALAR_bitwise_and;
    if (x == y || bw_equals(y, neutral) || bw_equals(x, !neutral)) return x;
    return bw_equals(x, neutral) || bw_equals(y, !neutral) ? y : NULL;
}

static bw_stmt *simplify_choice(bw_nest_builder *b, bw_stmt *test, bw_stmt *x, bw_stmt *y) {
    if (x == y || bw_equals(test, 1)) return x;
    if (bw_equals(test, 0)) return y;
    if (x->dtype != BW_BOOL) return NULL;
    if (bw_equals(y, 0)) return BW_MAP(b, bitwise_and, test, x);
    if (bw_equals(x, 1)) return BW_MAP(b, bitwise_or, test, y);
    return bw_equals(x, 0) ? BW_MAP(b, bitwise_and, BW_MAP(b, invert, test), y) : NULL;
}

static bw_stmt *simplify_order(bw_nest_builder *b, bw_stmt *x, bw_stmt *y, int least_gap) {
    if (bw_proves_gap(b->facts, x, y, least_gap)) return bw_make_truth(b, true);
    return bw_proves_gap(b->facts, y, x, 1 - least_gap) ? bw_make_truth(b, false) : NULL;
}

static bw_stmt *simplify_equality(bw_nest_builder *b, bw_stmt *x, bw_stmt *y, bool is_wanted) {
    if (x->kind == BW_STMT_CAST && x->args[0]->dtype == BW_BOOL && bw_equals(y, 0))
        return is_wanted ? BW_MAP(b, invert, x->args[0]) : x->args[0];
    if (bw_proves_gap(b->facts, x, y, 1) || bw_proves_gap(b->facts, y, x, 1))
        return bw_make_truth(b, !is_wanted);
    const bool are_equal = bw_proves_gap(b->facts, x, y, 0) && bw_proves_gap(b->facts, y, x, 0);
    return are_equal ? bw_make_truth(b, is_wanted) : NULL;
}

static bw_stmt *simplify_difference(bw_nest_builder *b, bw_stmt *x, bw_stmt *y) {
    if (bw_equals(y, 0)) return x;
    const bw_affine gap = bw_affine_difference(bw_modular_affine_of(x), bw_modular_affine_of(y));
    return gap.is_lost || gap.count > 0 ? NULL : bw_make_integer(b, (int64_t)(uint64_t)gap.constant);
}

static bw_stmt *simplify_division(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    if (op == BW_SCALAR_floor_divide && bw_equals(y, -1)) return BW_MAP(b, negative, x);
    if (!bw_is_constant(y) || y->low <= 0) return NULL;
    if (bw_is_constant(x) && x->low >= 0)
        return bw_make_integer(b, op == BW_SCALAR_remainder ? x->low % y->low : x->low / y->low);
    if ((y->low & (y->low - 1)) != 0) return NULL;
    if (op == BW_SCALAR_remainder) return BW_MAP(b, bitwise_and, x, bw_make_integer(b, y->low - 1));
    return y->low == 1 ? x : BW_MAP(b, right_shift, x, bw_make_integer(b, __builtin_ctzll((uint64_t)y->low)));
}

static bw_stmt *simplify_integers(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    switch (op) {
    case BW_SCALAR_add:
        return bw_equals(y, 0) ? x : NULL;
    case BW_SCALAR_subtract:
        return simplify_difference(b, x, y);
    case BW_SCALAR_multiply:
        return bw_equals(y, 1) ? x : NULL;
    case BW_SCALAR_negative:
        return BW_MAP(b, subtract, bw_make_integer(b, 0), x);
    case BW_SCALAR_floor_divide:
    case BW_SCALAR_remainder:
        return simplify_division(b, op, x, y);
    case BW_SCALAR_maximum:
    case BW_SCALAR_minimum:
        if (bw_proves_gap(b->facts, y, x, 0)) return op == BW_SCALAR_maximum ? x : y;
        if (bw_proves_gap(b->facts, x, y, 0)) return op == BW_SCALAR_maximum ? y : x;
        return NULL;
    case BW_SCALAR_less:
    case BW_SCALAR_less_equal:
        return simplify_order(b, x, y, op == BW_SCALAR_less);
    case BW_SCALAR_equal:
    case BW_SCALAR_not_equal:
        return simplify_equality(b, x, y, op == BW_SCALAR_equal);
    default:
        return NULL;
    }
}

typedef struct parts {
    bw_stmt *re, *im;
} parts;

static parts parts_of(bw_nest_builder *b, bw_stmt *value) {
    bw_stmt *re = BW_MAP(b, real, value);
    return (parts){re, BW_MAP(b, imag, value)};
}

bw_stmt *bw_make_plain_product(bw_nest_builder *b, bw_stmt *x, bw_stmt *y) {
    const parts u = parts_of(b, x), v = parts_of(b, y);
    return BW_MAP(b, complex,
                  BW_MAP(b, subtract, BW_MAP(b, multiply, u.re, v.re), BW_MAP(b, multiply, u.im, v.im)),
                  BW_MAP(b, add, BW_MAP(b, multiply, u.re, v.im), BW_MAP(b, multiply, u.im, v.re)));
}

/* As kernels/math/scalar_complex.inc has them. */
static bw_stmt *simplify_complex(bw_nest_builder *b, bw_scalar_op op, bw_stmt *const args[], int count) {
    if (op == BW_SCALAR_real || op == BW_SCALAR_imag)
        return bw_is_map(args[0], BW_SCALAR_complex) ? args[0]->args[op == BW_SCALAR_imag] : NULL;
    const parts u = parts_of(b, args[count > 2]), v = parts_of(b, args[count - 1]);
    switch (op) {
    case BW_SCALAR_add:
        return BW_MAP(b, complex, BW_MAP(b, add, u.re, v.re), BW_MAP(b, add, u.im, v.im));
    case BW_SCALAR_subtract:
        return BW_MAP(b, complex, BW_MAP(b, subtract, u.re, v.re), BW_MAP(b, subtract, u.im, v.im));
    case BW_SCALAR_multiply:
        return BW_MAP(b, complex,
                      bw_make_fma(b, u.re, v.re, BW_MAP(b, negative, BW_MAP(b, multiply, u.im, v.im))),
                      bw_make_fma(b, u.re, v.im, BW_MAP(b, multiply, u.im, v.re)));
    case BW_SCALAR_negative:
        return BW_MAP(b, complex, BW_MAP(b, negative, u.re), BW_MAP(b, negative, u.im));
    case BW_SCALAR_conjugate:
        return BW_MAP(b, complex, u.re, BW_MAP(b, negative, u.im));
    case BW_SCALAR_where:
        return BW_MAP(b, complex, BW_MAP(b, where, args[0], u.re, v.re),
                      BW_MAP(b, where, args[0], u.im, v.im));
    default:
        return NULL;
    }
}

static bool commutes(bw_scalar_op op) {
    return op == BW_SCALAR_add || op == BW_SCALAR_multiply || op == BW_SCALAR_maximum ||
           op == BW_SCALAR_minimum;
}

static bw_stmt *make_map(bw_nest_builder *b, bw_scalar_op op, bw_stmt *const args[], int count,
                         bool is_exact) {
    bw_stmt *x = args[0], *y = args[count - 1], *simpler = NULL;
    if (op == BW_SCALAR_greater) return BW_MAP(b, less, y, x);
    if (op == BW_SCALAR_greater_equal) return BW_MAP(b, less_equal, y, x);
    if (y->dtype == BW_INT64 && commutes(op) && bw_is_constant(x) && !bw_is_constant(y))
        return make_map(b, op, (bw_stmt *[]){y, x}, 2, is_exact);

    if (bw_dtype_is_complex(y->dtype))
        simpler = simplify_complex(b, op, args, count);
    else if (op == BW_SCALAR_where)
        simpler = simplify_choice(b, x, args[1], y);
    else if (y->dtype == BW_BOOL)
        simpler = simplify_truth(b, op, x, y);
    else if (y->dtype == BW_INT64)
        simpler = simplify_integers(b, op, x, y);
    if (simpler != NULL) return simpler;
    return bw_make_merged(b, (bw_stmt){BW_STMT_MAP, result_dtype(op, y->dtype), .variant = (int)op,
                                       .args = (bw_stmt **)args, .arg_count = count, .is_exact = is_exact});
}

bw_stmt *bw_make_map(bw_nest_builder *b, bw_scalar_op op, bw_stmt *const args[], int count) {
    return make_map(b, op, args, count, false);
}

bw_stmt *bw_make_exact(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    return make_map(b, op, (bw_stmt *[]){x, y}, 2, true);
}

bw_stmt *bw_make_cast(bw_nest_builder *b, bw_dtype dtype, bw_stmt *value) {
    if (value->dtype == dtype) return value;
    if (!bw_dtype_is_complex(dtype)) return bw_make_merged(b, (bw_stmt){BW_STMT_CAST, dtype, BW_ARGS(value)});
    const bw_dtype part = bw_dtype_part(dtype);
    const parts given =
        bw_dtype_is_complex(value->dtype) ? parts_of(b, value) : (parts){value, bw_make_number(b, part, 0)};
    return BW_MAP(b, complex, bw_make_cast(b, part, given.re), bw_make_cast(b, part, given.im));
}

bw_stmt *bw_make_fma(bw_nest_builder *b, bw_stmt *x, bw_stmt *y, bw_stmt *addend) {
    return bw_make_merged(b, (bw_stmt){BW_STMT_FMA, x->dtype, BW_ARGS(x, y, addend)});
}
