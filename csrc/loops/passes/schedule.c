#include "loops/dependence.h"
#include "loops/passes/costs.h"
#include "loops/passes/lanes.h"
#include "loops/passes/passes.h"

#define LEAST_SPEEDUP 1.25

/* ---- Lanes: of loops inside one another, the one that gains most gets them ---- */

static bool drop_lanes(void *unused, bw_stmt *stmt) {
    (void)unused;
    stmt->lanes = 0;
    stmt->speedup = 1;
    return true;
}

static void offer_lanes(const bw_loop_nest *nest, bw_stmt *loop, double on_scalars) {
    double cost = 0;
    const int lanes = bw_plan_lanes(nest, loop, &cost);
    bool is_tail = false;
    loop->no_lanes = bw_find_hindrance(nest, loop, lanes, &is_tail);
    if (lanes == 0) return;
    const bw_cause few_turns = {.reason = BW_REASON_few_turns};
    if (bw_most_turns(loop) < lanes) {
        /* A body that is all tail has no width of its own. */
        if (!is_tail || bw_most_turns(loop) < nest->setting.vector_bytes / 8) loop->no_lanes = few_turns;
        return;
    }
    /* The turns that are left over run on scalars. */
    const double turns = bw_likely_runs(loop->blocks[0]), as_it_is = bw_block_cost(loop->blocks[0]);
    const double left_over = bw_is_constant(loop->args[1]) ? (double)((int64_t)turns % lanes) : lanes / 2.0;
    if (!is_tail && cost * LEAST_SPEEDUP <= as_it_is) loop->no_lanes = few_turns;
    cost += left_over < turns ? (on_scalars - cost) * left_over / turns : on_scalars;
    if (cost * LEAST_SPEEDUP > as_it_is) return;
    bw_block_visit(loop->blocks[0], drop_lanes, NULL);
    loop->lanes = lanes;
    loop->speedup = on_scalars / cost;
    if (!is_tail) loop->no_lanes = (bw_cause){0};
}

static void choose_lanes(const bw_loop_nest *nest, const bw_block *block) {
    for (bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        const double on_scalars = stmt->kind == BW_STMT_LOOP ? bw_block_cost(stmt->blocks[0]) : 0;
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            choose_lanes(nest, stmt->blocks[i]);
        if (stmt->kind == BW_STMT_LOOP) offer_lanes(nest, stmt, on_scalars);
    }
}

/* ---- Threads: the outermost loop that may be worth them gets them ---- */

/* The most that a block may cost. A length that the data decide is taken to be short. */
static double greatest_cost(const bw_block *block) {
    double cost = 0;
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        cost += bw_own_cost(stmt);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++) {
            const bool is_sized = stmt->counter != NULL && stmt->args[1]->block->parent == NULL;
            const double runs = is_sized ? (double)bw_most_turns(stmt) : bw_likely_runs(stmt->blocks[i]);
            cost += runs * greatest_cost(stmt->blocks[i]) / stmt->speedup;
        }
    }
    return cost;
}

typedef struct writes {
    const bw_stmt *loop;
    uint64_t arrays;
    bool has_shared, has_scratch;
} writes;

static bool note_write(void *context, bw_stmt *stmt) {
    writes *self = context;
    const bw_memory *memory = stmt->kind == BW_STMT_STORE ? stmt->accesses->memory : NULL;
    if (memory == NULL || bw_is_private(memory, self->loop)) return true;
    self->has_shared |= memory->may_be_shared;
    self->has_scratch |= memory->source == NULL;
    if (memory->source != NULL) self->arrays |= UINT64_C(1) << memory->position;
    return true;
}

/* After a failure the user sees shared memory, so what later turns have written there must be undone. */
static bool can_undo_writes(bw_stmt *loop) {
    writes found = {.loop = loop};
    bw_block_visit(loop->blocks[0], note_write, &found);
    if (!found.has_shared || !bw_may_fail(loop)) return true;
    loop->saved_arrays = found.arrays;
    return !found.has_scratch && __builtin_popcountll(found.arrays) <= BW_MOST_SAVED_ARRAYS;
}

static bw_cause find_bar_to_threads(const bw_loop_nest *nest, bw_stmt *loop) {
    if (loop->counter == NULL || bw_has_exit(loop)) return bw_find_order(nest, loop);
    const double turns = (double)bw_most_turns(loop);
    if (turns < 2 || turns * greatest_cost(loop->blocks[0]) / loop->speedup < BW_SHARED_LOOP_COST)
        return (bw_cause){.reason = BW_REASON_little_work};
    if (!loop->args[1]->follows_counter && loop->args[1]->block->parent != NULL)
        return (bw_cause){.reason = BW_REASON_unplanned};
    const bw_cause order = bw_find_order(nest, loop);
    if (order.reason != BW_REASON_none) return order;
    return (bw_cause){.reason = can_undo_writes(loop) ? BW_REASON_none : BW_REASON_no_undo};
}

static void choose_threads(const bw_loop_nest *nest, const bw_block *block) {
    for (bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        if (stmt->kind == BW_STMT_LOOP) {
            stmt->no_threads = find_bar_to_threads(nest, stmt);
            stmt->is_threaded = stmt->no_threads.reason == BW_REASON_none;
        }
        for (int i = 0; !stmt->is_threaded && stmt->lanes == 0 && i < 2 && stmt->blocks[i] != NULL; i++)
            choose_threads(nest, stmt->blocks[i]);
    }
}

/* The plans of the loops around it have overwritten its own. */
static bool plan_again(void *nest, bw_stmt *stmt) {
    if (stmt->lanes > 0) bw_plan_lanes(nest, stmt, &(double){0});
    return true;
}

void bw_schedule_loops(bw_loop_nest *nest) {
    choose_lanes(nest, &nest->body);
    choose_threads(nest, &nest->body);
    bw_block_visit(&nest->body, plan_again, nest);
}
