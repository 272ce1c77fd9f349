/* Products with a compact right operand. A few rows multiply its codes as they are loaded. More rows share
 * the cost of decoding a strip, which the float tiles then read. */
#include <math.h>

#include "core/threads.h"
#include "kernels/compact/tiles.h"

enum {
    SIDE = BW_COMPACT_SIDE,
    MOST_DIRECT_ROWS = 3,
    LEAST_TASK_WEIGHTS = 16 * 1024,
    LEAST_SHARED_WEIGHTS = 48 * 1024,
};

/* ---- By rows ---- */

typedef struct direct_product {
    const bw_gemm *gemm;
    const bw_compact_operand *right;
    const bw_vector_kernel *kernel;
    bw_factors *factors; /* row after row */
    int64_t step; /* columns of the result, so few that their codes stay in the cache from row to row */
    atomic_bool is_doubtful;
} direct_product;

static bool are_finite(const float *values, int64_t count) {
    int others = 0;
    for (int64_t i = 0; i < count; i++)
        others |= !(fabsf(values[i]) < INFINITY);
    return others == 0;
}

static void multiply_columns(void *context, int64_t begin, int64_t end) {
    direct_product *self = context;
    const bw_compact_operand *right = self->right;
    const int64_t tiles = bw_gemm_parts(self->gemm->depth, SIDE);
    for (int64_t j = begin; j < end; j += self->step) {
        const int64_t count = bw_gemm_min(self->step, end - j);
        bw_gemm_block part = right->part;
        *(right->is_transposed ? &part.row : &part.column) += j;
        *(right->is_transposed ? &part.rows : &part.columns) = count;
        for (int64_t i = 0; i < self->gemm->rows; i++) {
            float *out = (float *)self->gemm->out + i * self->gemm->columns + j;
            self->kernel->multiply(&right->matrix, part, self->factors + i * tiles, out);
            if (!are_finite(out, count)) atomic_store(&self->is_doubtful, true);
        }
    }
}

/* Leaves `*is_doubtful` false only if the results stand. */
static bw_status multiply_directly(const bw_gemm *gemm, const bw_compact_operand *right, bool *is_doubtful,
                                   bw_error *err) {
    const bw_compact_kernels *kernels = bw_compact_kernels_for(right->matrix.encoding);
    const bw_vector_kernel *kernel = right->is_transposed ? &kernels->dot_rows : &kernels->combine_rows;
    const int64_t tiles = bw_gemm_parts(gemm->depth, SIDE);
    bw_buffer *room = NULL;
    BW_TRY(bw_buffer_new((size_t)(gemm->rows * tiles) * sizeof(bw_factors), &room, err));
    direct_product self = {gemm, right, kernel, (bw_factors *)room->data, .step = SIDE};
    for (int64_t i = 0; i < gemm->rows; i++)
        kernel->prepare(bw_matrix_from(gemm->left, i, 0), gemm->depth, self.factors + i * tiles);
    /* A transposed operand is read in runs of this many rows, which should be long. */
    const int64_t strips_each = gemm->columns / SIDE / ((int64_t)4 * bw_thread_count());
    if (right->is_transposed && strips_each > 1)
        self.step = bw_gemm_min(strips_each * SIDE, BW_MOST_DOTTED_ROWS);
    const bool is_shared = gemm->rows * gemm->depth * gemm->columns >= LEAST_SHARED_WEIGHTS;
    const int64_t chunk = bw_gemm_parts(LEAST_TASK_WEIGHTS, gemm->depth * self.step) * self.step;
    bw_parallel_for(gemm->columns, is_shared ? chunk : gemm->columns, multiply_columns, &self);
    bw_buffer_release(room);
    *is_doubtful = atomic_load(&self.is_doubtful);
    return BW_OK;
}

/* ---- By tiles ---- */

static void decode_panels(const void *context, int64_t column, int64_t columns, char *panels) {
    const bw_compact_operand *right = context;
    const bw_compact_kernels *decoders = bw_compact_kernels_for(right->matrix.encoding);
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(BW_FLOAT32);
    const int64_t depth = right->is_transposed ? right->part.columns : right->part.rows;
    _Alignas(BW_ALIGNMENT) bw_decoded_tile values;
    bw_matrix tile = {(const char *)values, sizeof values[0], sizeof(float)};
    if (right->is_transposed) tile = bw_matrix_transposed(tile);
    for (int64_t k = 0; k < depth; k += SIDE) {
        decoders->decode_tile(&right->matrix, right->part.row + (right->is_transposed ? column : k),
                              right->part.column + (right->is_transposed ? k : column), values);
        for (int64_t j = 0; j < columns; j += kernels->panel_columns)
            kernels->pack_panel((char *)((float *)panels + j * depth + k * kernels->panel_columns),
                                bw_matrix_from(tile, 0, j), bw_gemm_min(SIDE, depth - k),
                                bw_gemm_min(kernels->panel_columns, columns - j));
    }
}

bw_status bw_compact_multiply(const bw_gemm *gemm, const bw_compact_operand *right, bw_error *err) {
    bool needs_tiles = true;
    if (gemm->rows <= MOST_DIRECT_ROWS) BW_TRY(multiply_directly(gemm, right, &needs_tiles, err));
    if (!needs_tiles) return BW_OK;
    const bw_panel_source source = {decode_panels, right, SIDE};
    return bw_gemm_run_on_source(gemm, &source) ? BW_OK : bw_out_of_memory(err);
}
