/* Threads a mirror through the range. Nothing needs its value, as a rule, so only its adjoint is computed. */
#include "transforms/autodiff/mirrors.h"

#include "ir/functions.h"
#include "ops/registry.h"

static bw_vjp *vjp_of(const bw_mirror *self) {
    return &self->thread.sweep->vjp;
}

static bool is_stacked(const bw_mirror *self) {
    return !self->is_heap && self->roots.count > 1;
}

/* ---- A mirror in the shape of the roots, with one more axis in front if there are several ---- */

/* Emits an op on `leading`, and then on the inputs of `node` from `first` on. The integers of `outer` come
 * before those, and before the node's attributes. */
static bw_ssa *emit_like(bw_mirror *self, const char *op, bw_ssa *const leading[], int first,
                         const bw_element *outer, const bw_node *node) {
    bw_ssa *inputs[2 + 4 * BW_MAX_RANK];
    int64_t attrs[3 * BW_MAX_RANK + 1] = {BW_ITEM_INTEGER};
    int count = 0;
    for (; count < first; count++)
        inputs[count] = leading[count];
    for (int axis = 0; axis < outer->rank; axis++)
        inputs[count++] = outer->indices[axis];
    for (int i = first; i < node->input_count; i++)
        inputs[count++] = node->inputs[i];
    for (int i = 0; i < node->attr_count; i++)
        attrs[outer->rank + i] = node->attrs[i];
    return bw_emit(vjp_of(self), op, inputs, count, attrs, outer->rank + node->attr_count);
}

/* Whether integers alone lead from the mirror to the pointer. If so, it appends them. */
static bool find_row(const bw_mirror *self, const bw_pointer *pointer, bw_element *row) {
    if (pointer->base == NULL) {
        if (is_stacked(self)) row->indices[row->rank++] = pointer->layer;
        return true;
    }
    const bw_node *view = pointer->value->node;
    if (view->op != &bw_op_index || !bw_has_only_integers(view) || !find_row(self, pointer->base, row))
        return false;
    for (int i = 1; i < view->input_count; i++)
        row->indices[row->rank++] = view->inputs[i];
    return true;
}

/* Its sizes are those of the real array, so that asking for them does not keep the mirror alive. */
static bw_ssa *typed_like(bw_ssa *mirrored, const bw_ssa *real, int64_t mark) {
    bw_node *node = mirrored->node;
    if (node == NULL || node->id < mark || mirrored->contents != NULL ||
        !bw_types_alike(mirrored->type, real->type))
        return mirrored;
    mirrored->type = node->result_types = real->type;
    return mirrored;
}

static bw_ssa *read_pointer(bw_mirror *self, const bw_pointer *pointer) {
    bw_element row = {0};
    if (find_row(self, pointer, &row)) return bw_emit_at(vjp_of(self), self->thread.values[0], NULL, &row);
    const bw_node *view = pointer->value->node;
    const bool is_of_row = view->op == &bw_op_index && find_row(self, pointer->base, &row);
    bw_ssa *base = is_of_row ? self->thread.values[0] : read_pointer(self, pointer->base);
    const int64_t mark = bw_builder_mark(vjp_of(self)->builder);
    return typed_like(emit_like(self, view->op->name, &base, 1, &row, view), pointer->value, mark);
}

/* Moves an element from view to base as far as it can. Returns the pointer that it is then an element of. */
static const bw_pointer *follow_element(bw_mirror *self, const bw_pointer *pointer, bw_element *element) {
    for (; pointer->base != NULL && bw_is_plain_view(pointer->value->node); pointer = pointer->base)
        *element = bw_element_in_base(vjp_of(self), pointer->value->node, element);
    if (pointer->base != NULL || !is_stacked(self)) return pointer;
    for (int axis = element->rank++; axis > 0; axis--)
        element->indices[axis] = element->indices[axis - 1];
    element->indices[0] = pointer->layer;
    return pointer;
}

