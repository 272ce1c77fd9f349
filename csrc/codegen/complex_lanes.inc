/* What lanes.inc has for floats, for the vectors of one complex dtype. */

#if BW_KIND == BW_KIND_COMPLEX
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
#endif
