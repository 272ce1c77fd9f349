/* The loops of one complex dtype that are written with its parts' vectors. They give the scalar ops' bits. */

#if BW_KIND == BW_KIND_COMPLEX
#define OF_PARTS(name) BW_PASTE(name##_, BW_PART_SUFFIX)
#define PART OF_PARTS(bw_element)
#define VECTOR BW_PASTE(bw_v, BW_PART_SUFFIX)
#define BITS OF_PARTS(bw_vbits)
#define LANES OF_PARTS(BW_LANES)

/* Even lanes hold real parts. Each lane of the result is the one at `(lane & keep) ^ flip`. */
BW_INLINE VECTOR BW_TYPED(within_pairs)(VECTOR v, int keep, int flip) {
    VECTOR result;
    BW_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = v[(lane & keep) ^ flip];
    return result;
}

BW_INLINE VECTOR BW_TYPED(negate_part)(VECTOR v, int which) {
    VECTOR signs;
    BW_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        signs[lane] = lane % 2 == which ? (PART)-0.0 : 0;
    return (VECTOR)((BITS)v ^ (BITS)signs);
}

BW_INLINE VECTOR BW_TYPED(multiply_pairs)(VECTOR a, VECTOR b) {
    const VECTOR crossed = BW_TYPED(within_pairs)(a, ~1, 1) * BW_TYPED(within_pairs)(b, ~0, 1);
    return OF_PARTS(bw_vfma)(BW_TYPED(within_pairs)(a, ~1, 0), b, BW_TYPED(negate_part)(crossed, 0));
}

BW_INLINE void BW_TYPED(multiply_or_conjugate)(bool multiplies, PART *out, const void *const in[],
                                               int64_t parts) {
    const PART *a = in[0], *b = in[multiplies];
    int64_t i = 0;
    for (; i + LANES <= parts; i += LANES) {
        const VECTOR x = OF_PARTS(bw_vload)(a + i), y = OF_PARTS(bw_vload)(b + i);
        OF_PARTS(bw_vstore)(out + i,
                            multiplies ? BW_TYPED(multiply_pairs)(x, y) : BW_TYPED(negate_part)(x, 1));
    }
    BW_NO_UNROLL
    for (; i < parts; i += 2) {
        const BW_T x = *(const BW_T *)(a + i), y = *(const BW_T *)(b + i);
        *(BW_T *)(out + i) = multiplies ? BW_TYPED(bw_multiply)(x, y) : BW_TYPED(bw_conjugate)(x);
    }
}

/* A block at a time, unless it has an element that the C library must take. */
static void BW_TYPED(exponentiate)(BW_T *out, const BW_T *in, int64_t count) {
    enum { BLOCK = 128 };
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t length = count - done < BLOCK ? count - done : BLOCK;
        const BW_T *z = in + done;
        BW_T *results = out + done;
        PART lengths[BLOCK], cosines[BLOCK], sines[BLOCK];
        int64_t oddities = 0;
        for (int64_t i = 0; i < length; i++) {
            lengths[i] = __real__ z[i];
            sines[i] = __imag__ z[i];
            oddities |= !BW_TYPED(bw_has_plain_exp)(z[i]);
        }
        if (oddities != 0) {
            for (int64_t i = 0; i < length; i++)
                results[i] = BW_TYPED(bw_exp)(z[i]);
        } else {
            OF_PARTS(exp)(lengths, (const void *[]){lengths}, length);
            OF_PARTS(cos)(cosines, (const void *[]){sines}, length);
            OF_PARTS(sin)(sines, (const void *[]){sines}, length);
            INDEPENDENT
            for (int64_t i = 0; i < length; i++)
                results[i] = OF_PARTS(bw_complex)(cosines[i] * lengths[i], sines[i] * lengths[i]);
        }
    }
}

/* Does the work of a loop, if it is one of these. */
BW_INLINE bool BW_TYPED(by_parts)(bw_scalar_op op, void *out, const void *const in[], int64_t count) {
    if (op == BW_SCALAR_multiply || op == BW_SCALAR_conjugate)
        BW_TYPED(multiply_or_conjugate)(op == BW_SCALAR_multiply, out, in, 2 * count);
    else if (op == BW_SCALAR_exp)
        BW_TYPED(exponentiate)(out, in[0], count);
    else
        return false;
    return true;
}

#undef OF_PARTS
#undef PART
#undef VECTOR
#undef BITS
#undef LANES
#endif
