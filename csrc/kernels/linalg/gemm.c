/* Chooses the kernel for a product, and divides the result among threads. */
#include "kernels/linalg/gemm.h"

#include <math.h>

#include "core/interrupts.h"
#include "core/isa.h"
#include "core/threads.h"
#include "kernels/linalg/gemm_complex.h"
#include "kernels/linalg/gemm_kernels.h"

enum {
    /* A thread's share of a long product comes in several turns, so that a faster core can take more. Each
     * block starts with cold caches, so a turn is worth many of the smallest tasks. */
    TASKS_PER_TURN = 256,
    MAX_TURNS = 4,
    WIDEST_BLOCK = 16 * 1024, /* a slice of a block's depth cannot be interrupted */
    /* A long dot product is summed in at most this many parts, each at least this long. */
    DOT_PARTS = 64,
    DOT_PART_LENGTH = 32 * 1024,
};

const bw_gemm_kernels *bw_gemm_kernels_for(bw_dtype dtype) {
    return &BW_FOR_ISA(bw_gemm_kernels)[dtype == BW_FLOAT64];
}

double bw_gemm_cost(const bw_gemm *gemm) {
    /* Reading the operands counts too, which is what limits a product with a vector. */
    const double rows = (double)gemm->rows, columns = (double)gemm->columns;
    const double terms = (rows * columns + 2 * (rows + columns)) * (double)gemm->depth;
    if (bw_dtype_is_complex(gemm->dtype)) return terms * (double)bw_dtype_size(gemm->dtype) / 16;
    if (!bw_dtype_is_float(gemm->dtype)) return terms;
    return terms * (double)bw_dtype_size(gemm->dtype) / 32;
}

/* The result, cut into blocks of one size. */
typedef struct grid {
    const bw_gemm *gemm;
    bw_gemm_kernel kernel;
    int64_t block_rows, block_columns;
} grid;

static void run_blocks(void *context, int64_t begin, int64_t end) {
    const grid *cut = context;
    const bw_gemm *gemm = cut->gemm;
    const int64_t blocks_down = bw_gemm_parts(gemm->rows, cut->block_rows);
    for (int64_t i = begin; i < end && !bw_is_interrupted(); i++) {
        bw_gemm_block block = {.row = i % blocks_down * cut->block_rows,
                               .column = i / blocks_down * cut->block_columns};
        block.rows = bw_gemm_min(cut->block_rows, gemm->rows - block.row);
        block.columns = bw_gemm_min(cut->block_columns, gemm->columns - block.column);
        cut->kernel(gemm, block);
    }
}

/* The size of each of about `parts` equal parts, as a multiple of `unit`. */
static int64_t part_size(int64_t total, int64_t parts, int64_t unit) {
    return bw_gemm_parts(bw_gemm_parts(total, parts), unit) * unit;
}

static __attribute__((noinline)) void run_grid(const bw_gemm *gemm, bw_gemm_kernel kernel,
                                               int64_t column_unit, int threads) {
    const double affordable = bw_gemm_cost(gemm) / BW_GEMM_TASK_COST;
    int64_t tasks = threads;
    if (affordable < (double)tasks) {
        tasks = affordable < 1 ? 1 : (int64_t)affordable;
    } else if (tasks > 1) {
        const double turns = fmin(affordable / (double)(tasks * TASKS_PER_TURN), MAX_TURNS);
        if (turns > 1) tasks *= (int64_t)turns;
    }

    /* Each block reads all of its rows and columns, so cut the longer side. */
    int64_t down = bw_gemm_parts(gemm->rows, BW_BLOCK_ROWS), across = 1;
    if (gemm->rows > gemm->columns)
        down = bw_gemm_parts(down, tasks) * tasks;
    else if (down % tasks != 0)
        across = tasks;
    across *= bw_gemm_parts(gemm->columns, across * WIDEST_BLOCK);
    grid cut = {gemm, kernel, part_size(gemm->rows, down, BW_TILE_ROWS),
                part_size(gemm->columns, across, column_unit)};
    int64_t blocks =
        bw_gemm_parts(gemm->rows, cut.block_rows) * bw_gemm_parts(gemm->columns, cut.block_columns);
    /* Many slim blocks go out several at a time. */
    int64_t chunk = tasks == 1 ? blocks : bw_gemm_parts(blocks, 16 * tasks);
    bw_parallel_for(blocks, chunk, run_blocks, &cut);
}

