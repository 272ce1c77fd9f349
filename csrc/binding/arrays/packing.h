/* Copies the numbers of a long list into an array, which can be fed to a graph. */
#ifndef BW_BINDING_ARRAYS_PACKING_H
#define BW_BINDING_ARRAYS_PACKING_H

#include "binding/base/state.h"

/* pack_numbers(item_type, sequence). See the stub of the module. */
PyObject *bwpy_pack_numbers(PyObject *module, PyObject *args);

#endif
