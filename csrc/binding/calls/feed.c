#include "binding/calls/feed.h"
#include "binding/arrays/aligned_copy.h"
#include "binding/arrays/export.h"
#include "binding/arrays/import.h"
#include "binding/arrays/subclasses.h"
#include "binding/arrays/variable.h"
#include "binding/base/errors.h"

#include "vm/feeds.h"

/* ---- Declared inputs ---- */

static PyObject *refuse_type(const bwpy_state *state, const bw_feed_spec *spec, PyObject *value,
                             const char *format, PyObject *reason) {
    PyObject *ending = PyUnicode_FromFormat(format, reason);
    if (!ending) return NULL;
    PyErr_Format(state->feed_error, "input '%s' of type %s cannot be cast to %s%U", spec->name,
                 Py_TYPE(value)->tp_name, bw_dtype_name(spec->dtype), ending);
    Py_DECREF(ending);
    return NULL;
}

/* Subclasses are left alone: they are somebody's own errors, such as that of a leaked tensor. */
static PyObject *explain_failed_conversion(const bwpy_state *state, const bw_feed_spec *spec,
                                           PyObject *value) {
    PyObject *type = PyErr_Occurred();
    if (type != PyExc_ValueError && type != PyExc_TypeError && type != PyExc_BufferError &&
        type != PyExc_RuntimeError)
        return NULL;
    PyObject *reason = bwpy_take_exception();
    refuse_type(state, spec, value, ": %S", reason);
    Py_DECREF(reason);
    return NULL;
}

/* Whether it holds numbers of a kind that may survive the cast. */
static bool holds_numbers(const bw_feed_spec *spec, PyArrayObject *array) {
    if (PyArray_ISCOMPLEX(array)) return bw_dtype_is_complex(spec->dtype);
    return PyArray_ISBOOL(array) || PyArray_ISINTEGER(array) || PyArray_ISFLOAT(array);
}

/* NumPy makes float64 of a list that mixes floats or uint64 with int64, which rounds integers past 2^53. */
static bool may_have_rounded_integers(const bw_feed_spec *spec, PyArrayObject *array) {
    if (PyArray_TYPE(array) != NPY_DOUBLE || (spec->dtype != BW_INT64 && spec->dtype != BW_UINT64))
        return false;
    const double *items = PyArray_DATA(array);
    for (npy_intp i = PyArray_SIZE(array) - 1; i >= 0; i--)
        if (fabs(items[i]) >= 0x1p53) return true;
    return false;
}

static PyObject *convert(const bwpy_state *state, const bw_feed_spec *spec, PyObject *value) {
    if (bwpy_is_variable(state, value)) return bwpy_variable_array((bwpy_variable *)value);
    if (PyList_Check(value) || PyTuple_Check(value)) {
        PyObject *array = PyArray_FromAny(value, NULL, 0, 0, NPY_ARRAY_CARRAY_RO, NULL);
        if (array && may_have_rounded_integers(spec, (PyArrayObject *)array))
            Py_SETREF(array, PyArray_FROM_OT(value, NPY_LONGDOUBLE));
        return array;
    }
    if (!PyArray_IsAnyScalar(value) && !PyObject_HasAttrString(value, "__array__") &&
        PyObject_HasAttrString(value, "__dlpack__"))
        return PyObject_CallOneArg(state->from_dlpack, value);
    return PyArray_FROM_O(value);
}

static int check_array(bwpy_state *state, const bw_feed_spec *spec, PyObject *value, PyArrayObject *array) {
    bw_error err;
    if (!bwpy_is_plain_array(state, (PyObject *)array)) {
        refuse_type(state, spec, (PyObject *)array, ": its arithmetic is not an ndarray's", NULL);
        return -1;
    }
    if (!holds_numbers(spec, array) && PyArray_NDIM(array) == 0 && (PyObject *)array != value) {
        refuse_type(state, spec, value, "", NULL); /* a rank would only mislead */
        return -1;
    }
    if (bwpy_check(state, bw_feed_check_shape(spec, PyArray_NDIM(array), bwpy_shape_of(array), &err), &err) <
        0)
        return -1;
    if (holds_numbers(spec, array)) return 0;
    PyErr_Format(state->feed_error, "input '%s' of dtype %S cannot be cast to %s", spec->name,
                 PyArray_DESCR(array), bw_dtype_name(spec->dtype));
    return -1;
}

/* An array of numbers with the declared shape. */
static PyArrayObject *checked_array(bwpy_state *state, const bw_feed_spec *spec, PyObject *value) {
    PyObject *array = PyArray_Check(value) ? Py_NewRef(value) : convert(state, spec, value);
    if (!array) return (PyArrayObject *)explain_failed_conversion(state, spec, value);
    if (check_array(state, spec, value, (PyArrayObject *)array) < 0) Py_CLEAR(array);
    return (PyArrayObject *)array;
}

static bool needs_cast(const bw_feed_spec *spec, PyArrayObject *array) {
    return bwpy_dtype_of(PyArray_DESCR(array)) != (int)spec->dtype || !bwpy_is_aligned(array);
}

static bw_feed_kind kind_of(PyArrayObject *array) {
    if (PyArray_ISBOOL(array)) return BW_FEED_BOOL;
    if (PyArray_ISFLOAT(array)) return BW_FEED_FLOAT;
    if (PyArray_ISCOMPLEX(array)) return BW_FEED_COMPLEX;
    return PyArray_ISSIGNED(array) ? BW_FEED_SIGNED : BW_FEED_UNSIGNED;
}

