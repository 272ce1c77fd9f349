/* Makes and reads the codes of compact arrays. See the stub of the module. */
#ifndef BW_BINDING_ARRAYS_COMPACT_H
#define BW_BINDING_ARRAYS_COMPACT_H

#include "binding/base/state.h"

PyObject *bwpy_count_codes(PyObject *module, PyObject *form);
PyObject *bwpy_encode(PyObject *module, PyObject *args);
PyObject *bwpy_decode(PyObject *module, PyObject *args);

#endif
