/* The derivatives of the element-wise ops that take complex numbers apart, or have cuts. */
#include <math.h>

#include "ops/rules.h"

/* z + constant. A zero imaginary part keeps its sign, which picks the side of a cut. */
static bw_ssa *shifted(bw_vjp *vjp, bw_ssa *z, double constant) {
    return BW_EMIT(vjp, "subtract", z, bw_real(vjp, -constant));
}

/* g / (f(1 + z) f(1 - z)), where f is the square root or nothing. The product itself may be out of range. */
static bw_ssa *over_both_sides(bw_vjp *vjp, bw_ssa *g, bw_ssa *z, bool takes_roots) {
    bw_ssa *sides[] = {shifted(vjp, z, 1), shifted(vjp, BW_EMIT(vjp, "negative", z), 1)};
    for (int i = 0; i < 2; i++) {
        bw_ssa *factor = takes_roots ? BW_EMIT(vjp, "sqrt", sides[i]) : sides[i];
        g = BW_EMIT(vjp, "chain", g, BW_EMIT(vjp, "reciprocal", factor));
    }
    return g;
}

static bw_ssa *share_of_arccosh(bw_vjp *vjp, bw_ssa *g, bw_ssa *z) {
    bw_ssa *below = BW_EMIT(vjp, "sqrt", shifted(vjp, z, -1)),
           *above = BW_EMIT(vjp, "sqrt", shifted(vjp, z, 1));
    return BW_EMIT(vjp, "chain", g, BW_EMIT(vjp, "reciprocal", BW_EMIT(vjp, "multiply", below, above)));
}

/* The parts are halved where their length overflows. */
static bw_ssa *share_of_length(bw_vjp *vjp, bw_ssa *g, bw_ssa *z) {
    bw_ssa *overflows = BW_EMIT(vjp, "isinf", bw_saved_result(vjp, 0));
    bw_ssa *scale = BW_EMIT(vjp, "where", overflows, bw_real(vjp, 0.5), bw_real(vjp, 1));
    bw_ssa *x = BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "real", z), scale);
    bw_ssa *y = BW_EMIT(vjp, "negative", BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "imag", z), scale));
    bw_ssa *length = BW_EMIT(vjp, "absolute", BW_EMIT(vjp, "complex", x, y));
    return BW_EMIT(vjp, "complex", BW_EMIT(vjp, "chain", g, bw_direction(vjp, x, length)),
                   BW_EMIT(vjp, "chain", g, bw_direction(vjp, y, length)));
}

/* z / |z| turns by Im(dz / z). */
static bw_ssa *share_of_sign(bw_vjp *vjp, bw_ssa *g, bw_ssa *z) {
    bw_ssa *is_zero = BW_EMIT(vjp, "equal", z, bw_real(vjp, 0));
    bw_ssa *sign = BW_EMIT(vjp, "where", is_zero, bw_real(vjp, NAN), bw_saved_result(vjp, 0));
    bw_ssa *torque = BW_EMIT(vjp, "imag", BW_EMIT(vjp, "chain", g, sign));
    return BW_EMIT(vjp, "chain", bw_times_i(vjp, torque), BW_EMIT(vjp, "reciprocal", z));
}

bw_ssa *bw_complex_share(bw_vjp *vjp, bw_scalar_op op, int input, bw_ssa *g) {
    switch (op) {
    case BW_SCALAR_conjugate:
        return BW_EMIT(vjp, "conjugate", g);
    case BW_SCALAR_real:
        return BW_EMIT(vjp, "complex", g, bw_real(vjp, 0));
    case BW_SCALAR_imag:
        return bw_times_i(vjp, BW_EMIT(vjp, "negative", g));
    case BW_SCALAR_complex:
        return input == 0 ? BW_EMIT(vjp, "real", g) : BW_EMIT(vjp, "negative", BW_EMIT(vjp, "imag", g));
    case BW_SCALAR_absolute:
        return share_of_length(vjp, g, bw_saved_input(vjp, 0));
    case BW_SCALAR_sign:
        return share_of_sign(vjp, g, bw_saved_input(vjp, 0));
    case BW_SCALAR_arcsin:
        return over_both_sides(vjp, g, bw_saved_input(vjp, 0), true);
    case BW_SCALAR_arccos:
        return BW_EMIT(vjp, "negative", over_both_sides(vjp, g, bw_saved_input(vjp, 0), true));
    case BW_SCALAR_arctanh:
        return over_both_sides(vjp, g, bw_saved_input(vjp, 0), false);
    case BW_SCALAR_arcsinh:
    case BW_SCALAR_arctan:
        return over_both_sides(vjp, g, bw_times_i(vjp, bw_saved_input(vjp, 0)), op == BW_SCALAR_arcsinh);
    case BW_SCALAR_arccosh:
        return share_of_arccosh(vjp, g, bw_saved_input(vjp, 0));
    default:
        return NULL;
    }
}
