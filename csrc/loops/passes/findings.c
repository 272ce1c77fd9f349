#include "loops/passes/findings.h"

/* The loops around a block that have lanes and threads, or NULL. */
typedef struct surroundings {
    const bw_stmt *with_lanes, *with_threads;
} surroundings;

/* Loops that change places exchange their counters. */
static const bw_node *origin_of_loop(const bw_stmt *loop) {
    return loop->counter != NULL ? loop->counter->origin : loop->origin;
}

static bw_finding finding_of(const bw_stmt *stmt, surroundings around) {
    bw_finding found = {.node = stmt->origin, .is_kernel = true};
    if (stmt->kind == BW_STMT_LOOP) {
        found = (bw_finding){origin_of_loop(stmt), .lanes = stmt->lanes, .no_lanes = stmt->no_lanes,
                             .no_threads = stmt->no_threads, .saves_arrays = stmt->saved_arrays != 0};
        found.is_simple = stmt->counter != NULL && !bw_has_exit(stmt) && !bw_has_loops(stmt->blocks[0]);
    }
    if (around.with_lanes != NULL) {
        found.no_lanes = (bw_cause){stmt->is_serial ? BW_REASON_in_tail : BW_REASON_in_lanes,
                                    .node = origin_of_loop(around.with_lanes)};
        found.no_threads = (bw_cause){BW_REASON_in_lanes, .node = found.no_lanes.node};
    }
    if (around.with_threads != NULL)
        found.no_threads = (bw_cause){BW_REASON_in_threads, .node = origin_of_loop(around.with_threads)};
    return found;
}

static void report_block(const bw_block *block, surroundings around, const bw_loop_observer *observer) {
    for (const bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        if (stmt->kind == BW_STMT_LOOP || stmt->kind == BW_STMT_DOT || stmt->kind == BW_STMT_REDUCE) {
            const bw_finding found = finding_of(stmt, around);
            observer->note(observer->context, &found);
        }
        const surroundings inside = {stmt->lanes > 0 ? stmt : around.with_lanes,
                                     stmt->is_threaded ? stmt : around.with_threads};
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            report_block(stmt->blocks[i], inside, observer);
    }
}

void bw_report_nest(const bw_loop_nest *nest, const bw_loop_observer *observer) {
    report_block(&nest->body, (surroundings){0}, observer);
}
