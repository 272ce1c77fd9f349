/* The stable sort of one float dtype. Long rows are partitioned as by quicksort, where the ISA can do that a
 * vector at a time. The network sorts the parts, and whatever has no good pivot. */

#include "kernels/math/shuffles.inc"
#include "kernels/sort/sort_network.inc"

#if defined(__AVX2__)
#ifndef BW_KERNELS_COMPACTION
#define BW_KERNELS_COMPACTION
enum {
    LEAF_BYTES = 8192, /* the network is quicker than more partitions */
    PIVOT_SAMPLES = 32,
    WORST_SPLIT = 16,    /* a pivot is good if each side gets more than one element in this many */
    LONG_SORT = 1 << 14, /* worth asking about an interrupt */
    WORD_SETS = 256,
};

/* Eight words of 32 bits. A double is two of them. */
typedef int words __attribute__((vector_size(32)));
typedef float float_words __attribute__((vector_size(32)));

/* For each set of words, the numbers of its members, in four bits each. */
static void list_word_sets(int members[WORD_SETS]) {
    members[0] = 0;
    for (unsigned set = 1; set < WORD_SETS; set++)
        members[set] = (members[set & (set - 1)] << 4) | __builtin_ctz(set);
}

/* Stores a whole vector that starts with the members. */
BW_INLINE void store_members(void *to, words from, int members) {
    const words sources = ((words){0} + members) >> (words){0, 4, 8, 12, 16, 20, 24, 28};
    const words compact = __builtin_ia32_permvarsi256(from, sources);
    __builtin_memcpy(to, &compact, sizeof compact);
}
#endif

/* Copies the elements below the pivot to `lows` and the others to `highs`, in order, and counts the first.
 * Each has room for all, and either may be `in`. */
static int64_t BW_TYPED(partition)(BW_T *lows, BW_T *highs, const BW_T *in, int64_t length, BW_T pivot,
                                   const int members[]) {
    typedef BW_T elements __attribute__((vector_size(sizeof(words))));
    const int64_t lanes = sizeof(words) / sizeof(BW_T);
    int64_t low = 0, i = 0;
    for (; i + lanes <= length; i += lanes) {
        if (bw_is_interrupted_at(i + lanes - 1)) return 0;
        elements v;
        __builtin_memcpy(&v, in + i, sizeof v);
        const unsigned below = (unsigned)__builtin_ia32_movmskps256((float_words)(v < pivot));
        store_members(lows + low, (words)v, members[below]);
        store_members(highs + i - low, (words)v, members[below ^ (WORD_SETS - 1)]);
        low += (unsigned)__builtin_popcount(below) / (sizeof(BW_T) / sizeof(int));
    }
    for (; i < length; i++) {
        const BW_T value = in[i];
        lows[low] = highs[i - low] = value;
        low += value < pivot;
    }
    return low;
}

static BW_T BW_TYPED(choose_pivot)(const BW_T *in, int64_t length) {
    BW_T samples[PIVOT_SAMPLES];
    BW_V scratch[PIVOT_SAMPLES / BW_LANES];
    for (int i = 0; i < PIVOT_SAMPLES; i++)
        samples[i] = in[length / PIVOT_SAMPLES * i];
    BW_TYPED(sort_by_network)(samples, samples, PIVOT_SAMPLES, scratch);
    return samples[PIVOT_SAMPLES / 2];
}

/* `in` may be `out` or `spare`. */
static void BW_TYPED(sort_in_parts)(BW_T *out, const BW_T *in, int64_t length, BW_T *spare,
                                    const int members[], bool may_split) {
    if (length >= LONG_SORT && bw_is_interrupted()) return;
    if (length <= LEAF_BYTES / (int64_t)sizeof(BW_T) || !may_split) {
        /* The network needs `spare` for itself. */
        for (int64_t done = 0; in == spare && done < length; done += LONG_SORT) {
            if (done > 0 && bw_is_interrupted()) return;
            const int64_t count = length - done < LONG_SORT ? length - done : LONG_SORT;
            __builtin_memcpy(out + done, in + done, (size_t)count * sizeof(BW_T));
        }
        BW_TYPED(sort_by_network)(out, in == spare ? out : in, length, spare);
        return;
    }
    const int64_t low =
        BW_TYPED(partition)(out, spare, in, length, BW_TYPED(choose_pivot)(in, length), members);
    const bool is_fair = low > length / WORST_SPLIT && length - low > length / WORST_SPLIT;
    BW_TYPED(sort_in_parts)(out + low, spare, length - low, spare, members, is_fair);
    BW_TYPED(sort_in_parts)(out, out, low, spare, members, is_fair);
}
#endif

static void BW_TYPED(sort)(void *out, const void *in, int64_t length, void *scratch) {
#if defined(__AVX2__)
    if (length > 2 * LEAF_BYTES / (int64_t)sizeof(BW_T)) {
        int members[WORD_SETS];
        list_word_sets(members);
        BW_TYPED(sort_in_parts)(out, in, length, scratch, members, true);
        return;
    }
#endif
    BW_TYPED(sort_by_network)(out, in, length, scratch);
}
