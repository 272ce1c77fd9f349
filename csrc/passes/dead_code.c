/* Marks from what is observable, then sweeps. Marking value by value prunes single results of a `cond`, and
 * carried values that only feed each other. */
#include "core/alloc.h"
#include "ir/functions.h"
#include "ir/raising.h"
#include "passes/passes.h"

typedef struct marker {
    bool *value_is_live;
    bool *node_is_live;
    bw_ssa **pending; /* live values whose sources are not marked yet */
    int pending_count;
} marker;

static void mark_value(marker *self, bw_ssa *value) {
    if (self->value_is_live[value->id]) return;
    self->value_is_live[value->id] = true;
    self->pending[self->pending_count++] = value;
}

static void mark_use(marker *self, bw_ssa **use) {
    *use = bw_ssa_resolve(*use);
    mark_value(self, *use);
}

/* A node that runs needs its inputs, and the tests of everything around it. */
static void mark_node(marker *self, bw_node *node) {
    for (; node != NULL && !self->node_is_live[node->id]; node = node->region->owner) {
        self->node_is_live[node->id] = true;
        if (node->op == &bw_op_while) {
            mark_use(self, &node->inputs[0]);
            mark_use(self, &node->regions[0]->yields.items[0]);
        } else if (!bw_enters_function(node)) {
            for (int i = 0; i < node->input_count; i++)
                mark_use(self, &node->inputs[i]);
        }
    }
}

typedef struct argument {
    marker *marker;
    int position;
} argument;

static bool mark_argument(void *context, bw_node *entry) {
    const argument *wanted = context;
    mark_use(wanted->marker, &entry->inputs[wanted->position]);
    return true;
}

/* A result is live in a function and in all its calls, or in none. */
static void mark_function_sources(marker *self, bw_node *function, const bw_ssa *value) {
    bw_region *body = function->regions[0];
    if (value->node == NULL) {
        argument wanted = {self, value->position};
        mark_argument(&wanted, function);
        bw_visit_calls(body, mark_argument, &wanted);
    } else {
        mark_value(self, function->results[value->position]);
        mark_use(self, &body->yields.items[value->position]);
    }
}

static void mark_sources(marker *self, const bw_ssa *value) {
    bw_node *node = value->node != NULL ? value->node : value->region->owner;
    int position = value->position;
    mark_node(self, node);
    if (node->op == &bw_op_cond) {
        mark_use(self, &node->regions[0]->yields.items[position]);
        mark_use(self, &node->regions[1]->yields.items[position]);
    } else if (node->op == &bw_op_while) {
        mark_value(self, node->results[position]);
        mark_use(self, &node->inputs[position + 1]);
        mark_use(self, &node->regions[0]->yields.items[position + 1]);
    } else if (bw_enters_function(node)) {
        mark_function_sources(self, bw_function_entered_by(node), value);
    }
}

static bool is_observable(const bw_node *node) {
    unsigned raises = node->raises & ~BW_RAISES_IF_MOVED;
    if ((node->op->traits & BW_TRAIT_INT64_LIMIT) != 0) raises &= ~BW_STATUS_BIT(BW_OVERFLOW_ERROR);
    /* A loop may never end, nor may a call. */
    return raises != 0 || bw_op_has_effect(node->op) || node->op == &bw_op_while || bw_enters_function(node);
}

static void mark_observable(marker *self, bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        if (is_observable(node)) mark_node(self, node);
        for (int i = 0; i < node->region_count; i++)
            mark_observable(self, node->regions[i]);
    }
}

/* Keeps the items that correspond to the live results of `node`, and counts them. */
static int keep_live(const marker *self, const bw_node *node, bw_ssa *items[]) {
    int kept = 0;
    for (int i = 0; i < node->result_count; i++) {
        if (self->value_is_live[node->results[i]->id]) items[kept++] = items[i];
    }
    return kept;
}

static void prune_results(const marker *self, bw_node *node) {
    bw_region *first = node->regions[0];
    if (node->op == &bw_op_cond) {
        first->yields.count = keep_live(self, node, first->yields.items);
        node->regions[1]->yields.count = keep_live(self, node, node->regions[1]->yields.items);
    } else {
        node->input_count = 1 + keep_live(self, node, node->inputs + 1);
        first->yields.count = 1 + keep_live(self, node, first->yields.items + 1);
        first->parameters.count = keep_live(self, node, first->parameters.items);
        for (int i = 0; i < first->parameters.count; i++)
            first->parameters.items[i]->position = i;
    }
    node->result_count = keep_live(self, node, node->results);
    for (int i = 0; i < node->result_count; i++)
        node->results[i]->position = i;
}

static int keep_live_arguments(const marker *self, const bw_ssa_array *parameters, bw_ssa *items[]) {
    int kept = 0;
    for (int i = 0; i < parameters->count; i++) {
        if (self->value_is_live[parameters->items[i]->id]) items[kept++] = items[i];
    }
    return kept;
}

static void renumber(bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        values[i]->position = i;
}

/* A function comes after its calls, which go by its parameters and results as they were. */
static void prune_entry(const marker *self, bw_node *node) {
    const bw_node *function = bw_function_entered_by(node);
    bw_region *body = function->regions[0];
    node->input_count = keep_live_arguments(self, &body->parameters, node->inputs);
    if (node == function) {
        body->yields.count = keep_live(self, function, body->yields.items);
        body->parameters.count = keep_live_arguments(self, &body->parameters, body->parameters.items);
        renumber(body->parameters.items, body->parameters.count);
    }
    node->result_count = keep_live(self, function, node->results);
    renumber(node->results, node->result_count);
}

static void sweep(const marker *self, bw_region *region) {
    for (bw_node *node = region->first; node != NULL; node = node->next) {
        if (!self->node_is_live[node->id]) {
            bw_node_remove(node);
        } else if (bw_enters_function(node)) {
            if (node->region_count > 0) sweep(self, node->regions[0]);
            prune_entry(self, node);
        } else if (node->region_count > 0) {
            prune_results(self, node);
            for (int i = 0; i < node->region_count; i++)
                sweep(self, node->regions[i]);
        }
    }
}

static void sweep_constants(const marker *self, bw_ssa_array *constants) {
    int kept = 0;
    for (int i = 0; i < constants->count; i++) {
        if (self->value_is_live[constants->items[i]->id])
            constants->items[kept++] = constants->items[i];
        else
            bw_ssa_drop_contents(constants->items[i]);
    }
    constants->count = kept;
}

bw_status bw_remove_dead_code(bw_graph *graph, bw_error *err) {
    marker self = {
        .value_is_live = bw_calloc((size_t)graph->ssa_count, sizeof(bool)),
        .node_is_live = bw_calloc((size_t)graph->node_count, sizeof(bool)),
        .pending = bw_malloc((size_t)graph->ssa_count, sizeof(bw_ssa *)),
    };
    bool has_memory = self.value_is_live != NULL && self.node_is_live != NULL && self.pending != NULL;
    if (has_memory) {
        for (int i = 0; i < graph->body.yields.count; i++)
            mark_use(&self, &graph->body.yields.items[i]);
        mark_observable(&self, &graph->body);
        while (self.pending_count > 0)
            mark_sources(&self, self.pending[--self.pending_count]);
        sweep(&self, &graph->body);
        sweep_constants(&self, &graph->constants);
    }
    bw_free(self.value_is_live);
    bw_free(self.node_is_live);
    bw_free(self.pending);
    return has_memory ? BW_OK : bw_out_of_memory(err);
}
