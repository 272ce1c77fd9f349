/* Ops that normalise each row along the last axis. An op's variant is its bw_row_op. */
#include "core/threads.h"
#include "ops/batch.h"
#include "ops/layout.h"
#include "ops/results.h"
#include "ops/vjp.h"

typedef struct row_job {
    bw_row_loop loop;
    bw_row_parameters parameters;
    const char *in;
    char *out;
    int64_t length, row_bytes;
} row_job;

static bw_status infer_rows(bw_infer *infer) {
    const bw_type *in = infer->in[0];
    bw_infer_widens(infer);
    if (!bw_dtype_is_float(bw_dtype_compute(in->dtype)))
        return bw_fail(infer->err, BW_TYPE_ERROR, "%s does not take %s", infer->op->name,
                       bw_dtype_name(in->dtype));
    if (in->rank == 0)
        return bw_fail(infer->err, BW_VALUE_ERROR, "%s needs at least one axis", infer->op->name);
    *infer->out = *in;
    return BW_OK;
}

static void normalize_rows(void *context, int64_t begin, int64_t end) {
    const row_job *job = context;
    for (int64_t row = begin; row < end; row++) {
        const int64_t offset = row * job->row_bytes;
        job->loop(job->out + offset, job->in + offset, job->length, &job->parameters);
    }
}

static bw_status run_rows(const bw_call *call, bw_row_parameters parameters) {
    row_job job = {.parameters = parameters};
    BW_TRY(bw_result_like_input(call, &job.in));
    const bw_tensor *out = bw_out(call, 0);
    const int64_t count = bw_tensor_count(out);
    if (count == 0) return BW_OK;
    job.loop = bw_current_loops()->of[out->dtype]->row[call->op->variant];
    job.out = out->data;
    job.length = out->shape[out->rank - 1];
    job.row_bytes = job.length * bw_dtype_size(out->dtype);
    const int64_t chunk = bw_items_per_chunk(BW_CHUNK_VECTOR, job.length);
    bw_parallel_for(count / job.length, chunk, normalize_rows, &job);
    return BW_OK;
}

static bw_status run_softmax(const bw_call *call) {
    return run_rows(call, (bw_row_parameters){0});
}

static bw_status fail_vector_shape(int input, int rank, const int64_t shape[], int64_t length,
                                   bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "layer_norm: the %s has shape %s, but the last axis needs %s",
                   input == 1 ? "scale" : "shift", bw_shape_text(rank, shape).text,
                   bw_shape_text(1, &length).text);
}

static bw_status infer_layer_norm(bw_infer *infer) {
    BW_TRY(infer_rows(infer));
    const int64_t length = infer->out->shape[infer->out->rank - 1];
    for (int i = 1; i <= 2; i++) {
        const bw_type *vector = infer->in[i];
        if (vector->dtype != infer->out->dtype)
            return bw_fail(infer->err, BW_INTERNAL_ERROR, "layer_norm: the inputs' dtypes differ");
        if (vector->rank != 1 || bw_sizes_proven_different(vector->shape[0], length))
            return fail_vector_shape(i, vector->rank, vector->shape, length, infer->err);
        if (!bw_sizes_proven_equal(vector->shape[0], length)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    }
    return BW_OK;
}

static bw_status run_layer_norm(const bw_call *call) {
    const int64_t length = bw_in(call, 0)->shape[bw_in(call, 0)->rank - 1];
    for (int i = 1; i <= 2; i++)
        if (bw_in(call, i)->shape[0] != length)
            return fail_vector_shape(i, 1, bw_in(call, i)->shape, length, call->err);

    bw_tensor scale, shift;
    BW_TRY(bw_tensor_contiguous(bw_in(call, 1), &scale, call->err));
    bw_status status = bw_tensor_contiguous(bw_in(call, 2), &shift, call->err);
    if (status == BW_OK) {
        status = run_rows(call, (bw_row_parameters){scale.data, shift.data, bw_attr_to_real(call->attrs[0])});
        bw_tensor_release(&shift);
    }
    bw_tensor_release(&scale);
    return status;
}

static bw_ssa *row_sums(bw_vjp *vjp, bw_ssa *x) {
    return bw_sum_along(vjp, x, bw_input_type(vjp, 0)->rank - 1);
}

static void vjp_softmax(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0], *y = bw_saved_result(vjp, 0);
    bw_ssa *expected = row_sums(vjp, BW_EMIT(vjp, "chain", g, y));
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", BW_EMIT(vjp, "subtract", g, expected), y));
}

static void vjp_log_softmax(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0], *total = row_sums(vjp, g);
    bw_ssa *probabilities = BW_EMIT(vjp, "exp", bw_saved_result(vjp, 0));
    bw_give(vjp, 0, BW_EMIT(vjp, "subtract", g, BW_EMIT(vjp, "chain", total, probabilities)));
}

static bw_ssa *row_means(bw_vjp *vjp, bw_ssa *x) {
    const bw_type *type = bw_input_type(vjp, 0);
    bw_ssa *length = bw_as_real(vjp, bw_saved_size(vjp, type->shape[type->rank - 1]));
    return BW_EMIT(vjp, "divide", row_sums(vjp, x), length);
}

static bw_ssa *centred(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "subtract", x, row_means(vjp, x));
}

static void vjp_layer_norm(bw_vjp *vjp) {
    bw_ssa *g = vjp->adjoints[0];
    bw_give(vjp, 2, g);
    if (!bw_wants(vjp, 0) && !bw_wants(vjp, 1)) return;
    bw_ssa *offsets = centred(vjp, bw_saved_input(vjp, 0));
    bw_ssa *variance = row_means(vjp, BW_EMIT(vjp, "multiply", offsets, offsets));
    bw_ssa *epsilon = bw_real(vjp, bw_attr_to_real(vjp->node->attrs[0]));
    bw_ssa *gain = BW_EMIT(vjp, "reciprocal", BW_EMIT(vjp, "sqrt", BW_EMIT(vjp, "add", variance, epsilon)));
    bw_ssa *normal = BW_EMIT(vjp, "multiply", offsets, gain);
    if (bw_wants(vjp, 1)) bw_give(vjp, 1, BW_EMIT(vjp, "chain", g, normal));
    if (!bw_wants(vjp, 0)) return;
    g = BW_EMIT(vjp, "chain", g, bw_saved_input(vjp, 1));
    bw_ssa *radial = BW_EMIT(vjp, "chain", row_means(vjp, BW_EMIT(vjp, "chain", g, normal)), normal);
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", BW_EMIT(vjp, "subtract", centred(vjp, g), radial), gain));
}

BW_OP(softmax, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_ROWWISE, .variant = BW_SOFTMAX,
      .infer = infer_rows, .run = run_softmax, .vjp = vjp_softmax, .batch = &bw_batch_rows);

BW_OP(log_softmax, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_ROWWISE, .variant = BW_LOG_SOFTMAX,
      .infer = infer_rows, .run = run_softmax, .vjp = vjp_log_softmax, .batch = &bw_batch_rows);

BW_OP(layer_norm, .inputs = {3, 3}, .attrs = {1, 1}, .results = 1,
      .traits = BW_TRAIT_ROWWISE | BW_TRAIT_REAL_ATTRS, .variant = BW_LAYER_NORM, .infer = infer_layer_norm,
      .run = run_layer_norm, .vjp = vjp_layer_norm, .batch = &bw_batch_rows);
