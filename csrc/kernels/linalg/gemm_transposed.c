/* Products whose left operand is a large transposed matrix. Each step along its depth is in another page,
 * which slows the tiles by a quarter. If they read it often enough, a copy by rows costs less. */
#include <stdlib.h>

#include "core/interrupts.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/loops/map.h"

enum { PAGE_BYTES = 4096, FEWEST_COLUMNS = 384, LARGEST_COPY = 1 << 27 };

bool bw_gemm_run_on_copy(const bw_gemm *gemm) {
    const int64_t size = bw_dtype_size(gemm->dtype);
    if (gemm->columns < FEWEST_COLUMNS || gemm->left.row_step != size ||
        llabs(gemm->left.column_step) < PAGE_BYTES || gemm->rows < BW_BLOCK_ROWS ||
        gemm->depth < BW_PANEL_DEPTH || gemm->rows * gemm->depth > LARGEST_COPY / size)
        return false;
    const bw_tensor left = {.data = (char *)gemm->left.data,
                            .dtype = gemm->dtype,
                            .rank = 2,
                            .shape = {gemm->rows, gemm->depth},
                            .strides = {gemm->left.row_step, gemm->left.column_step}};
    bw_tensor copy;
    bw_error ignored;
    if (bw_map_copy(&left, &copy, &ignored) != BW_OK) return bw_is_interrupted();
    bw_gemm by_rows = *gemm;
    by_rows.left = (bw_matrix){copy.data, copy.strides[0], copy.strides[1]};
    if (bw_gemm_symmetric_suits(gemm)) by_rows.right = bw_matrix_transposed(by_rows.left);
    bw_gemm_run(&by_rows);
    bw_tensor_release(&copy);
    return true;
}
