#include "kernels/blas/blas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#ifdef __APPLE__
#define LIBRARY_FILE "_libs/lib/libscipy_openblas.dylib"
#else
#define LIBRARY_FILE "_libs/lib/libscipy_openblas.so"
#endif

static bw_blas blas;
static int (*get_blas_threads)(void);
static void (*set_blas_threads)(int count);
static bw_error load_error;

static const struct {
    const char *name;
    void *pointer;
} symbols[] = {
    {"scipy_cblas_cgemm", &blas.complex64.gemm},
    {"scipy_cblas_cgemv", &blas.complex64.gemv},
    {"scipy_cblas_cdotu_sub", &blas.complex64.dot},
    {"scipy_cblas_zgemm", &blas.complex128.gemm},
    {"scipy_cblas_zgemv", &blas.complex128.gemv},
    {"scipy_cblas_zdotu_sub", &blas.complex128.dot},
    {"scipy_dgesv_", &blas.d.gesv},
    {"scipy_zgesv_", &blas.z.gesv},
    {"scipy_dgetrf_", &blas.d.getrf},
    {"scipy_zgetrf_", &blas.z.getrf},
    {"scipy_dpotrf_", &blas.d.potrf},
    {"scipy_zpotrf_", &blas.z.potrf},
    {"scipy_dgeqrf_", &blas.d.geqrf},
    {"scipy_zgeqrf_", &blas.z.geqrf},
    {"scipy_dorgqr_", &blas.d.orgqr},
    {"scipy_zungqr_", &blas.z.orgqr},
    {"scipy_dgetrs_", &blas.d.getrs},
    {"scipy_zgetrs_", &blas.z.getrs},
    {"scipy_dlaswp_", &blas.d.laswp},
    {"scipy_zlaswp_", &blas.z.laswp},
    {"scipy_dgemm_", &blas.d.gemm},
    {"scipy_zgemm_", &blas.z.gemm},
    {"scipy_dsyrk_", &blas.d.herk},
    {"scipy_zherk_", &blas.z.herk},
    {"scipy_dtrsm_", &blas.d.trsm},
    {"scipy_ztrsm_", &blas.z.trsm},
    {"scipy_dsyevd_", &blas.dsyevd},
    {"scipy_zheevd_", &blas.zheevd},
    {"scipy_dgesdd_", &blas.dgesdd},
    {"scipy_zgesdd_", &blas.zgesdd},
    {"scipy_dgelsd_", &blas.dgelsd},
    {"scipy_zgelsd_", &blas.zgelsd},
    {"scipy_openblas_get_num_threads", &get_blas_threads},
    {"scipy_openblas_set_num_threads", &set_blas_threads},
};

/* The library lies beside the extension that holds this code. */
static bool find_library(char path[PATH_MAX]) {
    Dl_info extension;
    if (dladdr(&blas, &extension) == 0 || extension.dli_fname == NULL) return false;
    const char *slash = strrchr(extension.dli_fname, '/');
    int folder_length = slash == NULL ? 0 : (int)(slash + 1 - extension.dli_fname);
    return snprintf(path, PATH_MAX, "%.*s%s", folder_length, extension.dli_fname, LIBRARY_FILE) < PATH_MAX;
}

/* As it loads, OpenBLAS starts a thread for each further CPU that the loading thread may use, so this thread
 * briefly has just one. Setting OPENBLAS_NUM_THREADS instead would race with other threads' getenv. The local
 * scope keeps our copy apart from SciPy's, which has the same symbols. */
static void *open_without_threads(const char *path) {
#ifdef __linux__
    cpu_set_t allowed, one;
    int cpu = sched_getcpu();
    if (cpu >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        sched_setaffinity(0, sizeof allowed, &allowed);
        return library;
    }
#endif
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void report_damage(const char *cause) {
    bw_error_set(&load_error, BW_INTERNAL_ERROR,
                 "cannot load branchwise's OpenBLAS (%s); reinstall branchwise", cause);
}

static void load(void) {
    char path[PATH_MAX];
    if (!find_library(path)) {
        report_damage("its folder is unknown");
        return;
    }
    void *library = open_without_threads(path);
    if (library == NULL) {
        report_damage(dlerror());
        return;
    }
    blas.library = library;
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address == NULL) {
            report_damage(dlerror());
            return;
        }
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
}

bw_status bw_blas_load(const bw_blas **out, bw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error.status != BW_OK) {
        *err = load_error;
        return load_error.status;
    }
    /* Tools such as threadpoolctl set the count of every OpenBLAS in the process. */
    if (get_blas_threads() != 1) set_blas_threads(1);
    *out = &blas;
    return BW_OK;
}
