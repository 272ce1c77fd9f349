/* LAPACK's routines in all four precisions, for the ops that compute in their input's own, as SciPy does.
 *
 * They have Fortran's convention: the length of each string follows the other arguments. */
#ifndef BW_KERNELS_BLAS_ROUTINES_H
#define BW_KERNELS_BLAS_ROUTINES_H

#include <stddef.h>

#include "core/dtype.h"
#include "core/error.h"

typedef struct bw_routines {
    void (*trsm)(const char *side, const char *uplo, const char *trans, const char *diag, const int *m,
                 const int *n, const void *alpha, const void *a, const int *lda, void *b, const int *ldb,
                 size_t, size_t, size_t, size_t);
    void (*potrf)(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t);
    void (*getrf)(const int *m, const int *n, void *a, const int *lda, int *pivots, int *info);
    void (*gecon)(const char *norm, const int *n, const void *a, const int *lda, const void *anorm,
                  void *rcond, void *work, void *more_work, int *info, size_t);
    void (*gtsv)(const int *n, const int *nrhs, void *below, void *diagonal, void *above, void *b,
                 const int *ldb, int *info);
    void (*gbsv)(const int *n, const int *kl, const int *ku, const int *nrhs, void *ab, const int *ldab,
                 int *pivots, void *b, const int *ldb, int *info);
    void (*pbtrf)(const char *uplo, const int *n, const int *kd, void *ab, const int *ldab, int *info,
                  size_t);
    void (*pbtrs)(const char *uplo, const int *n, const int *kd, const int *nrhs, const void *ab,
                  const int *ldab, void *b, const int *ldb, int *info, size_t);

    /* Of real dtypes. */
    void (*syevr)(const char *jobz, const char *range, const char *uplo, const int *n, void *a,
                  const int *lda, const void *vl, const void *vu, const int *il, const int *iu,
                  const void *abstol, int *found, void *w, void *z, const int *ldz, int *support, void *work,
                  const int *lwork, int *iwork, const int *liwork, int *info, size_t, size_t, size_t);
    void (*sygvd)(const int *type, const char *jobz, const char *uplo, const int *n, void *a, const int *lda,
                  void *b, const int *ldb, void *w, void *work, const int *lwork, int *iwork,
                  const int *liwork, int *info, size_t, size_t);
    void (*real_geev)(const char *jobvl, const char *jobvr, const int *n, void *a, const int *lda, void *wr,
                      void *wi, void *vl, const int *ldvl, void *vr, const int *ldvr, void *work,
                      const int *lwork, int *info, size_t, size_t);

    /* Of complex ones. */
    void (*heevr)(const char *jobz, const char *range, const char *uplo, const int *n, void *a,
                  const int *lda, const void *vl, const void *vu, const int *il, const int *iu,
                  const void *abstol, int *found, void *w, void *z, const int *ldz, int *support, void *work,
                  const int *lwork, void *rwork, const int *lrwork, int *iwork, const int *liwork, int *info,
                  size_t, size_t, size_t);
    void (*hegvd)(const int *type, const char *jobz, const char *uplo, const int *n, void *a, const int *lda,
                  void *b, const int *ldb, void *w, void *work, const int *lwork, void *rwork,
                  const int *lrwork, int *iwork, const int *liwork, int *info, size_t, size_t);
    void (*complex_geev)(const char *jobvl, const char *jobvr, const int *n, void *a, const int *lda, void *w,
                         void *vl, const int *ldvl, void *vr, const int *ldvr, void *work, const int *lwork,
                         void *rwork, int *info, size_t, size_t);
} bw_routines;

/* `dtype` is float32, float64, complex64 or complex128. */
bw_status bw_routines_of(bw_dtype dtype, const bw_routines **out, bw_error *err);

#endif
