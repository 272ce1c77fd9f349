/* Which subclasses of ndarray the engine may treat as plain arrays. */
#ifndef BW_BINDING_ARRAYS_SUBCLASSES_H
#define BW_BINDING_ARRAYS_SUBCLASSES_H

#include "binding/base/state.h"

/* A new tuple of the names that such a subclass leaves alone. */
PyObject *bwpy_arithmetic_names(void);

bool bwpy_leaves_arithmetic_alone(bwpy_state *state, PyTypeObject *subclass);

static inline bool bwpy_is_plain_array(bwpy_state *state, PyObject *object) {
    return PyArray_CheckExact(object) ||
           (PyArray_Check(object) && bwpy_leaves_arithmetic_alone(state, Py_TYPE(object)));
}

#endif
