#include "binding/arrays/compact.h"
#include "binding/arrays/import.h"
#include "binding/base/errors.h"

#include "kernels/compact/compact.h"

typedef struct {
    bw_compact matrix;
    int rank;
    npy_intp shape[BW_MAX_RANK];
} described;

static int read_form(const bwpy_state *state, PyObject *tuple, described *out) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) > BW_FORM_HEAD + BW_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "expected a form with at most %d sizes, got %R", BW_MAX_RANK, tuple);
        return -1;
    }
    int64_t form[BW_FORM_HEAD + BW_MAX_RANK];
    const int length = (int)PyTuple_GET_SIZE(tuple);
    for (int i = 0; i < length; i++) {
        form[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
        if (form[i] == -1 && PyErr_Occurred()) return -1;
        if (i >= BW_FORM_HEAD) out->shape[i - BW_FORM_HEAD] = form[i];
    }
    out->rank = length - BW_FORM_HEAD;
    bw_error err;
    return bwpy_check(state, bw_compact_describe(form, length, &out->matrix, &err), &err);
}

static int read_codes(const bwpy_state *state, PyObject *form, PyArrayObject *codes, described *out) {
    if (read_form(state, form, out) < 0) return -1;
    if (PyArray_TYPE(codes) != NPY_UINT8 || !PyArray_ISCARRAY(codes) ||
        PyArray_SIZE(codes) != bw_compact_bytes(&out->matrix)) {
        PyErr_SetString(PyExc_ValueError, "these are not the codes of an array of that form");
        return -1;
    }
    out->matrix.codes = PyArray_BYTES(codes);
    return 0;
}

PyObject *bwpy_count_codes(PyObject *module, PyObject *form) {
    described array;
    if (read_form(PyModule_GetState(module), form, &array) < 0) return NULL;
    return PyLong_FromLongLong(bw_compact_bytes(&array.matrix));
}

PyObject *bwpy_encode(PyObject *module, PyObject *args) {
    const bwpy_state *state = PyModule_GetState(module);
    PyObject *form = NULL;
    PyArrayObject *codes = NULL, *values = NULL;
    long long row = 0, column = 0;
    described array;
    if (!PyArg_ParseTuple(args, "OO!O!LL:encode", &form, &PyArray_Type, &codes, &PyArray_Type, &values, &row,
                          &column) ||
        read_codes(state, form, codes, &array) < 0)
        return NULL;
    if (PyArray_TYPE(values) != NPY_FLOAT32 || PyArray_NDIM(values) != 2 || !bwpy_is_aligned(values))
        return PyErr_Format(PyExc_ValueError, "expected an aligned matrix of float32");
    const bw_gemm_block part = {row, PyArray_DIM(values, 0), column, PyArray_DIM(values, 1)};
    const bw_matrix source = {PyArray_BYTES(values), PyArray_STRIDE(values, 0), PyArray_STRIDE(values, 1)};
    bw_error err;
    if (bwpy_check(state, bw_compact_encode(&array.matrix, part, source, &err), &err) < 0) return NULL;
    Py_RETURN_NONE;
}

PyObject *bwpy_decode(PyObject *module, PyObject *args) {
    PyObject *form = NULL;
    PyArrayObject *codes = NULL;
    described array;
    if (!PyArg_ParseTuple(args, "OO!:decode", &form, &PyArray_Type, &codes) ||
        read_codes(PyModule_GetState(module), form, codes, &array) < 0)
        return NULL;
    PyObject *values = PyArray_SimpleNew(array.rank, array.shape, NPY_FLOAT32);
    if (values) bw_compact_decode(&array.matrix, PyArray_DATA((PyArrayObject *)values));
    return values;
}
