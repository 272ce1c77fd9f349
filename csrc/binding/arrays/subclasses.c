#include "binding/arrays/subclasses.h"

static const char arithmetic_names[] =
    "__array_ufunc__ __array_function__ __array_wrap__ __getitem__ __setitem__ "
    "__neg__ __pos__ __abs__ __invert__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ "
    "__add__ __radd__ __iadd__ __sub__ __rsub__ __isub__ __mul__ __rmul__ __imul__ "
    "__truediv__ __rtruediv__ __itruediv__ __floordiv__ __rfloordiv__ __ifloordiv__ "
    "__mod__ __rmod__ __imod__ __divmod__ __rdivmod__ __pow__ __rpow__ __ipow__ "
    "__matmul__ __rmatmul__ __imatmul__ __and__ __rand__ __iand__ __or__ __ror__ __ior__ "
    "__xor__ __rxor__ __ixor__ __lshift__ __rlshift__ __ilshift__ __rshift__ __rrshift__ "
    "__irshift__ all any argmax argmin argsort clip cumprod cumsum dot max mean min nonzero prod round sort "
    "std "
    "sum trace var";

PyObject *bwpy_arithmetic_names(void) {
    PyObject *text = PyUnicode_FromString(arithmetic_names);
    PyObject *list = text ? PyUnicode_Split(text, NULL, -1) : NULL;
    PyObject *names = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(text);
    Py_XDECREF(list);
    return names;
}

bool bwpy_leaves_arithmetic_alone(bwpy_state *state, PyTypeObject *subclass) {
    if (subclass->tp_version_tag != 0 && subclass->tp_version_tag == state->last_plain_version) return true;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(state->arithmetic_names); i++) {
        PyObject *name = PyTuple_GET_ITEM(state->arithmetic_names, i);
        PyObject *method = _PyType_Lookup(subclass, name);
        /* np.memmap overrides two of them, but only to choose the type of the result. */
        if (method != _PyType_Lookup(&PyArray_Type, name) &&
            method != _PyType_Lookup((PyTypeObject *)state->memmap_type, name))
            return false;
    }
    state->last_plain_version = subclass->tp_version_tag;
    return true;
}
