/* Products of bools and integers. Unsigned arithmetic wraps to the same bits as NumPy's signed loops. */
#include <string.h>

#include "core/interrupts.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/math/simd.h"

/* `type` is BW_BOOL or unsigned, and a constant wherever these are inlined. */
BW_INLINE uint64_t load(bw_dtype type, const char *element) {
    switch (type) {
    case BW_BOOL:
        return *element != 0;
    case BW_UINT8:
        return *(const uint8_t *)element;
    case BW_UINT16:
        return *(const uint16_t *)element;
    case BW_UINT32:
        return *(const uint32_t *)element;
    default:
        return *(const uint64_t *)element;
    }
}

BW_INLINE void store(bw_dtype type, char *element, uint64_t value) {
    switch (type) {
    case BW_BOOL:
        *element = (char)(value != 0);
        break;
    case BW_UINT8:
        *(uint8_t *)element = (uint8_t)value;
        break;
    case BW_UINT16:
        *(uint16_t *)element = (uint16_t)value;
        break;
    case BW_UINT32:
        *(uint32_t *)element = (uint32_t)value;
        break;
    default:
        *(uint64_t *)element = value;
        break;
    }
}

BW_INLINE void dot_columns(bw_dtype type, char *out, bw_matrix left, bw_matrix right, int64_t depth,
                           int64_t columns) {
    for (int64_t j = 0; j < columns; j++) {
        uint64_t sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += load(type, bw_matrix_from(left, 0, k).data) * load(type, bw_matrix_from(right, k, j).data);
        store(type, out + j * bw_dtype_size(type), sum);
    }
}

BW_INLINE void combine_rows(bw_dtype type, char *restrict out, bw_matrix left, bw_matrix right, int64_t depth,
                            int64_t columns) {
    const int64_t size = bw_dtype_size(type);
    memset(out, 0, (size_t)(columns * size));
    for (int64_t k = 0; k < depth; k++) {
        const uint64_t weight = load(type, bw_matrix_from(left, 0, k).data);
        if (weight == 0) continue;
        const char *row = bw_matrix_from(right, k, 0).data;
        for (int64_t j = 0; j < columns; j++)
            store(type, out + j * size, load(type, out + j * size) + weight * load(type, row + j * size));
    }
}

BW_INLINE void multiply(bw_dtype type, const bw_gemm *gemm, bw_gemm_block block) {
    const int64_t size = bw_dtype_size(type);
    const bw_matrix right = bw_matrix_from(gemm->right, 0, block.column);
    const bool has_long_rows = gemm->depth * block.columns > BW_GEMM_TASK_COST;
    for (int64_t i = block.row; i < block.row + block.rows; i++) {
        if (has_long_rows && bw_is_interrupted()) return;
        char *out = gemm->out + (i * gemm->columns + block.column) * size;
        const bw_matrix left = bw_matrix_from(gemm->left, i, 0);
        if (right.column_step == size && block.columns >= 8)
            combine_rows(type, out, left, right, gemm->depth, block.columns);
        else
            dot_columns(type, out, left, right, gemm->depth, block.columns);
    }
}

void bw_gemm_integers(const bw_gemm *gemm, bw_gemm_block block) {
    switch (gemm->dtype) {
    case BW_BOOL:
        multiply(BW_BOOL, gemm, block);
        break;
    case BW_INT8:
    case BW_UINT8:
        multiply(BW_UINT8, gemm, block);
        break;
    case BW_INT16:
    case BW_UINT16:
        multiply(BW_UINT16, gemm, block);
        break;
    case BW_INT32:
    case BW_UINT32:
        multiply(BW_UINT32, gemm, block);
        break;
    default:
        multiply(BW_UINT64, gemm, block);
        break;
    }
}
