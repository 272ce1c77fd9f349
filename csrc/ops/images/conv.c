/* Convolution relates three arrays: images, a kernel and filtered images. Each of these ops takes two of them
 * and gives the third, which is its variant. So their gradients are one another. */
#include <inttypes.h>
#include <string.h>

#include "ops/images/images.h"
#include "ops/layout.h"

typedef enum role { IMAGES, KERNEL, FILTERED, ROLES } role;

static const struct {
    const char *op;
    role inputs[BW_IMAGE_OPERANDS];
} makers[ROLES] = {
    [IMAGES] = {"conv_transpose", {FILTERED, KERNEL}},
    [KERNEL] = {"conv_kernel", {IMAGES, FILTERED}},
    [FILTERED] = {"conv", {IMAGES, KERNEL}},
};

/* The inputs give all of the result's sizes but one: the number of images, or of a kernel's filters. */
static int first_given_axis(role made) {
    return made == KERNEL ? 0 : 1;
}

static int first_size_input(int rank) {
    return BW_IMAGE_OPERANDS + rank - 2;
}

static void inherit_size(role made, int rank, const int64_t first[], const int64_t second[], int64_t out[]) {
    if (made == KERNEL)
        out[rank - 1] = second[rank - 1];
    else
        out[0] = first[0];
}

/* Works on symbols too, and sets `is_unproven` if a run may yet fail. */
static bw_status check_shapes(int rank, const int64_t *const shapes[ROLES], bool *is_unproven,
                              bw_error *err) {
    const int64_t channels = shapes[IMAGES][rank - 1], width = shapes[KERNEL][rank - 2];
    const int64_t filters = shapes[KERNEL][rank - 1], filtered = shapes[FILTERED][rank - 1];
    const bool are_known =
        bw_size_is_constant(channels) && bw_size_is_constant(width) && bw_size_is_constant(filters);
    *is_unproven =
        shapes[IMAGES][0] != shapes[FILTERED][0] || filters != filtered || (!are_known && channels != width);
    if (bw_sizes_proven_different(shapes[IMAGES][0], shapes[FILTERED][0]))
        return bw_fail(err, BW_VALUE_ERROR, "a convolution cannot turn %" PRId64 " images into %" PRId64,
                       shapes[IMAGES][0], shapes[FILTERED][0]);
    if (bw_sizes_proven_different(filters, filtered))
        return bw_fail(err, BW_VALUE_ERROR,
                       "the kernel's last axis has size %" PRId64 ", and that of the images %" PRId64,
                       filters, filtered);
    if (!are_known || channels == width || (channels == 0 && filters == 0)) return BW_OK;
    if (width == 0 || channels == 0 || channels % width != 0)
        return bw_fail(err, BW_VALUE_ERROR,
                       "the kernel takes %" PRId64 " channels in each group, but the input has %" PRId64,
                       width, channels);
    if (filters % (channels / width) == 0) return BW_OK;
    return bw_fail(err, BW_VALUE_ERROR,
                   "the kernel takes %" PRId64 " of the input's %" PRId64
                   " channels at a time, but its %" PRId64 " filters do not split into %" PRId64 " groups",
                   width, channels, filters, channels / width);
}

static bw_status infer_conv(bw_infer *infer) {
    const role made = (role)infer->op->variant;
    const int rank = infer->in[0]->rank;
    BW_TRY(bw_infer_images(infer, 2 * rank - 3));
    int64_t *shape = infer->out->shape;
    for (int i = 0; i < rank - 1; i++)
        BW_TRY(bw_infer_size(infer, first_size_input(rank) + i, &shape[first_given_axis(made) + i]));
    inherit_size(made, rank, infer->in[0]->shape, infer->in[1]->shape, shape);

    const int64_t *shapes[ROLES] = {shape, shape, shape};
    for (int i = 0; i < BW_IMAGE_OPERANDS; i++)
        shapes[makers[made].inputs[i]] = infer->in[i]->shape;
    bool is_unproven;
    BW_TRY(check_shapes(rank, shapes, &is_unproven, infer->err));
    if (is_unproven) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return bw_check_total_size(infer->out, infer->err);
}

