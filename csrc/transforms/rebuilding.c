#include "transforms/rebuilding.h"

#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "ops/registry.h"

/* NULL after a failure. */
static void *allocate(bw_rebuilder *self, int count, size_t size) {
    void *items = bw_arena_alloc(self->arena, (size_t)count, size);
    if (items == NULL && self->code->status == BW_OK) self->code->status = bw_out_of_memory(self->code->err);
    return self->code->status == BW_OK ? items : NULL;
}

bw_ssa **bw_copies_of(bw_rebuilder *self, bw_ssa *const values[], int count) {
    bw_ssa **copies = allocate(self, count, sizeof *copies);
    for (int i = 0; copies != NULL && i < count; i++)
        copies[i] = self->copy_of(self, values[i]);
    return self->code->status == BW_OK ? copies : NULL;
}

/* For a control op, which makes a placeholder of NULL. */
static bw_ssa **copies_or_absent(bw_rebuilder *self, bw_ssa *const values[], int count) {
    bw_ssa **copies = bw_copies_of(self, values, count);
    for (int i = 0; copies != NULL && i < count; i++)
        if (bw_is_made_by(values[i], &bw_op_placeholder)) copies[i] = NULL;
    return copies;
}

bw_type *bw_loose_types(bw_rebuilder *self, bw_ssa *const values[], int count) {
    bw_type *types = allocate(self, count, sizeof *types);
    for (int i = 0; types != NULL && i < count; i++)
        types[i] = bw_forget_symbols(values[i]->type, NULL);
    return types;
}

