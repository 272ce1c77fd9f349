/* One backward walk. The first use that it meets is the last at run time. */
#include "passes/liveness.h"

#include "ir/functions.h"

typedef struct value_state {
    bool is_live;
    bool listed;         /* in the set that is being compared or deduplicated */
    const bw_node *loop; /* the innermost one around its definition */
} value_state;

typedef struct analysis {
    bw_liveness *result;
    value_state *values;
    bw_ssa **trail; /* values in the order that they came alive */
    int trail_length;
    bool failed;
} analysis;

static void *allocate(analysis *self, int count, size_t size) {
    void *items = bw_arena_alloc(&self->result->arena, (size_t)count, size);
    if (items == NULL) self->failed = true;
    return items;
}

static void add(analysis *self, bw_ssa_array *array, bw_ssa *value) {
    if (!bw_ssa_array_add(&self->result->arena, array, value)) self->failed = true;
}

static value_state *state_of(const analysis *self, const bw_ssa *value) {
    return &self->values[value->id];
}

/* A function counts as a loop, since its region too runs many times. */
static bool repeats(const bw_node *node) {
    return node->op == &bw_op_while || node->op == &bw_op_function;
}

static void note_loops(analysis *self, const bw_region *region, const bw_node *loop) {
    for (int i = 0; i < region->parameters.count; i++)
        state_of(self, region->parameters.items[i])->loop = loop;
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        for (int i = 0; i < node->result_count; i++)
            state_of(self, node->results[i])->loop = loop;
        for (int i = 0; i < node->region_count; i++)
            note_loops(self, node->regions[i], repeats(node) ? node : loop);
    }
}

static void revive(analysis *self, bw_ssa *value) {
    if (state_of(self, value)->is_live) return;
    state_of(self, value)->is_live = true;
    self->trail[self->trail_length++] = value;
}

/* Whether a value that is not needed further down is not needed by the next iteration of `loop` either. */
static bool may_end_in(const analysis *self, const bw_ssa *value, const bw_node *loop) {
    return state_of(self, value)->loop == loop;
}

/* Gives, for each use, whether it is the last. */
static bool *visit_uses(analysis *self, bw_ssa *const values[], int count, const bw_node *loop) {
    bool *is_last = allocate(self, count, sizeof *is_last);
    for (int i = count - 1; is_last != NULL && i >= 0; i--) {
        bw_ssa *value = bw_owner_of(values[i]);
        self->result->use_counts[value->id]++;
        if (!bw_ssa_needs_release(value) || state_of(self, value)->is_live) continue;
        is_last[i] = may_end_in(self, value, loop);
        revive(self, value);
    }
    return is_last;
}

static void visit_definitions(analysis *self, bw_ssa *const values[], int count, bw_ssa_array *unused) {
    for (int i = 0; i < count; i++) {
        if (bw_ssa_needs_release(values[i]) && !state_of(self, values[i])->is_live)
            add(self, unused, values[i]);
        state_of(self, values[i])->is_live = false;
    }
}

static void visit_node(analysis *self, const bw_node *node, const bw_node *loop);

/* Leaves on the trail the outer values that the region brought to life. */
static void visit_region(analysis *self, const bw_region *region, const bw_node *loop,
                         bw_region_liveness *out) {
    int start = self->trail_length;
    out->yield_is_last = visit_uses(self, region->yields.items, region->yields.count, loop);
    for (const bw_node *node = region->last; node != NULL && !self->failed; node = node->previous)
        visit_node(self, node, loop);
    visit_definitions(self, region->parameters.items, region->parameters.count, &out->unused);
    int kept = start;
    for (int i = start; i < self->trail_length; i++) {
        if (state_of(self, self->trail[i])->is_live) self->trail[kept++] = self->trail[i];
    }
    self->trail_length = kept;
}

