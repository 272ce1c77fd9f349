/* The derivatives of the element-wise ops. An adjoint meets a slope through `chain`, so that zero stays zero.
 * At kinks they follow PyTorch. */
#include <float.h>
#include <math.h>

#include "ops/layout.h"
#include "ops/registry.h"
#include "ops/rules.h"

static bw_ssa *plus(bw_vjp *vjp, bw_ssa *x, double constant) {
    return BW_EMIT(vjp, "add", x, bw_real(vjp, constant));
}

static bw_ssa *times(bw_vjp *vjp, bw_ssa *x, double constant) {
    return BW_EMIT(vjp, "multiply", x, bw_real(vjp, constant));
}

static bw_ssa *square(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "multiply", x, x);
}

static bw_ssa *one_minus(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "subtract", bw_real(vjp, 1), x);
}

static bw_ssa *over(bw_vjp *vjp, double constant, bw_ssa *x) {
    return BW_EMIT(vjp, "divide", bw_real(vjp, constant), x);
}

/* 1 - x². The product does not cancel near 1, and the derivative of the difference does not near 0. */
static bw_ssa *one_minus_square(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *product = BW_EMIT(vjp, "multiply", one_minus(vjp, x), plus(vjp, x, 1));
    return BW_EMIT(vjp, "surrogate", BW_EMIT(vjp, "stop_gradient", product), one_minus(vjp, square(vjp, x)));
}

/* Φ(x) + x φ(x) */
static bw_ssa *gelu_slope(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *below = plus(vjp, times(vjp, BW_EMIT(vjp, "erf", times(vjp, x, M_SQRT1_2)), 0.5), 0.5);
    bw_ssa *bell = BW_EMIT(vjp, "exp", times(vjp, square(vjp, x), -0.5));
    bw_ssa *density = times(vjp, bell, 0.5 * M_2_SQRTPI * M_SQRT1_2);
    return BW_EMIT(vjp, "add", below, BW_EMIT(vjp, "chain", x, density));
}

/* The op is x s, where s = sigmoid(linear x + cubic x³). */
static bw_ssa *gelu_tanh_slope(bw_vjp *vjp, bw_ssa *x) {
    const double linear = 2 * M_2_SQRTPI * M_SQRT1_2, cubic = 0.044715 * linear;
    bw_ssa *curve = times(vjp, square(vjp, x), cubic);
    bw_ssa *s = BW_EMIT(vjp, "sigmoid", BW_EMIT(vjp, "multiply", x, plus(vjp, curve, linear)));
    bw_ssa *steepness = BW_EMIT(vjp, "multiply", x, plus(vjp, times(vjp, curve, 3), linear));
    bw_ssa *bump = BW_EMIT(vjp, "multiply", s, one_minus(vjp, s));
    return BW_EMIT(vjp, "add", s, BW_EMIT(vjp, "chain", steepness, bump));
}

/* For the ops whose slope is best had from their result. NULL for the others. */
static bw_ssa *slope_from_result(bw_vjp *vjp, bw_scalar_op op) {
    switch (op) {
    case BW_SCALAR_sqrt:
        return over(vjp, 0.5, bw_saved_result(vjp, 0));
    case BW_SCALAR_cbrt:
        return over(vjp, 1.0 / 3, square(vjp, bw_saved_result(vjp, 0)));
    case BW_SCALAR_exp:
        return bw_saved_result(vjp, 0);
    case BW_SCALAR_exp2:
        return times(vjp, bw_saved_result(vjp, 0), M_LN2);
    case BW_SCALAR_tan:
        return plus(vjp, square(vjp, bw_saved_result(vjp, 0)), 1);
    case BW_SCALAR_tanh:
        return one_minus(vjp, square(vjp, bw_saved_result(vjp, 0)));
    case BW_SCALAR_sigmoid:
        return BW_EMIT(vjp, "multiply", bw_saved_result(vjp, 0), one_minus(vjp, bw_saved_result(vjp, 0)));
    default:
        return NULL;
    }
}

