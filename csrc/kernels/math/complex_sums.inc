/* The sum of a contiguous row of one complex dtype, whose parts have BW_SUFFIX. */

#define COMPLEX BW_PASTE(bw_element_, BW_COMPLEX_SUFFIX)
#define ROW_SUM BW_PASTE(bw_row_sum_, BW_COMPLEX_SUFFIX)

/* Even lanes add the real parts, and odd lanes the imaginary ones. */
BW_INLINE COMPLEX BW_TYPED(bw_leaf_sum_of_pairs)(const BW_T *parts, int64_t count) {
    BW_V sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 4 * BW_LANES <= count; i += 4 * BW_LANES) {
        BW_UNROLL
        for (int k = 0; k < 4; k++)
            sums[k] += BW_TYPED(bw_vload)(parts + i + k * BW_LANES);
    }
    const BW_V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    BW_T re = 0, im = 0;
    for (int lane = 0; lane < BW_LANES; lane += 2) {
        re += sum[lane];
        im += sum[lane + 1];
    }
    for (; i < count; i += 2) {
        re += parts[i];
        im += parts[i + 1];
    }
    return BW_TYPED(bw_complex)(re, im);
}

static __attribute__((unused)) COMPLEX ROW_SUM(const COMPLEX *row, int64_t count) {
    if (count <= BW_SUM_LEAF / 2) return BW_TYPED(bw_leaf_sum_of_pairs)((const BW_T *)row, 2 * count);
    const int64_t left = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    return ROW_SUM(row, left) + ROW_SUM(row + left, count - left);
}

#undef COMPLEX
#undef ROW_SUM
