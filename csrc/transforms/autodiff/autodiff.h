/* Reverse-mode differentiation of a graph that is being built. `Builder` in _engine.pyi documents both
 * functions, and docs/internals/autodiff.md the method. */
#ifndef BW_TRANSFORMS_AUTODIFF_AUTODIFF_H
#define BW_TRANSFORMS_AUTODIFF_AUTODIFF_H

#include "ir/builder.h"

typedef struct bw_gradient_request {
    bw_ssa *const *sources;
    int source_count;
    bw_ssa *const *outputs, *const *adjoints;
    int output_count;
    bool any_memory_changes;
    bool is_differentiated; /* an outer sweep will pass over this one's code */
    bool calls_python;      /* the range's callbacks may write to any array that they can reach */
} bw_gradient_request;

/* Writes an adjoint for each source. */
bw_status bw_build_gradients(bw_builder *builder, const bw_gradient_request *request, bw_ssa *results[],
                             bw_error *err);

typedef struct bw_custom_gradient {
    bw_ssa *const *inputs, *const *shares;
    int input_count;
    bw_ssa *const *outputs;
    int output_count;
    bw_region *rule;
    bool is_forward; /* the rule carries a tangent for each input, and `shares` are those of the outputs */
    bool freezes_memory; /* the rule sees shared arrays as they are now */
} bw_custom_gradient;

/* Writes a new name for each output. */
bw_status bw_build_custom_gradient(bw_builder *builder, const bw_custom_gradient *custom, bw_ssa *results[],
                                   bw_error *err);

#endif
