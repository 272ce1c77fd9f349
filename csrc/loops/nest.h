/* A loop nest: a `while` op and all that it holds, as loops over scalar statements. Array expressions are
 * inner loops here. It knows no processor. docs/internals/loops.md has the reasons.
 *
 * A statement is its own value, and is in SSA form. What differs between turns or sides goes through
 * variables. Complex numbers are loaded, stored and carried as their two parts. */
#ifndef BW_LOOPS_NEST_H
#define BW_LOOPS_NEST_H

#include "loops/causes.h"

enum { BW_NEST_RANK = 8, BW_NEST_ARRAYS = 48 }; /* at most */

typedef struct bw_stmt bw_stmt;
typedef struct bw_block bw_block;
typedef struct bw_memory bw_memory;

typedef enum bw_stmt_kind {
    /* These cannot fail, and depend on their arguments alone. */
    BW_STMT_CONSTANT,
    BW_STMT_INPUT,    /* the scalar `source`, or its part `variant` */
    BW_STMT_SIZE,     /* of axis `variant` of `memory` */
    BW_STMT_STRIDE,   /* likewise, in bytes */
    BW_STMT_WRITABLE, /* whether `memory` takes stores */
    BW_STMT_MAP,      /* the bw_scalar_op `variant` */
    BW_STMT_CAST,
    BW_STMT_FMA,
    BW_STMT_FITS, /* whether the bw_scalar_op `variant` of two int64s stays in range */

    BW_STMT_COUNTER, /* runs from argument 0 up to, but not including, argument 1 */
    BW_STMT_VARIABLE,
    BW_STMT_GET,   /* variable */
    BW_STMT_SET,   /* variable, value */
    BW_STMT_TALLY, /* variable, amount: adds to an int64 that its loop uses in no other way */

    BW_STMT_SCRATCH, /* declares `memory`; if that is not on the stack, the argument counts its bytes */
    BW_STMT_LOAD,    /* offset in bytes */
    BW_STMT_STORE,   /* offset, value */
    BW_STMT_REDUCE,  /* length, offset, step: the engine's reduction of a vector by the combiner `variant` */
    BW_STMT_DOT,     /* length, and an offset and a step for each vector */

    BW_STMT_CHECK, /* test, when, operands...: fails as the bw_failure `variant` if `when` but not `test` */
    BW_STMT_POSITION, /* index, size: wraps a negative index, or fails on axis `variant` */
    BW_STMT_APPLY,    /* runs `node` on scalars */

    BW_STMT_IF,           /* test */
    BW_STMT_LOOP,         /* has its counter's arguments, or no counter */
    BW_STMT_BREAK_UNLESS, /* test; only as the last statement of a loop's body */
    BW_STMT_OUTPUT,       /* value: result `variant` of the `while` */
    BW_STMT_DECLINE,      /* leaves the run, of which nothing has been done, to the checked version */
} bw_stmt_kind;

/* The elements that a statement reads or writes. The indices serve only to find dependences. */
typedef struct bw_access {
    bw_memory *memory;
    bw_stmt *indices[BW_NEST_RANK];
} bw_access;

/* How a value differs between the neighbouring turns of a loop that run side by side. */
typedef enum bw_variation { BW_UNIFORM, BW_LINEAR, BW_VARYING } bw_variation;

struct bw_stmt {
    bw_stmt_kind kind;
    bw_dtype dtype;
    int id, variant;
    bw_stmt **args;
    int arg_count, access_count;
    bw_access *accesses;
    bw_block *block;
    bw_stmt *previous, *next;

    bw_scalar constant;
    const bw_ssa *source; /* of an input, or of a variable that a loop carries */
    bw_memory *memory;
    const bw_node *node;   /* whose error it would raise */
    const bw_node *origin; /* for which it was made */
    bw_block *blocks[2];
    bw_stmt *counter;   /* of a loop */
    bw_stmt *imaginary; /* the variable of the other part, if this one holds a complex number's real part */

    int64_t low, high;    /* of an integer or a bool; all of int64 if they are unknown */
    bool is_exact;        /* an int64 sum, difference or product that has not wrapped */
    bool follows_counter; /* it is computed from a counter, and from nothing that is read in a loop */
    bw_stmt *next_alike;  /* in the builder's table */
    bw_block *holds_in;   /* a block in which this test has been checked */
    bool is_live;

    /* The schedule of a loop. */
    int lanes;                     /* turns that run side by side in vectors, or zero */
    bool is_threaded;              /* its turns may be shared among threads */
    uint64_t saved_arrays;         /* see bw_shared_loop */
    double turn_cost;              /* in cycles on scalars, without its inner loops */
    double speedup;                /* that its lanes are expected to give */
    int likely_turns;              /* if its bounds do not show that */
    bw_cause no_lanes, no_threads; /* see bw_finding */

