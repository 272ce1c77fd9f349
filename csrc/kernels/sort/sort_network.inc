/* Sorts floats by a bitonic network. It compares more often than other sorts do, but a vector at a time and
 * with no branch that depends on the data.
 *
 * Two sorted runs merge in stages. The first orders each element with its mirror image in the other run, and
 * the rest order elements half as far apart each time. The larger always goes to the later place, so vectors
 * beyond the end can count as infinities and need no memory. Counts, spans and distances are in vectors,
 * except in the functions of lanes. */

#define HELD 8         /* vectors in registers, which go through three stages for each load and store */
#define LONG_SPAN 4096 /* worth asking about an interrupt */
#define INFINITIES BW_TYPED(bw_vsplat)(BW_LIBM(inf)())

/* Each lane takes the value of the one whose number differs in these bits. */
BW_INLINE BW_V BW_TYPED(swap_lanes)(BW_V v, unsigned bits) {
    return BW_TYPED(shuffle)(v, v, BW_TYPED(lane_numbers)() ^ bits);
}

/* Orders each lane with the one `distance` away, or with its mirror image among twice that many. */
BW_INLINE BW_V BW_TYPED(order_lanes)(BW_V v, unsigned distance, bool mirrors) {
    if (distance >= BW_LANES) return v;
    const BW_V other = BW_TYPED(swap_lanes)(v, mirrors ? 2 * distance - 1 : distance);
    const BW_VBITS lanes = BW_TYPED(lane_numbers)();
    return BW_TYPED(shuffle)(BW_TYPED(bw_vmin)(v, other), BW_TYPED(bw_vmax)(v, other),
                             lanes + (lanes & distance) * (BW_LANES / distance));
}

/* The last stages of a merge of `span` lanes, or all of them if it `mirrors`. */
BW_INLINE BW_V BW_TYPED(merge_lanes)(BW_V v, unsigned span, bool mirrors) {
    if (span > BW_LANES) return v;
    if (span >= 16) v = BW_TYPED(order_lanes)(v, 8, mirrors && span == 16);
    if (span >= 8) v = BW_TYPED(order_lanes)(v, 4, mirrors && span == 8);
    if (span >= 4) v = BW_TYPED(order_lanes)(v, 2, mirrors && span == 4);
    return BW_TYPED(order_lanes)(v, 1, false);
}

/* One stage among `count` held vectors. A mirroring stage leaves the lanes of the later vectors reversed,
 * which does no harm: a bitonic sequence is bitonic backwards too. */
BW_INLINE void BW_TYPED(order_vectors)(BW_V v[], int count, int distance, bool mirrors) {
    UNROLL_FULLY
    for (int i = 0; i < count; i++) {
        if ((i & distance) != 0) continue;
        const int later = i ^ (mirrors ? 2 * distance - 1 : distance);
        const BW_V a = v[i], b = mirrors ? BW_TYPED(swap_lanes)(v[later], BW_LANES - 1) : v[later];
        v[i] = BW_TYPED(bw_vmin)(a, b);
        v[later] = BW_TYPED(bw_vmax)(a, b);
    }
}

/* As merge_lanes, for each `span` of the held vectors. */
BW_INLINE void BW_TYPED(merge_held)(BW_V v[], int count, int64_t span, bool mirrors) {
    if (span > count) return;
    if (span >= 8) BW_TYPED(order_vectors)(v, count, 4, mirrors && span == 8);
    if (span >= 4) BW_TYPED(order_vectors)(v, count, 2, mirrors && span == 4);
    BW_TYPED(order_vectors)(v, count, 1, mirrors && span == 2);
    UNROLL_FULLY
    for (int i = 0; i < count; i++)
        v[i] = BW_TYPED(merge_lanes)(v[i], BW_LANES, false);
}

/* Sorts `count` vectors, which are at most `span`. */
BW_INLINE void BW_TYPED(sort_held)(BW_V *keys, int64_t count, int span) {
    BW_V v[HELD];
    UNROLL_FULLY
    for (int i = 0; i < span; i++) {
        v[i] = i < count ? keys[i] : INFINITIES;
        UNROLL_FULLY
        for (int level = 1; level <= 4; level++)
            v[i] = BW_TYPED(merge_lanes)(v[i], 1U << level, true);
    }
    BW_TYPED(merge_held)(v, span, 2, true);
    BW_TYPED(merge_held)(v, span, 4, true);
    BW_TYPED(merge_held)(v, span, 8, true);
    UNROLL_FULLY
    for (int i = 0; i < span; i++)
        if (i < count) keys[i] = v[i];
}

/* The last stages of a merge: those within each `span` of up to HELD vectors. */
BW_INLINE void BW_TYPED(finish_merge)(BW_V *keys, int64_t count, int64_t span) {
    BW_V v[HELD];
    UNROLL_FULLY
    for (int i = 0; i < HELD; i++)
        v[i] = i < count ? keys[i] : INFINITIES;
    BW_TYPED(merge_held)(v, HELD, span, false);
    UNROLL_FULLY
    for (int i = 0; i < HELD; i++)
        if (i < count) keys[i] = v[i];
}

