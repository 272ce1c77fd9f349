#include "transforms/batching/batching.h"

#include "ir/builder_internal.h"
#include "ir/structure.h"
#include "transforms/batching/collect.h"

static bw_status check_request(const bw_builder *builder, const bw_batch_request *request, bw_error *err) {
    BW_TRY(bw_expect_visible(BW_VALUES(request->counter, request->count), err));
    bool fits = bw_is_made_by(request->counter, &bw_op_while) &&
                request->counter->region == builder->region &&
                bw_type_is_scalar_of(request->counter->type, BW_INT64) &&
                bw_type_is_scalar_of(request->count->type, BW_INT64);
    for (int i = 0; fits && i < request->output_count; i++)
        fits = !request->outputs[i]->type->is_list;
    if (!fits)
        return bw_fail(err, BW_INTERNAL_ERROR, "batch: expected a loop's counter, a count, and tensors");
    return bw_expect_visible_in(request->counter->node->regions[0], request->outputs, request->output_count,
                                err);
}

/* Leaves the loop as it is. Arrays in memory that it writes are stacked afterwards, as Python would. */
static void keep_loop(bw_vjp *code, const bw_item_loop *loop, const bw_batch_request *request,
                      bw_ssa *results[]) {
    const bool changes_memory = bw_region_changes_memory(loop->node->regions[0]);
    for (int i = 0; i < request->output_count; i++) {
        bw_ssa *output = request->outputs[i];
        const bool may_change = changes_memory && output->type->rank > 0;
        if (bw_ssa_is_visible(output))
            results[i] = output;
        else if (!may_change && bw_can_collect_rows(code->builder->graph, output))
            results[i] = bw_collect_rows(code, loop, output);
        else
            results[i] = bw_collect_list(code, loop, output);
    }
}

bw_status bw_build_batch(bw_builder *builder, const bw_batch_request *request, bw_ssa *results[],
                         bw_error *err) {
    BW_TRY(check_request(builder, request, err));
    bw_node *node = request->counter->node;
    const bw_item_loop loop = {node, node->regions[0]->parameters.items[request->counter->position],
                               request->count};
    bw_vjp code = {.builder = builder, .err = err, .stand_in = request->count};
    keep_loop(&code, &loop, request, results);
    return code.status;
}
