/* Broadcasting, walking and copying tensors of any layout. */
#ifndef BW_CORE_STRIDED_H
#define BW_CORE_STRIDED_H

#include "core/tensor.h"

/* The ValueError of a NumPy ufunc, for an array of tensors or of types. */
typedef bw_label (*bw_shape_namer)(const void *operands, int position);
bw_status bw_fail_to_broadcast(const void *operands, int count, bw_shape_namer name_shape, bw_error *err);

/* The shape that all operands broadcast to, or that error. */
bw_status bw_broadcast_shapes(const bw_tensor *const operands[], int count, int *rank, int64_t shape[],
                              bw_error *err);

/* Borrows `tensor` stretched to `shape`, or returns false. As in an assignment, surplus leading
 * axes of size one are dropped. `view` must not be `tensor`. */
bool bw_broadcast_to(const bw_tensor *tensor, int rank, const int64_t shape[], bw_tensor *view);

#define BW_WALK_OPERANDS 4

/* Visits tensors of one shape together, in C order, a row at a time. Axes are merged where all
 * operands allow, so contiguous tensors are a single row.
 *
 *     bw_walk walk;
 *     for (bool more = bw_walk_start(&walk, operands, 2); more; more = bw_walk_next(&walk))
 *         row(walk.data[0], walk.step[0], walk.data[1], walk.step[1], walk.length);
 */
typedef struct bw_walk {
    char *data[BW_WALK_OPERANDS];   /* each operand's current row */
    int64_t step[BW_WALK_OPERANDS]; /* bytes between the elements of a row */
    int64_t length;                 /* elements in a row */
    int64_t rows;
    int count;
    int outer_rank;
    int64_t position[BW_MAX_RANK]; /* the outer axes, innermost first */
    int64_t shape[BW_MAX_RANK];
    int64_t strides[BW_MAX_RANK][BW_WALK_OPERANDS];
} bw_walk;

/* False if there are no elements. */
bool bw_walk_start(bw_walk *walk, const bw_tensor *const operands[], int count);

/* Goes to a row below `walk->rows`, so that threads can each take a part with a copy. */
void bw_walk_seek(bw_walk *walk, int64_t row);

static inline bool bw_walk_next(bw_walk *walk) {
    for (int axis = 0; axis < walk->outer_rank; axis++) {
        bool wraps = ++walk->position[axis] == walk->shape[axis];
        int64_t steps = wraps ? 1 - walk->shape[axis] : 1;
        for (int i = 0; i < walk->count; i++)
            walk->data[i] += steps * walk->strides[axis][i];
        if (!wraps) return true;
        walk->position[axis] = 0;
    }
    return false;
}

/* Copies `length` elements of `size` bytes. The two rows must not overlap. */
void bw_copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t length,
                 int64_t size);

/* Copies between tensors of one dtype and shape that do not overlap. */
void bw_copy_elements(const bw_tensor *to, const bw_tensor *from);

/* A new C-contiguous tensor with the same contents. */
bw_status bw_tensor_copy(const bw_tensor *tensor, bw_tensor *out, bw_error *err);

/* An owned C-contiguous tensor: a view if `tensor` is contiguous already, else a copy. */
bw_status bw_tensor_contiguous(const bw_tensor *tensor, bw_tensor *out, bw_error *err);

#endif
