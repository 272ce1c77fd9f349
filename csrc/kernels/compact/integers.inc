/* Arithmetic on the halves and the bytes of words. Only this file knows one ISA from another. */
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef int32_t signed_words __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef uint16_t halves __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef int16_t signed_halves __attribute__((vector_size(BW_VECTOR_BYTES)));

/* In each word, the sum of the products of the signed halves. */
BW_INLINE words multiply_halves(words a, words b) {
#if defined(__AVX2__)
    return (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (words)__builtin_ia32_pmaddwd128((signed_halves)a, (signed_halves)b);
#elif defined(__aarch64__)
    const int32x4_t first = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (words)vpaddq_s32(first, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
#else
    const signed_words lower = ((signed_words)(a << 16) >> 16) * ((signed_words)(b << 16) >> 16);
    return (words)lower + (words)(((signed_words)a >> 16) * ((signed_words)b >> 16));
#endif
}

/* In each half, the sum of the products of the bytes, which must fit. Only those of `b` are signed. */
BW_INLINE halves multiply_bytes(words a, words b) {
#if defined(__AVX2__)
    return (halves)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
#else
    const halves lower = ((halves)a & 0xFF) * (halves)((signed_halves)((halves)b << 8) >> 8);
    return lower + ((halves)a >> 8) * (halves)((signed_halves)b >> 8);
#endif
}

/* Reorders each group of 16 bytes. */
BW_INLINE words shuffle_bytes(words from, const uint8_t order[16]) {
#if defined(__AVX2__)
    return (words)_mm256_shuffle_epi8((__m256i)from,
                                      _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)order)));
#elif defined(__aarch64__)
    return (words)vqtbl1q_u8((uint8x16_t)from, vld1q_u8(order));
#else
    typedef uint8_t bytes __attribute__((vector_size(BW_VECTOR_BYTES)));
    bytes shuffled;
    BW_UNROLL
    for (int i = 0; i < BW_VECTOR_BYTES; i++)
        shuffled[i] = ((bytes)from)[order[i]];
    return (words)shuffled;
#endif
}

/* Exchanges the words of each pair, the pairs of each group of four, or the groups. */
BW_INLINE words swap_words(words from, int distance) {
    words swapped;
    BW_UNROLL
    for (int i = 0; i < LANES; i++)
        swapped[i] = from[i ^ distance];
    return swapped;
}
