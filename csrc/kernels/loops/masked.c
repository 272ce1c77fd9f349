#include "kernels/loops/masked.h"

#include <string.h>

#include "kernels/loops/truths.h"

/* Compiled once for each constant that its callers pass. */
#define SPECIALISED static inline __attribute__((always_inline))

enum { BATCH = BW_TRUTHS, FEW_RUNS = 4, SPARSE = 16 };

static uint64_t bits_of_tail(const char *mask, int64_t count) {
    char padded[BATCH] = {0};
    memcpy(padded, mask, (size_t)count);
    return bw_truths_of(padded);
}

SPECIALISED uint64_t bits_from(const bw_masked_items *all, int64_t first) {
    const int64_t left = all->count - first;
    return left < BATCH ? bits_of_tail(all->mask + first, left) : bw_truths_of(all->mask + first);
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
