/* Powers and logarithms for one float dtype, as part of vector_math.inc.
 *
 * They work with more than a float's precision, and round only at the end. So a result that a float can hold,
 * such as log10(1000) or 3^4, is exact. */

/* Beyond the range of floats, the tail may be anything. */
BW_INLINE BW_V BW_TYPED(bw_vprecise_exp)(PAIR x) {
    const BW_V head = BW_TYPED(bw_vclamp)(x.head, -EXP_LIMIT, EXP_LIMIT);
    const BW_V tail = SELECT(head == x.head, x.tail, SPLAT(0));
    const BW_TYPED(bw_vexponential) e = BW_TYPED(bw_vexp_parts)(head, SPLAT(-0.0));
    const PAIR r = BW_TYPED(bw_vexact_sum)(FMA(e.n, SPLAT(-BW_TYPED(bw_ln2)[0]), head),
                                           FMA(e.n, SPLAT(-BW_TYPED(bw_ln2)[1]), tail));
    const PAIR line = BW_TYPED(bw_vexact_sum)(SPLAT(1), r.head);
    const PAIR half_square = BW_TYPED(bw_vexact_product)(r.head, r.head * (BW_T)0.5);
    const PAIR parabola = BW_TYPED(bw_vexact_sum)(line.head, half_square.head);
    const BW_V tails = FMA(r.tail, parabola.head, line.tail + half_square.tail) + parabola.tail;
    const BW_V rest = FMA(r.head * r.head * r.head, POLYNOMIAL(bw_precise_exp_p, r.head), tails);
    return BW_TYPED(bw_vscaled)(parabola.head + rest, e);
}

BW_INLINE BW_V BW_TYPED(bw_vexp2)(BW_V x) {
    return BW_TYPED(bw_vprecise_exp)(BW_TYPED(bw_vpair_times)(CONSTANT_PAIR(bw_log_2), x));
}

BW_INLINE BW_V BW_TYPED(bw_vscaled_log)(BW_V x, PAIR scale) {
    const bool is_rare = BW_TYPED(bw_vrarely)(BW_TYPED(bw_vis_unusual)(x));
    const BW_TYPED(bw_vfactors) factors = is_rare ? BW_TYPED(bw_vfactor)(x) : BW_TYPED(bw_vfactor_normal)(x);
    const PAIR most = BW_TYPED(bw_vexact_sum)(factors.n * BW_TYPED(bw_ln2)[0], factors.f);
    const PAIR natural = BW_TYPED(bw_vexact_sum)(most.head, BW_TYPED(bw_vrest_of_log)(factors, most.tail));
    const PAIR y = BW_TYPED(bw_vpair_product)(natural, scale);
    return is_rare ? BW_TYPED(bw_vwith_log_limits)(y.head + y.tail, x) : y.head + y.tail;
}

BW_INLINE BW_V BW_TYPED(bw_vlog2)(BW_V x) {
    return BW_TYPED(bw_vscaled_log)(x, CONSTANT_PAIR(bw_log2_e));
}

BW_INLINE BW_V BW_TYPED(bw_vlog10)(BW_V x) {
    return BW_TYPED(bw_vscaled_log)(x, CONSTANT_PAIR(bw_log10_e));
}

/* For positive `a`, far from overflow and underflow. A float's bits are nearly its logarithm, so a third of
 * them gives r = a^(-1/3) to 4%. The series of (1 - e)^(-1/3) refines that, with no division. */
BW_INLINE BW_V BW_TYPED(bw_vmoderate_cbrt)(BW_V a) {
    BW_VBITS third = (BW_VBITS)a >> 2;
    BW_UNROLL
    for (int shift = 2; shift <= 16; shift *= 2)
        third += third >> shift;
    const BW_VBITS origin = (BW_VBITS)SPLAT(1) / 3 + (BW_VBITS)SPLAT(0.967);
    BW_V r = (BW_V)(origin - third);
    BW_V e = FMA(-(a * r), r * r, SPLAT(1));
    r = FMA(r * e, FMA(e, FMA(e, SPLAT(14.0 / 81), SPLAT(2.0 / 9)), SPLAT(1.0 / 3)), r);
    if (sizeof(BW_T) == 8) {
        e = FMA(-(a * r), r * r, SPLAT(1));
        r = FMA(r * (BW_T)(1.0 / 3), e, r);
    }
    const BW_V y = a * (r * r);
    const PAIR cube = BW_TYPED(bw_vpair_times)(BW_TYPED(bw_vexact_product)(y, y), y);
    return FMA((a - cube.head) - cube.tail, r * r * (BW_T)(1.0 / 3), y);
}

BW_INLINE BW_V BW_TYPED(bw_vcbrt)(BW_V x) {
    const BW_T far = BY_WIDTH(0x1p75, 0x1p600), root_of_far = BY_WIDTH(0x1p25, 0x1p200);
    const BW_VBITS is_tiny = (BW_VBITS)(ABS(x) < 1 / far), is_huge = (BW_VBITS)(ABS(x) > far);
    const bool is_rare = BW_TYPED(bw_vrarely)(is_tiny | is_huge);
    BW_V a = ABS(x);
    if (is_rare) a *= SELECT(is_tiny, SPLAT(far), SELECT(is_huge, SPLAT(1 / far), SPLAT(1)));
    BW_V y = BW_TYPED(bw_vmoderate_cbrt)(a);
    if (is_rare) {
        y *= SELECT(is_tiny, SPLAT(1 / root_of_far), SELECT(is_huge, SPLAT(root_of_far), SPLAT(1)));
        y = SELECT(a == a + a, a, y); /* zero and infinity */
    }
    return BW_TYPED(bw_vwith_sign)(y, x);
}

