/* The order of a compact matrix's bytes, and the kernels that know it.
 *
 * The matrix is cut into *strips* of 32 columns, and each strip into *tiles* of 32 rows. The last of either
 * may be smaller. Strips follow one another, and so do the tiles of a strip.
 *
 * A tile is a series of *lines*, with a 32-bit word for each column. A word holds two successive rows as
 * bfloat16, or four as int8. So a vector of words has a column in each lane, however wide it is.
 *
 * An int8 tile starts with a bfloat16 scale for each column, and an element is (code - 128) * scale. */
#ifndef BW_KERNELS_COMPACT_TILES_H
#define BW_KERNELS_COMPACT_TILES_H

#include <string.h>

#include "kernels/compact/compact.h"
#include "kernels/linalg/gemm_kernels.h"

enum {
    BW_WORD_BYTES = 4,
    BW_SCALE_BYTES = 2,
    BW_ZERO_CODE = 128,
    /* The most rows that one call of `dot_rows` takes. */
    BW_MOST_DOTTED_ROWS = 8 * BW_COMPACT_SIDE,
};

typedef struct bw_tile {
    char *bytes;
    int64_t rows, columns;
} bw_tile;

static inline int bw_rows_per_word(bw_encoding encoding) {
    return encoding == BW_ENCODING_INT8 ? 4 : 2;
}

static inline int64_t bw_scale_bytes(bw_encoding encoding, int64_t columns) {
    return encoding == BW_ENCODING_INT8 ? columns * BW_SCALE_BYTES : 0;
}

/* In a tile of full width, each word holds the scales of two columns that are half the width apart. */
static inline int64_t bw_scale_offset(int64_t columns, int64_t column) {
    const int64_t half = BW_COMPACT_SIDE / 2;
    return (columns < BW_COMPACT_SIDE ? column : column % half * 2 + column / half) * BW_SCALE_BYTES;
}

/* What so many rows take of each column. */
static inline int64_t bw_column_bytes(bw_encoding encoding, int64_t rows) {
    const int64_t words = encoding == BW_ENCODING_INT8 ? bw_gemm_parts(rows, 4) : bw_gemm_parts(rows, 2);
    return words * BW_WORD_BYTES + bw_scale_bytes(encoding, bw_gemm_parts(rows, BW_COMPACT_SIDE));
}

/* The tile whose corner this is. */
static inline bw_tile bw_tile_at(const bw_compact *matrix, int64_t row, int64_t column) {
    const int64_t columns = bw_gemm_min(BW_COMPACT_SIDE, matrix->columns - column);
    const int64_t offset = column * bw_column_bytes(matrix->encoding, matrix->rows) +
                           columns * bw_column_bytes(matrix->encoding, row);
    return (bw_tile){matrix->codes + offset, bw_gemm_min(BW_COMPACT_SIDE, matrix->rows - row), columns};
}

typedef float bw_decoded_tile[BW_COMPACT_SIDE][BW_COMPACT_SIDE];

/* 32 factors as integers, four for each line of a tile: see tiles_int8.inc. */
typedef struct bw_split_factors {
    uint32_t even_highs[BW_COMPACT_SIDE / 4], odd_highs[BW_COMPACT_SIDE / 4], lows[BW_COMPACT_SIDE / 4];
    uint32_t first_highs, first_lows; /* where the sums start, so that a code of 128 adds nothing */
    float unit;
} bw_split_factors;

/* The elements of a vector that multiply one tile. Zeros fill the last. */
typedef union bw_factors {
    float floats[BW_COMPACT_SIDE];
    bw_split_factors split;
} bw_factors;

/* Multiplies a vector and a part that starts at the corner of a tile. A result that is not finite only says
 * that this kernel could not tell. */
typedef struct bw_vector_kernel {
    void (*prepare)(bw_matrix row, int64_t length, bw_factors *out);
    void (*multiply)(const bw_compact *matrix, bw_gemm_block part, const bw_factors *x, float *out);
} bw_vector_kernel;

typedef struct bw_compact_kernels {
    void (*decode_tile)(const bw_compact *matrix, int64_t row, int64_t column, bw_decoded_tile out);
    bw_vector_kernel combine_rows; /* x @ part, for one strip */
    bw_vector_kernel dot_rows;     /* part @ x */
} bw_compact_kernels;

/* By encoding. Memory limits them, so AVX-512 has none of its own. */
extern const bw_compact_kernels bw_compact_kernels_baseline[BW_ENCODING_COUNT],
    bw_compact_kernels_avx2[BW_ENCODING_COUNT];

/* Those of the instruction set in use. */
const bw_compact_kernels *bw_compact_kernels_for(bw_encoding encoding);

#endif