static bw_ssa *slope_from_input(bw_vjp *vjp, bw_scalar_op op, bw_ssa *x) {
    switch (op) {
    case BW_SCALAR_absolute:
        return BW_EMIT(vjp, "sign", x);
    case BW_SCALAR_expm1:
        return BW_EMIT(vjp, "exp", x);
    case BW_SCALAR_log:
        return over(vjp, 1, x);
    case BW_SCALAR_log2:
        return over(vjp, M_LOG2E, x);
    case BW_SCALAR_log10:
        return over(vjp, M_LOG10E, x);
    case BW_SCALAR_log1p:
        return over(vjp, 1, plus(vjp, x, 1));
    case BW_SCALAR_sin:
        return BW_EMIT(vjp, "cos", x);
    case BW_SCALAR_cos:
        return BW_EMIT(vjp, "negative", BW_EMIT(vjp, "sin", x));
    case BW_SCALAR_arcsin:
        return over(vjp, 1, BW_EMIT(vjp, "sqrt", one_minus_square(vjp, x)));
    case BW_SCALAR_arccos:
        return over(vjp, -1, BW_EMIT(vjp, "sqrt", one_minus_square(vjp, x)));
    case BW_SCALAR_sinh:
        return BW_EMIT(vjp, "cosh", x);
    case BW_SCALAR_cosh:
        return BW_EMIT(vjp, "sinh", x);
    case BW_SCALAR_arcsinh:
        return over(vjp, 1, BW_EMIT(vjp, "hypot", x, bw_real(vjp, 1)));
    case BW_SCALAR_arccosh:
        return over(vjp, 1,
                    BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "sqrt", plus(vjp, x, -1)),
                            BW_EMIT(vjp, "sqrt", plus(vjp, x, 1))));
    case BW_SCALAR_arctanh:
        return over(vjp, 1, one_minus_square(vjp, x));
    case BW_SCALAR_erf:
        return times(vjp, BW_EMIT(vjp, "exp", BW_EMIT(vjp, "negative", square(vjp, x))), M_2_SQRTPI);
    case BW_SCALAR_gelu:
        return gelu_slope(vjp, x);
    case BW_SCALAR_gelu_tanh:
        return gelu_tanh_slope(vjp, x);
    default:
        bw_vjp_refuse(vjp, vjp->node->op->name);
        return x;
    }
}

static bw_ssa *exponent_slope(bw_vjp *vjp, bw_ssa *base) {
    bw_ssa *is_zero = BW_EMIT(vjp, "equal", base, bw_real(vjp, 0));
    bw_ssa *logarithm = BW_EMIT(vjp, "log", BW_EMIT(vjp, "where", is_zero, bw_real(vjp, 1), base));
    return BW_EMIT(vjp, "chain", bw_saved_result(vjp, 0), logarithm);
}

/* The sides are halved where their length overflows. */
static bw_ssa *hypot_slope(bw_vjp *vjp, bw_ssa *own, bw_ssa *other) {
    bw_ssa *overflows = BW_EMIT(vjp, "isinf", bw_saved_result(vjp, 0));
    own = BW_EMIT(vjp, "where", overflows, times(vjp, own, 0.5), own);
    other = BW_EMIT(vjp, "where", overflows, times(vjp, other, 0.5), other);
    return bw_direction(vjp, own, BW_EMIT(vjp, "hypot", own, other));
}

static bw_ssa *binary_slope(bw_vjp *vjp, bw_scalar_op op, int input) {
    if (op == BW_SCALAR_multiply || op == BW_SCALAR_chain) return bw_saved_input(vjp, 1 - input);
    if (op == BW_SCALAR_divide) return over(vjp, 1, bw_saved_input(vjp, 1));
    bw_ssa *a = bw_saved_input(vjp, 0), *b = bw_saved_input(vjp, 1);
    bw_ssa *own = input == 0 ? a : b, *other = input == 0 ? b : a;
    switch (op) {
    case BW_SCALAR_power:
    case BW_SCALAR_float_power:
        return exponent_slope(vjp, a);
    case BW_SCALAR_remainder:
    case BW_SCALAR_fmod: /* minus the whole quotient */
        return BW_EMIT(vjp, "rint",
                       BW_EMIT(vjp, "divide", BW_EMIT(vjp, "subtract", bw_saved_result(vjp, 0), a), b));
    case BW_SCALAR_hypot:
        return hypot_slope(vjp, own, other);
    case BW_SCALAR_copysign:
        return BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "sign", a),
                       BW_EMIT(vjp, "copysign", bw_real(vjp, 1), b));
    case BW_SCALAR_logaddexp:
        return BW_EMIT(vjp, "sigmoid", BW_EMIT(vjp, "subtract", own, other));
    case BW_SCALAR_polygamma:
        return BW_EMIT(vjp, "polygamma", plus(vjp, a, 1), b);
    default:
        bw_vjp_refuse(vjp, vjp->node->op->name);
        return a;
    }
}

