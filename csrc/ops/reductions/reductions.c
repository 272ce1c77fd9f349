/* Reductions, the positions of extremes, and running totals. An op's variant is its combiner. */
#include "ops/reductions/reductions.h"

#include <string.h>

#include "core/interrupts.h"
#include "core/threads.h"
#include "kernels/loops/reduce.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/results.h"
#include "ops/rules.h"

enum { LONG_AXIS = 64 };

static bw_status check_axis(const bw_infer *infer, int64_t axis) {
    if (axis >= 0 && axis < infer->in[0]->rank) return BW_OK;
    return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: %s has no axis %lld", infer->op->name,
                   bw_type_text(infer->in[0]).text, (long long)axis);
}

uint32_t bw_reduced_axes(const int64_t attrs[], int attr_count) {
    uint32_t axes = 0;
    for (int i = 1; i < attr_count; i++)
        axes |= 1U << attrs[i];
    return axes;
}

int bw_reduced_shape(int rank, const int64_t shape[], uint32_t axes, bool keepdims, int64_t reduced[]) {
    int kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (!(axes >> axis & 1))
            reduced[kept++] = shape[axis];
        else if (keepdims)
            reduced[kept++] = 1;
    }
    return kept;
}

static bool is_extreme(const bw_op *op) {
    return op->variant == BW_MAXIMUM || op->variant == BW_MINIMUM;
}

static bw_status fail_no_identity(const bw_op *op, bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "zero-size array to reduction operation %s which has no identity",
                   op->variant == BW_MAXIMUM ? "maximum" : "minimum");
}

static bw_status infer_reduce(bw_infer *infer) {
    const bw_type *in = infer->in[0];
    uint32_t axes = 0;
    for (int i = 1; i < infer->attr_count; i++) {
        const int64_t axis = infer->attrs[i];
        BW_TRY(check_axis(infer, axis));
        if (axes >> axis & 1) return bw_fail(infer->err, BW_VALUE_ERROR, "duplicate value in 'axis'");
        axes |= 1U << axis;
        if (!is_extreme(infer->op)) continue;
        if (in->shape[axis] == 0) return fail_no_identity(infer->op, infer->err);
        if (!bw_size_is_constant(in->shape[axis])) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    }
    /* Only a total down columns is rounded at each step. */
    const bool reduces_rows = in->rank == 0 || (axes >> (in->rank - 1) & 1) != 0;
    if ((reduces_rows || is_extreme(infer->op)) && bw_infer_widens(infer)) return BW_OK;
    infer->out->dtype = in->dtype;
    infer->out->rank = bw_reduced_shape(in->rank, in->shape, axes, infer->attrs[0] != 0, infer->out->shape);
    return BW_OK;
}

static bw_status run_reduce(const bw_call *call) {
    const bw_tensor *in = bw_in(call, 0);
    for (int i = 1; i < call->attr_count; i++) {
        if (in->shape[call->attrs[i]] == 0 && is_extreme(call->op))
            return fail_no_identity(call->op, call->err);
    }
    const uint32_t axes = bw_reduced_axes(call->attrs, call->attr_count);
    int64_t shape[BW_MAX_RANK];
    const int rank = bw_reduced_shape(in->rank, in->shape, axes, call->attrs[0] != 0, shape);
    BW_TRY(bw_tensor_new(in->dtype, rank, shape, bw_out(call, 0), call->err));
    return bw_reduce((bw_combiner)call->op->variant, in, axes, bw_out(call, 0)->data, call->err);
}

bool bw_op_is_reduction(const bw_op *op) {
    return op->run == run_reduce;
}

/* An op along one axis of a contiguous tensor, which it sees as having the shape (any, length, inner). */
typedef struct axis_job {
    const bw_combiner_loops *combine;
    bw_loop loop;
    const char *in;
    char *out;
    int64_t length, inner, item_size;
} axis_job;

