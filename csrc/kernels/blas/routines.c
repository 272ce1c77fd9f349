#include "kernels/blas/routines.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "kernels/blas/blas.h"

static const char PREFIXES[] = "sdcz";
enum { PRECISIONS = sizeof PREFIXES - 1 };

static const struct {
    const char *prefixes, *name;
    size_t offset;
} symbols[] = {
    {"sdcz", "trsm", offsetof(bw_routines, trsm)},    {"sdcz", "potrf", offsetof(bw_routines, potrf)},
    {"sdcz", "getrf", offsetof(bw_routines, getrf)},  {"sdcz", "gecon", offsetof(bw_routines, gecon)},
    {"sdcz", "gtsv", offsetof(bw_routines, gtsv)},    {"sdcz", "gbsv", offsetof(bw_routines, gbsv)},
    {"sdcz", "pbtrf", offsetof(bw_routines, pbtrf)},  {"sdcz", "pbtrs", offsetof(bw_routines, pbtrs)},
    {"sd", "syevr", offsetof(bw_routines, syevr)},    {"sd", "sygvd", offsetof(bw_routines, sygvd)},
    {"sd", "geev", offsetof(bw_routines, real_geev)}, {"cz", "heevr", offsetof(bw_routines, heevr)},
    {"cz", "hegvd", offsetof(bw_routines, hegvd)},    {"cz", "geev", offsetof(bw_routines, complex_geev)},
};

static bw_routines routines[PRECISIONS];
static const char *missing;

/* Runs only once the library has been loaded. */
static void look_up(void) {
    const bw_blas *blas = NULL;
    bw_error unused;
    if (bw_blas_load(&blas, &unused) != BW_OK) return;
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        for (const char *prefix = symbols[i].prefixes; *prefix != '\0'; prefix++) {
            char name[32];
            (void)snprintf(name, sizeof name, "scipy_%c%s_", *prefix, symbols[i].name);
            void *address = dlsym(blas->library, name);
            if (address == NULL) missing = symbols[i].name;
            char *table = (char *)&routines[strchr(PREFIXES, *prefix) - PREFIXES];
            memcpy(table + symbols[i].offset, (const void *)&address, sizeof address);
        }
    }
}

bw_status bw_routines_of(bw_dtype dtype, const bw_routines **out, bw_error *err) {
    const bw_blas *blas = NULL;
    BW_TRY(bw_blas_load(&blas, err));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_up);
    if (missing != NULL)
        return bw_fail(err, BW_INTERNAL_ERROR, "branchwise's OpenBLAS lacks %s; reinstall branchwise",
                       missing);
    *out = &routines[(bw_dtype_is_complex(dtype) ? 2 : 0) + (bw_dtype_part(dtype) == BW_FLOAT64)];
    return BW_OK;
}
