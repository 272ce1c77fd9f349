/* Takes values out of regions that already belong to their ops. A *tape* is threaded from outside through
 * every op on the way to the one place that writes to it. It is an array if counted loops give it a shape, so
 * that those stay nests, and otherwise a list. */
#include "ir/functions.h"
#include "ir/raising.h"
#include "ops/index_items.h"
#include "ops/registry.h"
#include "transforms/autodiff/elements.h"
#include "transforms/autodiff/threading.h"
#include "transforms/editing.h"
#include "transforms/trips.h"

enum {
    LARGEST_COPIED = 256, /* elements; a list holds a larger array without copying it */
    MOST_AXES = 8,
    DEEPEST_BOUND = 6,
};

static const bw_type integer_type = {.dtype = BW_INT64};

bw_ssa *bw_insert(bw_sweep *sweep, bw_region *region, bw_node *previous, const bw_node_parts *parts) {
    return bw_insert_node(&sweep->vjp, region, previous, parts);
}

/* Adds an op without attributes after the node that makes `previous`, or first in the region that carries it.
 */
static bw_ssa *insert_after(bw_sweep *sweep, const bw_ssa *previous, const bw_op *op, bw_ssa *const inputs[],
                            int count, const bw_type *type) {
    return bw_insert(sweep, previous->region, previous->node,
                     &(bw_node_parts){op, inputs, count, NULL, 0, type, 1});
}

static bw_ssa *insert_before(bw_sweep *sweep, const bw_node *next, const bw_op *op, bw_ssa *const inputs[],
                             int count, const bw_type *type) {
    return bw_insert(sweep, next->region, next->previous,
                     &(bw_node_parts){op, inputs, count, NULL, 0, type, 1});
}

bw_region *bw_open_around(bw_region *region) {
    while (!region->open)
        region = region->parent;
    return region;
}

const bw_node *bw_loop_around(const bw_region *region) {
    while (!region->open && region->owner->op == &bw_op_cond)
        region = region->parent;
    return region->open ? NULL : region->owner;
}

/* ---- Threading ---- */

/* Carries `start` from `top` into a region, and returns its name there. */
static bw_ssa *thread_in(bw_sweep *sweep, bw_region *region, const bw_region *top, bw_ssa *start,
                         const bw_type *type) {
    if (region == top) return start;
    bw_ssa *outer = thread_in(sweep, region->parent, top, start, type);
    return region->owner->op == &bw_op_cond ? outer : bw_add_carried(sweep, region, type, outer);
}

/* Carries what has become of a value from thread_in back out, and returns its name in `top`. */
static bw_ssa *thread_out(bw_sweep *sweep, bw_region *region, const bw_region *top, bw_ssa *before,
                          bw_ssa *after) {
    for (; region != top && bw_is_going(sweep); region = region->parent) {
        const bw_node *owner = region->owner;
        if (owner->op == &bw_op_cond) {
            after = bw_add_choice(sweep, region, after->type, after, before);
            continue;
        }
        region->yields.items[region->yields.count - 1] = after;
        before = owner->inputs[owner->input_count - 1];
        after = owner->results[owner->result_count - 1];
    }
    return after;
}

/* Makes the first input of the link's node what that node last gave, or else `start`. Returns its last
 * result, as a value of `top`. */
static bw_ssa *thread_link(bw_sweep *sweep, bw_ssa *link, bw_ssa *start, const bw_type *type,
                           const bw_region *top) {
    if (!bw_is_going(sweep)) return link;
    bw_node *outermost = link->node;
    bool passes_function = false;
    while (outermost->region != top) {
        outermost = outermost->region->owner;
        passes_function = passes_function || outermost->op == &bw_op_function;
    }
    if (passes_function) {
        bw_facts_of(sweep, link)->chain = link;
        return bw_join_chain(sweep, link, start, outermost, outermost);
    }
    bw_ssa *before = link->node->inputs[0] = thread_in(sweep, link->region, top, start, type);
    return thread_out(sweep, link->region, top, before, link);
}

bw_ssa *bw_empty_tape(bw_sweep *sweep, const bw_ssa *value) {
    const bw_type item = bw_forget_symbols(value->type, NULL);
    bw_ssa *empty = NULL;
    return BW_ATTEMPT(sweep, bw_build_empty_list(sweep->vjp.builder, &item, &empty, sweep->vjp.err))
               ? empty
               : sweep->vjp.stand_in;
}

