/* Products too thin or too small for tiles, for one float dtype. */

BW_INLINE void BW_TYPED(series_of_shape)(const bw_gemm *first, bw_gemm_series series, int64_t depth,
                                         int64_t columns) {
    bw_gemm gemm = {.rows = first->rows,
                    .depth = depth,
                    .columns = columns,
                    .left = first->left,
                    .right = first->right,
                    .out = first->out};
    for (int64_t i = 0; i < series.count; i++) {
        BW_TYPED(scalars)(&gemm, bw_gemm_whole_result(&gemm));
        bw_gemm_advance(&gemm, series, ELEMENT_BYTES);
    }
}

/* The loops of the commonest shapes are unrolled: a square matrix or a vector on the right. */
BW_INLINE void BW_TYPED(series_of_depth)(const bw_gemm *first, bw_gemm_series series, int64_t depth) {
    if (first->columns == depth)
        BW_TYPED(series_of_shape)(first, series, depth, depth);
    else if (first->columns == 1)
        BW_TYPED(series_of_shape)(first, series, depth, 1);
    else
        BW_TYPED(series_of_shape)(first, series, depth, first->columns);
}

static void BW_TYPED(scalar_series)(const bw_gemm *first, bw_gemm_series series) {
    if (first->depth == 2)
        BW_TYPED(series_of_depth)(first, series, 2);
    else if (first->depth == 3)
        BW_TYPED(series_of_depth)(first, series, 3);
    else if (first->depth == 4)
        BW_TYPED(series_of_depth)(first, series, 4);
    else
        BW_TYPED(series_of_shape)(first, series, first->depth, first->columns);
}

/* Up to BW_STRIP_VECTORS wide. Each width has a loop of its own, which keeps its sums in registers. */
static void BW_TYPED(combine_any_strip)(BW_T *out, bw_matrix left, bw_matrix right, int64_t depth,
                                        int64_t columns, bool adds) {
    const int64_t vectors = bw_gemm_parts(columns, BW_LANES), last_lanes = (columns - 1) % BW_LANES + 1;
#define WIDTH(n)                                                                                             \
    case n:                                                                                                  \
        BW_TYPED(combine_strip)(out, left, right, depth, n, last_lanes, adds);                               \
        break
    switch (vectors) {
        WIDTH(1);
        WIDTH(2);
        WIDTH(3);
        WIDTH(4);
        WIDTH(5);
        WIDTH(6);
        WIDTH(7);
        WIDTH(8);
        WIDTH(9);
        WIDTH(10);
        WIDTH(11);
        WIDTH(12);
    default:
        break;
    }
#undef WIDTH
}

static void BW_TYPED(combine_rows)(const bw_gemm *gemm, bw_gemm_block block) {
    /* Memory streams well only from a few rows at a time. */
    const bool is_cached = gemm->depth * gemm->columns * ELEMENT_BYTES <= BW_CACHED_BYTES;
    const int64_t strip_columns = (int64_t)BW_VECTOR_SUMS * BW_LANES, end = block.column + block.columns;
    const int64_t slice = is_cached || gemm->columns <= strip_columns ? BW_PANEL_DEPTH : 8;
    for (int64_t k = 0; k < gemm->depth; k += slice) {
        if (k > 0 && k % BW_DOT_SLICE == 0 && bw_is_interrupted()) return;
        const int64_t depth = bw_gemm_min(slice, gemm->depth - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k);
        for (int64_t j = block.column; j < end; j += strip_columns) {
            BW_TYPED(combine_any_strip)((BW_T *)gemm->out + j, left, bw_matrix_from(gemm->right, k, j), depth,
                                        bw_gemm_min(strip_columns, end - j), k > 0);
        }
    }
}

/* The elements themselves if they are contiguous, else a copy in `room`. */
BW_INLINE const BW_T *BW_TYPED(contiguous)(const char *data, int64_t step, int64_t length, BW_T *room) {
    if (step == ELEMENT_BYTES) return (const BW_T *)data;
    for (int64_t k = 0; k < length; k++)
        room[k] = *(const BW_T *)(data + k * step);
    return room;
}

static void BW_TYPED(dot_columns)(const bw_gemm *gemm, bw_gemm_block block) {
    BW_T room[BW_DOT_SLICE];
    BW_T *out = (BW_T *)gemm->out;
    const int64_t step = gemm->right.column_step, end = block.column + block.columns;
    for (int64_t k = 0; k < gemm->depth && (k == 0 || !bw_is_interrupted()); k += BW_DOT_SLICE) {
        const int64_t length = bw_gemm_min(BW_DOT_SLICE, gemm->depth - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k);
        const BW_T *x = BW_TYPED(contiguous)(left.data, left.column_step, length, room);
        const char *right = gemm->right.data + k * ELEMENT_BYTES;
        int64_t j = block.column;
        for (; j + BW_DOTS_TOGETHER <= end; j += BW_DOTS_TOGETHER)
            BW_TYPED(dot_several)(out + j, x, right + j * step, step, length, BW_DOTS_TOGETHER,
                                  BW_COLUMN_WAYS, k > 0);
        for (; j < end; j++)
            BW_TYPED(dot_several)(out + j, x, right + j * step, step, length, 1, BW_COLUMN_WAYS, k > 0);
    }
}

