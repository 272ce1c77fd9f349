/* The register tiles of an indirect product, for one float dtype. Each element adds a slice's terms in order,
 * so its bits do not depend on the tile that it falls in. */

/* These two touch only the first `count` elements, if they are fewer than a vector's. */
BW_INLINE BW_V BW_TYPED(load_some)(const BW_T *from, int64_t count) {
    return count >= BW_LANES ? BW_TYPED(bw_vload)(from) : BW_TYPED(bw_vload_tail)(from, (size_t)count);
}

BW_INLINE void BW_TYPED(store_some)(BW_T *to, BW_V vector, int64_t count) {
    if (count >= BW_LANES)
        BW_TYPED(bw_vstore)(to, vector);
    else
        BW_TYPED(bw_vstore_tail)(to, vector, (size_t)count);
}

/* Kept out of line, or each kind of tile would hold a dozen copies of the partial store. */
static __attribute__((noinline)) void BW_TYPED(put_narrow_rows)(const bw_strip *at, int64_t first,
                                                                int64_t count, const BW_V *sums) {
    for (int64_t i = 0; i < count; i++, sums += BW_TILE_VECTORS) {
        BW_T *out = (BW_T *)(at->out + at->out_rows[first + i]);
        for (int64_t j = 0; j < at->columns; j += BW_LANES) {
            BW_V sum = sums[j / BW_LANES];
            if (at->adds) sum += BW_TYPED(load_some)(out + j, at->columns - j);
            BW_TYPED(store_some)(out + j, sum, at->columns - j);
        }
    }
}

BW_INLINE void BW_TYPED(put_rows)(const bw_strip *at, int64_t first, int64_t count,
                                  BW_V sums[][BW_TILE_VECTORS], int rows, int vectors) {
    const bool is_whole = at->columns == (int64_t)vectors * BW_LANES, adds = at->adds;
    const int64_t *offsets = at->out_rows + first;
    char *const start = at->out;
    BW_V narrow[BW_TILE_ROWS * BW_TILE_VECTORS];
    BW_UNROLL
    for (int i = 0; i < rows; i++) {
        if (i >= count) continue;
        BW_T *out = (BW_T *)(start + offsets[i]);
        BW_UNROLL
        for (int v = 0; v < vectors; v++, out += BW_LANES) {
            if (is_whole)
                BW_TYPED(bw_vstore)(out, adds ? sums[i][v] + BW_TYPED(bw_vload)(out) : sums[i][v]);
            else
                narrow[i * BW_TILE_VECTORS + v] = sums[i][v];
        }
    }
    if (!is_whole) BW_TYPED(put_narrow_rows)(at, first, count, narrow);
}

BW_INLINE void BW_TYPED(add_term)(BW_V sums[][BW_TILE_VECTORS], const char *const left[], int64_t offset,
                                  const char *panel_row, int rows, int vectors, bool is_lanewise) {
    BW_V right[BW_TILE_VECTORS];
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        right[v] = BW_TYPED(bw_vload)((const BW_T *)panel_row + v * BW_LANES);
    BW_UNROLL
    for (int i = 0; i < rows; i++) {
        const BW_T *from = (const BW_T *)(left[i] + offset);
        BW_V factor = is_lanewise ? BW_TYPED(bw_vload)(from) : BW_TYPED(bw_vsplat)(*from);
        BW_UNROLL
        for (int v = 0; v < vectors; v++) {
            if (is_lanewise && v > 0) factor = BW_TYPED(bw_vload)(from + v * BW_LANES);
            sums[i][v] = BW_TYPED(bw_vaccumulate)(factor, right[v], sums[i][v]);
        }
    }
}

/* Computes `count` rows from `first` on, and repeats the last of them to fill the tile. Its final three
 * arguments are constants wherever it is inlined, so that the sums live in registers. */
BW_INLINE void BW_TYPED(tile)(const bw_strip *at, int64_t first, int64_t count, uintptr_t *ahead,
                              int64_t pace, int rows, int vectors, bool is_lanewise) {
    BW_V sums[BW_TILE_ROWS][BW_TILE_VECTORS] = {0};
    const char *left[BW_TILE_ROWS];
    BW_UNROLL
    for (int i = 0; i < rows; i++) {
        const int64_t row = first + bw_gemm_min(i, count - 1);
        left[i] = at->left + at->left_rows[row];
        __builtin_prefetch(at->out + at->out_rows[row], 1);
    }
    const int64_t *term = at->terms, *const end = term + at->depth;
    const int64_t *const turns_end = end - at->depth % TERMS_PER_TURN;
    const char *panel = at->panel;
    uintptr_t next = *ahead;
    BW_NO_UNROLL
    for (; term < turns_end; term += TERMS_PER_TURN, next += (uintptr_t)pace) {
        __builtin_prefetch((const void *)next, 0, 2);
        __builtin_prefetch((const void *)(next + CACHE_LINE), 0, 2);
        BW_UNROLL
        for (int k = 0; k < TERMS_PER_TURN; k++, panel += PANEL_ROW_BYTES)
            BW_TYPED(add_term)(sums, left, term[k], panel, rows, vectors, is_lanewise);
    }
    BW_NO_UNROLL
    for (; term < end; term++, panel += PANEL_ROW_BYTES)
        BW_TYPED(add_term)(sums, left, *term, panel, rows, vectors, is_lanewise);
    *ahead = next;
    BW_TYPED(put_rows)(at, first, count, sums, rows, vectors);
}

/* The tiles take equal parts in fetching the next panel, which hides the wait behind their arithmetic. */
BW_INLINE void BW_TYPED(tiles)(const bw_strip *at, int vectors, bool is_lanewise) {
    const uint32_t tiles = (uint32_t)bw_gemm_parts(at->rows, BW_TILE_ROWS);
    const int64_t pace = (TERMS_PER_TURN * PANEL_ROW_BYTES + tiles - 1) / tiles;
    uintptr_t ahead = at->next_panel;
    for (int64_t first = 0, count; first < at->rows; first += count) {
        const int64_t left = at->rows - first;
        const bool fills_two_short = left > BW_TILE_ROWS && left <= 2 * SHORT_TILE_ROWS;
        count = fills_two_short ? SHORT_TILE_ROWS : bw_gemm_min(left, BW_TILE_ROWS);
        if (count > SHORT_TILE_ROWS)
            BW_TYPED(tile)(at, first, count, &ahead, pace, BW_TILE_ROWS, vectors, is_lanewise);
        else
            BW_TYPED(tile)(at, first, count, &ahead, pace, SHORT_TILE_ROWS, vectors, is_lanewise);
    }
}

static void BW_TYPED(strip)(const bw_strip *at) {
    if (at->columns > BW_LANES)
        BW_TYPED(tiles)(at, BW_TILE_VECTORS, false);
    else
        BW_TYPED(tiles)(at, 1, false);
}

static void BW_TYPED(lanewise_strip)(const bw_strip *at) {
    if (at->columns > BW_LANES)
        BW_TYPED(tiles)(at, BW_TILE_VECTORS, true);
    else
        BW_TYPED(tiles)(at, 1, true);
}
