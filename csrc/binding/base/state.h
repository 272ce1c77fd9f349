/* The state of branchwise._engine, and what all its files need. Include it before any other header.
 *
 * In this folder NULL, -1 or, from a converter, 0 means that a Python exception is set. */
#ifndef BW_BINDING_BASE_STATE_H
#define BW_BINDING_BASE_STATE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL bwpy_numpy_api
#ifndef BWPY_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/alloc.h"
#include "core/dtype.h"

typedef enum {
    BWPY_BOUND,
    BWPY_BUILDER,
    BWPY_DISPATCHER,
    BWPY_ENTRY,
    BWPY_MEMORY,
    BWPY_PROGRAM,
    BWPY_REGION,
    BWPY_VALUE,
    BWPY_VARIABLE,
    BWPY_TYPE_COUNT,
} bwpy_type_id;

extern PyType_Spec bwpy_bound_spec, bwpy_builder_spec, bwpy_dispatcher_spec, bwpy_entry_spec,
    bwpy_memory_spec, bwpy_program_spec, bwpy_region_spec, bwpy_value_spec, bwpy_variable_spec;

/* An instance may keep a pointer to this: its type keeps the module alive. */
typedef struct {
    PyTypeObject *types[BWPY_TYPE_COUNT];
    PyArray_Descr *descriptors[BW_DTYPE_COUNT];
    PyObject *missing;
    PyObject *no_match;
    PyObject *feed_error;
    PyObject *avoidable_error;
    PyObject *linalg_error;
    PyObject *from_dlpack;
    PyObject *memmap_type;
    PyObject *ufunc_type;
    PyObject *get_error_modes;  /* numpy.geterr */
    PyObject *error_variable;   /* the context variable behind it, or NULL if NumPy has moved that */
    PyObject *harmless_setting; /* its last value that raises for no floating-point error */
    PyObject *ops;              /* from each name to the address of its descriptor */
    PyObject *arithmetic_names;
    PyObject *get_tracked_objects;   /* gc.get_objects */
    unsigned int last_plain_version; /* of the last array subclass found to leave arithmetic alone */
    Py_ssize_t eviction_debt;        /* the steps of the last eviction that are not paid for yet */
    bool has_trace_garbage;          /* whether a trace has ended since the last full collection began */
} bwpy_state;

/* For one of our types, or a subclass. */
bwpy_state *bwpy_state_of(PyTypeObject *type);

/* Whether this thread's calls go to `_call_unstaged`. */
extern _Thread_local bool bwpy_bypass;

#define BWPY_TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define BWPY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
