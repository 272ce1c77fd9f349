/* Entry: one trace, compiled. */
#ifndef BW_BINDING_CALLS_ENTRY_H
#define BW_BINDING_CALLS_ENTRY_H

#include "binding/graphs/program.h"
#include "binding/patterns/guard.h"
#include "binding/patterns/template.h"

typedef struct {
    PyObject *function;
    bwpy_template arguments;
} bwpy_host;

/* No object in it is replaced after it is made, so holding the entry keeps all that a call needs alive. */
typedef struct {
    PyObject ob_base;
    bwpy_state *state;
    bwpy_program *program; /* NULL once the collector has cleared the entry */
    Py_ssize_t object_count;
    bwpy_call_pattern arguments;
    bwpy_guards guards;
    bwpy_template result;
    const bwpy_host *hosts;
    Py_ssize_t host_count;
    PyObject *on_error;
    PyObject *traced; /* what it was made from; only Python reads it */
    bwpy_store store; /* owns all of the above */
    char is_untried;  /* the dispatcher passes over it */
} bwpy_entry;

/* Reads `(slots, keywords)`. Returns the object that `arguments` borrows from. */
PyObject *bwpy_unpack_arguments(PyObject *args, bwpy_arguments *arguments);

#endif