/* Gives the next value of a carried array those of its sizes that `type` has. */
static bw_ssa *with_kept_sizes(bw_vjp *vjp, bw_ssa *next, bw_ssa *carried, const bw_type *type) {
    bw_sizes sizes = {.rank = type->rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.items[axis] = bw_size_of(vjp, type->shape[axis] == BW_ANY_SIZE ? next : carried, axis);
    return bw_fit(vjp, next, &sizes);
}

/* Returns the copies of what the region yields. With `initial`, a loop that has kept its first sizes keeps
 * them still. */
static bw_ssa **copy_region(bw_rebuilder *self, const bw_region *region, bw_ssa *const initial[],
                            bw_region **copy) {
    bw_vjp *vjp = self->code;
    const bw_ssa_array *parameters = &region->parameters;
    bw_type *types = bw_loose_types(self, parameters->items, parameters->count);
    *copy = bw_enter_new_region(vjp);
    for (int i = 0; i < parameters->count && vjp->status == BW_OK; i++) {
        const bw_type *own = parameters->items[i]->type;
        for (int axis = 0; initial != NULL && initial[i] != NULL && !own->is_list && axis < own->rank; axis++)
            if (own->shape[axis] == region->owner->inputs[i + 1]->type->shape[axis])
                types[i].shape[axis] = initial[i]->type->shape[axis];
        bw_ssa *parameter = NULL;
        vjp->status = bw_build_carried(vjp->builder, &types[i], &parameter, vjp->err);
        if (vjp->status == BW_OK) self->name_copy(self, parameters->items[i], parameter);
    }
    self->copy_nodes(self, region->first, region->last);
    bw_ssa **yields = (region->owner->rule == NULL ? copies_or_absent : bw_copies_of)(
        self, region->yields.items, region->yields.count);
    for (int i = 0; initial != NULL && i < parameters->count && vjp->status == BW_OK; i++)
        if (yields[i + 1] != NULL && !types[i].is_list)
            yields[i + 1] =
                with_kept_sizes(vjp, yields[i + 1], self->copy_of(self, parameters->items[i]), &types[i]);
    return bw_leave(vjp) ? yields : NULL;
}

static bw_status copy_cond(bw_rebuilder *self, const bw_node *cond, bw_ssa *results[]) {
    bw_vjp *vjp = self->code;
    bw_ssa *test = self->copy_of(self, cond->inputs[0]);
    bw_region *sides[2];
    bw_ssa **if_true = copy_region(self, cond->regions[0], NULL, &sides[0]);
    bw_ssa **if_false = copy_region(self, cond->regions[1], NULL, &sides[1]);
    if (vjp->status != BW_OK) return vjp->status;
    for (int i = 0; i < cond->result_count; i++)
        if (if_true[i] == NULL && if_false[i] == NULL) if_true[i] = cond->regions[0]->yields.items[i];
    return bw_build_cond(vjp->builder, test, sides[0], if_true, sides[1], if_false, cond->result_count,
                         results, vjp->err);
}

static bw_status copy_loop(bw_rebuilder *self, const bw_node *loop, bw_ssa *results[]) {
    bw_vjp *vjp = self->code;
    bw_ssa *first_test = self->copy_of(self, loop->inputs[0]);
    bw_ssa **initial = copies_or_absent(self, loop->inputs + 1, loop->result_count);
    if (vjp->status != BW_OK) return vjp->status;
    /* To a later sweep `fit` reads an array, so nothing may be stored through it. */
    bw_region *body = NULL;
    bw_ssa **yields = copy_region(self, loop->regions[0], self->is_pure ? initial : NULL, &body);
    if (vjp->status != BW_OK) return vjp->status;
    return bw_build_loop(vjp->builder, body, first_test, initial,
                         yields[0] != NULL ? yields[0] : loop->regions[0]->yields.items[0], yields + 1,
                         loop->result_count, results, vjp->err);
}

static bw_status copy_entry(bw_rebuilder *self, const bw_node *node, bw_ssa *results[]) {
    bw_vjp *vjp = self->code;
    bw_ssa **arguments = copies_or_absent(self, node->inputs, node->input_count);
    const bw_invocation given = {arguments, node->input_count,
                                 bw_loose_types(self, node->results, node->result_count), node->result_count};
    if (vjp->status != BW_OK) return vjp->status;
    const bool has_effects = !self->is_pure && node->op == &bw_op_call_with_effects;
    if (bw_is_call(node))
        return bw_build_call(vjp->builder, node->attrs[0], has_effects, &given, results, vjp->err);
    bw_region *body = NULL;
    bw_ssa **yields = copy_region(self, node->regions[0], NULL, &body);
    if (vjp->status != BW_OK) return vjp->status;
    return bw_build_function(vjp->builder, body, yields, &given, results, vjp->err);
}

static bw_status copy_marker(bw_rebuilder *self, const bw_node *node, bw_ssa *results[]) {
    bw_vjp *vjp = self->code;
    bw_ssa **inputs = bw_copies_of(self, node->inputs, node->input_count);
    bw_region *rule = NULL;
    bw_ssa **yields = copy_region(self, node->rule, NULL, &rule);
    bw_type *types = allocate(self, node->result_count, sizeof *types);
    if (vjp->status != BW_OK) return vjp->status;
    for (int i = 0; i < node->rule->yields.count; i++)
        BW_TRY(bw_ssa_array_push(vjp->builder->graph, &rule->yields, yields[i], vjp->err));
    for (int i = 0; i < node->result_count; i++)
        types[i] = *inputs[i]->type;
    bw_node_parts parts = bw_parts_of(node);
    parts.inputs = inputs;
    parts.result_types = types;
    BW_TRY(bw_append_node(vjp->builder, &parts, 0, results, vjp->err));
    rule->owner = vjp->builder->region->last;
    rule->owner->rule = rule;
    return BW_OK;
}

bw_status bw_rebuild_control(bw_rebuilder *self, const bw_node *node, bw_ssa *results[]) {
    if (node->rule != NULL) return copy_marker(self, node, results);
    if (node->op == &bw_op_cond) return copy_cond(self, node, results);
    return node->op == &bw_op_while ? copy_loop(self, node, results) : copy_entry(self, node, results);
}
