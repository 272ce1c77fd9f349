/* The kernels that read compact tiles, compiled once for each ISA into the table BW_COMPACT_KERNELS.
 * `encoding` is a constant wherever a function that takes it is inlined. */
#include "kernels/compact/tiles.h"
#include "kernels/math/simd.h"

enum {
    SIDE = BW_COMPACT_SIDE,
    LANES = BW_LANES_f32,
    VECTORS = SIDE / LANES, /* in a line */
    LINE_BYTES = SIDE * BW_WORD_BYTES,
    SPARE_BYTES = SIDE * SIDE * 2,
    CACHE_LINE = 64,
    /* Rows take turns at this many sets of sums, to hide the latency of a multiply-add. */
    WAYS = VECTORS < BW_VECTOR_SUMS ? 2 : 1,
    PREFETCH_DISTANCE = 2048,
};

/* A code at the top of the fraction of 256.0 makes 256 + code, which exceeds its integer by this. */
#define EXCESS 384.0F
#define BITS_OF_256 0x43800000U
#define CODE_BITS 0x007F8000U

BW_INLINE bw_vbits_f32 load_words(const char *from) {
    bw_vbits_f32 words;
    memcpy(&words, from, sizeof words);
    return words;
}

/* One vector of one row of a line. Of int8 it is too large by EXCESS, and not yet scaled. */
BW_INLINE bw_vf32 load_row(bw_encoding encoding, const char *line, int row, int64_t vector) {
    const char *words = line + vector * BW_VECTOR_BYTES;
    if (encoding == BW_ENCODING_INT8)
        return (bw_vf32)((load_words(words + row - 2) & CODE_BITS) | BITS_OF_256);
    return (bw_vf32)(row == 0 ? load_words(words) << 16 : load_words(words) & 0xFFFF0000U);
}

BW_INLINE bw_vf32 load_scales(const char *tile, int64_t vector) {
    const bw_vbits_f32 words = load_words(tile + vector % (VECTORS / 2) * BW_VECTOR_BYTES);
    return (bw_vf32)(vector < VECTORS / 2 ? words << 16 : words & BW_SCALE_MASK << 16);
}

static __attribute__((noinline)) void widen_tile(bw_encoding encoding, bw_tile tile, char *spare) {
    const int64_t scale_bytes = bw_scale_bytes(encoding, tile.columns);
    const int64_t line_bytes = tile.columns * BW_WORD_BYTES;
    memset(spare, 0, SPARE_BYTES);
    for (int64_t j = 0; j < scale_bytes / BW_SCALE_BYTES; j++) {
        const char *scale = tile.bytes + bw_scale_offset(tile.columns, j);
        spare[bw_scale_offset(SIDE, j)] = scale[0];
        spare[bw_scale_offset(SIDE, j) + 1] = (char)(scale[1] & 0x7F);
    }
    const char *from = tile.bytes + scale_bytes;
    char *to = spare + bw_scale_bytes(encoding, SIDE);
    for (int64_t row = 0; row < tile.rows; row += bw_rows_per_word(encoding)) {
        memcpy(to, from, (size_t)line_bytes);
        if (encoding == BW_ENCODING_INT8) to[-1] = (char)(to[-1] | (from[-1] & 0x80)); /* the early bit */
        from += line_bytes;
        to += LINE_BYTES;
    }
}

/* The bytes of a tile of full size. One at an edge is copied to `spare`, with finite values around it. */
BW_INLINE const char *whole_tile(bw_encoding encoding, const bw_compact *matrix, int64_t row, int64_t column,
                                 char *spare) {
    const bw_compact known = {encoding, matrix->rows, matrix->columns, matrix->codes};
    const bw_tile tile = bw_tile_at(&known, row, column);
    if (tile.rows == SIDE && tile.columns == SIDE) return tile.bytes;
    widen_tile(encoding, tile, spare);
    return spare;
}

BW_INLINE void prefetch_line(uintptr_t address) {
    BW_UNROLL
    for (int offset = 0; offset < LINE_BYTES; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(address + (uintptr_t)offset));
}

/* Taking the excess off again leaves a rounding error of each factor, even where its weight is zero. That
 * would swamp the sum if most other factors were tiny beside it. */
