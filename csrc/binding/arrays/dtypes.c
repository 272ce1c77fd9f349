#include "binding/arrays/dtypes.h"
#include "binding/base/objects.h"

int bwpy_type_number(bw_dtype dtype) {
#define NUMBER(dtype, ...) NPY_##dtype,
    static const int numbers[BW_DTYPE_COUNT] = {BW_DTYPES(NUMBER)};
    return numbers[dtype];
}

static PyObject *describe(bw_dtype dtype) {
    const bw_dtype_facts *facts = &bw_dtypes[dtype];
    char promotions[BW_DTYPE_COUNT];
    for (int other = 0; other < BW_DTYPE_COUNT; other++)
        promotions[other] = (char)bw_dtype_promote(dtype, (bw_dtype)other);
    return Py_BuildValue("(sCiiiy#szz)", facts->name, bw_dtype_kind(dtype), (int)bw_dtype_size(dtype),
                         facts->part, facts->compute, promotions, (Py_ssize_t)BW_DTYPE_COUNT, facts->c_type,
                         facts->safetensors, facts->onnx);
}

PyObject *bwpy_dtype_table(void) {
    PyObject *table = PyTuple_New(BW_DTYPE_COUNT);
    for (int dtype = 0; table && dtype < BW_DTYPE_COUNT; dtype++) {
        PyObject *row = describe((bw_dtype)dtype);
        if (row)
            PyTuple_SET_ITEM(table, dtype, row);
        else
            Py_CLEAR(table);
    }
    return table;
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
