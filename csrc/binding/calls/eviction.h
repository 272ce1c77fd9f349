/* Drops the entries that wait for an object which nothing else can reach. See docs/internals/binding.md. */
#ifndef BW_BINDING_CALLS_EVICTION_H
#define BW_BINDING_CALLS_EVICTION_H

#include "binding/base/state.h"

/* Both take a set of weak references to dispatchers. The second goes on with the arguments that
 * `gc.callbacks` get: it is in C because bytecode there would swallow a KeyboardInterrupt. */
PyObject *bwpy_evict_after_trace(PyObject *module, PyObject *dispatchers);
PyObject *bwpy_evict_at_collection(PyObject *module, PyObject *args);

#endif
