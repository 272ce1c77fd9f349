#include "loops/passes/lanes.h"

#include "kernels/linalg/gemm_kernels.h"
#include "kernels/math/scalar_ops.h"
#include "loops/dependence.h"
#include "loops/passes/costs.h"

enum { DEEPEST_TEST = 6, MOST_SCRATCH_BYTES = 16 * 1024 };

typedef struct planner {
    const bw_stmt *loop;
    bool has_changed;
    int position, last_trouble; /* in the order of the text */
    bool awaits_check;          /* what follows may lean on a check that is in the tail */
    int widest;
    int lanes;
} planner;

bool bw_is_masked(const bw_block *block, const bw_block *outer) {
    for (; block != outer; block = block->parent) {
        if (block->owner->is_divergent) return true;
    }
    return false;
}

bool bw_is_contiguous(const bw_stmt *loop, const bw_stmt *access) {
    const bw_stmt *offset = access->args[0];
    const int64_t size = bw_dtype_size(access->dtype);
    return bw_variation_in(loop, offset) == BW_LINEAR && (offset->step == size || offset->step == -size);
}

/* ---- Which values differ between lanes ---- */

static bool varies(const planner *self, const bw_stmt *value) {
    return bw_variation_in(self->loop, value) != BW_UNIFORM;
}

static bool has_varying_argument(const planner *self, const bw_stmt *stmt) {
    for (int i = 0; i < stmt->arg_count; i++) {
        if (varies(self, stmt->args[i])) return true;
    }
    return false;
}

static bool touches_private_memory(const planner *self, const bw_stmt *stmt) {
    for (int i = 0; i < stmt->access_count; i++) {
        if (bw_is_private(stmt->accesses[i].memory, self->loop)) return true;
    }
    return false;
}

/* For a statement with an argument that is not uniform. It sets the step if it gives true. */
static bool is_linear(const planner *self, bw_stmt *stmt) {
    if (stmt->kind != BW_STMT_MAP || stmt->dtype != BW_INT64 || stmt->arg_count != 2) return false;
    const bw_stmt *x = stmt->args[0], *y = stmt->args[1];
    if (bw_variation_in(self->loop, x) == BW_VARYING || bw_variation_in(self->loop, y) == BW_VARYING)
        return false;
    const uint64_t x_step = varies(self, x) ? (uint64_t)x->step : 0,
                   y_step = varies(self, y) ? (uint64_t)y->step : 0;
    const bool are_known = (x_step != 0 || !varies(self, x)) && (y_step != 0 || !varies(self, y));
    if (stmt->variant == BW_SCALAR_multiply) {
        stmt->step = bw_is_constant(y) ? (int64_t)(x_step * (uint64_t)y->low) : 0;
        return !varies(self, x) || !varies(self, y);
    }
    stmt->step =
        are_known ? (int64_t)(stmt->variant == BW_SCALAR_add ? x_step + y_step : x_step - y_step) : 0;
    return stmt->variant == BW_SCALAR_add || stmt->variant == BW_SCALAR_subtract;
}

static void raise_variation(planner *self, bw_stmt *stmt, bw_variation variation) {
    self->has_changed |= variation > stmt->variation;
    if (variation > stmt->variation) stmt->variation = variation;
}

static void make_divergent(planner *self, bw_stmt *stmt) {
    self->has_changed |= !stmt->is_divergent;
    stmt->is_divergent = true;
}

static bool classify(void *context, bw_stmt *stmt) {
    planner *self = context;
    const bool has_varying = has_varying_argument(self, stmt);
    if (bw_is_carried_by(stmt, self->loop) || bw_is_ordered(stmt) || touches_private_memory(self, stmt))
        raise_variation(self, stmt, BW_VARYING);
    else if (bw_sets_variable(stmt) && (has_varying || bw_is_masked(stmt->block, stmt->args[0]->block)))
        raise_variation(self, stmt->args[0], BW_VARYING);
    else if (has_varying && stmt->blocks[0] != NULL)
        make_divergent(self, stmt);
    else if (has_varying && stmt->kind == BW_STMT_BREAK_UNLESS)
        make_divergent(self, stmt->block->owner);
    else if (has_varying)
        raise_variation(self, stmt, is_linear(self, stmt) ? BW_LINEAR : BW_VARYING);
    return true;
}

