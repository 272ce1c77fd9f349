/* A replay is a copy of a segment that has no effects. It reads mirrors in the place of memory that is
 * written, and leaves out stores and checks. Its draws come again from generators that are set back for the
 * while. The results of any other effect are *recorded* as they come, and read back in that order. */
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/autodiff/checkpoints.h"
#include "transforms/editing.h"
#include "transforms/rebuilding.h"

/* Fewer elements than this are cheaper to keep than the generators' states. */
enum { FEWEST_REDRAWN = 4096 };

typedef struct bw_recording {
    struct bw_recording *next;
    bw_ssa *start; /* how many times the node had run when the segment began */
    bw_ssa **tapes;
} recording;

typedef struct replayer {
    bw_rebuilder rebuilder; /* first, so that a hook's argument leads here */
    bw_sweep *sweep;
    bw_node *start, *end;
    bool draws_much, has_callback;
    recording *recordings;
    bw_ssa_array mapped;
} replayer;

static const bw_type integer_type = {.dtype = BW_INT64};

static bool is_draw(const bw_node *node) {
    return node->op->writes == BW_RESOURCE_GENERATOR;
}

/* A host call may draw too, and it is not repeated. */
static bool draws_again(const replayer *self) {
    return self->draws_much && !self->has_callback && self->end->attrs[BW_SAVING_HOST] >= 0;
}

static bool is_recorded(const replayer *self, const bw_node *node) {
    if (is_draw(node)) return !draws_again(self);
    if (bw_op_is_store(node->op) || bw_is_call(node)) return false;
    return !bw_op_is_repeatable(node->op);
}

static bool note_effects(void *context, const bw_node *node) {
    replayer *self = context;
    self->has_callback = self->has_callback || node->op == &bw_op_callback;
    if (!is_draw(node)) return true;
    const int64_t count = bw_type_count(node->results[0]->type);
    self->draws_much = self->draws_much || count < 0 || count >= FEWEST_REDRAWN;
    for (const bw_region *region = node->region; region != self->start->region; region = region->parent)
        self->draws_much = self->draws_much || region->owner->op != &bw_op_cond;
    return true;
}

/* ---- What the replay needs from the forward run ---- */

static bw_ssa *insert_link(bw_sweep *sweep, bw_node *previous, const bw_op *op, bw_ssa *empty, bw_ssa *item) {
    const bw_node_parts parts = {op, BW_VALUES(empty, item), NULL, 0, empty->type, 1};
    bw_ssa *link = bw_insert(sweep, previous->region, previous, &parts);
    bw_facts_of(sweep, link)->chain = empty;
    return link;
}

static bool record_results(void *context, const bw_node *node) {
    replayer *self = context;
    bw_sweep *sweep = self->sweep;
    if (node->result_count == 0 || node->region == self->start->region || !is_recorded(self, node))
        return true;
    recording *made = bw_sweep_alloc(sweep, 1, sizeof *made);
    bw_ssa **tapes = bw_sweep_alloc(sweep, node->result_count, sizeof *tapes);
    if (!bw_is_going(sweep)) return false;
    *made = (recording){self->recordings, NULL, tapes};
    self->recordings = bw_facts_of(sweep, node->results[0])->recording = made;
    for (int i = 0; i < node->result_count && bw_is_going(sweep); i++) {
        bw_ssa *empty = bw_empty_tape(sweep, node->results[i]);
        bw_ssa *so_far = insert_link(sweep, self->start, &bw_op_list_extend, empty, empty);
        insert_link(sweep, node->results[i]->node, &bw_op_list_record, empty, node->results[i]);
        if (!bw_is_going(sweep)) return false;
        bw_node_remove(so_far->node);
        bw_node_insert(self->start->region, self->start->previous, so_far->node);
        const bw_node_parts parts = {&bw_op_list_length, &so_far, 1, NULL, 0, &integer_type, 1};
        made->start = bw_insert(sweep, so_far->region, so_far->node, &parts);
        bw_node *first = so_far->node, *last = self->end;
        while (!first->region->open)
            first = last = first->region->owner;
        tapes[i] = bw_join_chain(sweep, empty, empty, first, last);
    }
    return bw_is_going(sweep);
}

/* Whether the replay wants only to know where the array lies: a mirror has its elements, or they cannot
 * change. */
static bool is_kept_as_it_is(bw_sweep *sweep, const bw_ssa *value) {
    const bw_memory *memory = bw_memory_of(sweep, value);
    if (memory == NULL || !bw_facts_of(sweep, value)->is_followed) return false;
    return memory->store != NULL || (memory->is_inspected && !memory->has_root);
}

