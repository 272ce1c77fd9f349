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
    int64_t rows, columns;
    char *codes;
} bw_compact;

/* Describes an array, its codes aside, from its *form*: the encoding and then the sizes. */
bw_status bw_compact_describe(const int64_t form[], int length, bw_compact *out, bw_error *err);

int64_t bw_compact_bytes(const bw_compact *matrix);

/* Rounds `values` into a part that consists of whole tiles. A ValueError if
 * the encoding has nothing near some value. */
bw_status bw_compact_encode(const bw_compact *matrix, bw_gemm_block part, bw_matrix values, bw_error *err);

/* All the elements, in C order. */
void bw_compact_decode(const bw_compact *matrix, float *out);

/* `count` elements whose positions in C order are `step` apart. */
void bw_compact_read(const bw_compact *matrix, int64_t position, int64_t step, int64_t count, float *out);

/* A right operand: a part of a matrix, or the transpose of that. The part starts at the corner of a tile. */
typedef struct bw_compact_operand {
    bw_compact matrix;
    bw_gemm_block part;
    bool is_transposed;
} bw_compact_operand;

/* Runs a product of float32, whose own `right` is not read. The bits do not depend on the thread count. */
bw_status bw_compact_multiply(const bw_gemm *gemm, const bw_compact_operand *right, bw_error *err);

#endif
