/* Walks the range, and makes each `cond`, `while` and `function` carry tangents beside its values.
 *
 * The builder only appends. So the nodes of a region are taken out and put back one by one, each followed by
 * its tangents. A failure stops the tangents but not that, and leaves each control op whole. */
#include "ir/functions.h"
#include "ir/results.h"
#include "transforms/editing.h"
#include "transforms/forward/pass.h"

static void push_nodes(bw_forward *self, bw_region *region, bw_node *first);

/* Makes the region the builder's, whatever a failed rule has left open inside it. */
static void go_to(bw_builder *builder, bw_region *region) {
    while (builder->region != region && builder->region != region->parent) {
        builder->region->open = false;
        builder->region = builder->region->parent;
    }
    region->open = true;
    builder->region = region;
}

static void put_back(bw_forward *self, bw_node *node) {
    go_to(self->sweep.vjp.builder, node->region);
    bw_node_insert(node->region, node->region->last, node);
}

/* The type for a tangent of a result or a parameter, which gets its own symbols where that has. */
static bw_type type_beside(const bw_graph *graph, const bw_ssa *value) {
    bw_type type = *value->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (bw_is_own_size(graph, value, type.shape[axis])) type.shape[axis] = BW_ANY_SIZE;
    return type;
}

/* The positions of the values that need tangents. */
typedef struct selection {
    int *positions;
    int count;
} selection;

static selection select_active(bw_forward *self, bw_ssa *const values[], int count) {
    selection chosen = {.positions = bw_sweep_alloc(&self->sweep, count, sizeof *chosen.positions)};
    for (int i = 0; i < count && chosen.positions != NULL; i++)
        if (bw_needs_tangent(self, values[i])) chosen.positions[chosen.count++] = i;
    return chosen;
}

/* NULL after a failure. */
static bw_ssa **tangents_of(bw_forward *self, bw_ssa *const values[], const selection *chosen) {
    bw_ssa **tangents = bw_sweep_alloc(&self->sweep, chosen->count, sizeof *tangents);
    for (int i = 0; i < chosen->count && tangents != NULL; i++)
        tangents[i] = bw_tangent_or_zeros(self, values[chosen->positions[i]]);
    return bw_is_going(&self->sweep) ? tangents : NULL;
}

/* The last of `values` are the tangents of the chosen ones. */
static void name_tangents(bw_forward *self, bw_ssa *const values[], int count, const selection *chosen) {
    for (int i = 0; i < chosen->count && bw_is_going(&self->sweep); i++)
        bw_set_tangent(self, values[chosen->positions[i]], values[count - chosen->count + i]);
}

/* Takes out the nodes from `first` on, which may be NULL. They stay linked to each other. */
static bw_node *take_out(bw_region *region, bw_node *first) {
    if (first == NULL) return NULL;
    region->last = first->previous;
    *(first->previous != NULL ? &first->previous->next : &region->first) = NULL;
    for (bw_node *node = first; node != NULL; node = node->next)
        node->removed = true;
    return first;
}

/* Pushes through a region whose last parameters are tangents, and gives those of the chosen yields. */
static bw_ssa **push_region(bw_forward *self, bw_region *region, const selection *parameters, int first_yield,
                            const selection *yields) {
    bw_builder *builder = self->sweep.vjp.builder;
    go_to(builder, region);
    bw_node *first = take_out(region, region->first);
    name_tangents(self, region->parameters.items, region->parameters.count, parameters);
    push_nodes(self, region, first);
    bw_ssa **tangents = tangents_of(self, region->yields.items + first_yield, yields);
    go_to(builder, region);
    bw_builder_leave(builder, self->sweep.vjp.err);
    return tangents;
}

static void add_results(bw_forward *self, bw_node *node, const selection *chosen) {
    bw_vjp *vjp = &self->sweep.vjp;
    for (int i = 0; i < chosen->count && bw_is_going(&self->sweep); i++) {
        const bw_type type = type_beside(vjp->builder->graph, node->results[chosen->positions[i]]);
        bw_ssa *result = NULL;
        vjp->status = bw_node_add_result(vjp->builder->graph, node, &type, &result, vjp->err);
    }
}

static void add_yields(bw_forward *self, bw_region *region, bw_ssa *const values[], int count) {
    bw_vjp *vjp = &self->sweep.vjp;
    for (int i = 0; i < count && bw_is_going(&self->sweep); i++)
        vjp->status = bw_ssa_array_push(vjp->builder->graph, &region->yields, values[i], vjp->err);
}

static void replace_last_yields(bw_region *region, bw_ssa *const values[], int count) {
    for (int i = 0; i < count && values != NULL; i++)
        region->yields.items[region->yields.count - count + i] = values[i];
}

static void push_cond(bw_forward *self, bw_node *cond) {
    const selection chosen = select_active(self, cond->results, cond->result_count);
    put_back(self, cond);
    bw_ssa **yields[2];
    for (int side = 0; side < 2; side++)
        yields[side] = push_region(self, cond->regions[side], &(selection){0}, 0, &chosen);
    add_results(self, cond, &chosen);
    for (int side = 0; side < 2; side++)
        add_yields(self, cond->regions[side], yields[side], chosen.count);
    name_tangents(self, cond->results, cond->result_count, &chosen);
}

