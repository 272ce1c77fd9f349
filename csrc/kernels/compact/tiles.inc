/* The kernels that read compact tiles, compiled once for each ISA into the table BW_COMPACT_KERNELS. */
#include "kernels/compact/tiles.h"
#include "kernels/math/simd.h"

enum {
    SIDE = BW_COMPACT_SIDE,
    LANES = BW_LANES_f32,
    VECTORS = SIDE / LANES, /* in a line */
    LINE_BYTES = SIDE * BW_WORD_BYTES,
    SPARE_BYTES = SIDE * SIDE * 2,
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 2048,
};

typedef bw_vbits_f32 words;

BW_INLINE words load_words(const char *line, int64_t vector) {
    words loaded;
    memcpy(&loaded, line + vector * BW_VECTOR_BYTES, sizeof loaded);
    return loaded;
}

/* The bfloat16 in the lower or the upper half of each word. */
BW_INLINE bw_vf32 widen_half(words pairs, bool is_upper) {
    return (bw_vf32)(is_upper ? pairs & 0xFFFF0000U : pairs << 16);
}

BW_INLINE void prefetch_line(uintptr_t address) {
    BW_UNROLL
    for (int offset = 0; offset < LINE_BYTES; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(address + (uintptr_t)offset));
}

static __attribute__((noinline)) void widen_tile(bw_encoding encoding, bw_tile tile, char *spare) {
    const int64_t scale_bytes = bw_scale_bytes(encoding, tile.columns);
    const int64_t line_bytes = tile.columns * BW_WORD_BYTES;
    memset(spare, 0, SPARE_BYTES);
    for (int64_t j = 0; j < scale_bytes / BW_SCALE_BYTES; j++)
        memcpy(spare + bw_scale_offset(SIDE, j), tile.bytes + bw_scale_offset(tile.columns, j),
               BW_SCALE_BYTES);
    for (int64_t line = 0; line * bw_rows_per_word(encoding) < tile.rows; line++)
        memcpy(spare + bw_scale_bytes(encoding, SIDE) + line * LINE_BYTES,
               tile.bytes + scale_bytes + line * line_bytes, (size_t)line_bytes);
}

/* The bytes of a tile of full size. One at an edge is copied to `spare`, with finite values around it. */
BW_INLINE const char *whole_tile(bw_encoding encoding, const bw_compact *matrix, int64_t row, int64_t column,
                                 char *spare) {
    const bw_compact known = {encoding, false, matrix->rows, matrix->columns, matrix->codes};
    const bw_tile tile = bw_tile_at(&known, row, column);
    if (tile.rows == SIDE && tile.columns == SIDE) return tile.bytes;
    widen_tile(encoding, tile, spare);
    return spare;
}

/* How far it is from one tile of a part to the next, strip after strip. */
BW_INLINE uintptr_t bytes_onward(bw_encoding encoding, const bw_compact *matrix, bw_gemm_block part,
                                 int64_t row) {
    if (row + SIDE < part.rows) return (uintptr_t)(SIDE * bw_column_bytes(encoding, SIDE));
    return (uintptr_t)(SIDE * (bw_column_bytes(encoding, matrix->rows) - bw_column_bytes(encoding, row)));
}

/* Copies up to 32 elements of a row, from element `first` on, and fills the rest with zeros. */
BW_INLINE void copy_factors(bw_matrix row, int64_t first, int64_t length, float out[SIDE]) {
    if (row.column_step == sizeof *out && length - first >= SIDE) {
        memcpy(out, bw_matrix_from(row, 0, first).data, SIDE * sizeof *out);
        return;
    }
    for (int64_t k = 0; k < SIDE; k++)
        out[k] = first + k < length ? *(const float *)bw_matrix_from(row, 0, first + k).data : 0;
}

static void pad_factors(bw_matrix row, int64_t length, bw_factors *out) {
    for (int64_t k = 0; k < length; k += SIDE)
        copy_factors(row, k, length, out[k / SIDE].floats);
}

#include "kernels/compact/tiles_bfloat16.inc"
#include "kernels/compact/tiles_int8.inc"

const bw_compact_kernels BW_COMPACT_KERNELS[BW_ENCODING_COUNT] = {
    [BW_ENCODING_BFLOAT16] = {decode_bfloat16, {pad_factors, combine_bfloat16}, {pad_factors, dot_bfloat16}},
    [BW_ENCODING_INT8] = {decode_int8, {split_factors, combine_int8}, {pad_factors, dot_int8}},
};
