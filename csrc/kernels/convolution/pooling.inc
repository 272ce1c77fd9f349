/* One window of max pooling, a vector of channels at a time, for one float dtype. */

/* The lanes in which a later key takes the place of the best so far. */
BW_INLINE BW_VBITS BW_TYPED(outranks)(BW_V key, BW_V best) {
    return ~(BW_VBITS)(key <= best) & (BW_VBITS)(best == best); // NOLINT(misc-redundant-expression)
}

BW_INLINE void BW_TYPED(pool_lanes)(const bw_pool_window *at, int64_t channel, int64_t count) {
    const BW_T *keys = (const BW_T *)at->keys + channel, *values = (const BW_T *)at->values + channel;
    BW_V best = BW_TYPED(load_some)(keys, count), chosen = BW_TYPED(load_some)(values, count);
    for (int64_t row = 0; row < at->rows && !bw_pool_stops_at(row); row++) {
        for (int64_t column = row == 0; column < at->columns; column++) {
            const int64_t offset = row * at->row_step + column * at->channels;
            const BW_V key = BW_TYPED(load_some)(keys + offset, count);
            const BW_VBITS wins = BW_TYPED(outranks)(key, best);
            best = BW_TYPED(bw_vselect)(wins, key, best);
            chosen = BW_TYPED(bw_vselect)(wins, BW_TYPED(load_some)(values + offset, count), chosen);
        }
    }
    BW_TYPED(store_some)((BW_T *)at->pooled + channel, chosen, count);
}

/* Finds the greatest key, and then the first that equals it. */
BW_INLINE void BW_TYPED(unpool_lanes)(const bw_pool_window *at, int64_t channel, int64_t count) {
    const BW_T *keys = (const BW_T *)at->keys + channel;
    BW_V best = BW_TYPED(load_some)(keys, count);
    for (int64_t row = 0; row < at->rows && !bw_pool_stops_at(row); row++) {
        for (int64_t column = row == 0; column < at->columns; column++) {
            const BW_V key = BW_TYPED(load_some)(keys + row * at->row_step + column * at->channels, count);
            best = BW_TYPED(bw_vselect)(BW_TYPED(outranks)(key, best), key, best);
        }
    }
    BW_VBITS unplaced = (BW_VBITS)BW_TYPED(load_some)((const BW_T *)at->pooled + channel, count);
    for (int64_t row = 0; row < at->rows && !bw_pool_stops_at(row); row++) {
        for (int64_t column = 0; column < at->columns; column++) {
            const int64_t offset = row * at->row_step + column * at->channels;
            const BW_VBITS loses = BW_TYPED(outranks)(best, BW_TYPED(load_some)(keys + offset, count));
            BW_T *value = (BW_T *)at->values + channel + offset;
            BW_TYPED(store_some)(value, BW_TYPED(load_some)(value, count) + (BW_V)(unplaced & ~loses), count);
            unplaced &= loses;
        }
    }
}

static void BW_TYPED(pool)(const bw_pool_window *window) {
    const bw_pool_window at = *window;
    int64_t channel = 0;
    for (; channel + BW_LANES <= at.channels; channel += BW_LANES)
        BW_TYPED(pool_lanes)(&at, channel, BW_LANES);
    if (channel < at.channels) BW_TYPED(pool_lanes)(&at, channel, at.channels - channel);
}

static void BW_TYPED(unpool)(const bw_pool_window *window) {
    const bw_pool_window at = *window;
    int64_t channel = 0;
    for (; channel + BW_LANES <= at.channels; channel += BW_LANES)
        BW_TYPED(unpool_lanes)(&at, channel, BW_LANES);
    if (channel < at.channels) BW_TYPED(unpool_lanes)(&at, channel, at.channels - channel);
}
