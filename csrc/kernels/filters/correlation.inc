/* The correlation of one dtype. Nothing is padded with zeros, which an infinity would turn into NaN. */

#define LANES ((int64_t)(BW_VECTOR_BYTES / sizeof(BW_T)))
#define TILE BW_TYPED(TILE)
enum { TILE = TILE_VECTORS * LANES };

BW_INLINE BW_V BW_TYPED(load)(const BW_T *from) {
    BW_V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

BW_INLINE BW_V BW_TYPED(splat)(BW_T x) {
    return x - (BW_V){0};
}

/* The terms from `k` to `end` of the output whose first tap meets the signal at `place`. */
static BW_T BW_TYPED(some_terms)(const bw_correlation *c, int64_t place, int64_t k, int64_t end) {
    const BW_T *signal = c->signal, *taps = c->taps;
    BW_T total = 0;
    while (end - k > FEW_TAPS && !bw_is_interrupted_at(k / SLICE)) {
        const int64_t stop = lesser(end, k + SLICE);
        BW_V sums[DOT_WAYS] = {0};
        for (; k + DOT_WAYS * LANES <= stop; k += DOT_WAYS * LANES) {
            BW_UNROLL
            for (int v = 0; v < DOT_WAYS; v++)
                sums[v] = MULTIPLY_ADD(BW_TYPED(load)(signal + (place + k) + v * LANES),
                                       BW_TYPED(load)(taps + k + v * LANES), sums[v]);
        }
        for (; k + LANES <= stop; k += LANES)
            sums[0] = MULTIPLY_ADD(BW_TYPED(load)(signal + (place + k)), BW_TYPED(load)(taps + k), sums[0]);
        const BW_V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        BW_T slice = 0;
        for (int lane = 0; lane < LANES; lane++)
            slice += sum[lane];
        total += slice;
    }
    end = lesser(end, k + FEW_TAPS); /* after an interrupt */
    BW_NO_UNROLL
    for (; k < end; k++)
        total += signal[place + k] * taps[k];
    return total;
}

/* Adds HELD_TAPS taps, a vector apart. */
BW_INLINE void BW_TYPED(add_held_taps)(BW_V sums[], const BW_T *signal, const BW_T *taps) {
    BW_V held[HELD_TAPS];
    BW_UNROLL
    for (int t = 0; t < HELD_TAPS; t++)
        held[t] = BW_TYPED(splat)(taps[t * LANES]);
    BW_UNROLL
    for (int v = 0; v < TILE_VECTORS + HELD_TAPS - 1; v++) {
        const BW_V samples = BW_TYPED(load)(signal + v * LANES);
        BW_UNROLL
        for (int t = 0; t < HELD_TAPS; t++)
            if (v - t >= 0 && v - t < TILE_VECTORS) sums[v - t] = MULTIPLY_ADD(samples, held[t], sums[v - t]);
    }
}

/* Sets a tile of outputs to their terms of `count` taps, which all of them meet, or `adds` those. */
BW_INLINE void BW_TYPED(tile_slice)(BW_T *out, const BW_T *signal, const BW_T *taps, int64_t count, bool adds,
                                    bool rounds) {
    BW_V sums[TILE_VECTORS] = {0};
    int64_t k = 0;
    for (; !rounds && k + HELD_TAPS * LANES <= count; k += HELD_TAPS * LANES) {
        BW_NO_UNROLL
        for (int64_t lane = 0; lane < LANES; lane++)
            BW_TYPED(add_held_taps)(sums, signal + k + lane, taps + k + lane);
    }
    BW_NO_UNROLL
    for (; k < count; k++) {
        const BW_V tap = BW_TYPED(splat)(taps[k]);
        BW_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            const BW_V samples = BW_TYPED(load)(signal + k + v * LANES);
            sums[v] = rounds ? sums[v] + samples * tap : MULTIPLY_ADD(samples, tap, sums[v]);
        }
    }
    BW_UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        const BW_V total = adds ? BW_TYPED(load)(out + v * LANES) + sums[v] : sums[v];
        __builtin_memcpy(out + v * LANES, &total, sizeof total);
    }
}

static void BW_TYPED(one_by_one)(const bw_correlation *c, int64_t place, int64_t count, BW_T *out) {
    for (int64_t i = 0; i < count; i++, place++)
        out[i] = BW_TYPED(some_terms)(c, place, greater(0, -place), lesser(c->tap_count, c->length - place));
}

static void BW_TYPED(tile)(const bw_correlation *c, int64_t place, BW_T *out) {
    const BW_T *signal = c->signal, *taps = c->taps;
    const int64_t first = greater(0, -place), end = lesser(c->tap_count, c->length - (place + TILE - 1));
    const bool meets_all = end - first == c->tap_count;
    if (first >= end || (!meets_all && c->tap_count <= FEW_TAPS)) {
        BW_TYPED(one_by_one)(c, place, TILE, out);
        return;
    }
    if (c->tap_count <= FEW_TAPS) {
        BW_TYPED(tile_slice)(out, signal + place, taps, c->tap_count, false, true);
        return;
    }
    for (int64_t k = first; k < end && !bw_is_interrupted_at(k / SLICE); k += SLICE)
        BW_TYPED(tile_slice)(out, signal + (place + k), taps + k, lesser(SLICE, end - k), k > first, false);
    for (int64_t i = 0; !meets_all && i < TILE; i++, place++)
        out[i] += BW_TYPED(some_terms)(c, place, greater(0, -place), first) +
                  BW_TYPED(some_terms)(c, place, end, lesser(c->tap_count, c->length - place));
}

static void BW_TYPED(correlate)(const bw_correlation *c, int64_t begin, int64_t end) {
    BW_T *out = c->out;
    if (c->count < TILE) {
        BW_TYPED(one_by_one)(c, c->start, c->count, out);
        return;
    }
    for (; begin + TILE <= end; begin += TILE)
        BW_TYPED(tile)(c, c->start + begin, out + begin);
    if (begin == end) return;
    /* The last tile overlaps the one before, which another thread may be writing. */
    BW_T last[TILE];
    BW_TYPED(tile)(c, c->start + end - TILE, last);
    __builtin_memcpy(out + begin, last + TILE - (end - begin), (size_t)(end - begin) * sizeof(BW_T));
}

#undef LANES
#undef TILE
