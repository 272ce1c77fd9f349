/* The elementary functions for one float dtype. */

#define BY_WIDTH(for_f32, for_f64) (sizeof(BW_T) == 4 ? (for_f32) : (for_f64))
#define FRACTION_BITS BY_WIDTH(23, 52)
#define EXPONENT_BIAS BY_WIDTH(127, 1023)
#define TWO_TO_THE(n) ((BW_T)(UINT64_C(1) << (n)))
#define SPLAT(x) BW_TYPED(bw_vsplat)((BW_T)(x))
#define EXP_LIMIT BY_WIDTH(120, 800) /* beyond it, exp is zero or infinite */
#define INFINITE SPLAT(__builtin_inf())
#define NOT_A_NUMBER SPLAT(__builtin_nan(""))
#define ABS BW_TYPED(bw_vabs)
#define FMA BW_TYPED(bw_vfma)
#define SELECT(test, a, b) BW_TYPED(bw_vselect)((BW_VBITS)(test), a, b)
#define POLYNOMIAL(name, x) BW_TYPED(bw_vpolynomial)(BW_TYPED(name), BW_TERMS(BW_TYPED(name)), x)

/* Horner's rule on the even and the odd terms side by side, which halves the latency. */
BW_INLINE BW_V BW_TYPED(bw_vpolynomial)(const BW_T *terms, size_t count, BW_V x) {
    const BW_V square = x * x;
    BW_V sums[2];
    BW_UNROLL
    for (size_t done = 0; done < count; done++) {
        const size_t i = count - 1 - done;
        sums[i % 2] = done < 2 ? SPLAT(terms[i]) : FMA(sums[i % 2], square, SPLAT(terms[i]));
    }
    return FMA(sums[1], x, sums[0]);
}

/* What rounding took from a * b. */
BW_INLINE BW_V BW_TYPED(bw_vproduct_error)(BW_V a, BW_V b) {
#if BW_HAS_FMA
    return FMA(a, b, -(a * b));
#else
    const BW_VBITS upper_half = ~(BW_VBITS){0} << (FRACTION_BITS / 2 + 1);
    const BW_V a_head = (BW_V)((BW_VBITS)a & upper_half);
    const BW_V b_head = (BW_V)((BW_VBITS)b & upper_half);
    return (a_head * b_head - a * b) + a_head * (b - b_head) + (a - a_head) * b;
#endif
}

/* The sum of two floats, of which the tail is far smaller. */
typedef struct {
    BW_V head, tail;
} BW_TYPED(bw_vpair);

#define PAIR BW_TYPED(bw_vpair)
#define CONSTANT_PAIR(name) ((PAIR){SPLAT(BW_TYPED(name)[0]), SPLAT(BW_TYPED(name)[1])})

BW_INLINE PAIR BW_TYPED(bw_vexact_sum)(BW_V larger, BW_V smaller) {
    const BW_V sum = larger + smaller;
    return (PAIR){sum, smaller - (sum - larger)};
}

BW_INLINE PAIR BW_TYPED(bw_vexact_product)(BW_V a, BW_V b) {
    return (PAIR){a * b, BW_TYPED(bw_vproduct_error)(a, b)};
}

BW_INLINE PAIR BW_TYPED(bw_vpair_times)(PAIR a, BW_V b) {
    return (PAIR){a.head * b, FMA(a.tail, b, BW_TYPED(bw_vproduct_error)(a.head, b))};
}

BW_INLINE PAIR BW_TYPED(bw_vpair_product)(PAIR a, PAIR b) {
    const PAIR most = BW_TYPED(bw_vpair_times)(a, b.head);
    return (PAIR){most.head, FMA(a.head, b.tail, most.tail)};
}

BW_INLINE PAIR BW_TYPED(bw_vpair_quotient)(PAIR a, PAIR b) {
    const BW_V inverse = 1 / b.head;
    const BW_V quotient = a.head * inverse;
    const PAIR back = BW_TYPED(bw_vpair_times)(b, quotient);
    return (PAIR){quotient, ((a.head - back.head) - back.tail + a.tail) * inverse};
}

BW_INLINE PAIR BW_TYPED(bw_vselect_pair)(BW_VBITS mask, PAIR a, PAIR b) {
    return (PAIR){SELECT(mask, a.head, b.head), SELECT(mask, a.tail, b.tail)};
}