    /* Inside a loop that has lanes. */
    bw_variation variation;
    int64_t step;      /* of a linear value from lane to lane, or zero if it is no constant */
    bool is_divergent; /* a branch or a loop that the lanes take in different ways */
    bool is_serial;    /* it runs lane after lane, once the others are done */
};

struct bw_block {
    bw_block *parent;
    bw_stmt *owner; /* NULL at the top */
    bw_stmt *first, *last;
    int depth;
    bool is_open; /* it encloses the point being built */
    bool is_rare; /* it serves an odd case, and need not be quick */
};

/* An array that the nest is given, or scratch space for one that it makes. */
struct bw_memory {
    int id;
    bw_dtype dtype;
    int rank;
    bw_stmt *sizes[BW_NEST_RANK], *strides[BW_NEST_RANK];

    const bw_ssa *source; /* NULL for scratch */
    const bw_ssa *holds;  /* the first value that lies in it, by which the user may know it */
    const bw_ssa *base;   /* the array that the source is a view of */
    int position;         /* among the nest's arrays */
    int unit_axis;        /* whose elements are expected to be adjacent, or -1 */
    bool may_be_shared, is_written;
    bool is_owned;      /* it is updated in place, so the caller must make it unique */
    bool must_be_dense; /* and C-contiguous */

    bw_stmt *declaration; /* of scratch */
    int64_t stack_bytes;  /* zero if it is on the heap */
    int copied_at;        /* if it stands in for shared memory, how many stores came before; else -1 */
    bool is_read, is_serial, is_touched; /* for the pass at hand */
};

/* What is known of a whole graph, and of the processor. */
typedef struct bw_nest_setting {
    const bool *may_be_shared, *may_be_unshared; /* by id; see passes/sharing.h */
    int value_count, vector_bytes;
} bw_nest_setting;

/* A nest starts at the top of its `while`, whose test has held. Zeroed, it is safe to free. */
typedef struct bw_loop_nest {
    bw_arena arena;
    const bw_node *loop;
    bw_nest_setting setting;
    bw_block body;
    bw_memory *arrays[BW_NEST_ARRAYS];
    int array_count, memory_count, stmt_count;
    /* Whether it may count on regular arrays, which the caller must then test for: each has its unit axis,
     * and those that are written are writable and overlap nothing, views of the same base aside. */
    bool is_regular;
    bool may_decline;
    bw_cause failure; /* if it could not be built */
} bw_loop_nest;

void bw_loop_nest_free(bw_loop_nest *nest);

/* Visits each statement in order, nested ones included. Stops with false as soon as `visit` returns false. */
bool bw_block_visit(const bw_block *block, bool (*visit)(void *context, bw_stmt *stmt), void *context);
bool bw_stmt_visit(bw_stmt *stmt, bool (*visit)(void *context, bw_stmt *stmt), void *context);

/* Links `stmt` into `block` after `previous`, or first if that is NULL. */
void bw_stmt_insert(bw_block *block, bw_stmt *previous, bw_stmt *stmt);
void bw_stmt_remove(bw_stmt *stmt); /* its `next` stays as it is */

bool bw_is_inside(const bw_stmt *stmt, const bw_block *block);
bool bw_has_loops(const bw_block *block);
bool bw_may_fail(bw_stmt *stmt); /* it, or one within it */

/* Whether an APPLY must run in its turn and on the calling thread, as a draw must. */
bool bw_is_ordered(const bw_stmt *stmt);

bool bw_may_alias(const bw_loop_nest *nest, const bw_memory *a, const bw_memory *b);

static inline bool bw_is_pure(const bw_stmt *stmt) {
    return stmt->kind <= BW_STMT_FITS;
}

static inline bool bw_is_map(const bw_stmt *stmt, int op) {
    return stmt->kind == BW_STMT_MAP && stmt->variant == op;
}

static inline bool bw_is_constant(const bw_stmt *stmt) {
    return stmt->kind == BW_STMT_CONSTANT;
}

/* For an int64 or a bool. */
static inline bool bw_equals(const bw_stmt *stmt, int64_t value) {
    return stmt->low == value && stmt->high == value;
}

static inline bool bw_sets_variable(const bw_stmt *stmt) {
    return stmt->kind == BW_STMT_SET || stmt->kind == BW_STMT_TALLY;
}

static inline bool bw_uses_variable(const bw_stmt *stmt) {
    return stmt->kind == BW_STMT_GET || bw_sets_variable(stmt);
}

static inline bool bw_has_exit(const bw_stmt *loop) {
    return loop->blocks[0]->last != NULL && loop->blocks[0]->last->kind == BW_STMT_BREAK_UNLESS;
}

/* Whether each turn of a loop has this memory to itself. */
static inline bool bw_is_private(const bw_memory *memory, const bw_stmt *loop) {
    return memory->declaration != NULL && bw_is_inside(memory->declaration, loop->blocks[0]);
}

#endif
