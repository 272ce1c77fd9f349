/* Tiles of int8. Converting each code to a float would take longer than reading it, so these products are
 * of integers. The 32 factors of a tile are rounded to 21 bits of the largest: a *high* part of 16 bits, and
 * a *low* part of five, whose products are small enough to add up in halves of words. */
#include "kernels/compact/integers.inc"

enum {
    LINES = SIDE / 4,
    TILE_SCALE_BYTES = SIDE * BW_SCALE_BYTES,
    HIGH_BITS = 16,
    LOW_BITS = 5,
    LOW_MIDDLE = 1 << (LOW_BITS - 1),
    ONE_EXPONENT = 1 << 23,
};

/* Adding it to a number of up to 22 bits leaves the nearest integer in the low bits. */
#define ROUNDER 0x1.8p23F

BW_INLINE bw_vf32 load_scales(const char *tile, int64_t vector) {
    return widen_half(load_words(tile, vector % (VECTORS / 2)), vector >= VECTORS / 2);
}

BW_INLINE bw_vf32 to_floats(words integers) {
    return __builtin_convertvector((signed_words)integers, bw_vf32);
}

static void decode_int8(const bw_compact *matrix, int64_t row, int64_t column, bw_decoded_tile out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    const char *tile = whole_tile(BW_ENCODING_INT8, matrix, row, column, spare),
               *line = tile + TILE_SCALE_BYTES;
    bw_vf32 scales[VECTORS];
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++)
        scales[v] = load_scales(tile, v);
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += 4, line += LINE_BYTES) {
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        BW_UNROLL
        for (int64_t v = 0; v < VECTORS; v++) {
            const words codes = load_words(line, v);
            BW_UNROLL
            for (int k = 0; k < 4; k++)
                bw_vstore_f32(out[i + k] + v * LANES,
                              to_floats((codes >> 8 * k & 0xFF) - BW_ZERO_CODE) * scales[v]);
        }
    }
}

/* ---- Factors as integers ---- */

/* Gives each factor as an integer, plus LOW_MIDDLE, and returns the value of a high part of one. That is NaN
 * if the integers would be poor: if the factors are extreme, or if some dwarf several others. */
BW_INLINE bw_vf32 round_factors(const bw_vf32 factors[VECTORS], words integers[VECTORS]) {
    bw_vf32 in_lane = {0}, sum = {0}; /* the sum keeps any NaN */
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        in_lane = bw_vmax_f32(in_lane, bw_vabs_f32(factors[v]));
        sum += factors[v];
    }
    bw_vf32 largest = in_lane;
    BW_UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        largest = bw_vmax_f32(largest, (bw_vf32)swap_words((words)largest, distance));
    const bw_vf32 floored = bw_vmax_f32(largest, bw_vsplat_f32(0x1p-100F));
    const words is_poor = (words)(((in_lane > 0) & (in_lane < floored * 0x1p-13F)) | (sum * 0 != 0));

    /* The power of two above the largest, with room for rounding it up. */
    const words bound = ((words)(floored * 1.0001F) & 0x7F800000U) + ONE_EXPONENT;
    const bw_vf32 inverse = (bw_vf32)((uint32_t)(2 * 127 + HIGH_BITS + LOW_BITS - 1) * ONE_EXPONENT - bound);
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++)
        integers[v] = (words)bw_vfma_f32(factors[v], inverse, bw_vsplat_f32(ROUNDER + LOW_MIDDLE)) -
                      (words)bw_vsplat_f32(ROUNDER);
    return bw_vany_f32(is_poor) ? bw_vsplat_f32(__builtin_nanf(""))
                                : (bw_vf32)(bound - (HIGH_BITS - 1) * ONE_EXPONENT);
}

/* Four factors in each word, to meet the four codes in a word. */
typedef struct factor_words {
    words even_highs, odd_highs, lows;
} factor_words;

/* Every word of a group of four gets all the factors of that group. */
BW_INLINE factor_words spread_factors(words integers) {
    static const uint8_t even[16] = {0, 1, 8, 9, 0, 1, 8, 9, 0, 1, 8, 9, 0, 1, 8, 9};
    static const uint8_t odd[16] = {4, 5, 12, 13, 4, 5, 12, 13, 4, 5, 12, 13, 4, 5, 12, 13};
    static const uint8_t firsts[16] = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    const words highs = integers >> LOW_BITS, lows = (integers & ((1 << LOW_BITS) - 1)) - LOW_MIDDLE;
    return (factor_words){shuffle_bytes(highs, even), shuffle_bytes(highs, odd), shuffle_bytes(lows, firsts)};
}

/* What products with the high parts, and with the low parts, add up to. Both may wrap on the way. */
typedef struct integer_sums {
    words highs;
    halves lows;
} integer_sums;

BW_INLINE void add_products(integer_sums *sums, words codes, factor_words factors) {
    BW_KEEP_IN_REGISTER(codes);
    sums->lows += multiply_bytes(codes, factors.lows);
    sums->highs += multiply_halves(codes & 0x00FF00FFU, factors.even_highs);
    sums->highs += multiply_halves((words)((halves)codes >> 8), factors.odd_highs);
    BW_KEEP_IN_REGISTER(sums->highs);
    BW_KEEP_IN_REGISTER(sums->lows);
}

/* In units of the high parts. */
BW_INLINE words total_of(integer_sums sums) {
    const signed_words lows = (signed_words)multiply_halves((words)sums.lows, (words){0} + 0x00010001U);
    return sums.highs + (words)(lows >> LOW_BITS);
}

/* ---- x @ part ---- */

