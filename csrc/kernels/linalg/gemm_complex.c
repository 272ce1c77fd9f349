#include "kernels/linalg/gemm_complex.h"

#include <limits.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/math/scalar_math.h"

enum {
    SHALLOW = 3, /* a depth at which the BLAS takes longer to pack its operands than scalars to multiply */
    LONGEST_SIDE = 384,     /* of a block */
    LONGEST_SLICE = 1 << 26 /* terms; one call of the BLAS cannot be interrupted */
};

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 }; /* the BLAS's constants */

/* A matrix as the BLAS takes it. `leading` is zero if it cannot. */
typedef struct blas_layout {
    int form, leading;
} blas_layout;

/* How many elements lie from the start of one contiguous line to the next, or zero. */
static int leading_size(int64_t lines, int64_t line_step, int64_t length, int64_t step, int64_t size) {
    if (length > 1 && step != size) return 0;
    const int64_t leading = lines == 1 ? length : line_step / size;
    const bool is_whole = lines == 1 || line_step % size == 0;
    return is_whole && leading >= length && leading <= INT_MAX && lines <= INT_MAX ? (int)leading : 0;
}

static blas_layout layout_of(bw_matrix matrix, int64_t rows, int64_t columns, bw_dtype dtype) {
    const int64_t size = bw_dtype_size(dtype);
    const int by_rows = leading_size(rows, matrix.row_step, columns, matrix.column_step, size);
    if (by_rows > 0) return (blas_layout){AS_IT_IS, by_rows};
    return (blas_layout){TRANSPOSED, leading_size(columns, matrix.column_step, rows, matrix.row_step, size)};
}

bool bw_blas_can_read(bw_matrix matrix, int64_t rows, int64_t columns, bw_dtype dtype) {
    return layout_of(matrix, rows, columns, dtype).leading > 0;
}

bool bw_complex_gemm_is_tiny(const bw_gemm *gemm) {
    return (double)gemm->rows * (double)gemm->depth * (double)gemm->columns <= BW_COMPLEX_TINY_TERMS ||
           (gemm->depth <= SHALLOW && gemm->rows <= SHALLOW && gemm->dtype == BW_COMPLEX128);
}

bool bw_complex_gemm_suits_blas(const bw_gemm *gemm) {
    return !bw_complex_gemm_is_tiny(gemm) &&
           bw_blas_can_read(gemm->left, gemm->rows, gemm->depth, gemm->dtype) &&
           bw_blas_can_read(gemm->right, gemm->depth, gemm->columns, gemm->dtype);
}

BW_INLINE bw_element_c128 widened(const void *element, bw_dtype dtype) {
    return dtype == BW_COMPLEX64 ? *(const bw_element_c64 *)element : *(const bw_element_c128 *)element;
}

/* Compiled once for each dtype, and for the depth of a butterfly. */
BW_INLINE void multiply_block(bw_gemm gemm, bw_gemm_block block, bw_dtype dtype, int64_t depth) {
    for (int64_t i = block.row; i < block.row + block.rows; i++) {
        for (int64_t j = block.column; j < block.column + block.columns; j++) {
            bw_element_c128 sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += bw_plain_multiply_c128(widened(bw_matrix_from(gemm.left, i, k).data, dtype),
                                              widened(bw_matrix_from(gemm.right, k, j).data, dtype));
            if (dtype == BW_COMPLEX64)
                ((bw_element_c64 *)gemm.out)[i * gemm.columns + j] = (bw_element_c64)sum;
            else
                ((bw_element_c128 *)gemm.out)[i * gemm.columns + j] = sum;
        }
    }
}

void bw_complex_gemm_scalars(const bw_gemm *gemm, bw_gemm_block block) {
    if (gemm->dtype == BW_COMPLEX64)
        multiply_block(*gemm, block, BW_COMPLEX64, gemm->depth);
    else if (gemm->depth == 2)
        multiply_block(*gemm, block, BW_COMPLEX128, 2);
    else
        multiply_block(*gemm, block, BW_COMPLEX128, gemm->depth);
}

typedef struct blas_job {
    const bw_gemm *gemm;
    const bw_complex_blas *blas;
    blas_layout left, right;
    int left_step, right_step; /* in elements, along the depth */
    bw_scalar one;
    int64_t block_rows, block_columns;
} blas_job;

