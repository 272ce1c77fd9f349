/* Products with a vector, of constant sizes, for one float dtype. Each element of the result is summed as in
 * kernels/linalg/gemm_vectors.inc. Only the grouping and the order of the elements differ. */

#include "kernels/linalg/gemm_inner.inc"

/* `right` is the strip's own part. */
BW_INLINE void BW_TYPED(bw_combine_slices)(const bw_gemm *gemm, bw_matrix right, int64_t column, int vectors,
                                           int64_t last_lanes) {
    for (int64_t k = 0; k < gemm->depth; k += BW_PANEL_DEPTH)
        BW_TYPED(combine_strip)((BW_T *)gemm->out + column, bw_matrix_from(gemm->left, 0, k),
                                bw_matrix_from(right, k, 0), bw_gemm_min(BW_PANEL_DEPTH, gemm->depth - k),
                                vectors, last_lanes, k > 0);
}

BW_INLINE bw_matrix BW_TYPED(bw_strip_of)(const bw_gemm *gemm, bool is_copy, int64_t column, int vectors) {
    if (!is_copy) return bw_matrix_from(gemm->right, 0, column);
    return (bw_matrix){gemm->right.data + column * gemm->depth * sizeof(BW_T), vectors * BW_VECTOR_BYTES,
                       sizeof(BW_T)};
}

/* One row times a right operand whose rows are contiguous, or the copy of an invariant one. */
BW_INLINE void BW_TYPED(bw_combine_rows)(const bw_gemm *gemm, bool is_copy) {
    const int64_t vectors = bw_gemm_parts(gemm->columns, BW_LANES), each = bw_strip_vectors(vectors);
    const int64_t last = (vectors - 1) / each * each * BW_LANES, rest = vectors - last / BW_LANES;
    for (int64_t j = 0; j < last; j += each * BW_LANES)
        BW_TYPED(bw_combine_slices)(gemm, BW_TYPED(bw_strip_of)(gemm, is_copy, j, each), j, each, BW_LANES);
    BW_TYPED(bw_combine_slices)(gemm, BW_TYPED(bw_strip_of)(gemm, is_copy, last, rest), last, rest,
                                (gemm->columns - 1) % BW_LANES + 1);
}

/* One contiguous row times contiguous columns. */
BW_INLINE void BW_TYPED(bw_dot_columns)(const bw_gemm *gemm) {
    const int64_t step = gemm->right.column_step;
    const BW_T *x = (const BW_T *)gemm->left.data;
    BW_T *out = (BW_T *)gemm->out;
    int64_t j = 0;
    for (; j + BW_DOTS_TOGETHER <= gemm->columns; j += BW_DOTS_TOGETHER)
        BW_TYPED(dot_several)(out + j, x, gemm->right.data + j * step, step, gemm->depth, BW_DOTS_TOGETHER,
                              BW_COLUMN_WAYS, false);
    for (; j < gemm->columns; j++)
        BW_TYPED(dot_several)(out + j, x, gemm->right.data + j * step, step, gemm->depth, 1, BW_COLUMN_WAYS,
                              false);
}

BW_INLINE void BW_TYPED(bw_dot)(const bw_gemm *gemm) {
    BW_T *out = (BW_T *)gemm->out;
    *out = 0;
    BW_TYPED(dot_several)(out, (const BW_T *)gemm->left.data, gemm->right.data, 0, gemm->depth, 1,
                          BW_DOT_WAYS, true);
}

/* Element k of so many columns that lie side by side, or of one for all lanes if `columns` is zero. */
BW_INLINE BW_V BW_TYPED(bw_row_across)(bw_strided_run first, int columns, int64_t k) {
    const BW_T *row = (const BW_T *)(first.data + k * first.step);
    return columns == 0 ? BW_TYPED(bw_vsplat)(*row) : BW_TYPED(bw_get_lanes)(row, columns);
}

/* A dot product in each lane, of at most BW_DOT_SLICE terms. Each of `sums` is one lane of a lone dot's. */
BW_INLINE BW_V BW_TYPED(bw_dot_across)(int64_t length, bw_strided_run x, int x_columns, bw_strided_run y,
                                       int y_columns) {
    const int64_t round = BW_DOT_WAYS * BW_LANES, whole = length - length % round;
    BW_V sums[BW_LANES];
    BW_NO_UNROLL
    for (int lane = 0; lane < BW_LANES; lane++) {
        BW_V ways[BW_DOT_WAYS] = {{0}};
        int64_t k = lane;
        while (k < whole) {
            BW_UNROLL
            for (int way = 0; way < BW_DOT_WAYS; way++, k += BW_LANES)
                ways[way] = BW_TYPED(bw_vfma)(BW_TYPED(bw_row_across)(x, x_columns, k),
                                              BW_TYPED(bw_row_across)(y, y_columns, k), ways[way]);
        }
        for (; k < length; k += BW_LANES)
            ways[0] = BW_TYPED(bw_vfma)(BW_TYPED(bw_row_across)(x, x_columns, k),
                                        BW_TYPED(bw_row_across)(y, y_columns, k), ways[0]);
        BW_UNROLL
        for (int way = 1; way < BW_DOT_WAYS; way++)
            ways[0] += ways[way];
        sums[lane] = ways[0];
    }
    BW_UNROLL
    for (int half = BW_LANES / 2; half > 0; half /= 2) {
        BW_UNROLL
        for (int lane = 0; lane < half; lane++)
            sums[lane] += sums[lane + half];
    }
    return 0 + sums[0];
}
