/* Regions, `cond` and `while`. An array that they pass on stays where it is if it can, and is copied if not.
 */
#include "fuse/group.h"
#include "ir/structure.h"
#include "loops/lowering/lowering.h"
#include "loops/lowering/tallies.h"

enum { DEEPEST_TEST = 4 };

static void lower_nodes(bw_lowering *self, const bw_region *region);

/* Scratch space for a value that a region passes on. */
static bw_array *new_home(bw_lowering *self, const bw_ssa *value) {
    bw_shape shape = {.rank = value->type->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!bw_size_is_constant(value->type->shape[axis]))
            bw_give_up_for(self->b, (bw_cause){BW_REASON_changing_shape, .value = value});
        shape.sizes[axis] = bw_make_integer(self->b, value->type->shape[axis]);
    }
    bw_array *home = bw_new_scratch(self, value->type->dtype, &shape);
    home->first.memory->holds = value;
    if (bw_may_be_shared(self, value)) home->first.memory->copied_at = self->stores;
    return home;
}

static void move_home(bw_lowering *self, const bw_array *home, bw_array *value) {
    for (int axis = 0; axis < home->shape.rank; axis++) {
        if (!bw_equals(bw_sizes_equal(self, home->shape.sizes[axis], value->shape.sizes[axis]), 1))
            bw_give_up_for(self->b, (bw_cause){BW_REASON_changing_shape, .value = home->first.memory->holds});
    }
    bw_assign(self, home, value);
}

/* ---- cond ---- */

static bw_stmt *join_scalars(bw_lowering *self, const bw_branch *branch, bw_array *const sides[2]) {
    bw_nest_builder *b = self->b;
    bw_stmt *variable = bw_make_variable(b, sides[0]->dtype);
    for (int side = 0; side < 2; side++) {
        bw_enter_side(b, branch, side == 0);
        bw_make_set(b, variable, sides[side]->scalar);
        bw_leave_side(b, branch);
    }
    return variable;
}

static bw_array *join_arrays(bw_lowering *self, const bw_branch *branch, const bw_ssa *result,
                             bw_array *const sides[2]) {
    bw_array *home = new_home(self, result);
    for (int side = 0; side < 2; side++) {
        bw_enter_side(self->b, branch, side == 0);
        move_home(self, home, sides[side]);
        bw_leave_side(self->b, branch);
    }
    return home;
}

/* Whether both sides give one view. Its sizes must be the same statements, since a side may know more. */
static bool is_passed_through(bw_lowering *self, bw_array *const sides[2]) {
    const size_t bytes = (size_t)sides[0]->shape.rank * sizeof(bw_stmt *);
    return bw_are_same_view(self, sides[0], sides[1]) &&
           memcmp(sides[0]->shape.sizes, sides[1]->shape.sizes, bytes) == 0;
}

static void lower_cond(bw_lowering *self, const bw_node *cond) {
    bw_nest_builder *b = self->b;
    bw_stmt *test = bw_scalar_of(self, cond->inputs[0]);
    bw_array *(*yields)[2] = bw_nest_alloc(b, cond->result_count, sizeof *yields);
    const bw_branch branch = bw_start_branch(b, test);
    for (int side = 0; side < 2; side++) {
        bw_enter_side(b, &branch, side == 0);
        lower_nodes(self, cond->regions[side]);
        for (int i = 0; i < cond->result_count; i++)
            yields[i][side] = bw_array_of(self, cond->regions[side]->yields.items[i]);
        bw_leave_side(b, &branch);
    }
    self->node = cond;
    bool has_copies = false;
    for (int i = 0; i < cond->result_count; i++) {
        if (yields[i][0]->scalar != NULL) continue;
        const bool is_copied = !is_passed_through(self, yields[i]);
        bw_array passed =
            is_copied ? *join_arrays(self, &branch, cond->results[i], yields[i]) : *yields[i][0];
        passed.is_dense = yields[i][0]->is_dense && yields[i][1]->is_dense;
        bw_bind(self, cond->results[i], bw_new_array(self, passed));
        has_copies |= is_copied;
    }
    const bool is_flat = !has_copies && bw_flatten_branch(b, &branch);
    bw_stmt **variables = bw_nest_alloc(b, cond->result_count, sizeof *variables);
    for (int i = 0; !is_flat && i < cond->result_count; i++) {
        if (yields[i][0]->scalar != NULL) variables[i] = join_scalars(self, &branch, yields[i]);
    }
    if (!is_flat) bw_finish_branch(b, &branch);
    for (int i = 0; i < cond->result_count; i++) {
        if (yields[i][0]->scalar == NULL) continue;
        bw_bind_scalar(self, cond->results[i],
                       is_flat ? BW_MAP(b, where, test, yields[i][0]->scalar, yields[i][1]->scalar)
                               : bw_make_get(b, variables[i]));
    }
}

