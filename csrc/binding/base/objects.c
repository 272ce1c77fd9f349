#include "binding/base/objects.h"

PyObject *bwpy_as_tuple(PyObject *sequence) {
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple || PyTuple_GET_SIZE(tuple) <= INT_MAX) return tuple;
    Py_DECREF(tuple);
    return PyErr_Format(PyExc_OverflowError, "the sequence is too long");
}

int bwpy_append(PyObject *list, PyObject *item) {
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

PyObject *bwpy_or_missing(const bwpy_state *state, PyObject *attribute) {
    if (attribute || !PyErr_ExceptionMatches(PyExc_AttributeError)) return attribute;
    PyErr_Clear();
    return Py_NewRef(state->missing);
}

void bwpy_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

void bwpy_dealloc_collected(PyObject *self, destructor dealloc, inquiry clear) {
    (void)dealloc; /* Since Python 3.14 the interpreter has its own trashcan, and the macros are empty. */
    PyObject_GC_UnTrack(self);
    /* The trashcan keeps a long chain of objects from overflowing the stack. */
    Py_TRASHCAN_BEGIN(self, dealloc);
    clear(self);
    bwpy_free_instance(self);
    Py_TRASHCAN_END;
}
