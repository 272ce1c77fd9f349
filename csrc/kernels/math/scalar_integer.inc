/* The scalar ops for one integer dtype. Arithmetic is done unsigned, where it wraps as NumPy's does. */

#define WIDTH (8 * sizeof(BW_T))

/* Comparing with a variable draws no warning for an unsigned type. */
BW_INLINE bool BW_TYPED(bw_is_negative)(BW_T a) {
    BW_T zero = 0;
    return a < zero;
}

// clang-format off
BW_BINARY(add,      (uint64_t)a + (uint64_t)b)
BW_BINARY(subtract, (uint64_t)a - (uint64_t)b)
BW_BINARY(multiply, (uint64_t)a * (uint64_t)b)
BW_UNARY(negative,  0 - (uint64_t)a)
BW_UNARY(absolute,  BW_TYPED(bw_is_negative)(a) ? BW_TYPED(bw_negative)(a) : a)
BW_UNARY(sign,      (a > 0) - BW_TYPED(bw_is_negative)(a))
BW_UNARY(invert,    ~a)

/* A count that is negative or too large shifts every bit out. */
BW_BINARY(left_shift,  (uint64_t)b < WIDTH ? (uint64_t)a << b : 0)
BW_BINARY(right_shift, (uint64_t)b < WIDTH ? a >> b : (BW_T)-BW_TYPED(bw_is_negative)(a))
// clang-format on

/* Dividing the least value by -1 would trap. */
BW_INLINE bool BW_TYPED(bw_is_minus_one)(BW_T a) {
    return BW_TYPED(bw_is_negative)(a) && a == (BW_T)-1;
}

BW_INLINE BW_T BW_TYPED(bw_fmod)(BW_T a, BW_T b) {
    return b == 0 || BW_TYPED(bw_is_minus_one)(b) ? 0 : (BW_T)(a % b);
}

/* Whether C's quotient, which left `rest`, is above the floor. */
BW_INLINE bool BW_TYPED(bw_rounded_up)(BW_T rest, BW_T b) {
    return rest != 0 && BW_TYPED(bw_is_negative)(rest) != BW_TYPED(bw_is_negative)(b);
}

BW_INLINE BW_T BW_TYPED(bw_remainder)(BW_T a, BW_T b) {
    const BW_T rest = BW_TYPED(bw_fmod)(a, b);
    return BW_TYPED(bw_rounded_up)(rest, b) ? (BW_T)(rest + b) : rest;
}

BW_INLINE BW_T BW_TYPED(bw_floor_divide)(BW_T a, BW_T b) {
    if (b == 0) return 0;
    if (BW_TYPED(bw_is_minus_one)(b)) return BW_TYPED(bw_negative)(a);
    return (BW_T)(a / b - BW_TYPED(bw_rounded_up)((BW_T)(a % b), b));
}

/* The op rejects a negative exponent before it gets here. */
BW_INLINE BW_T BW_TYPED(bw_power)(BW_T a, BW_T b) {
    uint64_t result = 1;
    uint64_t square = (uint64_t)a;
    for (uint64_t bits = (uint64_t)b; bits != 0; bits >>= 1) {
        if (bits & 1) result *= square;
        square *= square;
    }
    return (BW_T)result;
}

/* NumPy casts 1.0 / a, so zero gives what a cast of infinity does. */
BW_INLINE BW_T BW_TYPED(bw_reciprocal)(BW_T a) {
    const BW_T top_bit = (BW_T)(UINT64_C(1) << (WIDTH - 1));
    const bool is_wide_and_signed = WIDTH >= 32 && BW_TYPED(bw_is_negative)(top_bit);
#if defined(__aarch64__)
    if (a == 0) return (BW_T)(is_wide_and_signed ? ~top_bit : ~(BW_T)0);
#else
    if (a == 0) return is_wide_and_signed ? top_bit : 0;
#endif
    return a == 1 || BW_TYPED(bw_is_minus_one)(a) ? a : 0;
}

#undef WIDTH
