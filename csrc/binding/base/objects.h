/* Small additions to Python's C API. */
#ifndef BW_BINDING_BASE_OBJECTS_H
#define BW_BINDING_BASE_OBJECTS_H

#include "binding/base/state.h"

/* How many pointers a function keeps on the stack before it turns to the heap. */
#define BWPY_STACK_ITEMS 16

/* Uninitialised room for `count` items: `on_stack` if they fit there. */
static inline void *bwpy_scratch(void *on_stack, size_t stack_bytes, Py_ssize_t count, size_t size) {
    if ((size_t)count <= stack_bytes / size) return on_stack;
    void *memory = bw_malloc((size_t)count, size);
    return memory ? memory : PyErr_NoMemory();
}

static inline void bwpy_scratch_free(const void *on_stack, void *memory) {
    if (memory != on_stack) bw_free(memory);
}

/* A snapshot of a sequence, whose length fits an int. */
PyObject *bwpy_as_tuple(PyObject *sequence);

/* Appends `item` and takes it over. It may be NULL, after a failure. */
int bwpy_append(PyObject *list, PyObject *item);

/* Passes on the result of reading an attribute, with MISSING in place of an AttributeError. */
PyObject *bwpy_or_missing(const bwpy_state *state, PyObject *attribute);

/* Frees an instance whose resources are already released. */
void bwpy_free_instance(PyObject *self);

/* The tp_dealloc of a collected type whose tp_clear is `clear`, which must release everything. */
void bwpy_dealloc_collected(PyObject *self, destructor dealloc, inquiry clear);

#endif
