#include "kernels/loops/masked.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Compiled once for each constant that its callers pass. */
#define SPECIALISED static inline __attribute__((always_inline))

enum { BATCH = 64, FEW_RUNS = 4, SPARSE = 16 };

/* A bit for each of BATCH bytes that is not zero. */
SPECIALISED uint64_t bits_of_batch(const char *mask) {
    uint64_t bits = 0;
#ifdef __SSE2__
    for (int i = 0; i < BATCH; i += (int)sizeof(__m128i)) {
        const __m128i zeros =
            _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(mask + i)), _mm_setzero_si128());
        bits |= (uint64_t)_mm_movemask_epi8(zeros) << i;
    }
    return ~bits;
#else
    /* The product moves the top bit of each byte of a word into its last byte. */
    const uint64_t low = UINT64_C(0x7F7F7F7F7F7F7F7F), gatherer = UINT64_C(0x0002040810204081);
    for (int i = 0; i < BATCH; i += 8) {
        uint64_t word;
        memcpy(&word, mask + i, sizeof word);
        bits |= ((((word & low) + low) | word) & ~low) * gatherer >> 56 << i;
    }
    return bits;
#endif
}

static uint64_t bits_of_tail(const char *mask, int64_t count) {
    char padded[BATCH] = {0};
    memcpy(padded, mask, (size_t)count);
    return bits_of_batch(padded);
}

SPECIALISED uint64_t bits_from(const bw_masked_items *all, int64_t first) {
    const int64_t left = all->count - first;
    return left < BATCH ? bits_of_tail(all->mask + first, left) : bits_of_batch(all->mask + first);
}

/* With memcpy, a length that the compiler can bound becomes a slow `rep movs`. */
SPECIALISED void move(char *item, char *packed, int64_t bytes, bool unpacks) {
    memmove(unpacks ? item : packed, unpacks ? packed : item, (size_t)bytes);
}

SPECIALISED bool has_few_runs(uint64_t bits) {
    uint64_t starts = bits & ~(bits << 1);
    for (int run = 0; run < FEW_RUNS; run++)
        starts &= starts - 1;
    return starts == 0 && (bits & bits >> 1 & bits >> 2) != 0;
}

/* Bounded by `selected`, since another thread may change a shared mask after it was counted. */
SPECIALISED void move_dense(bw_masked_items all, int64_t size, bool unpacks) {
    char *packed = all.packed, *const end = packed + all.selected * size;
    for (int64_t first = 0; first < all.count && packed < end; first += BATCH) {
        uint64_t bits = bits_from(&all, first);
        char *items = all.items + first * all.step;
        const bool goes_by_runs = bits != 0 && all.step == size && has_few_runs(bits);
        while (goes_by_runs && bits != 0) {
            const uint64_t after = bits + (bits & -bits); /* the carry clears the first run */
            const int start = __builtin_ctzll(bits), stop = after == 0 ? BATCH : __builtin_ctzll(after);
            const int64_t bytes = (stop - start) * size < end - packed ? (stop - start) * size : end - packed;
            move(items + start * size, packed, bytes, unpacks);
            packed += bytes;
            bits &= after;
        }
        for (; bits != 0 && packed < end; bits &= bits - 1, packed += size)
            move(items + __builtin_ctzll(bits) * all.step, packed, size, unpacks);
    }
    if (!unpacks) memset(packed, 0, (size_t)(end - packed));
}

/* Items that are far apart each miss the caches. Several are listed first, so that their misses overlap. */
SPECIALISED void move_sparse(const bw_masked_items *all, int64_t size, bool unpacks) {
    char *listed[2 * BATCH], *packed = all->packed;
    int64_t count = 0, wanted = all->selected;
    for (int64_t first = 0; first < all->count && wanted > 0; first += BATCH) {
        uint64_t bits = bits_from(all, first);
        for (; bits != 0 && wanted > 0; bits &= bits - 1, wanted--) {
            listed[count] = all->items + (first + __builtin_ctzll(bits)) * all->step;
            __builtin_prefetch(listed[count++]);
        }
        if (count < BATCH && wanted > 0) continue;
        for (int64_t i = 0; i < count; i++, packed += size)
            move(listed[i], packed, size, unpacks);
        count = 0;
    }
    if (!unpacks) memset(packed, 0, (size_t)((count + wanted) * size));
}

SPECIALISED void move_sized(const bw_masked_items *all, int64_t size, bool unpacks) {
    if (all->selected < all->count / SPARSE)
        move_sparse(all, size, unpacks);
    else
        move_dense(*all, size, unpacks);
}

SPECIALISED void move_any(const bw_masked_items *all, bool unpacks) {
    if (all->size == 1)
        move_sized(all, 1, unpacks);
    else if (all->size == 4)
        move_sized(all, 4, unpacks);
    else if (all->size == 8)
        move_sized(all, 8, unpacks);
    else if (all->size == 16)
        move_sized(all, 16, unpacks);
    else
        move_sized(all, all->size, unpacks);
}

void bw_move_masked(const bw_masked_items *all, bool unpacks) {
    if (unpacks)
        move_any(all, true);
    else
        move_any(all, false);
}
