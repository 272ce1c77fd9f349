/* Products too thin or too small for tiles, for one float dtype. */

/* `vectors` is a constant wherever this is inlined. The last vector has `last_lanes` lanes. */
BW_INLINE void BW_TYPED(combine_strip)(BW_T *out, bw_matrix left, bw_matrix right, int64_t depth, int vectors,
                                       int64_t last_lanes, bool adds) {
    BW_V sums[VECTOR_SUMS];
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = (BW_V){0};
    for (int64_t k = 0; k < depth; k++) {
        const BW_V weight = BW_TYPED(bw_vsplat)(*(const BW_T *)(left.data + k * left.column_step));
        const BW_T *row = (const BW_T *)(right.data + k * right.row_step);
        BW_UNROLL
        for (int v = 0; v < vectors; v++) {
            const BW_T *from = row + v * BW_LANES;
            BW_V terms =
                v < vectors - 1 ? BW_TYPED(bw_vload)(from) : BW_TYPED(bw_vload_tail)(from, last_lanes);
            sums[v] = BW_TYPED(bw_vfma)(weight, terms, sums[v]);
        }
    }
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        BW_TYPED(put_lanes)(out + v * BW_LANES, sums[v], v < vectors - 1 ? BW_LANES : last_lanes, adds);
}

static void BW_TYPED(combine_rows)(const bw_gemm *gemm, bw_gemm_block block) {
    /* Memory streams well only from a few rows at a time. */
    const bool is_cached = gemm->depth * gemm->columns * ELEMENT_BYTES <= BW_CACHED_BYTES;
    const int64_t strip_columns = (int64_t)VECTOR_SUMS * BW_LANES, end = block.column + block.columns;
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
                BW_TYPED(combine_strip)(out, left, right, depth, VECTOR_SUMS, last_lanes, k > 0);
                break;
            }
        }
    }
}

/* Dots `x` with `count` contiguous vectors that are `step` bytes apart, keeping `ways` sums for each. Both
 * are constants wherever this is inlined. */
BW_INLINE void BW_TYPED(dot_several)(BW_T *out, const BW_T *x, const char *first, int64_t step,
                                     int64_t length, int count, int ways, bool adds) {
    BW_V sums[VECTOR_SUMS];
    BW_UNROLL
    for (int i = 0; i < count * ways; i++)
        sums[i] = (BW_V){0};
    int64_t k = 0;
    for (; k + ways * BW_LANES <= length; k += ways * BW_LANES) {
        BW_UNROLL
        for (int way = 0; way < ways; way++) {
            const int64_t at = k + way * BW_LANES;
            const BW_V left = BW_TYPED(bw_vload)(x + at);
            BW_UNROLL
            for (int i = 0; i < count; i++) {
                const BW_V right = BW_TYPED(bw_vload)((const BW_T *)(first + i * step) + at);
                sums[way * count + i] = BW_TYPED(bw_vfma)(left, right, sums[way * count + i]);
            }
        }
    }
    for (; k < length; k += BW_LANES) {
        const size_t lanes = bw_gemm_min(BW_LANES, length - k);
        const BW_V left = BW_TYPED(bw_vload_tail)(x + k, lanes);
        BW_UNROLL
        for (int i = 0; i < count; i++) {
            const BW_V right = BW_TYPED(bw_vload_tail)((const BW_T *)(first + i * step) + k, lanes);
            sums[i] = BW_TYPED(bw_vfma)(left, right, sums[i]);
        }
    }
    BW_UNROLL
    for (int i = 0; i < count; i++) {
        BW_UNROLL
        for (int way = 1; way < ways; way++)
            sums[i] += sums[way * count + i];
        const BW_T sum = BW_TYPED(bw_vsum)(sums[i]);
        out[i] = adds ? out[i] + sum : sum;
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
    enum { TOGETHER = 4, WAYS = VECTOR_SUMS / TOGETHER };
    BW_T room[DOT_SLICE];
    BW_T *out = (BW_T *)gemm->out;
    const int64_t step = gemm->right.column_step, end = block.column + block.columns;
    for (int64_t k = 0; k < gemm->depth; k += DOT_SLICE) {
        const int64_t length = bw_gemm_min(DOT_SLICE, gemm->depth - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k);
        const BW_T *x = BW_TYPED(contiguous)(left.data, left.column_step, length, room);
        const char *right = gemm->right.data + k * ELEMENT_BYTES;
        int64_t j = block.column;
        for (; j + TOGETHER <= end; j += TOGETHER)
            BW_TYPED(dot_several)(out + j, x, right + j * step, step, length, TOGETHER, WAYS, k > 0);
        for (; j < end; j++)
            BW_TYPED(dot_several)(out + j, x, right + j * step, step, length, 1, WAYS, k > 0);
    }
}

static double BW_TYPED(dot)(const bw_gemm *gemm, int64_t begin, int64_t end) {
    BW_T left_room[DOT_SLICE], right_room[DOT_SLICE];
    double total = 0;
    for (int64_t k = begin; k < end; k += DOT_SLICE) {
        const int64_t length = bw_gemm_min(DOT_SLICE, end - k);
        const bw_matrix left = bw_matrix_from(gemm->left, 0, k), right = bw_matrix_from(gemm->right, k, 0);
        const BW_T *x = BW_TYPED(contiguous)(left.data, left.column_step, length, left_room);
        const BW_T *y = BW_TYPED(contiguous)(right.data, right.row_step, length, right_room);
        BW_T sum = 0;
        BW_TYPED(dot_several)(&sum, x, (const char *)y, 0, length, 1, 4, false);
        total += sum;
    }
    return total;
}

static void BW_TYPED(scalars)(const bw_gemm *gemm, bw_gemm_block block) {
    for (int64_t i = block.row; i < block.row + block.rows; i++) {
        for (int64_t j = block.column; j < block.column + block.columns; j++) {
            BW_T sum = 0;
            for (int64_t k = 0; k < gemm->depth; k++)
                sum = BW_TYPED(bw_fma)(*(const BW_T *)bw_matrix_from(gemm->left, i, k).data,
                                       *(const BW_T *)bw_matrix_from(gemm->right, k, j).data, sum);
            ((BW_T *)gemm->out)[i * gemm->columns + j] = sum;
        }
    }
}
