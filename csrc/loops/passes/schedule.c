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

static void choose_lanes(const bw_loop_nest *nest, const bw_block *block) {
    for (bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        const double on_scalars = stmt->kind == BW_STMT_LOOP ? bw_block_cost(stmt->blocks[0]) : 0;
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            choose_lanes(nest, stmt->blocks[i]);
        double cost = 0;
        const int lanes = stmt->kind == BW_STMT_LOOP ? bw_plan_lanes(nest, stmt, &cost) : 0;
        if (lanes == 0 || bw_most_turns(stmt) < lanes) continue;
        /* The turns that are left over run on scalars. */
        const double turns = bw_likely_runs(stmt->blocks[0]);
        const double left_over =
            bw_is_constant(stmt->args[1]) ? (double)((int64_t)turns % lanes) : lanes / 2.0;
        cost += left_over < turns ? (on_scalars - cost) * left_over / turns : on_scalars;
        if (cost * LEAST_SPEEDUP > bw_block_cost(stmt->blocks[0])) continue;
        bw_block_visit(stmt->blocks[0], drop_lanes, NULL);
        stmt->lanes = lanes;
        stmt->speedup = on_scalars / cost;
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

static bool is_worth_threads(const bw_stmt *loop) {
    const double turns = (double)bw_most_turns(loop);
    const bool is_sized = loop->args[1]->follows_counter || loop->args[1]->block->parent == NULL;
    return is_sized && turns >= 2 &&
           turns * greatest_cost(loop->blocks[0]) / loop->speedup >= BW_SHARED_LOOP_COST;
}

static void choose_threads(const bw_loop_nest *nest, const bw_block *block) {
    for (bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        stmt->is_threaded = stmt->counter != NULL && is_worth_threads(stmt) && bw_is_parallel(nest, stmt) &&
                            can_undo_writes(stmt);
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
