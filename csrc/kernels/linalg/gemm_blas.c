/* Blocks of a product, by OpenBLAS. */
#include <limits.h>

#include "core/interrupts.h"
#include "kernels/linalg/gemm_kernels.h"

/* Some tens of milliseconds. A call cannot be interrupted. */
enum { TERMS_PER_CALL = 1 << 29 };

typedef struct blas_layout {
    int form;    /* 0 if BLAS cannot read the matrix */
    int leading; /* elements from one contiguous line to the next */
} blas_layout;

static bool is_leading_step(int64_t step, int64_t line_length, int64_t size) {
    return step % size == 0 && step / size >= line_length && step / size <= INT_MAX;
}

static blas_layout layout_of(bw_matrix matrix, int64_t rows, int64_t columns, int64_t size) {
    if (matrix.column_step == size && is_leading_step(matrix.row_step, columns, size))
        return (blas_layout){BW_CBLAS_PLAIN, (int)(matrix.row_step / size)};
    if (matrix.row_step == size && is_leading_step(matrix.column_step, rows, size))
        return (blas_layout){BW_CBLAS_TRANSPOSED, (int)(matrix.column_step / size)};
    return (blas_layout){0};
}

bool bw_gemm_blas_accepts(const bw_gemm *gemm) {
    const int64_t size = bw_dtype_size(gemm->dtype);
    return gemm->rows <= INT_MAX && gemm->depth <= INT_MAX && gemm->columns <= INT_MAX &&
           layout_of(gemm->left, gemm->rows, gemm->depth, size).form != 0 &&
           layout_of(gemm->right, gemm->depth, gemm->columns, size).form != 0;
}

void bw_gemm_blas(const bw_gemm *gemm, bw_gemm_block block) {
    const int64_t size = bw_dtype_size(gemm->dtype);
    const blas_layout a = layout_of(gemm->left, gemm->rows, gemm->depth, size);
    const blas_layout b = layout_of(gemm->right, gemm->depth, gemm->columns, size);
    void *out = gemm->out + (block.row * gemm->columns + block.column) * size;
    const int m = (int)block.rows, n = (int)block.columns;
    const int64_t slice = TERMS_PER_CALL / (block.rows * block.columns);
    for (int64_t first = 0; first < gemm->depth && !bw_is_interrupted(); first += slice) {
        const void *left = bw_matrix_from(gemm->left, block.row, first).data;
        const void *right = bw_matrix_from(gemm->right, first, block.column).data;
        const int k = (int)bw_gemm_min(slice, gemm->depth - first);
        const float kept = first == 0 ? 0 : 1;
        if (gemm->dtype == BW_FLOAT32)
            gemm->blas->sgemm(BW_CBLAS_ROW_MAJOR, a.form, b.form, m, n, k, 1, left, a.leading, right,
                              b.leading, kept, out, (int)gemm->columns);
        else
            gemm->blas->dgemm(BW_CBLAS_ROW_MAJOR, a.form, b.form, m, n, k, 1, left, a.leading, right,
                              b.leading, kept, out, (int)gemm->columns);
    }
}