/* ---- Counted loops ---- */

static bool is_integer(const bw_ssa *value, int64_t *integer) {
    const bw_tensor *constant = bw_ssa_constant(value);
    if (constant == NULL || !bw_type_is_scalar_of(value->type, BW_INT64)) return false;
    *integer = constant->scalar.i64;
    return true;
}

/* The value that `lesser` is below whenever the test holds, if the test says so. `wanted` may be NULL. */
static const bw_ssa *implied_bound(const bw_ssa *test, const bw_ssa *lesser, const bw_ssa *wanted,
                                   int depth) {
    const bw_node *node = test->node;
    if (node == NULL || depth == DEEPEST_TEST) return NULL;
    if (node->op == &bw_op_less || node->op == &bw_op_greater) {
        const int side = node->op == &bw_op_greater;
        const bw_ssa *bound = node->inputs[!side];
        return node->inputs[side] == lesser && (wanted == NULL || bound == wanted) ? bound : NULL;
    }
    const bw_ssa *other = node->op == &bw_op_bitwise_and ? node->inputs[1] : NULL;
    if (node->op == &bw_op_cond) {
        const bw_tensor *otherwise = bw_ssa_constant(node->regions[1]->yields.items[test->position]);
        if (otherwise != NULL && !otherwise->scalar.boolean)
            other = node->regions[0]->yields.items[test->position];
    }
    if (other == NULL) return NULL;
    const bw_ssa *bound = implied_bound(node->inputs[0], lesser, wanted, depth + 1);
    return bound != NULL ? bound : implied_bound(other, lesser, wanted, depth + 1);
}

typedef struct loop_lowering {
    bw_lowering *lowering;
    const bw_node *node;
    int counter;         /* the position of the carried value that counts the turns, or -1 */
    const bw_ssa *bound; /* which it stays below */
    bool has_exit;       /* it may end for another reason */
    bw_stmt **variables, **initial_scalars;
    bw_array **homes;
    bool *may_overwrite; /* a home */
} loop_lowering;

static bool is_defined_in(const bw_ssa *value, const bw_region *body) {
    const bw_region *region = value->region;
    while (region != NULL && region != body)
        region = region->parent;
    return region != NULL;
}

/* Finds a carried int64 that rises by one while it is below a bound from outside. */
static void find_counter(loop_lowering *loop) {
    const bw_node *node = loop->node;
    const bw_region *body = node->regions[0];
    const bw_ssa *test = body->yields.items[0];
    for (int i = 0; i < node->result_count; i++) {
        const bw_ssa *next = body->yields.items[i + 1], *initial = node->inputs[i + 1];
        int64_t step, first, last;
        if (!bw_is_made_by(next, &bw_op_add) && !bw_is_made_by(next, &bw_op_py_add)) continue;
        if (next->node->inputs[0] != body->parameters.items[i] || !is_integer(next->node->inputs[1], &step) ||
            step != 1 || next->type->rank > 0)
            continue;
        const bw_ssa *bound = implied_bound(test, next, NULL, 0);
        if (bound == NULL || is_defined_in(bound, body)) continue;
        const bool starts_below = is_integer(initial, &first) && is_integer(bound, &last) && first < last;
        if (!starts_below && implied_bound(node->inputs[0], initial, bound, 0) == NULL) continue;
        loop->counter = i;
        loop->bound = bound;
        loop->has_exit = test->node->op != &bw_op_less && test->node->op != &bw_op_greater;
        return;
    }
}

