/* The one place where the engine's statuses become exceptions. */
#ifndef BW_BINDING_BASE_ERRORS_H
#define BW_BINDING_BASE_ERRORS_H

#include "binding/base/state.h"

#include "core/error.h"

/* Sets the exception for `err`, unless Python's own is what stopped the engine. Returns NULL. */
PyObject *bwpy_raise(const bwpy_state *state, const bw_error *err);

static inline int bwpy_check(const bwpy_state *state, bw_status status, const bw_error *err) {
    if (status == BW_OK) return 0;
    bwpy_raise(state, err);
    return -1;
}

/* ERROR_TYPES, and conversions between a set of statuses and a set of positions in it. */
PyObject *bwpy_error_types(const bwpy_state *state);
unsigned bwpy_statuses_to_positions(unsigned statuses);
unsigned bwpy_positions_to_statuses(unsigned positions);

/* Clears the current exception and returns it, with its traceback attached. */
PyObject *bwpy_take_exception(void);

/* Makes it current again, as it was. Steals the reference. */
void bwpy_restore_exception(PyObject *exception);

/* Like Python's `raise`, for what `maker` returned. */
void bwpy_raise_returned(PyObject *exception, const char *maker);

#endif
