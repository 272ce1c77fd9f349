/* Shares the result among threads, in tasks of a block of rows and a few panels. */
#include "kernels/convolution/indirect.h"

#include <stdlib.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/convolution/image_kernels.h"

enum {
    /* A block's rows, of the left operand and of the result, should stay in L2. */
    BLOCK_BYTES = 192 * 1024,
    FEWEST_BLOCK_ROWS = 9 * BW_TILE_ROWS,
    MOST_BLOCK_ROWS = 64 * BW_TILE_ROWS,
    SLICE_BYTES = 256 * 1024,
    FEWEST_SLICE_TERMS = 48,
    MOST_TASK_PANELS = 16,
    TASKS_PER_THREAD = 12,
    AMPLE_TASKS = 64,
    PART_PANELS = 4, /* that a task should keep, when the terms can be cut instead */
    MOST_PANEL_BYTES = BW_PANEL_DEPTH * BW_TILE_VECTORS * BW_ALIGNMENT,
};

typedef struct tasks {
    const bw_indirect *product;
    const bw_gemm_kernels *gemm;
    bw_strip_kernel multiply;
    int64_t size; /* of an element */
    int64_t rows, depth, slice, slices;
    int64_t group_panels, panels;
    int64_t block_rows, blocks, task_panels, ranges;
} tasks;

static int64_t count_of(const bw_lattice *lattice) {
    return lattice->sizes[0] * lattice->sizes[1] * lattice->sizes[2];
}

static void list_offsets(const bw_lattice *lattice, int64_t first, int64_t count, int64_t offsets[]) {
    const int64_t *sizes = lattice->sizes, *steps = lattice->steps;
    int64_t inner = first % sizes[2], middle = first / sizes[2] % sizes[1],
            outer = first / sizes[2] / sizes[1];
    for (int64_t done = 0; done < count; inner = 0) {
        const int64_t length = bw_gemm_min(sizes[2] - inner, count - done), step = steps[2];
        const int64_t start = outer * steps[0] + middle * steps[1] + inner * step;
        for (int64_t i = 0; i < length; i++)
            offsets[done + i] = start + i * step;
        done += length;
        if (++middle < sizes[1]) continue;
        middle = 0;
        outer++;
    }
}

/* The columns of the result that a panel gives. */
static bw_gemm_block columns_of(const tasks *self, int64_t panel) {
    const int64_t width = self->gemm->panel_columns, columns = self->product->columns;
    const int64_t within = panel % self->group_panels * width;
    return (bw_gemm_block){.column = panel / self->group_panels * columns + within,
                           .columns = bw_gemm_min(width, columns - within)};
}

/* An address to prefetch from, so it may be past the end. */
static uintptr_t packed_slice(const tasks *self, int64_t panel, int64_t term) {
    const int64_t row_bytes = self->gemm->panel_columns * self->size;
    return (uintptr_t)self->product->packed + (uintptr_t)((panel * self->depth + term) * row_bytes);
}

/* Runs the slice of the terms from `term` on, which `strip` lists, on the panels from `begin` to `end`. */
static void multiply_slice(const tasks *self, bw_strip *strip, char *out, int64_t term, int64_t begin,
                           int64_t end) {
    const bw_indirect *product = self->product;
    _Alignas(BW_ALIGNMENT) char copy[MOST_PANEL_BYTES];
    for (int64_t panel = begin; panel < end; panel++) {
        const bw_gemm_block at = columns_of(self, panel);
        strip->columns = at.columns;
        strip->out = out + at.column * self->size;
        strip->left =
            product->left + (product->is_lanewise ? at.column * self->size
                                                  : panel / self->group_panels * product->group_step);
        if (product->packed == NULL) {
            self->gemm->pack_panel(copy, bw_matrix_from(product->right, term, at.column), strip->depth,
                                   at.columns);
            strip->panel = copy;
            strip->next_panel = (uintptr_t)copy;
        } else {
            const int64_t next = term + strip->depth;
            strip->panel = product->packed + (packed_slice(self, panel, term) - packed_slice(self, 0, 0));
            strip->next_panel = panel + 1 < end      ? packed_slice(self, panel + 1, term)
                                : next < self->depth ? packed_slice(self, begin, next)
                                                     : packed_slice(self, end % self->panels, 0);
        }
        self->multiply(strip);
    }
}

