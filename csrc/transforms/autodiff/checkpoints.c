/* Finds the segments, and splits their loops. Only the state at the start of each block is then saved, and
 * the tapes of one block at a time. Block j ends once it has computed about j times as many elements as that
 * state has, so both grow with the square root of the trips, however many those turn out to be. */
#include "transforms/autodiff/checkpoints.h"

#include "ir/builder_internal.h"
#include "ir/functions.h"
#include "ops/registry.h"
#include "transforms/trips.h"

/* Of the elements that a trip computes, about one in this many is taped. */
enum { WORK_FOR_A_TAPED_ELEMENT = 4 };

/* An inner loop is not split if it makes so few trips, or computes only arrays of so few elements. */
enum { FEW_TRIPS = 32, FEW_ELEMENTS = 64 };

typedef struct inspection {
    bw_sweep *sweep;
    int depth;
    bool is_active;
} inspection;

/* The reverse code cannot call a forward function, and a replay would miss what Python writes. */
static bool can_replay(void *context, const bw_node *node) {
    inspection *self = context;
    for (int i = 0; i < node->result_count; i++)
        self->is_active = self->is_active || bw_facts_of(self->sweep, node->results[i])->is_active;
    if (bw_is_call(node)) return bw_function_entered_by(node)->region->depth >= self->depth;
    return node->op != &bw_op_callback || !self->sweep->request->calls_python;
}

bw_node *bw_segment_start(bw_sweep *sweep, const bw_node *end) {
    if (end->op != &bw_op_checkpoint || end->attr_count != BW_SEGMENT_ATTRS) return NULL;
    const bw_ssa *token = end->inputs[0];
    if (!bw_is_made_by(token, &bw_op_checkpoint) || token->region != end->region ||
        !bw_facts_of(sweep, token)->is_in_range)
        return NULL;
    inspection found = {sweep, end->region->depth, false};
    return bw_visit_nodes(token->node, end, can_replay, &found) && found.is_active ? token->node : NULL;
}

static bool mirror_reads(void *sweep, const bw_node *node) {
    for (int i = 0; i < node->input_count && !bw_passes_memory_on(node); i++) {
        bw_memory *memory = bw_memory_of(sweep, node->inputs[i]);
        if (memory != NULL && memory->store != NULL && bw_facts_of(sweep, node->inputs[i])->is_followed &&
            bw_reads_input(node, i))
            bw_ask_for_mirror(sweep, memory);
    }
    return true;
}

static bool mirror_if_segment(void *sweep, const bw_node *node) {
    const bw_node *start = bw_segment_start(sweep, node);
    return start == NULL || bw_visit_nodes(start, node, mirror_reads, sweep);
}

void bw_mirror_segments(bw_sweep *sweep) {
    bw_visit_whole_range(sweep, mirror_if_segment, sweep);
}

/* ---- Counting a block's work ---- */

typedef struct meter {
    bw_thread thread;
    const bw_region *body;
    bw_ssa *budget;
} meter;

static bool computes_floats(const bw_node *node) {
    enum { MOVES = BW_TRAIT_VIEW | BW_TRAIT_MARKER | BW_TRAIT_LOAD | BW_TRAIT_IN_PLACE };
    if (node->result_count == 0 || node->region_count > 0 || bw_is_call(node) || bw_op_is_store(node->op))
        return false;
    const bw_type *type = node->results[0]->type;
    return (node->op->traits & MOVES) == 0 && !type->is_list && bw_dtype_is_inexact(type->dtype);
}

static bw_ssa *element_count(bw_vjp *vjp, bw_ssa *value) {
    if (value->type->is_list) return BW_EMIT(vjp, "list_length", value);
    bw_ssa *count = bw_integer(vjp, 1);
    for (int axis = 0; axis < value->type->rank; axis++)
        count = BW_EMIT(vjp, "multiply", count, bw_size_of(vjp, value, axis));
    return count;
}

static bool is_work(const bw_thread *thread, const bw_node *node) {
    (void)thread;
    return computes_floats(node);
}

static void add_work(bw_thread *thread, bw_ssa *amount) {
    thread->values[0] = BW_EMIT(&thread->sweep->vjp, "add", thread->values[0], amount);
}

