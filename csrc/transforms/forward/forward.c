/* The steps of a request, in order. */
#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/forward/pass.h"

static bw_status misuse(bw_error *err, const char *problem) {
    return bw_fail(err, BW_INTERNAL_ERROR, "tangents: %s", problem);
}

static bw_status check_source(const bw_tangent_request *request, int position, bw_error *err) {
    const bw_ssa *source = request->sources[position], *first = request->sources[0];
    if (source == NULL || !bw_is_made_by(source, &bw_op_watch) || !bw_ssa_is_visible(source) ||
        source->id < first->id || source->region != first->region || source->type->is_list ||
        !bw_dtype_is_inexact(source->type->dtype))
        return misuse(err, "the sources must be watched floats of one region");
    const bw_ssa *tangent = request->tangents[position];
    if (tangent == NULL) return BW_OK;
    if (!bw_ssa_is_visible(tangent) || tangent->type->is_list || tangent->type->dtype != source->type->dtype)
        return misuse(err, "a tangent does not fit its source");
    if (request->timing == BW_ALONGSIDE && tangent->contents == NULL && tangent->id > first->id)
        return misuse(err, "a tangent is younger than the sources");
    return BW_OK;
}

static bw_status check_request(const bw_builder *builder, const bw_tangent_request *request, bw_error *err) {
    for (int i = 0; i < request->source_count; i++)
        BW_TRY(check_source(request, i, err));
    const bw_region *region = request->sources[0]->region;
    if ((unsigned)request->timing >= BW_TIMING_COUNT ||
        (request->timing == BW_ALONGSIDE && region != builder->region))
        return misuse(err, "the timing does not fit the sources");
    BW_TRY(bw_expect_visible(request->outputs, request->output_count, err));
    for (int i = 0; i < request->output_count; i++) {
        const bw_ssa *output = request->outputs[i];
        if (output->region->depth > region->depth || !bw_dtype_is_inexact(output->type->dtype))
            return misuse(err, "an output does not fit the sources");
    }
    return BW_OK;
}

/* The range ends with the latest source or output: what follows cannot matter to them. */
static bw_node *last_of_range(bw_forward *self) {
    const bw_tangent_request *request = self->request;
    bool *is_end = bw_sweep_alloc(&self->sweep, self->sweep.vjp.builder->graph->node_count, sizeof *is_end);
    if (is_end == NULL) return self->sweep.first;
    for (int i = 0; i < request->source_count; i++)
        is_end[request->sources[i]->node->id] = true;
    for (int i = 0; i < request->output_count; i++)
        if (request->outputs[i]->node != NULL) is_end[request->outputs[i]->node->id] = true;
    bw_node *last = self->sweep.top->last;
    while (!is_end[last->id])
        last = last->previous;
    return last;
}

static bool stays_in_range(void *sweep, const bw_node *node) {
    if (!bw_is_call(node) || bw_function_entered_by(node) != NULL) return true;
    bw_sweep_refuse(sweep, node, "derivatives do not pass through a call of the function that takes them");
    return false;
}

static void study_range(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    sweep->last = last_of_range(self);
    if (!bw_visit_nodes(sweep->first, sweep->last, stays_in_range, sweep)) return;
    for (int i = 0; i < self->request->source_count; i++)
        bw_facts_of(sweep, self->request->sources[i])->is_source = true;
    bw_expose_corners(sweep);
    self->duals = bw_sweep_alloc(sweep, sweep->vjp.builder->graph->ssa_count, sizeof *self->duals);
    if (self->duals == NULL) return;
    self->dual_count = sweep->vjp.builder->graph->ssa_count;
    self->flows = bw_find_flows(sweep, sweep->first, sweep->last);
    bw_find_sets(self);
    bw_follow_flows(self);
    bw_prepare_kinks(self);
    bw_require_rules(self);
    bw_require_roots_apart(self);
}

/* Where corners may cancel there are two passes. Their mean is the derivative if there is one. */
static void push_alongside(bw_forward *self, bw_ssa *results[]) {
    const bw_tangent_request *request = self->request;
    bw_vjp *vjp = &self->sweep.vjp;
    bw_push_range(self);
    for (int i = 0; i < request->output_count; i++)
        results[i] = bw_tangent_or_zeros(self, request->outputs[i]);
    if (!self->has_two_sides) return;
    self->side = BW_LEFT;
    bw_push_range(self);
    for (int i = 0; i < request->output_count && bw_is_going(&self->sweep); i++) {
        bw_ssa *left = bw_tangent_or_zeros(self, request->outputs[i]);
        if (left == results[i]) continue;
        vjp->node = BW_EMIT(vjp, "add", results[i], left)->node;
        results[i] = BW_EMIT(vjp, "multiply", vjp->node->results[0], bw_real(vjp, 0.5));
    }
}

static void push_in_replay(bw_forward *self, bw_ssa *results[]) {
    bw_sweep *sweep = &self->sweep;
    bw_tangent_request request = *self->request;
    bw_ssa **sources = bw_sweep_alloc(sweep, request.source_count, sizeof *sources);
    bw_ssa **outputs = bw_sweep_alloc(sweep, request.output_count, sizeof *outputs);
    if (!bw_is_going(sweep)) return;
    bw_replay(self, sources, outputs);
    request.sources = sources;
    request.outputs = outputs;
    request.timing = BW_ALONGSIDE;
    request.calls_python = false;
    if (bw_is_going(sweep))
        sweep->vjp.status = bw_build_tangents(sweep->vjp.builder, &request, results, sweep->vjp.err);
}

bw_status bw_build_tangents(bw_builder *builder, const bw_tangent_request *request, bw_ssa *results[],
                            bw_error *err) {
    if (request->source_count == 0) return misuse(err, "there are no sources");
    BW_TRY(check_request(builder, request, err));
    bw_ssa *source = request->sources[0];
    const bw_gradient_request for_rules = {.is_differentiated = request->is_differentiated};
    bw_forward self = {
        .sweep = {.vjp = {.builder = builder,
                          .err = err,
                          .is_differentiated = request->is_differentiated,
                          .is_transposed = true,
                          .stand_in = source,
                          .node = source->node},
                  .request = &for_rules,
                  .top = source->region,
                  .first = source->node},
        .request = request,
    };
    const bw_region *region = builder->region;
    const int32_t site = builder->site;
    study_range(&self);
    if (bw_is_going(&self.sweep) && request->timing == BW_ALONGSIDE)
        push_alongside(&self, results);
    else
        push_in_replay(&self, results);
    bw_arena_free(&self.sweep.arena);
    while (builder->region != region)
        bw_builder_leave(builder, err);
    if (bw_is_going(&self.sweep)) builder->site = site;
    return self.sweep.vjp.status;
}