/* NaN stays NaN. */
BW_INLINE BW_V BW_TYPED(bw_vclamp)(BW_V x, BW_T low, BW_T high) {
    return BW_TYPED(bw_vmax)(SPLAT(low), BW_TYPED(bw_vmin)(SPLAT(high), x));
}

/* |x|, at most `limit`. NaN stays NaN. */
BW_INLINE BW_V BW_TYPED(bw_vclamped_abs)(BW_V x, BW_T limit) {
    return BW_TYPED(bw_vmin)(SPLAT(limit), ABS(x));
}

/* exp(r), for |r| up to ln(2) / 2. Float32's series is short, so plain Horner's rule costs little latency,
 * and it saves the registers that let several vectors go side by side. */
BW_INLINE BW_V BW_TYPED(bw_vsmall_exp)(BW_V r) {
    if (sizeof(BW_T) == 8) return FMA(r * r, POLYNOMIAL(bw_expm1_p, r), r) + 1;
    const BW_T *terms = BW_TYPED(bw_expm1_p);
    const int count = BW_TERMS(BW_TYPED(bw_expm1_p));
    BW_V sum = SPLAT(terms[count - 1]);
    BW_UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = FMA(sum, r, SPLAT(terms[i]));
    return FMA(FMA(sum, r, SPLAT(1)), r, SPLAT(1));
}

/* An exponential as mantissa * 2^n. The power is held as two factors, each of which is a normal float even
 * where their product is not, so overflow and gradual underflow need no branch. */
typedef struct {
    BW_V mantissa;
    BW_V scale[2];
    BW_V n;
} BW_TYPED(bw_vexponential);

/* exp(x + extra), where 2^n is within the square of the float range and `extra` is tiny. */
BW_INLINE BW_TYPED(bw_vexponential) BW_TYPED(bw_vexp_parts)(BW_V x, BW_V extra) {
    /* Adding this rounds to a whole number, and leaves both factors' biased exponents in the low bits. */
    const BW_V rounder = SPLAT(1.5 * TWO_TO_THE(FRACTION_BITS) + 2 * EXPONENT_BIAS);
    const BW_V shifted = FMA(x, SPLAT(1.4426950408889634), rounder);
    const BW_V n = shifted - rounder;
    const BW_V r = FMA(n, SPLAT(-BW_TYPED(bw_ln2)[1]), FMA(n, SPLAT(-BW_TYPED(bw_ln2)[0]), x) + extra);
    const BW_VBITS first = ((BW_VBITS)shifted >> 1) << FRACTION_BITS;
    const BW_VBITS second = ((BW_VBITS)shifted << FRACTION_BITS) - first;
    return (BW_TYPED(bw_vexponential)){BW_TYPED(bw_vsmall_exp)(r), {(BW_V)first, (BW_V)second}, n};
}

/* x * 2^n, with the power of `e`. */
BW_INLINE BW_V BW_TYPED(bw_vscaled)(BW_V x, BW_TYPED(bw_vexponential) e) {
#if BW_VECTOR_BYTES == 64
    return BW_X86(scalef, 512_mask)(x, e.n, x, -1, BW_X86_CURRENT_ROUNDING);
#else
    return x * e.scale[0] * e.scale[1];
#endif
}

BW_INLINE BW_V BW_TYPED(bw_vexp)(BW_V x) {
    x = BW_TYPED(bw_vclamp)(x, -EXP_LIMIT, EXP_LIMIT);
    const BW_TYPED(bw_vexponential) e = BW_TYPED(bw_vexp_parts)(x, SPLAT(-0.0)); /* adding -0 is free */
    return BW_TYPED(bw_vscaled)(e.mantissa, e);
}

/* 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
typedef struct {
    BW_V n, f;
} BW_TYPED(bw_vfactors);

/* For positive normal x. */
BW_INLINE BW_TYPED(bw_vfactors) BW_TYPED(bw_vfactor_normal)(BW_V x) {
    const BW_VBITS one = (BW_VBITS)SPLAT(1);
    const BW_VBITS biased = ((BW_VBITS)x + (one - (BW_VBITS)SPLAT(0.7071067811865476))) >> FRACTION_BITS;
    const BW_V f = (BW_V)((BW_VBITS)x + one - (biased << FRACTION_BITS)) - 1;
    const BW_V whole = SPLAT(TWO_TO_THE(FRACTION_BITS));
    return (BW_TYPED(bw_vfactors)){(BW_V)(biased | (BW_VBITS)whole) - (whole + (BW_T)EXPONENT_BIAS), f};
}

