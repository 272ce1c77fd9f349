/* What stands for the body's values and sizes in the new code, and plain copies of its nodes. */
#include "ir/structure.h"
#include "transforms/batching/batcher.h"
#include "transforms/editing.h"

void bw_set_image(bw_batcher *self, const bw_ssa *value, bw_ssa *image) {
    bw_image_change *change = bw_batcher_alloc(self, 1, sizeof *change);
    if (change == NULL) return;
    bw_value_plan *plan = bw_value_plan_of(self, value);
    *change = (bw_image_change){self->scope.changes, plan, plan->image};
    self->scope.changes = change;
    plan->image = image;
}

void bw_restore_scope(bw_batcher *self, const bw_scope *outer) {
    for (bw_image_change *change = self->scope.changes; change != outer->changes; change = change->earlier)
        change->plan->image = change->image;
    self->scope = *outer;
}

/* ---- Sizes and types ---- */

/* BW_ANY_SIZE if what it comes from has no image here. */
static int64_t translate_size(bw_batcher *self, int64_t size) {
    if (!bw_size_is_symbol(size)) return size;
    const bw_symbol source = *bw_symbol_source(self->code.builder->graph, size);
    const bw_value_plan *origin = bw_value_plan_of(self, source.origin);
    if (!origin->is_inside) return bw_ssa_is_visible(source.origin) ? size : BW_ANY_SIZE;
    if (origin->image == NULL || !bw_is_batching(self)) return BW_ANY_SIZE;
    const bw_type *type = origin->image->type;
    if (source.axis >= 0) return type->shape[source.axis + type->rank - source.origin->type->rank];
    return type->rank == 0 ? bw_static_size(&self->code, origin->image) : BW_ANY_SIZE;
}

bw_type bw_image_type(bw_batcher *self, const bw_ssa *value, bool has_items) {
    const bw_type *old = value->type;
    bw_type type = {.dtype = old->dtype, .is_list = old->is_list};
    /* The blanks of a list have no items either. */
    if (has_items)
        type.shape[type.rank++] = old->is_list ? BW_ANY_SIZE : bw_static_size(&self->code, self->scope.count);
    for (int axis = 0; axis < old->rank; axis++) {
        const int64_t size = old->shape[axis];
        const bool is_own = bw_is_own_size(self->code.builder->graph, value, size);
        type.shape[type.rank++] = is_own ? BW_ANY_SIZE : translate_size(self, size);
    }
    return type;
}

bw_ssa *bw_size_value(bw_batcher *self, int64_t size) {
    if (!bw_size_is_symbol(size)) return bw_integer(&self->code, size);
    const bw_symbol source = *bw_symbol_source(self->code.builder->graph, size);
    return source.axis < 0 ? source.origin : bw_size_of(&self->code, source.origin, source.axis);
}

/* The new name for a size of the body, as an integer. */
static bw_ssa *size_image(bw_batcher *self, int64_t size) {
    size = translate_size(self, size);
    if (size == BW_ANY_SIZE && bw_is_batching(self))
        self->code.status = bw_fail(self->code.err, BW_INTERNAL_ERROR, "batch: a size has no image");
    return bw_size_value(self, size);
}

bw_ssa *bw_conform_to(bw_batcher *self, bw_ssa *x, const bw_type *type) {
    if (type->is_list || !bw_is_batching(self)) return x;
    bool fits = true;
    for (int axis = 0; axis < type->rank; axis++)
        fits = fits && (type->shape[axis] == BW_ANY_SIZE || type->shape[axis] == x->type->shape[axis]);
    if (fits) return x;
    bw_ssa *inputs[1 + BW_MAX_RANK] = {x};
    for (int axis = 0; axis < type->rank; axis++)
        inputs[1 + axis] =
            bw_size_value(self, (type->shape[axis] == BW_ANY_SIZE ? x->type : type)->shape[axis]);
    return bw_emit_safe(&self->code, "fit", inputs, 1 + type->rank, NULL, 0);
}

/* ---- Values ---- */

