/* Lays a right operand out as panels, and back. */
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"

int64_t bw_gemm_packed_bytes(const bw_gemm *gemm) {
    const int64_t size = bw_dtype_size(gemm->dtype);
    if (!bw_dtype_is_float(gemm->dtype) || gemm->depth * gemm->columns * size <= BW_CACHED_BYTES) return 0;
    const int64_t panel_columns = bw_gemm_kernels_for(gemm->dtype)->panel_columns;
    if (gemm->columns < 4 * panel_columns) return 0; /* too much of it could be padding */
    return gemm->depth * bw_gemm_parts(gemm->columns, panel_columns) * panel_columns * size;
}

/* A copy between the plain and the packed form, in one direction or the other. */
typedef struct packing {
    const bw_gemm *gemm;
    char *to_packed;
    const char *from_packed;
} packing;

static void copy_slice(void *context, int64_t begin, int64_t end) {
    const packing *copy = context;
    const bw_gemm *gemm = copy->gemm;
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(gemm->dtype);
    for (int64_t j = 0; j < gemm->columns; j += kernels->panel_columns) {
        const int64_t offset =
            bw_panel_offset(gemm, kernels->panel_columns, begin, j) * bw_dtype_size(gemm->dtype);
        const int64_t columns = bw_gemm_min(kernels->panel_columns, gemm->columns - j);
        const bw_matrix plain = bw_matrix_from(gemm->right, begin, j);
        if (copy->to_packed != NULL)
            kernels->pack_panel(copy->to_packed + offset, plain, end - begin, columns);
        else
            kernels->unpack_panel(copy->from_packed + offset, plain, end - begin, columns);
    }
}

void bw_gemm_pack(const bw_gemm *gemm, char *packed) {
    bw_parallel_for(gemm->depth, BW_PANEL_DEPTH, copy_slice, &(packing){gemm, .to_packed = packed});
}

void bw_gemm_unpack(const bw_gemm *gemm, const char *packed) {
    bw_parallel_for(gemm->depth, BW_PANEL_DEPTH, copy_slice, &(packing){gemm, .from_packed = packed});
}

void bw_gemm_unpack_column(const bw_gemm *gemm, const char *packed, int64_t column, char *out) {
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(gemm->dtype);
    const int64_t size = bw_dtype_size(gemm->dtype), within = column % kernels->panel_columns;
    const int64_t offset = bw_panel_offset(gemm, kernels->panel_columns, 0, column - within) + within;
    kernels->unpack_panel(packed + offset * size, (bw_matrix){out, size, 0}, gemm->depth, 1);
}