static axis_job along_axis(const bw_tensor *tensor, int64_t axis, bw_combiner combiner) {
    const bw_loops *loops = bw_current_loops();
    axis_job job = {.combine = &loops->of[tensor->dtype]->combine[combiner],
                    .loop = loops->map[bw_combiner_op(combiner)][tensor->dtype],
                    .length = tensor->shape[axis],
                    .inner = 1,
                    .item_size = bw_dtype_size(tensor->dtype)};
    for (int64_t later = axis + 1; later < tensor->rank; later++)
        job.inner *= tensor->shape[later];
    return job;
}

static bw_status fail_empty_sequence(const bw_op *op, bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "attempt to get %s of an empty sequence", op->name);
}

static bw_status infer_locate(bw_infer *infer) {
    const bw_type *in = infer->in[0];
    const int64_t axis = infer->attrs[0];
    BW_TRY(check_axis(infer, axis));
    if (in->shape[axis] == 0) return fail_empty_sequence(infer->op, infer->err);
    if (!bw_size_is_constant(in->shape[axis])) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    infer->out->dtype = BW_INT64;
    infer->out->rank = bw_reduced_shape(in->rank, in->shape, 1U << axis, false, infer->out->shape);
    return BW_OK;
}

static void locate_extremes(void *context, int64_t begin, int64_t end) {
    const axis_job *job = context;
    int64_t *positions = (int64_t *)job->out;
    for (int64_t i = begin; i < end; i++) {
        const int64_t first =
            job->inner == 1 ? i * job->length : i / job->inner * job->length * job->inner + i % job->inner;
        positions[i] =
            job->combine->locate(job->in + first * job->item_size, job->inner * job->item_size, job->length);
    }
}

static void move_axis_later(const bw_tensor *tensor, int64_t axis, int64_t place, bw_tensor *view) {
    bw_tensor_borrow(tensor, view);
    for (int64_t i = axis; i <= place; i++) {
        view->shape[i] = tensor->shape[i < place ? i + 1 : axis];
        view->strides[i] = tensor->strides[i < place ? i + 1 : axis];
    }
}

static bw_status run_locate(const bw_call *call) {
    const bw_tensor *in = bw_in(call, 0);
    bw_tensor *out = bw_out(call, 0);
    const int64_t axis = call->attrs[0];
    if (in->shape[axis] == 0) return fail_empty_sequence(call->op, call->err);
    int64_t shape[BW_MAX_RANK];
    const int rank = bw_reduced_shape(in->rank, in->shape, 1U << axis, false, shape);
    BW_TRY(bw_tensor_new(BW_INT64, rank, shape, out, call->err));

    /* Vectors search only along contiguous elements, which repays a copy unless the axis is short. */
    const int64_t place = in->shape[axis] >= LONG_AXIS ? in->rank - 1 : axis;
    bw_tensor moved, dense;
    move_axis_later(in, axis, place, &moved);
    BW_TRY(bw_is_dense(&moved) ? bw_tensor_view(&moved, &dense, call->err)
                               : bw_map_copy(&moved, &dense, call->err));
    axis_job job = along_axis(&dense, place, (bw_combiner)call->op->variant);
    job.in = dense.data;
    job.out = out->data;
    const int64_t cost_of_starting = 64; /* in elements */
    const int64_t chunk = bw_items_per_chunk(BW_CHUNK_PLAIN, job.length + cost_of_starting);
    bw_parallel_for(bw_tensor_count(out), chunk, locate_extremes, &job);
    bw_tensor_release(&dense);
    return BW_OK;
}

static bw_status infer_accumulate(bw_infer *infer) {
    BW_TRY(check_axis(infer, infer->attrs[0]));
    if (infer->attrs[1] < 1 || infer->attrs[1] > BW_COMBINER_COUNT)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "accumulate: there is no combiner %lld",
                       (long long)infer->attrs[1]);
    *infer->out = *infer->in[0];
    return BW_OK;
}

enum { ELEMENTS_PER_POLL = 1 << 22, LONG_ROW = 512 };

