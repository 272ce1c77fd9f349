/* A graph as nested tuples, for the Python code that draws, saves and exports it. */
#ifndef BW_BINDING_GRAPHS_LISTING_H
#define BW_BINDING_GRAPHS_LISTING_H

#include "binding/base/state.h"

#include "ir/graph.h"

/* `Program.listing` in _engine.pyi gives the layout. */
PyObject *bwpy_list_region(const bwpy_state *state, const bw_region *region);

#endif
