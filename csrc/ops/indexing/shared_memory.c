/* The ops that move a tensor into or out of shared memory, or observe it. Stores are in updates.c. */
#include <stdlib.h>

#include "core/strided.h"
#include "kernels/loops/map.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/vjp.h"

static bw_status run_copy(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    const size_t bytes = (size_t)(bw_tensor_count(x) * bw_dtype_size(x->dtype));
    if (bw_can_reuse(call, 0) && bw_tensor_is_contiguous(x) && !bw_buffer_dwarfs(x->buffer, bytes))
        return bw_run_identity(call);
    return bw_map_copy(x, bw_out(call, 0), call->err);
}

static bw_status run_detach(const bw_call *call) {
    return bw_tensor_is_shared(bw_in(call, 0)) ? bw_run_identity(call) : run_copy(call);
}

static bw_status run_snapshot(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    return bw_tensor_is_shared(x) ? bw_tensor_copy(x, bw_out(call, 0), call->err) : bw_run_identity(call);
}

static bw_status run_pin(const bw_call *call) {
    BW_TRY(run_detach(call));
    bw_tensor *out = bw_out(call, 0);
    if (!bw_tensor_is_shared(out)) out->buffer->flags |= BW_BUFFER_SHARED;
    return BW_OK;
}

static bw_status infer_bool(bw_infer *infer) {
    *infer->out = bw_scalar_type(BW_BOOL);
    return BW_OK;
}

static bool is_same_array(const bw_tensor *a, const bw_tensor *b) {
    if (a->data != b->data || a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] || a->strides[axis] != b->strides[axis]) return false;
    return bw_tensor_count(a) > 0;
}

static bw_status run_any_same_array(const bw_call *call) {
    bool found = false;
    for (int i = 0; !found && i < call->in_count; i++)
        for (int j = 0; !found && j < i; j++)
            found = is_same_array(bw_in(call, i), bw_in(call, j));
    bw_tensor_set_scalar(bw_out(call, 0), BW_BOOL, (bw_scalar){.u64 = found});
    return BW_OK;
}

static bw_status run_is_c_ordered(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    bool is_ordered = true;
    int64_t outer_stride = INT64_MAX;
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->shape[axis] <= 1) continue;
        int64_t stride = llabs(x->strides[axis]);
        is_ordered = is_ordered && stride <= outer_stride;
        outer_stride = stride;
    }
    bw_tensor_set_scalar(bw_out(call, 0), BW_BOOL, (bw_scalar){.u64 = is_ordered});
    return BW_OK;
}

#define MEMORY_OP(op, op_traits, read, run_function, batching)                                               \
    BW_OP(op, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_DISTINCT | (op_traits), .reads = (read),    \
          .infer = bw_infer_same_type, .run = (run_function), .vjp = bw_vjp_alias,                           \
          .batch = &bw_batch_##batching)

MEMORY_OP(load, BW_TRAIT_LOAD, BW_RESOURCE_ELEMENTS, bw_run_identity, rows);
MEMORY_OP(copy, 0, 0, run_copy, rows);
MEMORY_OP(detach, 0, 0, run_detach, rows);
MEMORY_OP(snapshot, BW_TRAIT_SNAPSHOT, BW_RESOURCE_ELEMENTS, run_snapshot, rows);
MEMORY_OP(pin, 0, 0, run_pin, never);

BW_OP(is_c_ordered, .inputs = {1, 1}, .results = 1, .infer = infer_bool, .run = run_is_c_ordered,
      .batch = &bw_batch_never);

BW_OP(any_same_array, .inputs = {2, BW_VARIADIC}, .results = 1, .infer = infer_bool,
      .run = run_any_same_array, .batch = &bw_batch_never);