static bw_ssa *select_from_mirror(bw_mirror *self, const bw_node *node, const bw_pointer *pointer) {
    if (self->is_heap) return bw_select_from_heap(self, node);
    if (node->op == &bw_op_gather)
        return emit_like(self, "gather", BW_VALUES(read_pointer(self, pointer)), &(bw_element){0}, node);
    bw_element element = bw_element_named_by(node);
    pointer = follow_element(self, pointer, &element);
    bw_ssa *array = pointer->base == NULL ? self->thread.values[0] : read_pointer(self, pointer);
    return bw_emit_at(vjp_of(self), array, NULL, &element);
}

static void write_items(bw_mirror *self, const bw_pointer *pointer, bw_ssa *value, const bw_node *node,
                        int first);

/* Gives a pointer new contents, of its own shape. */
static void write_whole(bw_mirror *self, const bw_pointer *pointer, bw_ssa *contents) {
    bw_vjp *vjp = vjp_of(self);
    bw_element row = {0};
    if (find_row(self, pointer, &row)) {
        bw_ssa **mirror = &self->thread.values[0];
        *mirror = row.rank == 0 ? contents : bw_emit_at(vjp, *mirror, contents, &row);
        return;
    }
    const bw_node *view = pointer->value->node;
    if (view->op == &bw_op_index) {
        write_items(self, pointer->base, contents, view, 1);
        return;
    }
    if (view->op == &bw_op_transpose) {
        int64_t inverse[BW_MAX_RANK];
        for (int axis = 0; axis < view->attr_count; axis++)
            inverse[view->attrs[axis]] = axis;
        contents = bw_emit(vjp, "transpose", BW_VALUES(contents), inverse, view->attr_count);
    } else if (view->op == &bw_op_part) {
        contents =
            bw_emit(vjp, "with_part", BW_VALUES(read_pointer(self, pointer->base), contents), view->attrs, 1);
    } else {
        const bw_sizes sizes = bw_sizes_of(vjp, view->inputs[0]);
        const int64_t mark = bw_builder_mark(vjp->builder);
        contents = typed_like(bw_emit_sized(vjp, "reshape", contents, &sizes), view->inputs[0], mark);
    }
    write_whole(self, pointer->base, contents);
}

/* `pointer[items] = value`, by the items of a node whose operands start at `first`. */
static void write_items(bw_mirror *self, const bw_pointer *pointer, bw_ssa *value, const bw_node *node,
                        int first) {
    bw_element row = {0};
    const bool is_row = find_row(self, pointer, &row);
    bw_ssa *target = is_row ? self->thread.values[0] : read_pointer(self, pointer);
    bw_ssa *operands[2 + 3 * BW_MAX_RANK] = {NULL};
    bw_node items = {
        .inputs = operands, .input_count = 2, .attrs = node->attrs, .attr_count = node->attr_count};
    for (int i = first; i < node->input_count; i++)
        operands[items.input_count++] = node->inputs[i];
    bw_ssa *changed = emit_like(self, "update", BW_VALUES(target, value), &row, &items);
    if (is_row)
        self->thread.values[0] = changed;
    else
        write_whole(self, pointer, changed);
}

static void store_in_mirror(bw_mirror *self, const bw_node *store, const bw_pointer *target) {
    bw_ssa *value = store->inputs[1];
    if (self->is_heap) {
        bw_store_in_heap(self, store);
    } else if (store->op == &bw_op_store_scatter) {
        bw_ssa *contents = read_pointer(self, target);
        write_whole(self, target,
                    emit_like(self, "scatter", BW_VALUES(contents, value), &(bw_element){0}, store));
    } else if (!bw_selects_element(store)) {
        write_items(self, target, value, store, 2);
    } else {
        bw_element element = bw_element_named_by(store);
        target = follow_element(self, target, &element);
        bw_ssa **mirror = &self->thread.values[0];
        if (target->base == NULL)
            *mirror = bw_emit_at(vjp_of(self), *mirror, value, &element);
        else
            write_whole(self, target, bw_emit_at(vjp_of(self), read_pointer(self, target), value, &element));
    }
}

