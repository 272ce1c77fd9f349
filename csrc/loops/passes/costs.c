#include "loops/passes/costs.h"

#include "kernels/math/loop_kinds.h"
#include "loops/passes/passes.h"

enum {
    /* Guesses, for a loop whose length the data decide and for one whose length is a size. */
    FEW_TURNS = 12,
    SOME_TURNS = 256,
};

static double guess_length(const bw_stmt *begin, const bw_stmt *end) {
    const double most = (double)end->high - (begin == NULL ? 0 : (double)begin->low);
    if (most <= 0 || bw_is_constant(end)) return most > INT32_MAX ? SOME_TURNS : most < 0 ? 0 : most;
    const bool is_planned = end->follows_counter || end->block->parent == NULL;
    const double guess = !is_planned ? FEW_TURNS : most > INT32_MAX ? SOME_TURNS : most / 2;
    return guess < most ? guess : most;
}

double bw_likely_runs(const bw_block *block) {
    const bw_stmt *owner = block->owner;
    if (owner->kind == BW_STMT_IF) return block->is_rare ? 0.01 : owner->blocks[1]->is_rare ? 1 : 0.5;
    if (owner->counter == NULL) return FEW_TURNS;
    if (owner->likely_turns > 0) return owner->likely_turns;
    const double turns = guess_length(owner->args[0], owner->args[1]);
    return bw_has_exit(owner) && turns > 2 * FEW_TURNS ? 2 * FEW_TURNS : turns;
}

static double cost_of_map(const bw_stmt *stmt) {
    const bw_dtype dtype = stmt->args[stmt->arg_count - 1]->dtype;
    const bw_loop_kind kind = bw_loop_kind_of((bw_scalar_op)stmt->variant, dtype);
    if (kind != BW_LOOP_PLAIN) return bw_dtype_is_inexact(dtype) ? 24 : 5;
    if (stmt->variant == BW_SCALAR_chain) return 1.5; /* it tests both factors */
    const bool divides = stmt->variant == BW_SCALAR_divide || stmt->variant == BW_SCALAR_sqrt ||
                         stmt->variant == BW_SCALAR_reciprocal;
    return divides ? 5 : bw_dtype_is_inexact(dtype) ? 0.6 : 0.25;
}

static bool has_unit_steps(const bw_stmt *stmt) {
    for (int i = 2; i < stmt->arg_count; i += 2) {
        if (!bw_equals(stmt->args[i], bw_dtype_size(stmt->dtype))) return false;
    }
    return true;
}

double bw_own_cost(const bw_stmt *stmt) {
    switch (stmt->kind) {
    case BW_STMT_MAP:
        return cost_of_map(stmt);
    case BW_STMT_REDUCE:
    case BW_STMT_DOT:
        return 40 + guess_length(NULL, stmt->args[0]) * (has_unit_steps(stmt) ? 0.4 : 1.2);
    case BW_STMT_APPLY:
        return 50;
    case BW_STMT_IF:
    case BW_STMT_LOOP:
        return 3;
    case BW_STMT_STORE:
    case BW_STMT_POSITION:
    case BW_STMT_BREAK_UNLESS:
        return 1;
    case BW_STMT_VARIABLE:
    case BW_STMT_GET:
    case BW_STMT_SET:
    case BW_STMT_SCRATCH:
        return 0;
    default:
        return 0.6;
    }
}

static double cost_without_loops(const bw_block *block) {
    double cost = 0;
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        cost += bw_own_cost(stmt);
        for (int i = 0; stmt->kind == BW_STMT_IF && i < 2; i++)
            cost += bw_likely_runs(stmt->blocks[i]) * cost_without_loops(stmt->blocks[i]);
    }
    return cost;
}

double bw_block_cost(const bw_block *block) {
    double cost = 0.5;
    for (const bw_stmt *stmt = block->first; stmt != NULL; stmt = stmt->next) {
        cost += bw_own_cost(stmt);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            cost += bw_likely_runs(stmt->blocks[i]) * bw_block_cost(stmt->blocks[i]) / stmt->speedup;
    }
    return cost;
}

static bool estimate(void *unused, bw_stmt *stmt) {
    (void)unused;
    stmt->speedup = 1;
    if (stmt->kind == BW_STMT_LOOP) stmt->turn_cost = 0.5 + cost_without_loops(stmt->blocks[0]);
    return true;
}

void bw_estimate_costs(bw_loop_nest *nest) {
    bw_block_visit(&nest->body, estimate, NULL);
}

bool bw_has_vector_form(const bw_stmt *stmt) {
    const bw_dtype from = stmt->args[stmt->arg_count - 1]->dtype;
    if (from == BW_FLOAT16 || stmt->dtype == BW_FLOAT16 || stmt->kind == BW_STMT_FITS) return false;
    if (stmt->kind == BW_STMT_CAST) return !bw_dtype_is_float(from) || !bw_dtype_is_integer(stmt->dtype);
    if (stmt->kind == BW_STMT_FMA) return true;
    switch (stmt->variant) {
    case BW_SCALAR_bitwise_and:
    case BW_SCALAR_bitwise_or:
    case BW_SCALAR_bitwise_xor:
    case BW_SCALAR_invert:
    case BW_SCALAR_equal:
    case BW_SCALAR_not_equal:
    case BW_SCALAR_where:
        return true;
    case BW_SCALAR_add:
    case BW_SCALAR_subtract:
    case BW_SCALAR_multiply:
    case BW_SCALAR_negative:
    case BW_SCALAR_absolute:
    case BW_SCALAR_maximum:
    case BW_SCALAR_minimum:
    case BW_SCALAR_less:
    case BW_SCALAR_less_equal:
        return from != BW_BOOL;
    case BW_SCALAR_left_shift:
    case BW_SCALAR_right_shift:
        return stmt->args[1]->low >= 0 && stmt->args[1]->high < 8 * bw_dtype_size(from);
    case BW_SCALAR_chain:
    case BW_SCALAR_divide:
    case BW_SCALAR_reciprocal:
    case BW_SCALAR_sqrt:
    case BW_SCALAR_isnan:
    case BW_SCALAR_isinf:
    case BW_SCALAR_isfinite:
        return bw_dtype_is_float(from);
    default:
        return bw_dtype_is_float(from) &&
               bw_loop_kind_of((bw_scalar_op)stmt->variant, from) == BW_LOOP_VECTOR;
    }
}
