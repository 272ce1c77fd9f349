/* The LAPACK and the complex products of our own copy of OpenBLAS. It never starts a thread: callers split
 * the work. */
#ifndef BW_KERNELS_BLAS_BLAS_H
#define BW_KERNELS_BLAS_BLAS_H

#include <stddef.h>

#include "core/error.h"

/* The C interface of the BLAS, for one complex dtype. */
typedef struct bw_complex_blas {
    void (*gemm)(int order, int a_form, int b_form, int m, int n, int k, const void *alpha, const void *a,
                 int lda, const void *b, int ldb, const void *beta, void *c, int ldc);
    void (*gemv)(int order, int a_form, int m, int n, const void *alpha, const void *a, int lda,
                 const void *x, int incx, const void *beta, void *y, int incy);
    void (*dot)(int n, const void *x, int incx, const void *y, int incy, void *result);
} bw_complex_blas;

/* The LAPACK routines have Fortran's convention: the length of each string follows the other arguments. */
/* These are alike for float64 and for complex128, whose elements are two doubles each. */
typedef struct bw_factorisations {
    void (*gesv)(const int *n, const int *nrhs, double *a, const int *lda, int *pivots, double *b,
                 const int *ldb, int *info);
    void (*getrf)(const int *m, const int *n, double *a, const int *lda, int *pivots, int *info);
    void (*potrf)(const char *uplo, const int *n, double *a, const int *lda, int *info, size_t uplo_length);
    void (*geqrf)(const int *m, const int *n, double *a, const int *lda, double *tau, double *work,
                  const int *lwork, int *info);
    void (*orgqr)(const int *m, const int *n, const int *k, double *a, const int *lda, const double *tau,
                  double *work, const int *lwork, int *info);
    void (*getrs)(const char *trans, const int *n, const int *nrhs, const double *a, const int *lda,
                  const int *pivots, double *b, const int *ldb, int *info, size_t trans_length);
    void (*laswp)(const int *n, double *a, const int *lda, const int *first, const int *last,
                  const int *pivots, const int *step);
    void (*gemm)(const char *transa, const char *transb, const int *m, const int *n, const int *k,
                 const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
                 const double *beta, double *c, const int *ldc, size_t, size_t);
    void (*herk)(const char *uplo, const char *trans, const int *n, const int *k, const double *alpha,
                 const double *a, const int *lda, const double *beta, double *c, const int *ldc, size_t,
                 size_t);
    void (*trsm)(const char *side, const char *uplo, const char *trans, const char *diag, const int *m,
                 const int *n, const double *alpha, const double *a, const int *lda, double *b,
                 const int *ldb, size_t, size_t, size_t, size_t);
} bw_factorisations;

typedef struct bw_blas {
    void *library; /* for dlsym */
    bw_complex_blas complex64, complex128;
    bw_factorisations d, z;
    void (*dsyevd)(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
                   double *work, const int *lwork, int *iwork, const int *liwork, int *info,
                   size_t jobz_length, size_t uplo_length);
    void (*dgesdd)(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
                   double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
                   int *iwork, int *info, size_t jobz_length);
    void (*dgelsd)(const int *m, const int *n, const int *nrhs, double *a, const int *lda, double *b,
                   const int *ldb, double *s, const double *rcond, int *rank, double *work, const int *lwork,
                   int *iwork, int *info);
    void (*zheevd)(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
                   double *work, const int *lwork, double *rwork, const int *lrwork, int *iwork,
                   const int *liwork, int *info, size_t jobz_length, size_t uplo_length);
    void (*zgesdd)(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
                   double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
                   double *rwork, int *iwork, int *info, size_t jobz_length);
    void (*zgelsd)(const int *m, const int *n, const int *nrhs, double *a, const int *lda, double *b,
                   const int *ldb, double *s, const double *rcond, int *rank, double *work, const int *lwork,
                   double *rwork, int *iwork, int *info);
} bw_blas;

/* Loads the library on the first call, so that programs that do not need it never pay for it. */
bw_status bw_blas_load(const bw_blas **out, bw_error *err);

#endif