static void map(replayer *self, bw_ssa *value, bw_ssa *copy) {
    bw_facts *facts = bw_facts_of(self->sweep, value);
    if (copy == value || !bw_is_going(self->sweep)) return;
    facts->replay = copy;
    bw_sweep_push(self->sweep, &self->mapped, value);
    if (!is_kept_as_it_is(self->sweep, value) || copy->contents != NULL) return;
    bw_facts_of(self->sweep, copy)->memory = facts->memory;
    bw_facts_of(self->sweep, copy)->is_followed = true;
}

static void bring_in(replayer *self, bw_ssa *value) {
    bw_sweep *sweep = self->sweep;
    bw_facts *facts = bw_facts_of(sweep, value);
    if (value->contents != NULL || facts->segment == self->end) return;
    facts->segment = self->end;
    bw_ssa *saved = value;
    if (bw_is_volatile(sweep, value) && !value->type->is_list && !is_kept_as_it_is(sweep, value))
        saved = bw_insert(sweep, self->start->region, self->start->previous,
                          &(bw_node_parts){&bw_op_snapshot, &value, 1, NULL, 0, value->type, 1});
    bw_ssa *copy = bw_fetch_exactly(sweep, saved);
    const bool may_merge = self->start->region->open && !value->type->is_list &&
                           (value->type->rank > 0 || bw_dtype_is_inexact(value->type->dtype));
    if (may_merge && (self->end->attrs[BW_SEGMENT_FLAGS] & BW_KEEPS_APART) != 0)
        copy = BW_EMIT(&sweep->vjp, "barrier", copy);
    map(self, value, copy);
}

static void bring_in_all(replayer *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        bring_in(self, values[i]);
}

static void claim(const replayer *self, bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        bw_facts_of(self->sweep, values[i])->segment = self->end;
}

static bool is_left_out(const replayer *self, const bw_node *node) {
    return (node->result_count == 0 && node->region_count == 0 && !bw_is_call(node)) ||
           is_recorded(self, node);
}

static void bring_in_for(replayer *self, const bw_node *first, const bw_node *last);

static void bring_in_for_region(replayer *self, const bw_region *region) {
    claim(self, region->parameters.items, region->parameters.count);
    bring_in_for(self, region->first, region->last);
    bring_in_all(self, region->yields.items, region->yields.count);
}

static void bring_in_for(replayer *self, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        if (!is_left_out(self, node)) bring_in_all(self, node->inputs, node->input_count);
        for (int i = 0; i < node->region_count; i++)
            bring_in_for_region(self, node->regions[i]);
        if (node->rule != NULL) bring_in_for_region(self, node->rule);
        if (is_recorded(self, node) && node->region == self->start->region)
            bring_in_all(self, node->results, node->result_count);
        claim(self, node->results, node->result_count);
    }
}

/* ---- Copying ---- */

static bw_ssa *copy_of(bw_rebuilder *self, bw_ssa *value) {
    bw_ssa *copy = bw_facts_of(bw_sweep_of(self->code), value)->replay;
    return copy != NULL ? copy : value;
}

static void name_copy(bw_rebuilder *self, bw_ssa *value, bw_ssa *copy) {
    map((replayer *)self, value, copy);
}

static bool keeps_to_itself(void *unused, const bw_node *node) {
    (void)unused;
    return !bw_op_has_effect(node->op);
}

/* A later derivative of the replay must find the user's rule too. */
static bw_status copy_custom(replayer *self, const bw_node *node, bw_ssa *results[]) {
    bw_vjp *vjp = &self->sweep->vjp;
    if (!vjp->is_differentiated) {
        for (int i = 0; i < node->result_count; i++)
            results[i] = copy_of(&self->rebuilder, node->inputs[i]);
        return BW_OK;
    }
    if (!bw_region_visit(node->rule, keeps_to_itself, NULL))
        return bw_fail(
            vjp->err, BW_REFUSAL,
            "a custom derivative that has side effects cannot be differentiated twice in a `checkpoint`");
    return bw_rebuild_control(&self->rebuilder, node, results);
}

static void read_back(replayer *self, const bw_node *node, bw_ssa *results[]) {
    bw_sweep *sweep = self->sweep;
    bw_vjp *vjp = &sweep->vjp;
    const recording *made = bw_facts_of(sweep, node->results[0])->recording;
    bw_ssa *one = bw_integer(vjp, 1);
    const bw_node_parts parts = {&bw_op_add, BW_VALUES(one, one), NULL, 0, &integer_type, 1};
    bw_ssa *count = bw_insert(sweep, vjp->builder->region, vjp->builder->region->last, &parts);
    bw_facts_of(sweep, count)->chain = made;
    for (int i = 0; i < node->result_count; i++)
        results[i] = BW_EMIT(vjp, "list_get", made->tapes[i], BW_EMIT(vjp, "subtract", count, one));
}

