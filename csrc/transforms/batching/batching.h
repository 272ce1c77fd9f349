/* `vmap`: rewrites a loop over items, in a graph that is being built. `Builder.batch` in _engine.pyi
 * documents the function, and docs/internals/batching.md the method. */
#ifndef BW_TRANSFORMS_BATCHING_BATCHING_H
#define BW_TRANSFORMS_BATCHING_BATCHING_H

#include "ir/builder.h"

typedef struct bw_batch_request {
    bw_ssa *counter, *count;
    bw_ssa *const *outputs;
    int output_count;
    int64_t host;
    int derivative_order; /* how many derivatives will pass over the new code */
} bw_batch_request;

/* Writes a result for each output. */
bw_status bw_build_batch(bw_builder *builder, const bw_batch_request *request, bw_ssa *results[],
                         bw_error *err);

#endif
