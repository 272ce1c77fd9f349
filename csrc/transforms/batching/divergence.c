/* Branches and loops whose test varies. *Compaction* gathers the rows of the items that get somewhere, runs
 * batched code on those alone, and scatters the results back. */
#include "ir/structure.h"
#include "kernels/loops/indexed.h"
#include "ops/index_items.h"
#include "transforms/batching/batcher.h"

static bw_ssa *takes_side(bw_batcher *self, const bw_node *cond, int side) {
    bw_ssa *test = bw_image_of(self, cond->inputs[0]);
    return side == 0 ? test : BW_EMIT(&self->code, "invert", test);
}

static bool is_absent(const bw_ssa *value) {
    return bw_is_made_by(value, &bw_op_placeholder);
}

/* ---- Without moving rows ---- */

void bw_emit_guard(bw_batcher *self, const bw_node *cond) {
    const int raising = bw_always_raises(cond->regions[0]) ? 0 : 1;
    const bw_region *other = cond->regions[1 - raising];
    bw_flag_items(self, takes_side(self, cond, raising));
    bw_rewrite_region(self, other);
    for (int i = 0; i < cond->result_count; i++)
        bw_set_image(self, cond->results[i], bw_image_of(self, other->yields.items[i]));
}

void bw_emit_select(bw_batcher *self, const bw_node *cond) {
    bw_vjp *code = &self->code;
    bw_ssa *mask = self->scope.mask;
    for (int side = 0; side < 2; side++) {
        bw_ssa *takes = takes_side(self, cond, side);
        self->scope.mask = mask == NULL ? takes : BW_EMIT(code, "bitwise_and", mask, takes);
        bw_rewrite_region(self, cond->regions[side]);
    }
    self->scope.mask = mask;
    code->builder->site = cond->site;
    for (int i = 0; i < cond->result_count; i++) {
        bw_ssa *if_true = cond->regions[0]->yields.items[i], *if_false = cond->regions[1]->yields.items[i];
        bw_ssa *result = bw_varying_image(self, is_absent(if_true) ? if_false : if_true);
        if (!is_absent(if_true) && !is_absent(if_false) && if_true != if_false) {
            bw_ssa *test = bw_align(code, takes_side(self, cond, 0), if_true->type->rank);
            result = BW_EMIT(code, "where", test, bw_image_of(self, if_true), bw_image_of(self, if_false));
        }
        bw_set_image(self, cond->results[i], result);
    }
}

/* ---- Compaction ---- */

static bw_ssa *rows_where(bw_batcher *self, bw_ssa *test) {
    bw_vjp *code = &self->code;
    return bw_emit(code, "index", BW_VALUES(BW_EMIT(code, "nonzero", test), bw_integer(code, 0)),
                   BW_ATTRS(BW_ITEM_INTEGER));
}

static bw_ssa *has_rows(bw_batcher *self, bw_ssa *rows) {
    return BW_EMIT(&self->code, "less", bw_integer(&self->code, 0), bw_size_of(&self->code, rows, 0));
}

static bw_ssa *gather_rows(bw_batcher *self, bw_ssa *x, bw_ssa *rows) {
    return bw_emit_safe(&self->code, "gather", BW_VALUES(x, rows), BW_ATTRS(0));
}

static bw_ssa *scatter_rows(bw_batcher *self, bw_ssa *x, bw_ssa *rows, bw_ssa *values) {
    return bw_emit_safe(&self->code, "scatter", BW_VALUES(x, values, rows), BW_ATTRS(BW_SCATTER_REPLACE, 0));
}

/* Narrows the scope to some of its items. The gathers that the node's region does not need are dead code. */
static void narrow_to(bw_batcher *self, const bw_node *node, bw_ssa *rows) {
    const bw_ssa_array *uses = &bw_plan_of(self, node)->uses;
    for (int i = 0; i < uses->count; i++)
        if (bw_varies(self, uses->items[i]))
            bw_set_image(self, uses->items[i], gather_rows(self, bw_image_of(self, uses->items[i]), rows));
    self->scope.count = bw_size_of(&self->code, rows, 0);
    self->scope.is_whole = false;
}

