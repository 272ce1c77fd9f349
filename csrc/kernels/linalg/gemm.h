/* One matrix product, of any dtype and layout, on the thread pool.
 *
 * The order in which an element's terms are added depends on shapes and strides alone, never on the number
 * of threads. */
#ifndef BW_KERNELS_LINALG_GEMM_H
#define BW_KERNELS_LINALG_GEMM_H

#include "core/dtype.h"

typedef struct bw_matrix {
    const char *data;
    int64_t row_step, column_step; /* in bytes; may be zero or negative */
} bw_matrix;

static inline bw_matrix bw_matrix_transposed(bw_matrix matrix) {
    return (bw_matrix){matrix.data, matrix.column_step, matrix.row_step};
}

/* The part that starts at one element. */
static inline bw_matrix bw_matrix_from(bw_matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_step + column * matrix.column_step;
    return matrix;
}

/* A rectangle of the result. */
typedef struct bw_gemm_block {
    int64_t row, rows;
    int64_t column, columns;
} bw_gemm_block;

typedef enum bw_gemm_method {
    BW_BY_INTEGERS,
    BW_BY_SCALARS,
    BW_BY_DOT,
    BW_BY_ROW,
    BW_BY_COLUMN,
    BW_BY_TILES,
    BW_BY_COMPLEX_SCALARS,
    BW_BY_BLAS, /* which must have been loaded */
} bw_gemm_method;

/* out = left @ right. No size is zero. */
typedef struct bw_gemm {
    bw_dtype dtype;
    int64_t rows, depth, columns;
    bw_matrix left;  /* rows by depth */
    bw_matrix right; /* depth by columns */
    char *out;       /* rows by columns, C-contiguous, overlapping neither operand */

    /* Whether `right` may be packed some day. The result then has the same bits before and after. */
    bool right_is_weight;
    /* If not NULL, what bw_gemm_pack made of a weight. `right` is then never read. */
    const char *packed_right;

    bw_gemm_method method; /* set by bw_gemm_prepare */
} bw_gemm;

/* So few terms are quicker to add up, one after another, than a vector kernel is to start. In a series, whose
 * loops are unrolled, so are those of matrices with such short sides. */
enum { BW_GEMM_TINY_TERMS = 32, BW_GEMM_TINY_SIDE = 4 };

/* A row of floats times a column, as a product with more than BW_GEMM_TINY_TERMS terms computes it. */
double bw_gemm_dot(bw_dtype dtype, int64_t depth, bw_matrix left, bw_matrix right);

/* Chooses a method. It then serves any product that differs only in its addresses. */
void bw_gemm_prepare(bw_gemm *gemm);

void bw_gemm_run(const bw_gemm *gemm);

/* Products whose operands lie so many bytes apart, and whose results follow one another. */
typedef struct bw_gemm_series {
    int64_t count, left_step, right_step;
} bw_gemm_series;

void bw_gemm_run_series(const bw_gemm *first, bw_gemm_series series);

/* Roughly how many vector instructions the product takes. Work is shared in parts of BW_GEMM_TASK_COST. */
double bw_gemm_cost(const bw_gemm *gemm);
#define BW_GEMM_TASK_COST 6000.0
/* Less work than this stays on one thread. Sharing it gains a tenth between cores that have one cache, and
 * loses half between those that do not. */
#define BW_GEMM_SHARED_COST (8 * BW_GEMM_TASK_COST)

/* Packing lays a right operand out in the order in which products read it. These four use only `dtype`,
 * `depth`, `columns` and `right`. The size is 0 if packing would not pay. */
int64_t bw_gemm_packed_bytes(const bw_gemm *gemm);
void bw_gemm_pack(const bw_gemm *gemm, char *packed);
void bw_gemm_unpack(const bw_gemm *gemm, const char *packed); /* writes to `right` */
/* Copies one column of a packed right operand to `depth` adjacent elements. */
void bw_gemm_unpack_column(const bw_gemm *gemm, const char *packed, int64_t column, char *out);

#endif
