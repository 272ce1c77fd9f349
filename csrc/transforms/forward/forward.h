/* Forward-mode differentiation of a graph that is being built. `Builder.tangents` in _engine.pyi documents
 * the function, and docs/internals/forward-mode.md the method. */
#ifndef BW_TRANSFORMS_FORWARD_FORWARD_H
#define BW_TRANSFORMS_FORWARD_FORWARD_H

#include "ir/builder.h"

/* Where the tangents are computed. */
typedef enum bw_timing {
    BW_ALONGSIDE,  /* among the range's own nodes */
    BW_AFTERWARDS, /* in a copy of them, at the builder's position, with no write to memory in between */
    BW_LATER,      /* likewise, after any writes */
    BW_TIMING_COUNT,
} bw_timing;

typedef struct bw_tangent_request {
    bw_ssa *const *sources, *const *tangents; /* a NULL tangent is zero */
    int source_count;
    bw_ssa *const *outputs;
    int output_count;
    bw_timing timing;
    bool calls_python;      /* the range has a callback of the user's, which may write anything */
    bool is_differentiated; /* an outer transform will pass over this one's code */
    bool is_optional;       /* refuse also what reverse mode does better */
} bw_tangent_request;

/* Writes a tangent for each output. The graph stays valid after a refusal. */
bw_status bw_build_tangents(bw_builder *builder, const bw_tangent_request *request, bw_ssa *results[],
                            bw_error *err);

#endif
