/* Program: an optimised graph and its VM code. */
#ifndef BW_BINDING_GRAPHS_PROGRAM_H
#define BW_BINDING_GRAPHS_PROGRAM_H

#include "binding/base/state.h"

#include "kernels/linalg/weights.h"
#include "toolchain/native.h"

typedef struct {
    PyObject ob_base;
    bw_program *program;
    bw_native *native;
    bool awaits_native; /* it is to be compiled before it first runs */
    int parameter_count;
    int output_count;
    const bw_type **parameter_types; /* NULL for one that the graph does not use */
    bw_weight_use *weight_uses;
} bwpy_program;

/* Compiles a finished graph, which it takes over even on failure. */
PyObject *bwpy_program_new(const bwpy_state *state, bw_graph *graph);

/* Compiles it and waits, though not through Ctrl-C. Returns whether native code runs now, or -1. */
int bwpy_program_compile(bwpy_program *self);

#endif
