/* Packed right operands, and products with them.
 *
 * The left operand is copied once, for all threads. They then share the right one a few panels at a time, so
 * each reads one long run of memory, and none waits long for the last. */
#include "core/buffer.h"
#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/gemm_kernels.h"

enum {
    /* Each panel reads the whole copy, which must therefore stay in the last cache. */
    MOST_WOVEN_BYTES = 3 << 20,
    WOVEN_BYTES_PER_TASK = 16 << 10,
    TASKS_PER_THREAD = 24,
    MOST_PANELS_PER_TASK = 16, /* a task cannot be interrupted */
};

/* ---- Packing ---- */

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

/* ---- Products ---- */

/* One block of rows, for part of the depth. */
typedef struct stage {
    const bw_gemm *gemm;
    const bw_gemm_kernels *kernels;
    bw_woven_left left;
} stage;

static void weave_tiles(void *context, int64_t begin, int64_t end) {
    const stage *self = context;
    for (int64_t tile = begin; tile < end; tile++)
        self->kernels->weave_tile(self->gemm, &self->left, tile);
}

static void multiply_columns(void *context, int64_t begin, int64_t end) {
    const stage *self = context;
    const bw_gemm *gemm = self->gemm;
    const bw_woven_left *left = &self->left;
    self->kernels->woven_tiles(gemm, left, begin, end - begin);
    if (left->k + left->depth == gemm->depth)
        bw_gemm_finish(gemm, (bw_gemm_block){left->row, left->rows, begin, end - begin});
}

static void run_stage(stage *self) {
    const bw_woven_left *left = &self->left;
    const int64_t tile_bytes = BW_TILE_ROWS * left->depth * bw_dtype_size(self->gemm->dtype);
    bw_parallel_for(left->tiles, bw_gemm_parts(WOVEN_BYTES_PER_TASK, tile_bytes), weave_tiles, self);

    const int64_t width = self->kernels->panel_columns, panels = bw_gemm_parts(self->gemm->columns, width);
    const int64_t panel_cost = (left->rows + 2) * left->depth * BW_TILE_VECTORS;
    const int64_t fewest = bw_gemm_parts((int64_t)BW_GEMM_TASK_COST, panel_cost);
    const int64_t even =
        bw_gemm_min(panels / ((int64_t)bw_thread_count() * TASKS_PER_THREAD), MOST_PANELS_PER_TASK);
    bw_parallel_for(self->gemm->columns, width * (even > fewest ? even : fewest), multiply_columns, self);
}

static void run_block(const bw_gemm *gemm, bw_gemm_block block) {
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(gemm->dtype);
    const int64_t slice_bytes = block.rows * BW_PANEL_DEPTH * bw_dtype_size(gemm->dtype);
    const int64_t slices =
        bw_gemm_min(MOST_WOVEN_BYTES / slice_bytes, bw_gemm_parts(gemm->depth, BW_PANEL_DEPTH));
    bw_buffer *room;
    bw_error ignored;
    if (bw_buffer_new((size_t)(slices * slice_bytes), &room, &ignored) != BW_OK) {
        kernels->tiles(gemm, block); /* the copy is only a matter of speed */
        bw_gemm_finish(gemm, block);
        return;
    }
    stage self = {
        gemm, kernels, {room->data, block.row, block.rows, .tiles = bw_gemm_parts(block.rows, BW_TILE_ROWS)}};
    bw_woven_left *left = &self.left;
    for (; left->k < gemm->depth && !bw_is_interrupted(); left->k += left->depth) {
        left->depth = bw_gemm_min(slices * BW_PANEL_DEPTH, gemm->depth - left->k);
        run_stage(&self);
    }
    bw_buffer_release(room);
}

static void run_blocks(void *context, int64_t begin, int64_t end) {
    const bw_gemm *gemm = context;
    const int64_t rows = bw_gemm_parts(gemm->rows, bw_gemm_parts(gemm->rows, BW_BLOCK_ROWS));
    for (int64_t row = begin * rows; row < end * rows; row += rows)
        run_block(gemm, (bw_gemm_block){row, bw_gemm_min(rows, gemm->rows - row), 0, gemm->columns});
}

/* Threads share whichever there are more of: blocks of rows, or the panels of each block. */
void bw_gemm_run_packed(const bw_gemm *gemm) {
    const int64_t blocks = bw_gemm_parts(gemm->rows, BW_BLOCK_ROWS);
    const int64_t panels = bw_gemm_parts(gemm->columns, bw_gemm_kernels_for(gemm->dtype)->panel_columns);
    bw_parallel_for(blocks, blocks > panels ? 1 : blocks, run_blocks, (void *)gemm);
}
