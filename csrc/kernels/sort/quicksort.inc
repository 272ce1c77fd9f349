/* The stable sort of one float dtype. Long rows are partitioned as by quicksort, if the ISA can do that a
 * vector at a time, or if only some ranks are wanted. The network sorts the parts, and whatever has no good
 * pivot. */

#include "kernels/math/shuffles.inc"
#include "kernels/sort/sort_network.inc"

/* Copies the elements below the pivot to `lows` and the others to `highs`, in order, and counts the first.
 * Each has room for all, and either may be `in`. */
static int64_t BW_TYPED(partition)(BW_T *lows, BW_T *highs, const BW_T *in, int64_t length, BW_T pivot) {
    int64_t low = 0;
    for (int64_t i = 0; i < length;) {
        if (i > 0 && bw_is_interrupted()) return 0;
        const int64_t end = length - i < LONG_SORT ? length : i + LONG_SORT;
#if defined(__AVX2__)
        typedef BW_T elements __attribute__((vector_size(sizeof(words))));
        const int64_t lanes = sizeof(words) / sizeof(BW_T);
        for (; i + lanes <= end; i += lanes) {
            elements v;
            __builtin_memcpy(&v, in + i, sizeof v);
            const unsigned below = (unsigned)__builtin_ia32_movmskps256((float_words)(v < pivot));
            store_members(lows + low, (words)v, below);
            store_members(highs + i - low, (words)v, below ^ (WORD_SETS - 1));
            low += (unsigned)__builtin_popcount(below) / (sizeof(BW_T) / sizeof(int));
        }
#endif
        for (; i < end; i++) {
            const BW_T value = in[i];
            lows[low] = highs[i - low] = value;
            low += value < pivot;
        }
    }
    return low;
}

/* `is_common` tells whether the sample has it twice. */
static BW_T BW_TYPED(choose_pivot)(const BW_T *in, int64_t length, bool *is_common) {
    BW_T samples[PIVOT_SAMPLES];
    BW_V scratch[PIVOT_SAMPLES / BW_LANES];
    for (int i = 0; i < PIVOT_SAMPLES; i++)
        samples[i] = in[length / PIVOT_SAMPLES * i];
    BW_TYPED(sort_by_network)(samples, samples, PIVOT_SAMPLES, scratch);
    const BW_T *middle = samples + PIVOT_SAMPLES / 2;
    *is_common = middle[-1] == *middle || middle[1] == *middle;
    return *middle;
}

/* Leaves the lower half in `out`, and the upper one in `spare`. The equals of a common pivot are in neither,
 * but in their final place between them. */
static void BW_TYPED(split)(part whole, part *lower, part *upper) {
    BW_T *out = whole.out;
    bool is_common;
    const BW_T pivot = BW_TYPED(choose_pivot)(whole.in, whole.length, &is_common);
    const int64_t low = BW_TYPED(partition)(out, whole.spare, whole.in, whole.length, pivot);
    int64_t high = whole.length - low;
    if (is_common) {
        const BW_T next = BW_LIBM(nextafter)(pivot, BW_LIBM(inf)());
        high -= BW_TYPED(partition)(out + low, whole.spare, whole.spare, high, next);
    }
    const bool is_fair = (low > high ? low : high) < whole.length - whole.length / WORST_SPLIT;
    *lower = (part){out, whole.spare, out, low, is_fair};
    *upper = (part){out + whole.length - high, whole.spare, whole.spare, high, is_fair};
}

static void BW_TYPED(sort_part)(const sorting *sort, part self) {
    if (self.length == 0 || (self.length >= LONG_SORT && bw_is_interrupted())) return;
    BW_T *out = self.out;
    const bool sorts = is_wanted(sort, out - (const BW_T *)sort->row, self.length);
    const int64_t leaf = (sort->wanted == NULL ? LEAF_BYTES : SELECTION_LEAF_BYTES) / (int64_t)sizeof(BW_T);
    if (sorts && self.may_split && self.length > leaf && self.length > PIVOT_SAMPLES) {
        part lower, upper;
        BW_TYPED(split)(self, &lower, &upper);
        BW_TYPED(sort_part)(sort, upper); /* first, which frees `spare` */
        BW_TYPED(sort_part)(sort, lower);
        return;
    }
    /* The network needs `spare` for itself. */
    for (int64_t done = 0; self.in != out && done < self.length; done += LONG_SORT) {
        if (done > 0 && bw_is_interrupted()) return;
        const int64_t count = self.length - done < LONG_SORT ? self.length - done : LONG_SORT;
        __builtin_memcpy(out + done, (const BW_T *)self.in + done, (size_t)count * sizeof(BW_T));
    }
    if (sorts) BW_TYPED(sort_by_network)(out, out, self.length, self.spare);
}

/* Splits parts so that each half has its own stretch of `spare`, and half of the slack less a cache line. */
static void BW_TYPED(split_shared)(void *context, int64_t begin, int64_t end) {
    shared_sort *job = context;
    for (int64_t i = begin; i < end; i++) {
        part *lower = &job->parts[i * job->reach], *upper = lower + job->reach / 2;
        if (!lower->may_split || lower->length < BW_SHARED_SORT / 4) continue;
        BW_TYPED(split)(*lower, lower, upper);
        const int64_t slack = BW_SHARED_SORT_SLACK / 2 * job->reach >> SHARED_LEVELS;
        const int64_t taken = upper->length * (int64_t)sizeof(BW_T) + slack;
        lower->spare = (char *)upper->spare + taken / BW_ALIGNMENT * BW_ALIGNMENT;
    }
}

static void BW_TYPED(sort_shared)(void *context, int64_t begin, int64_t end) {
    const shared_sort *job = context;
    for (int64_t i = begin; i < end; i++)
        BW_TYPED(sort_part)(job->sort, job->parts[i]);
}

static void BW_TYPED(sort_on_threads)(const sorting *sort, part whole) {
    shared_sort job = {.sort = sort, .parts = {whole}};
    for (job.reach = 1 << SHARED_LEVELS; job.reach > 1 && !bw_is_interrupted(); job.reach /= 2)
        bw_parallel_for((1 << SHARED_LEVELS) / job.reach, 1, BW_TYPED(split_shared), &job);
    bw_parallel_for(1 << SHARED_LEVELS, 1, BW_TYPED(sort_shared), &job);
}

static void BW_TYPED(sort)(void *out, const void *in, int64_t length, void *scratch, const bw_ranks *wanted) {
    const int64_t shortest = (wanted == NULL ? 2 * LEAF_BYTES : LEAF_BYTES) / (int64_t)sizeof(BW_T);
    if (length <= shortest || (wanted == NULL && !PARTITIONS_BY_VECTORS)) {
        BW_TYPED(sort_by_network)(out, in, length, scratch);
        return;
    }
    prepare_partitions();
    const sorting sort = {.wanted = wanted, .row = out, .length = length};
    const part whole = {out, scratch, in, length, true};
    if (wanted == NULL && length >= BW_SHARED_SORT)
        BW_TYPED(sort_on_threads)(&sort, whole);
    else
        BW_TYPED(sort_part)(&sort, whole);
}