/* ---- while ---- */

static loop_lowering start_loop(bw_lowering *self, const bw_node *node) {
    loop_lowering loop = {self, node, .counter = -1, .has_exit = true};
    loop.variables = bw_nest_alloc(self->b, node->result_count, sizeof *loop.variables);
    loop.initial_scalars = bw_nest_alloc(self->b, node->result_count, sizeof *loop.initial_scalars);
    loop.homes = bw_nest_alloc(self->b, node->result_count, sizeof *loop.homes);
    loop.may_overwrite = bw_nest_alloc(self->b, node->result_count, sizeof *loop.may_overwrite);
    find_counter(&loop);
    return loop;
}

static void start_scalar(loop_lowering *loop, int position, bw_stmt *initial) {
    loop->initial_scalars[position] = initial;
    if (position == loop->counter && !loop->has_exit) return;
    loop->variables[position] = bw_make_variable(loop->lowering->b, initial->dtype);
    loop->variables[position]->source = loop->node->regions[0]->parameters.items[position];
    bw_make_set(loop->lowering->b, loop->variables[position], initial);
}

static void carry_arrays(const loop_lowering *loop) {
    bw_lowering *self = loop->lowering;
    const bw_ssa_array *yields = &loop->node->regions[0]->yields;
    bw_array **moved = bw_nest_alloc(self->b, loop->node->result_count, sizeof *moved);
    int count = 0;
    for (int i = 0; i < loop->node->result_count; i++) {
        bw_array *next = loop->homes[i] == NULL ? NULL : bw_array_of(self, yields->items[i + 1]);
        if (next == NULL || bw_are_same_view(self, loop->homes[i], next)) continue;
        if (!loop->may_overwrite[i])
            bw_give_up_for(self->b, (bw_cause){BW_REASON_unknown_array, .value = loop->node->results[i]});
        moved[i] = next;
        count++;
    }
    /* One may be computed from the home of another. */
    for (int i = 0; count > 1 && i < loop->node->result_count; i++) {
        if (moved[i] != NULL) moved[i] = bw_copy_of(self, moved[i]);
    }
    for (int i = 0; i < loop->node->result_count; i++) {
        if (moved[i] != NULL) move_home(self, loop->homes[i], moved[i]);
    }
}

/* Gives whether a carried value is a tally, and lets its sums go unchecked if so. */
static bool start_tally(const loop_lowering *loop, int position) {
    const bw_wide limit = (bw_wide)1 << 61;
    bw_lowering *self = loop->lowering;
    bw_tally tally;
    if (position == loop->counter || !bw_find_tally(&self->uses, loop->node, position, &tally)) return false;
    const bw_ssa *initial = loop->node->inputs[position + 1];
    const bool is_in_outer_tally = loop->node != self->b->nest->loop &&
                                   bw_entry_of(&self->uses, initial)->is_unchecked &&
                                   bw_entry_of(&self->uses, loop->node->results[position])->is_unchecked;
    const bool is_safe = !tally.is_checked || is_in_outer_tally ||
                         bw_assume_within(self->b, loop->initial_scalars[position],
                                          (bw_affine){.constant = -limit}, (bw_affine){.constant = limit});
    for (int i = 0; i < tally.count; i++)
        bw_entry_of(&self->uses, tally.states[i])->is_unchecked =
            is_safe && (tally.is_checked || is_in_outer_tally);
    return is_safe;
}

