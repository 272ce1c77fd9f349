/* Matrices of float32 that are stored as bfloat16 or int8, and the products that read them as they are.
 *
 * An array of more axes is the matrix of its last one, and a vector is one column. The bytes are the same for
 * every instruction set, and files hold them. kernels/compact/tiles.h has their order. */
#ifndef BW_KERNELS_COMPACT_COMPACT_H
#define BW_KERNELS_COMPACT_COMPACT_H

#include "core/tensor.h"
#include "kernels/linalg/gemm.h"

/* Files hold these numbers. */
typedef enum bw_encoding { BW_ENCODING_BFLOAT16, BW_ENCODING_INT8, BW_ENCODING_COUNT } bw_encoding;

/* Rows and columns are grouped in tiles of this side. */
enum { BW_COMPACT_SIDE = 32 };

typedef struct bw_compact {
    bw_encoding encoding;
    bool is_flipped; /* the array is this matrix's transpose */
    int64_t rows, columns;
    char *codes;
} bw_compact;

/* Describes an array, its codes aside, from its *form*: the encoding, whether it is flipped, and the sizes.
 */
enum { BW_FORM_HEAD = 2 };
bw_status bw_compact_describe(const int64_t form[], int length, bw_compact *out, bw_error *err);

int64_t bw_compact_bytes(const bw_compact *matrix);

/* The columns of the array's own matrix. The next three functions go by that too. */
static inline int64_t bw_compact_width(const bw_compact *matrix) {
    return matrix->is_flipped ? matrix->rows : matrix->columns;
}

/* Rounds `values` into a part that consists of whole tiles. A ValueError if
 * the encoding has nothing near some value. */
bw_status bw_compact_encode(const bw_compact *matrix, bw_gemm_block part, bw_matrix values, bw_error *err);

/* All the elements, in C order. */
void bw_compact_decode(const bw_compact *matrix, float *out);

/* `count` elements whose positions in C order are `step` apart. */
void bw_compact_read(const bw_compact *matrix, int64_t position, int64_t step, int64_t count, float *out);

/* A part of the stored matrix, which starts at the corner of a tile, or the transpose of that. */
typedef struct bw_compact_operand {
    bw_compact matrix;
    bw_gemm_block part;
    bool is_transposed;
} bw_compact_operand;

static inline bw_gemm_block bw_block_transposed(bw_gemm_block part) {
    return (bw_gemm_block){part.column, part.columns, part.row, part.rows};
}

static inline int64_t bw_operand_columns(const bw_compact_operand *operand) {
    return operand->is_transposed ? operand->part.rows : operand->part.columns;
}

enum { BW_MOST_COMPACT_PRODUCTS = 4 };

/* out[i] = left @ right[i]. No size is zero. Several operands have one encoding, and all or none of them are
 * transposed; the threads then meet only once. */
typedef struct bw_compact_products {
    int64_t rows, depth;
    bw_matrix left;
    int count;
    bw_compact_operand right[BW_MOST_COMPACT_PRODUCTS];
    float *out[BW_MOST_COMPACT_PRODUCTS];
} bw_compact_products;

/* A product's bits depend neither on the thread count nor on the other products. */
bw_status bw_compact_multiply(const bw_compact_products *products, bw_error *err);

#endif
