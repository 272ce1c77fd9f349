/* The loops of one complex dtype that are written with its parts' vectors. They give the scalar ops' bits. */

#if BW_KIND == BW_KIND_COMPLEX
#define OF_PARTS(name) BW_PASTE(name##_, BW_PART_SUFFIX)
#define PART OF_PARTS(bw_element)

/* For `multiply`, `chain` and `conjugate`. */
BW_INLINE void BW_TYPED(map_vectors)(bw_scalar_op op, BW_T *out, const void *const in[], int64_t count) {
    const BW_T *a = in[0], *b = in[op != BW_SCALAR_conjugate];
    int64_t i = 0;
    for (; i + BW_LANES <= count; i += BW_LANES) {
        const BW_V x = BW_TYPED(bw_vload)(a + i), y = BW_TYPED(bw_vload)(b + i);
        const BW_V product = op == BW_SCALAR_chain ? BW_TYPED(bw_vchain)(x, y) : BW_TYPED(bw_vmultiply)(x, y);
        BW_TYPED(bw_vstore)(out + i, op == BW_SCALAR_conjugate ? BW_TYPED(bw_vconjugate)(x) : product);
    }
    BW_NO_UNROLL
    for (; i < count; i++) {
        const BW_T product =
            op == BW_SCALAR_chain ? BW_TYPED(bw_chain)(a[i], b[i]) : BW_TYPED(bw_multiply)(a[i], b[i]);
        out[i] = op == BW_SCALAR_conjugate ? BW_TYPED(bw_conjugate)(a[i]) : product;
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
    if (op == BW_SCALAR_multiply || op == BW_SCALAR_chain || op == BW_SCALAR_conjugate)
        BW_TYPED(map_vectors)(op, out, in, count);
    else if (op == BW_SCALAR_exp)
        BW_TYPED(exponentiate)(out, in[0], count);
    else
        return false;
    return true;
}

#undef OF_PARTS
#undef PART
#endif
