/* Branches, loops and checks. A check that is not proven may be *assumed*: its worst case over a loop is then
 * tested before that loop, which gets a second version that keeps all its checks. */
#include "loops/builder.h"

enum {
    /* Doing this much in vain costs less than a mispredicted branch. */
    MOST_SPECULATED = 16,
    MOST_ASSUMPTIONS = 64,
};

/* With atoms no larger than this, no test of a form can overflow. */
#define SMALL (INT64_C(1) << 36)

typedef struct bw_open_loop {
    bw_block *body;
    struct bw_open_loop *outer;
    const bw_fact *outer_facts;
    int guarding_tests;
    bool may_assume;
    bw_stmt *assumptions[MOST_ASSUMPTIONS];
    int assumption_count;
} bw_open_loop;

static void add_fact(bw_nest_builder *b, bw_affine form) {
    if (form.is_lost || form.count == 0) return;
    /* The arena does not align to sixteen bytes. */
    char *room = bw_nest_alloc(b, 1, sizeof(bw_fact) + _Alignof(bw_fact));
    bw_fact *fact = (bw_fact *)(room + (-(uintptr_t)room & (_Alignof(bw_fact) - 1)));
    *fact = (bw_fact){form, b->facts};
    b->facts = fact;
}

static void learn_gap(bw_nest_builder *b, bw_stmt *lesser, bw_stmt *greater, int least_gap) {
    const bw_affine gap = bw_affine_difference(bw_affine_of(greater), bw_affine_of(lesser));
    add_fact(b, bw_affine_shifted(gap, -least_gap));
    /* What is above one side of a maximum is the other. */
    if (bw_is_map(greater, BW_SCALAR_maximum) && least_gap > 0 && greater->args[1]->high <= lesser->low)
        learn_gap(b, lesser, greater->args[0], least_gap);
}

static void learn(bw_nest_builder *b, bw_stmt *test, bool outcome, int depth_left) {
    if (test->kind != BW_STMT_MAP || depth_left == 0) return;
    bw_stmt *x = test->args[0], *y = test->args[test->arg_count - 1];
    const bool is_strict = test->variant == BW_SCALAR_less;
    if (test->variant == BW_SCALAR_invert) {
        learn(b, x, !outcome, depth_left - 1);
    } else if (test->variant == (outcome ? BW_SCALAR_bitwise_and : BW_SCALAR_bitwise_or)) {
        learn(b, x, outcome, depth_left - 1);
        learn(b, y, outcome, depth_left - 1);
    } else if (y->dtype == BW_INT64 && (is_strict || test->variant == BW_SCALAR_less_equal)) {
        learn_gap(b, outcome ? x : y, outcome ? y : x, is_strict == outcome);
    } else if (y->dtype == BW_INT64 && test->variant == (outcome ? BW_SCALAR_equal : BW_SCALAR_not_equal)) {
        learn_gap(b, x, y, 0);
        learn_gap(b, y, x, 0);
    }
}

void bw_learn(bw_nest_builder *b, bw_stmt *test, bool outcome) {
    enum { DEEPEST_TEST = 6 };
    learn(b, test, outcome, DEEPEST_TEST);
}

static bw_block *new_block(bw_nest_builder *b, bw_stmt *owner) {
    bw_block *block = bw_nest_alloc(b, 1, sizeof *block);
    *block = (bw_block){.parent = b->block, .owner = owner, .depth = b->block->depth + 1};
    return block;
}

static void enter(bw_nest_builder *b, bw_block *block) {
    block->is_open = true;
    b->block = block;
}

static void leave(bw_nest_builder *b, const bw_fact *outer_facts) {
    b->block->is_open = false;
    b->block = b->block->parent;
    b->facts = outer_facts;
}

/* ---- Branches ---- */

bw_branch bw_start_branch(bw_nest_builder *b, bw_stmt *test) {
    bw_stmt *stmt = bw_make_unlisted(b, (bw_stmt){BW_STMT_IF, BW_ARGS(test)});
    for (int side = 0; side < 2; side++)
        stmt->blocks[side] = new_block(b, stmt);
    return (bw_branch){stmt, b->facts, b->nest->stmt_count};
}

void bw_enter_side(bw_nest_builder *b, const bw_branch *branch, bool side) {
    enter(b, branch->stmt->blocks[!side]);
    bw_learn(b, branch->stmt->args[0], side);
    b->guarding_tests += branch->stmt->args[0]->follows_counter;
}

void bw_leave_side(bw_nest_builder *b, const bw_branch *branch) {
    b->guarding_tests -= branch->stmt->args[0]->follows_counter;
    leave(b, branch->outer_facts);
}

void bw_finish_branch(bw_nest_builder *b, const bw_branch *branch) {
    bw_stmt_insert(b->block, b->block->last, branch->stmt);
}

