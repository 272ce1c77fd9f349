/* expm1, log1p and what is made of them, for one float dtype, as part of vector_math.inc. */

/* Half of the result is 2^(n-1) (exp(r) - 1) + (2^(n-1) - 1/2), whose factor cannot overflow. */
BW_INLINE BW_V BW_TYPED(bw_vexpm1)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamp)(x, -40, BY_WIDTH(89, 710));
    const BW_V rounder = SPLAT(1.5 * TWO_TO_THE(FRACTION_BITS) + EXPONENT_BIAS - 1);
    const BW_V shifted = FMA(a, SPLAT(BW_TYPED(bw_log2_e)[0]), rounder);
    const BW_V n = shifted - rounder;
    const BW_V head = FMA(n, SPLAT(-BW_TYPED(bw_ln2)[0]), a), tail = n * -BW_TYPED(bw_ln2)[1];
    const BW_V r = head + tail;
    const BW_V rest = FMA(r * r, POLYNOMIAL(bw_expm1_p, r), tail);
    const BW_V factor = (BW_V)((BW_VBITS)shifted << FRACTION_BITS);
    const BW_V half = FMA(factor, rest, FMA(factor, head, factor - (BW_T)0.5));
    return SELECT(ABS(x) < (BW_T)0x1p-60, x, 2 * half);
}

/* log((1 + x) * 2^power). What rounding takes from 1 + x comes back through the slope. */
BW_INLINE BW_V BW_TYPED(bw_vscaled_log1p)(BW_V x, BW_V power) {
    const BW_V sum = x + 1;
    BW_TYPED(bw_vfactors) factors = BW_TYPED(bw_vfactor_normal)(sum);
    factors.n += power;
    return BW_TYPED(bw_vwith_log_limits)(BW_TYPED(bw_vlog_of_factors)(factors, (x - (sum - 1)) / sum), sum);
}

BW_INLINE BW_V BW_TYPED(bw_vlog1p)(BW_V x) {
    return SELECT(x == 0, x, BW_TYPED(bw_vscaled_log1p)(x, SPLAT(-0.0)));
}

BW_INLINE BW_V BW_TYPED(bw_vlogaddexp)(BW_V a, BW_V b) {
    const BW_V y = BW_TYPED(bw_vmax)(a, b) + BW_TYPED(bw_vlog1p)(BW_TYPED(bw_vexp)(-ABS(a - b)));
    return SELECT(a == b, a + BW_TYPED(bw_log_2)[0], y); /* equal infinities have no difference */
}

/* exp(|x|) / 2, which is finite a little further than exp. */
BW_INLINE BW_V BW_TYPED(bw_vhalf_exp)(BW_V x) {
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, EXP_LIMIT);
    const BW_TYPED(bw_vexponential) e = BW_TYPED(bw_vexp_parts)(a, SPLAT(-0.0));
    return BW_TYPED(bw_vscaled)(e.mantissa * (BW_T)0.5, e);
}

BW_INLINE BW_V BW_TYPED(bw_vcosh)(BW_V x) {
    const BW_V half = BW_TYPED(bw_vhalf_exp)(x);
    return half + (BW_T)0.25 / half;
}

BW_INLINE BW_V BW_TYPED(bw_vsinh)(BW_V x) {
    const BW_V half = BW_TYPED(bw_vhalf_exp)(x), a = ABS(x), z = a * a;
    const BW_V near = FMA(a * z, POLYNOMIAL(bw_sinh_p, z), a);
    return BW_TYPED(bw_vwith_sign)(SELECT(a < 1, near, half - (BW_T)0.25 / half), x);
}

/* log(1 + near), or log(2 a) where that is the same and `near` may have overflowed. */
BW_INLINE BW_V BW_TYPED(bw_varea)(BW_V a, BW_V near) {
    const BW_VBITS is_far = (BW_VBITS)(a > TWO_TO_THE(FRACTION_BITS + 2));
    return BW_TYPED(bw_vscaled_log1p)(SELECT(is_far, a, near), SELECT(is_far, SPLAT(1), SPLAT(0)));
}

BW_INLINE BW_V BW_TYPED(bw_varcsinh)(BW_V x) {
    const BW_V a = ABS(x);
    const BW_V near = a + a * a / (1 + BW_TYPED(bw_vsqrt)(FMA(a, a, SPLAT(1))));
    return BW_TYPED(bw_vwith_sign)(BW_TYPED(bw_varea)(a, near), x);
}

BW_INLINE BW_V BW_TYPED(bw_varccosh)(BW_V x) {
    const BW_V excess = x - 1;
    const BW_V near = excess + BW_TYPED(bw_vsqrt)(FMA(excess, excess, 2 * excess));
    return SELECT(x < 1, NOT_A_NUMBER, BW_TYPED(bw_varea)(x, near));
}

BW_INLINE BW_V BW_TYPED(bw_varctanh)(BW_V x) {
    const BW_V a = ABS(x);
    const BW_V y = BW_TYPED(bw_vscaled_log1p)(2 * FMA(a, a / (1 - a), a), SPLAT(-0.0));
    return BW_TYPED(bw_vwith_sign)(SELECT(a > 1, NOT_A_NUMBER, y * (BW_T)0.5), x);
}
