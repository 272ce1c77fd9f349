/* How a kernel's vectors of one float dtype, and masks as wide, meet memory. `n` lanes are in use. */

typedef uint8_t BW_TYPED(bw_vbytes) __attribute__((vector_size(BW_LANES)));
typedef uint16_t BW_TYPED(bw_vshorts) __attribute__((vector_size(2 * BW_LANES)));
typedef uint32_t BW_TYPED(bw_vwords) __attribute__((vector_size(4 * BW_LANES)));

BW_INLINE BW_V BW_TYPED(bw_spread_lanes)(BW_T x) {
    return BW_TYPED(bw_vsplat)(x);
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

/* Stores a whole vector. If it `bypasses` the caches, the memory is not read first. */
BW_INLINE void BW_TYPED(bw_stream_lanes)(BW_T *to, BW_V lanes, bool bypasses) {
#if BW_VECTOR_BYTES >= 32 && __has_builtin(__builtin_nontemporal_store)
    if (bypasses) return __builtin_nontemporal_store(lanes, (BW_V *)to);
#elif BW_VECTOR_BYTES == 64
    if (bypasses) return BW_X86(movnt, 512)(to, lanes);
#elif BW_VECTOR_BYTES == 32
    if (bypasses) return BW_X86(movnt, 256)(to, lanes);
#endif
    BW_TYPED(bw_vstore)(to, lanes);
}

BW_INLINE BW_VBITS BW_TYPED(bw_spread_mask)(bw_element_b8 x) {
    return (BW_VBITS)(BW_TYPED(bw_vsplat)(x) != 0);
}

/* These two change the width by halves, since gcc would make a larger change lane by lane. */
BW_INLINE BW_VBITS BW_TYPED(bw_get_mask)(const bw_element_b8 *from, int64_t n) {
    BW_TYPED(bw_vbytes) bytes = {0};
    __builtin_memcpy(&bytes, from, n);
    const BW_TYPED(bw_vshorts) shorts = __builtin_convertvector(bytes, BW_TYPED(bw_vshorts));
    const BW_TYPED(bw_vwords) words = __builtin_convertvector(shorts, BW_TYPED(bw_vwords));
    return (BW_VBITS)(__builtin_convertvector(words, BW_VBITS) != 0);
}

BW_INLINE void BW_TYPED(bw_put_mask)(bw_element_b8 *to, BW_VBITS mask, int64_t n) {
#if BW_VECTOR_BYTES == 32
    /* The product has four copies of four bits, seven places apart, so each bit is the lowest of one byte. */
    const uint64_t bits = BW_X86(movmsk, 256)((BW_V)mask), copies = 0x204081, lowest = 0x1010101;
    const uint64_t high = BW_LANES > 4 ? (bits >> 4) * copies & lowest : 0;
    const uint64_t bytes = ((bits & 15) * copies & lowest) | high << 32;
#else
    const BW_TYPED(bw_vwords) words = __builtin_convertvector(mask & 1, BW_TYPED(bw_vwords));
    const BW_TYPED(bw_vshorts) shorts = __builtin_convertvector(words, BW_TYPED(bw_vshorts));
    const BW_TYPED(bw_vbytes) bytes = __builtin_convertvector(shorts, BW_TYPED(bw_vbytes));
#endif
    __builtin_memcpy(to, &bytes, n);
}