static bool has_giants(const float *x, int64_t length) {
    const int32_t ratio = 16 << 23; /* 2^16, as a difference of bits */
    int32_t largest = 0, balance = 0;
    for (int64_t k = 0; k < length; k++) {
        const int32_t magnitude = (bw_scalar){.f32 = x[k]}.i32 & INT32_MAX;
        largest = magnitude > largest ? magnitude : largest;
    }
    for (int64_t k = 0; k < bw_gemm_min(length, INT32_MAX); k++) {
        const int32_t magnitude = (bw_scalar){.f32 = x[k]}.i32 & INT32_MAX;
        balance += (magnitude != 0) * (magnitude < largest - ratio ? 1 : -1);
    }
    return balance > 0;
}

static bw_padded_row pad_for_bfloat16(bw_matrix row, int64_t length, float *room) {
    float *end = room + bw_gemm_parts(length, SIDE) * SIDE;
    memset(end - SIDE, 0, SIDE * sizeof *room);
    if (row.column_step == sizeof *room) {
        memcpy(room, row.data, (size_t)length * sizeof *room);
    } else {
        for (int64_t k = 0; k < length; k++)
            room[k] = *(const float *)bw_matrix_from(row, 0, k).data;
    }
    return (bw_padded_row){.elements = room};
}

static bw_padded_row pad_for_int8(bw_matrix row, int64_t length, float *room) {
    pad_for_bfloat16(row, length, room);
    const int64_t tiles = bw_gemm_parts(length, SIDE);
    float *sums = room + tiles * SIDE;
    for (int64_t tile = 0; tile < tiles; tile++) {
        bw_vf32 sum = {0};
        BW_UNROLL
        for (int64_t v = 0; v < VECTORS; v++)
            sum += bw_vload_f32(room + tile * SIDE + v * LANES);
        sums[tile] = bw_vsum_f32(sum);
    }
    return (bw_padded_row){room, sums, has_giants(room, length)};
}

BW_INLINE void decode_tile(bw_encoding encoding, const bw_compact *matrix, int64_t row, int64_t column,
                           bw_decoded_tile out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    const char *tile = whole_tile(encoding, matrix, row, column, spare);
    const char *line = tile + bw_scale_bytes(encoding, SIDE);
    bw_vf32 scales[VECTORS] = {0};
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        if (encoding == BW_ENCODING_INT8) scales[v] = load_scales(tile, v);
    }
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += bw_rows_per_word(encoding), line += LINE_BYTES) {
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        BW_UNROLL
        for (int k = 0; k < bw_rows_per_word(encoding); k++) {
            BW_UNROLL
            for (int64_t v = 0; v < VECTORS; v++) {
                const bw_vf32 loaded = load_row(encoding, line, k, v);
                bw_vstore_f32(out[i + k] + v * LANES,
                              encoding == BW_ENCODING_INT8 ? (loaded - EXCESS) * scales[v] : loaded);
            }
        }
    }
}

/* Adds 32 elements of a row, times a tile, to `totals`. */
BW_INLINE void combine_tile(bw_encoding encoding, const char *tile, const float *x, float x_sum,
                            bw_vf32 totals[VECTORS]) {
    const char *line = tile + bw_scale_bytes(encoding, SIDE);
    /* Each set of sums starts below zero by its share of the excess. */
    const bw_vf32 start = bw_vsplat_f32(encoding == BW_ENCODING_INT8 ? x_sum * (-EXCESS / WAYS) : 0);
    bw_vf32 sums[WAYS][VECTORS];
    BW_UNROLL
    for (int n = 0; n < WAYS * VECTORS; n++)
        sums[n / VECTORS][n % VECTORS] = start;
    if (encoding == BW_ENCODING_INT8) __builtin_prefetch((const void *)((uintptr_t)tile + PREFETCH_DISTANCE));
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += bw_rows_per_word(encoding), line += LINE_BYTES) {
        prefetch_line((uintptr_t)line + PREFETCH_DISTANCE);
        BW_UNROLL
        for (int k = 0; k < bw_rows_per_word(encoding); k++) {
            const bw_vf32 factor = bw_vsplat_f32(x[i + k]);
            BW_UNROLL
            for (int v = 0; v < VECTORS; v++)
                sums[k % WAYS][v] =
                    bw_vaccumulate_f32(factor, load_row(encoding, line, k, v), sums[k % WAYS][v]);
        }
    }
    BW_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        const bw_vf32 sum = WAYS == 1 ? sums[0][v] : sums[0][v] + sums[WAYS - 1][v];
        totals[v] = encoding == BW_ENCODING_INT8 ? bw_vfma_f32(sum, load_scales(tile, v), totals[v])
                                                 : totals[v] + sum;
    }
}

