/* Small products whose left operand is a window, for one float dtype. Neither operand is copied. */

/* One vector wide. `rows`, and whether it has all `lanes`, are constants wherever this is inlined. */
BW_INLINE void BW_TYPED(window_tile)(const bw_gemm *gemm, bw_gemm_runs runs, int64_t row, int rows,
                                     int64_t column, int64_t lanes, bool is_whole) {
    const bw_matrix left = bw_matrix_from(gemm->left, row, 0);
    const int64_t right_step = gemm->right.row_step;
    const char *right = gemm->right.data + column * ELEMENT_BYTES;
    BW_V sums[BW_VECTOR_SUMS] = {0};
    for (int64_t run = 0; run < runs.count; run++) {
        for (int64_t k = 0; k < runs.length; k++, right += right_step) {
            const char *weights = left.data + run * runs.step + k * left.column_step;
            const BW_V terms = is_whole ? BW_TYPED(bw_vload)((const BW_T *)right)
                                        : BW_TYPED(bw_vload_tail)((const BW_T *)right, lanes);
            BW_UNROLL
            for (int i = 0; i < rows; i++) {
                const BW_V weight = BW_TYPED(bw_vsplat)(*(const BW_T *)(weights + i * left.row_step));
                sums[i] = BW_TYPED(bw_vaccumulate)(weight, terms, sums[i]);
            }
        }
    }
    BW_UNROLL
    for (int i = 0; i < rows; i++)
        BW_TYPED(put_lanes)((BW_T *)gemm->out + (row + i) * gemm->columns + column, sums[i],
                            is_whole ? BW_LANES : lanes, false);
}

/* Gives the first row that is left. */
BW_INLINE int64_t BW_TYPED(window_tiles)(const bw_gemm *gemm, bw_gemm_runs runs, int64_t row, int rows) {
    for (; row + rows <= gemm->rows; row += rows) {
        int64_t column = 0;
        for (; column + BW_LANES <= gemm->columns; column += BW_LANES)
            BW_TYPED(window_tile)(gemm, runs, row, rows, column, BW_LANES, true);
        if (column < gemm->columns)
            BW_TYPED(window_tile)(gemm, runs, row, rows, column, gemm->columns - column, false);
    }
    return row;
}

static void BW_TYPED(multiply_window)(const bw_gemm *gemm, bw_gemm_runs runs) {
    int64_t row = BW_TYPED(window_tiles)(gemm, runs, 0, BW_VECTOR_SUMS);
    row = BW_TYPED(window_tiles)(gemm, runs, row, BW_VECTOR_SUMS / 2);
    row = BW_TYPED(window_tiles)(gemm, runs, row, 2);
    BW_TYPED(window_tiles)(gemm, runs, row, 1);
}