/* A tie is split evenly. */
static bw_ssa *share_of_extreme(bw_vjp *vjp, const char *loses, int input, bw_ssa *g) {
    bw_ssa *own = bw_saved_input(vjp, input), *other = bw_saved_input(vjp, 1 - input);
    if (vjp->is_differentiated) { /* or the next sweep would take these tests for a second corner */
        own = BW_EMIT(vjp, "stop_gradient", own);
        other = BW_EMIT(vjp, "stop_gradient", other);
    }
    bw_ssa *share = BW_EMIT(vjp, "where", BW_EMIT(vjp, "equal", own, other), times(vjp, g, 0.5), g);
    return BW_EMIT(vjp, "where", BW_EMIT(vjp, loses, own, other), bw_real(vjp, 0), share);
}

/* Whether `fmax` or `fmin` takes its first input, as it does in a tie. */
static bw_ssa *takes_first(bw_vjp *vjp, const char *wins) {
    bw_ssa *a = bw_saved_input(vjp, 0), *b = bw_saved_input(vjp, 1);
    return BW_EMIT(vjp, "bitwise_or", BW_EMIT(vjp, wins, a, b), BW_EMIT(vjp, "isnan", b));
}

static bw_ssa *share_if(bw_vjp *vjp, bw_ssa *test, bool outcome, bw_ssa *g) {
    bw_ssa *zero = bw_real(vjp, 0);
    return BW_EMIT(vjp, "where", test, outcome ? g : zero, outcome ? zero : g);
}

static bw_ssa *chained(bw_vjp *vjp, bw_ssa *g, bw_ssa *slope) {
    /* `chain` can stretch the adjoint of a sum by itself, and then fuses with what made it. */
    const bool is_stretched = bw_is_made_by(g, &bw_op_broadcast);
    if (is_stretched && bw_shapes_proven_equal(g->type, slope->type)) g = g->node->inputs[0];
    return BW_EMIT(vjp, "chain", g, slope);
}

/* For a slope that may be out of range where the share is not: it meets the adjoint one factor at a time. */
static bw_ssa *chained_twice(bw_vjp *vjp, bw_ssa *g, bw_ssa *first, bw_ssa *second) {
    return BW_EMIT(vjp, "chain", chained(vjp, g, first), second);
}

static bw_ssa *share_by_slope(bw_vjp *vjp, bw_scalar_op op, int input, bw_ssa *g) {
    bw_ssa *slope = vjp->node->input_count == 2 ? binary_slope(vjp, op, input) : slope_from_result(vjp, op);
    if (slope == NULL) slope = slope_from_input(vjp, op, bw_saved_input(vjp, 0));
    return chained(vjp, g, slope);
}

/* p xᵖ⁻¹. For a negative p that power leaves the range before the result does, so it is taken as xᵖ / x. */
static bw_ssa *share_of_base(bw_vjp *vjp, bw_ssa *g) {
    bw_ssa *base = bw_saved_input(vjp, 0), *exponent = bw_saved_input(vjp, 1);
    const double known = bw_known_real(exponent);
    if (known < 0)
        return chained_twice(vjp, g, bw_saved_result(vjp, 0), BW_EMIT(vjp, "divide", exponent, base));
    bw_ssa *lower =
        BW_EMIT(vjp, "power", base, isnan(known) ? plus(vjp, exponent, -1) : bw_real(vjp, known - 1));
    if (known >= 0) return chained(vjp, g, BW_EMIT(vjp, "chain", exponent, lower));
    bw_ssa *is_negative = BW_EMIT(vjp, "less", exponent, bw_real(vjp, 0));
    return chained_twice(
        vjp, g, BW_EMIT(vjp, "where", is_negative, bw_saved_result(vjp, 0), lower),
        BW_EMIT(vjp, "where", is_negative, BW_EMIT(vjp, "divide", exponent, base), exponent));
}