BW_INLINE BW_VBITS BW_TYPED(bw_vis_below_normal)(BW_V x) {
    return (BW_VBITS)(x < SPLAT(BY_WIDTH(0x1p-126, 0x1p-1022)));
}

/* For positive finite x. */
BW_INLINE BW_TYPED(bw_vfactors) BW_TYPED(bw_vfactor)(BW_V x) {
    const BW_VBITS is_small = BW_TYPED(bw_vis_below_normal)(x);
    BW_TYPED(bw_vfactors)
    factors = BW_TYPED(bw_vfactor_normal)(SELECT(is_small, x * TWO_TO_THE(FRACTION_BITS), x));
    factors.n -= SELECT(is_small, SPLAT(FRACTION_BITS), SPLAT(0));
    return factors;
}

/* What the logarithm has beyond f and the exact part of n ln(2), plus a tiny `extra`. log(1 + f) = 2
 * atanh(s), and 2 s = f - s f keeps the division's rounding out of the leading term. */
BW_INLINE BW_V BW_TYPED(bw_vrest_of_log)(BW_TYPED(bw_vfactors) x, BW_V extra) {
    const BW_V s = x.f / (x.f + 2);
    const BW_V z = s * s;
    return FMA(s, FMA(z, POLYNOMIAL(bw_log_p, z), -x.f), x.n * BW_TYPED(bw_ln2)[1] + extra);
}

BW_INLINE BW_V BW_TYPED(bw_vlog_of_factors)(BW_TYPED(bw_vfactors) x, BW_V extra) {
    return FMA(x.n, SPLAT(BW_TYPED(bw_ln2)[0]), x.f + BW_TYPED(bw_vrest_of_log)(x, extra));
}

/* Given a logarithm `y` that holds for positive finite x, one that holds for all. */
BW_INLINE BW_V BW_TYPED(bw_vwith_log_limits)(BW_V y, BW_V x) {
    y = SELECT(x < INFINITE, y, x);
    y = SELECT(x == 0, -INFINITE, y);
    return SELECT(x < 0, NOT_A_NUMBER, y);
}

/* Anything but positive, normal and finite. */
BW_INLINE BW_VBITS BW_TYPED(bw_vis_unusual)(BW_V x) {
    return BW_TYPED(bw_vis_below_normal)(x) | ~(BW_VBITS)(x < INFINITE);
}

/* Work that few lanes need is skipped if none does. It must change nothing in the others. */
BW_INLINE bool BW_TYPED(bw_vrarely)(BW_VBITS mask) {
    return __builtin_expect(BW_TYPED(bw_vany)(mask), 0);
}

BW_INLINE BW_V BW_TYPED(bw_vlog)(BW_V x) {
    if (!BW_TYPED(bw_vrarely)(BW_TYPED(bw_vis_unusual)(x)))
        return BW_TYPED(bw_vlog_of_factors)(BW_TYPED(bw_vfactor_normal)(x), SPLAT(-0.0));
    return BW_TYPED(bw_vwith_log_limits)(BW_TYPED(bw_vlog_of_factors)(BW_TYPED(bw_vfactor)(x), SPLAT(-0.0)),
                                         x);
}

/* Let a = r + n ln(2) / 2, q = r coth(r) and h = (2^n - 1) / 2. Then exp(2 r) = (q + r) / (q - r), and
 * tanh(a) = e / (e + q - r), where e = h (q + r) + r. The series of q is short, and the quotient damps an
 * error in e as e grows, so one part of ln(2) is enough for the reduction. */
BW_INLINE BW_V BW_TYPED(bw_vtanh)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, BY_WIDTH(10, 20));
    const BW_V rounder = SPLAT(1.5 * TWO_TO_THE(FRACTION_BITS) + EXPONENT_BIAS - 1);
    const BW_V shifted = FMA(a, SPLAT(2.8853900817779268), rounder);
    const BW_V r = FMA(shifted - rounder, SPLAT(-0.34657359027997264), a);
    const BW_V h = (BW_V)((BW_VBITS)shifted << FRACTION_BITS) - (BW_T)0.5;
    const BW_V q = FMA(r * r, POLYNOMIAL(bw_coth_p, r * r), SPLAT(1));
    const BW_V e = FMA(h, q + r, r);
    return BW_TYPED(bw_vwith_sign)(e / (e + (q - r)), x);
}