/* Each later part is scanned in place, starting from the last result of the one before. */
static void scan_in_parts(const axis_job *job, char *out, const char *in) {
    const int64_t size = job->item_size;
    job->combine->scan(out, in, bw_lesser(job->length, ELEMENTS_PER_POLL));
    for (int64_t done = ELEMENTS_PER_POLL; done < job->length && !bw_is_interrupted();
         done += BW_CHUNK_VECTOR) {
        const int64_t count = bw_lesser(job->length - done, BW_CHUNK_VECTOR);
        char *last = out + (done - 1) * size;
        if (in != out) memcpy(last + size, in + done * size, (size_t)(count * size));
        job->combine->scan(last, last, count + 1);
    }
}

static void accumulate_slabs(void *context, int64_t begin, int64_t end) {
    const axis_job *job = context;
    const int64_t row_bytes = job->inner * job->item_size;
    for (int64_t slab = begin; slab < end; slab++) {
        const char *in = job->in + slab * job->length * row_bytes;
        char *out = job->out + slab * job->length * row_bytes;
        if (job->inner == 1) {
            scan_in_parts(job, out, in);
            continue;
        }
        memmove(out, in, row_bytes);
        for (int64_t row = 1; row < job->length; row++) {
            if (job->inner > LONG_ROW ? bw_is_interrupted() : bw_is_interrupted_at(row)) return;
            const void *operands[] = {out + (row - 1) * row_bytes, in + row * row_bytes};
            job->loop(out + row * row_bytes, operands, job->inner);
        }
    }
}

static bw_status run_accumulate(const bw_call *call) {
    axis_job job = along_axis(bw_in(call, 0), call->attrs[0], (bw_combiner)(call->attrs[1] - 1));
    BW_TRY(bw_result_like_input(call, &job.in));
    job.out = bw_out(call, 0)->data;
    const int64_t count = bw_tensor_count(bw_out(call, 0));
    if (count == 0) return BW_OK;
    const int64_t slab = job.length * job.inner;
    bw_parallel_for(count / slab, bw_items_per_chunk(BW_CHUNK_VECTOR, slab), accumulate_slabs, &job);
    return BW_OK;
}

static void emit_reduce(bw_batch *batch) {
    bw_batch_again_shifted(batch, 1);
}

static void emit_locate(bw_batch *batch) {
    bw_batch_again_shifted(batch, 0);
}

static void emit_accumulate(bw_batch *batch) {
    bw_batch_again(batch, BW_ATTRS(batch->node->attrs[0] + 1, batch->node->attrs[1]));
}

static const bw_batch_rule batch_reduce = {NULL, emit_reduce}, batch_locate = {NULL, emit_locate},
                           batch_accumulate = {NULL, emit_accumulate};

#define ONE_INPUT(op, least_attrs, most_attrs, combiner, kind, rule)                                         \
    BW_OP(op, .inputs = {1, 1}, .attrs = {least_attrs, most_attrs}, .results = 1, .variant = (combiner),     \
          .infer = infer_##kind, .run = run_##kind, .vjp = (rule), .batch = &batch_##kind)

ONE_INPUT(reduce_sum, 1, 1 + BW_MAX_RANK, BW_SUM, reduce, bw_vjp_reduce);
ONE_INPUT(reduce_prod, 1, 1 + BW_MAX_RANK, BW_PRODUCT, reduce, bw_vjp_reduce);
ONE_INPUT(reduce_max, 1, 1 + BW_MAX_RANK, BW_MAXIMUM, reduce, bw_vjp_reduce);
ONE_INPUT(reduce_min, 1, 1 + BW_MAX_RANK, BW_MINIMUM, reduce, bw_vjp_reduce);
ONE_INPUT(argmax, 1, 1, BW_MAXIMUM, locate, NULL);
ONE_INPUT(argmin, 1, 1, BW_MINIMUM, locate, NULL);
ONE_INPUT(accumulate, 2, 2, 0, accumulate, bw_vjp_accumulate);
