#include "kernels/sort/sort.h"

#include <math.h>
#include <string.h>

#include "core/alloc.h"
#include "core/half.h"
#include "core/interrupts.h"
#include "core/isa.h"

enum {
    SHORT_RUN = 6,      /* insertion sorts it sooner than the network can */
    SMALL_BUCKET = 24,  /* or this much, beside its neighbours */
    NETWORK_BITS = 9,   /* of a position in the longest run that the network sorts */
    LONG_RUN = 1 << 18, /* its buckets together take too long for an interrupt to wait */
    PAGE_ENTRIES = 4096 / sizeof(bw_sort_entry),
    MAX_DIGIT_BITS = 11,
    MIN_SPARE_CANDIDATES = 32,
    SEARCH_BATCH = 8,
};

/* Compiled once for each constant that its callers pass. */
#define SPECIALISED static inline __attribute__((always_inline))

#define SIGN_BIT (UINT64_C(1) << 63)

static inline uint64_t signed_key(int64_t value) {
    return (uint64_t)value ^ SIGN_BIT;
}

static inline uint64_t real_key(double value) {
    uint64_t bits = (bw_scalar){.f64 = value + 0.0}.u64; /* the sum turns -0.0 into 0.0 */
    uint64_t flipped = (0 - (bits >> 63)) | SIGN_BIT;
    return isnan(value) ? UINT64_MAX : bits ^ flipped;
}

SPECIALISED uint64_t key_at(bw_sequence row, int64_t position) {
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
    case BW_FLOAT16:
        return real_key(bw_half_to_float(*(const bw_element_f16 *)element));
    case BW_FLOAT32:
        return real_key(*(const float *)element);
    default:
        return real_key(*(const double *)element);
    }
}

typedef struct key_pair {
    uint64_t first, second;
} key_pair;

/* By the real part, then the imaginary one. Last come those whose imaginary part is NaN, then those whose
 * real part is, each by its other part, and then those with both. */