bw_ssa *bw_tape(bw_sweep *sweep, bw_ssa *value, bw_region *region, bw_node *previous, const bw_region *top) {
    bw_ssa *empty = bw_empty_tape(sweep, value);
    const bw_node_parts parts = {&bw_op_list_record, BW_VALUES(empty, value), NULL, 0, empty->type, 1};
    return thread_link(sweep, bw_insert(sweep, region, previous, &parts), empty, empty->type, top);
}

bw_ssa *bw_count_runs(bw_sweep *sweep, bw_region *body, const bw_region *top) {
    bw_ssa *zero = bw_integer(&sweep->vjp, 0), *one = bw_integer(&sweep->vjp, 1);
    const bw_node_parts parts = {&bw_op_add, BW_VALUES(zero, one), NULL, 0, &integer_type, 1};
    thread_link(sweep, bw_insert(sweep, body, body->last, &parts), zero, &integer_type, top);
    return bw_is_going(sweep) ? body->owner->results[body->owner->result_count - 1] : zero;
}

/* Makes a value of one side a result of its `cond`. The other side gives a placeholder. */
static bw_ssa *lift(bw_sweep *sweep, bw_ssa *value) {
    bw_graph *graph = sweep->vjp.builder->graph;
    const bw_type type = bw_forget_symbols(value->type, graph);
    bw_ssa *placeholder = NULL;
    if (!BW_ATTEMPT(sweep, bw_graph_placeholder(graph, &type, &placeholder, sweep->vjp.err)))
        return sweep->vjp.stand_in;
    bw_ssa *lifted = bw_add_choice(sweep, value->region, &type, value, placeholder);
    if (bw_is_inspected(sweep, value)) bw_facts_of(sweep, lifted)->memory = bw_memory_of(sweep, value);
    return lifted;
}

/* ---- Arrays ---- */

static bool can_compute_before(const bw_node *loop, const bw_ssa *integer, int depth) {
    if (integer->region->depth <= loop->region->depth) return true;
    const bw_node *node = integer->node;
    if (node == NULL || depth == 0 || !bw_type_is_scalar(integer->type) || bw_op_has_effect(node->op) ||
        (node->op->traits & BW_TRAIT_DISTINCT) != 0 || node->input_count > 3 || node->result_count != 1 ||
        (node->raises & ~BW_STATUS_BIT(BW_OVERFLOW_ERROR)) != 0)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const bw_ssa *input = node->inputs[i];
        const bool is_whole = bw_type_is_scalar(input->type) && !bw_dtype_is_inexact(input->type->dtype);
        if (!(is_whole || node->op == &bw_op_dim) || !can_compute_before(loop, input, depth - 1))
            return false;
    }
    return true;
}

static bw_ssa *compute_before(bw_sweep *sweep, const bw_node *loop, bw_ssa *integer) {
    if (integer->region->depth <= loop->region->depth) return integer;
    bw_node_parts parts = bw_parts_of(integer->node);
    bw_ssa *inputs[3];
    for (int i = 0; i < parts.input_count; i++)
        inputs[i] = compute_before(sweep, loop, parts.inputs[i]);
    parts.inputs = inputs;
    bw_ssa *early = bw_insert(sweep, loop->region, loop->previous, &parts);
    if (bw_is_going(sweep) && integer->node->raises != 0) early->node->raises = BW_RAISES_IF_MOVED;
    return early;
}

/* Counted loops, each directly in the body of the one before, whose trips are known before the first. */
typedef struct grid {
    int count;
    const bw_node *loops[MOST_AXES]; /* from the inside out */
    bool is_constant;
} grid;

static grid grid_around(const bw_ssa *value) {
    grid found = {.is_constant = true};
    for (const bw_region *body = value->region; !body->open && found.count + value->type->rank < MOST_AXES;
         body = body->parent) {
        const bw_counting counting = bw_counting_of(body->owner);
        bool is_regular = counting.counter != NULL;
        for (int i = 0; is_regular && i < found.count; i++) {
            const bw_counting inner = bw_counting_of(found.loops[i]);
            is_regular = can_compute_before(body->owner, inner.start, DEEPEST_BOUND) &&
                         can_compute_before(body->owner, inner.bound, DEEPEST_BOUND);
        }
        if (!is_regular) break;
        found.loops[found.count++] = body->owner;
        found.is_constant = found.is_constant && counting.trips >= 0;
    }
    return found;
}

static bool is_zero(const bw_ssa *integer) {
    return bw_ssa_constant(integer) != NULL && bw_ssa_constant(integer)->scalar.i64 == 0;
}