static void add_root(bw_mirror *self, bw_pointer *root, bw_ssa *contents) {
    bw_thread *thread = &self->thread;
    bw_vjp *vjp = vjp_of(self);
    if (thread->values[0] == NULL && is_stacked(self)) {
        bw_sizes sizes = {1 + contents->type->rank, {bw_integer(vjp, self->roots.count)}};
        for (int axis = 1; axis < sizes.rank; axis++)
            sizes.items[axis] = bw_size_of(vjp, contents, axis - 1);
        bw_ssa *zero = bw_emit(vjp, "cast", BW_VALUES(bw_integer(vjp, 0)), BW_ATTRS(contents->type->dtype));
        thread->values[0] = bw_emit_sized(vjp, "full", zero, &sizes);
    }
    root->layer = bw_integer(vjp, root->root);
    write_whole(self, root, contents);
    thread->types[0] = *thread->values[0]->type;
}

/* The run tells which root a choice is. One that has not been made yet is out of the question. */
static void find_layers(bw_mirror *self, bw_ssa *const values[], int count) {
    bw_vjp *vjp = vjp_of(self);
    for (int i = 0; i < count && is_stacked(self); i++) {
        bw_pointer *choice = bw_pointer_of(self, values[i]);
        if (choice == NULL || choice->value != values[i] || choice->base != NULL || choice->root >= 0)
            continue;
        choice->layer = bw_integer(vjp, 0);
        for (int root = 1; root < self->roots.count; root++) {
            if (!bw_ssa_is_visible(self->roots.items[root])) continue;
            bw_ssa *is_same = BW_EMIT(vjp, "any_same_array", values[i], self->roots.items[root]);
            choice->layer = BW_EMIT(vjp, "where", is_same, bw_integer(vjp, root), choice->layer);
        }
    }
}

/* ---- Walking ---- */

static bw_ssa *recalled_item(void *context, bw_ssa *item) {
    bw_mirror *self = context;
    bw_ssa *mirrored = bw_read_heap(self, item);
    return bw_recall(self->thread.sweep, BW_EMIT(vjp_of(self), "stop_gradient", item), mirrored);
}

static bw_ssa *recalled(bw_mirror *self, bw_ssa *value, bw_pointer *pointer) {
    self->has_recalled = true;
    if (value->type->is_list) return bw_map_list(self->thread.sweep, value, recalled_item, self);
    const bool is_current = pointer->recalled_from == self->thread.values[0] && pointer->recalled != NULL &&
                            bw_ssa_is_visible(pointer->recalled) &&
                            pointer->recalled->node->inputs[0]->node->inputs[0] == value;
    if (is_current) return pointer->recalled;
    bw_ssa *mirrored = self->is_heap ? bw_read_heap(self, value) : read_pointer(self, pointer);
    pointer->recalled_from = self->thread.values[0];
    pointer->recalled =
        bw_recall(self->thread.sweep, BW_EMIT(vjp_of(self), "stop_gradient", value), mirrored);
    return pointer->recalled;
}

/* Rewrites one use, and returns the pointer that it still names, if any. */
static bw_pointer *rewrite_use(bw_mirror *self, bw_ssa **use, bool is_read) {
    bw_pointer *pointer = bw_pointer_of(self, *use);
    if (pointer == NULL) return NULL;
    if (pointer->pinned != NULL && bw_is_outside(self->thread.sweep, *use)) *use = pointer->pinned;
    if (is_read) *use = recalled(self, *use, pointer);
    return is_read ? NULL : pointer;
}

static bool is_pointer(const bw_mirror *self, const bw_ssa *value) {
    return bw_pointer_of(self, value) != NULL;
}