static bool forget(void *unused, bw_stmt *stmt) {
    (void)unused;
    stmt->variation = BW_UNIFORM;
    stmt->is_divergent = stmt->is_serial = false;
    if (stmt->counter != NULL) forget(NULL, stmt->counter);
    if (stmt->kind == BW_STMT_SCRATCH) stmt->memory->is_serial = false;
    return true;
}

/* ---- The head and the tail ---- */

static bool has_complex_part(const bw_stmt *stmt) {
    for (int i = 0; i < stmt->arg_count; i++) {
        if (bw_dtype_is_complex(stmt->args[i]->dtype)) return true;
    }
    return bw_dtype_is_complex(stmt->dtype);
}

/* Whether each vector of a dot product is the same in all lanes, or a column next to that of the lane before.
 */
static bool is_across_columns(const planner *self, const bw_stmt *dot) {
    bool is_across = !varies(self, dot->args[0]) && !touches_private_memory(self, dot) &&
                     !bw_is_masked(dot->block, self->loop->blocks[0]);
    for (int i = 1; i < dot->arg_count; i += 2) {
        const bw_stmt *offset = dot->args[i];
        const bool is_adjacent =
            bw_variation_in(self->loop, offset) == BW_LINEAR && offset->step == bw_dtype_size(dot->dtype);
        is_across &= (is_adjacent || !varies(self, offset)) && !varies(self, dot->args[i + 1]);
    }
    return is_across;
}

static bool has_no_vector_code(const planner *self, const bw_stmt *stmt) {
    if (stmt->kind == BW_STMT_SCRATCH) return stmt->memory->stack_bytes == 0 || stmt->memory->is_serial;
    if (stmt->kind == BW_STMT_LOOP) return stmt->counter != NULL && varies(self, stmt->args[0]);
    if (stmt->variation == BW_UNIFORM) return false;
    if (stmt->kind == BW_STMT_DOT) return !is_across_columns(self, stmt);
    if (stmt->kind == BW_STMT_REDUCE || has_complex_part(stmt)) return true;
    return touches_private_memory(self, stmt) && varies(self, stmt->args[0]);
}

static bool may_cause_trouble(const planner *self, bw_stmt *stmt) {
    if (stmt->kind == BW_STMT_LOOP) return bw_may_give_up(stmt, self->loop);
    /* A longer one than this is added up in slices. */
    if (stmt->kind == BW_STMT_DOT) return stmt->variation == BW_VARYING && stmt->args[0]->high > BW_DOT_SLICE;
    return stmt->kind != BW_STMT_IF && bw_may_fail(stmt);
}

static bool count_one(void *count, bw_stmt *stmt) {
    (void)stmt;
    ++*(int *)count;
    return true;
}

static bool causes_no_trouble(void *self, bw_stmt *stmt) {
    return !may_cause_trouble(self, stmt);
}

static bool find_last_trouble(void *context, bw_stmt *stmt) {
    planner *self = context;
    int last = self->position++;
    if (stmt->kind == BW_STMT_IF || bw_stmt_visit(stmt, causes_no_trouble, self)) return true;
    /* In a loop, it also comes after the stores that follow it. */
    bw_stmt_visit(stmt, count_one, &last);
    if (stmt->is_serial) last = INT_MAX;
    if (last > self->last_trouble) self->last_trouble = last;
    return true;
}

/* Whether checking a test may have bounded an integer of the head, and so have spared it other checks. */
static bool may_bound_head(const planner *self, const bw_stmt *value, int depth) {
    if (bw_is_constant(value) || (value->dtype != BW_INT64 && value->dtype != BW_BOOL)) return false;
    const bool is_in_tail = value->is_serial && bw_is_inside(value, self->loop->blocks[0]);
    if (value->dtype == BW_INT64 && !is_in_tail) return true;
    for (int i = 0; value->kind == BW_STMT_MAP && i < value->arg_count; i++) {
        if (depth == DEEPEST_TEST || may_bound_head(self, value->args[i], depth + 1)) return true;
    }
    return false;
}

