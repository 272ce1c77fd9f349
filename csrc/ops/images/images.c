#include "ops/images/images.h"

#include "ops/layout.h"

bw_status bw_infer_images(bw_infer *infer, int integers) {
    const bw_type *first = infer->in[0];
    const int spatial = first->rank - 2;
    if (spatial < 1 || spatial > BW_MOST_SPATIAL_AXES || !bw_types_alike(first, infer->in[1]))
        return bw_infer_misuse(infer, "two arrays of one dtype, both with three or four axes");
    if (!bw_dtype_is_float(bw_dtype_compute(first->dtype))) return bw_infer_misuse(infer, "floats");
    if (infer->in_count != BW_IMAGE_OPERANDS + integers || infer->attr_count != 2 * spatial)
        return bw_infer_misuse(infer, "integers and attributes for each spatial axis");
    for (int i = 0; i < infer->attr_count; i++) {
        if (infer->attrs[i] < 1 || infer->attrs[i] > INT32_MAX)
            return bw_fail(infer->err, BW_VALUE_ERROR, "%s: strides and the like are from 1 to %d",
                           infer->op->name, INT32_MAX);
    }
    for (int i = BW_IMAGE_OPERANDS; i < infer->in_count; i++)
        BW_TRY(bw_infer_expect_integer(infer, i));
    bw_infer_widens(infer);
    infer->out->dtype = first->dtype;
    infer->out->rank = first->rank;
    return BW_OK;
}

void bw_read_spatial(const int64_t numbers[], int count, int64_t missing, int64_t out[2]) {
    out[0] = count == 1 ? missing : numbers[0];
    out[1] = numbers[count - 1];
}

void bw_read_padding(const bw_call *call, int64_t out[2]) {
    const int spatial = bw_in(call, 0)->rank - 2;
    out[0] = spatial == 1 ? 0 : bw_in_integer(call, BW_IMAGE_OPERANDS);
    out[1] = bw_in_integer(call, BW_IMAGE_OPERANDS + spatial - 1);
}

bw_status bw_check_span(int64_t windows, int64_t stride, int64_t taps, int64_t dilation, int64_t padding,
                        bw_error *err) {
    const int64_t most = BW_FARTHEST_POSITION / 4;
    if (windows <= most / stride && taps <= most / dilation && padding <= most && padding >= -most)
        return BW_OK;
    return bw_fail(err, BW_VALUE_ERROR, "the padded array is too big");
}

bw_batch_plan bw_plan_images(const bw_node *node, const bool varies[]) {
    for (int i = BW_IMAGE_OPERANDS; i < node->input_count; i++) {
        if (varies[i]) return BW_ITEM_BY_ITEM;
    }
    return BW_BATCHES;
}

void bw_batch_images(bw_batch *batch, int image_inputs) {
    bw_vjp *code = batch->code;
    bw_ssa *each = NULL; /* the images of one item */
    for (int i = 0; i < image_inputs; i++) {
        bw_ssa *images = bw_varying_input(batch, i);
        each = bw_size_of(code, images, 1);
        bw_ssa *all = BW_EMIT(code, "multiply", batch->count, each);
        batch->inputs[i] = bw_reshape_leading(code, images, BW_VALUES(all), 2);
    }
    bw_batch_again(batch, batch->node->attrs, batch->node->attr_count);
    batch->results[0] = bw_reshape_leading(code, batch->results[0], BW_VALUES(batch->count, each), 1);
}
