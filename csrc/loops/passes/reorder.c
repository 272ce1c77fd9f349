/* An outer loop whose turns are independent may go inside the loop that it holds, or inside a part of that.
 */
#include "loops/dependence.h"
#include "loops/passes/passes.h"

enum {
    TILE_TURNS = 32,
    FEWEST_TILED_TURNS = 256,
    FEWEST_INNER_TURNS = 8,
};

/* The innermost loop that is all that `outer` holds but for arithmetic, if they may change places. */
static bw_stmt *movable_inner_loop(const bw_loop_nest *nest, bw_stmt *outer) {
    const bw_block *body = outer->blocks[0];
    bw_stmt *inner = body->last;
    if (inner == NULL || inner->counter == NULL || bw_has_exit(inner) || bw_has_loops(inner->blocks[0]))
        return NULL;
    for (const bw_stmt *stmt = body->first; stmt != inner; stmt = stmt->next) {
        if (!bw_is_pure(stmt)) return NULL;
    }
    if (bw_is_inside(inner->args[0], body) || bw_is_inside(inner->args[1], body)) return NULL;
    return !bw_may_fail(inner) && bw_is_parallel(nest, outer) ? inner : NULL;
}

/* How many accesses leave their row as each counter rises, and how many do so for the inner one alone. */
typedef struct strides {
    const bw_stmt *counters[2];
    int jumps[2], transposed;
} strides;

static bool count_jumps(void *context, bw_stmt *stmt) {
    strides *self = context;
    for (int i = 0; i < stmt->access_count; i++) {
        const bw_memory *memory = stmt->accesses[i].memory;
        bool jumps[2] = {false}, walks[2] = {false};
        for (int axis = 0; axis < memory->rank; axis++) {
            const bw_affine index = bw_modular_affine_of(stmt->accesses[i].indices[axis]);
            const bool is_unit = bw_equals(memory->strides[axis], bw_dtype_size(memory->dtype));
            for (int k = 0; k < 2; k++)
                (is_unit ? walks : jumps)[k] |= bw_factor_of(&index, self->counters[k]) != 0;
        }
        for (int k = 0; k < 2; k++)
            self->jumps[k] += jumps[k];
        self->transposed += jumps[1] && walks[0] && !jumps[0];
    }
    return true;
}

static strides strides_of(const bw_stmt *outer, const bw_stmt *inner) {
    strides found = {.counters = {outer->counter, inner->counter}};
    bw_block_visit(inner->blocks[0], count_jumps, &found);
    return found;
}

static void set_counter(bw_stmt *loop, bw_stmt *counter) {
    loop->counter = counter;
    loop->args = counter->args;
    counter->block = loop->blocks[0];
}

static void interchange(bw_stmt *outer, bw_stmt *inner) {
    while (inner->previous != NULL) {
        bw_stmt *arithmetic = inner->previous;
        bw_stmt_remove(arithmetic);
        bw_stmt_insert(inner->blocks[0], NULL, arithmetic);
    }
    bw_stmt *counter = outer->counter;
    set_counter(outer, inner->counter);
    set_counter(inner, counter);
}

static bool deepen(void *unused, bw_stmt *stmt) {
    (void)unused;
    for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
        stmt->blocks[i]->depth = stmt->block->depth + 1;
    return true;
}

static bw_stmt *add_map(bw_nest_builder *b, bw_stmt *before, bw_scalar_op op, bw_stmt *x, bw_stmt *y) {
    bw_stmt *stmt = bw_make_unlisted(b, (bw_stmt){BW_STMT_MAP, BW_INT64, .variant = (int)op, BW_ARGS(x, y)});
    bw_stmt_insert(before->block, before->previous, stmt);
    return stmt;
}

static bw_stmt *add_integer(bw_nest_builder *b, int64_t value) {
    bw_stmt *stmt = bw_make_unlisted(b, (bw_stmt){BW_STMT_CONSTANT, BW_INT64, .constant.i64 = value});
    bw_stmt_insert(&b->nest->body, NULL, stmt);
    return stmt;
}

/* Puts a loop over the tiles of `inner` around `outer`. The rows that a tile jumps across stay in the cache.
 */
static void tile(bw_nest_builder *b, bw_stmt *outer, bw_stmt *inner) {
    bw_stmt *begin = inner->args[0], *end = inner->args[1], *width = add_integer(b, TILE_TURNS);
    bw_stmt *last = add_map(b, outer, BW_SCALAR_add, end, add_integer(b, TILE_TURNS - 1 - begin->low));
    bw_stmt *count = add_map(b, outer, BW_SCALAR_floor_divide, last, width);
    bw_stmt *tiles = bw_make_unlisted(b, (bw_stmt){.kind = BW_STMT_LOOP, .arg_count = 0});
    tiles->blocks[0] = bw_nest_alloc(b, 1, sizeof(bw_block));
    *tiles->blocks[0] = (bw_block){.parent = outer->block, .owner = tiles};
    tiles->arg_count = 2;
    set_counter(tiles,
                bw_make_unlisted(b, (bw_stmt){BW_STMT_COUNTER, BW_INT64, BW_ARGS(add_integer(b, 0), count),
                                              .origin = inner->counter->origin}));
    bw_stmt_insert(outer->block, outer->previous, tiles);
    bw_stmt_remove(outer);
    bw_stmt_insert(tiles->blocks[0], NULL, outer);
    outer->blocks[0]->parent = tiles->blocks[0];
    bw_stmt_visit(tiles, deepen, NULL);

    bw_stmt *first =
        add_map(b, outer, BW_SCALAR_add, add_map(b, outer, BW_SCALAR_multiply, tiles->counter, width), begin);
    bw_stmt *stop = add_map(b, outer, BW_SCALAR_minimum, add_map(b, outer, BW_SCALAR_add, first, width), end);
    inner->counter->args[0] = first;
    inner->counter->args[1] = stop;
    inner->args = inner->counter->args;
    inner->likely_turns = TILE_TURNS;
}

/* The arithmetic on tiles must not overflow. */
static bool has_modest_bounds(const bw_stmt *loop) {
    const bw_stmt *begin = loop->args[0], *end = loop->args[1];
    return bw_is_constant(begin) && begin->low >= 0 && begin->low < INT32_MAX && end->low >= 0 &&
           end->high < INT64_MAX / 2;
}

static void reorder_block(bw_nest_builder *b, const bw_block *block) {
    for (bw_stmt *outer = block->first, *next; outer != NULL && !block->is_rare; outer = next) {
        next = outer->next;
        for (int i = 0; i < 2 && outer->blocks[i] != NULL; i++)
            reorder_block(b, outer->blocks[i]);
        bw_stmt *inner = outer->counter != NULL ? movable_inner_loop(b->nest, outer) : NULL;
        if (inner == NULL) continue;
        const strides before = strides_of(outer, inner);
        if (before.jumps[0] < before.jumps[1] && bw_most_turns(outer) >= FEWEST_INNER_TURNS) {
            interchange(outer, inner);
            if (!bw_is_parallel(b->nest, outer)) continue;
        }
        const bool is_large =
            bw_most_turns(inner) >= FEWEST_TILED_TURNS && bw_most_turns(outer) >= FEWEST_INNER_TURNS;
        if (is_large && strides_of(outer, inner).transposed > 0 && has_modest_bounds(inner))
            tile(b, outer, inner);
    }
}

void bw_reorder_loops(bw_nest_builder *b) {
    reorder_block(b, &b->nest->body);
}