/* Their types may hold the body's symbols. */
static bw_ssa *blank_like(bw_batcher *self, const bw_ssa *blank, bool has_items) {
    bw_graph *graph = self->code.builder->graph;
    const bw_type type = bw_image_type(self, blank, has_items);
    bw_ssa *made = NULL;
    return BW_PROCEED(self, type.is_list ? bw_graph_empty_list(graph, &type, &made, self->code.err)
                                         : bw_graph_placeholder(graph, &type, &made, self->code.err))
               ? made
               : self->code.stand_in;
}

bw_ssa *bw_image_of(bw_batcher *self, bw_ssa *value) {
    const bw_value_plan *plan = bw_value_plan_of(self, value);
    if (plan->is_inside) return plan->image != NULL ? plan->image : self->code.stand_in;
    return bw_is_blank(value) && bw_type_count(value->type) < 0 ? blank_like(self, value, false) : value;
}

bw_ssa *bw_new_carried(bw_batcher *self, const bw_type *type) {
    bw_ssa *carried = NULL;
    return BW_PROCEED(self, bw_build_carried(self->code.builder, type, &carried, self->code.err))
               ? carried
               : self->code.stand_in;
}

static bw_ssa *spread_list(bw_batcher *self, bw_ssa *list) {
    bw_vjp *code = &self->code;
    const bw_counted_loop counting = bw_start_counting(self, BW_EMIT(code, "list_length", list));
    bw_ssa *item = bw_emit_safe(code, "list_get", BW_VALUES(list, counting.counter), NULL, 0);
    item = bw_spread(code, item, self->scope.count);
    const bw_item_loop loop = bw_finish_counting(self, &counting);
    return bw_is_batching(self) ? bw_collect_list(code, &loop, item) : code->stand_in;
}

bw_ssa *bw_varying_image(bw_batcher *self, bw_ssa *value) {
    if (bw_varies(self, value)) return bw_image_of(self, value);
    if (!value->type->is_list) return bw_spread(&self->code, bw_image_of(self, value), self->scope.count);
    return bw_is_blank(value) ? blank_like(self, value, true) : spread_list(self, bw_image_of(self, value));
}

/* ---- Copies. They keep their types, so that any op can be copied, whatever built it. ---- */

static bw_region *copy_region(bw_batcher *self, const bw_region *region) {
    bw_vjp *code = &self->code;
    const bw_scope outer = self->scope;
    bw_region *copy = bw_enter_new_region(code);
    for (int i = 0; i < region->parameters.count; i++) {
        const bw_type type = bw_image_type(self, region->parameters.items[i], false);
        bw_set_image(self, region->parameters.items[i], bw_new_carried(self, &type));
    }
    for (const bw_node *node = region->first; node != NULL; node = node->next)
        bw_copy_node(self, node);
    for (int i = 0; i < region->yields.count; i++) {
        bw_ssa *image = bw_image_of(self, region->yields.items[i]);
        if (!BW_PROCEED(self, bw_ssa_array_push(code->builder->graph, &copy->yields, image, code->err)))
            break;
    }
    bw_leave(code);
    bw_restore_scope(self, &outer);
    return copy;
}

void bw_copy_node(bw_batcher *self, const bw_node *node) {
    if (node->op == &bw_op_dim) {
        bw_set_image(self, node->results[0], size_image(self, node->inputs[0]->type->shape[node->attrs[0]]));
        return;
    }
    bw_ssa **inputs = bw_batcher_alloc(self, node->input_count, sizeof *inputs);
    bw_ssa **results = bw_batcher_alloc(self, node->result_count, sizeof *results);
    bw_type *types = bw_batcher_alloc(self, node->result_count, sizeof *types);
    if (types == NULL) return;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = bw_image_of(self, node->inputs[i]);
    if (bw_is_idle_marker(self, node)) {
        for (int i = 0; i < node->result_count; i++)
            bw_set_image(self, node->results[i], inputs[i]);
        return;
    }
    bw_copied_parts own = {inputs, types, .rule = node->rule != NULL ? copy_region(self, node->rule) : NULL};
    for (int i = 0; i < node->region_count; i++)
        own.regions[i] = copy_region(self, node->regions[i]);
    for (int i = 0; i < node->result_count; i++)
        types[i] = bw_image_type(self, node->results[i], false);
    if (!BW_PROCEED(self, bw_append_copy(&self->code, node, &own, results))) return;
    for (int i = 0; i < node->result_count; i++)
        bw_set_image(self, node->results[i], results[i]);
}
