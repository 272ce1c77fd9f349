/* Finds how the arrays of one set of shared memory are related. If each is a view of a known root, or of one
 * among a few roots of the same shape, the mirror has that shape. Otherwise it is a heap. */
#include <limits.h>

#include "ir/functions.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "transforms/autodiff/mirrors.h"
#include "transforms/editing.h"

static bw_sweep *sweep_of(const bw_mirror *self) {
    return self->thread.sweep;
}

static bool is_followed(const bw_mirror *self, const bw_ssa *value) {
    return bw_facts_of(sweep_of(self), value)->is_followed &&
           bw_memory_of(sweep_of(self), value) == self->memory;
}

bw_pointer *bw_pointer_of(const bw_mirror *mirror, const bw_ssa *value) {
    bw_pointer *pointer = bw_facts_of(sweep_of(mirror), value)->pointer;
    return pointer != NULL && pointer->mirror == mirror ? pointer : NULL;
}

static bool is_renaming(const bw_op *op) {
    return op == &bw_op_load || op == &bw_op_watch || op == &bw_op_pin || op == &bw_op_barrier;
}

static bool fills_list(const bw_node *node) {
    return (node->op->traits & BW_TRAIT_MOVES_ELEMENTS) != 0 && node->results[0]->type->is_list;
}

bool bw_makes_pointer(const bw_node *node) {
    const bw_op *op = node->op;
    if (node->result_count != 1 || node->region_count > 0 || node->results[0]->type->rank == 0) return false;
    if (is_renaming(op) || op == &bw_op_list_get || fills_list(node)) return true;
    return (op->traits & BW_TRAIT_VIEW) != 0 && op != &bw_op_fit && op != &bw_op_mute;
}

/* ---- Pinning. A store then always writes in place, and never gives a new array. ---- */

static bw_ssa *pinned(void *mirror, bw_ssa *array) {
    return BW_EMIT(&sweep_of(mirror)->vjp, "pin", array);
}

static void pin_if_joined(bw_mirror *self, bw_ssa **entry, const bw_ssa *join) {
    const bw_ssa *value = *entry;
    if (self->is_settled || !is_followed(self, join) || is_followed(self, value) || value->type->rank == 0 ||
        bw_is_blank(value))
        return;
    *entry = value->type->is_list ? bw_map_list(sweep_of(self), *entry, pinned, self) : pinned(self, *entry);
    self->has_recalled = true;
}

static void pin_inputs(bw_thread *thread, bw_node *node) {
    bw_mirror *self = (bw_mirror *)thread;
    if (node->op == &bw_op_while || bw_enters_function(node)) {
        const bw_node *owner = bw_is_call(node) ? bw_function_entered_by(node) : node;
        const bw_ssa_array *parameters = &owner->regions[0]->parameters;
        for (int i = 0; i < parameters->count; i++)
            pin_if_joined(self, &node->inputs[i + (node->op == &bw_op_while)], parameters->items[i]);
    } else if (node->result_count == 1 && fills_list(node)) {
        for (int i = 0; i < node->input_count; i++)
            pin_if_joined(self, &node->inputs[i], node->results[0]);
    }
}

static void pin_yields(bw_thread *thread, bw_region *region) {
    const bw_node *owner = region->owner;
    for (int i = 0; i < owner->result_count; i++)
        pin_if_joined((bw_mirror *)thread, &region->yields.items[i + (owner->op == &bw_op_while)],
                      owner->results[i]);
}

static void note_end_of_stores(bw_thread *thread, bw_node *node) {
    bw_mirror *self = (bw_mirror *)thread;
    self->is_settled = self->is_settled || node == self->last_writer;
}

bool bw_pin_entries(bw_mirror *mirror) {
    bw_mirror self = *mirror;
    bw_sweep *sweep = sweep_of(mirror);
    self.thread = (bw_thread){sweep, .before = pin_inputs, .after = note_end_of_stores, .leave = pin_yields};
    bw_run_thread(&self.thread, sweep->first, self.last_writer);
    return self.has_recalled;
}

/* ---- Surveying ---- */

static bw_pointer *add_pointer(bw_mirror *self, bw_ssa *value, bw_pointer *base) {
    bw_pointer *pointer = bw_sweep_alloc(sweep_of(self), 1, sizeof *pointer);
    if (pointer == NULL) return NULL;
    *pointer = (bw_pointer){self, value, base, .root = -1, .copied_at = base == NULL ? -1 : base->copied_at};
    self->is_heap = self->is_heap || value->type->is_list;
    return bw_facts_of(sweep_of(self), value)->pointer = pointer;
}

static void add_root(bw_mirror *self, bw_ssa *value, bool is_dense) {
    bw_pointer *pointer = add_pointer(self, value, NULL);
    if (pointer == NULL) return;
    pointer->root = self->roots.count;
    pointer->is_dense = is_dense;
    bw_sweep_push(sweep_of(self), &self->roots, value);
}