static bool is_a_check(void *unused, bw_stmt *stmt) {
    (void)unused;
    return stmt->kind == BW_STMT_CHECK;
}

bool bw_flatten_branch(bw_nest_builder *b, const bw_branch *branch) {
    bw_stmt *stmt = branch->stmt;
    int made = 0;
    for (const bw_stmt *last = b->block->last; last != NULL && last->id >= branch->first_id;
         last = last->previous)
        made++;
    if (made > MOST_SPECULATED || !bw_block_visit(stmt->blocks[0], is_a_check, NULL) ||
        !bw_block_visit(stmt->blocks[1], is_a_check, NULL))
        return false;
    for (int side = 0; side < 2; side++) {
        for (bw_stmt *check; (check = stmt->blocks[side]->first) != NULL;) {
            bw_stmt *is_taken = side == 0 ? stmt->args[0] : BW_MAP(b, invert, stmt->args[0]);
            check->args[1] = BW_MAP(b, bitwise_and, check->args[1], is_taken);
            bw_stmt_remove(check);
            bw_stmt_insert(b->block, b->block->last, check);
        }
    }
    return true;
}

/* ---- Loops ---- */

/* Gives the loop, which is in no list yet, and what it has assumed. */
static bw_stmt *build_loop(bw_nest_builder *b, bw_stmt model, bool may_assume, bw_body_builder build_body,
                           void *context, bw_stmt **assumed) {
    bw_stmt *loop = bw_make_unlisted(b, model);
    loop->blocks[0] = new_block(b, loop);
    bw_open_loop open = {loop->blocks[0], b->loop, b->facts, b->guarding_tests, .may_assume = may_assume};
    b->loop = &open;
    enter(b, open.body);
    if (loop->arg_count > 0) {
        loop->counter =
            bw_make_unlisted(b, (bw_stmt){BW_STMT_COUNTER, BW_INT64, .args = loop->args, .arg_count = 2});
        learn_gap(b, loop->args[0], loop->args[1], 1);
    }
    build_body(context, loop->counter);
    leave(b, open.outer_facts);
    b->loop = open.outer;
    *assumed = bw_make_truth(b, true);
    for (int i = 0; i < open.assumption_count; i++)
        *assumed = BW_MAP(b, bitwise_and, *assumed, open.assumptions[i]);
    return loop;
}

static void make_versions(bw_nest_builder *b, bw_stmt *begin, bw_stmt *end, bw_body_builder build_body,
                          void *context, bool is_outermost) {
    const bw_stmt model = {BW_STMT_LOOP, .args = (bw_stmt *[]){begin, end},
                           .arg_count = begin == NULL ? 0 : 2};
    const bool may_assume = b->may_assume;
    bw_stmt *assumed = NULL;
    bw_stmt *loop =
        build_loop(b, model, may_assume && (begin != NULL || is_outermost), build_body, context, &assumed);
    if (bw_equals(assumed, 1)) {
        bw_stmt_insert(b->block, b->block->last, loop);
        return;
    }
    const bw_branch branch = bw_start_branch(b, assumed);
    loop->blocks[0]->parent = branch.stmt->blocks[0];
    bw_stmt_insert(branch.stmt->blocks[0], NULL, loop);
    branch.stmt->blocks[1]->is_rare = true;
    bw_enter_side(b, &branch, false);
    if (is_outermost) {
        b->nest->may_decline = true;
        bw_make(b, (bw_stmt){.kind = BW_STMT_DECLINE});
    } else {
        b->may_assume = false;
        make_versions(b, begin, end, build_body, context, false);
        b->may_assume = may_assume;
    }
    bw_leave_side(b, &branch);
    bw_finish_branch(b, &branch);
}

void bw_make_loop(bw_nest_builder *b, bw_stmt *begin, bw_stmt *end, bw_body_builder build_body,
                  void *context) {
    make_versions(b, begin, end, build_body, context, false);
}

void bw_make_outermost_loop(bw_nest_builder *b, bw_stmt *begin, bw_stmt *end, bw_body_builder build_body,
                            void *context) {
    make_versions(b, begin, end, build_body, context, true);
}

/* ---- Assumptions ---- */

static void add_assumption(bw_open_loop *loop, bw_stmt *test) {
    for (int i = 0; i < loop->assumption_count; i++) {
        if (loop->assumptions[i] == test) return;
    }
    if (!bw_equals(test, 1)) loop->assumptions[loop->assumption_count++] = test;
}

