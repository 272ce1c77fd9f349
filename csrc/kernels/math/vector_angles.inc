/* The circular functions and their inverses for one float dtype, as part of vector_math.inc. */

/* |x| as a number of quarter turns, in the low bits, and the sine and cosine of what is left. */
typedef struct {
    BW_VBITS quarters;
    PAIR sine, cosine;
} BW_TYPED(bw_vturns);

BW_INLINE BW_TYPED(bw_vturns) BW_TYPED(bw_vturns_of)(BW_V x) {
    const BW_T *half_pi = BW_TYPED(bw_half_pi);
    const BW_V rounder = SPLAT(1.5 * TWO_TO_THE(FRACTION_BITS));
    const BW_V shifted = FMA(ABS(x), SPLAT(0.6366197723675814), rounder);
    const BW_V n = shifted - rounder;
    const PAIR excess = BW_TYPED(bw_vpair_times)((PAIR){SPLAT(-half_pi[1]), SPLAT(-half_pi[2])}, n);
    const PAIR close = BW_TYPED(bw_vexact_sum)(FMA(n, SPLAT(-half_pi[0]), ABS(x)), excess.head);
    const PAIR r = BW_TYPED(bw_vexact_sum)(close.head, close.tail + excess.tail);

    const BW_V z = r.head * r.head;
    const PAIR sine = BW_TYPED(bw_vexact_sum)(r.head, FMA(r.head * z, POLYNOMIAL(bw_sin_p, z), r.tail));
    const BW_V minus_half = r.head * (BW_T)-0.5, parabola = FMA(minus_half, r.head, SPLAT(1));
    const BW_V lost = FMA(-r.head, r.tail, FMA(minus_half, r.head, 1 - parabola));
    const PAIR cosine = BW_TYPED(bw_vexact_sum)(parabola, FMA(z * z, POLYNOMIAL(bw_cos_p, z), lost));
    return (BW_TYPED(bw_vturns)){(BW_VBITS)shifted, sine, cosine};
}

BW_INLINE BW_T BW_TYPED(bw_libm_circular)(bw_circular function, BW_T x) {
    if (function == BW_SINE) return BW_LIBM(sin)(x);
    return function == BW_COSINE ? BW_LIBM(cos)(x) : BW_LIBM(tan)(x);
}

/* Three parts of pi serve only so far, and only with fused products. Beyond, `y` gives way to libm. */
BW_INLINE BW_V BW_TYPED(bw_vwith_far_angles)(BW_V y, BW_V x, bw_circular function) {
    const BW_VBITS is_far = (BW_VBITS)(ABS(x) > (BW_T)(BW_HAS_FMA ? BY_WIDTH(0x1p16, 0x1p30) : 0.785));
    if (__builtin_expect(BW_TYPED(bw_vany)(is_far), 0)) {
        BW_NO_UNROLL
        for (int lane = 0; lane < BW_LANES; lane++)
            if (is_far[lane]) y[lane] = BW_TYPED(bw_libm_circular)(function, x[lane]);
    }
    return y;
}

/* `y`, negated where the sign bit of `flips` is set. */
BW_INLINE BW_V BW_TYPED(bw_vflip)(BW_V y, BW_VBITS flips) {
    return (BW_V)((BW_VBITS)y ^ (flips & (BW_VBITS)SPLAT(-0.0)));
}

BW_INLINE BW_V BW_TYPED(bw_vsine_at)(BW_TYPED(bw_vturns) turns, BW_VBITS quarters) {
    const BW_V y = SELECT(-(quarters & 1), turns.cosine.head, turns.sine.head);
    return BW_TYPED(bw_vflip)(y, quarters << BY_WIDTH(30, 62));
}

BW_INLINE BW_V BW_TYPED(bw_vsin)(BW_V x) {
    const BW_TYPED(bw_vturns) turns = BW_TYPED(bw_vturns_of)(x);
    const BW_V y = BW_TYPED(bw_vflip)(BW_TYPED(bw_vsine_at)(turns, turns.quarters), (BW_VBITS)x);
    return BW_TYPED(bw_vwith_far_angles)(y, x, BW_SINE);
}

