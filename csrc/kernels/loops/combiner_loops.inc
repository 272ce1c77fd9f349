/* The bw_combiner_loops of one dtype, for the scalar op that COMBINER names. The includer may also define
 * COMBINE_ROW, a better way to reduce a row, and BEATS, the comparison by which an extreme is located. */

#define NAMED(prefix) BW_PASTE(BW_PASTE(prefix##_, COMBINER), BW_PASTE(_, BW_SUFFIX))
#define COMBINE NAMED(bw)

BW_INLINE BW_T NAMED(row)(BW_T total, const BW_T *row, int64_t count) {
#if defined(COMBINE_ROW)
    return COMBINE_ROW(total, row, count);
#elif BW_KIND == BW_KIND_BOOL
    return COMBINE(total, bw_row_truth(row, count, COMBINE(0, 1)));
#else
    for (int64_t i = 0; i < count; i++)
        total = COMBINE(total, row[i]);
    return total;
#endif
}

BW_INLINE void NAMED(rows)(BW_T *restrict out, const bw_tile *tile, int64_t length) {
    const char *data = tile->data;
    const int64_t rows = tile->rows, row_step = tile->row_step;
    for (int64_t row = 0; row < rows; row++)
        out[row] = NAMED(row)(out[row], (const BW_T *)(data + row * row_step), length);
}

static void NAMED(along)(void *totals, const bw_tile *tile) {
#if defined(COMBINE_ROW) && BW_KIND == BW_KIND_FLOAT
    /* Each case tells the compiler enough to drop most of the work of starting a row. */
    if (tile->length == 2)
        NAMED(rows)(totals, tile, 2);
    else if (tile->length == 3)
        NAMED(rows)(totals, tile, 3);
    else if (tile->length == 4)
        NAMED(rows)(totals, tile, 4);
    else if (tile->length >= 8 && tile->length <= BW_SUM_LEAF)
        NAMED(rows)(totals, tile, tile->length); // NOLINT(bugprone-branch-clone)
    else
#endif
        NAMED(rows)(totals, tile, tile->length);
}

#if BW_KIND == BW_KIND_FLOAT && defined(BEATS)
/* gcc cannot vectorise a chain of extremes by itself. The totals of a few columns stay in registers. */
BW_INLINE void NAMED(down)(BW_T *out, const char *data, int64_t step, int64_t rows, int vectors) {
    const bool largest = COMBINE(0, 1) == 1;
    BW_V best[4];
    BW_VBITS is_nan[4];
    BW_UNROLL
    for (int v = 0; v < vectors; v++) {
        best[v] = BW_TYPED(bw_vload)(out + v * BW_LANES);
        is_nan[v] = BW_TYPED(bw_veither_nan)(best[v], best[v]);
    }
    for (int64_t row = 0; row < rows; row += 2) {
        /* Reading the last row twice does no harm. */
        const BW_T *upper = (const BW_T *)(data + row * step);
        const BW_T *lower = row + 1 < rows ? (const BW_T *)(data + (row + 1) * step) : upper;
        BW_UNROLL
        for (int v = 0; v < vectors; v++) {
            const BW_V a = BW_TYPED(bw_vload)(upper + v * BW_LANES),
                       b = BW_TYPED(bw_vload)(lower + v * BW_LANES);
            is_nan[v] |= BW_TYPED(bw_veither_nan)(a, b);
            best[v] = BW_TYPED(bw_vextreme)(best[v], BW_TYPED(bw_vextreme)(a, b, largest), largest);
        }
    }
    const BW_V nan = BW_TYPED(bw_vsplat)((BW_T)__builtin_nan(""));
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        BW_TYPED(bw_vstore)(out + v * BW_LANES, BW_TYPED(bw_vselect)(is_nan[v], nan, best[v]));
}

/* Needs at least one vector of columns. The last overlaps its neighbour. */
static void NAMED(across_by_vectors)(BW_T *out, const bw_tile *tile) {
    const int64_t length = tile->length, step = tile->row_step, lanes = BW_LANES;
    /* Memory streams well only from a few rows at a time. */
    const int64_t slice = __builtin_llabs(step) <= 512 ? 32 : 8;
    for (int64_t row = 0; row < tile->rows; row += slice) {
        const int64_t rows = tile->rows - row < slice ? tile->rows - row : slice;
        const BW_T *top = (const BW_T *)(tile->data + row * step);
        int64_t i = 0;
        for (; i + 4 * lanes <= length; i += 4 * lanes)
            NAMED(down)(out + i, (const char *)(top + i), step, rows, 4);
        for (; i < length; i += lanes) {
            const int64_t column = i + lanes <= length ? i : length - lanes;
            NAMED(down)(out + column, (const char *)(top + column), step, rows, 1);
        }
    }
}
#endif