/* What joins no pointer is read there. That is so once all stores are over. */
static bool reads_input(const bw_mirror *self, const bw_node *node, int input) {
    if (node->op == &bw_op_while || bw_enters_function(node)) return self->is_settled;
    if (bw_makes_pointer(node)) return !is_pointer(self, node->results[0]);
    return bw_reads_input(node, input);
}

static bool may_copy(const bw_mirror *self, const bw_node *node) {
    return self->is_heap && (node->op == &bw_op_reshape || node->op == &bw_op_contiguous) &&
           is_pointer(self, node->results[0]);
}

static void before_node(bw_thread *thread, bw_node *node) {
    bw_mirror *self = (bw_mirror *)thread;
    bw_sweep *sweep = thread->sweep;
    const bool selects = node->op == &bw_op_gather || (node->op == &bw_op_index && bw_selects_element(node));
    int64_t mark = bw_builder_mark(sweep->vjp.builder);
    bw_pointer *first = NULL;
    for (int i = node->input_count - 1; i >= 0; i--)
        first = rewrite_use(self, &node->inputs[i], !(selects && i == 0) && reads_input(self, node, i));
    bw_mark_as_safe(sweep, mark);
    if (first == NULL || !(selects || may_copy(self, node))) return;
    bw_ssa *pointer = node->inputs[0];
    if (selects) node->inputs[0] = BW_EMIT(&sweep->vjp, "stop_gradient", pointer);
    bw_ssa *made = bw_repeat_node(sweep, node);
    if (!selects) {
        *node = (bw_node){&bw_op_pin,        node->previous, node->next,         node->region,
                          node->inputs,      node->results,  node->result_types, .input_count = 1,
                          .result_count = 1, .id = node->id, .site = node->site, .removed = true};
        node->inputs[0] = made;
        return;
    }
    mark = bw_builder_mark(sweep->vjp.builder);
    node->inputs[0] = pointer;
    bw_turn_into_recall(node, made, select_from_mirror(self, node, first));
    bw_mark_as_safe(sweep, mark);
    self->has_recalled = true;
}

static void after_pin(bw_mirror *self, const bw_node *pin, bw_pointer *pointer) {
    bw_ssa *source = pin->inputs[0];
    if (pointer->base != NULL)
        bw_add_copy_to_heap(self, pointer->value, source->node);
    else if (self->is_heap)
        bw_add_to_heap(self, pointer->value, source);
    else
        add_root(self, pointer, source);
}

static void after_node(bw_thread *thread, bw_node *node) {
    bw_mirror *self = (bw_mirror *)thread;
    const int64_t mark = bw_builder_mark(vjp_of(self)->builder);
    bw_pointer *made = node->result_count > 0 ? bw_pointer_of(self, node->results[0]) : NULL;
    if (made != NULL && bw_op_is_store(node->op)) store_in_mirror(self, node, made);
    if (made != NULL && node->op == &bw_op_pin && made->value == node->results[0])
        after_pin(self, node, made);
    find_layers(self, node->results, node->result_count);
    bw_mark_as_safe(thread->sweep, mark);
    self->is_settled = self->is_settled || node == self->last_writer;
}

static void enter_region(bw_thread *thread, bw_region *region, const bw_node *first) {
    (void)first;
    find_layers((bw_mirror *)thread, region->parameters.items, region->parameters.count);
}

static void leave_region(bw_thread *thread, bw_region *region) {
    bw_mirror *self = (bw_mirror *)thread;
    const int64_t mark = bw_builder_mark(vjp_of(self)->builder);
    for (int i = 0; i < region->yields.count; i++)
        rewrite_use(self, &region->yields.items[i], self->is_settled);
    bw_mark_as_safe(thread->sweep, mark);
}

static bool changes_mirror(const bw_thread *thread, const bw_node *node) {
    const bw_mirror *self = (const bw_mirror *)thread;
    return (bw_op_is_store(node->op) || node->op == &bw_op_pin || may_copy(self, node)) &&
           is_pointer(self, node->results[0]);
}

