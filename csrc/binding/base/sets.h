/* Where a real set has its items, which decides the order of all that is made from it. */
#ifndef BW_BINDING_SETS_H
#define BW_BINDING_SETS_H

#include "binding/base/state.h"

/* Gives the bytes of the int64 layout that the op `table_arrange` takes. */
PyObject *bwpy_set_layout(PyObject *module, PyObject *object);

/* The reverse: takes items, such a layout and whether to freeze, and gives a new set. */
PyObject *bwpy_arranged_set(PyObject *module, PyObject *args);

#endif
