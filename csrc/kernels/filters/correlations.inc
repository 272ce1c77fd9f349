/* Defines the table that BW_CORRELATIONS names, for the including file's ISA. */
#include "core/interrupts.h"
#include "kernels/filters/correlation.h"
#include "kernels/math/simd.h"

enum {
    TILE_VECTORS = 8, /* of outputs, which stay in registers */
    HELD_TAPS = 4,    /* each a vector from the next, so that they share their loads of the signal */
    DOT_WAYS = 4,
    FEW_TAPS = 16, /* are added in order and with rounded products, as NumPy adds them */
    SLICE = 512,   /* of taps, summed apart for accuracy */
};

/* Integers wrap, so they are computed as unsigned ones. */
typedef uint32_t bw_vu32 __attribute__((vector_size(BW_VECTOR_BYTES)));
typedef uint64_t bw_vu64 __attribute__((vector_size(BW_VECTOR_BYTES)));

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// NOLINTBEGIN(readability-duplicate-include)
#define MULTIPLY_ADD BW_TYPED(bw_vaccumulate)
#define BW_SUFFIX f32
#include "kernels/filters/correlation.inc"
#undef BW_SUFFIX
#define BW_SUFFIX f64
#include "kernels/filters/correlation.inc"
#undef BW_SUFFIX
#undef MULTIPLY_ADD

#define MULTIPLY_ADD(a, b, sum) ((a) * (b) + (sum))
#define BW_SUFFIX u32
#include "kernels/filters/correlation.inc"
#undef BW_SUFFIX
#define BW_SUFFIX u64
#include "kernels/filters/correlation.inc"
#undef BW_SUFFIX
// NOLINTEND(readability-duplicate-include)

const bw_correlation_kernel BW_CORRELATIONS[BW_DTYPE_COUNT] = {
    [BW_FLOAT32] = {correlate_f32, TILE_f32},
    [BW_FLOAT64] = {correlate_f64, TILE_f64},
    [BW_INT32] = {correlate_u32, TILE_u32},
    [BW_INT64] = {correlate_u64, TILE_u64},
};
