/* What the ops that call LAPACK on one matrix share: their checks, and their working memory. */
#ifndef BW_OPS_LINALG_PROBLEM_H
#define BW_OPS_LINALG_PROBLEM_H

#include "ir/op.h"
#include "kernels/blas/routines.h"

/* Fails unless the first `count` inputs are matrices of one dtype that LAPACK has. */
bw_status bw_infer_matrices(const bw_infer *infer, int count);

/* Records that a run fails unless two sizes are equal. */
void bw_infer_equal_sizes(bw_infer *infer, int64_t first, int64_t second);

/* One run. After a failure, each function does nothing, so that one test of `status` covers several. */
typedef struct bw_problem {
    const bw_call *call;
    const bw_routines *routines;
    bw_dtype dtype; /* of the first input */
    bw_status status;
    bw_buffer *buffers[8];
    int buffer_count;
} bw_problem;

bw_problem bw_problem_begin(const bw_call *call);
bw_status bw_problem_end(bw_problem *self);

void bw_problem_require_equal(bw_problem *self, int64_t first, int64_t second);

/* A size, or a count of elements, as LAPACK's 32-bit integer. */
int bw_problem_size(bw_problem *self, int64_t size);

/* Working memory, which lasts until the end. */
void *bw_problem_take(bw_problem *self, int64_t count, bw_dtype dtype);

/* Copies an input in column-major order, to working memory or to an output. */
void *bw_problem_copy(bw_problem *self, int input);
void *bw_problem_copy_out(bw_problem *self, int input, int output);

/* Makes an output a column-major matrix, or a vector. */
void *bw_problem_matrix(bw_problem *self, int output, bw_dtype dtype, int64_t rows, int64_t columns);
void *bw_problem_vector(bw_problem *self, int output, bw_dtype dtype, int64_t length);

void bw_problem_give_integer(bw_problem *self, int output, int64_t value);

static inline int bw_leading_size(int rows) {
    return rows > 1 ? rows : 1;
}

/* A real number, or the real part of a complex one, as that of `dtype` is stored. */
static inline double bw_real_at(bw_dtype dtype, const void *parts, int64_t position) {
    return bw_dtype_part(dtype) == BW_FLOAT32 ? ((const float *)parts)[position]
                                              : ((const double *)parts)[position];
}

static inline void bw_set_real(bw_dtype dtype, void *parts, int64_t position, double value) {
    if (bw_dtype_part(dtype) == BW_FLOAT32)
        ((float *)parts)[position] = (float)value;
    else
        ((double *)parts)[position] = value;
}

#endif
