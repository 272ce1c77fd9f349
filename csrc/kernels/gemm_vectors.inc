/* Products too thin or too small for tiles, for one float dtype. */

static void BW_TYPED(combine_rows)(const bw_gemm *gemm, bw_gemm_block block) {
    /* Memory streams well only from a few rows at a time. */
    const bool is_cached = gemm->depth * gemm->columns * ELEMENT_BYTES <= BW_CACHED_BYTES;
    const int64_t strip_columns = (int64_t)BW_VECTOR_SUMS * BW_LANES, end = block.column + block.columns;
    const int64_t slice = is_cached || gemm->columns <= strip_columns ? BW_PANEL_DEPTH : 8;
    for (int64_t k = 0; k < gemm->depth; k += slice) {
        const int64_t depth = bw_gemm_min(slice, gemm->depth - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k);
        for (int64_t j = block.column; j < end; j += strip_columns) {
            const bw_matrix right = bw_matrix_from(gemm->right, k, j);
            const int64_t columns = bw_gemm_min(strip_columns, end - j);
            const int64_t last_lanes = (columns - 1) % BW_LANES + 1;
            BW_T *out = (BW_T *)gemm->out + j;
            switch (bw_gemm_parts(columns, BW_LANES)) {
            case 1:
                BW_TYPED(combine_strip)(out, left, right, depth, 1, last_lanes, k > 0);
                break;
            case 2:
                BW_TYPED(combine_strip)(out, left, right, depth, 2, last_lanes, k > 0);
                break;
            case 3:
                BW_TYPED(combine_strip)(out, left, right, depth, 3, last_lanes, k > 0);
                break;
            case 4:
                BW_TYPED(combine_strip)(out, left, right, depth, 4, last_lanes, k > 0);
                break;
            case 5:
                BW_TYPED(combine_strip)(out, left, right, depth, 5, last_lanes, k > 0);
                break;
            case 6:
                BW_TYPED(combine_strip)(out, left, right, depth, 6, last_lanes, k > 0);
                break;
            case 7:
                BW_TYPED(combine_strip)(out, left, right, depth, 7, last_lanes, k > 0);
                break;
            default:
                BW_TYPED(combine_strip)(out, left, right, depth, BW_VECTOR_SUMS, last_lanes, k > 0);
                break;
            }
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
    for (int64_t k = 0; k < gemm->depth; k += BW_DOT_SLICE) {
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

static double BW_TYPED(dot)(const bw_gemm *gemm, int64_t begin, int64_t end) {
    BW_T left_room[BW_DOT_SLICE], right_room[BW_DOT_SLICE];
    double total = 0;
    for (int64_t k = begin; k < end; k += BW_DOT_SLICE) {
        const int64_t length = bw_gemm_min(BW_DOT_SLICE, end - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k), right = bw_matrix_from(gemm->right, k, 0);
        const BW_T *x = BW_TYPED(contiguous)(left.data, left.column_step, length, left_room);
        const BW_T *y = BW_TYPED(contiguous)(right.data, right.row_step, length, right_room);
        BW_T sum = 0;
        BW_TYPED(dot_several)(&sum, x, (const char *)y, 0, length, 1, BW_DOT_WAYS, false);
        total += sum;
    }
    return total;
}
