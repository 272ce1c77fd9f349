/* The LAPACK of our own copy of OpenBLAS. It never starts a thread: callers split the work. */
#ifndef BW_KERNELS_LINALG_BLAS_H
#define BW_KERNELS_LINALG_BLAS_H

#include <stddef.h>

#include "core/error.h"

/* The LAPACK routines have Fortran's convention: the length of each string follows the other arguments. */
typedef struct bw_blas {
    void (*dgesv)(const int *n, const int *nrhs, double *a, const int *lda, int *pivots, double *b,
                  const int *ldb, int *info);
    void (*dgetrf)(const int *m, const int *n, double *a, const int *lda, int *pivots, int *info);
    void (*dpotrf)(const char *uplo, const int *n, double *a, const int *lda, int *info, size_t uplo_length);
    void (*dgeqrf)(const int *m, const int *n, double *a, const int *lda, double *tau, double *work,
                   const int *lwork, int *info);
    void (*dorgqr)(const int *m, const int *n, const int *k, double *a, const int *lda, const double *tau,
                   double *work, const int *lwork, int *info);
    void (*dsyevd)(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
                   double *work, const int *lwork, int *iwork, const int *liwork, int *info,
                   size_t jobz_length, size_t uplo_length);
    void (*dgesdd)(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
                   double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
                   int *iwork, int *info, size_t jobz_length);
    void (*dgelsd)(const int *m, const int *n, const int *nrhs, double *a, const int *lda, double *b,
                   const int *ldb, double *s, const double *rcond, int *rank, double *work, const int *lwork,
                   int *iwork, int *info);
} bw_blas;

/* Loads the library on the first call, so that programs that do not need it never pay for it. */
bw_status bw_blas_load(const bw_blas **out, bw_error *err);

#endif
