/* update and scatter, and their forms that write shared memory. Nothing is written until all is checked. */
#include "core/strided.h"
#include "ops/batch_rules.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/rules.h"

enum { TARGET, VALUE, FIRST_OPERAND };

static bw_status infer_target(bw_infer *infer) {
    if (infer->in[VALUE]->dtype != infer->in[TARGET]->dtype)
        return bw_infer_misuse(infer, "a value of the array's dtype");
    if (bw_op_is_store(infer->op)) bw_infer_may_raise(infer, BW_VALUE_ERROR); /* read-only */
    *infer->out = *infer->in[TARGET];
    return BW_OK;
}

bw_status bw_check_destination(const bw_tensor *x, bw_error *err) {
    if ((x->buffer->flags & BW_BUFFER_ALIGNED_COPY) != 0)
        return bw_fail(
            err, BW_REFUSAL,
            "a graph cannot write to a byte-swapped or unaligned array. Pass a copy in native order, "
            "such as `x.astype(x.dtype.name)`.");
    if ((x->buffer->flags & BW_BUFFER_READ_ONLY) != 0 || bw_tensor_repeats_elements(x))
        return bw_fail(err, BW_VALUE_ERROR, "assignment destination is read-only");
    return BW_OK;
}

/* Makes the result a tensor that may be written, with the target's contents if `keeps_contents`. */
static bw_status open_target(const bw_call *call, bool keeps_contents) {
    const bw_tensor *x = bw_in(call, TARGET);
    bool in_place = bw_op_is_store(call->op) && bw_tensor_is_shared(x);
    BW_TRY(in_place ? bw_check_destination(x, call->err) : bw_claim_first_input(call, &in_place));
    if (in_place) return bw_run_identity(call);
    if (keeps_contents) return bw_tensor_copy(x, bw_out(call, 0), call->err);
    return bw_tensor_new(x->dtype, x->rank, x->shape, bw_out(call, 0), call->err);
}

static void report_write(const bw_tensor *target) {
    if (target->buffer != NULL && (target->buffer->flags & BW_BUFFER_VARIABLE) != 0)
        bw_buffer_changed(target->buffer);
}

bw_status bw_fail_assignment(int value_rank, const int64_t value_shape[], int rank, const int64_t shape[],
                             bw_error *err) {
    if (rank == 0) return bw_fail(err, BW_VALUE_ERROR, "setting an array element with a sequence.");
    int dropped = 0;
    while (value_rank - dropped > rank && value_shape[dropped] == 1)
        dropped++;
    return bw_fail(err, BW_VALUE_ERROR, "could not broadcast input array from shape %s into shape %s",
                   bw_shape_text(value_rank - dropped, value_shape + dropped).text,
                   bw_shape_text(rank, shape).text);
}

static bw_status infer_update(bw_infer *infer) {
    const bw_type *value = infer->in[VALUE];
    bw_type part;
    BW_TRY(infer_target(infer));
    BW_TRY(bw_infer_index(infer, infer->in[TARGET], FIRST_OPERAND, &part));
    if (bw_infer_may_stretch(infer, value, &part)) return BW_OK;
    return bw_fail_assignment(value->rank, value->shape, part.rank, part.shape, infer->err);
}

/* For two tensors of one shape. */
static bool are_same_view(const bw_tensor *a, const bw_tensor *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return a->data == b->data;
}

static bw_status assign(const bw_tensor *part, const bw_tensor *value, bw_error *err) {
    if (part->rank == 0 && value->rank == 0) {
        bw_scalar_store(part->dtype, part->data, value->scalar);
        return BW_OK;
    }
    bw_tensor source;
    if (!bw_broadcast_to(value, part->rank, part->shape, &source))
        return bw_fail_assignment(value->rank, value->shape, part->rank, part->shape, err);
    if (!bw_tensor_is_shared(part) || !bw_tensor_may_overlap(part, value)) {
        bw_copy_elements(part, &source);
    } else if (!are_same_view(part, &source)) {
        bw_tensor snapshot;
        BW_TRY(bw_tensor_copy(value, &snapshot, err));
        bw_broadcast_to(&snapshot, part->rank, part->shape, &source);
        bw_copy_elements(part, &source);
        bw_tensor_release(&snapshot);
    }
    return BW_OK;
}

static bw_status run_update(const bw_call *call) {
    bool selects_all = call->in_count == FIRST_OPERAND;
    BW_TRY(open_target(call, !selects_all));
    const bw_tensor *target = bw_out(call, 0);
    bw_tensor part;
    BW_TRY(bw_index_view(call, target, FIRST_OPERAND, &part));
    BW_TRY(assign(&part, bw_in(call, VALUE), call->err));
    report_write(target);
    return BW_OK;
}