static int cast(const bwpy_state *state, const bw_feed_spec *spec, PyArrayObject *array, bw_tensor *out) {
    bw_feed_source source = {.kind = kind_of(array),
                             .size = (int)PyArray_ITEMSIZE(array),
                             .is_swapped = PyArray_ISBYTESWAPPED(array)};
    bwpy_borrow_array(array, BW_UINT8, &source.layout);
    bw_error err;
    return bwpy_check(state, bw_feed_cast(spec, &source, out, &err), &err);
}

static int feed_declared(bwpy_state *state, bwpy_fed *fed, bw_tensor *out) {
    const bwpy_pattern *pattern = fed->pattern;
    bw_feed_spec spec = {PyUnicode_AsUTF8(pattern->object), pattern->dtype, pattern->count, pattern->shape};
    PyArrayObject *array = checked_array(state, &spec, fed->object);
    if (!array) return -1;
    int status = 0;
    if (spec.rank == 0 || needs_cast(&spec, array)) {
        status = cast(state, &spec, array, out);
        /* The graph takes any input for memory, whose views see what is stored in it. */
        if (status == 0 && spec.rank > 0) out->buffer->flags |= BW_BUFFER_SHARED;
    } else if (bwpy_is_variable(state, fed->object)) {
        bwpy_variable_feed((bwpy_variable *)fed->object, BW_WEIGHT_ANY, out);
    } else {
        Py_SETREF(fed->object, Py_NewRef(array));
        status = bwpy_share_array(state, array, 0, out);
    }
    Py_DECREF(array);
    return status;
}

PyObject *bwpy_cast_feed(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"value", "name", "dtype", "shape", NULL};
    bwpy_state *state = PyModule_GetState(module);
    PyObject *value = NULL;
    const char *name = NULL;
    bw_type type;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OsO&O&:cast_feed", keywords, &value, &name,
                                     bwpy_read_dtype, &type.dtype, bwpy_read_shape, &type))
        return NULL;
    bw_feed_spec spec = {name, type.dtype, type.rank, type.shape};
    PyArrayObject *array = checked_array(state, &spec, value);
    /* A Variable's own array is not handed out, since a write to it would go unreported. */
    if (!array || !(needs_cast(&spec, array) || bwpy_is_variable(state, value))) return (PyObject *)array;
    bw_tensor tensor;
    PyObject *result = NULL;
    if (cast(state, &spec, array, &tensor) == 0) {
        result = bwpy_wrap_tensor(state, &tensor, tensor.rank);
        bw_tensor_release(&tensor);
    }
    Py_DECREF(array);
    return result;
}

/* ---- Everything else ---- */

static int feed_array(const bwpy_state *state, bwpy_fed *fed, bw_tensor *out) {
    PyArrayObject *array = (PyArrayObject *)fed->object;
    /* Python code that ran since the match may have changed the array's dtype or shape in place. */
    if (PyArray_NDIM(array) != fed->pattern->count ||
        bwpy_dtype_of(PyArray_DESCR(array)) != (int)fed->pattern->dtype) {
        PyErr_SetString(PyExc_RuntimeError, "an array changed its type during the call");
        return -1;
    }
    if (bwpy_is_aligned(array)) return bwpy_share_array(state, array, 0, out);
    PyArrayObject *copy = bwpy_aligned_copy(state, array, fed->pattern->dtype);
    if (!copy) return -1;
    Py_SETREF(fed->object, (PyObject *)copy);
    return bwpy_share_array(state, copy, BW_BUFFER_READ_ONLY | BW_BUFFER_ALIGNED_COPY, out);
}

static bw_scalar unbox_number(bw_dtype dtype, PyObject *number) {
    if (dtype == BW_FLOAT64) return (bw_scalar){.f64 = PyFloat_AS_DOUBLE(number)};
    if (dtype == BW_INT64) return (bw_scalar){.i64 = PyLong_AsLongLong(number)};
    bw_scalar scalar = {0};
    if (dtype == BW_COMPLEX128)
        scalar.c128 = __builtin_complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
    else
        scalar.boolean = number == Py_True;
    return scalar;
}

int bwpy_feed(bwpy_state *state, bwpy_fed *fed, bw_weight_use use, bw_tensor *out) {
    bw_dtype dtype = fed->pattern->dtype;
    bw_scalar scalar = {0};
    switch (fed->pattern->kind) {
    case BWPY_PATTERN_NUMBER:
        bw_tensor_set_scalar(out, dtype, unbox_number(dtype, fed->object));
        return 0;
    case BWPY_PATTERN_SCALAR:
        PyArray_ScalarAsCtype(fed->object, &scalar);
        bw_tensor_set_scalar(out, dtype, scalar);
        return 0;
    case BWPY_PATTERN_VARIABLE:
        if (!bwpy_is_variable(state, fed->object)) { /* Python code has run since the match */
            PyErr_SetString(PyExc_RuntimeError, "a Variable changed its storage during the call");
            return -1;
        }
        bwpy_variable_feed((bwpy_variable *)fed->object, use, out);
        return 0;
    case BWPY_PATTERN_FEED:
        return feed_declared(state, fed, out);
    default:
        return feed_array(state, fed, out);
    }
}