static void add_constant_work(bw_thread *thread, bw_region *region, const bw_node *first) {
    int64_t amount = region == ((meter *)thread)->body;
    for (const bw_node *node = first; node != NULL; node = node->next) {
        const int64_t count = computes_floats(node) ? bw_type_count(node->results[0]->type) : 0;
        if (count > 0 && count < INT64_MAX - amount) amount += count;
    }
    if (amount > 0) add_work(thread, bw_integer(&thread->sweep->vjp, amount));
}

static void add_other_work(bw_thread *thread, bw_node *node) {
    if (computes_floats(node) && bw_type_count(node->results[0]->type) < 0)
        add_work(thread, element_count(&thread->sweep->vjp, node->results[0]));
}

static void end_when_spent(bw_thread *thread, bw_region *region) {
    const meter *self = (meter *)thread;
    if (region != self->body) return;
    bw_vjp *vjp = &thread->sweep->vjp;
    bw_ssa **test = &region->yields.items[0];
    *test = BW_EMIT(vjp, "bitwise_and", *test, BW_EMIT(vjp, "less", thread->values[0], self->budget));
}

static void limit_work(bw_sweep *sweep, bw_region *body, bw_ssa *budget) {
    bw_ssa *zero = bw_integer(&sweep->vjp, 0), *work = bw_add_carried(sweep, body, zero->type, zero);
    meter self = {{sweep,
                   1,
                   {work},
                   {*zero->type},
                   .changes = is_work,
                   .after = add_other_work,
                   .enter = add_constant_work,
                   .leave = end_when_spent},
                  body,
                  budget};
    bw_thread_body(&self.thread, body);
    if (bw_is_going(sweep)) body->yields.items[work->position + 1] = self.thread.values[0];
}

/* ---- Splitting ---- */

static void deepen(bw_region *region) {
    region->depth++;
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        if (node->rule != NULL) deepen(node->rule);
        for (int i = 0; i < node->region_count; i++)
            deepen(node->regions[i]);
    }
}

/* Gives the loop a new body that carries the same values, and enters it. */
static bw_region *replace_body(bw_sweep *sweep, bw_node *loop) {
    bw_vjp *vjp = &sweep->vjp;
    bw_graph *graph = vjp->builder->graph;
    const bw_ssa_array old = loop->regions[0]->parameters;
    bw_region *body = bw_enter_new_region(vjp);
    if (!BW_ATTEMPT(sweep, bw_ssa_array_push(graph, &body->yields, loop->inputs[0], vjp->err))) return NULL;
    for (int i = 0; i < old.count; i++) {
        const bw_type type = bw_forget_symbols(old.items[i]->type, graph);
        bw_ssa *carried = NULL;
        if (!BW_ATTEMPT(sweep, bw_build_carried(vjp->builder, &type, &carried, vjp->err)) ||
            !BW_ATTEMPT(sweep, bw_ssa_array_push(graph, &body->yields, carried, vjp->err)))
            return NULL;
    }
    loop->regions[0] = body;
    body->owner = loop;
    return body;
}

/* Emits a loop with this body that starts from these values, and also gives its last test. */
static bw_node *emit_block(bw_sweep *sweep, bw_region *body, bw_ssa *const state[], bw_ssa *budget) {
    bw_vjp *vjp = &sweep->vjp;
    const int count = body->parameters.count;
    bw_ssa **inputs = bw_sweep_alloc(sweep, 1 + 2 * count, sizeof *inputs);
    bw_type *types = bw_sweep_alloc(sweep, count, sizeof *types);
    if (!bw_is_going(sweep)) return NULL;
    inputs[0] = BW_EMIT(vjp, "less", bw_integer(vjp, 0), bw_integer(vjp, 1));
    for (int i = 0; i < count; i++) {
        inputs[1 + i] = state[i];
        types[i] = bw_forget_symbols(body->parameters.items[i]->type, vjp->builder->graph);
    }
    const bw_node_parts parts = {&bw_op_while, inputs, 1 + count, NULL, 0, types, count};
    if (!BW_ATTEMPT(sweep, bw_append_node(vjp->builder, &parts, 0, inputs + 1 + count, vjp->err)))
        return NULL;
    bw_node *block = vjp->builder->region->last;
    bw_adopt_region(block, body);
    body->parent = block->region;
    deepen(body);
    bw_add_carried(sweep, body, inputs[0]->type, inputs[0]);
    if (!bw_is_going(sweep)) return NULL;
    body->yields.items[1 + count] = body->yields.items[0];
    limit_work(sweep, body, budget);
    return bw_is_going(sweep) ? block : NULL;
}