static void lower_turn(void *context, bw_stmt *counter) {
    const loop_lowering *loop = context;
    bw_lowering *self = loop->lowering;
    bw_nest_builder *b = self->b;
    const bw_region *body = loop->node->regions[0];
    self->stores += bw_entry_of(&self->uses, loop->node)->has_stores;
    /* Each turn then counts from zero, and depends on no other. */
    bool *counts_apart = bw_nest_alloc(b, body->parameters.count, sizeof *counts_apart);
    for (int i = 0; i < body->parameters.count; i++) {
        const bw_ssa *carried = body->parameters.items[i];
        counts_apart[i] = start_tally(loop, i) && !loop->has_exit;
        if (loop->homes[i] != NULL)
            bw_bind(self, carried, loop->homes[i]);
        else if (counts_apart[i])
            bw_bind_scalar(self, carried, bw_make_integer(b, 0));
        else
            bw_bind_scalar(self, carried, i == loop->counter ? counter : bw_make_get(b, loop->variables[i]));
    }
    lower_nodes(self, body);
    self->node = loop->node;
    carry_arrays(loop);
    for (int i = 0; i < body->parameters.count; i++) {
        if (loop->variables[i] == NULL) continue;
        bw_stmt *next = bw_scalar_of(self, body->yields.items[i + 1]);
        if (counts_apart[i])
            bw_make(b, (bw_stmt){BW_STMT_TALLY, BW_INT64, BW_ARGS(loop->variables[i], next)});
        else
            bw_make_set(b, loop->variables[i], next);
    }
    if (loop->has_exit)
        bw_make(b, (bw_stmt){BW_STMT_BREAK_UNLESS, BW_ARGS(bw_scalar_of(self, body->yields.items[0]))});
}

static bw_stmt *final_scalar(const loop_lowering *loop, int position, bw_stmt *begin, bw_stmt *end) {
    bw_nest_builder *b = loop->lowering->b;
    return loop->variables[position] != NULL ? bw_make_get(b, loop->variables[position])
                                             : BW_MAP(b, maximum, begin, end);
}

static bool is_only_view_carried(bw_lowering *self, const bw_node *node, int position) {
    const bw_memory *memory = bw_array_of(self, node->inputs[position + 1])->first.memory;
    for (int i = 0; i < node->result_count; i++) {
        if (i != position && bw_array_of(self, node->inputs[i + 1])->first.memory == memory) return false;
    }
    return true;
}

static void start_array(loop_lowering *loop, int position) {
    bw_lowering *self = loop->lowering;
    const bw_node *node = loop->node;
    const bw_ssa *carried = node->regions[0]->parameters.items[position];
    bw_array *initial = bw_array_of(self, node->inputs[position + 1]), *home = initial;
    bool is_updated = false;
    const bool stays = bw_is_carried_in_place(node, position, &is_updated);
    loop->may_overwrite[position] = !stays || is_updated;
    if (!stays) {
        home = new_home(self, carried);
        move_home(self, home, initial);
    } else if (!is_updated) {
        home = bw_as_view(self, initial);
    } else if (!bw_may_overwrite(self, initial) || !is_only_view_carried(self, node, position)) {
        home = bw_copy_of(self, initial);
    }
    loop->homes[position] = bw_new_array(self, *home);
    loop->homes[position]->is_dense = stays && initial->is_dense;
}

static void lower_loop(bw_lowering *self, const bw_node *node) {
    bw_nest_builder *b = self->b;
    loop_lowering loop = start_loop(self, node);
    bw_stmt *test = bw_scalar_of(self, node->inputs[0]), *begin = NULL, *end = NULL;
    if (loop.counter >= 0) {
        begin = bw_scalar_of(self, node->inputs[loop.counter + 1]);
        end = bw_scalar_of(self, loop.bound);
    }
    const bool needs_test = !bw_equals(test, 1) && (begin == NULL || test != BW_MAP(b, less, begin, end));
    for (int i = 0; i < node->result_count; i++) {
        if (node->results[i]->type->rank > 0)
            start_array(&loop, i);
        else
            start_scalar(&loop, i, bw_scalar_of(self, node->inputs[i + 1]));
    }
    if (needs_test) {
        const bw_branch branch = bw_start_branch(b, test);
        bw_enter_side(b, &branch, true);
        bw_make_loop(b, begin, end, lower_turn, &loop);
        bw_leave_side(b, &branch);
        bw_finish_branch(b, &branch);
    } else {
        bw_make_loop(b, begin, end, lower_turn, &loop);
    }
    for (int i = 0; i < node->result_count; i++) {
        if (loop.homes[i] != NULL) {
            bw_bind(self, node->results[i], loop.homes[i]);
            continue;
        }
        bw_stmt *last = final_scalar(&loop, i, begin, end);
        bw_bind_scalar(self, node->results[i],
                       needs_test && loop.variables[i] == NULL ? BW_MAP(b, where, test, last, begin) : last);
    }
}

