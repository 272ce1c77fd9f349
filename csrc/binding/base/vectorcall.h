/* Python subclasses inherit vectorcall only from 3.12 on. These two do the same for 3.11. */
#ifndef BW_BINDING_BASE_VECTORCALL_H
#define BW_BINDING_BASE_VECTORCALL_H

#include "binding/base/state.h"

/* For tp_new. */
static inline void bwpy_inherit_vectorcall(PyTypeObject *type) {
    if (PY_VERSION_HEX < 0x030C0000 && type->tp_call == PyVectorcall_Call)
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* True once after `__call__` is assigned on the class. The call must then be dispatched anew. */
static inline bool bwpy_vectorcall_was_overridden(PyObject *callable) {
    PyTypeObject *type = Py_TYPE(callable);
    if (PY_VERSION_HEX >= 0x030C0000 || type->tp_call == PyVectorcall_Call) return false;
    if (!(type->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL)) return false;
    type->tp_flags &= ~Py_TPFLAGS_HAVE_VECTORCALL;
    return true;
}

#endif
