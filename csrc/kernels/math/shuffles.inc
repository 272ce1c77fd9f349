/* Moves elements among the lanes of one float dtype's vectors. */

/* With any other hint, clang unrolls a loop before it knows the count, and the vectors end up in memory. */
#if defined(__clang__)
#define UNROLL_FULLY _Pragma("clang loop unroll(full)")
#else
#define UNROLL_FULLY BW_UNROLL
#endif

BW_INLINE BW_VBITS BW_TYPED(lane_numbers)(void) {
    BW_VBITS numbers = {0};
    UNROLL_FULLY
    for (unsigned lane = 0; lane < BW_LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

/* The lanes of `b` are numbered after those of `a`. With constant sources this is one instruction. */
BW_INLINE BW_V BW_TYPED(shuffle)(BW_V a, BW_V b, BW_VBITS sources) {
#if defined(__clang__)
    BW_V result = a;
    UNROLL_FULLY
    for (unsigned lane = 0; lane < BW_LANES; lane++)
        result[lane] = (sources[lane] < BW_LANES ? a : b)[sources[lane] % BW_LANES];
    return result;
#else
    return __builtin_shuffle(a, b, sources);
#endif
}

/* Transposes BW_LANES vectors, by exchanging ever smaller blocks across the diagonal. */
BW_INLINE void BW_TYPED(transpose)(BW_V v[]) {
    const BW_VBITS lanes = BW_TYPED(lane_numbers)();
    UNROLL_FULLY
    for (int level = 1; level <= __builtin_ctz(BW_LANES); level++) {
        const unsigned block = BW_LANES >> level;
        const BW_VBITS firsts = lanes + (lanes & block) * (BW_LANES / block - 1);
        UNROLL_FULLY
        for (unsigned i = 0; i < BW_LANES; i++) {
            if ((i & block) != 0) continue;
            const BW_V a = v[i], b = v[i + block];
            v[i] = BW_TYPED(shuffle)(a, b, firsts);
            v[i + block] = BW_TYPED(shuffle)(a, b, firsts + block);
        }
    }
}