/* out += matrix @ vector, for a matrix of `rows` by `depth` that is stored in this form. */
static void add_product_with_vector(const blas_job *job, const void *matrix, int form, int leading, int rows,
                                    int depth, const void *vector, int step, void *out) {
    job->blas->gemv(ROW_MAJOR, form, form == AS_IT_IS ? rows : depth, form == AS_IT_IS ? depth : rows,
                    &job->one, matrix, leading, vector, step, &job->one, out, 1);
}

/* Adds the terms from `first` on to a block of the result. */
static void add_slice(const blas_job *job, bw_gemm_block block, int64_t first, int depth, char *out) {
    const bw_gemm *gemm = job->gemm;
    const void *a = bw_matrix_from(gemm->left, block.row, first).data;
    const void *b = bw_matrix_from(gemm->right, first, block.column).data;
    const int rows = (int)block.rows, columns = (int)block.columns;
    if (gemm->columns == 1)
        add_product_with_vector(job, a, job->left.form, job->left.leading, rows, depth, b, job->right_step,
                                out);
    else if (gemm->rows == 1)
        add_product_with_vector(job, b, AS_IT_IS + TRANSPOSED - job->right.form, job->right.leading, columns,
                                depth, a, job->left_step, out);
    else
        job->blas->gemm(ROW_MAJOR, job->left.form, job->right.form, rows, columns, depth, &job->one, a,
                        job->left.leading, b, job->right.leading, &job->one, out, (int)gemm->columns);
}

static void run_blocks(void *context, int64_t begin, int64_t end) {
    const blas_job *job = context;
    const bw_gemm *gemm = job->gemm;
    const int64_t size = bw_dtype_size(gemm->dtype),
                  across = bw_gemm_parts(gemm->columns, job->block_columns);
    for (int64_t i = begin; i < end; i++) {
        bw_gemm_block block = {.row = i / across * job->block_rows,
                               .column = i % across * job->block_columns};
        block.rows = bw_gemm_min(job->block_rows, gemm->rows - block.row);
        block.columns = bw_gemm_min(job->block_columns, gemm->columns - block.column);
        char *out = gemm->out + (block.row * gemm->columns + block.column) * size;
        for (int64_t row = 0; row < block.rows; row++)
            memset(out + row * gemm->columns * size, 0, (size_t)(block.columns * size));
        const int64_t slice = LONGEST_SLICE / (block.rows * block.columns);
        for (int64_t first = 0; first < gemm->depth; first += slice) {
            if (bw_is_interrupted()) return;
            add_slice(job, block, first, (int)bw_gemm_min(slice, gemm->depth - first), out);
        }
    }
}

/* The size of equal blocks, as a multiple of the BLAS's tiles. */
static int64_t block_side(int64_t side) {
    const int64_t tile = 8;
    return bw_gemm_parts(bw_gemm_parts(side, bw_gemm_parts(side, LONGEST_SIDE)), tile) * tile;
}

void bw_complex_gemm_by_blas(const bw_gemm *gemm) {
    const bw_blas *blas;
    bw_error unused;
    if (bw_blas_load(&blas, &unused) != BW_OK) return; /* the op has seen it succeed */
    blas_job job = {
        .gemm = gemm,
        .blas = gemm->dtype == BW_COMPLEX64 ? &blas->complex64 : &blas->complex128,
        .left = layout_of(gemm->left, gemm->rows, gemm->depth, gemm->dtype),
        .right = layout_of(gemm->right, gemm->depth, gemm->columns, gemm->dtype),
        .one = gemm->dtype == BW_COMPLEX64 ? (bw_scalar){.c64 = 1} : (bw_scalar){.c128 = 1},
        .block_rows = block_side(gemm->rows),
        .block_columns = block_side(gemm->columns),
    };
    job.left_step = job.left.form == AS_IT_IS ? 1 : job.left.leading;
    job.right_step = job.right.form == AS_IT_IS ? job.right.leading : 1;
    if (gemm->rows == 1 && gemm->columns == 1) {
        job.blas->dot((int)gemm->depth, gemm->left.data, job.left_step, gemm->right.data, job.right_step,
                      gemm->out);
        return;
    }
    const int64_t blocks =
        bw_gemm_parts(gemm->rows, job.block_rows) * bw_gemm_parts(gemm->columns, job.block_columns);
    const double blocks_in_task = BW_GEMM_SHARED_COST * (double)blocks / bw_gemm_cost(gemm);
    bw_parallel_for(blocks, blocks_in_task < 1 ? 1 : (int64_t)blocks_in_task, run_blocks, &job);
}
