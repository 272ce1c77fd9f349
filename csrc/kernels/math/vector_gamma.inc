/* Digamma and trigamma for one float dtype. A small x is first raised by ten, which leaves the terms in x,
 * x + 1, ... x + 9. Two of them that are equally far from the ends share a division. */

BW_INLINE BW_V BW_TYPED(bw_vlow_polygamma)(BW_V x, bool is_trigamma) {
    const BW_VBITS is_small = (BW_VBITS)(x < (BW_T)BW_STIRLING_START);
    const BW_V small = SELECT(is_small, x, SPLAT(1));
    const BW_V ends = small * (small + (BW_T)(BW_STIRLING_START - 1));
    const BW_V pair_sum = small + small + (BW_T)(BW_STIRLING_START - 1);
    BW_V skipped = SPLAT(0);
    BW_UNROLL
    for (int k = BW_STIRLING_START / 2 - 1; k >= 0; k--) {
        const BW_V inverse = 1 / (ends + (BW_T)(k * (BW_STIRLING_START - 1 - k)));
        skipped =
            FMA(inverse, is_trigamma ? FMA(pair_sum * pair_sum, inverse, SPLAT(-2)) : pair_sum, skipped);
    }
    skipped = SELECT(is_small, skipped, SPLAT(0));

    const BW_V z = SELECT(is_small, x + (BW_T)BW_STIRLING_START, x), w = 1 / z;
    BW_V series = SPLAT(0);
    BW_UNROLL
    for (int k = BY_WIDTH(3, BW_STIRLING_TERMS); k >= 1; k--)
        series = FMA(series, w * w, SPLAT(bw_bernoulli[k - 1] / (is_trigamma ? 1 : 2 * k)));
    const BW_V tail = w * FMA(series, w, SPLAT(0.5));
    return is_trigamma ? FMA(w, tail, w) + skipped : (BW_TYPED(bw_vlog)(z) - tail) - skipped;
}

/* Apart, so that the callers' vectors stay in registers. */
static __attribute__((unused, noinline, cold)) BW_V BW_TYPED(bw_vother_polygammas)(BW_V order, BW_V x, BW_V y,
                                                                                   BW_VBITS is_other) {
    for (size_t lane = 0; lane < BW_LANES; lane++)
        if (is_other[lane] != 0) y[lane] = (BW_T)bw_any_polygamma(order[lane], x[lane]);
    return y;
}

BW_INLINE BW_V BW_TYPED(bw_vpolygamma)(BW_V order, BW_V x) {
    const BW_VBITS is_digamma = (BW_VBITS)(order == 0), is_trigamma = (BW_VBITS)(order == 1);
    BW_V y = SPLAT(0);
    if (BW_TYPED(bw_vany)(is_digamma)) y = BW_TYPED(bw_vlow_polygamma)(x, false);
    if (BW_TYPED(bw_vany)(is_trigamma)) y = SELECT(is_trigamma, BW_TYPED(bw_vlow_polygamma)(x, true), y);
    /* Plus zero, which fills the lanes beyond an array's end, needs no other way. */
    const BW_VBITS is_positive = (BW_VBITS)(BW_TYPED(bw_vwith_sign)(SPLAT(1), x) > 0);
    const BW_VBITS is_other = ~((is_digamma | is_trigamma) & is_positive);
    return BW_TYPED(bw_vrarely)(is_other) ? BW_TYPED(bw_vother_polygammas)(order, x, y, is_other) : y;
}
