/* Products with a vector, of constant sizes, for one float dtype. Each element of the result is summed as in
 * kernels/gemm_vectors.inc. Only the grouping and the order of the elements differ. */

#include "kernels/gemm_inner.inc"

/* One row times a right operand whose rows are contiguous, in as few strips as the registers allow. */
BW_INLINE void BW_TYPED(bw_combine_rows)(const bw_gemm *gemm) {
    const int64_t vectors = bw_gemm_parts(gemm->columns, BW_LANES);
    const int64_t strips = bw_gemm_parts(vectors, BW_STRIP_VECTORS), each = bw_gemm_parts(vectors, strips);
    const int64_t last = (vectors - 1) / each * each * BW_LANES;
    BW_T *out = (BW_T *)gemm->out;
    for (int64_t j = 0; j < last; j += each * BW_LANES)
        BW_TYPED(combine_strip)(out + j, gemm->left, bw_matrix_from(gemm->right, 0, j), gemm->depth, each,
                                BW_LANES, false);
    BW_TYPED(combine_strip)(out + last, gemm->left, bw_matrix_from(gemm->right, 0, last), gemm->depth,
                            vectors - last / BW_LANES, (gemm->columns - 1) % BW_LANES + 1, false);
}

/* One contiguous row times contiguous columns. Each turn of a loop starts a little earlier and wraps round,
 * so it begins with the columns that the turn before left in the first cache. */
BW_INLINE void BW_TYPED(bw_dot_columns)(const bw_gemm *gemm, uint64_t turns) {
    enum { BYTES_LEFT = 24 * 1024 };
    const int64_t step = gemm->right.column_step, groups = gemm->columns / BW_DOTS_TOGETHER;
    const BW_T *x = (const BW_T *)gemm->left.data;
    BW_T *out = (BW_T *)gemm->out;
    const uint64_t groups_left = BYTES_LEFT / (BW_DOTS_TOGETHER * gemm->depth * sizeof(BW_T));
    int64_t group = groups == 0 ? 0 : groups - (int64_t)(turns * groups_left % (uint64_t)groups);
    for (int64_t done = 0; done < groups; done++, group++) {
        if (group == groups) group = 0;
        const int64_t j = group * BW_DOTS_TOGETHER;
        BW_TYPED(dot_several)(out + j, x, gemm->right.data + j * step, step, gemm->depth, BW_DOTS_TOGETHER,
                              BW_COLUMN_WAYS, false);
    }
    for (int64_t j = groups * BW_DOTS_TOGETHER; j < gemm->columns; j++)
        BW_TYPED(dot_several)(out + j, x, gemm->right.data + j * step, step, gemm->depth, 1, BW_COLUMN_WAYS,
                              false);
}

BW_INLINE void BW_TYPED(bw_dot)(const bw_gemm *gemm) {
    BW_T *out = (BW_T *)gemm->out;
    *out = 0;
    BW_TYPED(dot_several)(out, (const BW_T *)gemm->left.data, gemm->right.data, 0, gemm->depth, 1,
                          BW_DOT_WAYS, true);
}
