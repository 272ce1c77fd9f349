/* What the ops that rearrange elements have in common. */
#ifndef BW_OPS_LAYOUT_H
#define BW_OPS_LAYOUT_H

#include "ir/op.h"

/* Makes a borrowed view of the first input the result. At that input's last use its reference moves over,
 * so that a view of a unique tensor is unique too. */
static inline bw_status bw_give_view(const bw_call *call, const bw_tensor *view) {
    if (view->rank == 0 || view->buffer == NULL || !bw_is_last_use(call, 0))
        return bw_tensor_view(view, bw_out(call, 0), call->err);
    bw_tensor_borrow(view, bw_out(call, 0));
    call->in[0]->tensor.buffer = NULL;
    return BW_OK;
}

bw_status bw_infer_same_type(bw_infer *infer); /* for an op that changes only where the elements lie */

static inline bw_status bw_run_identity(const bw_call *call) {
    bw_take(call, 0, call->out[0]);
    return BW_OK;
}

/* Borrows `tensor` under a shape with as many elements, or returns false if that takes a copy. */
bool bw_reshape_view(const bw_tensor *tensor, int rank, const int64_t shape[], bw_tensor *view);

/* Whether the first input can be overwritten. A later input that is a dying view of it, as in
 * `x[i] = x[i - 1]`, is first replaced with a copy, which is cheaper than copying all of `x`. */
bw_status bw_claim_first_input(const bw_call *call, bool *claimed);

/* Whether two tensors have the same shape in every run. */
bool bw_shapes_proven_equal(const bw_type *a, const bw_type *b);

/* Whether two static sizes can be equal. If only a run can tell, records a ValueError. */
bool bw_infer_may_equal(bw_infer *infer, int64_t a, int64_t b);

/* Whether `from` can be stretched to `to`, surplus leading axes of size one aside. Records likewise.
 * A message lists every size, so with any symbol the failure waits for the run. */
bool bw_infer_may_stretch(bw_infer *infer, const bw_type *from, const bw_type *to);

/* Takes the result's shape from the inputs from `first` on. */
bw_status bw_infer_shape_inputs(bw_infer *infer, int first);

/* Reads the inputs from `first` on as a shape, and returns its rank. */
int bw_read_shape_inputs(const bw_call *call, int first, int64_t shape[]);

/* Fails if the result has too many axes, or constant sizes that no array can have. */
bw_status bw_check_rank(int rank, bw_error *err);
bw_status bw_check_total_size(const bw_type *type, bw_error *err);

/* For an op that computes. If an input is float16, this is true and inference is over: the builder makes the
 * op on float32 between casts, which rounds each result once. */
bool bw_infer_widens(bw_infer *infer);

/* The BW_INTERNAL_ERROR for inputs or attributes that break the op's definition. */
bw_status bw_infer_misuse(const bw_infer *infer, const char *expected);

#endif