/* other / (own² + other²), at a scale where the squares are in range. */
static bw_ssa *share_of_angle(bw_vjp *vjp, bw_ssa *g, bw_ssa *own, bw_ssa *other, double sign) {
    bw_ssa *size = BW_EMIT(vjp, "maximum", BW_EMIT(vjp, "absolute", own), BW_EMIT(vjp, "absolute", other));
    size = BW_EMIT(vjp, "minimum", size, bw_real(vjp, size->type->dtype == BW_FLOAT32 ? FLT_MAX : DBL_MAX));
    size = BW_EMIT(vjp, "stop_gradient", size);
    own = BW_EMIT(vjp, "divide", own, size);
    other = BW_EMIT(vjp, "divide", other, size);
    bw_ssa *squares = BW_EMIT(vjp, "add", square(vjp, own), square(vjp, other));
    return chained_twice(vjp, g, over(vjp, sign, size), BW_EMIT(vjp, "chain", other, over(vjp, 1, squares)));
}

/* NULL if it is zero. */
static bw_ssa *share_of(bw_vjp *vjp, bw_scalar_op op, int input, bw_ssa *g) {
    if (bw_is_complex(vjp->node->inputs[input]) || bw_is_complex(vjp->node->results[0])) {
        bw_ssa *share = bw_complex_share(vjp, op, input, g);
        if (share != NULL) return share;
    }
    switch (op) {
    case BW_SCALAR_floor_divide:
    case BW_SCALAR_sign:
    case BW_SCALAR_floor:
    case BW_SCALAR_ceil:
    case BW_SCALAR_trunc:
    case BW_SCALAR_rint:
        return NULL;
    case BW_SCALAR_add:
        return g;
    case BW_SCALAR_subtract:
        return input == 0 ? g : BW_EMIT(vjp, "negative", g);
    case BW_SCALAR_negative:
        return BW_EMIT(vjp, "negative", g);
    case BW_SCALAR_reciprocal:
        return BW_EMIT(vjp, "negative",
                       chained_twice(vjp, g, bw_saved_result(vjp, 0), bw_saved_result(vjp, 0)));
    case BW_SCALAR_divide:
        if (input == 0) return share_by_slope(vjp, op, input, g);
        return BW_EMIT(vjp, "negative",
                       chained_twice(vjp, g, bw_saved_result(vjp, 0), binary_slope(vjp, op, 0)));
    case BW_SCALAR_power:
    case BW_SCALAR_float_power:
        return input == 0 ? share_of_base(vjp, g) : share_by_slope(vjp, op, input, g);
    case BW_SCALAR_arctan:
        return share_of_angle(vjp, g, bw_saved_input(vjp, 0), bw_real(vjp, 1), 1);
    case BW_SCALAR_arctan2:
        return share_of_angle(vjp, g, bw_saved_input(vjp, input), bw_saved_input(vjp, 1 - input),
                              input == 0 ? 1 : -1);
    case BW_SCALAR_nextafter:
        return input == 0 ? g : NULL;
    case BW_SCALAR_polygamma:
        return input == 1 ? share_by_slope(vjp, op, input, g) : NULL;
    case BW_SCALAR_copysign:
        return input == 0 ? share_by_slope(vjp, op, input, g) : NULL;
    case BW_SCALAR_remainder:
    case BW_SCALAR_fmod:
        return input == 0 ? g : share_by_slope(vjp, op, input, g);
    case BW_SCALAR_maximum:
        return share_of_extreme(vjp, "less", input, g);
    case BW_SCALAR_minimum:
        return share_of_extreme(vjp, "greater", input, g);
    case BW_SCALAR_fmax:
        return share_if(vjp, takes_first(vjp, "greater_equal"), input == 0, g);
    case BW_SCALAR_fmin:
        return share_if(vjp, takes_first(vjp, "less_equal"), input == 0, g);
    case BW_SCALAR_where:
        return share_if(vjp, bw_saved_input(vjp, 0), input == 1, g);
    default:
        return share_by_slope(vjp, op, input, g);
    }
}

