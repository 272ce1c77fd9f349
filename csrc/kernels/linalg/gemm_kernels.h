/* The single-threaded parts of a product, among which gemm.c chooses. */
#ifndef BW_KERNELS_LINALG_GEMM_KERNELS_H
#define BW_KERNELS_LINALG_GEMM_KERNELS_H

#include "kernels/linalg/gemm.h"

enum {
    /* A tile is the part of the result that is held in registers. Its width is that of a panel. */
    BW_TILE_ROWS = 6,
    BW_TILE_VECTORS = 2,
    /* A panel is a strip of the right operand, at most this deep, so that it stays in L1. A packed
     * operand holds its whole strips from left to right, the last padded with zeros. */
    BW_PANEL_DEPTH = 256,
    /* This many rows of one slice of the left operand stay in L2. */
    BW_BLOCK_ROWS = 192,
    /* An operand of more bytes than this is assumed not to be in L2. */
    BW_CACHED_BYTES = 256 * 1024,
    /* Enough independent sums to hide the latency of a multiply-add. */
    BW_VECTOR_SUMS = 8,
    /* Dot products are summed in slices, for accuracy and so that a strided one fits on the stack. */
    BW_DOT_SLICE = 2048,
    /* The most sums of a strip of a row that fit in registers. */
    BW_STRIP_VECTORS = 12,
    /* A lone dot product keeps this many sums. Those of a row with several columns keep fewer each. */
    BW_DOT_WAYS = 4,
    BW_DOTS_TOGETHER = 4,
    BW_COLUMN_WAYS = BW_VECTOR_SUMS / BW_DOTS_TOGETHER,
};

/* Two bands of a matrix whose rows are contiguous. Each row of one is dotted with `vector`. Each row of the
 * other is added to `sums`, times its weight. Either may have no rows. */
typedef struct bw_gemm_bands {
    int64_t length, row_step;
    const char *dotted, *vector;
    int64_t dotted_rows;
    char *dots;
    const char *combined, *weights;
    int64_t combined_rows, weight_step;
    char *sums;
} bw_gemm_bands;

/* The rows of a window: each is `count` runs of `length` evenly spaced elements, `step` bytes apart. */
typedef struct bw_gemm_runs {
    int64_t count, length, step;
} bw_gemm_runs;

/* Computes one block of the result. */
typedef void (*bw_gemm_kernel)(const bw_gemm *gemm, bw_gemm_block block);

typedef struct bw_gemm_kernels {
    int64_t lanes, panel_columns;
    /* Any layout, with nothing to set up. */
    bw_gemm_kernel scalars;
    void (*scalar_series)(const bw_gemm *first, bw_gemm_series series);
    /* Any layout. The block starts at the edge of a panel, and has at most BW_BLOCK_ROWS rows. */
    bw_gemm_kernel tiles;
    /* One row times a right operand whose rows are contiguous. */
    bw_gemm_kernel combine_rows;
    /* One row times a right operand whose columns are contiguous. */
    bw_gemm_kernel dot_columns;
    /* The terms from `begin` to `end` of one row times one column, with any strides. */
    double (*dot)(const bw_gemm *gemm, int64_t begin, int64_t end);
    void (*dot_and_combine)(const bw_gemm_bands *bands);
    /* A small product, of a window and a right operand whose rows are contiguous. */
    void (*multiply_window)(const bw_gemm *gemm, bw_gemm_runs runs);
    /* Copy between the first `columns` columns of `matrix` and a panel. */
    void (*pack_panel)(char *panel, bw_matrix matrix, int64_t depth, int64_t columns);
    void (*unpack_panel)(const char *panel, bw_matrix matrix, int64_t depth, int64_t columns);

    /* Like `tiles`, in two steps, of which the first reads only the block's rows of the left operand. */
    void (*interleave)(const bw_gemm *gemm, bw_gemm_block block, char *interleaved);
    void (*interleaved_tiles)(const bw_gemm *gemm, bw_gemm_block block, const char *interleaved);

    /* For kernels/linalg/invariant.c. Each product has one row. */
    void (*pack_strip)(const bw_gemm *gemm, bw_gemm_block strip, char *strips);
    void (*multiply_strip)(const bw_gemm *gemm, bw_gemm_block strip, const char *strips);
    bool (*is_symmetric)(const bw_gemm *gemm, int64_t begin, int64_t end); /* in these rows, bit for bit */
    void (*pack_bands)(const bw_gemm *gemm, int64_t begin, int64_t end, char *triangle);
    /* Copies a row to aligned memory, and fills its last vector with zeros. */
    void (*pad_row)(char *padded, bw_matrix row, int64_t length);
    /* Sets the sums from vector `begin` on to what those bands add to the product. */
    void (*multiply_bands)(const char *triangle, int64_t vectors, int64_t begin, int64_t end,
                           const char *padded_row, char *padded_sums);
    void (*add_vectors)(char *sums, const char *terms, int64_t begin, int64_t end);
} bw_gemm_kernels;