/* Three stages of a merge, after which no element leaves its `part`: an eighth of the span. */
BW_INLINE void BW_TYPED(split_merge)(BW_V *keys, int64_t count, int64_t part, bool mirrors) {
    for (int64_t offset = 0; offset < part && !bw_is_interrupted_at(offset); offset++) {
        BW_V v[HELD];
        int64_t places[HELD];
        UNROLL_FULLY
        for (int i = 0; i < HELD; i++) {
            places[i] = i * part + (mirrors && i >= HELD / 2 ? part - 1 - offset : offset);
            v[i] = places[i] < count ? keys[places[i]] : INFINITIES;
        }
        BW_TYPED(order_vectors)(v, HELD, 4, mirrors);
        BW_TYPED(order_vectors)(v, HELD, 2, false);
        BW_TYPED(order_vectors)(v, HELD, 1, false);
        UNROLL_FULLY
        for (int i = 0; i < HELD; i++)
            if (places[i] < count) keys[places[i]] = v[i];
    }
}

/* Depth first, so that most stages run in the cache. */
static void BW_TYPED(merge)(BW_V *keys, int64_t count, int64_t span, bool mirrors) {
    if (span >= LONG_SPAN && bw_is_interrupted()) return;
    const int64_t part = span / HELD;
    /* Constants let the vectors stay in registers, and spare the usual case its tests of the count. */
    if (count < span && mirrors)
        BW_TYPED(split_merge)(keys, count, part, true);
    else if (count < span)
        BW_TYPED(split_merge)(keys, count, part, false);
    else if (mirrors)
        BW_TYPED(split_merge)(keys, INT64_MAX, part, true);
    else
        BW_TYPED(split_merge)(keys, INT64_MAX, part, false);
    if (part <= HELD) {
        for (; count >= HELD; count -= HELD, keys += HELD)
            BW_TYPED(finish_merge)(keys, HELD, part);
        if (count > 0) BW_TYPED(finish_merge)(keys, count, part);
        return;
    }
    for (int64_t first = 0; first < count; first += part)
        BW_TYPED(merge)(keys + first, count - first < part ? count - first : part, part, false);
}

static void BW_TYPED(sort_vectors)(BW_V *keys, int64_t count) {
    if (count <= 1) {
        BW_TYPED(sort_held)(keys, 1, 1);
    } else if (count <= 2) {
        BW_TYPED(sort_held)(keys, 2, 2);
    } else if (count <= 4) {
        BW_TYPED(sort_held)(keys, count, 4);
    } else if (count < HELD) {
        BW_TYPED(sort_held)(keys, count, HELD);
    } else if (count == HELD) {
        BW_TYPED(sort_held)(keys, HELD, HELD);
    } else if (count < LONG_SPAN || !bw_is_interrupted()) {
        const int64_t half = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
        BW_TYPED(sort_vectors)(keys, half);
        BW_TYPED(sort_vectors)(keys + half, count - half);
        BW_TYPED(merge)(keys, count, 2 * half, true);
    }
}

/* Zeros and NaNs are the only equal elements that can be told apart, so putting them back in their first
 * order makes the sort stable. The bounds hold even if another thread is writing to `in`. */
static void BW_TYPED(restore_ties)(BW_T *sorted, const BW_T *in, int64_t length) {
    int64_t zero = 0, nan = length;
    for (int64_t i = 0; i < length && !bw_is_interrupted_at(i); i++) {
        zero += in[i] < 0;
        nan -= BW_TYPED(bw_isnan)(in[i]);
    }
    for (int64_t i = 0; i < length && !bw_is_interrupted_at(i); i++) {
        if (in[i] == 0 && zero < length) sorted[zero++] = in[i];
        if (BW_TYPED(bw_isnan)(in[i]) && nan < length) sorted[nan++] = in[i];
    }
}

static void BW_TYPED(sort_by_network)(void *out, const void *in, int64_t length, void *scratch) {
    const BW_T *values = in;
    BW_V *keys = scratch;
    const int64_t whole = length / BW_LANES, rest = length % BW_LANES, count = whole + (rest != 0);
    const BW_VBITS minus_zero = (BW_VBITS)BW_TYPED(bw_vsplat)((BW_T)-0.0);
    BW_VBITS ties = {0};
    for (int64_t i = 0; i < count; i++) {
        if (bw_is_interrupted_at(i)) return;
        const BW_V v = i < whole ? BW_TYPED(bw_vload)(values + i * BW_LANES)
                                 : BW_TYPED(bw_vselect)(BW_TYPED(bw_vfirst)(rest),
                                                        BW_TYPED(bw_vload_tail)(values + i * BW_LANES, rest),
                                                        INFINITIES);
        ties |= BW_TYPED(bw_veither_nan)(v, v) | (BW_VBITS)((BW_VBITS)v == minus_zero);
        keys[i] = BW_TYPED(bw_vmin)(v, INFINITIES); /* NaN becomes infinity */
    }
    BW_TYPED(sort_vectors)(keys, count);
    if (BW_TYPED(bw_vany)(ties)) BW_TYPED(restore_ties)(scratch, values, length);
    for (int64_t i = 0; i < whole; i++) {
        if (bw_is_interrupted_at(i)) return;
        BW_TYPED(bw_vstore)((BW_T *)out + i * BW_LANES, keys[i]);
    }
    if (rest != 0) BW_TYPED(bw_vstore_tail)((BW_T *)out + whole * BW_LANES, keys[whole], rest);
}

#undef HELD
#undef LONG_SPAN
#undef INFINITIES