static int64_t right_bytes(const bw_gemm *gemm) {
    return gemm->depth * gemm->columns * bw_dtype_size(gemm->dtype);
}

static int threads_for(const bw_gemm *gemm) {
    return bw_gemm_cost(gemm) < BW_GEMM_SHARED_COST ? 1 : bw_thread_count();
}

/* For kernels whose bits do not depend on the blocks, which can therefore follow the thread count. */
static inline void share_blocks(const bw_gemm *gemm, bw_gemm_kernel kernel, int64_t column_unit,
                                int threads) {
    if (bw_gemm_cost(gemm) < BW_GEMM_SHARED_COST && gemm->rows <= BW_BLOCK_ROWS)
        kernel(gemm, bw_gemm_whole_result(gemm));
    else
        run_grid(gemm, kernel, column_unit, threads);
}

static void by_scalars(const bw_gemm *gemm) {
    bw_gemm_kernels_for(gemm->dtype)->scalars(gemm, bw_gemm_whole_result(gemm));
}

static void by_integers(const bw_gemm *gemm) {
    share_blocks(gemm, bw_gemm_integers, 16, threads_for(gemm));
}

static void by_complex_scalars(const bw_gemm *gemm) {
    share_blocks(gemm, bw_complex_gemm_scalars, 1, threads_for(gemm));
}

static void by_tiles(const bw_gemm *gemm) {
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(gemm->dtype);
    const int threads = threads_for(gemm);
    if (gemm->packed_right == NULL && bw_gemm_run_on_copy(gemm)) return;
    if (bw_gemm_symmetric_suits(gemm))
        bw_gemm_run_symmetric(gemm, threads);
    else if (bw_gemm_interleaved_suits(gemm))
        bw_gemm_run_interleaved(gemm, threads);
    else if (threads == 1 || !bw_gemm_run_deep(gemm))
        share_blocks(gemm, kernels->tiles, kernels->panel_columns, threads);
}

static void by_row(const bw_gemm *gemm) {
    const bw_gemm_kernels *kernels = bw_gemm_kernels_for(gemm->dtype);
    const bool has_contiguous_rows = gemm->right.column_step == bw_dtype_size(gemm->dtype);
    const bw_gemm_kernel kernel = has_contiguous_rows ? kernels->combine_rows : kernels->dot_columns;
    /* One core reads this much from its cache in the time that two take to meet. */
    if (right_bytes(gemm) <= BW_CACHED_BYTES)
        kernel(gemm, bw_gemm_whole_result(gemm));
    else
        run_grid(gemm, kernel, kernels->panel_columns, bw_thread_count());
}

static void by_column(const bw_gemm *gemm) {
    const bw_gemm transposed = bw_gemm_as_row(gemm);
    by_row(&transposed);
}

typedef struct long_dot {
    const bw_gemm *gemm;
    int64_t part_length;
    double sums[DOT_PARTS];
} long_dot;

static void run_dot_part(void *context, int64_t begin, int64_t end) {
    long_dot *dot = context;
    dot->sums[begin / dot->part_length] = bw_gemm_kernels_for(dot->gemm->dtype)->dot(dot->gemm, begin, end);
}

static __attribute__((noinline)) double dot_in_parts(const bw_gemm *gemm) {
    long_dot dot = {.gemm = gemm, .part_length = part_size(gemm->depth, DOT_PARTS, DOT_PART_LENGTH)};
    bw_parallel_for(gemm->depth, dot.part_length, run_dot_part, &dot);
    double total = 0;
    for (int part = 0; part < DOT_PARTS; part++)
        total += dot.sums[part];
    return total;
}

