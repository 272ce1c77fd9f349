/* Two accesses are apart if their indices differ along any one axis. An index has passed its check, so its
 * modular form is exact. */
#include "loops/dependence.h"

#include "loops/ranges.h"

enum { MOST_PAIRS = 20000 };

/* Whether all that `lower` reaches, in turns up to some i, is below all that `upper` reaches from turn i + 1
 * on. */
static bool stays_below(const bw_stmt *loop, bw_affine lower, bw_affine upper) {
    const bw_bounding one_turn = {loop->blocks[0], .kept = loop->counter};
    const bw_affine top = bw_greatest(lower, one_turn), bottom = bw_least(upper, one_turn);
    const int64_t rise = bw_factor_of(&bottom, loop->counter);
    const bw_affine gap = bw_affine_shifted(bw_affine_difference(bottom, top), rise - 1);
    return rise > 0 && rise == bw_factor_of(&top, loop->counter) && bw_proves_nonnegative(NULL, &gap);
}

static bool is_always_below(const bw_stmt *loop, bw_affine lower, bw_affine upper) {
    const bw_bounding all_turns = {.body = loop->blocks[0]};
    const bw_affine gap = bw_affine_difference(bw_least(upper, all_turns), bw_greatest(lower, all_turns));
    const bw_affine margin = bw_affine_shifted(gap, -1);
    return bw_proves_nonnegative(NULL, &margin);
}

static bool differ_between_turns(const bw_stmt *loop, bw_stmt *one, bw_stmt *other) {
    bw_affine f = bw_modular_affine_of(one), g = bw_modular_affine_of(other);
    if (bw_factor_of(&f, loop->counter) < 0) {
        f = bw_affine_difference((bw_affine){0}, f);
        g = bw_affine_difference((bw_affine){0}, g);
    }
    return (stays_below(loop, f, g) && stays_below(loop, g, f)) || is_always_below(loop, f, g) ||
           is_always_below(loop, g, f);
}

typedef struct search {
    const bw_loop_nest *nest;
    const bw_stmt *loop;
    const bw_stmt *store;
    int pairs;
    bw_cause cause; /* the first that is found */
} search;

static bool are_apart(search *self, const bw_access *a, const bw_access *b) {
    if (!bw_may_alias(self->nest, a->memory, b->memory)) return true;
    /* In an array that is not regular, two indices may name one element. */
    if (a->memory != b->memory || (a->memory->may_be_shared && !self->nest->is_regular)) return false;
    for (int axis = 0; ++self->pairs < MOST_PAIRS && axis < a->memory->rank; axis++) {
        if (differ_between_turns(self->loop, a->indices[axis], b->indices[axis])) return true;
    }
    return false;
}

static bool compare_with_write(void *context, bw_stmt *stmt) {
    search *self = context;
    for (int i = 0; i < stmt->access_count; i++) {
        bw_memory *written = self->store->accesses->memory, *other = stmt->accesses[i].memory;
        if ((written->is_serial && other->is_serial) ||
            are_apart(self, self->store->accesses, &stmt->accesses[i]))
            continue;
        written->is_serial = other->is_serial = true;
        if (self->cause.reason == BW_REASON_none)
            self->cause = (bw_cause){BW_REASON_dependence, self->store->origin, written->holds};
    }
    return true;
}

static bool compare_if_written(void *context, bw_stmt *stmt) {
    search *self = context;
    if (stmt->kind != BW_STMT_STORE || bw_is_private(stmt->accesses->memory, self->loop)) return true;
    self->store = stmt;
    return bw_block_visit(self->loop->blocks[0], compare_with_write, self);
}

static bool clear_marks(void *unused, bw_stmt *stmt) {
    (void)unused;
    for (int i = 0; i < stmt->access_count; i++)
        stmt->accesses[i].memory->is_serial = false;
    return true;
}

static bw_cause mark_dependences(const bw_loop_nest *nest, const bw_stmt *loop) {
    search self = {nest, .loop = loop};
    bw_block_visit(loop->blocks[0], clear_marks, NULL);
    bw_block_visit(loop->blocks[0], compare_if_written, &self);
    return self.cause;
}

bool bw_mark_dependences(const bw_loop_nest *nest, const bw_stmt *loop) {
    return mark_dependences(nest, loop).reason != BW_REASON_none;
}

bool bw_is_carried_by(const bw_stmt *stmt, const bw_stmt *loop) {
    return bw_uses_variable(stmt) && !bw_is_inside(stmt->args[0], loop->blocks[0]);
}

static bool stands_alone(void *context, bw_stmt *stmt) {
    search *self = context;
    if (bw_is_ordered(stmt))
        self->cause = (bw_cause){BW_REASON_ordered, .node = stmt->node};
    else if (self->cause.value == NULL && bw_is_carried_by(stmt, self->loop) && stmt->kind != BW_STMT_TALLY)
        self->cause = (bw_cause){BW_REASON_carried, .value = stmt->args[0]->source};
    return self->cause.reason != BW_REASON_ordered;
}

bw_cause bw_find_order(const bw_loop_nest *nest, const bw_stmt *loop) {
    if (loop->counter == NULL) return (bw_cause){.reason = BW_REASON_uncounted};
    if (bw_has_exit(loop)) return (bw_cause){.reason = BW_REASON_exits};
    search self = {nest, .loop = loop};
    bw_block_visit(loop->blocks[0], stands_alone, &self);
    return self.cause.reason != BW_REASON_none ? self.cause : mark_dependences(nest, loop);
}
