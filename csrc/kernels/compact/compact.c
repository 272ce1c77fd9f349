/* Encodes and decodes compact matrices. */
#include "kernels/compact/compact.h"

#include <float.h>
#include <math.h>

#include "core/isa.h"
#include "core/threads.h"
#include "kernels/compact/tiles.h"

enum { SIDE = BW_COMPACT_SIDE, LARGEST_INTEGER = 127, TILES_PER_TASK = 64 };

const bw_compact_kernels *bw_compact_kernels_for(bw_encoding encoding) {
    const bw_compact_kernels *table = bw_compact_kernels_baseline;
#if defined(__x86_64__)
    if (bw_isa_current() != BW_ISA_BASELINE) table = bw_compact_kernels_avx2;
#endif
    return &table[encoding];
}

bw_status bw_compact_describe(const int64_t form[], int length, bw_compact *out, bw_error *err) {
    const int rank = length - BW_FORM_HEAD;
    if (rank < 0 || rank > BW_MAX_RANK || form[0] < 0 || form[0] >= BW_ENCODING_COUNT)
        return bw_fail(err, BW_VALUE_ERROR, "expected an encoding, a flag, and then a shape");
    const int64_t *shape = form + BW_FORM_HEAD;
    int64_t bytes; /* a code takes less than a float64, even alone in its word and with its scale */
    BW_TRY(bw_shape_bytes(BW_FLOAT64, rank, shape, &bytes, err));
    const int64_t width = rank < 2 ? 1 : shape[rank - 1];
    int64_t height = 1;
    for (int axis = 0; axis < (rank < 2 ? rank : rank - 1); axis++)
        height *= shape[axis];
    const bool is_flipped = form[1] != 0;
    *out = (bw_compact){(bw_encoding)form[0], is_flipped, is_flipped ? width : height,
                        is_flipped ? height : width, NULL};
    return BW_OK;
}

int64_t bw_compact_bytes(const bw_compact *matrix) {
    return matrix->columns * bw_column_bytes(matrix->encoding, matrix->rows);
}

/* ---- Single elements ---- */

static uint16_t load_half(const char *from) {
    uint16_t half;
    memcpy(&half, from, sizeof half);
    return half;
}

static void store_half(char *to, uint16_t half) {
    memcpy(to, &half, sizeof half);
}

static float from_bfloat16(uint32_t half) {
    return (bw_scalar){.u32 = half << 16}.f32;
}

