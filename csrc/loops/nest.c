#include "loops/nest.h"

#include "ir/fold.h"
#include "ops/registry.h"

void bw_loop_nest_free(bw_loop_nest *nest) {
    bw_arena_free(&nest->arena);
}

bool bw_stmt_visit(bw_stmt *stmt, bool (*visit)(void *context, bw_stmt *stmt), void *context) {
    if (!visit(context, stmt)) return false;
    for (int i = 0; i < 2; i++) {
        if (stmt->blocks[i] != NULL && !bw_block_visit(stmt->blocks[i], visit, context)) return false;
    }
    return true;
}

bool bw_block_visit(const bw_block *block, bool (*visit)(void *context, bw_stmt *stmt), void *context) {
    for (bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        if (!bw_stmt_visit(stmt, visit, context)) return false;
    }
    return true;
}

void bw_stmt_insert(bw_block *block, bw_stmt *previous, bw_stmt *stmt) {
    stmt->block = block;
    stmt->previous = previous;
    stmt->next = previous != NULL ? previous->next : block->first;
    *(previous != NULL ? &previous->next : &block->first) = stmt;
    *(stmt->next != NULL ? &stmt->next->previous : &block->last) = stmt;
}

void bw_stmt_remove(bw_stmt *stmt) {
    *(stmt->previous != NULL ? &stmt->previous->next : &stmt->block->first) = stmt->next;
    *(stmt->next != NULL ? &stmt->next->previous : &stmt->block->last) = stmt->previous;
}

bool bw_is_inside(const bw_stmt *stmt, const bw_block *block) {
    for (const bw_block *around = stmt->block; around != NULL; around = around->parent) {
        if (around == block) return true;
    }
    return false;
}

static bool is_no_loop(void *unused, bw_stmt *stmt) {
    (void)unused;
    return stmt->kind != BW_STMT_LOOP;
}

bool bw_has_loops(const bw_block *block) {
    return !bw_block_visit(block, is_no_loop, NULL);
}

static bool cannot_fail(void *unused, bw_stmt *stmt) {
    (void)unused;
    if (stmt->kind == BW_STMT_APPLY) return stmt->node->raises == 0 && !bw_is_ordered(stmt);
    return stmt->kind != BW_STMT_CHECK && stmt->kind != BW_STMT_POSITION;
}

bool bw_may_fail(bw_stmt *stmt) {
    return !bw_stmt_visit(stmt, cannot_fail, NULL);
}

bool bw_is_ordered(const bw_stmt *stmt) {
    /* A foreign loop leaves its exception on the thread that ran it. */
    return stmt->kind == BW_STMT_APPLY && (!bw_op_is_pure(stmt->node->op) || stmt->node->op == &bw_op_ufunc);
}

bool bw_may_alias(const bw_loop_nest *nest, const bw_memory *a, const bw_memory *b) {
    return a == b || (a->may_be_shared && b->may_be_shared && (!nest->is_regular || a->base == b->base));
}
