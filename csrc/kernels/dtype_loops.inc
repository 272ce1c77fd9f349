/* The bw_dtype_loops of one dtype. */

static void BW_TYPED(pack)(void *out, const bw_tile *tile, int64_t step) {
    const int64_t length = tile->length;
    BW_T *restrict to = out;
    for (int64_t row = 0; row < tile->rows; row++, to += length) {
        const char *from = tile->data + row * tile->row_step;
        if (step == 0) {
            const BW_T value = *(const BW_T *)from;
            for (int64_t i = 0; i < length; i++)
                to[i] = value;
        } else {
            for (int64_t i = 0; i < length; i++)
                to[i] = *(const BW_T *)(from + i * step);
        }
    }
}

#define CAST_LOOP(to, dtype, loop)                                                                           \
    SCALAR_LOOP(BW_TYPED(loop##_##to), BW_TYPED(bw_##loop##_##to), 1, BW_T, bw_element_##to)
#define CAST_ENTRY(to, dtype, loop) [dtype] = BW_TYPED(loop##_##to),
BW_EACH_ALL(CAST_LOOP, cast_to)

// NOLINTBEGIN(readability-duplicate-include)
#define COMBINER add
#if BW_KIND == BW_KIND_FLOAT
#define COMBINE_ROW(total, row, count) ((total) + BW_TYPED(bw_row_sum)(row, count))
#endif
#include "kernels/combiner_loops.inc"

#define COMBINER multiply
#include "kernels/combiner_loops.inc"

#define COMBINER maximum
#define BEATS bw_greater
#if BW_KIND == BW_KIND_FLOAT
#define COMBINE_ROW(total, row, count) COMBINE(total, BW_TYPED(bw_row_extreme)(row, count, true))
#endif
#include "kernels/combiner_loops.inc"

#define COMBINER minimum
#define BEATS bw_less
#if BW_KIND == BW_KIND_FLOAT
#define COMBINE_ROW(total, row, count) COMBINE(total, BW_TYPED(bw_row_extreme)(row, count, false))
#endif
#include "kernels/combiner_loops.inc"
// NOLINTEND(readability-duplicate-include)

#if BW_KIND == BW_KIND_FLOAT
#include "kernels/layer_loops.inc"
#endif

#define COMBINER_ENTRIES(name) BW_TYPED(along_##name), BW_TYPED(across_##name), BW_TYPED(scan_##name)
static const bw_dtype_loops BW_TYPED(loops) = {
    .pack = BW_TYPED(pack),
    .cast_to = {BW_EACH_ALL(CAST_ENTRY, cast_to)},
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