/* The side, if any, that gives an older value as it is. The other side's rows are written over that. */
static int passing_side(const bw_node *cond, int result) {
    for (int side = 0; side < 2; side++) {
        const bw_ssa *yielded = cond->regions[side]->yields.items[result];
        if (yielded->region != cond->regions[side] && !is_absent(yielded)) return side;
    }
    return -1;
}

static bw_ssa *starting_result(bw_batcher *self, const bw_node *cond, int result) {
    const bw_type type = bw_image_type(self, cond->results[result], true);
    const int side = passing_side(cond, result);
    if (side >= 0)
        return bw_conform_to(self, bw_varying_image(self, cond->regions[side]->yields.items[result]), &type);
    bw_ssa *inputs[1 + BW_MAX_RANK] = {bw_scalar_of_dtype(&self->code, type.dtype, 0)};
    for (int axis = 0; axis < type.rank; axis++)
        inputs[1 + axis] = bw_size_value(self, type.shape[axis]);
    return bw_emit_safe(&self->code, "full", inputs, 1 + type.rank, NULL, 0);
}

static bool needs_writing(const bw_node *cond, int side, int result) {
    const bw_ssa *yielded = cond->regions[side]->yields.items[result];
    const int passing = passing_side(cond, result);
    return !is_absent(yielded) && (passing < 0 || yielded != cond->regions[passing]->yields.items[result]);
}

/* `values` are the results so far, and then whether any item has failed, if the node has guards. */
static void run_side(bw_batcher *self, const bw_node *cond, int side, bw_ssa *values[], int count) {
    bw_vjp *code = &self->code;
    const bw_region *region = cond->regions[side];
    bool is_idle = region->first == NULL;
    for (int i = 0; i < cond->result_count; i++)
        is_idle = is_idle && !needs_writing(cond, side, i);
    bw_ssa **changed = bw_batcher_alloc(self, count, sizeof *changed);
    if (is_idle || changed == NULL) return;
    bw_ssa *rows = rows_where(self, takes_side(self, cond, side)), *is_taken = has_rows(self, rows);

    const bw_scope outer = self->scope;
    bw_region *if_taken = bw_enter_new_region(code);
    narrow_to(self, cond, rows);
    bw_rewrite_region(self, region);
    code->builder->site = cond->site;
    for (int i = 0; i < cond->result_count; i++) {
        changed[i] = values[i];
        if (needs_writing(cond, side, i))
            changed[i] = scatter_rows(self, values[i], rows, bw_image_of(self, region->yields.items[i]));
    }
    if (count > cond->result_count) changed[count - 1] = bw_has_failed(self);
    bw_leave(code);
    bw_restore_scope(self, &outer);

    bw_region *otherwise = bw_enter_new_region(code);
    if (bw_leave(code))
        code->status = bw_build_cond(code->builder, is_taken, if_taken, changed, otherwise, values, count,
                                     values, code->err);
    if (count > cond->result_count) self->failed = values[count - 1];
}

void bw_emit_split(bw_batcher *self, const bw_node *cond) {
    const bool has_guards = bw_plan_of(self, cond)->has_guards;
    const int count = cond->result_count + has_guards;
    bw_ssa **values = bw_batcher_alloc(self, count, sizeof *values);
    if (values == NULL) return;
    for (int i = 0; i < cond->result_count; i++)
        values[i] = starting_result(self, cond, i);
    if (has_guards) values[count - 1] = bw_has_failed(self);
    for (int side = 0; side < 2; side++)
        run_side(self, cond, side, values, count);
    for (int i = 0; i < cond->result_count; i++)
        bw_set_image(self, cond->results[i], values[i]);
}