BW_INLINE void combine_rows(bw_encoding encoding, const bw_compact *matrix, bw_gemm_block part,
                            bw_padded_row x, float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    for (int64_t j = 0; j < part.columns; j += SIDE) {
        bw_vf32 totals[VECTORS] = {0};
        for (int64_t i = 0; i < part.rows; i += SIDE) {
            const char *tile = whole_tile(encoding, matrix, part.row + i, part.column + j, spare);
            combine_tile(encoding, tile, x.elements + i,
                         encoding == BW_ENCODING_INT8 ? x.tile_sums[i / SIDE] : 0, totals);
        }
        memcpy(out + j, totals, (size_t)bw_gemm_min(SIDE, part.columns - j) * sizeof *out);
    }
}

/* Adds to the lanes of each row's sum. It prefetches the tile at `next`. */
BW_INLINE void dot_tile(bw_encoding encoding, const char *tile, uintptr_t next, const float *x,
                        bw_vf32 sums[SIDE]) {
    const char *line = tile + bw_scale_bytes(encoding, SIDE);
    bw_vf32 factors[VECTORS], excess = {0};
    BW_UNROLL
    for (int64_t v = 0; v < VECTORS; v++) {
        factors[v] = bw_vload_f32(x + v * LANES);
        if (encoding == BW_ENCODING_INT8) factors[v] *= load_scales(tile, v);
        excess += factors[v];
    }
    excess *= EXCESS;
    BW_NO_UNROLL
    for (int i = 0; i < SIDE; i += bw_rows_per_word(encoding), line += LINE_BYTES, next += LINE_BYTES) {
        prefetch_line(next);
        BW_UNROLL
        for (int k = 0; k < bw_rows_per_word(encoding); k++) {
            bw_vf32 sum = encoding == BW_ENCODING_INT8 ? sums[i + k] - excess : sums[i + k];
            BW_UNROLL
            for (int v = 0; v < VECTORS; v++)
                sum = bw_vaccumulate_f32(factors[v], load_row(encoding, line, k, v), sum);
            sums[i + k] = sum;
        }
    }
    if (encoding == BW_ENCODING_INT8) __builtin_prefetch((const void *)next);
}

BW_INLINE void dot_rows(bw_encoding encoding, const bw_compact *matrix, bw_gemm_block part, bw_padded_row x,
                        float *out) {
    _Alignas(CACHE_LINE) char spare[SPARE_BYTES];
    bw_vf32 sums[BW_MOST_DOTTED_ROWS];
    memset(sums, 0, (size_t)(bw_gemm_parts(part.rows, SIDE) * SIDE) * sizeof *sums);
    const int64_t tile_bytes = SIDE * bw_column_bytes(encoding, SIDE);
    const int64_t strip_bytes = SIDE * bw_column_bytes(encoding, matrix->rows);
    for (int64_t j = 0; j < part.columns; j += SIDE) {
        for (int64_t i = 0; i < part.rows; i += SIDE) {
            const char *tile = whole_tile(encoding, matrix, part.row + i, part.column + j, spare);
            const int64_t onward = i + SIDE < part.rows ? tile_bytes : strip_bytes - i / SIDE * tile_bytes;
            dot_tile(encoding, tile, (uintptr_t)tile + (uintptr_t)onward, x.elements + j, sums + i);
        }
    }
    for (int64_t i = 0; i < part.rows; i++)
        out[i] = bw_vsum_f32(sums[i]);
}

#define DEFINE_KERNELS(name, encoding)                                                                       \
    static void decode_##name(const bw_compact *matrix, int64_t row, int64_t column, bw_decoded_tile out) {  \
        decode_tile(encoding, matrix, row, column, out);                                                     \
    }                                                                                                        \
    static void combine_##name(const bw_compact *matrix, bw_gemm_block part, bw_padded_row x, float *out) {  \
        combine_rows(encoding, matrix, part, x, out);                                                        \
    }                                                                                                        \
    static void dot_##name(const bw_compact *matrix, bw_gemm_block part, bw_padded_row x, float *out) {      \
        dot_rows(encoding, matrix, part, x, out);                                                            \
    }

DEFINE_KERNELS(bfloat16, BW_ENCODING_BFLOAT16)
DEFINE_KERNELS(int8, BW_ENCODING_INT8)

const bw_compact_kernels BW_COMPACT_KERNELS[BW_ENCODING_COUNT] = {
    [BW_ENCODING_BFLOAT16] = {pad_for_bfloat16, decode_bfloat16, combine_bfloat16, dot_bfloat16},
    [BW_ENCODING_INT8] = {pad_for_int8, decode_int8, combine_int8, dot_int8},
};