static bw_status copy_node(replayer *self, const bw_node *node, bw_ssa *results[]) {
    bw_vjp *vjp = &self->sweep->vjp;
    vjp->builder->site = node->site;
    if (node->rule != NULL) return copy_custom(self, node, results);
    if (node->region_count > 0 || bw_is_call(node))
        return bw_rebuild_control(&self->rebuilder, node, results);
    bw_ssa **inputs = bw_copies_of(&self->rebuilder, node->inputs, node->input_count);
    if (inputs == NULL) return vjp->status;
    const bw_op *op = node->op;
    if (bw_op_is_store(op) && bw_memory_of(self->sweep, node->inputs[0]) == NULL)
        op = op == &bw_op_store ? &bw_op_update : &bw_op_scatter;
    if (is_recorded(self, node))
        read_back(self, node, results);
    else if (bw_op_is_store(op) || bw_is_recall(node))
        results[0] = inputs[bw_is_recall(node)];
    else
        return bw_build_op(vjp->builder, op, inputs, node->input_count, node->attrs, node->attr_count,
                           results, vjp->err);
    return vjp->status;
}

static void copy_nodes(bw_rebuilder *rebuilder, const bw_node *first, const bw_node *last) {
    replayer *self = (replayer *)rebuilder;
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        if (is_left_out(self, node) && (node->result_count == 0 || node->region == self->start->region))
            continue;
        bw_ssa **results = bw_sweep_alloc(self->sweep, node->result_count, sizeof *results);
        if (!BW_ATTEMPT(self->sweep, copy_node(self, node, results))) return;
        for (int i = 0; i < node->result_count; i++)
            map(self, node->results[i], results[i]);
    }
}

/* ---- The generators ---- */

static const bw_type states_type = {.dtype = BW_UINT8, .rank = 1, .shape = {BW_ANY_SIZE}};

static bw_ssa *saved_states(const replayer *self, bw_node *previous) {
    const bw_node_parts parts = {&bw_op_callback, NULL, 0, &self->end->attrs[BW_SAVING_HOST], 1,
                                 &states_type,    1};
    return bw_fetch_exactly(self->sweep, bw_insert(self->sweep, self->start->region, previous, &parts));
}

/* The host sets the first states and gives those that it replaces. If they should be the second, it checks.
 */
static bw_ssa *swap_states(const replayer *self, bw_ssa *const states[2], bool checks) {
    bw_vjp *vjp = &self->sweep->vjp;
    bw_ssa *inputs[] = {states[0], states[1], bw_integer(vjp, checks)}, *replaced = vjp->stand_in;
    (void)BW_ATTEMPT(self->sweep, bw_build_callback(vjp->builder, self->end->attrs[BW_RESTORING_HOST], inputs,
                                                    3, &states_type, 1, &replaced, vjp->err));
    return replaced;
}

bw_ssa_array bw_replay_segment(bw_sweep *sweep, bw_node *start, bw_node *end) {
    bw_region *region = sweep->vjp.builder->region;
    replayer self = {{&sweep->vjp, &sweep->arena, copy_of, name_copy, copy_nodes, .is_pure = true},
                     sweep,
                     bw_replayed(sweep, start->results[0])->node,
                     bw_replayed(sweep, end->results[0])->node,
                     .mapped = {0}};
    bw_visit_nodes(self.start, self.end, note_effects, &self);
    bw_visit_nodes(self.start, self.end, record_results, &self);
    if (!bw_is_going(sweep) || self.start->next == self.end) return self.mapped;
    for (recording *made = self.recordings; made != NULL; made = made->next)
        made->start = bw_fetch_exactly(sweep, made->start);
    bring_in_for(&self, self.start->next, self.end->previous);
    bw_ssa *states[2] = {NULL};
    if (draws_again(&self)) {
        states[0] = saved_states(&self, self.start->previous);
        states[1] = saved_states(&self, self.end);
        states[0] = swap_states(&self, states, false);
    }
    const bw_node *before = region->last;
    const int64_t mark = bw_builder_mark(sweep->vjp.builder);
    copy_nodes(&self.rebuilder, self.start->next, self.end->previous);
    bw_mark_as_safe(sweep, mark);
    for (const recording *made = self.recordings; made != NULL && bw_is_going(sweep); made = made->next)
        bw_join_chain(sweep, made, made->start, before != NULL ? before->next : region->first, region->last);
    if (draws_again(&self)) swap_states(&self, states, true);
    return self.mapped;
}
