/* nonzero and repeat_indices: indices whose number depends on the data. */
#include "core/interrupts.h"
#include "core/strided.h"
#include "kernels/loops/indexed.h"
#include "ops/layout.h"

static bw_status infer_nonzero(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    if (x->rank == 0)
        return bw_fail(
            infer->err, BW_VALUE_ERROR,
            "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.");
    const bw_tensor *constant = bw_infer_constant(infer, 0);
    int64_t found = bw_type_count(x) == 0 ? 0 : BW_ANY_SIZE;
    if (constant != NULL && bw_tensor_is_contiguous(constant))
        found = bw_count_nonzero(x->dtype, constant->data, bw_tensor_count(constant));
    *infer->out = (bw_type){.dtype = BW_INT64, .rank = 2, .shape = {x->rank, found}};
    return BW_OK;
}

/* Turns the flat positions in the first row of `coordinates` into one row for each axis of `x`. */
static void unravel(const bw_tensor *x, int64_t *coordinates, int64_t found) {
    for (int axis = x->rank - 1; axis > 0 && !bw_is_interrupted(); axis--) {
        int64_t size = x->shape[axis];
        int64_t row = 0, start = 0;
        for (int64_t i = 0; i < found; i++) {
            if (bw_is_interrupted_at(i)) return;
            int64_t flat = coordinates[i];
            /* Neighbours mostly share a row, which saves the division. */
            if ((uint64_t)(flat - start) >= (uint64_t)size) {
                row = flat / size;
                start = row * size;
            }
            coordinates[axis * found + i] = flat - start;
            coordinates[i] = row;
        }
    }
}

static bw_status run_nonzero(const bw_call *call) {
    bw_tensor x;
    BW_TRY(bw_tensor_contiguous(bw_in(call, 0), &x, call->err));
    int64_t count = bw_tensor_count(&x);
    int64_t found = bw_count_nonzero(x.dtype, x.data, count);
    bw_tensor *out = bw_out(call, 0);
    bw_status status = bw_tensor_new(BW_INT64, 2, (int64_t[]){x.rank, found}, out, call->err);
    if (status == BW_OK) {
        bw_find_nonzero(x.dtype, x.data, count, (int64_t *)out->data, found);
        unravel(&x, (int64_t *)out->data, found);
    }
    bw_tensor_release(&x);
    return status;
}

static int64_t count_at(const bw_tensor *counts, int64_t position) {
    return *(const int64_t *)(counts->data + position * counts->strides[0]);
}

static bw_status sum_counts(const bw_tensor *counts, int64_t *total, bw_error *err) {
    *total = 0;
    for (int64_t position = 0; position < counts->shape[0]; position++) {
        int64_t count = count_at(counts, position);
        if (count < 0 && counts->shape[0] > 1)
            return bw_fail(err, BW_VALUE_ERROR, "repeats may not contain negative values.");
        if (count < 0 || __builtin_add_overflow(*total, count, total))
            return bw_fail(err, BW_VALUE_ERROR, "negative dimensions are not allowed");
    }
    return BW_OK;
}

static bw_status infer_repeat_indices(bw_infer *infer) {
    if (infer->in[0]->dtype != BW_INT64 || infer->in[0]->rank != 1)
        return bw_infer_misuse(infer, "an int64 vector");
    *infer->out = (bw_type){.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    const bw_tensor *counts = bw_infer_constant(infer, 0);
    if (counts == NULL)
        bw_infer_may_raise(infer, BW_VALUE_ERROR);
    else
        BW_TRY(sum_counts(counts, &infer->out->shape[0], infer->err));
    return bw_check_total_size(infer->out, infer->err);
}

static bw_status run_repeat_indices(const bw_call *call) {
    const bw_tensor *counts = bw_in(call, 0);
    int64_t total;
    BW_TRY(sum_counts(counts, &total, call->err));
    BW_TRY(bw_tensor_new(BW_INT64, 1, &total, bw_out(call, 0), call->err));
    int64_t *indices = (int64_t *)bw_out(call, 0)->data;
    int64_t written = 0;
    /* Bounded by the total, since another thread may change shared counts meanwhile. */
    for (int64_t position = 0; position < counts->shape[0]; position++) {
        for (int64_t left = count_at(counts, position); left > 0 && written < total; left--) {
            if (bw_is_interrupted_at(written)) return BW_OK;
            indices[written++] = position;
        }
    }
    return BW_OK;
}

BW_OP(nonzero, .inputs = {1, 1}, .results = 1, .infer = infer_nonzero, .run = run_nonzero);

BW_OP(repeat_indices, .inputs = {1, 1}, .results = 1, .infer = infer_repeat_indices,
      .run = run_repeat_indices);