/* To the nearest, and ties to even. A NaN stays one. */
static uint16_t to_bfloat16(float value) {
    const uint32_t bits = (bw_scalar){.f32 = value}.u32;
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static char *place_of(bw_encoding encoding, bw_tile tile, int64_t row, int64_t column) {
    if (encoding == BW_ENCODING_BFLOAT16)
        return tile.bytes + (row / 2 * tile.columns + column) * BW_WORD_BYTES + row % 2 * 2;
    char *codes = tile.bytes + bw_scale_bytes(encoding, tile.columns);
    return codes + (row / 4 * tile.columns + column) * BW_WORD_BYTES + row % 4;
}

static float element_of(bw_encoding encoding, bw_tile tile, int64_t row, int64_t column) {
    const char *place = place_of(encoding, tile, row, column);
    if (encoding == BW_ENCODING_BFLOAT16) return from_bfloat16(load_half(place));
    const float scale = from_bfloat16(load_half(tile.bytes + bw_scale_offset(tile.columns, column)));
    return (float)((uint8_t)*place - BW_ZERO_CODE) * scale;
}

void bw_compact_read(const bw_compact *matrix, int64_t position, int64_t step, int64_t count, float *out) {
    const int64_t width = bw_compact_width(matrix);
    const bool goes_down = matrix->is_flipped;
    while (count > 0) {
        const int64_t row = goes_down ? position % width : position / width;
        const int64_t column = goes_down ? position / width : position % width;
        const int64_t i = row % SIDE, j = column % SIDE;
        const bw_tile tile = bw_tile_at(matrix, row - i, column - j);
        const int64_t run = step != 1 ? 1 : bw_gemm_min(count, goes_down ? tile.rows - i : tile.columns - j);
        for (int64_t n = 0; n < run; n++)
            *out++ = element_of(matrix->encoding, tile, goes_down ? i + n : i, goes_down ? j : j + n);
        position += run * step;
        count -= run;
    }
}

/* ---- Encoding ---- */

static bool encode_bfloat16(bw_tile tile, bw_decoded_tile values) {
    bool overflows = false;
    for (int64_t i = 0; i < tile.rows; i++) {
        for (int64_t j = 0; j < tile.columns; j++) {
            const uint16_t half = to_bfloat16(values[i][j]);
            overflows |= isinf(from_bfloat16(half)) && !isinf(values[i][j]);
            store_half(place_of(BW_ENCODING_BFLOAT16, tile, i, j), half);
        }
    }
    return !overflows;
}

/* A scale has eight bits, so the largest magnitude still rounds to 127 of it. Encoding what was decoded
 * therefore finds the same scale, and loses nothing more. */
static bool choose_scales(bw_tile tile, bw_decoded_tile values, float divisors[SIDE]) {
    uint32_t largest[SIDE] = {0}; /* as bits, by which a NaN is larger than any number */
    for (int64_t i = 0; i < tile.rows; i++) {
        for (int64_t j = 0; j < tile.columns; j++) {
            const uint32_t magnitude = (bw_scalar){.f32 = fabsf(values[i][j])}.u32;
            largest[j] = magnitude > largest[j] ? magnitude : largest[j];
        }
    }
    for (int64_t j = 0; j < tile.columns; j++) {
        const float step = (bw_scalar){.u32 = largest[j]}.f32 / LARGEST_INTEGER;
        const uint16_t scale = to_bfloat16(step < FLT_MIN ? FLT_MIN : step);
        divisors[j] = from_bfloat16(scale);
        if (!isfinite(step)) return false;
        store_half(tile.bytes + bw_scale_offset(tile.columns, j), largest[j] == 0 ? 0 : scale);
    }
    return true;
}

static bool encode_int8(bw_tile tile, bw_decoded_tile values) {
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    float divisors[SIDE];
    if (!choose_scales(tile, values, divisors)) return false;
    uint32_t words[SIDE * SIDE / 4] = {0};
    for (int64_t i = 0; i < tile.rows; i++) {
        for (int64_t j = 0; j < tile.columns; j++) {
            const uint32_t integer = (bw_scalar){.f32 = values[i][j] / divisors[j] + rounder}.u32;
            words[i / 4 * tile.columns + j] |= ((integer + BW_ZERO_CODE) & 0xFF) << (i % 4 * 8);
        }
    }
    memcpy(place_of(BW_ENCODING_INT8, tile, 0, 0), words,
           (size_t)(bw_gemm_parts(tile.rows, 4) * tile.columns) * sizeof *words);
    return true;
}

typedef struct encoder {
    const bw_compact *matrix;
    bw_gemm_block part;
    bw_matrix values;
    atomic_bool has_failed;
} encoder;

static void encode_tiles(void *context, int64_t begin, int64_t end) {
    encoder *self = context;
    const int64_t down = bw_gemm_parts(self->part.rows, SIDE);
    for (int64_t number = begin; number < end; number++) {
        const int64_t row = number % down * SIDE, column = number / down * SIDE;
        const bw_tile tile = bw_tile_at(self->matrix, self->part.row + row, self->part.column + column);
        bw_decoded_tile values;
        for (int64_t i = 0; i < tile.rows; i++) {
            for (int64_t j = 0; j < tile.columns; j++)
                values[i][j] = *(const float *)bw_matrix_from(self->values, row + i, column + j).data;
        }
        const bool is_int8 = self->matrix->encoding == BW_ENCODING_INT8;
        if (!(is_int8 ? encode_int8 : encode_bfloat16)(tile, values)) atomic_store(&self->has_failed, true);
    }
}

static bool covers_whole_tiles(int64_t start, int64_t length, int64_t size) {
    if (start < 0 || start % SIDE != 0 || length > size - start) return false;
    return length % SIDE == 0 || start + length == size;
}

bw_status bw_compact_encode(const bw_compact *matrix, bw_gemm_block part, bw_matrix values, bw_error *err) {
    if (matrix->is_flipped) {
        part = bw_block_transposed(part);
        values = bw_matrix_transposed(values);
    }
    if (!covers_whole_tiles(part.row, part.rows, matrix->rows) ||
        !covers_whole_tiles(part.column, part.columns, matrix->columns))
        return bw_fail(err, BW_INTERNAL_ERROR, "only whole tiles can be encoded");
    encoder self = {.matrix = matrix, .part = part, .values = values};
    const int64_t tiles = bw_gemm_parts(part.rows, SIDE) * bw_gemm_parts(part.columns, SIDE);
    bw_parallel_for(tiles, TILES_PER_TASK, encode_tiles, &self);
    if (!atomic_load(&self.has_failed)) return BW_OK;
    return bw_fail(err, BW_VALUE_ERROR, "%s",
                   matrix->encoding == BW_ENCODING_INT8
                       ? "int8 cannot hold a NaN or an infinity"
                       : "bfloat16 cannot hold a finite number above 3.39e38");
}

/* ---- Decoding ---- */

typedef struct decoder {
    const bw_compact *matrix;
    float *out;
} decoder;

static void decode_tiles(void *context, int64_t begin, int64_t end) {
    const decoder *self = context;
    const bw_compact *matrix = self->matrix;
    const bw_compact_kernels *kernels = bw_compact_kernels_for(matrix->encoding);
    const int64_t across = bw_gemm_parts(matrix->columns, SIDE);
    for (int64_t number = begin; number < end; number++) {
        const int64_t row = number / across * SIDE, column = number % across * SIDE;
        const bw_tile tile = bw_tile_at(matrix, row, column);
        bw_decoded_tile values;
        kernels->decode_tile(matrix, row, column, values);
        if (!matrix->is_flipped) {
            for (int64_t i = 0; i < tile.rows; i++)
                memcpy(self->out + (row + i) * matrix->columns + column, values[i],
                       (size_t)tile.columns * sizeof(float));
            continue;
        }
        for (int64_t j = 0; j < tile.columns; j++) {
            for (int64_t i = 0; i < tile.rows; i++)
                self->out[(column + j) * matrix->rows + row + i] = values[i][j];
        }
    }
}

void bw_compact_decode(const bw_compact *matrix, float *out) {
    const int64_t tiles = bw_gemm_parts(matrix->rows, SIDE) * bw_gemm_parts(matrix->columns, SIDE);
    bw_parallel_for(tiles, TILES_PER_TASK, decode_tiles, &(decoder){matrix, out});
}
