/* Two thin products in one pass over a matrix, for one float dtype. */

/* For the elements from `begin` to `end` of the first few rows of each band. Both numbers of rows are
 * constants wherever this is inlined. */
BW_INLINE void BW_TYPED(dot_and_combine_slice)(const bw_gemm_bands *at, int dotted, int combined,
                                               int64_t begin, int64_t end) {
    const char *const next = at->dotted, *const previous = at->combined;
    const BW_T *const x = (const BW_T *)at->vector;
    BW_T *const sums = (BW_T *)at->sums;
    const int64_t step = at->row_step;
    BW_V dots[BW_DOTS_TOGETHER] = {0}, weights[BW_DOTS_TOGETHER];
    BW_UNROLL
    for (int i = 0; i < combined; i++)
        weights[i] = BW_TYPED(bw_vsplat)(*(const BW_T *)(at->weights + i * at->weight_step));
    int64_t k = begin;
    for (; k + BW_LANES <= end; k += BW_LANES) {
        BW_UNROLL
        for (int i = 0; i < dotted; i++)
            dots[i] = BW_TYPED(bw_vfma)(BW_TYPED(bw_vload)(x + k),
                                        BW_TYPED(bw_vload)((const BW_T *)(next + i * step) + k), dots[i]);
        if (combined == 0) continue;
        BW_V sum = BW_TYPED(bw_vload)(sums + k);
        BW_UNROLL
        for (int i = 0; i < combined; i++)
            sum = BW_TYPED(bw_vfma)(weights[i], BW_TYPED(bw_vload)((const BW_T *)(previous + i * step) + k),
                                    sum);
        BW_TYPED(bw_vstore)(sums + k, sum);
    }
    BW_UNROLL
    for (int i = 0; i < dotted; i++) {
        BW_T dot = BW_TYPED(bw_vsum)(dots[i]), *out = (BW_T *)at->dots + i;
        for (int64_t j = k; j < end; j++)
            dot = BW_TYPED(bw_fma)(x[j], ((const BW_T *)(next + i * step))[j], dot);
        *out = begin == 0 ? dot : *out + dot;
    }
    for (; combined > 0 && k < end; k++) {
        BW_UNROLL
        for (int i = 0; i < combined; i++)
            sums[k] = BW_TYPED(bw_fma)(weights[i][0], ((const BW_T *)(previous + i * step))[k], sums[k]);
    }
}

/* Takes that many rows off each band, for as long as both have them. */
BW_INLINE void BW_TYPED(dot_and_combine_rows)(bw_gemm_bands *at, int dotted, int combined) {
    while (at->dotted_rows >= dotted && at->combined_rows >= combined) {
        for (int64_t k = 0; k < at->length; k += BW_DOT_SLICE)
            BW_TYPED(dot_and_combine_slice)(at, dotted, combined, k,
                                            bw_gemm_min(k + BW_DOT_SLICE, at->length));
        if (dotted > 0 && (at->dotted_rows -= dotted) > 0) {
            at->dotted += dotted * at->row_step;
            at->dots += dotted * ELEMENT_BYTES;
        }
        if (combined > 0 && (at->combined_rows -= combined) > 0) {
            at->combined += combined * at->row_step;
            at->weights += combined * at->weight_step;
        }
    }
}

static void BW_TYPED(dot_and_combine)(const bw_gemm_bands *bands) {
    bw_gemm_bands at = *bands;
    BW_TYPED(dot_and_combine_rows)(&at, BW_DOTS_TOGETHER, BW_DOTS_TOGETHER);
    BW_TYPED(dot_and_combine_rows)(&at, 0, BW_DOTS_TOGETHER);
    BW_TYPED(dot_and_combine_rows)(&at, BW_DOTS_TOGETHER, 0);
    BW_TYPED(dot_and_combine_rows)(&at, 0, 1);
    BW_TYPED(dot_and_combine_rows)(&at, 1, 0);
}
