#include "binding/arrays/packing.h"

#include <numpy/arrayscalars.h>

/* Whether this is a number of exactly that type, and fits a word. It runs no Python code. */
static bool read_number(PyObject *number, PyObject *type, bw_scalar *word) {
    if ((PyObject *)Py_TYPE(number) != type) return false;
    int overflow = 0;
    if (PyFloat_Check(number))
        word->f64 = PyFloat_AS_DOUBLE(number);
    else if (PyLong_Check(number))
        word->i64 = PyLong_AsLongLongAndOverflow(number, &overflow);
    else if (PyArray_IsScalar(number, Float))
        word->f64 = PyArrayScalar_VAL(number, Float);
    else if (PyArray_IsScalar(number, Long))
        word->i64 = PyArrayScalar_VAL(number, Long);
    else if (PyArray_IsScalar(number, Int))
        word->i64 = PyArrayScalar_VAL(number, Int);
    else
        return false;
    return overflow == 0;
}

static bool read_item(PyObject *item, PyObject *type, int64_t *words, Py_ssize_t stride) {
    const bool is_tuple = PyTuple_Check(type);
    const Py_ssize_t width = is_tuple ? PyTuple_GET_SIZE(type) : 1;
    if (is_tuple && (!PyTuple_CheckExact(item) || PyTuple_GET_SIZE(item) != width)) return false;
    for (Py_ssize_t field = 0; field < width; field++) {
        bw_scalar word;
        PyObject *number = is_tuple ? PyTuple_GET_ITEM(item, field) : item;
        if (!read_number(number, is_tuple ? PyTuple_GET_ITEM(type, field) : type, &word)) return false;
        words[field * stride] = word.i64;
    }
    return true;
}

PyObject *bwpy_pack_numbers(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *type = NULL;
    PyObject *sequence = NULL;
    if (!PyArg_ParseTuple(args, "OO:pack_numbers", &type, &sequence)) return NULL;
    if (!PyList_Check(sequence) && !PyTuple_Check(sequence))
        return PyErr_Format(PyExc_TypeError, "expected a list or a tuple, got %R", Py_TYPE(sequence));
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    const npy_intp shape[] = {PyTuple_Check(type) ? PyTuple_GET_SIZE(type) : 1, count};
    PyObject *array = PyArray_SimpleNew(2, shape, NPY_INT64);
    if (!array) return NULL;
    int64_t *words = PyArray_DATA((PyArrayObject *)array);
    bool fits = count > 0 && PySequence_Fast_GET_SIZE(sequence) == count; /* allocating may run finalizers */
    for (Py_ssize_t i = 0; fits && i < count; i++)
        fits = read_item(PySequence_Fast_GET_ITEM(sequence, i), type, words + i, count);
    if (fits) return array;
    Py_DECREF(array);
    Py_RETURN_NONE;
}
