#include "kernels/sort.h"

#include <math.h>
#include <string.h>

#include "core/interrupts.h"

enum {
    INSERTION_LIMIT = 24, /* the longest run that insertion sorts */
    LONG_RUN = 1 << 18,   /* its buckets together take too long for an interrupt to wait */
    MAX_DIGIT_BITS = 11,
    MIN_SPARE_CANDIDATES = 32,
    SEARCH_BATCH = 8,
};

#define SIGN_BIT (UINT64_C(1) << 63)

static inline uint64_t signed_key(int64_t value) {
    return (uint64_t)value ^ SIGN_BIT;
}

static inline uint64_t real_key(double value) {
    uint64_t bits = (bw_scalar){.f64 = value + 0.0}.u64; /* the sum turns -0.0 into 0.0 */
    uint64_t flipped = (0 - (bits >> 63)) | SIGN_BIT;
    return isnan(value) ? UINT64_MAX : bits ^ flipped;
}

static inline __attribute__((always_inline)) uint64_t key_at(bw_sequence row, int64_t position) {
    const void *element = row.data + position * row.step;
    switch (row.dtype) {
    case BW_BOOL:
    case BW_UINT8:
        return *(const uint8_t *)element;
    case BW_UINT16:
        return *(const uint16_t *)element;
    case BW_UINT32:
        return *(const uint32_t *)element;
    case BW_UINT64:
        return *(const uint64_t *)element;
    case BW_INT8:
        return signed_key(*(const int8_t *)element);
    case BW_INT16:
        return signed_key(*(const int16_t *)element);
    case BW_INT32:
        return signed_key(*(const int32_t *)element);
    case BW_INT64:
        return signed_key(*(const int64_t *)element);
    case BW_FLOAT32:
        return real_key(*(const float *)element);
    default:
        return real_key(*(const double *)element);
    }
}

/* `from` may be `to`. False if it was interrupted. */
static bool insertion_sort(const bw_sort_entry *from, bw_sort_entry *to, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (bw_is_interrupted_at(i)) return false;
        bw_sort_entry entry = from[i];
        int64_t slot = i;
        for (; slot > 0 && to[slot - 1].key > entry.key; slot--)
            to[slot] = to[slot - 1];
        to[slot] = entry;
    }
    return true;
}

static int bit_length(uint64_t value) {
    return 64 - __builtin_clzll(value);
}

/* A stable radix sort, from the most significant digit. The result goes to `to`, which is `from` or `spare`.
 * Digits cover only the range of the keys at hand, with about one bucket for each, so most data takes two or
 * three levels, and none more than thirteen. False if it was interrupted. */
static bool radix_sort(bw_sort_entry *from, bw_sort_entry *spare, bw_sort_entry *to, int64_t count) {
    uint64_t lowest = from[0].key;
    uint64_t highest = lowest;
    bool is_sorted = true;
    for (int64_t i = 1; i < count; i++) {
        if (bw_is_interrupted_at(i)) return false;
        uint64_t key = from[i].key;
        is_sorted &= key >= highest;
        lowest = key < lowest ? key : lowest;
        highest = key > highest ? key : highest;
    }
    if (is_sorted || count <= INSERTION_LIMIT) {
        return insertion_sort(from, to, count);
    }
    int digit_bits = bit_length((uint64_t)count);
    if (digit_bits > MAX_DIGIT_BITS) digit_bits = MAX_DIGIT_BITS;
    int shift = bit_length(highest - lowest) - digit_bits;
    if (shift < 0) shift = 0;
    size_t bucket_count = (size_t)((highest - lowest) >> shift) + 1;

    int64_t ends[1 << MAX_DIGIT_BITS];
    memset(ends, 0, bucket_count * sizeof ends[0]);
    for (int64_t i = 0; i < count; i++) {
        if (bw_is_interrupted_at(i)) return false;
        ends[(from[i].key - lowest) >> shift]++;
    }
    int64_t start = 0;
    for (size_t bucket = 0; bucket < bucket_count; bucket++) {
        int64_t size = ends[bucket];
        ends[bucket] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++) {
        if (bw_is_interrupted_at(i)) return false;
        spare[ends[(from[i].key - lowest) >> shift]++] = from[i];
    }

    /* Neighbouring small buckets share one insertion sort, in which no entry leaves its bucket. */
    const bool is_long = count > LONG_RUN;
    int64_t done = 0;
    start = 0;
    for (size_t bucket = 0; bucket < bucket_count; start = ends[bucket++]) {
        int64_t size = ends[bucket] - start;
        if (size <= INSERTION_LIMIT) continue;
        if (is_long && bw_is_interrupted()) return false;
        if (!insertion_sort(spare + done, to + done, start - done)) return false;
        if (!radix_sort(spare + start, from + start, to + start, size)) return false;
        done = ends[bucket];
    }
    return insertion_sort(spare + done, to + done, count - done);
}

int64_t bw_sort_capacity(int64_t length, int64_t wanted) {
    int64_t spare = wanted > MIN_SPARE_CANDIDATES ? wanted : MIN_SPARE_CANDIDATES;
    return spare < length - wanted ? wanted + spare : length;
}

/* Candidates collect until they fill the capacity. The best of them then set the bar for the rest. */
bool bw_sort_positions(bw_sequence row, int64_t wanted, bool descending, bw_sort_entry *entries) {
    int64_t capacity = bw_sort_capacity(row.length, wanted);
    uint64_t inversion = descending ? UINT64_MAX : 0;
    int64_t position = 0;
    for (; position < capacity; position++) {
        if (bw_is_interrupted_at(position)) return false;
        entries[position] = (bw_sort_entry){key_at(row, position) ^ inversion, position};
    }
    if (!radix_sort(entries, entries + capacity, entries, capacity)) return false;
    while (position < row.length) {
        uint64_t bar = entries[wanted - 1].key;
        int64_t count = wanted;
        for (; position < row.length && count < capacity; position++) {
            if (bw_is_interrupted_at(position)) return false;
            uint64_t key = key_at(row, position) ^ inversion;
            if (key < bar) entries[count++] = (bw_sort_entry){key, position};
        }
        if (!radix_sort(entries, entries + capacity, entries, count)) return false;
    }
    return true;
}

/* Bisects for several values in step and without branches, so that their cache misses overlap. */
void bw_search_sorted(bw_sequence sorted, bw_sequence values, bool right, int64_t *counts) {
    for (int64_t first = 0; first < values.length; first += SEARCH_BATCH) {
        if (bw_is_interrupted_at(first / SEARCH_BATCH)) return;
        int64_t batch = values.length - first < SEARCH_BATCH ? values.length - first : SEARCH_BATCH;
        uint64_t keys[SEARCH_BATCH];
        int64_t passed[SEARCH_BATCH] = {0};
        for (int64_t i = 0; i < batch; i++)
            keys[i] = key_at(values, first + i);
        for (int64_t left = sorted.length; left > 0; left /= 2) {
            int64_t half = (left + 1) / 2;
            for (int64_t i = 0; i < batch; i++) {
                uint64_t probe = key_at(sorted, passed[i] + half - 1);
                passed[i] += half * (right ? probe <= keys[i] : probe < keys[i]);
            }
        }
        memcpy(counts + first, passed, (size_t)batch * sizeof passed[0]);
    }
}
