/* Reads bytes as bits. */
#ifndef BW_KERNELS_LOOPS_TRUTHS_H
#define BW_KERNELS_LOOPS_TRUTHS_H

#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BW_TRUTHS = 64 };

/* A bit for each of BW_TRUTHS bytes that is not zero. */
static inline __attribute__((always_inline)) uint64_t bw_truths_of(const char *mask) {
    uint64_t bits = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (int i = 0; i < BW_TRUTHS; i += (int)sizeof(__m128i)) {
        const __m128i zeros =
            _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(mask + i)), _mm_setzero_si128());
        bits |= (uint64_t)_mm_movemask_epi8(zeros) << i;
    }
    return ~bits;
#else
    /* The product moves the top bit of each byte of a word into its last byte. */
    const uint64_t low = UINT64_C(0x7F7F7F7F7F7F7F7F), gatherer = UINT64_C(0x0002040810204081);
    for (int i = 0; i < BW_TRUTHS; i += 8) {
        uint64_t word;
        memcpy(&word, mask + i, sizeof word);
        bits |= ((((word & low) + low) | word) & ~low) * gatherer >> 56 << i;
    }
    return bits;
#endif
}

#endif
