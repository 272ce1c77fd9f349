#include "binding/arrays/aligned_copy.h"

/* Lists the axes that have several elements, by rising distance between those. Returns how many there are. */
static int sort_axes(PyArrayObject *array, int axes[]) {
    const npy_intp *strides = PyArray_STRIDES(array);
    int count = 0;
    for (int axis = PyArray_NDIM(array) - 1; axis >= 0; axis--) {
        if (PyArray_DIM(array, axis) < 2) continue;
        int at = count++;
        for (; at > 0 && llabs(strides[axes[at - 1]]) > llabs(strides[axis]); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

/* Returns how many elements the copy spans. */
static npy_intp lay_out(PyArrayObject *original, npy_intp strides[]) {
    npy_intp size = PyArray_ITEMSIZE(original);
    for (int axis = 0; axis < PyArray_NDIM(original); axis++)
        strides[axis] = size;
    int axes[BW_MAX_RANK];
    int count = sort_axes(original, axes);
    npy_intp span = 1;
    npy_intp without_gap = size;
    for (int i = 0; i < count; i++) {
        npy_intp stride = PyArray_STRIDE(original, axes[i]);
        span += stride != without_gap;
        strides[axes[i]] = span * size;
        span *= PyArray_DIM(original, axes[i]);
        without_gap = stride * PyArray_DIM(original, axes[i]);
    }
    return span;
}

PyArrayObject *bwpy_aligned_copy(const bwpy_state *state, PyArrayObject *original, bw_dtype dtype) {
    npy_intp strides[BW_MAX_RANK];
    npy_intp span = lay_out(original, strides);
    PyArray_Descr *descriptor = state->descriptors[dtype];
    PyObject *memory = PyArray_Empty(1, &span, (PyArray_Descr *)Py_NewRef(descriptor), 0);
    PyObject *base = memory ? Py_BuildValue("ON", original, memory) : NULL;
    if (!base) return NULL;
    PyArrayObject *copy = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(descriptor), PyArray_NDIM(original), PyArray_DIMS(original),
        strides, PyArray_DATA((PyArrayObject *)memory), NPY_ARRAY_WRITEABLE, NULL);
    if (!copy)
        Py_DECREF(base);
    else if (PyArray_SetBaseObject(copy, base) < 0 || PyArray_CopyInto(copy, original) < 0)
        Py_CLEAR(copy);
    return copy;
}

static int64_t offset_in_original(PyArrayObject *copy, PyArrayObject *original, int64_t offset) {
    int axes[BW_MAX_RANK];
    int64_t result = 0;
    for (int i = sort_axes(copy, axes) - 1; i >= 0; i--) {
        result += offset / PyArray_STRIDE(copy, axes[i]) * PyArray_STRIDE(original, axes[i]);
        offset %= PyArray_STRIDE(copy, axes[i]);
    }
    return result + offset; /* which is left for a view of part of each element */
}

PyArrayObject *bwpy_move_to_original(PyArrayObject *copy, bw_tensor *view) {
    PyArrayObject *original = (PyArrayObject *)PyTuple_GET_ITEM(PyArray_BASE(copy), 0);
    bool is_empty = bw_tensor_count(view) == 0;
    int64_t first = is_empty ? 0 : view->data - PyArray_BYTES(copy);
    int64_t start = offset_in_original(copy, original, first);
    for (int axis = 0; axis < view->rank; axis++)
        if (!is_empty && view->shape[axis] > 1)
            view->strides[axis] = offset_in_original(copy, original, first + view->strides[axis]) - start;
    view->data = PyArray_BYTES(original) + start;
    return original;
}
