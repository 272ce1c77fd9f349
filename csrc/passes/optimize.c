#include "ir/verify.h"
#include "passes/passes.h"

/* A bound keeps the time linear; later rounds rarely find anything. */
#define MAX_ROUNDS 3

bw_status bw_optimize(bw_graph *graph, bw_error *err) {
    bool worth_repeating = true;
    for (int round = 0; worth_repeating && round < MAX_ROUNDS; round++)
        BW_TRY(bw_simplify(graph, &worth_repeating, err));
    bool has_scalarized = false;
    BW_TRY(bw_scalarize(graph, &has_scalarized, err));
    if (has_scalarized) BW_TRY(bw_simplify(graph, &worth_repeating, err));
    BW_TRY(bw_remove_dead_code(graph, err));
    BW_TRY(bw_hoist_invariants(graph, err));
    bw_lift_lists(&graph->body);
    bool has_batched = false;
    BW_TRY(bw_batch_products(graph, &has_batched, err));
    if (has_batched) BW_TRY(bw_remove_dead_code(graph, err));
    bool has_laid_out = false;
    BW_TRY(bw_lay_out_batches(graph, &has_laid_out, err));
    if (has_laid_out) BW_TRY(bw_remove_dead_code(graph, err));
    BW_TRY(bw_sum_thin_products(graph, err));
    BW_TRY(bw_split_reductions(graph, &graph->body, err));
    BW_TRY(bw_lay_out_columns(graph, err));
    return bw_graph_verify(graph, err);
}
