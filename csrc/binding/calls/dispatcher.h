/* Dispatcher: a function's entries, and the warm call. */
#ifndef BW_BINDING_CALLS_DISPATCHER_H
#define BW_BINDING_CALLS_DISPATCHER_H

#include "binding/base/state.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    bwpy_state *state;
    PyObject *entries;         /* a list of Entry that only the dispatcher sees */
    PyObject *parameter_names; /* a tuple of str and None */
    PyObject *cached_for;      /* NULL, or a tuple of the objects by which a cache finds the dispatcher */
} bwpy_dispatcher;

#endif