static bw_ssa *trips_before(bw_sweep *sweep, const bw_node *outermost, const bw_counting *counting) {
    if (counting->trips >= 0) return bw_integer(&sweep->vjp, counting->trips);
    bw_ssa *span = compute_before(sweep, outermost, counting->bound);
    if (!is_zero(counting->start))
        span =
            insert_before(sweep, outermost, &bw_op_subtract,
                          BW_VALUES(span, compute_before(sweep, outermost, counting->start)), &integer_type);
    return insert_before(sweep, outermost, &bw_op_maximum, BW_VALUES(span, bw_integer(&sweep->vjp, 0)),
                         &integer_type);
}

static bw_ssa *zero_like(bw_sweep *sweep, const bw_ssa *value) {
    return bw_emit(&sweep->vjp, "cast", BW_VALUES(bw_integer(&sweep->vjp, 0)), BW_ATTRS(value->type->dtype));
}

static bw_ssa *save_in_array(bw_sweep *sweep, bw_ssa *value, const grid *around) {
    static const int64_t integers[MOST_AXES] = {BW_ITEM_INTEGER};
    const bw_node *outermost = around->loops[around->count - 1];
    bw_type type = {.dtype = value->type->dtype, .rank = around->count + value->type->rank};
    bw_ssa *sizes[1 + MOST_AXES] = {zero_like(sweep, value)}, *inputs[2 + MOST_AXES] = {value, value};
    const bw_ssa *previous = value;
    for (int axis = 0; axis < type.rank; axis++) {
        if (axis >= around->count) {
            type.shape[axis] = value->type->shape[axis - around->count];
            sizes[1 + axis] = bw_integer(&sweep->vjp, type.shape[axis]);
            continue;
        }
        const bw_counting counting = bw_counting_of(around->loops[around->count - 1 - axis]);
        type.shape[axis] = counting.trips >= 0 ? counting.trips : BW_ANY_SIZE;
        sizes[1 + axis] = trips_before(sweep, outermost, &counting);
        inputs[2 + axis] = counting.counter;
        if (!is_zero(counting.start))
            previous = inputs[2 + axis] = insert_after(
                sweep, previous, &bw_op_subtract, BW_VALUES(counting.counter, counting.start), &integer_type);
    }
    bw_ssa *blank = insert_before(sweep, outermost, &bw_op_full, sizes, 1 + type.rank, &type);
    const bw_node_parts parts = {&bw_op_update, inputs, 2 + around->count, integers, around->count,
                                 blank->type,   1};
    bw_ssa *link = bw_insert(sweep, value->region, previous->node, &parts);
    return thread_link(sweep, link, blank, blank->type, outermost->region);
}

/* For a scalar of a loop that is not counted. */
static bw_ssa *save_in_vector(bw_sweep *sweep, bw_ssa *value) {
    bw_vjp *vjp = &sweep->vjp;
    bw_type type = {.dtype = value->type->dtype, .rank = 1, .shape = {1}};
    bw_ssa *empty = BW_EMIT(vjp, "full", zero_like(sweep, value), bw_integer(vjp, 0));
    bw_ssa *boxed = insert_after(sweep, value, &bw_op_full, BW_VALUES(value, bw_integer(vjp, 1)), &type);
    type.shape[0] = BW_ANY_SIZE;
    const bw_node_parts parts = {&bw_op_concatenate, BW_VALUES(empty, boxed), BW_ATTRS(0), &type, 1};
    return thread_link(sweep, bw_insert(sweep, boxed->region, boxed->node, &parts), empty, &type,
                       value->region->parent);
}

/* ---- Choosing ---- */

/* Appends an array, or the items of a list, and notes how far the tape then reaches. */
static bw_saving save_with_position(bw_sweep *sweep, bw_ssa *value) {
    bw_ssa *empty = bw_empty_tape(sweep, value);
    const bw_op *op = value->type->is_list ? &bw_op_list_extend : &bw_op_list_record;
    bw_ssa *link = insert_after(sweep, value, op, BW_VALUES(empty, value), empty->type);
    bw_saving saving = {.end = insert_after(sweep, link, &bw_op_list_length, &link, 1, &integer_type)};
    if (value->type->is_list)
        saving.length = insert_after(sweep, value, &bw_op_list_length, &value, 1, &integer_type);
    saving.tape = thread_link(sweep, link, empty, empty->type, bw_open_around(value->region));
    return saving;
}