#if BW_TYPED(BW_WIDENS_POWERS)
/* (2^n (1 + f))^b, to more than float32's precision. */
BW_INLINE bw_vf64 bw_vshort_power(bw_vf64 n, bw_vf64 f, bw_vf64 b) {
    const bw_vf64 s = f / (f + 2), rounder = bw_vsplat_f64(0x1.8p52 + 1023);
    const bw_vf64 series = bw_vpolynomial_f64(bw_short_log2_p_f64, BW_TERMS(bw_short_log2_p_f64), s * s);
    const bw_vf64 t = bw_vclamp_f64(b * bw_vfma_f64(s, series, n), -200, 200);
    const bw_vf64 shifted = t + rounder, r = t - (shifted - rounder);
    const bw_vf64 scale = (bw_vf64)((bw_vbits_f64)shifted << 52);
    const bw_vf64 slope = bw_vpolynomial_f64(bw_short_exp2_p_f64, BW_TERMS(bw_short_exp2_p_f64), r);
    return bw_vfma_f64(r * scale, slope, scale);
}

BW_INLINE BW_V BW_TYPED(bw_vpower_of_factors)(BW_TYPED(bw_vfactors) a, BW_V b) {
    typedef double wide __attribute__((vector_size(2 * BW_VECTOR_BYTES)));
    union {
        wide whole;
        bw_vf64 halves[2];
    } n = {__builtin_convertvector(a.n, wide)}, f = {__builtin_convertvector(a.f, wide)},
      y = {__builtin_convertvector(b, wide)};
    y.halves[0] = bw_vshort_power(n.halves[0], f.halves[0], y.halves[0]);
    y.halves[1] = bw_vshort_power(n.halves[1], f.halves[1], y.halves[1]);
    return __builtin_convertvector(y.whole, BW_V);
}
#else
/* A power magnifies the logarithm's error up to 700 times, so the first two terms of
 * 2 atanh(s) = 2 s + s^3 (2/3 + ...) are pairs. */
BW_INLINE BW_V BW_TYPED(bw_vpower_of_factors)(BW_TYPED(bw_vfactors) a, BW_V b) {
    const PAIR f = {a.f, SPLAT(-0.0)};
    const PAIR s = BW_TYPED(bw_vpair_quotient)(f, BW_TYPED(bw_vexact_sum)(SPLAT(2), f.head));
    const PAIR z = BW_TYPED(bw_vexact_product)(s.head, s.head);
    const PAIR third = CONSTANT_PAIR(bw_third);
    PAIR series = BW_TYPED(bw_vexact_sum)(2 * third.head, z.head * POLYNOMIAL(bw_precise_log_p, z.head));
    series.tail += 2 * third.tail;
    const PAIR rest = BW_TYPED(bw_vpair_product)(BW_TYPED(bw_vpair_times)(z, s.head), series);

    const PAIR fraction = BW_TYPED(bw_vexact_sum)(2 * s.head, rest.head);
    const PAIR sum = BW_TYPED(bw_vexact_sum)(a.n * BW_TYPED(bw_ln2)[0], fraction.head);
    const BW_V slope = FMA(2 * z.head, z.head + 1, SPLAT(2));
    const BW_V tails = FMA(s.tail, slope, rest.tail) + fraction.tail + sum.tail;
    const PAIR logarithm = {sum.head, FMA(a.n, SPLAT(BW_TYPED(bw_ln2)[1]), tails)};
    return BW_TYPED(bw_vprecise_exp)(BW_TYPED(bw_vpair_times)(logarithm, b));
}
#endif

/* 0 for an even number or an infinity, and 1 for an odd number. */
BW_INLINE BW_V BW_TYPED(bw_vdistance_to_even)(BW_V x) {
    const BW_T all_even = TWO_TO_THE(FRACTION_BITS + 1);
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, all_even);
    return ABS(a - ((a + all_even) - all_even));
}

/* Given `y` for a positive finite |a|, the special cases of C's pow. */
BW_INLINE BW_V BW_TYPED(bw_vwith_power_limits)(BW_V y, BW_V a, BW_V b) {
    const BW_V trend = b * (ABS(a) - 1), limit = SELECT(trend < 0, SPLAT(0), trend * INFINITE);
    y = SELECT((ABS(a) > 0) & (ABS(a) < INFINITE) & (ABS(b) < INFINITE), y, limit);
    y = SELECT(b == 0, SPLAT(1), SELECT(ABS(a) == 1, SPLAT(1), y));

    const BW_V parity = BW_TYPED(bw_vdistance_to_even)(b);
    const BW_V if_fractional = SELECT(a < 0, SELECT(a == -INFINITE, y, NOT_A_NUMBER), y);
    return SELECT(parity == 1, BW_TYPED(bw_vwith_sign)(y, a), SELECT(parity == 0, y, if_fractional));
}

/* A square has the bits of a * a, which NumPy computes instead. */
BW_INLINE BW_V BW_TYPED(bw_vpower)(BW_V a, BW_V b) {
    const bool is_rare = BW_TYPED(bw_vrarely)(BW_TYPED(bw_vis_unusual)(a) | ~(BW_VBITS)(ABS(b) < INFINITE));
    const BW_TYPED(bw_vfactors) factors =
        is_rare ? BW_TYPED(bw_vfactor)(ABS(a)) : BW_TYPED(bw_vfactor_normal)(a);
    const BW_V y = BW_TYPED(bw_vpower_of_factors)(factors, b);
    return SELECT(b == 2, a * a, is_rare ? BW_TYPED(bw_vwith_power_limits)(y, a, b) : y);
}