BW_INLINE BW_V BW_TYPED(bw_vsigmoid)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, EXP_LIMIT);
    const BW_TYPED(bw_vexponential) parts = BW_TYPED(bw_vexp_parts)(-a, SPLAT(-0.0));
    const BW_V e = BW_TYPED(bw_vscaled)(parts.mantissa, parts);
    return SELECT(x < 0, e, SPLAT(1)) / (e + 1);
}

BW_INLINE BW_V BW_TYPED(bw_verf)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, BY_WIDTH(4, 6));
    const BW_V square = a * a;
    const BW_V near = FMA(a, POLYNOMIAL(bw_erf_near_p, square), a);
    const BW_TYPED(bw_vexponential) e = BW_TYPED(bw_vexp_parts)(-square, SPLAT(-0.0));
    const BW_V ratio = POLYNOMIAL(bw_erf_far_p, a) / POLYNOMIAL(bw_erf_far_q, a);
    const BW_V far = FMA(-e.mantissa, BW_TYPED(bw_vscaled)(ratio, e), SPLAT(1));
    return BW_TYPED(bw_vwith_sign)(SELECT(a < 1, near, far), x);
}

/* x * F(x) for a symmetric distribution function F, given |x| * F(-|x|). Nothing cancels on either side. */
BW_INLINE BW_V BW_TYPED(bw_vgate)(BW_V x, BW_V tail) {
    return BW_TYPED(bw_vmax)(SPLAT(-0.0), x) - tail;
}

BW_INLINE BW_V BW_TYPED(bw_vgelu)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, BY_WIDTH(15.5, 40));
    const BW_V minus_half = a * (BW_T)-0.5;
    const BW_TYPED(bw_vexponential) e =
        BW_TYPED(bw_vexp_parts)(a * minus_half, BW_TYPED(bw_vproduct_error)(a, minus_half));
    const BW_V ratio = POLYNOMIAL(bw_normal_tail_p, a) / POLYNOMIAL(bw_normal_tail_q, a);
    return BW_TYPED(bw_vgate)(x, BW_TYPED(bw_vscaled)(a * ratio * e.mantissa, e));
}

/* x * sigmoid(z), where z = x * (linear + cubic * x^2). The exponential would magnify z's rounding a
 * hundredfold, so z is carried as a sum of two floats. */
BW_INLINE BW_V BW_TYPED(bw_vgelu_tanh)(BW_V x) {
    const BW_T *linear = BW_TYPED(bw_gelu_linear);
    const BW_T *cubic = BW_TYPED(bw_gelu_cubic);
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, BY_WIDTH(12, 23));
    const BW_V square = a * a;
    const BW_V curve = square * cubic[0];
    const BW_V slope = curve + linear[0];

    BW_V slope_error = (curve - (slope - linear[0])) + BW_TYPED(bw_vproduct_error)(square, SPLAT(cubic[0]));
    slope_error = FMA(BW_TYPED(bw_vproduct_error)(a, a), SPLAT(cubic[0]), slope_error);
    slope_error += FMA(square, SPLAT(cubic[1]), SPLAT(linear[1]));
    const BW_V z_error = FMA(a, slope_error, BW_TYPED(bw_vproduct_error)(a, slope));

    const BW_TYPED(bw_vexponential) e = BW_TYPED(bw_vexp_parts)(-(a * slope), -z_error);
    const BW_V ratio = e.mantissa / (BW_TYPED(bw_vscaled)(e.mantissa, e) + 1);
    return BW_TYPED(bw_vgate)(x, BW_TYPED(bw_vscaled)(a * ratio, e));
}

#include "kernels/math/vector_angles.inc"
#include "kernels/math/vector_gamma.inc"
#include "kernels/math/vector_hyperbolic.inc"
#include "kernels/math/vector_powers.inc"

#undef BY_WIDTH
#undef FRACTION_BITS
#undef EXPONENT_BIAS
#undef TWO_TO_THE
#undef SPLAT
#undef EXP_LIMIT
#undef INFINITE
#undef NOT_A_NUMBER
#undef ABS
#undef PAIR
#undef CONSTANT_PAIR
#undef FMA
#undef SELECT
#undef POLYNOMIAL
