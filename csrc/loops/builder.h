/* Makes the statements of a nest. It folds and merges them as it goes, and puts cheap integer arithmetic in
 * the outermost block that has its arguments.
 *
 * None of these functions returns a failure. All memory is in the nest's arena, so giving up, for want of
 * memory or on an op that has no place in a nest, is one jump back to bw_loop_nest_build. */
#ifndef BW_LOOPS_BUILDER_H
#define BW_LOOPS_BUILDER_H

#include <setjmp.h>

#include "kernels/math/scalar_ops.h"
#include "loops/ranges.h"
#include "loops/runtime.h"

enum { BW_STMT_BUCKETS = 512 };

typedef struct bw_nest_builder {
    bw_loop_nest *nest;
    jmp_buf *way_out;
    bw_block *block;
    const bw_fact *facts;
    const bw_node *const *node; /* points to the one that is being lowered */
    struct bw_open_loop *loop;  /* the innermost; see control.c */
    bool may_assume;            /* false within the checked version of a loop */
    int guarding_tests;         /* how many enclosing branches test a counter, and so may guard an index */
    bw_stmt *buckets[BW_STMT_BUCKETS];
} bw_nest_builder;

/* The first blames the op that is being lowered. So does a cause without a node. */
_Noreturn void bw_give_up(bw_nest_builder *b);
_Noreturn void bw_give_up_for(bw_nest_builder *b, bw_cause cause);

void *bw_nest_alloc(bw_nest_builder *b, int count, size_t size);

/* ---- builder.c ---- */

/* A statement like `model`, with a copy of its arguments. The first is in no block's list, and the last gives
 * an equal one if there is one in sight. */
bw_stmt *bw_make_unlisted(bw_nest_builder *b, bw_stmt model);
bw_stmt *bw_make(bw_nest_builder *b, bw_stmt model);
bw_stmt *bw_make_merged(bw_nest_builder *b, bw_stmt model);

/* In a model: BW_ARGS(x, y) */
#define BW_ARGS(...)                                                                                         \
    .args = (bw_stmt *[]){__VA_ARGS__}, .arg_count = sizeof((bw_stmt *[]){__VA_ARGS__}) / sizeof(bw_stmt *)

bw_stmt *bw_make_constant(bw_nest_builder *b, bw_dtype dtype, bw_scalar value);
bw_stmt *bw_make_number(bw_nest_builder *b, bw_dtype dtype, double value); /* not float16 */

static inline bw_stmt *bw_make_integer(bw_nest_builder *b, int64_t value) {
    return bw_make_constant(b, BW_INT64, (bw_scalar){.i64 = value});
}

static inline bw_stmt *bw_make_truth(bw_nest_builder *b, bool value) {
    return bw_make_constant(b, BW_BOOL, (bw_scalar){.u64 = value});
}

/* The scalar that a value from outside the nest, or a carried one, has when it starts. */
bw_stmt *bw_make_input(bw_nest_builder *b, const bw_ssa *value);

bw_stmt *bw_make_variable(bw_nest_builder *b, bw_dtype dtype);
bw_stmt *bw_make_get(bw_nest_builder *b, bw_stmt *variable);
void bw_make_set(bw_nest_builder *b, bw_stmt *variable, bw_stmt *value);

/* The offset of an element, in bytes. */
bw_stmt *bw_make_offset(bw_nest_builder *b, const bw_access *element);
bw_stmt *bw_make_load(bw_nest_builder *b, const bw_access *element);
void bw_make_store(bw_nest_builder *b, const bw_access *element, bw_stmt *value);

/* ---- arithmetic.c ---- */

bw_stmt *bw_make_map(bw_nest_builder *b, bw_scalar_op op, bw_stmt *const args[], int count);
bw_stmt *bw_make_cast(bw_nest_builder *b, bw_dtype dtype, bw_stmt *value);
bw_stmt *bw_make_fma(bw_nest_builder *b, bw_stmt *x, bw_stmt *y, bw_stmt *addend);

/* BW_MAP(b, add, x, y) */
#define BW_MAP(b, op, ...)                                                                                   \
    bw_make_map(b, BW_SCALAR_##op, (bw_stmt *[]){__VA_ARGS__},                                               \
                sizeof((bw_stmt *[]){__VA_ARGS__}) / sizeof(bw_stmt *))

/* A sum, a difference or a product of int64s that is known not to wrap. */
bw_stmt *bw_make_exact(bw_nest_builder *b, bw_scalar_op op, bw_stmt *x, bw_stmt *y);

/* Python's product of complex numbers, which is not fused as NumPy's is. */
bw_stmt *bw_make_plain_product(bw_nest_builder *b, bw_stmt *x, bw_stmt *y);

/* ---- control.c ---- */

/* Notes what follows from a test that has this outcome, until the present block is left. */
void bw_learn(bw_nest_builder *b, bw_stmt *test, bool outcome);

/* A branch that is being built. A side may be entered more than once. */
typedef struct bw_branch {
    bw_stmt *stmt;
    const bw_fact *outer_facts;
    int first_id;
} bw_branch;

bw_branch bw_start_branch(bw_nest_builder *b, bw_stmt *test);
void bw_enter_side(bw_nest_builder *b, const bw_branch *branch, bool side);
void bw_leave_side(bw_nest_builder *b, const bw_branch *branch);
void bw_finish_branch(bw_nest_builder *b, const bw_branch *branch);

/* Instead of finishing it: if both sides are so cheap that they may always run, sees to that. */
bool bw_flatten_branch(bw_nest_builder *b, const bw_branch *branch);

/* Makes a loop from `begin` up to `end`, or with no counter if they are NULL. If the body assumes anything,
 * `build_body` is called again, for the version that runs where that does not hold. */
typedef void (*bw_body_builder)(void *context, bw_stmt *counter);
void bw_make_loop(bw_nest_builder *b, bw_stmt *begin, bw_stmt *end, bw_body_builder build_body,
                  void *context);

/* The loop of the nest's own `while`, whose other version is a nest of its own. */
void bw_make_outermost_loop(bw_nest_builder *b, bw_stmt *begin, bw_stmt *end, bw_body_builder build_body,
                            void *context);

/* True if that is proven of an int64, or if it can be assumed: tested once, before an enclosing loop. */
bool bw_assume_within(bw_nest_builder *b, bw_stmt *value, bw_affine least, bw_affine greatest);

/* Fails unless the test holds. The operands are what the kind of failure needs. */
void bw_make_check(bw_nest_builder *b, bw_stmt *test, bw_failure failure, const bw_node *node,
                   bw_stmt *const operands[], int count);

/* An index as a position from zero, or NumPy's IndexError. */
bw_stmt *bw_make_position(bw_nest_builder *b, bw_stmt *index, bw_stmt *size, const bw_node *node, int axis);

#endif
