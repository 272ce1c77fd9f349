/* Products whose right operand is packed, shared among threads a few panels at a time.
 *
 * Each thread keeps its own interleaved copy of the block of rows that it is working on. So tasks can be
 * small, and no thread waits long for the last. */
#include "core/buffer.h"
#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"

enum {
    /* Each panel reads the whole copy, which must therefore stay in the last cache. */
    MOST_INTERLEAVED_BYTES = 3 << 20,
    /* Each block reads the right operand again. */
    FEWEST_BLOCK_ROWS = 32,
    TASKS_PER_THREAD = 24,
    MOST_PANELS_PER_TASK = 16, /* a task cannot be interrupted */
};

typedef struct left_copy {
    bw_buffer *room; /* it ends with a strip of panels, if those have a source */
    int64_t block;   /* that it holds, if there is room */
} left_copy;

typedef struct product {
    const bw_gemm *gemm;
    const bw_gemm_kernels *kernels;
    const bw_panel_source *source; /* or NULL */
    atomic_bool lacks_memory;      /* for the source's panels */
    int64_t block_rows, task_columns, tasks_per_block;
    left_copy copies[BW_MAX_THREADS]; /* by seat */
} product;

/* The bytes that one row takes in a copy. */
static int64_t interleaved_row_bytes(const bw_gemm *gemm) {
    return bw_gemm_parts(gemm->depth, BW_PANEL_DEPTH) * BW_PANEL_DEPTH * bw_dtype_size(gemm->dtype);
}

static int64_t most_block_rows(const bw_gemm *gemm) {
    return bw_gemm_min(BW_BLOCK_ROWS, MOST_INTERLEAVED_BYTES / interleaved_row_bytes(gemm) + 1);
}

bool bw_gemm_interleaved_suits(const bw_gemm *gemm) {
    return gemm->packed_right != NULL && most_block_rows(gemm) >= bw_gemm_min(gemm->rows, FEWEST_BLOCK_ROWS);
}

/* This thread's copy of a block's rows. NULL if memory is short. */
static char *interleaved_rows(product *self, int64_t number, bw_gemm_block block) {
    left_copy *copy = &self->copies[bw_thread_seat()];
    if (copy->room == NULL) {
        bw_error ignored;
        const int64_t rows = self->block_rows + (self->source != NULL ? self->source->width : 0);
        const int64_t bytes = rows * interleaved_row_bytes(self->gemm);
        if (bw_buffer_new((size_t)bytes, &copy->room, &ignored) != BW_OK) return NULL;
    } else if (copy->block == number) {
        return copy->room->data;
    }
    self->kernels->interleave(self->gemm, block, copy->room->data);
    copy->block = number;
    return copy->room->data;
}

static void multiply_from_source(const product *self, bw_gemm_block block, char *left) {
    char *panels = left + self->block_rows * interleaved_row_bytes(self->gemm);
    bw_gemm strip = *self->gemm;
    strip.packed_right = panels;
    for (int64_t j = 0; j < block.columns; j += self->source->width) {
        const int64_t columns = bw_gemm_min(self->source->width, block.columns - j);
        self->source->make(self->source->context, block.column + j, columns, panels);
        strip.out = self->gemm->out + (block.column + j) * bw_dtype_size(strip.dtype);
        self->kernels->interleaved_tiles(&strip, (bw_gemm_block){block.row, block.rows, 0, columns}, left);
    }
}

static void run_task(product *self, int64_t task) {
    const bw_gemm *gemm = self->gemm;
    const int64_t number = task / self->tasks_per_block;
    bw_gemm_block block = {.row = number * self->block_rows,
                           .column = task % self->tasks_per_block * self->task_columns};
    block.rows = bw_gemm_min(self->block_rows, gemm->rows - block.row);
    block.columns = bw_gemm_min(self->task_columns, gemm->columns - block.column);
    char *left = interleaved_rows(self, number, block);
    if (self->source != NULL && left == NULL)
        atomic_store(&self->lacks_memory, true);
    else if (self->source != NULL)
        multiply_from_source(self, block, left);
    else if (left != NULL)
        self->kernels->interleaved_tiles(gemm, block, left);
    else
        self->kernels->tiles(gemm, block);
}

static void run_tasks(void *context, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end && !bw_is_interrupted(); task++)
        run_task(context, task);
}

static int64_t panels_per_task(const product *self, int64_t blocks, int threads) {
    const int64_t panels = bw_gemm_parts(self->gemm->columns, self->kernels->panel_columns);
    const int64_t panel_cost = (self->block_rows + 2) * self->gemm->depth * BW_TILE_VECTORS;
    const int64_t fewest = bw_gemm_parts((int64_t)BW_GEMM_SHARED_COST / 2, panel_cost);
    const int64_t even = blocks * panels / ((int64_t)threads * TASKS_PER_THREAD);
    return even > fewest ? bw_gemm_min(even, MOST_PANELS_PER_TASK) : fewest;
}

static bool run_product(const bw_gemm *gemm, const bw_panel_source *source, int threads) {
    product self = {.gemm = gemm, .kernels = bw_gemm_kernels_for(gemm->dtype), .source = source};
    self.block_rows = bw_gemm_parts(gemm->rows, bw_gemm_parts(gemm->rows, most_block_rows(gemm)));
    const int64_t blocks = bw_gemm_parts(gemm->rows, self.block_rows);
    self.task_columns = panels_per_task(&self, blocks, threads) * self.kernels->panel_columns;
    if (source != NULL) self.task_columns = bw_gemm_parts(self.task_columns, source->width) * source->width;
    self.tasks_per_block = bw_gemm_parts(gemm->columns, self.task_columns);
    const int64_t tasks = blocks * self.tasks_per_block;
    bw_parallel_for(tasks, threads == 1 ? tasks : 1, run_tasks, &self);
    /* The caller's goes last, so that the pool gives the same memory to the same core next time. */
    for (int seat = BW_MAX_THREADS - 1; seat >= 0; seat--)
        bw_buffer_release(self.copies[seat].room);
    return !atomic_load(&self.lacks_memory);
}

void bw_gemm_run_interleaved(const bw_gemm *gemm, int threads) {
    run_product(gemm, NULL, threads);
}

bool bw_gemm_run_on_source(const bw_gemm *gemm, const bw_panel_source *source) {
    return run_product(gemm, source, bw_gemm_cost(gemm) < BW_GEMM_SHARED_COST ? 1 : bw_thread_count());
}