/* The test that a form is not negative, as it can be made before a loop. */
static bw_stmt *make_test(bw_nest_builder *b, const bw_affine *form) {
    bw_stmt *test = bw_make_truth(b, true), *sum = bw_make_integer(b, 0);
    bw_wide most = 0; /* that the terms may take away */
    for (int i = 0; i < form->count; i++) {
        const bw_summand term = form->terms[i];
        test = BW_MAP(b, bitwise_and, test, BW_MAP(b, less_equal, term.atom, bw_make_integer(b, SMALL)));
        test = BW_MAP(b, bitwise_and, test, BW_MAP(b, less_equal, bw_make_integer(b, -SMALL), term.atom));
        sum = BW_MAP(b, add, sum, BW_MAP(b, multiply, term.atom, bw_make_integer(b, term.factor)));
        most += (bw_wide)SMALL * (term.factor < 0 ? -term.factor : term.factor);
    }
    if (form->constant >= most) return test;
    if (form->constant < -most) return bw_make_truth(b, false);
    return BW_MAP(b, bitwise_and, test,
                  BW_MAP(b, less_equal, bw_make_integer(b, (int64_t)-form->constant), sum));
}

static bool has_room(const bw_nest_builder *b, const bw_open_loop *loop) {
    return loop->may_assume && loop->assumption_count < MOST_ASSUMPTIONS - 1 &&
           loop->guarding_tests == b->guarding_tests;
}

/* What is sure to hold inside the loop must not simplify a test that comes before it. */
static bw_stmt *make_test_before(bw_nest_builder *b, const bw_open_loop *loop, const bw_affine *form) {
    const bw_affine least = bw_least(*form, (bw_bounding){loop->body, .is_tight = true});
    if (least.is_lost) return NULL;
    const bw_affine shortfall = bw_affine_shifted(bw_affine_difference((bw_affine){0}, least), -1);
    if (bw_proves_nonnegative(loop->outer_facts, &shortfall)) return NULL;
    const bw_fact *facts = b->facts;
    b->facts = loop->outer_facts;
    bw_stmt *test = make_test(b, &least);
    b->facts = facts;
    return bw_equals(test, 0) ? NULL : test;
}

typedef struct assumption {
    bw_open_loop *loop;
    bw_stmt *test;
} assumption;

/* Finds the outermost loop before which the form can be tested. False if it is unproven and there is none. */
static bool find_assumption(bw_nest_builder *b, const bw_affine *form, assumption *found) {
    *found = (assumption){0};
    if (bw_proves_nonnegative(b->facts, form)) return true;
    for (bw_open_loop *loop = b->loop; b->may_assume && loop != NULL; loop = loop->outer) {
        bw_stmt *test = has_room(b, loop) ? make_test_before(b, loop, form) : NULL;
        if (test != NULL) *found = (assumption){loop, test};
    }
    return found->loop != NULL;
}

bool bw_assume_within(bw_nest_builder *b, bw_stmt *value, bw_affine least, bw_affine greatest) {
    const bw_affine form = bw_modular_affine_of(value);
    const bw_affine margins[] = {bw_affine_difference(form, least), bw_affine_difference(greatest, form)};
    assumption found[2];
    if (!find_assumption(b, &margins[0], &found[0]) || !find_assumption(b, &margins[1], &found[1]))
        return false;
    for (int i = 0; i < 2; i++) {
        if (found[i].loop != NULL) add_assumption(found[i].loop, found[i].test);
    }
    return true;
}

/* ---- Checks ---- */

void bw_make_check(bw_nest_builder *b, bw_stmt *test, bw_failure failure, const bw_node *node,
                   bw_stmt *const operands[], int count) {
    if (bw_equals(test, 1) || (test->holds_in != NULL && test->holds_in->is_open)) return;
    bw_stmt *args[2 + BW_MOST_OPERANDS] = {test, bw_make_truth(b, true)};
    for (int i = 0; i < count; i++)
        args[2 + i] = operands[i];
    bw_make(b, (bw_stmt){BW_STMT_CHECK, .variant = (int)failure, .args = args, .arg_count = 2 + count,
                         .node = node});
    test->holds_in = b->block;
    bw_learn(b, test, true);
}

bw_stmt *bw_make_position(bw_nest_builder *b, bw_stmt *index, bw_stmt *size, const bw_node *node, int axis) {
    const bw_affine zero = {0}, last = bw_affine_shifted(bw_affine_of(size), -1);
    if (bw_assume_within(b, index, zero, last)) return index;
    const bw_affine first = bw_affine_difference(zero, bw_affine_of(size));
    if (!bw_assume_within(b, index, first, last))
        return bw_make_merged(
            b, (bw_stmt){BW_STMT_POSITION, BW_INT64, .variant = axis, BW_ARGS(index, size), .node = node});
    return BW_MAP(b, where, BW_MAP(b, less, index, bw_make_integer(b, 0)), BW_MAP(b, add, index, size),
                  index);
}