static void visit_sides(analysis *self, const bw_node *cond, const bw_node *loop, bw_node_liveness *out) {
    int start = self->trail_length;
    visit_region(self, cond->regions[0], loop, &out->regions[0]);
    bw_ssa_array on_true_side = {0};
    for (int i = start; i < self->trail_length; i++) {
        add(self, &on_true_side, self->trail[i]);
        state_of(self, self->trail[i])->is_live = false;
    }
    self->trail_length = start;
    visit_region(self, cond->regions[1], loop, &out->regions[1]);

    /* Each side releases what ends on the other side alone. */
    for (int i = 0; i < on_true_side.count; i++)
        state_of(self, on_true_side.items[i])->listed = true;
    for (int i = start; i < self->trail_length; i++) {
        bw_ssa *value = self->trail[i];
        if (!state_of(self, value)->listed && may_end_in(self, value, loop))
            add(self, &out->regions[0].unused, value);
    }
    for (int i = 0; i < on_true_side.count; i++) {
        bw_ssa *value = on_true_side.items[i];
        if (!state_of(self, value)->is_live && may_end_in(self, value, loop))
            add(self, &out->regions[1].unused, value);
        state_of(self, value)->listed = false;
        revive(self, value);
    }
}

static void visit_body(analysis *self, const bw_node *node, const bw_node *loop, bw_node_liveness *out) {
    int start = self->trail_length;
    visit_region(self, node->regions[0], node, &out->regions[0]);
    for (int i = start; i < self->trail_length; i++) {
        if (may_end_in(self, self->trail[i], loop)) add(self, &out->release, self->trail[i]);
    }
}

/* An op only borrows its inputs, so those that end there are released after it. */
static void release_inputs(analysis *self, const bw_node *node, bw_node_liveness *out) {
    for (int i = 0; i < node->input_count; i++) {
        bw_ssa *value = bw_owner_of(node->inputs[i]);
        value_state *state = state_of(self, value);
        if (out->input_is_last[i]) add(self, &out->release, value);
        if (state->listed) out->input_is_last[i] = false;
        state->listed = true;
    }
    for (int i = 0; i < node->input_count; i++)
        state_of(self, bw_owner_of(node->inputs[i]))->listed = false;
}

static void visit_node(analysis *self, const bw_node *node, const bw_node *loop) {
    if (bw_only_renames(node)) return;
    bw_node_liveness *out = &self->result->nodes[node->id];
    visit_definitions(self, node->results, node->result_count, &out->release);
    for (int i = 0; i < out->release.count; i++)
        add(self, &out->ending, out->release.items[i]);

    int start = self->trail_length;
    if (node->op == &bw_op_cond) visit_sides(self, node, loop, out);
    if (repeats(node)) visit_body(self, node, loop, out);
    out->input_is_last = visit_uses(self, node->inputs, node->input_count, loop);
    if (node->region_count == 0 && !bw_is_call(node) && !self->failed) release_inputs(self, node, out);
    for (int i = start; i < self->trail_length; i++) {
        if (self->trail[i]->region == node->region) add(self, &out->ending, self->trail[i]);
    }
}

bw_status bw_liveness_compute(const bw_graph *graph, bw_liveness *out, bw_error *err) {
    analysis self = {.result = out};
    out->nodes = allocate(&self, graph->node_count, sizeof *out->nodes);
    out->use_counts = allocate(&self, graph->ssa_count, sizeof *out->use_counts);
    self.values = allocate(&self, graph->ssa_count, sizeof *self.values);
    self.trail = allocate(&self, graph->ssa_count, sizeof *self.trail);
    if (self.failed) return bw_out_of_memory(err);
    note_loops(&self, &graph->body, NULL);
    visit_region(&self, &graph->body, NULL, &out->body);
    return self.failed ? bw_out_of_memory(err) : BW_OK;
}

void bw_liveness_free(bw_liveness *liveness) {
    bw_arena_free(&liveness->arena);
}
