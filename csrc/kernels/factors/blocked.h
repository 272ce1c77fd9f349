/* Large factorisations, as steps of the BLAS that our threads share. The steps depend on sizes alone, so the
 * bits are the same at every thread count. An interrupt leaves the results unfinished. */
#ifndef BW_KERNELS_FACTORS_BLOCKED_H
#define BW_KERNELS_FACTORS_BLOCKED_H

#include <stdint.h>

#include "kernels/blas/blas.h"

enum { BW_BLOCKED_SIDE = 384 }; /* a smaller matrix is left to LAPACK whole */

/* A column-major matrix of float64 or complex128, whose elements have one or two `parts`. */
typedef struct bw_dense {
    double *data;
    int leading;
    int parts;
} bw_dense;

static inline double *bw_dense_at(bw_dense matrix, int row, int column) {
    return matrix.data + (row + (int64_t)column * matrix.leading) * matrix.parts;
}

/* Each does what the LAPACK routine of its name does, for a matrix of side `n`. They return its `info`. */
int bw_blocked_potrf_upper(const bw_factorisations *lapack, bw_dense a, int n);
int bw_blocked_getrf(const bw_factorisations *lapack, bw_dense a, int n, int *pivots);
int bw_blocked_gesv(const bw_factorisations *lapack, bw_dense a, int n, int *pivots, bw_dense b, int columns);

#endif
