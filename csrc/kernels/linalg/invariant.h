/* Products of changing vectors with one loop-invariant matrix, as in a recurrent cell or an iterative solver.
 *
 * Such a product takes as long as reading the matrix does. So once the matrix has been used a few times, it
 * is copied into the form that is quickest to read. When that happens, and so each bit of each result,
 * depends only on the matrix and on the number of uses. */
#ifndef BW_KERNELS_LINALG_INVARIANT_H
#define BW_KERNELS_LINALG_INVARIANT_H

#include "core/alloc.h"
#include "core/buffer.h"
#include "kernels/linalg/gemm.h"

typedef enum bw_invariant_layout {
    BW_INVARIANT_UNCOPIED,
    BW_INVARIANT_STRIPS,   /* see bw_strip_vectors */
    BW_INVARIANT_TRIANGLE, /* half of a symmetric matrix; see kernels/linalg/gemm_invariant.inc */
} bw_invariant_layout;

/* Each part of a triangle has its own sums, so their number must not follow the thread count. */
enum { BW_INVARIANT_MOST_PARTS = 8 };

/* The contents of a memo's buffer. */
typedef struct bw_invariant_matrix {
    bw_invariant_layout layout;
    int64_t uses;
    int64_t vectors; /* in a row of the copy */
    int64_t parts;   /* its strips, or the groups of a triangle's bands that threads share */
    int64_t first_bands[BW_INVARIANT_MOST_PARTS + 1];
    _Alignas(BW_ALIGNMENT) char data[];
} bw_invariant_matrix;

/* Whether a prepared product is one with a vector, and of a size, that gains from a copy. */
bool bw_invariant_suits(const bw_gemm *gemm);

/* Runs such a product. `*memo` is NULL at the matrix's first use, and the caller
 * releases it after the last. */
bw_status bw_invariant_run(const bw_gemm *gemm, bw_buffer **memo, bw_error *err);

#endif