/* Whether an `index` of a C-contiguous array is one too. */
static bool keeps_density(const bw_node *index) {
    bool has_range = false;
    for (int i = 0; i < index->attr_count; i++) {
        const int64_t item = index->attrs[i];
        if (item == BW_ITEM_NEW_AXIS) continue;
        if (has_range ? item != BW_ITEM_WHOLE_AXIS : item >= BW_ITEM_SLICE && (item & BW_SLICE_STEP) != 0)
            return false;
        has_range = item != BW_ITEM_INTEGER;
    }
    return true;
}

static void add_view(bw_mirror *self, const bw_node *node, bw_pointer *base) {
    bw_pointer *view = add_pointer(self, node->results[0], base);
    if (view == NULL) return;
    const bool may_copy = node->op == &bw_op_reshape || node->op == &bw_op_contiguous;
    view->is_dense = base->is_dense && (may_copy || (node->op == &bw_op_index && keeps_density(node)));
    if (may_copy && !base->is_dense && view->copied_at < 0) view->copied_at = self->store_count;
    self->is_heap = self->is_heap || node->op == &bw_op_as_strided;
}

static bw_pointer *find_pointer(bw_mirror *self, bw_ssa *value) {
    bw_pointer *pointer = bw_pointer_of(self, value);
    if (pointer != NULL || !is_followed(self, value) || !bw_is_outside(sweep_of(self), value)) return pointer;
    const bw_node *node = value->node;
    const bool is_view = node != NULL && (node->op == &bw_op_index || node->op == &bw_op_transpose);
    const bool is_name = node != NULL && (node->op == &bw_op_load || node->op == &bw_op_watch);
    bw_pointer *base = is_view || is_name ? find_pointer(self, node->inputs[0]) : NULL;
    if (base == NULL)
        add_root(self, value, false);
    else if (is_view)
        add_view(self, node, base);
    else
        bw_facts_of(sweep_of(self), value)->pointer = base;
    bw_sweep_push(sweep_of(self), &self->outside, value);
    return bw_pointer_of(self, value);
}

/* The value from before `region`, or the parameter, of which this one is only a later name. */
static const bw_ssa *first_name(const bw_ssa *value, const bw_region *region) {
    while (value->node != NULL && value->region == region) {
        const bw_node *node = value->node;
        const int position = value->position;
        const bw_ssa *earlier = NULL;
        if (node->op == &bw_op_cond) {
            earlier = first_name(node->regions[0]->yields.items[position], node->regions[0]);
            if (earlier != first_name(node->regions[1]->yields.items[position], node->regions[1])) break;
        } else if (node->op == &bw_op_while) {
            const bw_region *body = node->regions[0];
            if (first_name(body->yields.items[position + 1], body) != body->parameters.items[position]) break;
            earlier = node->inputs[position + 1];
        } else {
            if (!is_renaming(node->op) && !bw_op_is_store(node->op)) break;
            earlier = node->inputs[0];
        }
        value = earlier;
    }
    return value;
}

/* Makes `value` another name for `same`, or if that is NULL, a choice among roots. */
static void add_join(bw_mirror *self, bw_ssa *value, const bw_ssa *same, const bw_node *owner) {
    if (self->is_settled || !is_followed(self, value)) return;
    bw_pointer *known = same == NULL ? NULL : bw_pointer_of(self, same);
    if (known != NULL) {
        bw_facts_of(sweep_of(self), value)->pointer = known;
        return;
    }
    add_pointer(self, value, NULL);
    if (owner->region->depth < self->join_depth) self->join_depth = owner->region->depth;
}

/* A copy is as good as a view until the next store. */
static void note_read(bw_mirror *self, const bw_pointer *pointer) {
    if (pointer != NULL && pointer->copied_at >= 0 && pointer->copied_at != self->store_count)
        self->is_heap = true;
}

static void note_entry(bw_mirror *self, bw_ssa *value, const bw_ssa *join) {
    const bw_pointer *pointer = find_pointer(self, value), *joined = bw_pointer_of(self, join);
    if (joined == NULL) note_read(self, pointer);
    if (joined != NULL && pointer != NULL && pointer != joined && pointer->base != NULL) self->is_heap = true;
}

static bool lacks_store(void *context, const bw_node *node) {
    const bw_mirror *self = context;
    return node->op != &bw_op_call_with_effects &&
           !(bw_op_is_store(node->op) && is_followed(self, node->inputs[0]));
}

static void survey_nodes(bw_mirror *self, const bw_node *first, const bw_node *last);

static void survey_cond(bw_mirror *self, const bw_node *cond) {
    for (int side = 0; side < 2; side++) {
        survey_nodes(self, cond->regions[side]->first, cond->regions[side]->last);
        for (int i = 0; i < cond->result_count; i++)
            find_pointer(self, cond->regions[side]->yields.items[i]);
    }
    for (int i = 0; i < cond->result_count; i++) {
        bw_ssa *if_true = cond->regions[0]->yields.items[i], *if_false = cond->regions[1]->yields.items[i];
        const bool is_same = bw_pointer_of(self, if_true) == bw_pointer_of(self, if_false);
        add_join(self, cond->results[i], is_same ? if_true : NULL, cond);
        note_entry(self, if_true, cond->results[i]);
        note_entry(self, if_false, cond->results[i]);
    }
}