static key_pair complex_keys_at(bw_sequence row, int64_t position) {
    const void *element = row.data + position * row.step;
    const bw_element_c128 z =
        row.dtype == BW_COMPLEX64 ? *(const bw_element_c64 *)element : *(const bw_element_c128 *)element;
    const double re = __real__ z, im = __imag__ z;
    if (isnan(re)) return (key_pair){UINT64_MAX, real_key(im)};
    return isnan(im) ? (key_pair){UINT64_MAX - 1, real_key(re)} : (key_pair){real_key(re), real_key(im)};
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

/* Sorts a short run by way of the network for floats. Each float holds the leading bits of a key above its
 * entry's place, and an insertion sort orders the keys that differ only in later bits. Not inlined, which
 * would put its arrays in each frame of the recursion. */
__attribute__((noinline)) static bool network_sort(const bw_sort_entry *from, bw_sort_entry *spare,
                                                   bw_sort_entry *to, int64_t count, uint64_t lowest,
                                                   uint64_t highest) {
    const uint64_t least_normal = UINT64_C(1) << 52;
    const int surplus = bit_length(highest - lowest) + NETWORK_BITS - 62, shift = surplus > 0 ? surplus : 0;
    _Alignas(BW_ALIGNMENT) union {
        uint64_t u64;
        double f64;
    } floats[1 << NETWORK_BITS], scratch[1 << NETWORK_BITS];
    floats[0].u64 = 0; /* the compiler cannot tell that the loop runs */
    for (int64_t i = 0; i < count; i++)
        floats[i].u64 = least_normal + ((from[i].key - lowest) >> shift << NETWORK_BITS) + (uint64_t)i;
    bw_float_sort_of(BW_FLOAT64)(floats, floats, count, scratch, NULL);
    for (int64_t i = 0; i < count; i++)
        spare[i] = from[floats[i].u64 % (1 << NETWORK_BITS)];
    return insertion_sort(spare, to, count);
}

/* The first writes to all buckets would otherwise wait for all the pages at once. False if interrupted. */
static bool touch_pages(bw_sort_entry *entries, int64_t count) {
    for (int64_t i = PAGE_ENTRIES - 1; i < count; i += PAGE_ENTRIES) {
        if (bw_is_interrupted_at(i)) return false;
        entries[i].key = 0;
    }
    return true;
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
    if (is_sorted || count <= SHORT_RUN) return insertion_sort(from, to, count);
    if (count <= 1 << NETWORK_BITS) return network_sort(from, spare, to, count, lowest, highest);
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
    const bool is_long = count > LONG_RUN;
    if (is_long && !touch_pages(spare, count)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (bw_is_interrupted_at(i)) return false;
        spare[ends[(from[i].key - lowest) >> shift]++] = from[i];
    }

    /* Neighbouring small buckets share one insertion sort, in which no entry leaves its bucket. */
    int64_t done = 0;
    start = 0;
    for (size_t bucket = 0; bucket < bucket_count; start = ends[bucket++]) {
        int64_t size = ends[bucket] - start;
        if (size <= SMALL_BUCKET) continue;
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

/* Sorts by the first keys, and then each run of equal ones by the second. */
static bool sort_complex_positions(bw_sequence row, bw_sort_entry *entries) {
    for (int64_t i = 0; i < row.length; i++) {
        if (bw_is_interrupted_at(i)) return false;
        entries[i] = (bw_sort_entry){complex_keys_at(row, i).first, i};
    }
    bw_sort_entry *spare = entries + row.length;
    if (!radix_sort(entries, spare, entries, row.length)) return false;
    for (int64_t start = 0, end = 0; start < row.length; start = end) {
        const uint64_t key = entries[start].key;
        for (; end < row.length && entries[end].key == key; end++) {
            if (bw_is_interrupted_at(end)) return false;
            entries[end].key = complex_keys_at(row, entries[end].position).second;
        }
        if (end - start > 1 && !radix_sort(entries + start, spare, entries + start, end - start))
            return false;
    }
    return true;
}

/* Candidates collect until they fill the capacity. The best of them then set the bar for the rest. */
bool bw_sort_positions(bw_sequence row, int64_t wanted, bool descending, bw_sort_entry *entries) {
    if (bw_dtype_is_complex(row.dtype)) return sort_complex_positions(row, entries);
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

/* Bisects for several values in step and without branches, so that their waits overlap. Floats are quicker to
 * compare as they are than by their keys, which `as_reals` chooses. That is wrong if a value is NaN. */
SPECIALISED void bisect(bw_sequence sorted, bw_sequence values, int64_t first, int batch, bool right,
                        bool as_reals, int64_t *counts) {
    int64_t passed[SEARCH_BATCH] = {0};
    for (int64_t left = sorted.length; left > 0; left /= 2) {
        const int64_t half = (left + 1) / 2;
        bw_sequence probes = sorted;
        probes.data += (half - 1) * sorted.step;
        for (int i = 0; i < batch; i++) {
            bool precedes;
            if (as_reals) {
                const double probe = bw_real_at(probes, passed[i]), value = bw_real_at(values, first + i);
                precedes = right ? probe <= value : probe < value;
            } else {
                const uint64_t probe = key_at(probes, passed[i]), value = key_at(values, first + i);
                precedes = right ? probe <= value : probe < value;
            }
            passed[i] += half & -(int64_t)precedes;
        }
    }
    for (int i = 0; i < batch; i++)
        counts[first + i] = passed[i];
}

SPECIALISED void search_as(bw_dtype dtype, bw_sequence sorted, bw_sequence values, bool right,
                           int64_t *counts) {
    sorted.dtype = values.dtype = dtype;
    const bool is_real = dtype == BW_FLOAT32 || dtype == BW_FLOAT64;
    int64_t first = 0;
    for (; first + SEARCH_BATCH <= values.length; first += SEARCH_BATCH) {
        if (bw_is_interrupted_at(first / SEARCH_BATCH)) return;
        bool has_nan = false;
        for (int i = 0; is_real && i < SEARCH_BATCH; i++)
            has_nan |= isnan(bw_real_at(values, first + i));
        if (has_nan)
            bisect(sorted, values, first, SEARCH_BATCH, right, false, counts);
        else if (right)
            bisect(sorted, values, first, SEARCH_BATCH, true, is_real, counts);
        else
            bisect(sorted, values, first, SEARCH_BATCH, false, is_real, counts);
    }
    for (; first < values.length; first++)
        bisect(sorted, values, first, 1, right, false, counts);
}

static void search_complex(bw_sequence sorted, bw_sequence values, bool right, int64_t *counts) {
    for (int64_t i = 0; i < values.length && !bw_is_interrupted_at(i); i++) {
        const key_pair value = complex_keys_at(values, i);
        counts[i] = 0;
        for (int64_t left = sorted.length; left > 0; left /= 2) {
            const int64_t half = (left + 1) / 2;
            const key_pair probe = complex_keys_at(sorted, counts[i] + half - 1);
            const bool wins_tie = right ? probe.second <= value.second : probe.second < value.second;
            if (probe.first == value.first ? wins_tie : probe.first < value.first) counts[i] += half;
        }
    }
}

void bw_search_sorted(bw_sequence sorted, bw_sequence values, bool right, int64_t *counts) {
    if (bw_dtype_is_complex(sorted.dtype))
        search_complex(sorted, values, right, counts);
    else if (sorted.dtype == BW_FLOAT64)
        search_as(BW_FLOAT64, sorted, values, right, counts);
    else if (sorted.dtype == BW_FLOAT32)
        search_as(BW_FLOAT32, sorted, values, right, counts);
    else if (sorted.dtype == BW_INT64)
        search_as(BW_INT64, sorted, values, right, counts);
    else if (sorted.dtype == BW_INT32)
        search_as(BW_INT32, sorted, values, right, counts);
    else
        search_as(sorted.dtype, sorted, values, right, counts);
}

extern const bw_float_sort bw_float_sorts_baseline[], bw_float_sorts_avx2[], bw_float_sorts_avx512[];

bw_float_sort bw_float_sort_of(bw_dtype dtype) {
    return BW_FOR_ISA(bw_float_sorts)[dtype];
}