static void NAMED(across)(void *totals, const bw_tile *tile) {
    BW_T *restrict out = totals;
    const int64_t length = tile->length, step = tile->row_step;
    int64_t row = 0;
#if BW_KIND == BW_KIND_FLOAT && defined(BEATS)
    if (length >= (int64_t)BW_LANES) {
        NAMED(across_by_vectors)(out, tile);
        return;
    }
#elif BW_KIND == BW_KIND_FLOAT
    /* Four rows for each load and store of the totals. */
    for (; row + 4 <= tile->rows; row += 4) {
        const char *first = tile->data + row * step;
        const BW_T *a = (const BW_T *)first, *b = (const BW_T *)(first + step);
        const BW_T *c = (const BW_T *)(first + 2 * step), *d = (const BW_T *)(first + 3 * step);
        INDEPENDENT
        for (int64_t i = 0; i < length; i++)
            out[i] = COMBINE(COMBINE(COMBINE(COMBINE(out[i], a[i]), b[i]), c[i]), d[i]);
    }
#endif
    for (; row < tile->rows; row++) {
        const void *operands[] = {out, tile->data + row * step};
        BW_PASTE(COMBINER, BW_PASTE(_, BW_SUFFIX))(out, operands, length);
    }
}

static void NAMED(scan)(void *out, const void *in, int64_t count) {
    const BW_T *values = in;
    BW_T *totals = out;
    BW_T total = totals[0] = values[0];
    for (int64_t i = 1; i < count; i++)
        totals[i] = total = COMBINE(total, values[i]);
}

#ifdef BEATS
/* Whether `value` replaces `best`, which is not NaN. */
BW_INLINE bool NAMED(replaces)(BW_T value, BW_T best) {
    return BW_PASTE(BEATS, BW_PASTE(_, BW_SUFFIX))(value, best) | BW_TYPED(bw_isnan)(value);
}

static int64_t NAMED(locate)(const void *in, int64_t step, int64_t count) {
    enum { BLOCK = 2048 / sizeof(BW_T) };
    BW_T best = *(const BW_T *)in;
    int64_t position = 0;
    if (step != sizeof(BW_T) || count < 16) {
        if (BW_TYPED(bw_isnan)(best)) return 0;
        for (int64_t i = 1; i < count; i++) {
            const BW_T value = *(const BW_T *)((const char *)in + i * step);
            if (BW_TYPED(bw_isnan)(value)) return i;
            /* With arithmetic, since a branch here would be a coin toss. */
            const bool beats = BW_PASTE(BEATS, BW_PASTE(_, BW_SUFFIX))(value, best);
            position += (i - position) & -(int64_t)beats;
            best = beats ? value : best;
        }
        return position;
    }
    /* Find the first block that holds the extreme by vector reductions, then search that block alone. */
    const BW_T *values = in;
    for (int64_t start = 0; start < count && !BW_TYPED(bw_isnan)(best); start += BLOCK) {
        const BW_T value = NAMED(row)(best, values + start, count - start < BLOCK ? count - start : BLOCK);
        if (!NAMED(replaces)(value, best)) continue;
        best = value;
        position = start;
    }
#if BW_KIND == BW_KIND_FLOAT
    for (; position + BW_LANES < count; position += BW_LANES) {
        const BW_V x = BW_TYPED(bw_vload)(values + position);
        if (BW_TYPED(bw_vany)((BW_VBITS)(x == best) | BW_TYPED(bw_veither_nan)(x, x))) break;
    }
#endif
    /* The bound holds even if another thread is writing to the caller's array. */
    while (position < count - 1 && BW_TYPED(bw_not_equal)(values[position], best) &&
           !BW_TYPED(bw_isnan)(values[position]))
        position++;
    return position;
}
#endif

#undef NAMED
#undef COMBINE
#undef COMBINER
#undef COMBINE_ROW
#undef BEATS