static void survey_loop(bw_mirror *self, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        bw_ssa *carried = body->parameters.items[i];
        if (!is_followed(self, carried)) continue;
        const bool stays = first_name(body->yields.items[i + 1], body) == carried;
        add_join(self, carried, stays ? loop->inputs[i + 1] : NULL, loop);
        add_join(self, loop->results[i], stays ? loop->inputs[i + 1] : NULL, loop);
        note_entry(self, loop->inputs[i + 1], carried);
    }
    self->store_count += !bw_region_visit(body, lacks_store, self);
    survey_nodes(self, body->first, body->last);
    for (int i = 0; i < loop->result_count; i++)
        note_entry(self, body->yields.items[i + 1], body->parameters.items[i]);
}

static void survey_entry(bw_mirror *self, const bw_node *node) {
    const bw_node *function = bw_function_entered_by(node);
    const bw_region *body = function->regions[0];
    for (int i = 0; i < node->input_count; i++) {
        if (node == function) add_join(self, body->parameters.items[i], NULL, function);
        note_entry(self, node->inputs[i], body->parameters.items[i]);
    }
    for (int i = 0; i < node->result_count; i++)
        add_join(self, node->results[i], NULL, function);
    self->store_count +=
        node == function ? !bw_region_visit(body, lacks_store, self) : !lacks_store(self, node);
    if (node != function) return;
    survey_nodes(self, body->first, body->last);
    for (int i = 0; i < node->result_count; i++)
        note_entry(self, body->yields.items[i], node->results[i]);
}

static void survey_store(bw_mirror *self, const bw_node *store, bw_pointer *target) {
    for (const bw_pointer *view = target; view->base != NULL; view = view->base) {
        const bw_node *node = view->value->node;
        const bool is_known =
            bw_is_plain_view(node) || node->op == &bw_op_part || node->op == &bw_op_contiguous;
        self->is_heap = self->is_heap || !is_known || view->copied_at >= 0;
    }
    bw_facts_of(sweep_of(self), store->results[0])->pointer = target;
    self->store_count++;
}

static void survey_op(bw_mirror *self, const bw_node *node) {
    bw_pointer *first = node->input_count > 0 ? bw_pointer_of(self, node->inputs[0]) : NULL;
    if (!bw_makes_pointer(node) || !is_followed(self, node->results[0])) {
        for (int i = 0; i < node->input_count; i++)
            if (bw_reads_input(node, i)) note_read(self, bw_pointer_of(self, node->inputs[i]));
        if (first != NULL && bw_op_is_store(node->op)) survey_store(self, node, first);
    } else if (fills_list(node)) {
        add_join(self, node->results[0], NULL, node);
    } else if (first == NULL) {
        if (node->op == &bw_op_pin)
            add_root(self, node->results[0], bw_memory_of(sweep_of(self), node->inputs[0]) == NULL);
    } else if (is_renaming(node->op)) {
        bw_facts_of(sweep_of(self), node->results[0])->pointer = first;
    } else {
        add_view(self, node, first);
    }
}

static void survey_nodes(bw_mirror *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL && bw_is_going(sweep_of(self));
         node = node == last ? NULL : node->next) {
        for (int i = 0; i < node->input_count; i++)
            find_pointer(self, node->inputs[i]);
        if (node->op == &bw_op_cond)
            survey_cond(self, node);
        else if (node->op == &bw_op_while)
            survey_loop(self, node);
        else if (bw_enters_function(node))
            survey_entry(self, node);
        else
            survey_op(self, node);
        self->is_settled = self->is_settled || node == self->last_writer;
    }
}

static const bw_region *home_of(const bw_mirror *self, const bw_ssa *root) {
    return bw_is_outside(sweep_of(self), root) ? sweep_of(self)->top : root->region;
}

/* Each is made once for each mirror, has the same type, and is sure to be shared and apart from the others.
 */
static bool can_stack_roots(const bw_mirror *self) {
    const bw_ssa *first = self->roots.items[0];
    bool can = home_of(self, first)->depth <= self->join_depth;
    if (self->roots.count == 1) return can;
    for (int i = 0; i < self->roots.count; i++) {
        const bw_ssa *root = self->roots.items[i];
        can = can && home_of(self, root) == home_of(self, first) && root->type->dtype == first->type->dtype &&
              bw_shapes_proven_equal(root->type, first->type) &&
              (bw_is_made_by(root, &bw_op_parameter) || bw_is_made_by(root, &bw_op_pin));
    }
    return can && first->type->rank < BW_MAX_RANK;
}

void bw_survey_pointers(bw_mirror *mirror) {
    bw_sweep *sweep = sweep_of(mirror);
    mirror->join_depth = INT_MAX;
    for (int i = 0; i < sweep->request->source_count; i++)
        find_pointer(mirror, sweep->request->sources[i]);
    survey_nodes(mirror, mirror->start->next, sweep->last);
    mirror->is_settled = false;
    mirror->is_heap = mirror->is_heap || mirror->roots.count == 0 || !can_stack_roots(mirror);
}