/* ---- Starting ---- */

/* A Variable's contents are read through its `watch`, and last, so that their adjoint goes there. */
static void start_with_outside(bw_mirror *self, bool takes_sources) {
    bw_sweep *sweep = self->thread.sweep;
    for (int i = 0; i < self->outside.count; i++) {
        bw_ssa *value = self->outside.items[i];
        bw_pointer *pointer = bw_pointer_of(self, value);
        if (bw_facts_of(sweep, value)->is_source != takes_sources) continue;
        if (!takes_sources && pointer->value != value) continue;
        if (value->type->is_list)
            bw_sweep_refuse(sweep, self->memory->store,
                            "the gradient passes through this write to an array that may be in a list of "
                            "run-time length from outside the differentiated function");
        if (self->is_heap) {
            pointer->pinned = BW_EMIT(&sweep->vjp, "pin", value);
            bw_add_to_heap(self, pointer->pinned, value);
        } else if (pointer->root >= 0) {
            add_root(self, pointer, BW_EMIT(&sweep->vjp, "copy", value));
        }
    }
}

static void start_or_go_on(bw_thread *thread, bw_node *node) {
    bw_mirror *self = (bw_mirror *)thread;
    if (node != self->start) {
        after_node(thread, node);
        return;
    }
    const int64_t mark = bw_builder_mark(vjp_of(self)->builder);
    if (self->is_heap) bw_start_heap(self);
    start_with_outside(self, false);
    start_with_outside(self, true);
    bw_mark_as_safe(thread->sweep, mark);
    thread->before = before_node;
}

static bool lacks_store(void *context, const bw_node *node) {
    const bw_mirror *self = context;
    return !bw_op_is_store(node->op) || bw_memory_of(self->thread.sweep, node->inputs[0]) != self->memory;
}

static bw_mirror *new_mirror(bw_sweep *sweep, const bw_memory *memory) {
    bw_mirror *self = bw_sweep_alloc(sweep, 1, sizeof *self);
    if (self == NULL) return NULL;
    self->thread = (bw_thread){sweep,
                               1,
                               .changes = changes_mirror,
                               .after = start_or_go_on,
                               .enter = enter_region,
                               .leave = leave_region};
    self->memory = memory;
    self->start = sweep->start;
    for (const bw_node *node = sweep->last; self->last_writer == NULL; node = node->previous) {
        bool writes = !lacks_store(self, node);
        for (int i = 0; i < node->region_count; i++)
            writes = writes || !bw_region_visit(node->regions[i], lacks_store, self);
        if (writes) self->last_writer = node;
    }
    return self;
}

/* Python could write to the memory behind the mirror's back. */
static bool keeps_from_python(void *context, const bw_node *node) {
    const bw_mirror *self = context;
    if (node->op != &bw_op_callback) return true;
    bool is_exposed = self->outside.count > 0;
    for (int i = 0; i < node->input_count; i++)
        is_exposed = is_exposed || is_pointer(self, node->inputs[i]);
    return !is_exposed;
}

bool bw_pin_for_mirror(bw_sweep *sweep, const bw_memory *memory) {
    bw_mirror *self = new_mirror(sweep, memory);
    return self != NULL && bw_pin_entries(self);
}

void bw_add_mirror(bw_sweep *sweep, const bw_memory *memory) {
    bw_mirror *self = new_mirror(sweep, memory);
    if (self == NULL) return;
    bw_survey_pointers(self);
    if (sweep->request->calls_python && !bw_visit_whole_range(sweep, keeps_from_python, self))
        bw_sweep_refuse(
            sweep, memory->store,
            "the gradient passes through this write to an array that a callback or a host call may "
            "change too");
    bw_run_thread(&self->thread, sweep->start, sweep->top->last);
    if (!self->has_recalled)
        bw_sweep_refuse(sweep, memory->store,
                        "the gradient passes through this write, and cannot be followed");
}
