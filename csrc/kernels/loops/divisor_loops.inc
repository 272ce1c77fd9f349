/* Division of one integer dtype. Most divisors are one number, broadcast, and a multiplication by its
 * reciprocal in fixed point is several times faster than a division (Granlund and Montgomery, 1994). */

#ifndef BW_KERNELS_DIVISOR_TYPES
#define BW_KERNELS_DIVISOR_TYPES
/* By dtype: the unsigned type of its width, and one that holds a product of two of those. */
typedef uint8_t unsigned_i8, unsigned_u8;
typedef uint16_t unsigned_i16, unsigned_u16;
typedef uint32_t unsigned_i32, unsigned_u32, wide_i8, wide_u8, wide_i16, wide_u16;
typedef uint64_t unsigned_i64, unsigned_u64, wide_i32, wide_u32;
typedef __uint128_t wide_i64, wide_u64;
#endif

#if BW_KIND == BW_KIND_INTEGER
#define WIDTH (8 * (int)sizeof(BW_T))

#define UNSIGNED BW_TYPED(unsigned)
#define WIDE BW_TYPED(wide)

/* `divisor` is at least 2. */
BW_INLINE void BW_TYPED(divide_all)(BW_T *out, const BW_T *a, UNSIGNED divisor, int64_t count,
                                    bool gives_rest) {
    /* The reciprocal needs one bit more than the magnitudes have. For an unsigned dtype, its leading one does
     * not fit, and adds the magnitude itself to the product. */
    const bool is_signed = BW_TYPED(bw_is_negative)((BW_T)-1);
    const int shift = 63 - __builtin_clzll((uint64_t)divisor - 1);
    const WIDE numerator = is_signed ? (WIDE)1 << shift : ((WIDE)2 << shift) - divisor;
    const UNSIGNED reciprocal = (UNSIGNED)((numerator << WIDTH) / divisor + 1);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        /* For a negative a, the floor of a / b is ~(~a / b). */
        const UNSIGNED sign = (UNSIGNED)-BW_TYPED(bw_is_negative)(a[i]);
        const UNSIGNED magnitude = (UNSIGNED)a[i] ^ sign;
        const UNSIGNED high = (UNSIGNED)((WIDE)magnitude * reciprocal >> WIDTH);
        const UNSIGNED scaled = is_signed ? high : high + ((UNSIGNED)(magnitude - high) >> 1);
        const UNSIGNED quotient = (UNSIGNED)(scaled >> (shift & (WIDTH - 1))) ^ sign;
        out[i] = (BW_T)(gives_rest ? (UNSIGNED)a[i] - (uint64_t)quotient * divisor : quotient);
    }
}

#undef WIDTH
#undef UNSIGNED
#undef WIDE
#endif

/* Does the work of a loop, if it is such a division. */
BW_INLINE bool BW_TYPED(divide_by_reciprocal)(bw_scalar_op op, void *out, const void *const in[],
                                              int64_t count) {
#if BW_KIND == BW_KIND_INTEGER
    if ((op != BW_SCALAR_floor_divide && op != BW_SCALAR_remainder) || count < 16) return false;
    const BW_T *divisors = in[1], divisor = divisors[0];
    if (divisor < 2 || __builtin_memcmp(divisors, divisors + 1, (size_t)(count - 1) * sizeof(BW_T)) != 0)
        return false;
    BW_TYPED(divide_all)(out, in[0], divisor, count, op == BW_SCALAR_remainder);
    return true;
#else
    (void)op, (void)out, (void)in, (void)count;
    return false;
#endif
}