/* `count` elements that lie `step` bytes apart, and then zeros. */
BW_INLINE BW_V BW_TYPED(load_strided)(const char *data, int64_t step, int64_t count) {
    if (step == ELEMENT_BYTES)
        return count == BW_LANES ? BW_TYPED(bw_vload)((const BW_T *)data)
                                 : BW_TYPED(bw_vload_tail)((const BW_T *)data, count);
    BW_V lanes = {0};
    if (step == -ELEMENT_BYTES && count == BW_LANES) {
        const BW_V backwards = BW_TYPED(bw_vload)((const BW_T *)data - (BW_LANES - 1));
        BW_UNROLL
        for (int lane = 0; lane < BW_LANES; lane++)
            lanes[lane] = backwards[BW_LANES - 1 - lane];
        return lanes;
    }
    BW_UNROLL
    for (int lane = 0; lane < BW_LANES; lane++)
        lanes[lane] = lane < count ? *(const BW_T *)(data + lane * step) : 0;
    return lanes;
}

/* In the order of dot_several. */
BW_INLINE BW_T BW_TYPED(dot_strided)(const char *x, int64_t x_step, const char *y, int64_t y_step,
                                     int64_t length) {
    BW_V sums[BW_DOT_WAYS] = {{0}};
    int64_t k = 0;
    while (k + BW_DOT_WAYS * BW_LANES <= length) {
        BW_UNROLL
        for (int way = 0; way < BW_DOT_WAYS; way++, k += BW_LANES)
            sums[way] =
                BW_TYPED(bw_vfma)(BW_TYPED(load_strided)(x + k * x_step, x_step, BW_LANES),
                                  BW_TYPED(load_strided)(y + k * y_step, y_step, BW_LANES), sums[way]);
    }
    for (; k < length; k += BW_LANES) {
        const int64_t count = bw_gemm_min(BW_LANES, length - k);
        sums[0] = BW_TYPED(bw_vfma)(BW_TYPED(load_strided)(x + k * x_step, x_step, count),
                                    BW_TYPED(load_strided)(y + k * y_step, y_step, count), sums[0]);
    }
    BW_UNROLL
    for (int way = 1; way < BW_DOT_WAYS; way++)
        sums[0] += sums[way];
    return BW_TYPED(bw_vsum)(sums[0]);
}

/* Each case tells the compiler which loads are whole vectors. Together in the loop below, they would all be
 * prepared for each dot, which takes longer than a short one. */
__attribute__((noinline)) static BW_T BW_TYPED(dot_beside_contiguous)(const char *x, int64_t x_step,
                                                                      const char *y, int64_t length) {
    if (x_step == -ELEMENT_BYTES) return BW_TYPED(dot_strided)(x, -ELEMENT_BYTES, y, ELEMENT_BYTES, length);
    return BW_TYPED(dot_strided)(x, x_step, y, ELEMENT_BYTES, length);
}

__attribute__((noinline)) static BW_T BW_TYPED(dot_of_any_steps)(const char *x, int64_t x_step, const char *y,
                                                                 int64_t y_step, int64_t length) {
    return BW_TYPED(dot_strided)(x, x_step, y, y_step, length);
}

static double BW_TYPED(dot)(const bw_gemm *gemm, int64_t begin, int64_t end) {
    const int64_t x_step = gemm->left.column_step, y_step = gemm->right.row_step;
    double total = 0;
    for (int64_t k = begin; k < end; k += BW_DOT_SLICE) {
        const int64_t length = bw_gemm_min(BW_DOT_SLICE, end - k);
        const char *x = gemm->left.data + k * x_step, *y = gemm->right.data + k * y_step;
        if (x_step == ELEMENT_BYTES && y_step == ELEMENT_BYTES)
            total += BW_TYPED(dot_strided)(x, ELEMENT_BYTES, y, ELEMENT_BYTES, length);
        else if (y_step == ELEMENT_BYTES)
            total += BW_TYPED(dot_beside_contiguous)(x, x_step, y, length);
        else if (x_step == ELEMENT_BYTES)
            total += BW_TYPED(dot_beside_contiguous)(y, y_step, x, length);
        else
            total += BW_TYPED(dot_of_any_steps)(x, x_step, y, y_step, length);
    }
    return total;
}
