#include "binding/base/errors.h"

#include <string.h>

/* The statuses that a node can raise, in the order of ERROR_TYPES. */
static const bw_status listed[] = {
    BW_VALUE_ERROR,  BW_INDEX_ERROR,  BW_TYPE_ERROR, BW_ZERO_DIVISION_ERROR, BW_OVERFLOW_ERROR,
    BW_LINALG_ERROR, BW_MEMORY_ERROR, BW_REFUSAL,    BW_HOST_EXCEPTION,
};

enum { LISTED_COUNT = sizeof listed / sizeof listed[0] };

static PyObject *exception_type(const bwpy_state *state, bw_status status) {
    PyObject *const types[] = {
        [BW_OK] = PyExc_RuntimeError,
        [BW_VALUE_ERROR] = PyExc_ValueError,
        [BW_INDEX_ERROR] = PyExc_IndexError,
        [BW_TYPE_ERROR] = PyExc_TypeError,
        [BW_ZERO_DIVISION_ERROR] = PyExc_ZeroDivisionError,
        [BW_OVERFLOW_ERROR] = PyExc_OverflowError,
        [BW_LINALG_ERROR] = state->linalg_error,
        [BW_MEMORY_ERROR] = PyExc_MemoryError,
        [BW_FEED_ERROR] = state->feed_error,
        [BW_REFUSAL] = PyExc_NotImplementedError,
        [BW_INTERRUPT] = PyExc_KeyboardInterrupt,
        [BW_HOST_EXCEPTION] = PyExc_Exception,
        [BW_INTERNAL_ERROR] = PyExc_RuntimeError,
    };
    return types[status];
}

/* The engine words Python's errors as 3.11 does. */
static const char *message_of(const bw_error *err) {
#if PY_VERSION_HEX >= 0x030E0000
    if (err->status == BW_ZERO_DIVISION_ERROR && strstr(err->message, "complex power"))
        return "zero to a negative or complex power";
    if (err->status == BW_ZERO_DIVISION_ERROR)
        return strstr(err->message, "negative power") ? "zero to a negative power" : "division by zero";
#endif
    return err->message;
}

PyObject *bwpy_raise(const bwpy_state *state, const bw_error *err) {
    if (PyErr_Occurred()) return NULL;
    const char *text = message_of(err);
    /* A message that was cut short may end in the middle of a character. */
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    if (!message) return NULL;
    PyErr_SetObject(exception_type(state, err->status), message);
    Py_DECREF(message);
    return NULL;
}

PyObject *bwpy_error_types(const bwpy_state *state) {
    PyObject *types = PyTuple_New(LISTED_COUNT);
    for (int i = 0; types && i < LISTED_COUNT; i++)
        PyTuple_SET_ITEM(types, i, Py_NewRef(exception_type(state, listed[i])));
    return types;
}

unsigned bwpy_statuses_to_positions(unsigned statuses) {
    unsigned positions = 0;
    for (int i = 0; i < LISTED_COUNT; i++)
        if (statuses & BW_STATUS_BIT(listed[i])) positions |= 1U << i;
    return positions;
}

unsigned bwpy_positions_to_statuses(unsigned positions) {
    unsigned statuses = 0;
    for (int i = 0; i < LISTED_COUNT; i++)
        if (positions & (1U << i)) statuses |= BW_STATUS_BIT(listed[i]);
    return statuses;
}

PyObject *bwpy_take_exception(void) {
    PyObject *type = NULL;
    PyObject *exception = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void bwpy_restore_exception(PyObject *exception) {
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}

void bwpy_raise_returned(PyObject *exception, const char *maker) {
    if (PyExceptionInstance_Check(exception))
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    else
        PyErr_Format(PyExc_TypeError, "%s must return an exception, not %R", maker, exception);
}