static void lower_nodes(bw_lowering *self, const bw_region *region) {
    for (const bw_node *node = region->first; node != NULL; node = node->next) {
        self->node = node;
        self->weight = node->result_count > 0 && bw_dtype_is_complex(node->results[0]->type->dtype) ? 2 : 1;
        if (node->op == &bw_op_fused)
            lower_nodes(self, node->members);
        else if (node->op == &bw_op_cond)
            lower_cond(self, node);
        else if (node->op == &bw_op_while)
            lower_loop(self, node);
        else if (!bw_lower_scalar_op(self, node) && !bw_lower_view(self, node) &&
                 !bw_lower_formula(self, node) && !bw_lower_reduction(self, node))
            bw_give_up(self->b);
    }
}

/* ---- The outermost ---- */

/* Gives the array itself if the loop works on a copy, which must be written back. */
static bw_array *start_given_array(loop_lowering *loop, int position) {
    bw_lowering *self = loop->lowering;
    const bw_region *body = loop->node->regions[0];
    const bw_ssa *carried = body->parameters.items[position];
    bool is_updated = false;
    const bool stays = bw_is_carried_in_place(loop->node, position, &is_updated);
    loop->may_overwrite[position] = !stays || is_updated;
    bw_array *given = loop->homes[position] =
        bw_given_array(self, carried, loop->may_overwrite[position], !stays);
    if (stays) return NULL;
    /* The result would have to be that very memory. */
    const bw_ssa *next = body->yields.items[position + 1];
    if (bw_may_be_shared(self, next))
        bw_give_up_for(self->b, (bw_cause){BW_REASON_unknown_array, .value = carried});
    /* Or it would have to have those strides, on which the order of later sums depends. */
    if (next->type->rank > 1 && bw_may_be_strided(next))
        bw_give_up_for(self->b, (bw_cause){BW_REASON_op, bw_producer(next), next});
    loop->homes[position] = new_home(self, carried);
    move_home(self, loop->homes[position], given);
    return given;
}

void bw_lower_outermost_loop(bw_lowering *self, const bw_node *node) {
    bw_nest_builder *b = self->b;
    self->node = node;
    self->weight = 1;
    bw_require_results_apart(b, node);
    bw_bind_captured_arrays(self);
    loop_lowering loop = start_loop(self, node);
    bw_array **copied = bw_nest_alloc(b, node->result_count, sizeof *copied);
    bw_stmt *begin = NULL, *end = loop.counter >= 0 ? bw_scalar_of(self, loop.bound) : NULL;
    for (int i = 0; i < node->result_count; i++) {
        const bw_ssa *carried = node->regions[0]->parameters.items[i];
        if (carried->type->rank > 0) {
            copied[i] = start_given_array(&loop, i);
            continue;
        }
        bw_stmt *initial = bw_make_input(b, carried);
        if (i == loop.counter) {
            /* The VM may have run the first turns. */
            begin = initial;
            is_integer(node->inputs[i + 1], &begin->low);
            if (end->high > begin->low) begin->high = end->high - 1;
        }
        start_scalar(&loop, i, initial);
    }
    bw_make_outermost_loop(b, begin, end, lower_turn, &loop);
    for (int i = 0; i < node->result_count; i++) {
        if (copied[i] != NULL) bw_assign(self, copied[i], loop.homes[i]);
        if (loop.homes[i] == NULL)
            bw_make(b, (bw_stmt){BW_STMT_OUTPUT, .variant = i, BW_ARGS(final_scalar(&loop, i, begin, end))});
    }
}
