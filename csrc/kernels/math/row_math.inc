/* The row reductions for one float dtype. */

BW_INLINE BW_V BW_TYPED(bw_vterm)(bw_term term, BW_V x, BW_T centre) {
    if (term == BW_TERM_ITSELF) return x;
    const BW_V offset = x - centre;
    return term == BW_TERM_SQUARE ? offset * offset : BW_TYPED(bw_vexp)(offset);
}

/* The terms of the whole vector at `i`. */
BW_INLINE BW_V BW_TYPED(bw_vterms_at)(bw_term term, const BW_T *row, int64_t i, BW_T centre, BW_T *terms) {
    const BW_V value = BW_TYPED(bw_vterm)(term, BW_TYPED(bw_vload)(row + i), centre);
    if (terms != NULL) BW_TYPED(bw_vstore)(terms + i, value);
    return value;
}

/* The sum of the terms from `i` up to `end`. Four sums side by side hide the latency of an addition. */
BW_INLINE BW_T BW_TYPED(bw_leaf_sum)(bw_term term, const BW_T *row, int64_t i, int64_t end, BW_T centre,
                                     BW_T *terms) {
    BW_V sums[4] = {{0}};
    for (; i + 4 * BW_LANES <= end; i += 4 * BW_LANES) {
        sums[0] += BW_TYPED(bw_vterms_at)(term, row, i, centre, terms);
        sums[1] += BW_TYPED(bw_vterms_at)(term, row, i + BW_LANES, centre, terms);
        sums[2] += BW_TYPED(bw_vterms_at)(term, row, i + 2 * BW_LANES, centre, terms);
        sums[3] += BW_TYPED(bw_vterms_at)(term, row, i + 3 * BW_LANES, centre, terms);
    }
    BW_V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    BW_NO_UNROLL
    for (; i + BW_LANES <= end; i += BW_LANES)
        sum += BW_TYPED(bw_vterms_at)(term, row, i, centre, terms);
    if (i < end) {
        const BW_V value = BW_TYPED(bw_vterm)(term, BW_TYPED(bw_vload_tail)(row + i, end - i), centre);
        if (terms != NULL) BW_TYPED(bw_vstore_tail)(terms + i, value, end - i);
        sum += (BW_V)((BW_VBITS)value & BW_TYPED(bw_vfirst)(end - i));
    }
    return BW_TYPED(bw_vsum)(sum);
}

BW_INLINE BW_T BW_TYPED(bw_short_sum)(const BW_T *row, int64_t count) {
    BW_T sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += row[i];
    return sum;
}

/* The sum of a row's terms, which are also stored unless `terms` is NULL. `terms` may be `row`. */
BW_INLINE BW_T BW_TYPED(bw_row_sum_of)(bw_term term, const BW_T *row, int64_t count, BW_T centre,
                                       BW_T *terms) {
    BW_T pending[64]; /* the finished left branches: one for each set bit of `leaves` */
    int depth = 0;
    for (int64_t leaves = 0;; leaves++) {
        const int64_t start = leaves * BW_SUM_LEAF;
        const bool is_last = count - start <= BW_SUM_LEAF;
        const int64_t end = is_last ? count : start + BW_SUM_LEAF;
        const bool is_short = term == BW_TERM_ITSELF && terms == NULL && end - start < BW_SHORTEST_VECTOR_SUM;
        BW_T sum = is_short ? BW_TYPED(bw_short_sum)(row + start, end - start)
                            : BW_TYPED(bw_leaf_sum)(term, row, start, end, centre, terms);
        for (int64_t bits = leaves; depth > 0 && (is_last || (bits & 1)); bits >>= 1)
            sum += pending[--depth];
        if (is_last) return sum;
        pending[depth++] = sum;
    }
}

BW_INLINE BW_T BW_TYPED(bw_row_sum)(const BW_T *row, int64_t count) {
    if (count < BW_SHORTEST_VECTOR_SUM) return BW_TYPED(bw_short_sum)(row, count);
    return BW_TYPED(bw_row_sum_of)(BW_TERM_ITSELF, row, count, 0, NULL);
}

BW_INLINE BW_VBITS BW_TYPED(bw_veither_nan)(BW_V a, BW_V b) {
#if BW_VECTOR_BYTES == 32
    return (BW_VBITS)BW_X86(cmp, 256)(a, b, 3); /* unordered; gcc would compare twice */
#else
    return (BW_VBITS)((a != a) | (b != b)); // NOLINT(misc-redundant-expression)
#endif
}

BW_INLINE BW_V BW_TYPED(bw_vextreme)(BW_V a, BW_V b, bool largest) {
    return largest ? BW_TYPED(bw_vmax)(a, b) : BW_TYPED(bw_vmin)(a, b);
}

/* The largest or the smallest of at least one element, or NaN if there is one. */
BW_INLINE BW_T BW_TYPED(bw_row_extreme)(const BW_T *row, int64_t count, bool largest) {
    if (count < BW_LANES && count < 8) {
        BW_T best = row[0];
        for (int64_t i = 1; i < count; i++)
            best = largest ? BW_TYPED(bw_maximum)(best, row[i]) : BW_TYPED(bw_minimum)(best, row[i]);
        return best;
    }
    /* Reading an element twice does no harm: the last whole vector covers the tail, and the first element
     * fills up a short row. */
    BW_V best = count >= BW_LANES
                    ? BW_TYPED(bw_vload)(row + count - BW_LANES)
                    : BW_TYPED(bw_vselect)(BW_TYPED(bw_vfirst)(count), BW_TYPED(bw_vload_tail)(row, count),
                                           BW_TYPED(bw_vsplat)(row[0]));
    BW_VBITS is_nan = BW_TYPED(bw_veither_nan)(best, best);
    int64_t i = 0;
    for (; i + 4 * BW_LANES <= count; i += 4 * BW_LANES) {
        BW_V x[4];
        BW_UNROLL
        for (int k = 0; k < 4; k++)
            x[k] = BW_TYPED(bw_vload)(row + i + k * BW_LANES);
        is_nan |= BW_TYPED(bw_veither_nan)(x[0], x[1]) | BW_TYPED(bw_veither_nan)(x[2], x[3]);
        const BW_V left = BW_TYPED(bw_vextreme)(x[0], x[1], largest);
        const BW_V right = BW_TYPED(bw_vextreme)(x[2], x[3], largest);
        best = BW_TYPED(bw_vextreme)(best, BW_TYPED(bw_vextreme)(left, right, largest), largest);
    }
    for (; i + BW_LANES < count; i += BW_LANES) {
        const BW_V x = BW_TYPED(bw_vload)(row + i);
        is_nan |= BW_TYPED(bw_veither_nan)(x, x);
        best = BW_TYPED(bw_vextreme)(best, x, largest);
    }
    if (BW_TYPED(bw_vany)(is_nan)) return BW_LIBM(nan)("");
    BW_UNROLL
    for (int half = BW_LANES / 2; half > 0; half /= 2) {
        BW_V swapped;
        BW_UNROLL
        for (int lane = 0; lane < BW_LANES; lane++)
            swapped[lane] = best[lane ^ half];
        best = BW_TYPED(bw_vextreme)(best, swapped, largest);
    }
    return best[0];
}
