/* Templates build Python objects from the engine's values. See docs/internals/binding.md. */
#ifndef BW_BINDING_PATTERNS_TEMPLATE_H
#define BW_BINDING_PATTERNS_TEMPLATE_H

#include "binding/arrays/export.h"
#include "binding/patterns/pattern.h"

typedef enum {
    BWPY_TEMPLATE_ARRAY,
    BWPY_TEMPLATE_ARRAY0,
    BWPY_TEMPLATE_SCALAR,
    BWPY_TEMPLATE_NUMBER,
    BWPY_TEMPLATE_STATIC,
    BWPY_TEMPLATE_OBJECT,
    BWPY_TEMPLATE_OBJECTS,
    BWPY_TEMPLATE_TUPLE,
    BWPY_TEMPLATE_LIST,
    BWPY_TEMPLATE_DICT,
    BWPY_TEMPLATE_CALL,
    BWPY_TEMPLATE_CHOICE,
    BWPY_TEMPLATE_ABSENT,
    BWPY_TEMPLATE_ITEMS,
    BWPY_TEMPLATE_ONCE,
    BWPY_TEMPLATE_HANDLED,
} bwpy_template_kind;

typedef struct bwpy_template {
    bwpy_template_kind kind;
    int index;        /* of the value or the object; for `once`, the depth that it was compiled at */
    int count;        /* of children; for `items`, of lists */
    PyObject *object; /* the static object, the function, or the number of a `once` */
    const struct bwpy_template *children;
    PyObject *const *keys;
    const int *positions; /* of a choice's bools, or of the lists of `items` */
} bwpy_template;

int bwpy_template_compile(bwpy_compiler *compiler, PyObject *source, bwpy_template *template);

/* Returns a new reference, or NULL with an exception set. */
PyObject *bwpy_template_build(const bwpy_template *template, bwpy_match *match, const bwpy_values *values);

#endif
