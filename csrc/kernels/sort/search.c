#include "kernels/sort/search.h"

#include <math.h>

#include "kernels/math/simd.h"

enum {
    FEWEST_VALUES = 256,
    FEWEST_KNOTS = 4,
    MOST_KNOTS = 1 << 24,
    CELLS_PER_KNOT = 2,
    BLOCK = 256, /* of values, which go through each step together so that their waits overlap */
};

/* It never falls as `value` rises, which is all that the search relies on. NaN is in the last cell. */
BW_INLINE int32_t cell_of(const bw_search *search, double value) {
    const double place = (value - search->low) * search->scale;
    const double capped = place < search->last_cell ? place : search->last_cell;
    return (int32_t)(capped > 0 ? capped : 0);
}

/* False unless the knots are finite, in order, and not all alike. It trusts only its own copy of them, since
 * another thread may write to the table. */
static bool fill_guide(bw_search *search, double *knots, int32_t *before) {
    const int64_t length = search->sorted.length, cells = CELLS_PER_KNOT * length;
    for (int64_t i = 0; i < length; i++) {
        knots[i] = bw_real_at(search->sorted, i);
        if (i > 0 && !(knots[i - 1] <= knots[i])) return false;
    }
    search->low = knots[0];
    search->scale = (double)cells / (knots[length - 1] - knots[0]);
    search->last_cell = (double)(cells - 1);
    if (!(search->scale > 0 && isfinite(search->scale))) return false;

    memset(before, 0, (size_t)cells * sizeof *before);
    for (int64_t i = 0; i < length; i++)
        before[cell_of(search, knots[i])]++;
    int32_t fullest = 1;
    for (int32_t cell = 0, passed = 0; cell < cells; cell++) {
        const int32_t members = before[cell];
        fullest = members > fullest ? members : fullest;
        before[cell] = passed;
        passed += members;
    }
    search->first_leap = INT64_C(1) << (31 - __builtin_clz((unsigned)fullest));
    for (int64_t i = 0; i < 2 * search->first_leap; i++)
        knots[length + i] = INFINITY;
    search->knots = knots;
    search->before = before;
    return true;
}

bw_status bw_search_start(bw_search *search, bw_sequence sorted, int64_t count, bw_error *err) {
    search->sorted = sorted;
    search->guide = NULL;
    if (count < FEWEST_VALUES || count < sorted.length || sorted.length < FEWEST_KNOTS ||
        sorted.length > MOST_KNOTS || !bw_dtype_is_float(sorted.dtype))
        return BW_OK;
    const size_t length = (size_t)sorted.length, padded = 3 * length;
    BW_TRY(bw_buffer_new(padded * sizeof(double) + CELLS_PER_KNOT * length * sizeof(int32_t), &search->guide,
                         err));
    double *knots = (double *)search->guide->data;
    if (!fill_guide(search, knots, (int32_t *)(knots + padded))) bw_search_end(search);
    return BW_OK;
}

void bw_search_end(bw_search *search) {
    bw_buffer_release(search->guide);
    search->guide = NULL;
}

/* Compiled once for each side. NaN passes every knot, and it and infinity may pass the padding too. */
BW_INLINE void search_block(bw_search search, const double *values, int64_t count, bool right,
                            int64_t *restrict counts) {
    int32_t passed[BLOCK];
    for (int64_t i = 0; i < count; i++)
        passed[i] = cell_of(&search, values[i]);
    const int32_t *from = search.before;
    for (int64_t i = 0; i < count; i++)
        passed[i] = from[passed[i]];
    for (int32_t leap = (int32_t)search.first_leap; leap > 1; leap /= 2) {
        for (int64_t i = 0; i < count; i++) {
            const double knot = search.knots[passed[i] + leap - 1];
            passed[i] += leap & -(int32_t)!(right ? knot > values[i] : knot >= values[i]);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const double knot = search.knots[passed[i]];
        const int64_t found = passed[i] + !(right ? knot > values[i] : knot >= values[i]);
        counts[i] = found < search.sorted.length ? found : search.sorted.length;
    }
}

void bw_search_run(const bw_search *search, bw_sequence values, bool right, int64_t *counts) {
    if (search->guide == NULL) {
        bw_search_sorted(search->sorted, values, right, counts);
        return;
    }
    const bool is_plain = values.dtype == BW_FLOAT64 && values.step == sizeof(double);
    for (int64_t done = 0; done < values.length; done += BLOCK) {
        const int64_t count = values.length - done < BLOCK ? values.length - done : BLOCK;
        double copy[BLOCK];
        for (int64_t i = 0; !is_plain && i < count; i++)
            copy[i] = bw_real_at(values, done + i);
        const double *block = is_plain ? (const double *)values.data + done : copy;
        if (right)
            search_block(*search, block, count, true, counts + done);
        else
            search_block(*search, block, count, false, counts + done);
    }
}