static void split_loop(bw_thread *thread, bw_node *loop) {
    bw_sweep *sweep = thread->sweep;
    bw_vjp *vjp = &sweep->vjp;
    if (loop->op != &bw_op_while || loop->result_count == 0) return;
    const bw_node *segment = bw_facts_of(sweep, loop->results[0])->segment;
    if (segment == NULL) return;
    bw_region *trip = loop->regions[0], *body = replace_body(sweep, loop);
    if (body == NULL) return;
    const int count = trip->parameters.count;
    bw_ssa *step = bw_integer(vjp, WORK_FOR_A_TAPED_ELEMENT), *size = bw_integer(vjp, 0);
    bw_ssa *factor = bw_add_carried(sweep, body, step->type, step);
    for (int i = 0; i < count; i++)
        size = BW_EMIT(vjp, "add", size, element_count(vjp, body->parameters.items[i]));
    bw_ssa *budget = BW_EMIT(vjp, "multiply", size, factor), *token = BW_EMIT(vjp, "checkpoint", step);
    const bw_node *block = emit_block(sweep, trip, body->parameters.items, budget);
    bw_emit(vjp, "checkpoint", BW_VALUES(token),
            BW_ATTRS(BW_IS_BLOCK, segment->attrs[BW_SAVING_HOST], segment->attrs[BW_RESTORING_HOST]));
    bw_ssa *next_factor = BW_EMIT(vjp, "add", factor, step);
    if (!bw_leave(vjp)) return;
    body->yields.items[0] = block->results[count];
    for (int i = 0; i < count; i++)
        body->yields.items[1 + i] = block->results[i];
    body->yields.items[1 + count] = next_factor;
}

static bool is_split_already(const bw_region *body) {
    for (const bw_node *node = body->last; node != NULL; node = node->previous)
        if (node->op == &bw_op_checkpoint && node->attr_count > 0 &&
            (node->attrs[BW_SEGMENT_FLAGS] & BW_IS_BLOCK) != 0)
            return true;
    return false;
}

static bool is_active_loop(bw_sweep *sweep, const bw_node *node) {
    for (int i = 0; node->op == &bw_op_while && i < node->result_count; i++)
        if (bw_facts_of(sweep, node->regions[0]->parameters.items[i])->is_active) return true;
    return false;
}

/* To split a loop within another costs one more run of it, and keeps it out of that one's nest. Where sizes
 * are not known, a counted loop is likely to be over the rows of an array, and so to tape no more than that
 * holds. */
static bool may_tape_much(const bw_node *loop) {
    const bw_counting counting = bw_counting_of(loop);
    if (counting.trips >= 0 && counting.trips <= FEW_TRIPS) return false;
    for (const bw_node *node = loop->regions[0]->first; node != NULL; node = node->next) {
        const int64_t count = computes_floats(node) ? bw_type_count(node->results[0]->type) : 0;
        if (count > FEW_ELEMENTS || (count < 0 && counting.counter == NULL)) return true;
    }
    return false;
}

/* Goes backwards, and gives how many loops it has marked. `segment` is the end of the one around these nodes,
 * and `is_inner` whether a loop lies between. */
static int mark_loops(bw_sweep *sweep, const bw_node *first, const bw_node *last, const bw_node *segment,
                      bool is_inner) {
    int count = 0;
    for (const bw_node *node = last; node != NULL; node = node == first ? NULL : node->previous) {
        const bw_node *start = bw_segment_start(sweep, node);
        if (start != NULL) {
            const bool is_block = (node->attrs[BW_SEGMENT_FLAGS] & BW_IS_BLOCK) != 0;
            count += mark_loops(sweep, start, node->previous, is_block ? NULL : node, false);
            node = start;
        } else if (segment != NULL && is_active_loop(sweep, node) && !is_split_already(node->regions[0]) &&
                   (!is_inner || may_tape_much(node))) {
            bw_facts_of(sweep, node->results[0])->segment = segment;
            count++;
        }
        for (int i = 0; i < node->region_count; i++)
            count += mark_loops(sweep, node->regions[i]->first, node->regions[i]->last,
                                node->op == &bw_op_function ? NULL : segment,
                                is_inner || node->op == &bw_op_while);
    }
    return count;
}

bool bw_split_loops(bw_sweep *sweep) {
    if (mark_loops(sweep, sweep->first, sweep->last, NULL, false) == 0) return false;
    bw_run_thread(&(bw_thread){sweep, .before = split_loop}, sweep->first, sweep->last);
    return true;
}
