#include "transforms/batching/batching.h"

#include "ir/builder_internal.h"
#include "ir/structure.h"
#include "transforms/batching/batcher.h"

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

static void replace_loop(bw_batcher *self, bw_ssa *results[]) {
    bw_node_remove(self->loop.node);
    self->scope = (bw_scope){.count = self->loop.count, .is_whole = true};
    bw_ssa *positions = BW_EMIT(&self->code, "iota", self->loop.count);
    const bw_type type = bw_image_type(self, self->loop.counter, true);
    bw_set_image(self, self->loop.counter, bw_conform_to(self, positions, &type));
    bw_rewrite_region(self, self->body);
    bw_replay_if_failed(self);
    for (int i = 0; i < self->request->output_count; i++)
        results[i] = bw_image_of(self, self->request->outputs[i]);
}

/* Whether no pass of the loop can see what another has done, draws aside. */
static bool has_independent_passes(const bw_node *loop) {
    return loop->result_count == 1 && loop->next == NULL && !bw_region_changes_memory(loop->regions[0]) &&
           !bw_always_raises(loop->regions[0]);
}

bw_status bw_build_batch(bw_builder *builder, const bw_batch_request *request, bw_ssa *results[],
                         bw_error *err) {
    BW_TRY(check_request(builder, request, err));
    bw_node *node = request->counter->node;
    bw_region *body = node->regions[0];
    bw_batcher self = {
        .code = {.builder = builder, .err = err, .stand_in = request->count},
        .request = request,
        .loop = {node, body->parameters.items[request->counter->position], request->count},
        .body = body,
        .needs_the_loop = !has_independent_passes(node),
    };
    const bw_builder before = *builder;
    if (!self.needs_the_loop) bw_survey(&self);
    if (!self.needs_the_loop && bw_is_batching(&self)) bw_plan_batch(&self);
    if (bw_is_batching(&self) && self.needs_the_loop)
        keep_loop(&self.code, &self.loop, request, results);
    else if (bw_is_batching(&self))
        replace_loop(&self, results);
    bw_arena_free(&self.arena);
    while (builder->region != before.region)
        bw_builder_leave(builder, err);
    builder->site = before.site;
    builder->raised = before.raised;
    builder->effect_count = before.effect_count;
    return self.code.status;
}
