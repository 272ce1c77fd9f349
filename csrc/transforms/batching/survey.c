/* One walk over the body, for what each node uses and does. */
#include "ir/functions.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "transforms/batching/batcher.h"

/* A guess, for weighing a loop against what is around it. */
enum { LIKELY_PASSES = 8 };

void *bw_batcher_alloc(bw_batcher *self, int count, size_t size) {
    void *items = bw_arena_alloc(&self->arena, (size_t)count, size);
    if (items == NULL && bw_is_batching(self)) self->code.status = bw_out_of_memory(self->code.err);
    return bw_is_batching(self) ? items : NULL;
}

bool bw_takes_rows(const bw_batcher *self, const bw_node *node) {
    return node->op == &bw_op_index && node->input_count > 1 && node->inputs[1] == self->loop.counter &&
           node->attrs[0] == BW_ITEM_INTEGER;
}

bool bw_is_idle_marker(const bw_batcher *self, const bw_node *node) {
    return node->rule != NULL && (node->op->traits & BW_TRAIT_MARKER) != 0 &&
           self->request->derivative_order == 0;
}

/* A node's regions, then its rule if that matters, and then NULL. */
static bw_region *region_at(const bw_batcher *self, const bw_node *node, int position) {
    if (position < node->region_count) return node->regions[position];
    return position == node->region_count && !bw_is_idle_marker(self, node) ? node->rule : NULL;
}

/* `xs[i, rest]` becomes `xs[i][rest]`. */
static void split_off_row(bw_batcher *self, bw_node *node) {
    const bw_type *whole = node->inputs[0]->type;
    bw_type row = bw_scalar_type(whole->dtype);
    for (int axis = 1; axis < whole->rank; axis++)
        row.shape[row.rank++] = whole->shape[axis];
    const bw_node_parts parts = {&bw_op_index, node->inputs, 2, node->attrs, 1, &row, 1};
    bw_node *first = NULL;
    if (!BW_PROCEED(self, bw_node_new(self->code.builder->graph, &parts, &first, self->code.err))) return;
    first->site = node->site;
    bw_node_insert(node->region, node->previous, first);
    node->inputs++;
    node->input_count--;
    node->attrs++;
    node->attr_count--;
    node->inputs[0] = first->results[0];
}

static void prepare(bw_batcher *self, const bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        if (node->id < self->first_node) self->first_node = node->id;
        if (bw_takes_rows(self, node) && node->attr_count > 1)
            split_off_row(self, node);
        else if (bw_takes_rows(self, node))
            node->raises = 0;
        /* Nothing is known yet of a function that is still being built. */
        if (bw_is_call(node) && bw_function_entered_by(node) == NULL) self->needs_the_loop = true;
        for (int i = 0; region_at(self, node, i) != NULL; i++)
            prepare(self, region_at(self, node, i));
    }
}

static void list_uses(bw_batcher *self, const bw_node *node, bw_ssa *const values[], int count) {
    bw_node_plan *user = bw_plan_of(self, node);
    for (int i = 0; i < count && bw_is_batching(self); i++) {
        bw_value_plan *plan = bw_value_plan_of(self, values[i]);
        if (!plan->is_inside || plan->listed_by == node || values[i]->region->depth > node->region->depth)
            continue;
        plan->listed_by = node;
        if (values[i]->region == node->region) plan->last_use = user->position;
        if (!bw_ssa_array_add(&self->arena, &user->uses, values[i]))
            self->code.status = bw_out_of_memory(self->code.err);
    }
}

static void mark_inside(bw_batcher *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        bw_value_plan_of(self, values[i])->is_inside = true;
}

static void keep_to_the_end(bw_batcher *self, const bw_region *region, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->region == region) bw_value_plan_of(self, values[i])->last_use = INT_MAX;
}

static void survey_region(bw_batcher *self, const bw_region *region);

static void survey_node(bw_batcher *self, const bw_node *node) {
    bw_summary *summary = &bw_plan_of(self, node)->summary;
    *summary = bw_summarize_op(node);
    for (int i = 0; region_at(self, node, i) != NULL; i++)
        survey_region(self, region_at(self, node, i));
    list_uses(self, node, node->inputs, node->input_count);
    for (int i = 0; region_at(self, node, i) != NULL; i++) {
        const bw_region *region = region_at(self, node, i);
        for (const bw_node *inner = region->first; inner != NULL; inner = inner->next) {
            const bw_node_plan *plan = bw_plan_of(self, inner);
            list_uses(self, node, plan->uses.items, plan->uses.count);
            if (region != node->rule)
                bw_add_summary(summary, &plan->summary, node->op == &bw_op_cond ? 1 : LIKELY_PASSES);
        }
        list_uses(self, node, region->yields.items, region->yields.count);
    }
    mark_inside(self, node->results, node->result_count);
}

static void survey_region(bw_batcher *self, const bw_region *region) {
    mark_inside(self, region->parameters.items, region->parameters.count);
    int position = 0;
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        bw_plan_of(self, node)->position = ++position;
        survey_node(self, node);
    }
    if (region == self->body)
        keep_to_the_end(self, region, self->request->outputs, self->request->output_count);
    else
        keep_to_the_end(self, region, region->yields.items, region->yields.count);
}

void bw_survey(bw_batcher *self) {
    const bw_graph *graph = self->code.builder->graph;
    self->first_node = graph->node_count;
    prepare(self, self->body);
    self->first_value = self->loop.counter->id;
    self->value_count = graph->ssa_count - self->first_value;
    self->nodes = bw_batcher_alloc(self, graph->node_count - self->first_node, sizeof *self->nodes);
    self->values = bw_batcher_alloc(self, self->value_count, sizeof *self->values);
    if (bw_is_batching(self)) survey_region(self, self->body);
}