bool bw_op_is_slice_update(const bw_op *op) {
    return op->run == run_update;
}

static bw_status fail_scatter(bw_scatter_mode mode, bw_label value, bw_label selected, bw_error *err) {
    if (mode != BW_SCATTER_REPLACE)
        return bw_fail(err, BW_VALUE_ERROR, "array is not broadcastable to correct shape");
    return bw_fail(
        err, BW_VALUE_ERROR,
        "shape mismatch: value array of shape %s could not be broadcast to indexing result of shape %s",
        value.text, selected.text);
}

/* An assignment drops a value's surplus leading axes of size one, and `ufunc.at` does not. */
static bool rank_fits(bw_scatter_mode mode, int value_rank, int selected_rank) {
    return mode == BW_SCATTER_REPLACE || value_rank <= selected_rank;
}

static bw_status infer_scatter(bw_infer *infer) {
    if (infer->attrs[0] < 0 || infer->attrs[0] >= BW_SCATTER_MODES)
        return bw_infer_misuse(infer, "a combiner");
    bw_scatter_mode mode = (bw_scatter_mode)infer->attrs[0];
    const bw_type *value = infer->in[VALUE];
    bw_type selected;
    BW_TRY(bw_infer_selection(infer, FIRST_OPERAND, &selected));
    BW_TRY(infer_target(infer));
    if (rank_fits(mode, value->rank, selected.rank) && bw_infer_may_stretch(infer, value, &selected))
        return BW_OK;
    return fail_scatter(mode, bw_shape_text(value->rank, value->shape),
                        bw_shape_text(selected.rank, selected.shape), infer->err);
}

static bw_status write_selection(const bw_selection *selection, const bw_tensor *target,
                                 const bw_tensor *source, bw_scatter_mode mode, bw_error *err) {
    bw_tensor packed;
    bw_tensor snapshot;
    snapshot.buffer = NULL;
    if (bw_tensor_may_overlap(source, target) || !bw_selection_pack(selection, source, &packed)) {
        BW_TRY(bw_tensor_copy(source, &snapshot, err));
        bw_selection_pack(selection, &snapshot, &packed);
    }
    bw_selection_write(selection, target, &packed, mode);
    bw_tensor_release(&snapshot);
    report_write(target);
    return BW_OK;
}

static bw_status run_scatter(const bw_call *call) {
    bw_scatter_mode mode = (bw_scatter_mode)call->attrs[0];
    BW_TRY(open_target(call, true));
    const bw_tensor *target = bw_out(call, 0);
    const bw_tensor *value = bw_in(call, VALUE);
    bw_selection selection;
    BW_TRY(bw_selection_start(call, FIRST_OPERAND, target, &selection));
    bw_tensor source;
    bool fits = rank_fits(mode, value->rank, selection.rank) &&
                bw_broadcast_to(value, selection.rank, selection.shape, &source);

    /* If both are wrong, an assignment reports the value and `ufunc.at` the indices. */
    bw_status status = BW_OK;
    if (fits || mode != BW_SCATTER_REPLACE)
        status = bw_selection_locate(call, FIRST_OPERAND, target, &selection);
    if (status == BW_OK)
        status = fits ? write_selection(&selection, target, &source, mode, call->err)
                      : fail_scatter(mode, bw_shape_text(value->rank, value->shape),
                                     bw_shape_text(selection.rank, selection.shape), call->err);
    bw_buffer_release(selection.scratch);
    return status;
}

#define WRITE_OP(op, least_inputs, least_attrs, trait, written, kind)                                        \
    BW_OP(op, .inputs = {least_inputs, BW_VARIADIC}, .attrs = {least_attrs, BW_VARIADIC}, .results = 1,      \
          .traits = (trait) | BW_TRAIT_MOVES_ELEMENTS, .writes = (written), .infer = infer_##kind,           \
          .run = run_##kind, .vjp = bw_vjp_##kind, .batch = (written) == 0 ? &bw_batch_##kind : NULL)

WRITE_OP(update, 2, 0, BW_TRAIT_IN_PLACE, 0, update);
WRITE_OP(store, 2, 0, 0, BW_RESOURCE_ELEMENTS, update);
WRITE_OP(scatter, 3, 2, BW_TRAIT_IN_PLACE, 0, scatter);
WRITE_OP(store_scatter, 3, 2, 0, BW_RESOURCE_ELEMENTS, scatter);
