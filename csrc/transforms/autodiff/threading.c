/* A thread takes the nodes out of a region and puts them back one by one. So the builder sees just what comes
 * before the node at hand, and ops can be emitted there as they would be at the end. */
#include "transforms/autodiff/threading.h"

#include "ir/functions.h"
#include "ir/raising.h"
#include "ir/results.h"

typedef struct bw_threaded_function {
    const bw_node *node;
    const struct bw_threaded_function *outer;
} threaded_function;

static bw_graph *graph_of(const bw_sweep *sweep) {
    return sweep->vjp.builder->graph;
}

static bw_ssa *add_result(bw_sweep *sweep, bw_node *node, const bw_type *type) {
    bw_ssa *result = NULL;
    return BW_ATTEMPT(sweep, bw_node_add_result(graph_of(sweep), node, type, &result, sweep->vjp.err))
               ? result
               : sweep->vjp.stand_in;
}

static void add_yield(bw_sweep *sweep, bw_region *region, bw_ssa *value) {
    (void)BW_ATTEMPT(sweep, bw_ssa_array_push(graph_of(sweep), &region->yields, value, sweep->vjp.err));
}

static bw_ssa *add_parameter(bw_sweep *sweep, bw_region *body, const bw_type *type) {
    bw_ssa *parameter = NULL;
    if (!BW_ATTEMPT(sweep, bw_ssa_new(graph_of(sweep), type, &parameter, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    parameter->region = body;
    parameter->position = body->parameters.count;
    (void)BW_ATTEMPT(sweep, bw_ssa_array_push(graph_of(sweep), &body->parameters, parameter, sweep->vjp.err));
    return parameter;
}

/* For a `while`, a `function` or a `call`. Returns the result. */
static bw_ssa *add_input_and_result(bw_sweep *sweep, bw_node *node, const bw_type *type, bw_ssa *input) {
    bw_ssa *result = add_result(sweep, node, type);
    if (bw_is_going(sweep)) node->inputs[node->input_count++] = input;
    return result;
}

bw_ssa *bw_add_carried(bw_sweep *sweep, bw_region *body, const bw_type *type, bw_ssa *initial) {
    add_input_and_result(sweep, body->owner, type, initial);
    bw_ssa *carried = add_parameter(sweep, body, type);
    add_yield(sweep, body, carried);
    return carried;
}

bw_ssa *bw_add_choice(bw_sweep *sweep, const bw_region *side, const bw_type *type, bw_ssa *own,
                      bw_ssa *other) {
    bw_node *cond = side->owner;
    for (int i = 0; i < 2; i++)
        add_yield(sweep, cond->regions[i], cond->regions[i] == side ? own : other);
    return add_result(sweep, cond, type);
}

bw_region *bw_step_out(bw_sweep *sweep, bw_region *outer) {
    bw_builder *builder = sweep->vjp.builder;
    bw_region *inner = builder->region;
    for (; builder->region != outer; builder->region = builder->region->parent)
        builder->region->open = false;
    return inner;
}

void bw_step_back(bw_sweep *sweep, bw_region *inner) {
    for (bw_region *region = inner; region != NULL && !region->open; region = region->parent)
        region->open = true;
    sweep->vjp.builder->region = inner;
}

static void mark_nodes_as_safe(bw_node *last, int64_t mark) {
    for (bw_node *node = last; node != NULL && node->id >= mark; node = node->previous) {
        if (node->raises != 0 && !bw_op_has_effect(node->op)) node->raises = BW_RAISES_IF_MOVED;
        for (int i = 0; i < node->region_count; i++)
            mark_nodes_as_safe(node->regions[i]->last, mark);
    }
}

void bw_mark_as_safe(bw_sweep *sweep, int64_t mark) {
    mark_nodes_as_safe(sweep->vjp.builder->region->last, mark);
}

/* ---- Walking ---- */

static bool changes_nothing(void *context, const bw_node *node) {
    const bw_thread *self = context;
    if (!bw_is_call(node)) return self->changes == NULL || !self->changes(self, node);
    const bw_node *entered = bw_function_entered_by(node);
    for (const threaded_function *function = self->functions; function != NULL; function = function->outer)
        if (function->node == entered) return false;
    return true;
}

/* How many values pass through a node that has regions, or is a call. */
static int count_passing(bw_thread *self, const bw_node *node) {
    if (self->count == 0 || self->values[0] == NULL) return 0;
    bool is_unchanged = !bw_is_call(node) || changes_nothing(self, node);
    for (int i = 0; is_unchanged && i < node->region_count; i++)
        is_unchanged = bw_region_visit(node->regions[i], changes_nothing, self);
    return is_unchanged ? 0 : self->count;
}

static void walk_nodes(bw_thread *self, bw_region *region, bw_node *first, const bw_node *last);

/* Gives what has become of the values, and leaves the thread with those that it had. */
static void walk_region(bw_thread *self, bw_region *region, bw_ssa *ending[]) {
    bw_ssa *starting[BW_MOST_THREADED] = {self->values[0], self->values[1]};
    bw_step_back(self->sweep, region);
    walk_nodes(self, region, region->first, region->last);
    if (self->leave != NULL && bw_is_going(self->sweep)) self->leave(self, region);
    bw_step_out(self->sweep, region->parent);
    for (int i = 0; i < BW_MOST_THREADED; i++) {
        ending[i] = self->values[i];
        self->values[i] = starting[i];
    }
}

static void walk_cond(bw_thread *self, bw_node *cond) {
    const int count = count_passing(self, cond);
    bw_ssa *sides[2][BW_MOST_THREADED];
    for (int side = 0; side < 2; side++)
        walk_region(self, cond->regions[side], sides[side]);
    for (int i = 0; i < count; i++)
        self->values[i] =
            bw_add_choice(self->sweep, cond->regions[0], &self->types[i], sides[0][i], sides[1][i]);
}

static void walk_repeated(bw_thread *self, bw_node *node) {
    const int count = count_passing(self, node);
    bw_region *body = node->regions[0];
    bw_ssa *results[BW_MOST_THREADED], *ending[BW_MOST_THREADED];
    for (int i = 0; i < count; i++) {
        results[i] = add_input_and_result(self->sweep, node, &self->types[i], self->values[i]);
        self->values[i] = add_parameter(self->sweep, body, &self->types[i]);
    }
    const threaded_function function = {node, self->functions};
    if (count > 0) self->functions = &function;
    walk_region(self, body, ending);
    self->functions = function.outer;
    for (int i = 0; i < count; i++) {
        add_yield(self->sweep, body, ending[i]);
        self->values[i] = results[i];
    }
}

static void walk_node(bw_thread *self, bw_region *region, bw_node *node) {
    bw_builder *builder = self->sweep->vjp.builder;
    builder->site = node->site;
    if (self->before != NULL) self->before(self, node);
    if (node->op == &bw_op_cond) walk_cond(self, node);
    if (node->op == &bw_op_while || node->op == &bw_op_function) walk_repeated(self, node);
    const int count = bw_is_call(node) ? count_passing(self, node) : 0;
    for (int i = 0; i < count; i++)
        self->values[i] = add_input_and_result(self->sweep, node, &self->types[i], self->values[i]);
    bw_node_insert(region, region->last, node);
    builder->site = node->site;
    if (self->after != NULL && bw_is_going(self->sweep)) self->after(self, node);
}

static void walk_nodes(bw_thread *self, bw_region *region, bw_node *first, const bw_node *last) {
    for (bw_node *node = first; node != NULL; node = node->next)
        bw_node_remove(node);
    if (self->enter != NULL && region->owner != NULL && region->first == NULL)
        self->enter(self, region, first);
    bool has_ended = false;
    for (bw_node *node = first, *next; node != NULL; node = next) {
        next = node->next;
        if (has_ended || !bw_is_going(self->sweep))
            bw_node_insert(region, region->last, node);
        else
            walk_node(self, region, node);
        has_ended = has_ended || node == last;
    }
}

void bw_run_thread(bw_thread *thread, bw_node *first, const bw_node *last) {
    if (!bw_is_going(thread->sweep)) return;
    bw_builder *builder = thread->sweep->vjp.builder;
    const int32_t site = builder->site;
    const unsigned raised = builder->raised;
    bw_region *inner = bw_step_out(thread->sweep, first->region);
    walk_nodes(thread, first->region, first, last);
    bw_step_back(thread->sweep, inner);
    builder->raised = raised;
    if (bw_is_going(thread->sweep)) builder->site = site;
}

void bw_thread_body(bw_thread *thread, bw_region *body) {
    bw_ssa *ending[BW_MOST_THREADED];
    walk_region(thread, body, ending);
    for (int i = 0; i < BW_MOST_THREADED; i++)
        thread->values[i] = ending[i];
}

/* ---- Chains ---- */

typedef struct joiner {
    bw_thread thread;
    const void *chain;
} joiner;

static bool is_link(const bw_thread *thread, const bw_node *node) {
    return node->result_count == 1 &&
           bw_facts_of(thread->sweep, node->results[0])->chain == ((const joiner *)thread)->chain;
}

static void join_link(bw_thread *thread, bw_node *node) {
    if (!is_link(thread, node)) return;
    node->inputs[0] = thread->values[0];
    thread->values[0] = node->results[0];
}

bw_ssa *bw_join_chain(bw_sweep *sweep, const void *chain, bw_ssa *start, bw_node *first,
                      const bw_node *last) {
    joiner self = {{sweep, 1, {start}, {*start->type}, .changes = is_link, .after = join_link}, chain};
    bw_run_thread(&self.thread, first, last);
    return self.thread.values[0];
}
