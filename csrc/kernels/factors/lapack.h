/* Factorisations of one matrix. As in NumPy, float32 is computed in float64, and complex64 in
 * complex128, and then rounded. */
#ifndef BW_KERNELS_FACTORS_LAPACK_H
#define BW_KERNELS_FACTORS_LAPACK_H

#include "kernels/blas/blas.h"
#include "kernels/linalg/gemm.h"

/* Any size may be zero. The results are those of docs/internals/ops.md, in order and C-contiguous. */
typedef struct bw_lapack_problem {
    const bw_blas *blas;
    bw_dtype dtype;
    bw_matrix a; /* rows by columns */
    bw_matrix b; /* rows by b_columns */
    int rows, columns, b_columns;
    bool full;     /* whether orthogonal factors are square */
    bool mirrored; /* whether `eigh` works on the upper triangle, which changes the signs of its vectors */
    double rcond;  /* of least squares */
    char *out[3];
    bw_dtype out_dtypes[3];
    bw_error *err;
} bw_lapack_problem;

bw_status bw_lapack_solve(const bw_lapack_problem *p);
bw_status bw_lapack_cholesky(const bw_lapack_problem *p);
bw_status bw_lapack_slogdet(const bw_lapack_problem *p);
bw_status bw_lapack_det(const bw_lapack_problem *p);
bw_status bw_lapack_qr(const bw_lapack_problem *p);
bw_status bw_lapack_eigh(const bw_lapack_problem *p);
bw_status bw_lapack_eigenvalues(const bw_lapack_problem *p);
bw_status bw_lapack_svd(const bw_lapack_problem *p);
bw_status bw_lapack_singular_values(const bw_lapack_problem *p);
bw_status bw_lapack_lstsq(const bw_lapack_problem *p);

#endif
