/* The float kernels of products, compiled once for each ISA into the table BW_GEMM_KERNELS. */
#include <stdlib.h>
#include <string.h>

#include "core/interrupts.h"
#include "kernels/linalg/gemm_kernels.h"
#include "kernels/math/simd.h"

#define ELEMENT_BYTES ((int64_t)sizeof(BW_T))
#define PANEL_COLUMNS ((int64_t)BW_TILE_VECTORS * BW_LANES)
#define SQUARE_SIDE (16 / ELEMENT_BYTES)

enum {
    CACHE_LINE = 64,
    L1_BYTES = 32 * 1024,
    PANEL_ROW_BYTES = BW_TILE_VECTORS * BW_VECTOR_BYTES,
    /* Panels are prefetched a group ahead. Several at once make longer runs, which memory serves faster. */
    GROUP_ROW_BYTES = 256,
    /* A tile prefetches after this many steps along the depth. */
    PREFETCH_PERIOD = 8,
    /* An interleaved tile holds this many steps from each of its rows in turn. */
    INTERLEAVE_STEPS = 8,
    /* With 32 registers a tile can be taller, and each panel is read fewer times. */
    INTERLEAVED_ROWS = BW_VECTOR_BYTES == 64 ? 8 : BW_TILE_ROWS,
    SLIM_ROWS = 8,
    PANEL_BYTES = BW_PANEL_DEPTH * PANEL_ROW_BYTES,
};

/* Walks over equally spaced runs of cache lines, a few lines at a time, so that loads overlap arithmetic. */
typedef struct prefetcher {
    uintptr_t next;
    int64_t left, left_in_run;
    int64_t run_lines, gap_bytes;
    int64_t lines_per_turn;
} prefetcher;

static prefetcher prefetch_runs(const char *first, int64_t runs, int64_t run_bytes, int64_t step,
                                int64_t turns) {
    int64_t run_lines = bw_gemm_parts(run_bytes + (int64_t)((uintptr_t)first % CACHE_LINE), CACHE_LINE);
    return (prefetcher){
        .next = (uintptr_t)first,
        .left = runs * run_lines,
        .left_in_run = run_lines,
        .run_lines = run_lines,
        .gap_bytes = step - run_lines * CACHE_LINE,
        .lines_per_turn = bw_gemm_parts(runs * run_lines, turns),
    };
}

BW_INLINE void prefetch_turn(prefetcher *ahead) {
    for (int64_t line = 0; line < ahead->lines_per_turn && ahead->left > 0; line++) {
        __builtin_prefetch((const void *)ahead->next, 0, 2);
        ahead->next += CACHE_LINE;
        ahead->left--;
        if (--ahead->left_in_run == 0) {
            ahead->left_in_run = ahead->run_lines;
            ahead->next += (uintptr_t)ahead->gap_bytes;
        }
    }
}

/* How the tiles of gemm_interleaved.inc prefetch: in each turn, a line from each stream. */
typedef struct pacer {
    uintptr_t next;
    int64_t step;            /* from turn to turn, in bytes */
    int64_t streams, spread; /* the streams lie this many bytes apart */
} pacer;

/* Few tiles need several streams to keep up, and memory serves those faster than one. A lone tile stands
 * still: it reads steadily, which the processor foresees better by itself. */
static pacer pace_for(int64_t tiles) {
    const int64_t turn_bytes = (int64_t)INTERLEAVE_STEPS * PANEL_ROW_BYTES;
    pacer pace = {.streams = 1};
    if (tiles == 1) return pace;
    while (pace.streams * tiles * CACHE_LINE < turn_bytes)
        pace.streams *= 2;
    pace.step = bw_gemm_parts(turn_bytes, pace.streams * tiles);
    return pace;
}

BW_INLINE void keep_pace(pacer *pace) {
    __builtin_prefetch((const void *)pace->next, 0, 2);
    BW_NO_UNROLL
    for (int64_t stream = 1; stream < pace->streams; stream++)
        __builtin_prefetch((const void *)(pace->next + (uintptr_t)(stream * pace->spread)), 0, 2);
    pace->next += (uintptr_t)pace->step;
}

/* What the earlier slices of an interleaved strip add up to. Rows of the result itself would compete for
 * cache sets.
 */
typedef struct partial_sums {
    char *next; /* the next tile's */
    bool is_first, is_last;
} partial_sums;

/* Interleaved tiles are as even as can be. */
typedef struct tiling {
    int64_t count, height;
    int64_t taller; /* the first so many have one row more */
} tiling;

