/* Products with a small result and a great depth, such as `x.T @ x` for a tall `x`. Threads share the slices
 * of the depth, so each reads only its part of both operands. The slices' sums are then added in order. */
#include <string.h>

#include "core/buffer.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/loops/loops.h"

enum {
    LONGEST_SIDE = 64, /* of the result, which keeps the slices' sums far smaller than the operands */
    FEWEST_SLICES = 4,
};

typedef struct product {
    const bw_gemm *gemm;
    int64_t result_bytes;
    char *sums; /* a result for each slice */
} product;

static void multiply_slices(void *context, int64_t begin, int64_t end) {
    const product *self = context;
    const bw_gemm *whole = self->gemm;
    bw_gemm part = *whole;
    for (int64_t slice = begin; slice < end; slice++) {
        const int64_t k = slice * BW_PANEL_DEPTH;
        part.depth = bw_gemm_min(BW_PANEL_DEPTH, whole->depth - k);
        part.left = bw_matrix_from(whole->left, 0, k);
        part.right = bw_matrix_from(whole->right, k, 0);
        part.out = self->sums + slice * self->result_bytes;
        bw_gemm_kernels_for(part.dtype)->tiles(&part, bw_gemm_whole_result(whole));
    }
}

bool bw_gemm_run_deep(const bw_gemm *gemm) {
    const int64_t slices = bw_gemm_parts(gemm->depth, BW_PANEL_DEPTH), count = gemm->rows * gemm->columns;
    if (gemm->rows > LONGEST_SIDE || gemm->columns > LONGEST_SIDE || slices < FEWEST_SLICES ||
        gemm->right_is_weight)
        return false;
    product self = {.gemm = gemm, .result_bytes = count * bw_dtype_size(gemm->dtype)};
    bw_buffer *memory;
    bw_error ignored;
    if (bw_buffer_new((size_t)(slices * self.result_bytes), &memory, &ignored) != BW_OK) return false;
    self.sums = memory->data;
    bw_parallel_for(slices, 1, multiply_slices, &self);

    const bw_loop add = bw_current_loops()->map[BW_SCALAR_add][gemm->dtype];
    memcpy(gemm->out, self.sums, (size_t)self.result_bytes);
    for (int64_t slice = 1; slice < slices; slice++)
        add(gemm->out, (const void *[]){gemm->out, self.sums + slice * self.result_bytes}, count);
    bw_buffer_release(memory);
    return true;
}
