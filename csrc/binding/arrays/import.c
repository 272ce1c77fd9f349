#include "binding/arrays/import.h"
#include "binding/base/errors.h"

PyArrayObject *bwpy_as_aligned(const bwpy_state *state, PyObject *value, bw_dtype dtype) {
    PyArray_Descr *descriptor = (PyArray_Descr *)Py_NewRef(state->descriptors[dtype]);
    int requirements = NPY_ARRAY_ALIGNED | NPY_ARRAY_ENSUREARRAY | NPY_ARRAY_FORCECAST;
    return (PyArrayObject *)PyArray_FromAny(value, descriptor, 0, 0, requirements, NULL);
}

void bwpy_borrow_array(PyArrayObject *array, bw_dtype dtype, bw_tensor *out) {
    out->buffer = NULL;
    out->data = PyArray_BYTES(array);
    out->dtype = dtype;
    out->rank = PyArray_NDIM(array);
    for (int axis = 0; axis < out->rank; axis++) {
        out->shape[axis] = PyArray_DIM(array, axis);
        out->strides[axis] = PyArray_STRIDE(array, axis);
    }
}

int bwpy_share_array(const bwpy_state *state, PyArrayObject *array, uint32_t flags, bw_tensor *out) {
    bwpy_borrow_array(array, (bw_dtype)bwpy_dtype_of(PyArray_DESCR(array)), out);
    if (out->rank == 0) {
        out->rank = 1;
        out->shape[0] = 1;
        out->strides[0] = bw_dtype_size(out->dtype);
    }
    flags |= BW_BUFFER_SHARED | (PyArray_ISWRITEABLE(array) ? 0 : BW_BUFFER_READ_ONLY);
    bw_extent extent = bw_extent_of(out);
    bw_error err;
    bw_status status = bw_buffer_wrap(out->data + extent.begin, (size_t)(extent.end - extent.begin), flags,
                                      array, NULL, &out->buffer, &err);
    return bwpy_check(state, status, &err);
}