static void push_loop(bw_forward *self, bw_node *loop) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_region *body = loop->regions[0];
    const selection carried = select_active(self, body->parameters.items, body->parameters.count);
    bw_ssa **initial = tangents_of(self, loop->inputs + 1, &carried);
    put_back(self, loop);
    for (int i = 0; i < carried.count && bw_is_going(&self->sweep); i++) {
        const bw_type type = type_beside(vjp->builder->graph, body->parameters.items[carried.positions[i]]);
        bw_ssa *tangent = NULL;
        vjp->status =
            bw_loop_add_carried_as(vjp->builder->graph, loop, initial[i], &type, &tangent, vjp->err);
    }
    replace_last_yields(body, push_region(self, body, &carried, 1, &carried), carried.count);
    name_tangents(self, loop->results, loop->result_count, &carried);
}

/* ---- Recursion ---- */

typedef struct signature {
    bw_forward *self;
    selection parameters, results;
} signature;

static signature signature_of(bw_forward *self, const bw_node *function) {
    const bw_ssa_array *parameters = &function->regions[0]->parameters;
    return (signature){self, select_active(self, parameters->items, parameters->count),
                       select_active(self, function->results, function->result_count)};
}

/* Until the walk reaches it, an entry passes its own arguments for their tangents. */
static bool widen_entry(void *context, bw_node *entry) {
    const signature *added = context;
    bw_vjp *vjp = &added->self->sweep.vjp;
    add_results(added->self, entry, &added->results);
    for (int i = 0; i < added->parameters.count && vjp->status == BW_OK; i++)
        vjp->status = bw_node_add_input(vjp->builder->graph, entry,
                                        entry->inputs[added->parameters.positions[i]], vjp->err);
    return vjp->status == BW_OK;
}

static void widen_function(signature *added, bw_node *function) {
    bw_vjp *vjp = &added->self->sweep.vjp;
    bw_region *body = function->regions[0];
    if (!widen_entry(added, function) || !bw_visit_calls(body, widen_entry, added)) return;
    for (int i = 0; i < added->parameters.count && vjp->status == BW_OK; i++) {
        const bw_type type =
            type_beside(vjp->builder->graph, body->parameters.items[added->parameters.positions[i]]);
        bw_ssa *tangent = NULL;
        vjp->status = bw_region_add_parameter(vjp->builder->graph, body, &type, &tangent, vjp->err);
    }
    for (int i = 0; i < added->results.count; i++)
        add_yields(added->self, body, (bw_ssa *[]){body->yields.items[added->results.positions[i]]}, 1);
}

static void push_entry(bw_forward *self, bw_node *entry, bw_node *function) {
    signature added = signature_of(self, function);
    if (entry == function) widen_function(&added, function);
    bw_ssa **arguments = tangents_of(self, entry->inputs, &added.parameters);
    for (int i = 0; i < added.parameters.count && arguments != NULL; i++)
        entry->inputs[entry->input_count - added.parameters.count + i] = arguments[i];
    put_back(self, entry);
    if (entry == function) {
        bw_region *body = function->regions[0];
        replace_last_yields(body, push_region(self, body, &added.parameters, 0, &added.results),
                            added.results.count);
    }
    name_tangents(self, entry->results, entry->result_count, &added.results);
}

/* ---- The walk ---- */

static void push_source(bw_forward *self, bw_ssa *source) {
    const bw_tangent_request *request = self->request;
    for (int i = 0; i < request->source_count; i++)
        if (request->sources[i] == source) bw_set_tangent(self, source, request->tangents[i]);
    if (bw_written_set(self, source) == NULL) return;
    bw_ssa *contents = bw_conform(&self->sweep, bw_tangent_or_zeros(self, source), source->type);
    bw_set_tangent(self, source, BW_EMIT(&self->sweep.vjp, "pin", contents));
}

static void push_node(bw_forward *self, bw_node *node) {
    if (node->op == &bw_op_cond) {
        push_cond(self, node);
    } else if (node->op == &bw_op_while) {
        push_loop(self, node);
    } else if (bw_enters_function(node)) {
        push_entry(self, node, bw_function_entered_by(node));
    } else {
        put_back(self, node);
        if (select_active(self, node->results, node->result_count).count == 0) return;
        if (bw_facts_of(&self->sweep, node->results[0])->is_source)
            push_source(self, node->results[0]);
        else
            bw_push_op(self, node);
    }
}

static void push_nodes(bw_forward *self, bw_region *region, bw_node *first) {
    bool is_in_range = true;
    for (bw_node *node = first, *next = NULL; node != NULL; node = next) {
        next = node->next;
        if (is_in_range && bw_is_going(&self->sweep)) {
            self->sweep.vjp.builder->site = node->site;
            push_node(self, node);
        } else {
            put_back(self, node);
        }
        is_in_range = is_in_range && node != self->sweep.last;
    }
    go_to(self->sweep.vjp.builder, region);
}

void bw_push_range(bw_forward *self) {
    for (int id = 0; id < self->dual_count; id++)
        self->duals[id].tangent = self->duals[id].of_square = NULL;
    bw_node *first = take_out(self->sweep.top, self->sweep.first);
    bw_mirror_outside(self);
    push_nodes(self, self->sweep.top, first);
}
