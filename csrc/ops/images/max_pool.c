/* Max pooling chooses among values by their keys, which as a rule are the same array. It is linear in the
 * values, so it and its transpose are each other's gradients. */
#include "kernels/convolution/pooling.h"
#include "kernels/loops/map.h"
#include "ops/images/images.h"
#include "ops/layout.h"

enum { KEYS, VALUES };

static bw_status fail_shapes(int rank, const int64_t keys[], const int64_t values[], bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "max pooling: the shapes %s and %s do not fit",
                   bw_shape_text(rank, keys).text, bw_shape_text(rank, values).text);
}

/* Pooled values have spatial sizes of their own. */
static bool must_match(int axis, int rank, bool are_pooled) {
    return !are_pooled || axis == 0 || axis == rank - 1;
}

static bw_status infer_pooling(bw_infer *infer, bool unpools) {
    const bw_type *keys = infer->in[KEYS], *values = infer->in[VALUES];
    const int spatial = keys->rank - 2;
    BW_TRY(bw_infer_images(infer, unpools ? spatial : 2 * spatial));
    *infer->out = *keys;
    for (int axis = 0; axis < keys->rank; axis++) {
        if (must_match(axis, keys->rank, unpools) &&
            !bw_infer_may_equal(infer, keys->shape[axis], values->shape[axis]))
            return fail_shapes(keys->rank, keys->shape, values->shape, infer->err);
    }
    for (int i = 0; !unpools && i < spatial; i++)
        BW_TRY(bw_infer_size(infer, BW_IMAGE_OPERANDS + spatial + i, &infer->out->shape[1 + i]));
    return bw_check_total_size(infer->out, infer->err);
}

static bw_status infer_pool(bw_infer *infer) {
    return infer_pooling(infer, false);
}

static bw_status infer_unpool(bw_infer *infer) {
    return infer_pooling(infer, true);
}

/* All but the addresses. */
static bw_status describe(const bw_call *call, const bw_tensor *pooled, bw_pooling *problem) {
    const bw_tensor *keys = bw_in(call, KEYS);
    const int spatial = keys->rank - 2;
    *problem =
        (bw_pooling){.dtype = keys->dtype, .images = keys->shape[0], .channels = keys->shape[spatial + 1]};
    bw_read_spatial(keys->shape + 1, spatial, 1, problem->sizes);
    bw_read_spatial(pooled->shape + 1, spatial, 1, problem->pooled_sizes);
    bw_read_spatial(call->attrs, spatial, 1, problem->strides);
    bw_read_spatial(call->attrs + spatial, spatial, 1, problem->window);
    bw_read_padding(call, problem->padding);
    for (int axis = 0; axis < 2; axis++)
        BW_TRY(bw_check_span(problem->pooled_sizes[axis], problem->strides[axis], problem->window[axis], 1,
                             problem->padding[axis], call->err));
    return BW_OK;
}

static bw_status make_dense(const bw_tensor *tensor, bw_tensor *out, bw_error *err) {
    return bw_is_dense(tensor) ? bw_tensor_view(tensor, out, err) : bw_map_copy(tensor, out, err);
}

static bw_status make_result(const bw_call *call, bool unpools) {
    const bw_tensor *keys = bw_in(call, KEYS), *values = bw_in(call, VALUES);
    const int rank = keys->rank;
    int64_t shape[2 + BW_MOST_SPATIAL_AXES];
    for (int axis = 0; axis < rank; axis++) {
        if (must_match(axis, rank, unpools) && keys->shape[axis] != values->shape[axis])
            return fail_shapes(rank, keys->shape, values->shape, call->err);
        shape[axis] = keys->shape[axis];
    }
    if (!unpools) bw_read_shape_inputs(call, BW_IMAGE_OPERANDS + rank - 2, shape + 1);
    return bw_tensor_new(keys->dtype, rank, shape, bw_out(call, 0), call->err);
}

static bw_status run_pooling(const bw_call *call, bool unpools) {
    BW_TRY(make_result(call, unpools));
    const bw_tensor *out = bw_out(call, 0);
    if (bw_tensor_count(out) == 0) return BW_OK;
    bw_pooling problem;
    BW_TRY(describe(call, unpools ? bw_in(call, VALUES) : out, &problem));
    bw_tensor keys, given;
    BW_TRY(make_dense(bw_in(call, KEYS), &keys, call->err));
    const bool are_keys = call->in[KEYS] == call->in[VALUES];
    const bw_status status = make_dense(are_keys ? &keys : bw_in(call, VALUES), &given, call->err);
    if (status == BW_OK) {
        problem.keys = keys.data;
        problem.values = unpools ? out->data : given.data;
        problem.pooled = unpools ? given.data : out->data;
        (unpools ? bw_max_unpool : bw_max_pool)(&problem);
        bw_tensor_release(&given);
    }
    bw_tensor_release(&keys);
    return status;
}

static bw_status run_pool(const bw_call *call) {
    return run_pooling(call, false);
}

static bw_status run_unpool(const bw_call *call) {
    return run_pooling(call, true);
}

static void give_values(bw_vjp *vjp, const char *transpose, bool takes_sizes) {
    if (!bw_wants(vjp, VALUES)) return;
    const bw_type *type = bw_input_type(vjp, VALUES);
    bw_ssa *inputs[BW_IMAGE_OPERANDS + 2 * BW_MOST_SPATIAL_AXES] = {bw_saved_input(vjp, KEYS),
                                                                    vjp->adjoints[0]};
    int count = BW_IMAGE_OPERANDS;
    for (; count < BW_IMAGE_OPERANDS + type->rank - 2; count++)
        inputs[count] = bw_saved_input(vjp, count);
    for (int axis = 1; takes_sizes && axis < type->rank - 1; axis++)
        inputs[count++] = bw_saved_size(vjp, type->shape[axis]);
    bw_give(vjp, VALUES, bw_emit(vjp, transpose, inputs, count, vjp->node->attrs, vjp->node->attr_count));
}

static void vjp_pool(bw_vjp *vjp) {
    give_values(vjp, "max_unpool", false);
}

static void vjp_unpool(bw_vjp *vjp) {
    give_values(vjp, "max_pool", true);
}

static void batch_pooling(bw_batch *batch) {
    bw_batch_images(batch, BW_IMAGE_OPERANDS);
}

static const bw_batch_rule batch_rule = {bw_plan_images, batch_pooling};

BW_OP(max_pool, .inputs = {4, 6}, .attrs = {2, 4}, .results = 1, .infer = infer_pool, .batch = &batch_rule,
      .run = run_pool, .vjp = vjp_pool);
BW_OP(max_unpool, .inputs = {3, 4}, .attrs = {2, 4}, .results = 1, .infer = infer_unpool,
      .batch = &batch_rule, .run = run_unpool, .vjp = vjp_unpool);