/* Whether a call in the body may start the same loop anew, so that its trips do not follow one another. */
static bool is_reentered(const bw_region *body) {
    for (const bw_region *region = body; !region->open; region = region->parent)
        if (region->owner->op == &bw_op_function) return bw_region_has_calls(body);
    return false;
}

/* An array that is made for each run of an inner loop would keep the outer one from being a nest. */
static bool suits_array(bw_sweep *sweep, const bw_ssa *value, const grid *around) {
    const int64_t count = bw_type_count(value->type);
    if (around->count == 0 || count < 0 || count > LARGEST_COPIED) return false;
    if (bw_is_volatile(sweep, value) || bw_is_inspected(sweep, value)) return false;
    return around->is_constant || around->count > 1 || value->type->rank > 0 ||
           bw_loop_around(value->region->parent) == NULL || is_reentered(value->region);
}

static bw_saving save(bw_sweep *sweep, bw_ssa *value) {
    bw_region *body = value->region, *top = bw_open_around(body);
    if (value->type->is_list) return save_with_position(sweep, value);
    const grid around = grid_around(value);
    if (suits_array(sweep, value, &around))
        return (bw_saving){.tape = save_in_array(sweep, value, &around), .axes = around.count};
    if (!is_reentered(body)) return (bw_saving){.tape = bw_tape(sweep, value, body, value->node, top)};
    if (value->type->rank > 0) return save_with_position(sweep, value);
    if (body->owner->op == &bw_op_while) return (bw_saving){.tape = save_in_vector(sweep, value), .axes = 1};
    return (bw_saving){.tape =
                           bw_tape(sweep, value, body, body->last, top)}; /* in the order of the returns */
}

/* Which item of a body's lists belongs to the run that is being undone. */
static bw_ssa *list_position(bw_sweep *sweep, bw_open_loop *loop) {
    bw_region *body = loop->run->regions[0];
    if (loop->run->op == &bw_op_function || bw_loop_around(body->parent) == NULL) return loop->turn;
    if (loop->earlier_trips == NULL) {
        const bw_ssa *count = bw_count_runs(sweep, body, bw_open_around(body));
        if (!bw_is_going(sweep)) return loop->turn;
        loop->earlier_trips = loop->run->inputs[count->position + 1];
    }
    return BW_EMIT(&sweep->vjp, "add", loop->turn, bw_fetch_exactly(sweep, loop->earlier_trips));
}

bw_open_loop *bw_undoing(const bw_sweep *sweep, const bw_region *body) {
    bw_open_loop *loop = sweep->loop;
    while (loop->run->regions[0] != body)
        loop = loop->outer;
    return loop;
}

static bw_ssa *read_tape(bw_sweep *sweep, const bw_saving *saving, const bw_region *body) {
    bw_vjp *vjp = &sweep->vjp;
    if (saving->axes > 0) {
        bw_element element = {.rank = saving->axes};
        for (int axis = saving->axes - 1; axis >= 0; axis--, body = body->parent)
            element.indices[axis] = bw_undoing(sweep, body)->turn;
        return bw_emit_at(vjp, bw_fetch_exactly(sweep, saving->tape), NULL, &element);
    }
    if (saving->end == NULL)
        return BW_EMIT(vjp, "list_get", saving->tape, list_position(sweep, bw_undoing(sweep, body)));
    bw_ssa *end = bw_fetch_exactly(sweep, saving->end);
    if (saving->length == NULL)
        return BW_EMIT(vjp, "list_get", saving->tape, BW_EMIT(vjp, "subtract", end, bw_integer(vjp, 1)));
    bw_ssa *start = BW_EMIT(vjp, "subtract", end, bw_fetch_exactly(sweep, saving->length));
    return bw_emit(vjp, "list_slice", BW_VALUES(saving->tape, start, end),
                   BW_ATTRS(BW_ITEM_SLICE | BW_SLICE_START | BW_SLICE_STOP));
}

bw_ssa *bw_read_saved(bw_sweep *sweep, bw_ssa *value) {
    while (!value->region->open && bw_is_going(sweep)) {
        bw_saving *saving = &bw_facts_of(sweep, value)->saving;
        if (value->region->owner->op != &bw_op_cond) {
            if (saving->tape == NULL) *saving = save(sweep, value);
            return bw_is_going(sweep) ? read_tape(sweep, saving, value->region) : value;
        }
        if (saving->tape == NULL) saving->tape = lift(sweep, value);
        value = saving->tape;
    }
    return value;
}
