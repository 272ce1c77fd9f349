#include "core/tensor.h"

#include <inttypes.h>
#include <stdio.h>

bw_status bw_shape_bytes(bw_dtype dtype, int rank, const int64_t shape[], int64_t *bytes, bw_error *err) {
    if (rank > BW_MAX_RANK)
        return bw_fail(err, BW_REFUSAL, "an array has %d dimensions, and the limit is %d", rank, BW_MAX_RANK);
    int64_t total = bw_dtype_size(dtype);
    bool is_empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) return bw_fail(err, BW_VALUE_ERROR, "negative dimensions are not allowed");
        if (shape[axis] == 0)
            is_empty = true;
        else if (__builtin_mul_overflow(total, shape[axis], &total))
            return bw_fail(err, BW_VALUE_ERROR,
                           "array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum "
                           "possible size.");
    }
    *bytes = is_empty ? 0 : total;
    return BW_OK;
}

void bw_tensor_set_contiguous_strides(bw_tensor *tensor) {
    int64_t stride = bw_dtype_size(tensor->dtype);
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = stride;
        if (tensor->shape[axis] > 0) stride *= tensor->shape[axis];
    }
}

bw_status bw_tensor_new(bw_dtype dtype, int rank, const int64_t shape[], bw_tensor *out, bw_error *err) {
    if (rank == 0) {
        bw_tensor_set_scalar(out, dtype, (bw_scalar){0});
        return BW_OK;
    }
    int64_t bytes;
    out->buffer = NULL;
    BW_TRY(bw_shape_bytes(dtype, rank, shape, &bytes, err));
    BW_TRY(bw_buffer_new((size_t)bytes, &out->buffer, err));
    out->data = out->buffer->data;
    out->dtype = dtype;
    out->rank = rank;
    out->shape[0] = shape[0];
    for (int axis = 1; axis < rank; axis++)
        out->shape[axis] = shape[axis];
    bw_tensor_set_contiguous_strides(out);
    return BW_OK;
}

bw_status bw_tensor_view(const bw_tensor *view, bw_tensor *out, bw_error *err) {
    if (view->rank == 0) {
        bw_tensor_set_scalar(out, view->dtype, bw_scalar_load(view->dtype, view->data));
        return BW_OK;
    }
    if (view->buffer != NULL) {
        bw_tensor_share(view, out);
        return BW_OK;
    }
    bw_scalar element = {0};
    if (bw_tensor_count(view) > 0) element = bw_scalar_load(view->dtype, view->data);
    bw_tensor_borrow(view, out);
    BW_TRY(bw_buffer_new(sizeof element, &out->buffer, err));
    out->data = out->buffer->data;
    bw_scalar_store(out->dtype, out->data, element);
    return BW_OK;
}

bool bw_tensor_is_contiguous(const bw_tensor *tensor) {
    int64_t expected = bw_dtype_size(tensor->dtype);
    bool contiguous = true;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] == 0) return true;
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != expected) contiguous = false;
        expected *= tensor->shape[axis];
    }
    return contiguous;
}

bool bw_tensor_repeats_elements(const bw_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] == 0 && tensor->shape[axis] > 1) return bw_tensor_count(tensor) > 0;
    return false;
}

bool bw_tensor_is_unique(const bw_tensor *tensor) {
    if (tensor->buffer == NULL) return tensor->rank == 0;
    if (!bw_buffer_is_unique(tensor->buffer)) return false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->strides[axis] == 0 && tensor->shape[axis] > 1) return false;
    }
    return true;
}

bw_extent bw_extent_of(const bw_tensor *tensor) {
    if (bw_tensor_count(tensor) == 0) return (bw_extent){0, 0};
    bw_extent extent = {0, bw_dtype_size(tensor->dtype)};
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis];
        if (reach < 0)
            extent.begin += reach;
        else
            extent.end += reach;
    }
    return extent;
}

bool bw_tensor_may_overlap(const bw_tensor *a, const bw_tensor *b) {
    const bw_extent in_a = bw_extent_of(a), in_b = bw_extent_of(b);
    if (in_a.end == 0 || in_b.end == 0) return false; /* no elements */
    const int64_t distance = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data);
    return in_a.begin < distance + in_b.end && distance + in_b.begin < in_a.end;
}

bw_label bw_shape_text(int rank, const int64_t shape[]) {
    enum { LONGEST_ENDING = 24 }; /* a comma, a size and the closing text */
    bw_label label = {"("};
    size_t used = 1;
    for (int axis = 0; axis < rank && used + LONGEST_ENDING < sizeof label.text; axis++) {
        if (axis > 0) label.text[used++] = ',';
        if (shape[axis] < 0)
            label.text[used++] = '?';
        else
            used += (size_t)snprintf(label.text + used, sizeof label.text - used, "%" PRId64, shape[axis]);
    }
    if (rank == 1) label.text[used++] = ',';
    label.text[used] = ')';
    return label;
}
