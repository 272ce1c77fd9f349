/* Runs an element-wise loop over tensors of any layout. */
#ifndef BW_KERNELS_LOOPS_MAP_H
#define BW_KERNELS_LOOPS_MAP_H

#include "core/alloc.h"
#include "core/tensor.h"
#include "kernels/loops/loops.h"

#define BW_MAP_INPUTS 3

/* How many elements are worth handing to a thread, by the form of the op: each takes some tens of
 * microseconds. */
enum {
    BW_CHUNK_PLAIN = 1 << 16,
    BW_CHUNK_VECTOR = 1 << 14,
    BW_CHUNK_MIXED = 1 << 13,
    BW_CHUNK_SERIAL = 1 << 12
};

/* The one for an op on inputs of this dtype. */
int64_t bw_chunk_of(bw_scalar_op op, bw_dtype dtype);

/* `out` is C-contiguous, and the inputs broadcast to its shape. It may be one of them, and overlaps no
 * other. */
void bw_map(bw_loop loop, int64_t chunk, const bw_tensor *out, const bw_tensor *const in[], int in_count);

/* bw_tensor_copy, but quicker for a transposed tensor or one of short rows. */
bw_status bw_map_copy(const bw_tensor *in, bw_tensor *out, bw_error *err);

/* Whether an operand is transposed: its columns are contiguous, and a row has each element in another cache
 * line. Such a one is best read bw_crossed_rows at a time, which is two lines of each column. */
static inline bool bw_is_crossed(int64_t item_size, int64_t step, int64_t row_step) {
    return row_step == item_size && (step >= BW_ALIGNMENT || step <= -BW_ALIGNMENT);
}

static inline int64_t bw_crossed_rows(int64_t item_size) {
    return 2 * BW_ALIGNMENT / item_size;
}

/* bw_tensor_is_contiguous, with no call for a vector. */
static inline bool bw_is_dense(const bw_tensor *tensor) {
    if (tensor->rank == 1 && tensor->strides[0] == bw_dtype_size(tensor->dtype)) return true;
    return bw_tensor_is_contiguous(tensor);
}

static inline int64_t bw_lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How many items of `size` elements make up `chunk` elements: at least one. */
static inline int64_t bw_items_per_chunk(int64_t chunk, int64_t size) {
    return size >= chunk || size == 0 ? 1 : chunk / size;
}

#endif
