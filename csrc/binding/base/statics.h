/* When two Python objects count as the same static value. */
#ifndef BW_BINDING_BASE_STATICS_H
#define BW_BINDING_BASE_STATICS_H

#include "binding/base/state.h"

/* Both return 1 or 0, or -1 with an exception set. Keys also compare tuples, item by item. */
int bwpy_same_static(PyObject *expected, PyObject *actual);
int bwpy_same_key(PyObject *expected, PyObject *actual);

/* Whether no other object counts as the same. */
bool bwpy_is_matched_by_identity(PyObject *object);

#endif
