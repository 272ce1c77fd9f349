/* Turns the results of tests into bools, with AVX2's saturating packs. */

#if BW_VECTOR_BYTES == 32
enum { MASKS = 32 };

/* Each mask has 4 or 8 bytes, all ones or all zeros. The packs work on each half of a vector apart, so a last
 * shuffle puts the bools in order. */
BW_INLINE void narrow_masks(bw_element_b8 *out, const void *masks, size_t size) {
    typedef int words __attribute__((vector_size(32)));
    typedef short pairs __attribute__((vector_size(32)));
    typedef char chars __attribute__((vector_size(32)));
    words v[8];
    __builtin_memcpy(v, masks, MASKS * size);
    for (int i = 0; size == 8 && i < 4; i++)
        v[i] = (words)__builtin_ia32_packssdw256(v[2 * i], v[2 * i + 1]);
    const pairs low = __builtin_ia32_packssdw256(v[0], v[1]), high = __builtin_ia32_packssdw256(v[2], v[3]);
    const words bytes = (words)__builtin_ia32_packsswb256(low, high) & 0x01010101;
    words ordered = __builtin_ia32_permvarsi256(bytes, (words){0, 4, 1, 5, 2, 6, 3, 7});
    const chars middle_pairs_swapped = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15,
                                        0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
    if (size == 8) ordered = (words)__builtin_ia32_pshufb256((chars)ordered, middle_pairs_swapped);
    __builtin_memcpy(out, &ordered, sizeof ordered);
}
#endif
