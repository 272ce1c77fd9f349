/* Finds the objects that only some given roots keep alive, by comparing counts of references.
 *
 * It borrows every object, so no Python code may run while one is in use. In doubt an object is in use. */
#ifndef BW_BINDING_CALLS_REACH_H
#define BW_BINDING_CALLS_REACH_H

#include "binding/base/state.h"

typedef struct bwpy_reach_node bwpy_reach_node;

/* Starts zeroed. */
typedef struct {
    bwpy_reach_node *nodes;
    Py_ssize_t count;
    Py_ssize_t capacity;
    int32_t *table;  /* twice `capacity` slots, each a node's position plus one, or zero */
    int32_t pending; /* likewise, the top of the stack of nodes whose referents are yet to be marked */
    Py_ssize_t steps;
} bwpy_reach;

/* What refers to a root does not thereby use what the root holds. */
void bwpy_reach_add_root(bwpy_reach *reach, PyObject *root);
/* `suspects` is a list, which nothing else refers to, of objects that may be uncollected garbage. Only
 * among those is garbage recognised that no root leads to. */
void bwpy_reach_explore(bwpy_reach *reach, PyObject *suspects);
bool bwpy_reach_is_unused(const bwpy_reach *reach, PyObject *object);
bool bwpy_reach_is_root(const bwpy_reach *reach, PyObject *object);
void bwpy_reach_free(bwpy_reach *reach);

#endif