static void split_factors(bw_matrix row, int64_t length, bw_factors *out) {
    for (int64_t k = 0; k < length; k += SIDE) {
        bw_split_factors *split = &out[k / SIDE].split;
        bw_vf32 factors[VECTORS];
        words integers[VECTORS];
        copy_factors(row, k, length, (float *)factors);
        split->unit = round_factors(factors, integers)[0];
        integer_sums of_zero = {0};
        BW_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const factor_words spread = spread_factors(integers[v]);
            add_products(&of_zero, (words){0} + BW_ZERO_CODE * 0x01010101U, spread);
            BW_UNROLL
            for (int lane = 0; lane < LANES; lane += 4) {
                const int line = (v * LANES + lane) / 4;
                split->even_highs[line] = spread.even_highs[lane];
                split->odd_highs[line] = spread.odd_highs[lane];
                split->lows[line] = spread.lows[lane];
            }
        }
        BW_UNROLL
        for (int distance = 4; distance < LANES; distance *= 2) {
            of_zero.highs += swap_words(of_zero.highs, distance);
            of_zero.lows += (halves)swap_words((words)of_zero.lows, distance);
        }
        split->first_highs = -of_zero.highs[0];
        split->first_lows = ((words)-of_zero.lows)[0];
    }
}

BW_INLINE void combine_int8_tile(const char *tile, const bw_split_factors *x, bw_vf32 totals[VECTORS]) {
    integer_sums sums[VECTORS];
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++)
        sums[v] = (integer_sums){(words){0} + x->first_highs, (halves)((words){0} + x->first_lows)};
    __builtin_prefetch((const void *)((uintptr_t)tile + PREFETCH_DISTANCE));
    BW_NO_UNROLL
    for (int64_t i = 0; i < LINES; i++) {
        const char *line = tile + TILE_SCALE_BYTES + i * LINE_BYTES;
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        const factor_words factors = {(words){0} + x->even_highs[i], (words){0} + x->odd_highs[i],
                                      (words){0} + x->lows[i]};
        BW_UNROLL
        for (int v = 0; v < VECTORS; v++)
            add_products(&sums[v], load_words(line, v), factors);
    }
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++)
        totals[v] = bw_vfma_f32(to_floats(total_of(sums[v])) * x->unit, load_scales(tile, v), totals[v]);
}

static void combine_int8(const bw_compact *matrix, bw_gemm_block part, const bw_factors *x, float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    bw_vf32 totals[VECTORS] = {0};
    for (int64_t i = 0; i < part.rows; i += SIDE) {
        const char *tile = whole_tile(BW_ENCODING_INT8, matrix, part.row + i, part.column, spare);
        combine_int8_tile(tile, &x[i / SIDE].split, totals);
    }
    memcpy(out, totals, (size_t)part.columns * sizeof *out);
}

/* ---- part @ x ---- */

/* The factors of one tile, which include its scales. */
typedef struct scaled_factors {
    factor_words spread[VECTORS];
    words first_highs;
    bw_vf32 unit;
} scaled_factors;

BW_INLINE void scale_factors(const char *tile, const float *x, scaled_factors *out) {
    bw_vf32 factors[VECTORS];
    words integers[VECTORS], sum = {0};
    BW_UNROLL
    for (int64_t v = 0; v < VECTORS; v++)
        factors[v] = bw_vload_f32(x + v * LANES) * load_scales(tile, v);
    out->unit = round_factors(factors, integers);
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        out->spread[v] = spread_factors(integers[v]);
        sum += integers[v] - LOW_MIDDLE;
    }
    sum += swap_words(sum, 1);
    out->first_highs = -(sum + swap_words(sum, 2)) * (BW_ZERO_CODE >> LOW_BITS);
}

/* A line's sums have a lane for each of its four rows, once for each group of four lanes. */
BW_INLINE void dot_int8_tile(const char *tile, uintptr_t next, const scaled_factors *x,
                             bw_vf32 totals[LINES]) {
    static const uint8_t transposed[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __builtin_prefetch((const void *)next);
    BW_NO_UNROLL
    for (int64_t i = 0; i < LINES; i++) {
        const int64_t offset = TILE_SCALE_BYTES + i * LINE_BYTES;
        prefetch_line(next + (uintptr_t)offset);
        integer_sums sums = {x->first_highs, {0}};
        BW_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            add_products(&sums, shuffle_bytes(load_words(tile + offset, v), transposed), x->spread[v]);
            /* A half has room for eight products with codes that keep their 128. */
            if (v % 4 == 3) sums = (integer_sums){total_of(sums), {0}};
        }
        totals[i] = bw_vfma_f32(to_floats(sums.highs), x->unit, totals[i]);
    }
}

static void dot_int8(const bw_compact *matrix, bw_gemm_block part, const bw_factors *x, float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    bw_vf32 totals[BW_MOST_DOTTED_ROWS / 4];
    memset(totals, 0, (size_t)(bw_gemm_parts(part.rows, SIDE) * LINES) * sizeof *totals);
    for (int64_t j = 0; j < part.columns; j += SIDE) {
        for (int64_t i = 0; i < part.rows; i += SIDE) {
            const char *tile = whole_tile(BW_ENCODING_INT8, matrix, part.row + i, part.column + j, spare);
            scaled_factors factors;
            scale_factors(tile, x[j / SIDE].floats, &factors);
            const uintptr_t next = (uintptr_t)tile + bytes_onward(BW_ENCODING_INT8, matrix, part, i);
            dot_int8_tile(tile, next, &factors, totals + i / 4);
        }
    }
    for (int64_t i = 0; i < part.rows; i++) {
        out[i] = 0;
        for (int64_t lane = i % 4; lane < LANES; lane += 4)
            out[i] += totals[i / 4][lane];
    }
}
