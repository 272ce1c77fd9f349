/* Turns what matched into the inputs of a run. */
#ifndef BW_BINDING_CALLS_FEED_H
#define BW_BINDING_CALLS_FEED_H

#include "binding/patterns/pattern.h"

#include "kernels/linalg/weights.h"

/* Makes `out` an owned tensor. It may need `fed->object`, which this can replace, to stay alive. */
int bwpy_feed(bwpy_state *state, bwpy_fed *fed, bw_weight_use use, bw_tensor *out);

/* `_engine.cast_feed`. */
PyObject *bwpy_cast_feed(PyObject *module, PyObject *args, PyObject *kwargs);

#endif