/* Borrows a tensor, with a height of one at this axis if it lacks a height. */
static void with_height(const bw_tensor *tensor, int axis, bw_tensor *view) {
    bw_tensor_borrow(tensor, view);
    if (tensor->rank == 4) return;
    for (int later = view->rank++; later > axis; later--) {
        view->shape[later] = view->shape[later - 1];
        view->strides[later] = view->strides[later - 1];
    }
    view->shape[axis] = 1;
    view->strides[axis] = 0;
}

static bw_status describe(const bw_call *call, const bw_tensor *const arrays[ROLES],
                          bw_convolution *problem) {
    with_height(arrays[IMAGES], BW_HEIGHT, &problem->x);
    with_height(arrays[FILTERED], BW_HEIGHT, &problem->y);
    bw_tensor *kernel = &problem->kernel;
    with_height(arrays[KERNEL], BW_KERNEL_HEIGHT, kernel);
    const int64_t groups = problem->x.shape[BW_CHANNELS] / kernel->shape[BW_GROUP_CHANNELS];
    kernel->rank++;
    kernel->shape[BW_GROUP_FILTERS] = kernel->shape[BW_GROUPS] / groups;
    kernel->strides[BW_GROUP_FILTERS] = kernel->strides[BW_GROUPS];
    kernel->shape[BW_GROUPS] = groups;
    kernel->strides[BW_GROUPS] *= kernel->shape[BW_GROUP_FILTERS];

    const int spatial = call->attr_count / 2;
    bw_read_spatial(call->attrs, spatial, 1, problem->strides);
    bw_read_spatial(call->attrs + spatial, spatial, 1, problem->dilations);
    bw_read_padding(call, problem->padding);
    problem->epilogue = NULL;
    for (int axis = 0; axis < 2; axis++)
        BW_TRY(bw_check_span(problem->y.shape[BW_HEIGHT + axis], problem->strides[axis], kernel->shape[axis],
                             problem->dilations[axis], problem->padding[axis], call->err));
    return BW_OK;
}

bw_status bw_start_conv(const bw_call *call, bw_convolution *problem, bool *is_empty) {
    const role made = (role)call->op->variant;
    const bw_tensor *first = bw_in(call, 0), *second = bw_in(call, 1);
    const int rank = first->rank;
    int64_t shape[2 + BW_MOST_SPATIAL_AXES];
    bw_read_shape_inputs(call, first_size_input(rank), shape + first_given_axis(made));
    inherit_size(made, rank, first->shape, second->shape, shape);
    bw_tensor *out = bw_out(call, 0);
    BW_TRY(bw_tensor_new(first->dtype, rank, shape, out, call->err));

    const bw_tensor *arrays[ROLES] = {out, out, out};
    arrays[makers[made].inputs[0]] = first;
    arrays[makers[made].inputs[1]] = second;
    const int64_t *const shapes[ROLES] = {arrays[IMAGES]->shape, arrays[KERNEL]->shape,
                                          arrays[FILTERED]->shape};
    bool is_unproven;
    BW_TRY(check_shapes(rank, shapes, &is_unproven, call->err));
    *is_empty = bw_tensor_count(first) == 0 || bw_tensor_count(second) == 0 || bw_tensor_count(out) == 0;
    if (!*is_empty) return describe(call, arrays, problem);
    memset(out->data, 0, (size_t)(bw_tensor_count(out) * bw_dtype_size(out->dtype)));
    return BW_OK;
}

static bw_status run_conv(const bw_call *call) {
    static bw_status (*const kernels[ROLES])(const bw_convolution *, bw_error *) = {
        [IMAGES] = bw_convolve_transposed, [KERNEL] = bw_convolve_for_kernel, [FILTERED] = bw_convolve};
    bw_convolution problem;
    bool is_empty = true;
    BW_TRY(bw_start_conv(call, &problem, &is_empty));
    return is_empty ? BW_OK : kernels[call->op->variant](&problem, call->err);
}

