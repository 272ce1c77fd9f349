/* The loops of one complex dtype that go by way of its parts' vectors. */

#if BW_KIND == BW_KIND_COMPLEX
#define PART BW_PASTE(bw_element_, BW_PART_SUFFIX)
#define OF_PARTS(name) BW_PASTE(name##_, BW_PART_SUFFIX)

/* bw_exp of each element, a block at a time. */
static void BW_TYPED(exp)(void *out, const void *const in[], int64_t count) {
    enum { BLOCK = 128 };
    for (int64_t done = 0; done < count; done += BLOCK) {
        const BW_T *z = (const BW_T *)in[0] + done;
        BW_T *results = (BW_T *)out + done;
        const int64_t length = count - done < BLOCK ? count - done : BLOCK;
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
            continue;
        }
        OF_PARTS(exp)(lengths, (const void *[]){lengths}, length);
        OF_PARTS(cos)(cosines, (const void *[]){sines}, length);
        OF_PARTS(sin)(sines, (const void *[]){sines}, length);
        INDEPENDENT
        for (int64_t i = 0; i < length; i++)
            results[i] = OF_PARTS(bw_complex)(cosines[i] * lengths[i], sines[i] * lengths[i]);
    }
}

#undef PART
#undef OF_PARTS
#endif