/* What the outer loop of bw_emit_shrink carries, in this order. */
typedef struct round_state {
    bw_ssa **results; /* for all items */
    bw_ssa **shared;  /* the carried values that are uniform among the items that are left; else unused */
    bw_ssa **rows;    /* of those items */
    bw_ssa **failed;
} round_state;

static round_state parts_of(bw_ssa *values[], int carried_count) {
    bw_ssa **rest = values + carried_count + carried_count;
    return (round_state){values, values + carried_count, rest, rest + 1};
}

/* Runs the items that are left until one of them ends. */
static void run_round(bw_batcher *self, const bw_node *loop, const round_state *state) {
    bw_vjp *code = &self->code;
    bw_ssa *const *parameters = loop->regions[0]->parameters.items;
    bw_ssa **values = bw_batcher_alloc(self, loop->result_count, sizeof *values);
    if (values == NULL) return;
    bw_ssa *rows = *state->rows, *is_live = code->stand_in;
    narrow_to(self, loop, rows);
    for (int i = 0; i < loop->result_count; i++)
        values[i] =
            bw_varies(self, parameters[i]) ? gather_rows(self, state->results[i], rows) : state->shared[i];
    bw_rewrite_loop(self, loop, bw_scalar_of_dtype(code, BW_BOOL, true), values, values, &is_live);
    for (int i = 0; i < loop->result_count; i++) {
        state->results[i] = scatter_rows(self, state->results[i], rows, values[i]);
        if (!bw_varies(self, parameters[i])) state->shared[i] = values[i];
    }
    *state->rows = gather_rows(self, rows, rows_where(self, is_live));
}

void bw_emit_shrink(bw_batcher *self, const bw_node *loop) {
    bw_vjp *code = &self->code;
    const bool has_guards = bw_plan_of(self, loop)->has_guards;
    const int own = loop->result_count, count = 2 * own + 1 + has_guards;
    bw_ssa **first = bw_batcher_alloc(self, 2 * count, sizeof *first);
    if (first == NULL) return;
    bw_ssa **next = first + count;
    const round_state start = parts_of(first, own), state = parts_of(next, own);
    for (int i = 0; i < own; i++) {
        const bw_type all = bw_image_type(self, loop->results[i], true);
        const bw_type one = bw_image_type(self, loop->results[i], false);
        start.results[i] = bw_conform_to(self, bw_varying_image(self, loop->inputs[i + 1]), &all);
        start.shared[i] = bw_varies(self, loop->regions[0]->parameters.items[i])
                              ? bw_integer(code, 0)
                              : bw_conform_to(self, bw_image_of(self, loop->inputs[i + 1]), &one);
    }
    *start.rows = rows_where(self, bw_varying_image(self, loop->inputs[0]));
    if (has_guards) *start.failed = bw_has_failed(self);
    bw_ssa *first_test = bw_unless_failed(self, has_rows(self, *start.rows));

    const bw_scope outer = self->scope;
    const bw_type any_rows = {.dtype = BW_INT64, .rank = 1, .shape = {BW_ANY_SIZE}};
    bw_region *round = bw_enter_new_region(code);
    for (int i = 0; i < count; i++)
        next[i] = bw_new_carried(self, &next[i] == state.rows ? &any_rows : first[i]->type);
    if (has_guards) self->failed = *state.failed;
    run_round(self, loop, &state);
    if (has_guards) *state.failed = self->failed;
    bw_ssa *next_test = bw_unless_failed(self, has_rows(self, *state.rows));
    bw_leave(code);
    bw_restore_scope(self, &outer);

    if (!BW_PROCEED(self, bw_build_loop(code->builder, round, first_test, first, next_test, next, count, next,
                                        code->err)))
        return;
    for (int i = 0; i < own; i++)
        bw_set_image(self, loop->results[i], state.results[i]);
    if (has_guards) self->failed = *state.failed;
}
