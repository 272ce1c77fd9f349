/* What lanes.inc has for floats, for the vectors of one complex dtype. */

#if BW_KIND == BW_KIND_COMPLEX
#define PART BW_PASTE(bw_element_, BW_PART_SUFFIX)

BW_INLINE BW_V BW_TYPED(bw_spread_lanes)(BW_T z) {
    return BW_TYPED(bw_vsplat)(z);
}

BW_INLINE BW_V BW_TYPED(bw_get_lanes)(const BW_T *from, int64_t n) {
    return n == BW_LANES ? BW_TYPED(bw_vload)(from) : BW_TYPED(bw_vload_tail)(from, n);
}

BW_INLINE void BW_TYPED(bw_put_lanes)(BW_T *to, BW_V lanes, int64_t n) {
    if (n == BW_LANES)
        BW_TYPED(bw_vstore)(to, lanes);
    else
        BW_TYPED(bw_vstore_tail)(to, lanes, n);
}

BW_INLINE void BW_TYPED(bw_stream_lanes)(BW_T *to, BW_V lanes, bool bypasses) {
    BW_PASTE(bw_stream_lanes_, BW_PART_SUFFIX)((void *)to, lanes, bypasses);
}

/* `where` for a loop that the compiler is to vectorise. Of a branch, gcc makes masked loads that it then
 * rejects. */
BW_INLINE BW_T BW_TYPED(bw_blend)(bw_element_b8 test, BW_T a, BW_T b) {
    typedef __typeof__((BW_PASTE(bw_vbits_, BW_PART_SUFFIX)){0}[0]) word;
    typedef union {
        PART part;
        word bits;
    } pun;
    const word mask = -(word)(test != 0);
    const pun re = {.bits = ((pun){__real__ a}.bits & mask) | ((pun){__real__ b}.bits & ~mask)};
    const pun im = {.bits = ((pun){__imag__ a}.bits & mask) | ((pun){__imag__ b}.bits & ~mask)};
    return __builtin_complex(re.part, im.part);
}

BW_INLINE PART BW_TYPED(bw_squared_length)(BW_T z) {
    return __real__ z * __real__ z + __imag__ z * __imag__ z;
}

/* Whether squares might not tell which side of the limit the length is on. */
BW_INLINE bool BW_TYPED(bw_is_near_limit)(BW_T z, PART limit) {
    const PART margin = sizeof(PART) == sizeof(float) ? 0x1p-18 : 0x1p-44,
               square = BW_TYPED(bw_squared_length)(z);
    const bool is_apart = (square < limit * limit * (1 - margin)) | (square > limit * limit * (1 + margin));
    return !(is_apart & (limit > (PART)1e-12) & (limit < (PART)1e12));
}

/* For one that is not near: a number on the same side of the limit as its length. */
BW_INLINE PART BW_TYPED(bw_rough_length)(BW_T z, PART limit) {
    return BW_TYPED(bw_squared_length)(z) * (1 / limit);
}

#undef PART
#endif