/* At a corner the slope's own derivative is unknown. Where the slope is infinite, so is its product with an
 * adjoint that only happens to be zero. */
static bw_ssa *share_of_bend(bw_vjp *vjp, bw_scalar_op op, int input, bw_ssa *bend) {
    bw_ssa *zero = bw_real(vjp, 0);
    if (op == BW_SCALAR_absolute || op == BW_SCALAR_copysign || op == BW_SCALAR_hypot) {
        bw_ssa *is_corner = BW_EMIT(vjp, "equal", bw_saved_result(vjp, 0), zero);
        return bw_unknown_slope(vjp, is_corner, bend, bw_saved_input(vjp, input));
    }
    bw_ssa *slope = share_of(vjp, op, input, bw_real(vjp, 1));
    bw_ssa *is_steep = bw_is_complex(slope) ? BW_EMIT(vjp, "invert", BW_EMIT(vjp, "isfinite", slope))
                                            : BW_EMIT(vjp, "isinf", slope);
    bw_ssa *is_hidden = BW_EMIT(vjp, "bitwise_and", is_steep, BW_EMIT(vjp, "equal", vjp->adjoints[0], zero));
    return BW_EMIT(vjp, "where", is_hidden, bend, zero);
}

/* NaN where a zero slope has met an adjoint that is not finite. */
static bw_ssa *unless_cancelled(bw_vjp *vjp, bw_ssa *share) {
    bw_ssa *unknown =
        BW_EMIT(vjp, "where", BW_EMIT(vjp, "equal", share, bw_real(vjp, 0)), bw_real(vjp, NAN), share);
    return BW_EMIT(vjp, "where", BW_EMIT(vjp, "isfinite", vjp->adjoints[0]), share, unknown);
}

bw_ssa *bw_scalar_share(bw_vjp *vjp, int input, bw_ssa *g) {
    return share_of(vjp, (bw_scalar_op)vjp->node->op->variant, input, g);
}

/* What was broadcast and subtracted is summed first, so that only the sums are negated. */
static bw_ssa *adjoint_for(bw_vjp *vjp, bw_scalar_op op, int input) {
    if (op != BW_SCALAR_subtract || input == 0) return vjp->adjoints[0];
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, input));
    return bw_fit(vjp, vjp->adjoints[0], &sizes);
}

void bw_vjp_scalar_op(bw_vjp *vjp) {
    const bw_scalar_op op = (bw_scalar_op)vjp->node->op->variant;
    bw_ssa *bend = bw_bend_of(vjp, 0);
    for (int input = 0; input < vjp->node->input_count; input++) {
        bw_ssa *share = bw_wants(vjp, input) ? share_of(vjp, op, input, adjoint_for(vjp, op, input)) : NULL;
        if (share == NULL) continue;
        bw_give(vjp, input, bw_is_flat_under_root(vjp) ? unless_cancelled(vjp, share) : share);
        if (bend != NULL) bw_give(vjp, input, share_of_bend(vjp, op, input, bend));
    }
}

void bw_vjp_squared_root(bw_vjp *vjp, bw_scalar_op op, bw_ssa *g) {
    for (int input = 0; input < vjp->node->input_count; input++) {
        if (!bw_wants(vjp, input)) continue;
        if (op == BW_SCALAR_sqrt) {
            bw_give(vjp, input, g);
        } else {
            bw_ssa *x = bw_conjugated(vjp, bw_saved_input(vjp, input));
            bw_give(vjp, input, chained(vjp, g, BW_EMIT(vjp, "add", x, x)));
        }
    }
}
