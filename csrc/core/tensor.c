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

bool bw_tensor_same_shape(const bw_tensor *a, const bw_tensor *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis]) return false;
    }
    return true;
}

bool bw_tensor_is_unique(const bw_tensor *tensor) {
    if (tensor->buffer == NULL) return tensor->rank == 0;
    if (!bw_buffer_is_unique(tensor->buffer)) return false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->strides[axis] == 0 && tensor->shape[axis] > 1) return false;
    }
    return true;
}

typedef struct address_range {
    uintptr_t first, end;
} address_range;

static address_range addresses_of(const bw_tensor *tensor) {
    address_range range = {(uintptr_t)tensor->data, (uintptr_t)tensor->data + bw_dtype_size(tensor->dtype)};
    for (int axis = 0; axis < tensor->rank; axis++) {
        uintptr_t span = (uintptr_t)tensor->strides[axis] * (uintptr_t)(tensor->shape[axis] - 1);
        if (tensor->strides[axis] < 0)
            range.first += span;
        else
            range.end += span;
    }
    return range;
}

bool bw_tensor_may_overlap(const bw_tensor *a, const bw_tensor *b) {
    if (bw_tensor_count(a) == 0 || bw_tensor_count(b) == 0) return false;
    address_range in_a = addresses_of(a);
    address_range in_b = addresses_of(b);
    return in_a.first < in_b.end && in_b.first < in_a.end;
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
