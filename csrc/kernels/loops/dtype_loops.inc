/* The bw_dtype_loops of one dtype. */

BW_INLINE void BW_TYPED(pack_rows)(BW_T *restrict to, const bw_tile *tile, int64_t length, int64_t step) {
    const char *from = tile->data;
    const int64_t rows = tile->rows, row_step = tile->row_step;
    for (int64_t row = 0; row < rows; row++, to += length) {
        for (int64_t i = 0; i < length; i++)
            to[i] = *(const BW_T *)(from + row * row_step + i * step);
    }
}

/* Copies what is done after itself, until there are `count` elements. */
static void BW_TYPED(repeat)(BW_T *elements, int64_t done, int64_t count) {
    for (; done < count; done *= 2)
        __builtin_memcpy(elements + done, elements,
                         (size_t)(done < count - done ? done : count - done) * sizeof(BW_T));
}

/* Each case gives the compiler a constant: rows of a few elements would otherwise be mostly overhead. */
static void BW_TYPED(pack)(void *out, const bw_tile *tile, int64_t step) {
    const int64_t length = tile->length, size = sizeof(BW_T);
    const bool is_crossed = tile->row_step == size && size == _Alignof(BW_T);
    if (is_crossed && size == sizeof(float) && pack_crossed_f32(out, tile, step)) return;
    if (is_crossed && size == sizeof(double) && pack_crossed_f64(out, tile, step)) return;
    if (tile->rows > 4 && tile->row_step == 0) {
        BW_TYPED(pack)(out, &(bw_tile){tile->data, length, 1, 0}, step);
        BW_TYPED(repeat)(out, length, length * tile->rows);
    } else if (length == 2) {
        BW_TYPED(pack_rows)(out, tile, 2, step);
    } else if (length == 3) {
        BW_TYPED(pack_rows)(out, tile, 3, step);
    } else if (length == 4) {
        BW_TYPED(pack_rows)(out, tile, 4, step);
    } else if (step == 0) {
        BW_TYPED(pack_rows)(out, tile, length, 0);
    } else if (step == size) {
        BW_TYPED(pack_rows)(out, tile, length, size);
    } else if (step == -size) {
        BW_TYPED(pack_rows)(out, tile, length, -size);
    } else if (step == 2 * size) {
        BW_TYPED(pack_rows)(out, tile, length, 2 * size);
    } else if (step == 3 * size) {
        BW_TYPED(pack_rows)(out, tile, length, 3 * size);
    } else {
        BW_TYPED(pack_rows)(out, tile, length, step);
    }
}

#define CAST_LOOP(to, dtype, loop)                                                                           \
    SCALAR_LOOP(BW_TYPED(loop##_##to), BW_TYPED(bw_##loop##_##to), 1, BW_T, bw_element_##to)
#define CAST_ENTRY(to, dtype, loop) [dtype] = BW_TYPED(loop##_##to),
TESTING_LOOP(BW_TYPED(cast_to_b8), BW_TYPED(bw_cast_to_b8), 1, BW_T, bw_element_b8, 0)
BW_EACH_NUMBERS(CAST_LOOP, cast_to)
CAST_LOOP(f16, BW_FLOAT16, cast_to)
BW_EACH_COMPLEX(CAST_LOOP, cast_to)

// NOLINTBEGIN(readability-duplicate-include)
#define COMBINER add
#if BW_KIND == BW_KIND_FLOAT || BW_KIND == BW_KIND_COMPLEX
#define COMBINE_ROW(total, row, count) ((total) + BW_TYPED(bw_row_sum)(row, count))
#elif BW_KIND == BW_KIND_HALF
#define COMBINE_ROW(total, row, count) bw_row_total_f16(total, row, count, true)
#endif
#include "kernels/loops/combiner_loops.inc"

#define COMBINER multiply
#if BW_KIND == BW_KIND_HALF
#define COMBINE_ROW(total, row, count) bw_row_total_f16(total, row, count, false)
#endif
#include "kernels/loops/combiner_loops.inc"

#define COMBINER maximum
#define BEATS bw_greater
#if BW_KIND == BW_KIND_FLOAT
#define COMBINE_ROW(total, row, count) COMBINE(total, BW_TYPED(bw_row_extreme)(row, count, true))
#endif
#include "kernels/loops/combiner_loops.inc"

#define COMBINER minimum
#define BEATS bw_less
#if BW_KIND == BW_KIND_FLOAT
#define COMBINE_ROW(total, row, count) COMBINE(total, BW_TYPED(bw_row_extreme)(row, count, false))
#endif
#include "kernels/loops/combiner_loops.inc"
// NOLINTEND(readability-duplicate-include)

#if BW_KIND == BW_KIND_FLOAT
#include "kernels/loops/layer_loops.inc"
#endif

#define COMBINER_ENTRIES(name) BW_TYPED(along_##name), BW_TYPED(across_##name), BW_TYPED(scan_##name)
static const bw_dtype_loops BW_TYPED(loops) = {
    .pack = BW_TYPED(pack),
    .cast_to = {BW_EACH_DTYPE(CAST_ENTRY, cast_to)},
    .combine[BW_SUM] = {COMBINER_ENTRIES(add), NULL},
    .combine[BW_PRODUCT] = {COMBINER_ENTRIES(multiply), NULL},
    .combine[BW_MAXIMUM] = {COMBINER_ENTRIES(maximum), BW_TYPED(locate_maximum)},
    .combine[BW_MINIMUM] = {COMBINER_ENTRIES(minimum), BW_TYPED(locate_minimum)},
#if BW_KIND == BW_KIND_FLOAT
    .row[BW_SOFTMAX] = BW_TYPED(softmax),
    .row[BW_LOG_SOFTMAX] = BW_TYPED(log_softmax),
    .row[BW_LAYER_NORM] = BW_TYPED(layer_norm),
#endif
};
