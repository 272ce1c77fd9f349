/* Patterns test Python objects and collect what is fed to the graph. See docs/internals/binding.md. */
#ifndef BW_BINDING_PATTERNS_PATTERN_H
#define BW_BINDING_PATTERNS_PATTERN_H

#include "binding/patterns/compiler.h"

typedef enum {
    BWPY_PATTERN_ARRAY,
    BWPY_PATTERN_SCALAR,
    BWPY_PATTERN_NUMBER,
    BWPY_PATTERN_VARIABLE,
    BWPY_PATTERN_FOREIGN,
    BWPY_PATTERN_FEED,
    BWPY_PATTERN_STATIC,
    BWPY_PATTERN_INSTANCE,
    BWPY_PATTERN_ANY,
    BWPY_PATTERN_SEQUENCE,
    BWPY_PATTERN_DICT,
    BWPY_PATTERN_FIELDS,
    BWPY_PATTERN_KEEP,
    BWPY_PATTERN_TEST,
    BWPY_PATTERN_MISSING,
    BWPY_PATTERN_CONSTANTS,
} bwpy_pattern_kind;

typedef struct bwpy_pattern {
    bwpy_pattern_kind kind;
    int index; /* of the parameter; for `keep`, among the call's objects */
    bw_dtype dtype;
    int count;        /* of sizes, or of children */
    PyObject *object; /* the static object, the feed's name, or the function */
    PyTypeObject *type;
    union {
        const int64_t *shape;
        const struct bwpy_pattern *children;
    };
    PyObject *const *keys;
} bwpy_pattern;

/* A call's arguments, all borrowed. */
typedef struct {
    PyObject *const *slots;
    Py_ssize_t slot_count;
    PyObject *const *names;
    PyObject *const *values;
    Py_ssize_t keyword_count;
} bwpy_arguments;

/* Two parameters that must be fed the same object, or different ones. */
typedef struct {
    int first;
    int second;
    bool is_same;
} bwpy_pair;

typedef struct {
    bwpy_pattern slots;
    bwpy_pattern keywords;
    const bwpy_pair *pairs;
    Py_ssize_t pair_count;
} bwpy_call_pattern;

/* An object that matched, with the pattern that says how to feed it. */
typedef struct {
    PyObject *object;
    const bwpy_pattern *pattern;
} bwpy_fed;

/* What matching collects. It owns the objects. */
typedef struct {
    bwpy_state *state;
    bwpy_fed *fed; /* one for each parameter */
    PyObject *objects;
    Py_ssize_t object_count;
} bwpy_match;

int bwpy_pattern_compile(bwpy_compiler *compiler, PyObject *source, bwpy_pattern *pattern);
int bwpy_call_pattern_compile(bwpy_compiler *compiler, PyObject *source, bwpy_call_pattern *pattern);

/* Both return 1 or 0, or -1 with an exception set. The caller keeps what it passes alive. */
int bwpy_pattern_match(const bwpy_pattern *pattern, PyObject *object, bwpy_match *match);
int bwpy_call_pattern_match(const bwpy_call_pattern *pattern, const bwpy_arguments *arguments,
                            bwpy_match *match);

/* The call's objects, made on first use. Borrowed. */
PyObject *bwpy_match_objects(bwpy_match *match);

#endif
