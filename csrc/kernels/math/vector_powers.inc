/* Powers and logarithms for one float dtype, as part of vector_math.inc.
 *
 * They work with more than a float's precision, and round only at the end. So a result that a float can hold,
 * such as log10(1000) or 3^4, is exact. */

/* For positive finite x. A power magnifies the error up to 700 times, so the first two terms of
 * 2 atanh(s) = 2 s + s^3 (2/3 + ...) are pairs. */
BW_INLINE PAIR BW_TYPED(bw_vprecise_log)(BW_V x) {
    const BW_TYPED(bw_vfactors) factors = BW_TYPED(bw_vfactor)(x);
    const PAIR f = {factors.f, SPLAT(-0.0)};
    const PAIR s = BW_TYPED(bw_vpair_quotient)(f, BW_TYPED(bw_vexact_sum)(SPLAT(2), f.head));
    const PAIR z = BW_TYPED(bw_vexact_product)(s.head, s.head);
    const PAIR third = CONSTANT_PAIR(bw_third);
    PAIR series = BW_TYPED(bw_vexact_sum)(2 * third.head, z.head * POLYNOMIAL(bw_precise_log_p, z.head));
    series.tail += 2 * third.tail;
    const PAIR rest = BW_TYPED(bw_vpair_product)(BW_TYPED(bw_vpair_times)(z, s.head), series);

    const PAIR fraction = BW_TYPED(bw_vexact_sum)(2 * s.head, rest.head);
    const PAIR sum = BW_TYPED(bw_vexact_sum)(factors.n * BW_TYPED(bw_ln2)[0], fraction.head);
    const BW_V slope = FMA(2 * z.head, z.head + 1, SPLAT(2));
    const BW_V tails = FMA(s.tail, slope, rest.tail) + fraction.tail + sum.tail;
    return BW_TYPED(bw_vexact_sum)(sum.head, FMA(factors.n, SPLAT(BW_TYPED(bw_ln2)[1]), tails));
}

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

/* For positive finite x. It is quicker than bw_vprecise_log, and serves where nothing magnifies its error. */
BW_INLINE PAIR BW_TYPED(bw_vunrounded_log)(BW_V x) {
    const BW_TYPED(bw_vfactors) factors = BW_TYPED(bw_vfactor)(x);
    const PAIR most = BW_TYPED(bw_vexact_sum)(factors.n * BW_TYPED(bw_ln2)[0], factors.f);
    return BW_TYPED(bw_vexact_sum)(most.head, BW_TYPED(bw_vrest_of_log)(factors, most.tail));
}

BW_INLINE BW_V BW_TYPED(bw_vscaled_log)(BW_V x, PAIR scale) {
    const PAIR y = BW_TYPED(bw_vpair_product)(BW_TYPED(bw_vunrounded_log)(x), scale);
    return BW_TYPED(bw_vwith_log_limits)(y.head + y.tail, x);
}

BW_INLINE BW_V BW_TYPED(bw_vlog2)(BW_V x) {
    return BW_TYPED(bw_vscaled_log)(x, CONSTANT_PAIR(bw_log2_e));
}

BW_INLINE BW_V BW_TYPED(bw_vlog10)(BW_V x) {
    return BW_TYPED(bw_vscaled_log)(x, CONSTANT_PAIR(bw_log10_e));
}

BW_INLINE BW_V BW_TYPED(bw_vexp2)(BW_V x) {
    return BW_TYPED(bw_vprecise_exp)(BW_TYPED(bw_vpair_times)(CONSTANT_PAIR(bw_log_2), x));
}

BW_INLINE BW_V BW_TYPED(bw_vcbrt)(BW_V x) {
    PAIR logarithm = BW_TYPED(bw_vunrounded_log)(ABS(x));
    logarithm.head = BW_TYPED(bw_vwith_log_limits)(logarithm.head, ABS(x));
    const PAIR exponent = BW_TYPED(bw_vpair_product)(logarithm, CONSTANT_PAIR(bw_third));
    return BW_TYPED(bw_vwith_sign)(BW_TYPED(bw_vprecise_exp)(exponent), x);
}

/* 0 for an even number or an infinity, and 1 for an odd number. */
BW_INLINE BW_V BW_TYPED(bw_vdistance_to_even)(BW_V x) {
    const BW_T all_even = TWO_TO_THE(FRACTION_BITS + 1);
    const BW_V a = BW_TYPED(bw_vclamped_abs)(x, all_even);
    return ABS(a - ((a + all_even) - all_even));
}

/* With the special cases of C's pow. A square has the bits of a * a, which NumPy computes instead. */
BW_INLINE BW_V BW_TYPED(bw_vpower)(BW_V a, BW_V b) {
    PAIR logarithm = BW_TYPED(bw_vprecise_log)(ABS(a));
    logarithm.head = BW_TYPED(bw_vwith_log_limits)(logarithm.head, ABS(a));
    BW_V y = BW_TYPED(bw_vprecise_exp)(BW_TYPED(bw_vpair_times)(logarithm, b));
    y = SELECT(b == 0, SPLAT(1), SELECT(ABS(a) == 1, SPLAT(1), y));

    const BW_V parity = BW_TYPED(bw_vdistance_to_even)(b);
    const BW_V if_fractional = SELECT(a < 0, SELECT(a == -INFINITE, y, NOT_A_NUMBER), y);
    y = SELECT(parity == 1, BW_TYPED(bw_vwith_sign)(y, a), SELECT(parity == 0, y, if_fractional));
    return SELECT(b == 2, a * a, y);
}