/* For float32, then float64. */
extern const bw_gemm_kernels bw_gemm_kernels_baseline[2], bw_gemm_kernels_avx2[2], bw_gemm_kernels_avx512[2];

/* Those of the instruction set in use. */
const bw_gemm_kernels *bw_gemm_kernels_for(bw_dtype dtype);

/* Bool and the integers, in any layout. */
void bw_gemm_integers(const bw_gemm *gemm, bw_gemm_block block);

/* A quicker way to the bits of `tiles`, for some products. */
bool bw_gemm_interleaved_suits(const bw_gemm *gemm);
void bw_gemm_run_interleaved(const bw_gemm *gemm, int threads);

/* Makes a right operand's packed form a strip at a time. `width` is a multiple of a panel's. */
typedef struct bw_panel_source {
    void (*make)(const void *context, int64_t column, int64_t columns, char *panels);
    const void *context;
    int64_t width;
} bw_panel_source;

/* Likewise, for a right operand that is not in memory. False if memory is short. */
bool bw_gemm_run_on_source(const bw_gemm *gemm, const bw_panel_source *source);

/* Likewise, for a matrix times its own transpose. */
bool bw_gemm_symmetric_suits(const bw_gemm *gemm);
void bw_gemm_run_symmetric(const bw_gemm *gemm, int threads);

/* Likewise, from a copy of the left operand. False, with nothing done, if that would not pay. */
bool bw_gemm_run_on_copy(const bw_gemm *gemm);

/* Likewise, with several threads. False, with nothing done, if it does not suit the product or if memory is
 * short. */
bool bw_gemm_run_deep(const bw_gemm *gemm);

static inline bw_gemm_block bw_gemm_whole_result(const bw_gemm *gemm) {
    return (bw_gemm_block){.rows = gemm->rows, .columns = gemm->columns};
}

/* Moves on to the next product of a series. */
static inline void bw_gemm_advance(bw_gemm *gemm, bw_gemm_series series, int64_t element_bytes) {
    gemm->left.data += series.left_step;
    gemm->right.data += series.right_step;
    gemm->out += gemm->rows * gemm->columns * element_bytes;
}

static inline int64_t bw_gemm_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How many parts of `size` cover `total`. */
static inline int64_t bw_gemm_parts(int64_t total, int64_t size) {
    return (total + size - 1) / size;
}

/* A product by row as it is, or the same for one by column: a column of results has the same memory as the
 * row that the transposed product gives. */
static inline bw_gemm bw_gemm_as_row(const bw_gemm *gemm) {
    const bool swaps = gemm->method == BW_BY_COLUMN;
    return (bw_gemm){
        .dtype = gemm->dtype,
        .rows = 1,
        .depth = gemm->depth,
        .columns = swaps ? gemm->rows : gemm->columns,
        .left = swaps ? bw_matrix_transposed(gemm->right) : gemm->left,
        .right = swaps ? bw_matrix_transposed(gemm->left) : gemm->right,
        .out = gemm->out,
        .method = BW_BY_ROW,
    };
}

/* The width of the strips of a row of so many vectors; the last may be narrower. The copy of an invariant
 * matrix holds its strips one after another, each row by row. */
static inline int64_t bw_strip_vectors(int64_t vectors) {
    const int64_t widest = vectors > 2 * BW_STRIP_VECTORS ? BW_VECTOR_SUMS : BW_STRIP_VECTORS;
    return bw_gemm_parts(vectors, bw_gemm_parts(vectors, widest));
}

/* How many squares come before a band of a triangle whose side is so many vectors. */
static inline int64_t bw_triangle_offset(int64_t vectors, int64_t band) {
    return band * vectors - band * (band - 1) / 2;
}

/* Where a panel starts in a packed operand, in elements. */
static inline int64_t bw_panel_offset(const bw_gemm *gemm, int64_t panel_columns, int64_t k, int64_t column) {
    return column * gemm->depth + k * panel_columns;
}

#endif