BW_INLINE BW_V BW_TYPED(bw_vcos)(BW_V x) {
    const BW_TYPED(bw_vturns) turns = BW_TYPED(bw_vturns_of)(x);
    const BW_V y = BW_TYPED(bw_vsine_at)(turns, turns.quarters + 1);
    return BW_TYPED(bw_vwith_far_angles)(y, x, BW_COSINE);
}

BW_INLINE BW_V BW_TYPED(bw_vtan)(BW_V x) {
    const BW_TYPED(bw_vturns) turns = BW_TYPED(bw_vturns_of)(x);
    const BW_VBITS is_odd = -(turns.quarters & 1);
    const PAIR above = BW_TYPED(bw_vselect_pair)(is_odd, turns.cosine, turns.sine);
    const PAIR below = BW_TYPED(bw_vselect_pair)(is_odd, turns.sine, turns.cosine);
    const PAIR quotient = BW_TYPED(bw_vpair_quotient)(above, below);
    const BW_V y = BW_TYPED(bw_vflip)(quotient.head + quotient.tail, is_odd ^ (BW_VBITS)x);
    return BW_TYPED(bw_vwith_far_angles)(y, x, BW_TANGENT);
}

/* The angle is a whole number of eighths of a turn, give or take atan(t), with |t| up to 1/2. */
BW_INLINE BW_V BW_TYPED(bw_varctan2)(BW_V y, BW_V x) {
    const BW_VBITS is_steep = (BW_VBITS)(ABS(y) > ABS(x));
    const BW_V low = SELECT(is_steep, ABS(x), ABS(y)), high = SELECT(is_steep, ABS(y), ABS(x));
    const BW_VBITS is_diagonal = (BW_VBITS)(2 * low > high) | (BW_VBITS)(low == INFINITE);
    const BW_V scale = SELECT(high > 1, SPLAT(0.5), SPLAT(1)); /* against overflow */
    const BW_V above = SELECT(is_diagonal, (low - high) * scale, low);
    const BW_V below = SELECT(is_diagonal, FMA(low, scale, high * scale), high);
    const BW_V t = SELECT(low == high, SPLAT(0), above / below), z = t * t;
    const BW_V arc = FMA(t * z, POLYNOMIAL(bw_atan_p, z), t);

    const BW_VBITS is_left = (BW_VBITS)(BW_TYPED(bw_vwith_sign)(SPLAT(1), x) < 0);
    BW_V eighths = SELECT(is_diagonal, SPLAT(1), SELECT(is_steep, SPLAT(2), SPLAT(0)));
    eighths = SELECT(is_left, 4 - eighths, eighths);
    const BW_T *half_pi = BW_TYPED(bw_half_pi);
    const BW_V rest = FMA(eighths, SPLAT(half_pi[1] / 2), BW_TYPED(bw_vflip)(arc, is_steep ^ is_left));
    return BW_TYPED(bw_vwith_sign)(FMA(eighths, SPLAT(half_pi[0] / 2), rest), y);
}

BW_INLINE BW_V BW_TYPED(bw_varctan)(BW_V x) {
    return BW_TYPED(bw_varctan2)(x, SPLAT(1));
}

/* sqrt(1 - x^2) */
BW_INLINE BW_V BW_TYPED(bw_vother_side)(BW_V x) {
    return BW_TYPED(bw_vsqrt)(BW_HAS_FMA ? FMA(-x, x, SPLAT(1)) : (1 - x) * (1 + x));
}

BW_INLINE BW_V BW_TYPED(bw_varcsin)(BW_V x) {
    return BW_TYPED(bw_varctan2)(x, BW_TYPED(bw_vother_side)(x));
}

BW_INLINE BW_V BW_TYPED(bw_varccos)(BW_V x) {
    return BW_TYPED(bw_varctan2)(BW_TYPED(bw_vother_side)(x), x);
}