static bool may_be_in_head(void *context, bw_stmt *stmt) {
    planner *self = context;
    const int position = ++self->position;
    if (bw_is_carried_by(stmt, self->loop) || bw_is_ordered(stmt) || has_no_vector_code(self, stmt))
        return false;
    if (self->awaits_check && (stmt->access_count > 0 || stmt->kind == BW_STMT_LOOP)) return false;
    for (int i = 0; i < stmt->arg_count; i++) {
        if (stmt->args[i]->is_serial && bw_is_inside(stmt->args[i], self->loop->blocks[0])) return false;
    }
    for (int i = 0; i < stmt->access_count; i++) {
        const bw_memory *memory = stmt->accesses[i].memory;
        if (memory->is_serial || (memory->is_touched && memory->is_written)) return false;
    }
    return stmt->kind != BW_STMT_STORE || touches_private_memory(self, stmt) || position > self->last_trouble;
}

static bool move_to_tail(void *context, bw_stmt *stmt) {
    planner *self = context;
    self->has_changed |= !stmt->is_serial;
    stmt->is_serial = true;
    if (stmt->counter != NULL) stmt->counter->is_serial = true;
    if (stmt->kind == BW_STMT_SCRATCH) stmt->memory->is_serial = true;
    if (bw_uses_variable(stmt) && !bw_is_carried_by(stmt, self->loop)) stmt->args[0]->is_serial = true;
    for (int i = 0; i < stmt->access_count; i++) {
        bw_memory *memory = stmt->accesses[i].memory;
        memory->is_touched = true;
        memory->is_serial |= bw_is_private(memory, self->loop);
    }
    return true;
}

static bool forget_touches(void *unused, bw_stmt *stmt) {
    (void)unused;
    for (int i = 0; i < stmt->access_count; i++)
        stmt->accesses[i].memory->is_touched = false;
    return true;
}

static void find_tail(planner *self) {
    const bw_block *body = self->loop->blocks[0];
    self->position = self->last_trouble = 0;
    self->awaits_check = false;
    bw_block_visit(body, forget_touches, NULL);
    bw_block_visit(body, find_last_trouble, self);
    int position = 0;
    for (bw_stmt *stmt = body->first; stmt != NULL; stmt = stmt->next) {
        self->position = position;
        if (stmt->is_serial || !bw_stmt_visit(stmt, may_be_in_head, self))
            bw_stmt_visit(stmt, move_to_tail, self);
        if (stmt->is_serial && stmt->kind == BW_STMT_CHECK)
            self->awaits_check |= may_bound_head(self, stmt->args[0], 0);
        bw_stmt_visit(stmt, count_one, &position);
    }
}

/* ---- Width and cost ---- */

static bool is_vector_code(const planner *self, const bw_stmt *stmt) {
    if (stmt->is_serial) return false;
    return stmt->variation == BW_VARYING || (bw_sets_variable(stmt) && varies(self, stmt->args[0]));
}

static bool find_widest(void *context, bw_stmt *stmt) {
    planner *self = context;
    if (stmt->kind == BW_STMT_LOOP && !stmt->is_serial && has_varying_argument(self, stmt)) self->widest = 8;
    if (!is_vector_code(self, stmt) || stmt->kind == BW_STMT_CHECK) return true;
    if (bw_dtype_size(stmt->dtype) > self->widest) self->widest = (int)bw_dtype_size(stmt->dtype);
    for (int i = stmt->access_count; stmt->kind != BW_STMT_DOT && i < stmt->arg_count; i++) {
        if (bw_dtype_size(stmt->args[i]->dtype) > self->widest)
            self->widest = (int)bw_dtype_size(stmt->args[i]->dtype);
    }
    return true;
}

static bool count_scratch_elements(void *count, bw_stmt *stmt) {
    if (stmt->kind == BW_STMT_SCRATCH && !stmt->is_serial)
        *(int64_t *)count += stmt->memory->stack_bytes / bw_dtype_size(bw_dtype_part(stmt->memory->dtype));
    return true;
}

