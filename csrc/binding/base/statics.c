#include "binding/base/statics.h"

#include <string.h>

static bool same_bits(double a, double b) {
    return (bw_scalar){.f64 = a}.u64 == (bw_scalar){.f64 = b}.u64;
}

static int same_attribute(PyObject *a, PyObject *b, const char *name) {
    PyObject *of_a = PyObject_GetAttrString(a, name);
    PyObject *of_b = of_a ? PyObject_GetAttrString(b, name) : NULL;
    int same = of_b ? PyObject_RichCompareBool(of_a, of_b, Py_EQ) : -1;
    Py_XDECREF(of_a);
    Py_XDECREF(of_b);
    return same;
}

/* Python's == takes all empty ranges for equal, although their bounds can be read. */
static int same_range(PyObject *a, PyObject *b) {
    int same = same_attribute(a, b, "start");
    if (same == 1) same = same_attribute(a, b, "stop");
    if (same == 1) same = same_attribute(a, b, "step");
    return same;
}

static int same_numpy_scalar(PyObject *a, PyObject *b) {
    if (PyArray_IsScalar(a, Void)) return 0; /* it may be a view of an array */
    PyArrayObject *first = (PyArrayObject *)PyArray_FromScalar(a, NULL);
    PyArrayObject *second = first ? (PyArrayObject *)PyArray_FromScalar(b, NULL) : NULL;
    int same = -1;
    if (second) {
        size_t size = (size_t)PyArray_ITEMSIZE(first);
        same = PyArray_EquivArrTypes(first, second) &&
               memcmp(PyArray_DATA(first), PyArray_DATA(second), size) == 0;
    }
    Py_XDECREF(first);
    Py_XDECREF(second);
    return same;
}

static bool is_compared_by_equality(PyObject *object) {
    return PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) ||
           PyCFunction_Check(object) || PyArray_DescrCheck(object);
}

/* A bound slot of a C type, such as `items.__len__`. The C API has no public name for its type. */
static bool is_method_wrapper(PyObject *object) {
    const PyTypeObject *type = Py_TYPE(object);
    return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && strcmp(type->tp_name, "method-wrapper") == 0;
}

bool bwpy_is_matched_by_identity(PyObject *object) {
    return !(is_compared_by_equality(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object) ||
             PyMethod_Check(object) || PyRange_Check(object) || PyArray_CheckAnyScalarExact(object) ||
             is_method_wrapper(object));
}

int bwpy_same_static(PyObject *expected, PyObject *actual) {
    if (expected == actual) return 1;
    if (!Py_IS_TYPE(actual, Py_TYPE(expected))) return 0;
    if (PyFloat_CheckExact(expected))
        return same_bits(PyFloat_AS_DOUBLE(expected), PyFloat_AS_DOUBLE(actual));
    if (is_compared_by_equality(expected)) return PyObject_RichCompareBool(expected, actual, Py_EQ);
    if (PyComplex_CheckExact(expected))
        return same_bits(PyComplex_RealAsDouble(expected), PyComplex_RealAsDouble(actual)) &&
               same_bits(PyComplex_ImagAsDouble(expected), PyComplex_ImagAsDouble(actual));
    if (PyMethod_Check(expected))
        return PyMethod_GET_FUNCTION(expected) == PyMethod_GET_FUNCTION(actual) &&
               PyMethod_GET_SELF(expected) == PyMethod_GET_SELF(actual);
    if (PyRange_Check(expected)) return same_range(expected, actual);
    if (PyArray_CheckAnyScalarExact(expected)) return same_numpy_scalar(expected, actual);
    return is_method_wrapper(expected) ? PyObject_RichCompareBool(expected, actual, Py_EQ) : 0;
}

int bwpy_same_key(PyObject *expected, PyObject *actual) {
    if (expected == actual || !PyTuple_Check(expected)) return bwpy_same_static(expected, actual);
    if (!Py_IS_TYPE(actual, Py_TYPE(expected))) return 0;
    if (PyTuple_GET_SIZE(actual) != PyTuple_GET_SIZE(expected)) return 0;
    if (Py_EnterRecursiveCall(" while comparing dict keys")) return -1;
    int same = 1;
    for (Py_ssize_t i = 0; same == 1 && i < PyTuple_GET_SIZE(expected); i++)
        same = bwpy_same_key(PyTuple_GET_ITEM(expected, i), PyTuple_GET_ITEM(actual, i));
    Py_LeaveRecursiveCall();
    return same;
}
