/* Basic indexing, for `index` and for the ops that take its items. */
#ifndef BW_OPS_INDEXING_INDEX_H
#define BW_OPS_INDEXING_INDEX_H

#include "ir/op.h"
#include "ops/index_items.h"

/* The positions that a slice selects. `step` is 1 unless there are several, and `start` 0 if there are none.
 */
typedef struct bw_slice {
    int64_t start;
    int64_t step;
    int64_t length;
} bw_slice;

bool bw_op_is_slice_update(const bw_op *op); /* `update` or `store` */

/* Fails unless a store may write to this shared tensor. */
bw_status bw_check_destination(const bw_tensor *x, bw_error *err);

/* The type of `x[items]`. The items are the op's attributes, and their operands its inputs from `first` on.
 */
bw_status bw_infer_index(bw_infer *infer, const bw_type *x, int first, bw_type *out);

/* Borrows `x[items]`, likewise. */
bw_status bw_index_view(const bw_call *call, const bw_tensor *x, int first, bw_tensor *view);

/* Applies one slice item to a sequence of `size`. `*input` moves past its operands. */
bw_status bw_read_slice(const bw_call *call, int64_t item, int *input, int64_t size, bw_slice *slice);

/* Counts a negative index from the end. Returns whether it is in range, and leaves it alone if not. */
static inline bool bw_wrap_index(int64_t *index, int64_t size) {
    if (*index < -size || *index >= size) return false;
    if (*index < 0) *index += size;
    return true;
}

bw_status bw_fail_out_of_bounds(int64_t index, int64_t axis, int64_t size, bw_error *err);
bw_status bw_fail_assignment(int value_rank, const int64_t value_shape[], int rank, const int64_t shape[],
                             bw_error *err);
bw_status bw_fail_too_many_indices(int rank, int count, bw_error *err);

#endif
