#include "binding/arrays/dtypes.h"
#include "binding/base/objects.h"

int bwpy_type_number(bw_dtype dtype) {
    static const int numbers[BW_DTYPE_COUNT] = {
        NPY_BOOL,   NPY_INT8,   NPY_INT16,  NPY_INT32,   NPY_INT64,   NPY_UINT8,
        NPY_UINT16, NPY_UINT32, NPY_UINT64, NPY_FLOAT32, NPY_FLOAT64,
    };
    return numbers[dtype];
}

int bwpy_read_dtype(PyObject *object, bw_dtype *dtype) {
    PyArray_Descr *descriptor = NULL;
    if (!PyArray_DescrConverter(object, &descriptor)) return 0;
    int found = bwpy_dtype_of(descriptor);
    if (found < 0)
        PyErr_Format(PyExc_TypeError, "dtype %S is not supported", descriptor);
    else
        *dtype = (bw_dtype)found;
    Py_DECREF(descriptor);
    return found >= 0;
}

int bwpy_check_rank(Py_ssize_t rank) {
    if (rank <= BW_MAX_RANK) return 0;
    PyErr_Format(PyExc_NotImplementedError, "an array may have at most %d dimensions, not %zd", BW_MAX_RANK,
                 rank);
    return -1;
}

int bwpy_read_shape(PyObject *object, bw_type *type) {
    PyObject *sizes = bwpy_as_tuple(object);
    if (!sizes) return 0;
    bool ok = bwpy_check_rank(PyTuple_GET_SIZE(sizes)) == 0;
    type->rank = ok ? (int)PyTuple_GET_SIZE(sizes) : 0;
    for (int axis = 0; ok && axis < type->rank; axis++) {
        type->shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(sizes, axis));
        ok = type->shape[axis] != -1 || !PyErr_Occurred();
    }
    Py_DECREF(sizes);
    return ok;
}
