/* Products with a compact right operand. A few rows multiply its codes as they are loaded. More rows share
 * the cost of decoding a strip, which the float tiles then read. */
#include <math.h>

#include "core/threads.h"
#include "kernels/compact/tiles.h"

enum {
    SIDE = BW_COMPACT_SIDE,
    MOST_DIRECT_ROWS = 3,
    /* Less than the first is not worth a thread. A thread's share comes in turns of at least the second. */
    LEAST_TASK_WEIGHTS = 24 * 1024,
    LEAST_TURN_WEIGHTS = 96 * 1024,
};

/* ---- By rows ---- */

/* A *step* is so few columns of a result that their codes stay in the cache from row to row. */
typedef struct direct_products {
    const bw_compact_products *all;
    const bw_vector_kernel *kernel;
    bw_factors *factors; /* row after row */
    int64_t step_columns, tasks;
    int64_t first_steps[BW_MOST_COMPACT_PRODUCTS + 1];
    atomic_uint doubtful; /* a bit for each product whose results do not stand */
} direct_products;

static bool are_finite(const float *values, int64_t count) {
    int others = 0;
    for (int64_t i = 0; i < count; i++)
        others |= !(fabsf(values[i]) < INFINITY);
    return others == 0;
}

static void run_step(direct_products *self, int product, int64_t column) {
    const bw_compact_products *all = self->all;
    const bw_compact_operand *right = &all->right[product];
    const int64_t tiles = bw_gemm_parts(all->depth, SIDE), columns = bw_operand_columns(right);
    const int64_t count = bw_gemm_min(self->step_columns, columns - column);
    bw_gemm_block part = right->part;
    *(right->is_transposed ? &part.row : &part.column) += column;
    *(right->is_transposed ? &part.rows : &part.columns) = count;
    for (int64_t i = 0; i < all->rows; i++) {
        float results[BW_MOST_DOTTED_ROWS]; /* reading them back from `out` would wait for another core's
                                               cache */
        self->kernel->multiply(&right->matrix, part, self->factors + i * tiles, results);
        if (!are_finite(results, count)) atomic_fetch_or(&self->doubtful, 1U << product);
        memcpy(all->out[product] + i * columns + column, results, (size_t)count * sizeof *results);
    }
}

static void run_tasks(void *context, int64_t begin, int64_t end) {
    direct_products *self = context;
    const int64_t steps = self->first_steps[self->all->count], last = end * steps / self->tasks;
    int product = 0;
    for (int64_t step = begin * steps / self->tasks; step < last; step++) {
        while (step >= self->first_steps[product + 1])
            product++;
        run_step(self, product, (step - self->first_steps[product]) * self->step_columns);
    }
}

/* Each thread gets as many tasks, which are as equal as can be. */
static int64_t count_tasks(int64_t steps, int64_t weights) {
    const int64_t threads = bw_thread_count(), turns = weights / (threads * LEAST_TURN_WEIGHTS);
    const int64_t tasks =
        turns > 0 ? turns * threads : bw_gemm_min(threads, weights / LEAST_TASK_WEIGHTS + 1);
    return bw_gemm_min(bw_gemm_min(tasks, steps), INT16_MAX);
}

static bw_status multiply_directly(const bw_compact_products *all, unsigned *doubtful, bw_error *err) {
    const bw_compact_operand *first = &all->right[0];
    const bw_compact_kernels *kernels = bw_compact_kernels_for(first->matrix.encoding);
    const bw_vector_kernel *kernel = first->is_transposed ? &kernels->dot_rows : &kernels->combine_rows;
    const int64_t tiles = bw_gemm_parts(all->depth, SIDE);
    bw_buffer *room = NULL;
    BW_TRY(bw_buffer_new((size_t)(all->rows * tiles) * sizeof(bw_factors), &room, err));
    direct_products self = {all, kernel, (bw_factors *)room->data, .step_columns = SIDE};
    for (int64_t i = 0; i < all->rows; i++)
        kernel->prepare(bw_matrix_from(all->left, i, 0), all->depth, self.factors + i * tiles);

    if (first->is_transposed) { /* it is read in runs of a step's rows, which should be long */
        const int64_t tiles_each = first->part.rows / SIDE / ((int64_t)4 * bw_thread_count());
        if (tiles_each > 1) self.step_columns = bw_gemm_min(tiles_each * SIDE, BW_MOST_DOTTED_ROWS);
    }
    for (int i = 0; i < all->count; i++)
        self.first_steps[i + 1] =
            self.first_steps[i] + bw_gemm_parts(bw_operand_columns(&all->right[i]), self.step_columns);
    const int64_t steps = self.first_steps[all->count];
    self.tasks = count_tasks(steps, all->rows * steps * self.step_columns * all->depth);
    bw_parallel_for(self.tasks, 1, run_tasks, &self);
    bw_buffer_release(room);
    *doubtful = atomic_load(&self.doubtful);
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

bw_status bw_compact_multiply(const bw_compact_products *products, bw_error *err) {
    unsigned for_tiles = ~0U;
    if (products->rows <= MOST_DIRECT_ROWS) BW_TRY(multiply_directly(products, &for_tiles, err));
    for (int i = 0; i < products->count; i++) {
        if ((for_tiles >> i & 1) == 0) continue;
        const bw_gemm gemm = {
            .dtype = BW_FLOAT32,
            .rows = products->rows,
            .depth = products->depth,
            .columns = bw_operand_columns(&products->right[i]),
            .left = products->left,
            .out = (char *)products->out[i],
        };
        const bw_panel_source source = {decode_panels, &products->right[i], SIDE};
        if (!bw_gemm_run_on_source(&gemm, &source)) return bw_out_of_memory(err);
    }
    return BW_OK;
}
