/* What the compilers of patterns, guards and templates share. */
#ifndef BW_BINDING_PATTERNS_COMPILER_H
#define BW_BINDING_PATTERNS_COMPILER_H

#include "binding/base/objects.h"

#include "core/arena.h"

/* Patterns and templates nest no deeper, which bounds the C stack of all that walks them. */
#define BWPY_MAX_NESTING 400

/* Owns an entry's compiled nodes, and the Python objects that they point to. Starts zeroed. */
typedef struct {
    bw_arena nodes;
    PyObject **objects;
    Py_ssize_t object_count;
    Py_ssize_t object_capacity;
} bwpy_store;

int bwpy_store_traverse(const bwpy_store *store, visitproc visit, void *arg);
void bwpy_store_free(bwpy_store *store);

typedef struct {
    bwpy_state *state;
    bwpy_store *store;
    Py_ssize_t parameter_count;
    Py_ssize_t object_count; /* the length of a call's objects, as far as compiled */
    int depth;
    PyObject *compiled_once; /* a dict, made on first use, which the owner of the compiler releases */
} bwpy_compiler;

/* All of these return NULL or -1 with an exception set. */

void *bwpy_compiler_allocate(bwpy_compiler *compiler, Py_ssize_t count, size_t size);
/* Returns `object`, borrowed from the store. */
PyObject *bwpy_compiler_keep(bwpy_compiler *compiler, PyObject *object);
/* Returns the items of a sequence, borrowed from the store, of which there must be `count`. */
PyObject **bwpy_compiler_keys(bwpy_compiler *compiler, PyObject *sequence, Py_ssize_t count);
int bwpy_compiler_function(bwpy_compiler *compiler, PyObject *object, PyObject **function);
/* Reads a number that must lie in [0, limit). */
int bwpy_compiler_index(PyObject *object, Py_ssize_t limit, const char *what, int *index);
int bwpy_compiler_object_index(bwpy_compiler *compiler, PyObject *object, int *index);

/* A form of one of the languages: a tuple of its name and `arity` fields. */
typedef struct {
    const char *name;
    int arity;
} bwpy_form;

/* Returns the position of the form of `node` in `forms`, which ends in a zeroed row. */
int bwpy_compiler_form(const bwpy_compiler *compiler, PyObject *node, const bwpy_form *forms,
                       const char *language);

#endif
