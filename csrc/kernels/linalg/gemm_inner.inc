/* The innermost loops of thin and tiny products, for one float dtype. Native code inlines them too. */

/* Stores `count` lanes, or adds them to what is there. */
BW_INLINE void BW_TYPED(put_lanes)(BW_T *out, BW_V sum, int64_t count, bool adds) {
    if (count >= BW_LANES) {
        BW_TYPED(bw_vstore)(out, adds ? sum + BW_TYPED(bw_vload)(out) : sum);
    } else if (count > 0) {
        BW_TYPED(bw_vstore_tail)(out, adds ? sum + BW_TYPED(bw_vload_tail)(out, count) : sum, count);
    }
}

/* `vectors` is a constant wherever this is inlined. The last vector has `last_lanes` lanes. */
BW_INLINE void BW_TYPED(combine_strip)(BW_T *out, bw_matrix left, bw_matrix right, int64_t depth, int vectors,
                                       int64_t last_lanes, bool adds) {
    BW_V sums[BW_STRIP_VECTORS];
    const int whole = __builtin_constant_p(last_lanes) && last_lanes == BW_LANES ? vectors : vectors - 1;
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = (BW_V){0};
    for (int64_t k = 0; k < depth; k++) {
        const BW_V weight = BW_TYPED(bw_vsplat)(*(const BW_T *)(left.data + k * left.column_step));
        const BW_T *row = (const BW_T *)(right.data + k * right.row_step);
        BW_UNROLL
        for (int v = 0; v < vectors; v++) {
            const BW_T *from = row + v * BW_LANES;
            BW_V terms = v < whole ? BW_TYPED(bw_vload)(from) : BW_TYPED(bw_vload_tail)(from, last_lanes);
            sums[v] = BW_TYPED(bw_vfma)(weight, terms, sums[v]);
        }
    }
    BW_UNROLL
    for (int v = 0; v < vectors; v++)
        BW_TYPED(put_lanes)(out + v * BW_LANES, sums[v], v < vectors - 1 ? BW_LANES : last_lanes, adds);
}

/* Dots `x` with `count` contiguous vectors that are `step` bytes apart, keeping `ways` sums for each. Both
 * are constants wherever this is inlined. */
BW_INLINE void BW_TYPED(dot_several)(BW_T *out, const BW_T *x, const char *first, int64_t step,
                                     int64_t length, int count, int ways, bool adds) {
    BW_V sums[BW_VECTOR_SUMS];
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

BW_INLINE void BW_TYPED(scalars)(const bw_gemm *gemm, bw_gemm_block block) {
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
