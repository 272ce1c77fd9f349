/* The inner loops over contiguous elements, for the ISA in use. None allocates, fails or starts a thread. */
#ifndef BW_KERNELS_LOOPS_LOOPS_H
#define BW_KERNELS_LOOPS_LOOPS_H

#include "core/dtype.h"
#include "kernels/math/scalar_ops.h"

/* out[i] = f(in[0][i], ...). `out` may be one of the inputs, but must not overlap any in another way. */
typedef void (*bw_loop)(void *out, const void *const in[], int64_t count);

/* `rows` rows of `length` elements each. Steps are in bytes. */
typedef struct bw_tile {
    const char *data;
    int64_t length;
    int64_t rows;
    int64_t row_step;
} bw_tile;

/* In the order of the combiner attribute in docs/internals/ops.md, which starts at 1. */
typedef enum bw_combiner { BW_SUM, BW_PRODUCT, BW_MAXIMUM, BW_MINIMUM, BW_COMBINER_COUNT } bw_combiner;

typedef struct bw_combiner_loops {
    /* Combines each row of the tile, which is not empty, into its own element of `totals`. */
    void (*along)(void *totals, const bw_tile *tile);
    /* Combines each column, from the top down, into its own element of `totals`. */
    void (*across)(void *totals, const bw_tile *tile);
    /* Running totals of `count` elements, at least one. `out` may be `in`. */
    void (*scan)(void *out, const void *in, int64_t count);
    /* For the maximum and the minimum: where the first NaN is, or else the first extreme. */
    int64_t (*locate)(const void *in, int64_t step, int64_t count);
} bw_combiner_loops;

/* What a layer needs besides its row. */
typedef struct bw_row_parameters {
    const void *scale;
    const void *shift;
    double epsilon;
} bw_row_parameters;

typedef enum bw_row_op { BW_SOFTMAX, BW_LOG_SOFTMAX, BW_LAYER_NORM, BW_ROW_OP_COUNT } bw_row_op;

/* One row of at least one element. `out` may be `in`. */
typedef void (*bw_row_loop)(void *out, const void *in, int64_t count, const bw_row_parameters *parameters);

typedef struct bw_dtype_loops {
    /* Makes a tile contiguous whose elements are `step` bytes apart. */
    void (*pack)(void *out, const bw_tile *tile, int64_t step);
    bw_loop cast_to[BW_DTYPE_COUNT];
    bw_combiner_loops combine[BW_COMBINER_COUNT];
    bw_row_loop row[BW_ROW_OP_COUNT]; /* floats only */
} bw_dtype_loops;

typedef struct bw_loops {
    bw_loop map[BW_SCALAR_OP_COUNT][BW_DTYPE_COUNT]; /* NULL where the op does not take the dtype */
    const bw_dtype_loops *of[BW_DTYPE_COUNT];
} bw_loops;

extern const bw_loops *bw_chosen_loops; /* set as the engine is loaded */

static inline const bw_loops *bw_current_loops(void) {
    return bw_chosen_loops;
}

/* The element-wise op that a combiner applies. */
bw_scalar_op bw_combiner_op(bw_combiner combiner);

#endif