/* Each element of a turn's own scratch space becomes a vector. */
static bool fits_on_stack(const bw_loop_nest *nest, const bw_block *body) {
    int64_t elements = 0;
    bw_block_visit(body, count_scratch_elements, &elements);
    return elements * nest->setting.vector_bytes <= MOST_SCRATCH_BYTES;
}

static double cost_of_access(const planner *self, const bw_stmt *stmt) {
    if (touches_private_memory(self, stmt)) return 0.5;
    const bool is_masked = bw_is_masked(stmt->block, self->loop->blocks[0]),
               is_store = stmt->kind == BW_STMT_STORE;
    if (bw_is_contiguous(self->loop, stmt) && !(is_masked && is_store)) return 1 + is_masked;
    const bool is_scattered = bw_variation_in(self->loop, stmt->args[0]) == BW_VARYING;
    return self->lanes * (0.7 + 0.5 * is_store + 0.7 * is_scattered + 1.2 * is_masked);
}

static double cost_of_vector_code(const planner *self, const bw_stmt *stmt) {
    const double own = bw_own_cost(stmt);
    if (stmt->kind == BW_STMT_DOT) return own;
    if (stmt->access_count > 0) return cost_of_access(self, stmt);
    if (stmt->kind == BW_STMT_APPLY || (bw_is_pure(stmt) && !bw_has_vector_form(stmt)))
        return self->lanes * (own + 1);
    const bool is_wide_integer = stmt->arg_count > 0 && stmt->args[0]->dtype == BW_INT64;
    if (is_wide_integer && stmt->kind == BW_STMT_CAST && bw_dtype_is_float(stmt->dtype))
        return 1.5 * self->lanes;
    if (is_wide_integer && bw_is_map(stmt, BW_SCALAR_multiply)) return 2.5;
    return stmt->kind == BW_STMT_POSITION || stmt->kind == BW_STMT_CHECK ? 2
           : own < 0.5 && own > 0                                        ? 0.5
                                                                         : own;
}

static double cost_of_statement(const planner *self, const bw_stmt *stmt) {
    if (stmt->is_serial) return self->lanes * (bw_own_cost(stmt) + 0.4);
    return is_vector_code(self, stmt) ? cost_of_vector_code(self, stmt) : bw_own_cost(stmt);
}

/* The lanes wait for the slowest. */
static double runs_in_lanes(const bw_block *block) {
    const double runs = bw_likely_runs(block);
    if (!block->owner->is_divergent || block->owner->is_serial) return runs;
    return runs * (block->owner->kind == BW_STMT_IF ? (runs < 1 ? 2 : 1) : 1.5);
}

static double cost_of_block(const planner *self, const bw_block *block) {
    double cost = 0.5;
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        cost += cost_of_statement(self, stmt);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            cost += runs_in_lanes(stmt->blocks[i]) * cost_of_block(self, stmt->blocks[i]);
    }
    return cost;
}

int bw_plan_lanes(const bw_loop_nest *nest, const bw_stmt *loop, double *turn_cost) {
    if (loop->counter == NULL || bw_has_exit(loop)) return 0;
    const bw_block *body = loop->blocks[0];
    planner self = {loop, .widest = 1};
    bw_block_visit(body, forget, NULL);
    forget(NULL, loop->counter);
    loop->counter->variation = BW_LINEAR;
    loop->counter->step = 1;
    do {
        self.has_changed = false;
        bw_block_visit(body, classify, &self);
    } while (self.has_changed);
    bw_mark_dependences(nest, loop);
    do {
        self.has_changed = false;
        find_tail(&self);
    } while (self.has_changed);
    if (!fits_on_stack(nest, body)) return 0;
    bw_block_visit(body, find_widest, &self);
    self.lanes = nest->setting.vector_bytes / self.widest;
    *turn_cost = cost_of_block(&self, body) / self.lanes;
    return self.lanes;
}

/* ---- Why a plan gains little ---- */

/* The cycles of a plan that one reason accounts for, and the place where it accounts for most. */
typedef struct burden {
    double total, largest;
    bw_cause cause;
} burden;

