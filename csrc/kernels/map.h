/* Runs an element-wise loop over tensors of any layout. */
#ifndef BW_KERNELS_MAP_H
#define BW_KERNELS_MAP_H

#include "core/tensor.h"
#include "kernels/loops.h"

#define BW_MAP_INPUTS 3

/* How many elements are worth handing to a thread, by the form of the op: each takes some tens of
 * microseconds. */
enum {
    BW_CHUNK_PLAIN = 1 << 16,
    BW_CHUNK_VECTOR = 1 << 14,
    BW_CHUNK_VECTOR32 = 1 << 13,
    BW_CHUNK_SERIAL = 1 << 12
};

/* `out` is C-contiguous, and the inputs broadcast to its shape. It may be one of them, and overlaps no
 * other. */
void bw_map(bw_loop loop, int64_t chunk, const bw_tensor *out, const bw_tensor *const in[], int in_count);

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