static void run_task(const tasks *self, int64_t task) {
    const bw_indirect *product = self->product;
    const int64_t begin = task % self->ranges * self->task_panels;
    const int64_t end = bw_gemm_min(begin + self->task_panels, self->panels);
    const int64_t row = task / self->ranges % self->blocks * self->block_rows;
    const int64_t part = task / self->ranges / self->blocks;

    int64_t left_rows[MOST_BLOCK_ROWS], out_rows[MOST_BLOCK_ROWS], terms[BW_PANEL_DEPTH];
    bw_strip strip = {.left_rows = left_rows,
                      .out_rows = out_rows,
                      .terms = terms,
                      .rows = bw_gemm_min(self->block_rows, self->rows - row)};
    list_offsets(&product->rows, row, strip.rows, left_rows);
    list_offsets(&product->out_rows, row, strip.rows, out_rows);
    const int64_t last_slice = self->slices * (part + 1) / product->parts;
    for (int64_t slice = self->slices * part / product->parts; slice < last_slice; slice++) {
        if (strip.adds && bw_is_interrupted()) return;
        const int64_t term = slice * self->slice;
        strip.depth = bw_gemm_min(self->slice, self->depth - term);
        list_offsets(&product->terms, term, strip.depth, terms);
        multiply_slice(self, &strip, product->out + part * product->part_step, term, begin, end);
        strip.adds = true;
    }
    if (product->epilogue == NULL) return;
    const bw_gemm_block first = columns_of(self, begin), last = columns_of(self, end - 1);
    const bw_gemm_block block = {product->first_row + row, strip.rows, first.column,
                                 last.column + last.columns - first.column};
    product->epilogue->run(product->epilogue->context, block);
}

static void run_tasks(void *context, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; task++)
        run_task(context, task);
}

/* The pixels of a kernel's gradient may lie so far apart that they all compete for a few sets of L2. */
static int64_t deepest_slice(const bw_indirect *product) {
    const int64_t step = llabs(product->terms.steps[2]);
    if (product->packed != NULL || step <= SLICE_BYTES / BW_PANEL_DEPTH) return BW_PANEL_DEPTH;
    return step > SLICE_BYTES / FEWEST_SLICE_TERMS ? FEWEST_SLICE_TERMS : SLICE_BYTES / step;
}

/* All that does not depend on the number of threads. */
static tasks measure(const bw_indirect *product) {
    const bw_image_kernels *kernels = bw_image_kernels_for(product->dtype);
    tasks self = {.product = product,
                  .gemm = bw_gemm_kernels_for(product->dtype),
                  .multiply = product->is_lanewise ? kernels->lanewise_strip : kernels->strip,
                  .size = bw_dtype_size(product->dtype),
                  .rows = count_of(&product->rows),
                  .depth = count_of(&product->terms)};
    self.slice = bw_gemm_parts(self.depth, bw_gemm_parts(self.depth, deepest_slice(product)));
    self.slices = bw_gemm_parts(self.depth, self.slice);
    self.group_panels = bw_gemm_parts(product->columns, self.gemm->panel_columns);
    self.panels = product->groups * self.group_panels;
    return self;
}

int64_t bw_indirect_parts(const bw_indirect *product) {
    const tasks self = measure(product);
    const int64_t uncut = bw_gemm_parts(self.rows, MOST_BLOCK_ROWS) * bw_gemm_parts(self.panels, PART_PANELS);
    return bw_gemm_min(bw_gemm_parts(AMPLE_TASKS, uncut), bw_gemm_parts(self.slices, 2));
}

static void choose_blocks(tasks *self) {
    const int64_t panel_bytes = self->gemm->panel_columns * self->size;
    const int64_t row_bytes =
        llabs(self->product->rows.steps[2]) + bw_gemm_min(self->panels, MOST_TASK_PANELS) * panel_bytes;
    int64_t most = bw_gemm_min(BLOCK_BYTES / row_bytes / BW_TILE_ROWS * BW_TILE_ROWS, MOST_BLOCK_ROWS);
    if (most < FEWEST_BLOCK_ROWS) most = FEWEST_BLOCK_ROWS;
    const int64_t even = bw_gemm_parts(self->rows, bw_gemm_parts(self->rows, most));
    self->block_rows = bw_gemm_parts(even, BW_TILE_ROWS) * BW_TILE_ROWS;
    self->blocks = bw_gemm_parts(self->rows, self->block_rows);
}

void bw_indirect_run(const bw_indirect *product) {
    tasks self = measure(product);
    choose_blocks(&self);
    const int64_t stacked = self.blocks * product->parts;
    const double cost = (double)self.rows * (double)self.depth * (double)self.panels * BW_TILE_VECTORS;
    const int threads = cost < BW_GEMM_SHARED_COST ? 1 : bw_thread_count();
    const int64_t ranges = threads == 1 ? 1 : bw_gemm_parts((int64_t)threads * TASKS_PER_THREAD, stacked);
    self.task_panels = bw_gemm_min(bw_gemm_parts(self.panels, ranges), MOST_TASK_PANELS);
    self.ranges = bw_gemm_parts(self.panels, self.task_panels);

    const int64_t count = stacked * self.ranges;
    const double per_chunk = (double)count * (BW_GEMM_SHARED_COST / 2) / cost;
    bw_parallel_for(count, cost < BW_GEMM_SHARED_COST ? count : (int64_t)per_chunk + 1, run_tasks, &self);
}
