/* Guards read one object each from where the trace found it, and match it. See docs/internals/binding.md. */
#ifndef BW_BINDING_PATTERNS_GUARD_H
#define BW_BINDING_PATTERNS_GUARD_H

#include "binding/patterns/pattern.h"

typedef struct bwpy_guard bwpy_guard;

typedef struct {
    bwpy_guard *items;
    Py_ssize_t count;
} bwpy_guards;

int bwpy_guards_compile(bwpy_compiler *compiler, PyObject *sources, bwpy_guards *guards);

/* Returns the position of the first guard from `start` on that fails, the count if none does, or
 * -1 with an exception set. */
Py_ssize_t bwpy_guards_check(const bwpy_guards *guards, Py_ssize_t start, bwpy_match *match);

/* Both are borrowed from the entry. */
PyObject *bwpy_guard_holder(const bwpy_guards *guards, Py_ssize_t position);
const bwpy_pattern *bwpy_guard_pattern(const bwpy_guards *guards, Py_ssize_t position);

#endif
