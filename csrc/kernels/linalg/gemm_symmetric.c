/* Products such as `x.T @ x`, at half the work: tiles compute one triangle, which is then mirrored. The bits
 * are those of the whole product, since an element and its mirror image have the same terms. */
#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"

enum {
    SHORTEST_SIDE = 65,  /* for less, threads share the depth */
    SHORTEST_DEPTH = 24, /* for less, mirroring costs more than multiplying */
    STEP = 32,           /* of the stairs along the diagonal: a multiple of every panel's width */
    STEPS = BW_BLOCK_ROWS / STEP,
};

bool bw_gemm_symmetric_suits(const bw_gemm *gemm) {
    return gemm->left.data == gemm->right.data && gemm->rows == gemm->columns &&
           gemm->left.row_step == gemm->right.column_step && gemm->left.column_step == gemm->right.row_step &&
           gemm->rows >= SHORTEST_SIDE && gemm->depth >= SHORTEST_DEPTH && !gemm->right_is_weight;
}

/* Copies a block to its mirror image. */
static void mirror(const bw_gemm *gemm, bw_gemm_block block) {
    const int64_t size = bw_dtype_size(gemm->dtype), row_step = gemm->columns * size;
    for (int64_t top = block.row; top < block.row + block.rows; top += STEP) {
        const int64_t length = bw_gemm_min(STEP, block.row + block.rows - top);
        for (int64_t j = block.column; j < block.column + block.columns; j++)
            bw_copy_row(gemm->out + j * row_step + top * size, size, gemm->out + top * row_step + j * size,
                        row_step, length, size);
    }
}

/* A square of BW_BLOCK_ROWS has a task for each step. Those below the diagonal leave it all to the first. */
static void run_tasks(void *context, int64_t begin, int64_t end) {
    const bw_gemm *gemm = context;
    for (int64_t task = begin; task < end && !bw_is_interrupted(); task++) {
        int64_t down = 0, across = task / STEPS;
        while (across > down)
            across -= ++down;
        const bool is_diagonal = across == down;
        if (!is_diagonal && task % STEPS != 0) continue;
        const int64_t inset = task % STEPS * STEP;
        bw_gemm_block block = {.row = down * BW_BLOCK_ROWS + inset, .column = across * BW_BLOCK_ROWS + inset};
        block.rows = bw_gemm_min(BW_BLOCK_ROWS - inset, gemm->rows - block.row);
        block.columns = is_diagonal ? bw_gemm_min(STEP, block.rows) : BW_BLOCK_ROWS;
        if (block.rows <= 0) continue;
        bw_gemm_kernels_for(gemm->dtype)->tiles(gemm, block);
        if (is_diagonal) {
            block.row += block.columns;
            block.rows -= block.columns;
        }
        mirror(gemm, block);
    }
}

void bw_gemm_run_symmetric(const bw_gemm *gemm, int threads) {
    const int64_t side = bw_gemm_parts(gemm->rows, BW_BLOCK_ROWS), tasks = side * (side + 1) / 2 * STEPS;
    bw_parallel_for(tasks, threads == 1 ? tasks : 1, run_tasks, (void *)gemm);
}
