/* Vectors of one complex dtype, which are those of its parts: even lanes hold real parts, and odd lanes
 * imaginary ones. Each op gives the bits of its scalar form. */

#if BW_KIND == BW_KIND_COMPLEX
#define OF_PARTS(name) BW_PASTE(name##_, BW_PART_SUFFIX)
#define PART OF_PARTS(bw_element)
#define PART_LANES OF_PARTS(BW_LANES)

typedef BW_PASTE(bw_v, BW_PART_SUFFIX) BW_V;
enum { BW_LANES = PART_LANES / 2 };

BW_INLINE BW_V BW_TYPED(bw_vsplat)(BW_T z) {
    BW_V v;
    BW_UNROLL
    for (int lane = 0; lane < PART_LANES; lane++)
        v[lane] = lane % 2 == 0 ? __real__ z : __imag__ z;
    return v;
}

BW_INLINE BW_V BW_TYPED(bw_vload)(const BW_T *from) {
    return OF_PARTS(bw_vload)((const PART *)from);
}

BW_INLINE void BW_TYPED(bw_vstore)(BW_T *to, BW_V v) {
    OF_PARTS(bw_vstore)((PART *)to, v);
}

BW_INLINE BW_V BW_TYPED(bw_vload_tail)(const BW_T *from, size_t n) {
    return OF_PARTS(bw_vload_tail)((const PART *)from, 2 * n);
}

BW_INLINE void BW_TYPED(bw_vstore_tail)(BW_T *to, BW_V v, size_t n) {
    OF_PARTS(bw_vstore_tail)((PART *)to, v, 2 * n);
}

/* Each lane of the result is the one at `(lane & keep) ^ flip`. */
BW_INLINE BW_V BW_TYPED(bw_vwithin_pairs)(BW_V v, int keep, int flip) {
    BW_V result;
    BW_UNROLL
    for (int lane = 0; lane < PART_LANES; lane++)
        result[lane] = v[(lane & keep) ^ flip];
    return result;
}

/* Negates the parts that are negative in `signs`. */
BW_INLINE BW_V BW_TYPED(bw_vflip)(BW_V v, BW_T signs) {
    return (BW_V)((OF_PARTS(bw_vbits))v ^ (OF_PARTS(bw_vbits))BW_TYPED(bw_vsplat)(signs));
}

BW_INLINE BW_V BW_TYPED(bw_vconjugate)(BW_V a) {
    return BW_TYPED(bw_vflip)(a, __builtin_complex((PART)0.0, (PART)-0.0));
}

BW_INLINE BW_V BW_TYPED(bw_vmultiply)(BW_V a, BW_V b) {
    const BW_V crossed = BW_TYPED(bw_vwithin_pairs)(a, ~1, 1) * BW_TYPED(bw_vwithin_pairs)(b, ~0, 1);
    const BW_V terms = BW_TYPED(bw_vflip)(crossed, __builtin_complex((PART)-0.0, (PART)0.0));
    return OF_PARTS(bw_vfma)(BW_TYPED(bw_vwithin_pairs)(a, ~1, 0), b, terms);
}

/* A mask of both lanes of each element that is not zero. */
BW_INLINE OF_PARTS(bw_vbits) BW_TYPED(bw_vis_nonzero)(BW_V a) {
    const OF_PARTS(bw_vbits) parts = (OF_PARTS(bw_vbits))(a != 0);
    return parts | (OF_PARTS(bw_vbits))BW_TYPED(bw_vwithin_pairs)((BW_V)parts, ~0, 1);
}

BW_INLINE BW_V BW_TYPED(bw_vchain)(BW_V a, BW_V b) {
    const OF_PARTS(bw_vbits) product = (OF_PARTS(bw_vbits))BW_TYPED(bw_vmultiply)(a, b);
    return (BW_V)(product & BW_TYPED(bw_vis_nonzero)(a) & BW_TYPED(bw_vis_nonzero)(b));
}

BW_INLINE BW_T BW_TYPED(bw_leaf_sum)(const BW_T *row, int64_t count) {
    BW_V sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 4 * BW_LANES <= count; i += 4 * BW_LANES) {
        BW_UNROLL
        for (int k = 0; k < 4; k++)
            sums[k] += BW_TYPED(bw_vload)(row + i + k * BW_LANES);
    }
    const BW_V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    BW_T total = 0;
    for (int lane = 0; lane < PART_LANES; lane += 2)
        total += __builtin_complex(sum[lane], sum[lane + 1]);
    for (; i < count; i++)
        total += row[i];
    return total;
}

/* Pairwise, as that of floats is. */
static __attribute__((unused)) BW_T BW_TYPED(bw_row_sum)(const BW_T *row, int64_t count) {
    if (count <= BW_SUM_LEAF / 2) return BW_TYPED(bw_leaf_sum)(row, count);
    const int64_t left = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    return BW_TYPED(bw_row_sum)(row, left) + BW_TYPED(bw_row_sum)(row + left, count - left);
}

#undef OF_PARTS
#undef PART
#undef PART_LANES
#endif
