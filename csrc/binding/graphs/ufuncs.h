/* The loops of NumPy's ufunc objects, as the engine's `ufunc` ops run them. */
#ifndef BW_BINDING_GRAPHS_UFUNCS_H
#define BW_BINDING_GRAPHS_UFUNCS_H

#include "binding/base/state.h"

/* `add_ufunc_loop` of _engine.pyi. */
PyObject *bwpy_add_ufunc_loop(PyObject *module, PyObject *args);

#endif
