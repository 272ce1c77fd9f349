/* The vector primitives for one float dtype. Only this file knows one ISA from another. */

BW_INLINE BW_V BW_TYPED(bw_vsplat)(BW_T x) {
    return x - (BW_V){0}; /* subtracting keeps the sign of a zero */
}

BW_INLINE BW_V BW_TYPED(bw_vload)(const BW_T *from) {
    BW_V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

BW_INLINE void BW_TYPED(bw_vstore)(BW_T *to, BW_V v) {
    __builtin_memcpy(to, &v, sizeof v);
}

/* A mask of the first n lanes, for n up to BW_LANES. */
BW_INLINE BW_VBITS BW_TYPED(bw_vfirst)(size_t n) {
    static const int32_t window[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    BW_VBITS mask;
    __builtin_memcpy(&mask, window + 16 - n * (sizeof(BW_T) / 4), sizeof mask);
    return mask;
}

/* Reads only n elements, n up to BW_LANES; the other lanes are zero. */
BW_INLINE BW_V BW_TYPED(bw_vload_tail)(const BW_T *from, size_t n) {
#if BW_VECTOR_BYTES == 64
    return BW_X86(loadu, 512_mask)((const void *)from, (BW_V){0}, (1U << n) - 1);
#elif BW_VECTOR_BYTES == 32
    return BW_X86(maskload, 256)((const void *)from, (BW_TYPED(bw_x86_mask))BW_TYPED(bw_vfirst)(n));
#else
    BW_V v = {0};
    BW_UNROLL
    for (size_t i = 0; i < BW_LANES; i++) {
        if (i < n) {
            v[i] = from[i];
        }
    }
    return v;
#endif
}

/* Reads only the lanes of the mask; the others are zero. */
BW_INLINE BW_V BW_TYPED(bw_vload_active)(const BW_T *from, BW_VBITS mask) {
#if BW_VECTOR_BYTES == 32
    return BW_X86(maskload, 256)((const void *)from, (BW_TYPED(bw_x86_mask))mask);
#else
    BW_V v = {0};
    for (size_t i = 0; i < BW_LANES; i++) {
        if (mask[i] != 0) v[i] = from[i];
    }
    return v;
#endif
}

/* Writes only the first n lanes, n up to BW_LANES. */
BW_INLINE void BW_TYPED(bw_vstore_tail)(BW_T *to, BW_V v, size_t n) {
#if BW_VECTOR_BYTES == 64
    BW_X86(storeu, 512_mask)((void *)to, v, (1U << n) - 1);
#else
    /* AVX2's masked store is slower than this on AMD. */
    BW_UNROLL
    for (size_t i = 0; i < BW_LANES; i++) {
        if (i < n) {
            to[i] = v[i];
        }
    }
#endif
}

/* a * b + c: rounded once if BW_HAS_FMA, else twice. */
BW_INLINE BW_T BW_TYPED(bw_fma)(BW_T a, BW_T b, BW_T c) {
#if BW_HAS_FMA
    return BW_LIBM(fma)(a, b, c);
#else
    return a * b + c;
#endif
}

BW_INLINE BW_V BW_TYPED(bw_vfma)(BW_V a, BW_V b, BW_V c) {
#if !BW_HAS_FMA
    return a * b + c;
#elif __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif BW_VECTOR_BYTES == 64
    return BW_X86(vfmadd, 512_mask)(a, b, c, -1, BW_X86_CURRENT_ROUNDING);
#elif BW_VECTOR_BYTES == 32
    return BW_X86(vfmadd, 256)(a, b, c);
#elif defined(__aarch64__)
    __asm__("fmla " BW_NEON(0) ", " BW_NEON(1) ", " BW_NEON(2) : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    BW_UNROLL
    for (size_t i = 0; i < BW_LANES; i++) {
        c[i] = BW_LIBM(fma)(a[i], b[i], c[i]);
    }
    return c;
#endif
}

/* bw_vfma(a, b, sum), in the register of `sum`. In a long unrolled loop that uses every register, gcc would
 * otherwise move the sums about, and spill some. */
BW_INLINE BW_V BW_TYPED(bw_vaccumulate)(BW_V a, BW_V b, BW_V sum) {
#if BW_VECTOR_BYTES >= 32 && BW_HAS_FMA
    __asm__ volatile("vfmadd231" BW_TYPED(BW_X86_MNEMONIC) " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return BW_TYPED(bw_vfma)(a, b, sum);
#endif
}

BW_INLINE BW_V BW_TYPED(bw_vselect)(BW_VBITS mask, BW_V if_set, BW_V if_clear) {
    return (BW_V)(((BW_VBITS)if_set & mask) | ((BW_VBITS)if_clear & ~mask));
}

BW_INLINE bool BW_TYPED(bw_vany)(BW_VBITS mask) {
#if BW_VECTOR_BYTES == 64
    return __builtin_ia32_cvtd2mask512((bw_x86_mask_f32)mask) != 0;
#elif BW_VECTOR_BYTES == 32
    return BW_X86(movmsk, 256)((BW_V)mask) != 0;
#elif BW_VECTOR_BYTES == 16 && defined(__x86_64__)
    return BW_X86(movmsk, )((BW_V)mask) != 0;
#else
    const bw_vbits_f64 halves = (bw_vbits_f64)mask;
    return (halves[0] | halves[1]) != 0;
#endif
}

/* a > b ? a : b, so b if either is NaN. */
BW_INLINE BW_V BW_TYPED(bw_vmax)(BW_V a, BW_V b) {
#if BW_VECTOR_BYTES == 64
    return BW_X86_512(max, a, b);
#elif BW_VECTOR_BYTES == 32
    return BW_X86(max, 256)(a, b);
#elif BW_VECTOR_BYTES == 16 && defined(__x86_64__)
    return BW_X86(max, )(a, b);
#else
    return BW_TYPED(bw_vselect)((BW_VBITS)(a > b), a, b);
#endif
}

/* a < b ? a : b, so b if either is NaN. */
BW_INLINE BW_V BW_TYPED(bw_vmin)(BW_V a, BW_V b) {
#if BW_VECTOR_BYTES == 64
    return BW_X86_512(min, a, b);
#elif BW_VECTOR_BYTES == 32
    return BW_X86(min, 256)(a, b);
#elif BW_VECTOR_BYTES == 16 && defined(__x86_64__)
    return BW_X86(min, )(a, b);
#else
    return BW_TYPED(bw_vselect)((BW_VBITS)(a < b), a, b);
#endif
}

BW_INLINE BW_V BW_TYPED(bw_vsqrt)(BW_V x) {
#if BW_VECTOR_BYTES >= 32
    __asm__("vsqrt" BW_TYPED(BW_X86_MNEMONIC) " %0, %0" : "+v"(x));
#elif defined(__aarch64__)
    __asm__("fsqrt " BW_NEON(0) ", " BW_NEON(0) : "+w"(x));
#else
    BW_UNROLL
    for (size_t i = 0; i < BW_LANES; i++)
        x[i] = BW_LIBM(sqrt)(x[i]);
#endif
    return x;
}

BW_INLINE BW_V BW_TYPED(bw_vabs)(BW_V x) {
    return (BW_V)((BW_VBITS)x & ~(BW_VBITS)BW_TYPED(bw_vsplat)((BW_T)-0.0));
}

/* `magnitude`, whose sign bit must be clear, with the sign of x. */
BW_INLINE BW_V BW_TYPED(bw_vwith_sign)(BW_V magnitude, BW_V x) {
    return (BW_V)((BW_VBITS)magnitude | ((BW_VBITS)x & (BW_VBITS)BW_TYPED(bw_vsplat)((BW_T)-0.0)));
}

/* The sum of the lanes, adding the upper half to the lower until one is left. */
BW_INLINE BW_T BW_TYPED(bw_vsum)(BW_V v) {
    typedef BW_T narrow __attribute__((vector_size(16)));
    union {
        BW_V whole;
        narrow parts[BW_VECTOR_BYTES / 16];
    } split = {v};
    BW_UNROLL
    for (size_t half = BW_VECTOR_BYTES / 32; half > 0; half /= 2) {
        BW_UNROLL
        for (size_t i = 0; i < half; i++) {
            split.parts[i] += split.parts[i + half];
        }
    }
    const narrow last = split.parts[0];
    const size_t half = 8 / sizeof(BW_T);
    const BW_T even = last[0] + last[half];
    return half == 1 ? even : even + (last[1] + last[2 * half - 1]);
}