/* The op that makes an input's role, from the adjoint and the other input. */
static bw_ssa *share_of(bw_vjp *vjp, int input) {
    const bw_node *node = vjp->node;
    const role made = (role)node->op->variant, wanted = makers[made].inputs[input];
    const bw_type *type = bw_input_type(vjp, input);
    bw_ssa *inputs[BW_IMAGE_OPERANDS + 2 * BW_MOST_SPATIAL_AXES + 1];
    int count = 0;
    for (; count < BW_IMAGE_OPERANDS; count++)
        inputs[count] =
            makers[wanted].inputs[count] == made ? vjp->adjoints[0] : bw_saved_input(vjp, 1 - input);
    for (; count < first_size_input(type->rank); count++)
        inputs[count] = bw_saved_input(vjp, count);
    for (int i = 0; i < type->rank - 1; i++)
        inputs[count++] = bw_saved_size(vjp, type->shape[first_given_axis(wanted) + i]);
    bw_ssa *share = bw_emit(vjp, makers[wanted].op, inputs, count, node->attrs, node->attr_count);
    /* On a path not taken, NaN must not get through. */
    return vjp->follows_control ? BW_EMIT(vjp, "mute", share, vjp->adjoints[0]) : share;
}

static void vjp_conv(bw_vjp *vjp) {
    for (int input = 0; input < BW_IMAGE_OPERANDS; input++) {
        if (bw_wants(vjp, input)) bw_give(vjp, input, share_of(vjp, input));
    }
}

/* Each item's channels and filters become groups of their own. */
static void batch_as_groups(bw_batch *batch) {
    bw_vjp *code = batch->code;
    const bw_node *node = batch->node;
    const int last = node->inputs[0]->type->rank - 1;
    bw_ssa *width = NULL; /* the last size of an item's result */
    for (int i = 0; i < BW_IMAGE_OPERANDS; i++) {
        bw_ssa *moved = bw_move_axis(code, bw_varying_input(batch, i), 0, last);
        if (code->status != BW_OK) return;
        bw_sizes sizes = bw_sizes_of(code, moved);
        width = sizes.items[--sizes.rank];
        sizes.items[last] = BW_EMIT(code, "multiply", batch->count, width);
        batch->inputs[i] = bw_emit_sized(code, "reshape", moved, &sizes);
    }
    if (node->op->variant != KERNEL) {
        width = batch->inputs[node->input_count - 1];
        batch->inputs[node->input_count - 1] = BW_EMIT(code, "multiply", batch->count, width);
    }
    bw_batch_again(batch, node->attrs, node->attr_count);
    if (code->status != BW_OK) return;
    bw_sizes sizes = bw_sizes_of(code, batch->results[0]);
    sizes.items[last] = batch->count;
    sizes.items[sizes.rank++] = width;
    batch->results[0] =
        bw_move_axis(code, bw_emit_sized(code, "reshape", batch->results[0], &sizes), last, 0);
}

static void batch_conv(bw_batch *batch) {
    if (batch->node->op->variant != KERNEL && !batch->varies[1])
        bw_batch_images(batch, 1);
    else
        batch_as_groups(batch);
}

static const bw_batch_rule batch_rule = {bw_plan_images, batch_conv};

#define CONV_FIELDS                                                                                          \
    .inputs = {5, 7}, .attrs = {2, 4}, .results = 1, .traits = BW_TRAIT_BILINEAR, .infer = infer_conv,       \
    .batch = &batch_rule, .run = run_conv, .vjp = vjp_conv

BW_OP(conv, .variant = FILTERED, CONV_FIELDS);
BW_OP(conv_transpose, .variant = IMAGES, CONV_FIELDS);
BW_OP(conv_kernel, .variant = KERNEL, CONV_FIELDS);