static tiling tiling_of(int64_t rows) {
    const int64_t count = bw_gemm_parts(rows, INTERLEAVED_ROWS);
    return (tiling){count, rows / count, rows % count};
}

/* Of the next tile. One of fewer than four rows waits for its own sums, so seven or eight rows are shared
 * out. */
static inline int64_t tile_height(int64_t rows_left) {
    return rows_left == 7 || rows_left == 8 ? 4 : bw_gemm_min(rows_left, BW_TILE_ROWS);
}

/* One slice of the depth of a strip of the result that is one panel wide. */
typedef struct strip {
    bw_matrix left;
    const char *panel;
    int64_t panel_step;
    char *panel_copy; /* if not NULL, the first tile packs the panel here as it reads it */
    char *out;
    int64_t out_step;
    int64_t depth, columns;
    bool adds; /* to what earlier slices left in `out` */
    prefetcher ahead;
} strip;

/* Sixteen-byte squares, which every ISA transposes without crossing lanes. */
typedef float square_row_f32 __attribute__((vector_size(16)));
typedef double square_row_f64 __attribute__((vector_size(16)));
typedef uint64_t square_bits __attribute__((vector_size(16)));

BW_INLINE void transpose_square_f32(square_row_f32 rows[4]) {
    square_row_f32 a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    square_row_f32 ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    square_row_f32 cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    rows[0] = (square_row_f32){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    rows[1] = (square_row_f32){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    rows[2] = (square_row_f32){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    rows[3] = (square_row_f32){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

BW_INLINE void transpose_square_f64(square_row_f64 rows[2]) {
    square_row_f64 a = rows[0], b = rows[1];
    rows[0] = (square_row_f64){a[0], b[0]};
    rows[1] = (square_row_f64){a[1], b[1]};
}

#define BW_SUFFIX f32
#include "kernels/linalg/gemm_inner.inc"
#include "kernels/linalg/gemm_tiles.inc"
#include "kernels/linalg/gemm_vectors.inc"

#include "kernels/linalg/gemm_bands.inc"
#include "kernels/linalg/gemm_interleaved.inc"
#include "kernels/linalg/gemm_invariant.inc"
#include "kernels/linalg/gemm_windows.inc"
#undef BW_SUFFIX

#define BW_SUFFIX f64
#include "kernels/linalg/gemm_inner.inc"   // NOLINT(readability-duplicate-include)
#include "kernels/linalg/gemm_tiles.inc"   // NOLINT(readability-duplicate-include)
#include "kernels/linalg/gemm_vectors.inc" // NOLINT(readability-duplicate-include)

#include "kernels/linalg/gemm_bands.inc"       // NOLINT(readability-duplicate-include)
#include "kernels/linalg/gemm_interleaved.inc" // NOLINT(readability-duplicate-include)
#include "kernels/linalg/gemm_invariant.inc"   // NOLINT(readability-duplicate-include)
#include "kernels/linalg/gemm_windows.inc"     // NOLINT(readability-duplicate-include)
#undef BW_SUFFIX

#define KERNELS_FOR(suffix)                                                                                  \
    {.lanes = BW_LANES_##suffix,                                                                             \
     .panel_columns = (int64_t)BW_TILE_VECTORS * BW_LANES_##suffix,                                          \
     .scalars = scalars_##suffix,                                                                            \
     .scalar_series = scalar_series_##suffix,                                                                \
     .tiles = tiles_##suffix,                                                                                \
     .combine_rows = combine_rows_##suffix,                                                                  \
     .dot_columns = dot_columns_##suffix,                                                                    \
     .dot = dot_##suffix,                                                                                    \
     .dot_and_combine = dot_and_combine_##suffix,                                                            \
     .multiply_window = multiply_window_##suffix,                                                            \
     .pack_panel = pack_panel_##suffix,                                                                      \
     .unpack_panel = unpack_panel_##suffix,                                                                  \
     .interleave = interleave_##suffix,                                                                      \
     .interleaved_tiles = interleaved_tiles_##suffix,                                                        \
     .pack_strip = pack_strip_##suffix,                                                                      \
     .multiply_strip = multiply_invariant_strip_##suffix,                                                    \
     .is_symmetric = is_symmetric_##suffix,                                                                  \
     .pack_bands = pack_bands_##suffix,                                                                      \
     .pad_row = pad_row_##suffix,                                                                            \
     .multiply_bands = multiply_bands_##suffix,                                                              \
     .add_vectors = add_vectors_##suffix}

const bw_gemm_kernels BW_GEMM_KERNELS[2] = {KERNELS_FOR(f32), KERNELS_FOR(f64)};
