#include "loops/passes/passes.h"

static bool is_needed(const bw_stmt *stmt) {
    switch (stmt->kind) {
    case BW_STMT_SET:
    case BW_STMT_TALLY:
        return stmt->args[0]->is_live;
    case BW_STMT_SCRATCH: /* one on the heap may fail */
        return stmt->memory->is_read || stmt->memory->stack_bytes == 0;
    case BW_STMT_STORE:
        return stmt->accesses->memory->source != NULL || stmt->accesses->memory->is_read;
    case BW_STMT_APPLY:
        return bw_may_fail((bw_stmt *)stmt);
    case BW_STMT_LOOP: /* it may never end */
        return stmt->counter == NULL;
    case BW_STMT_BREAK_UNLESS:
        return stmt->block->owner->is_live;
    default:
        return stmt->kind == BW_STMT_CHECK || stmt->kind == BW_STMT_POSITION || stmt->kind >= BW_STMT_OUTPUT;
    }
}

/* Gives whether it has found any statement to be live that was not known to be. */
static bool mark(bw_block *block) {
    bool has_found = false;
    for (bw_stmt *stmt = block->last; stmt != NULL; stmt = stmt->previous) {
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            has_found |= mark(stmt->blocks[i]);
        if (!stmt->is_live && !is_needed(stmt)) continue;
        has_found |= !stmt->is_live;
        stmt->is_live = true;
        if (block->owner != NULL) block->owner->is_live = true;
        for (int i = 0; i < stmt->arg_count; i++) {
            has_found |= !stmt->args[i]->is_live;
            stmt->args[i]->is_live = true;
        }
        for (int i = 0; stmt->kind != BW_STMT_STORE && i < stmt->access_count; i++)
            stmt->accesses[i].memory->is_read = true;
    }
    return has_found;
}

static bool sweep(void *unused, bw_stmt *stmt) {
    (void)unused;
    if (!stmt->is_live) bw_stmt_remove(stmt);
    return true;
}

void bw_remove_dead_statements(bw_loop_nest *nest) {
    while (mark(&nest->body))
        continue;
    bw_block_visit(&nest->body, sweep, NULL);
}
