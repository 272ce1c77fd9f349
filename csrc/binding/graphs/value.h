/* Value and Region: Python's handles on the parts of a graph that is being built. */
#ifndef BW_BINDING_GRAPHS_VALUE_H
#define BW_BINDING_GRAPHS_VALUE_H

#include "binding/base/state.h"

#include "ir/graph.h"

/* It has its own copy of all that Python can read, so it may outlive its graph without keeping it alive. */
typedef struct {
    PyObject ob_base;
    const PyObject *builder; /* borrowed; NULL once `ssa` is no longer valid */
    int id;
    bw_ssa *ssa;
    PyObject *dtype;
    PyObject *shape;
    bool is_list;
    bw_tensor *contents; /* of a constant */
} bwpy_value;

typedef struct {
    PyObject ob_base;
    PyObject *builder;
    bw_region *region;
} bwpy_region;

bwpy_value *bwpy_value_new(const bwpy_state *state, const PyObject *builder, bw_ssa *ssa);
PyObject *bwpy_region_new(const bwpy_state *state, PyObject *builder, bw_region *region);

#endif
