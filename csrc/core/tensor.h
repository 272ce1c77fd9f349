/* Strided tensors.
 *
 * An *owned* tensor holds one reference to its buffer. If its rank is 0 it has no buffer: the
 * element is in `scalar`, and `data` points there. So `data` always works, but an owned tensor
 * changes address only through bw_tensor_move.
 *
 * A *borrowed* tensor is a plain copy of a header (bw_tensor_borrow), valid while the original
 * stays put. Edit its data, rank, shape and strides at will, and never release it. To keep it,
 * call bw_tensor_view.
 *
 * Functions that take a const tensor accept both kinds. An `out` holds nothing before the call,
 * and nothing after a failure. Only the first `rank` sizes and strides are ever read or copied. */
#ifndef BW_CORE_TENSOR_H
#define BW_CORE_TENSOR_H

#include "core/buffer.h"
#include "core/dtype.h"

#define BW_MAX_RANK 32 /* a set of axes is a uint32_t */

typedef struct bw_tensor { // NOLINT(bugprone-tagged-union-member-count)
    bw_buffer *buffer;
    char *data; /* the element at index zero, aligned for its dtype's real part */
    bw_scalar scalar;
    bw_dtype dtype;
    int rank;
    int64_t shape[BW_MAX_RANK];
    int64_t strides[BW_MAX_RANK]; /* in bytes; may be zero or negative */
} bw_tensor;

/* A C-contiguous, uninitialised tensor of any rank, 0 included. A negative size or an impossible
 * total is NumPy's ValueError. */
bw_status bw_tensor_new(bw_dtype dtype, int rank, const int64_t shape[], bw_tensor *out, bw_error *err);

/* The checks of bw_tensor_new alone, for views that enlarge. Gives the contiguous size. */
bw_status bw_shape_bytes(bw_dtype dtype, int rank, const int64_t shape[], int64_t *bytes, bw_error *err);

/* Makes a borrowed tensor an owned one. It unboxes a rank-0 view, and gives a buffer to a view of
 * an unboxed scalar; only that can fail. */
bw_status bw_tensor_view(const bw_tensor *view, bw_tensor *out, bw_error *err);

static inline void bw_tensor_set_scalar(bw_tensor *out, bw_dtype dtype, bw_scalar scalar) {
    out->buffer = NULL;
    out->data = (char *)&out->scalar;
    out->scalar = scalar;
    out->dtype = dtype;
    out->rank = 0;
}

static inline void bw_tensor_borrow(const bw_tensor *tensor, bw_tensor *out) {
    out->buffer = tensor->buffer;
    out->data = tensor->data;
    out->dtype = tensor->dtype;
    out->rank = tensor->rank;
    /* The first axis apart, so that a vector costs no loop and no call to memcpy. */
    if (tensor->rank == 0) return;
    out->shape[0] = tensor->shape[0];
    out->strides[0] = tensor->strides[0];
    for (int axis = 1; axis < tensor->rank; axis++) {
        out->shape[axis] = tensor->shape[axis];
        out->strides[axis] = tensor->strides[axis];
    }
}

/* Hands an owned tensor over. `from` then holds nothing. */
static inline void bw_tensor_move(bw_tensor *from, bw_tensor *out) {
    if (from->rank == 0) {
        bw_tensor_set_scalar(out, from->dtype, from->scalar);
        return;
    }
    bw_tensor_borrow(from, out);
    from->buffer = NULL;
}

/* A second owner of an owned tensor. */
static inline void bw_tensor_share(const bw_tensor *tensor, bw_tensor *out) {
    if (tensor->rank == 0) {
        bw_tensor_set_scalar(out, tensor->dtype, tensor->scalar);
        return;
    }
    bw_tensor_borrow(tensor, out);
    bw_buffer_retain(tensor->buffer);
}

/* Safe to repeat, and on any tensor whose `buffer` is NULL. */
static inline void bw_tensor_release(bw_tensor *tensor) {
    bw_buffer_release(tensor->buffer);
    tensor->buffer = NULL;
}

/* The number of elements. It cannot overflow: every tensor has passed bw_shape_bytes. */
static inline int64_t bw_tensor_count(const bw_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

static inline bool bw_tensor_is_shared(const bw_tensor *tensor) {
    return tensor->buffer != NULL && (tensor->buffer->flags & BW_BUFFER_SHARED) != 0;
}

bool bw_tensor_is_contiguous(const bw_tensor *tensor);    /* C order, by NumPy's rule */
bool bw_tensor_repeats_elements(const bw_tensor *tensor); /* as a broadcast does */

static inline bool bw_has_shape(const bw_tensor *tensor, int rank, const int64_t shape[]) {
    if (tensor->rank != rank) return false;
    for (int axis = 0; axis < rank; axis++)
        if (tensor->shape[axis] != shape[axis]) return false;
    return true;
}

/* Whether the owner may write to each element in place: the buffer is unique, and no element
 * appears twice as in a broadcast. The layout may be any other. True of scalars. */
bool bw_tensor_is_unique(const bw_tensor *tensor);

/* The bytes that a tensor's elements lie in, as offsets from its data. */
typedef struct bw_extent {
    int64_t begin, end;
} bw_extent;

bw_extent bw_extent_of(const bw_tensor *tensor);

/* Whether the address ranges intersect. Two buffers may wrap the same foreign memory. */
bool bw_tensor_may_overlap(const bw_tensor *a, const bw_tensor *b);

/* Sets C-order strides from the dtype and the shape. */
void bw_tensor_set_contiguous_strides(bw_tensor *tensor);

/* Short text by value, for messages: `bw_shape_text(rank, shape).text`. */
typedef struct bw_label {
    char text[200];
} bw_label;

/* As in NumPy's messages: "(2,3)", "(4,)", "()". A negative size prints as "?". */
bw_label bw_shape_text(int rank, const int64_t shape[]);

#endif