typedef struct scales {
    planner plan;
    double tail;
    burden by_lane, strided, scattered, divergent;
    bw_cause tail_root; /* if nothing orders the turns */
} scales;

static void add_burden(burden *sum, double cost, bw_cause cause) {
    sum->total += cost;
    if (cost > sum->largest) *sum = (burden){sum->total, cost, cause};
}

static void weigh_tail(scales *self, const bw_stmt *stmt, double cost) {
    self->tail += cost;
    const bw_reason known = self->tail_root.reason;
    if (known == BW_REASON_no_vector_code) return;
    const bool is_dragged = stmt->kind == BW_STMT_SCRATCH && stmt->memory->stack_bytes > 0;
    if (!is_dragged && has_no_vector_code(&self->plan, stmt))
        self->tail_root = (bw_cause){BW_REASON_no_vector_code, .node = stmt->origin};
    else if (known == BW_REASON_none && stmt->kind == BW_STMT_STORE &&
             !touches_private_memory(&self->plan, stmt))
        self->tail_root = (bw_cause){BW_REASON_early_write, stmt->origin, stmt->accesses->memory->holds};
    else if (stmt->kind == BW_STMT_TALLY && bw_is_carried_by(stmt, self->plan.loop))
        self->tail_root = (bw_cause){BW_REASON_carried, .value = stmt->args[0]->source};
}

static void weigh_vector_code(scales *self, const bw_stmt *stmt, double cost) {
    const bw_stmt *loop = self->plan.loop;
    if (stmt->kind == BW_STMT_DOT || touches_private_memory(&self->plan, stmt)) return;
    if (stmt->access_count == 0) {
        if (cost >= self->plan.lanes + bw_own_cost(stmt))
            add_burden(&self->by_lane, cost, (bw_cause){BW_REASON_no_vector_code, .node = stmt->origin});
        return;
    }
    const bw_ssa *array = stmt->accesses->memory->holds;
    if (bw_variation_in(loop, stmt->args[0]) == BW_VARYING)
        add_burden(&self->scattered, cost, (bw_cause){BW_REASON_scattered, stmt->origin, array});
    else if (!bw_is_contiguous(loop, stmt))
        add_burden(&self->strided, cost, (bw_cause){BW_REASON_strided, stmt->origin, array});
}

/* Gives the cost of so many runs of a block. */
static double weigh(scales *self, const bw_block *block, double runs) {
    double total = 0.5 * runs;
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        const double cost = runs * cost_of_statement(&self->plan, stmt);
        total += cost;
        if (stmt->is_serial)
            weigh_tail(self, stmt, cost);
        else if (is_vector_code(&self->plan, stmt))
            weigh_vector_code(self, stmt, cost);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++) {
            const double inner_runs = runs_in_lanes(stmt->blocks[i]);
            const double inner = weigh(self, stmt->blocks[i], runs * inner_runs);
            total += inner;
            if (inner_runs > 0)
                add_burden(&self->divergent, inner * (1 - bw_likely_runs(stmt->blocks[i]) / inner_runs),
                           (bw_cause){BW_REASON_divergent, .node = stmt->origin});
        }
    }
    return total;
}

bw_cause bw_find_hindrance(const bw_loop_nest *nest, const bw_stmt *loop, int lanes, bool *is_tail) {
    *is_tail = false;
    if (loop->counter == NULL || bw_has_exit(loop)) return bw_find_order(nest, loop);
    if (lanes == 0) return (bw_cause){.reason = BW_REASON_much_scratch};
    scales self = {.plan = {loop, .lanes = lanes}};
    const double total = weigh(&self, loop->blocks[0], 1);
    *is_tail = self.tail >= total / 2;
    if (*is_tail) {
        const bw_cause order = bw_find_order(nest, loop);
        if (order.reason != BW_REASON_none) return order;
        if (self.tail_root.reason != BW_REASON_none) return self.tail_root;
    }
    burden worst = {.total = total / 5, .cause.reason = BW_REASON_little_gain};
    const burden all[] = {self.by_lane, self.strided, self.scattered, self.divergent};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (all[i].total > worst.total) worst = all[i];
    }
    return worst.cause;
}