double bw_gemm_dot(bw_dtype dtype, int64_t depth, bw_matrix left, bw_matrix right) {
    bw_gemm gemm; /* only what a dot reads, since zeroing the rest would slow a short one */
    gemm.dtype = dtype;
    gemm.depth = depth;
    gemm.left = left;
    gemm.right = right;
    return depth > DOT_PART_LENGTH ? dot_in_parts(&gemm) : bw_gemm_kernels_for(dtype)->dot(&gemm, 0, depth);
}

static void by_dot(const bw_gemm *gemm) {
    const double total = bw_gemm_dot(gemm->dtype, gemm->depth, gemm->left, gemm->right);
    if (gemm->dtype == BW_FLOAT32)
        *(float *)gemm->out = (float)total;
    else
        *(double *)gemm->out = total;
}

static bool has_contiguous_axis(bw_matrix matrix, bw_dtype dtype) {
    return matrix.row_step == bw_dtype_size(dtype) || matrix.column_step == bw_dtype_size(dtype);
}

void bw_gemm_prepare(bw_gemm *gemm) {
    if (bw_dtype_is_complex(gemm->dtype)) {
        gemm->method = bw_complex_gemm_suits_blas(gemm) ? BW_BY_BLAS : BW_BY_COMPLEX_SCALARS;
    } else if (!bw_dtype_is_float(gemm->dtype)) {
        gemm->method = BW_BY_INTEGERS;
    } else if (gemm->right_is_weight) {
        gemm->method = BW_BY_TILES;
    } else if (gemm->depth <= BW_GEMM_TINY_TERMS && gemm->rows * gemm->columns <= BW_GEMM_TINY_TERMS &&
               gemm->rows * gemm->columns * gemm->depth <= BW_GEMM_TINY_TERMS) {
        gemm->method = BW_BY_SCALARS;
    } else if (gemm->rows == 1 && gemm->columns == 1) {
        gemm->method = BW_BY_DOT;
    } else if (gemm->rows == 1 && has_contiguous_axis(gemm->right, gemm->dtype)) {
        gemm->method = BW_BY_ROW;
    } else if (gemm->columns == 1 && has_contiguous_axis(gemm->left, gemm->dtype)) {
        gemm->method = BW_BY_COLUMN;
    } else {
        gemm->method = BW_BY_TILES;
    }
}

void bw_gemm_run(const bw_gemm *gemm) {
    static void (*const methods[])(const bw_gemm *) = {
        [BW_BY_INTEGERS] = by_integers,
        [BW_BY_SCALARS] = by_scalars,
        [BW_BY_DOT] = by_dot,
        [BW_BY_ROW] = by_row,
        [BW_BY_COLUMN] = by_column,
        [BW_BY_TILES] = by_tiles,
        [BW_BY_COMPLEX_SCALARS] = by_complex_scalars,
        [BW_BY_BLAS] = bw_complex_gemm_by_blas,
    };
    methods[gemm->method](gemm);
}

/* Tiles add their terms in the same order as scalars, so either gives the same bits. */
static bool suits_scalar_series(const bw_gemm *gemm) {
    const bool is_small = gemm->rows <= BW_GEMM_TINY_SIDE && gemm->depth <= BW_GEMM_TINY_SIDE &&
                          gemm->columns <= BW_GEMM_TINY_SIDE;
    return gemm->method == BW_BY_SCALARS || (gemm->method == BW_BY_TILES && is_small);
}

void bw_gemm_run_series(const bw_gemm *first, bw_gemm_series series) {
    if (suits_scalar_series(first)) {
        bw_gemm_kernels_for(first->dtype)->scalar_series(first, series);
        return;
    }
    bw_gemm gemm = *first;
    for (int64_t i = 0; i < series.count; i++) {
        bw_gemm_run(&gemm);
        bw_gemm_advance(&gemm, series, bw_dtype_size(gemm.dtype));
    }
}
