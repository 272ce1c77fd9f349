/* The state of one rewrite of a loop over items. Its body is surveyed, planned, and then emitted anew for all
 * items at once. Failures are recorded as in ops/vjp.h. */
#ifndef BW_TRANSFORMS_BATCHING_BATCHER_H
#define BW_TRANSFORMS_BATCHING_BATCHER_H

#include "ir/endings.h"
#include "ops/batch.h"
#include "transforms/batching/batching.h"
#include "transforms/batching/collect.h"

/* How a node of the body is emitted. */
typedef enum bw_way {
    BW_WAY_ONCE,    /* it is the same for all items */
    BW_WAY_SIZE,    /* likewise, a `dim` */
    BW_WAY_ROWS,    /* it takes each item from an array */
    BW_WAY_ALIAS,   /* a custom rule that nothing will use */
    BW_WAY_CUSTOM,  /* another, whose region is batched too */
    BW_WAY_RULE,    /* by its op's rule */
    BW_WAY_CHECK,   /* a `check` whose test varies */
    BW_WAY_RAISE,   /* a `raise` or a `check` that all items fail or none, with arguments that vary */
    BW_WAY_BRANCH,  /* a `cond` whose test is uniform */
    BW_WAY_LOOP,    /* likewise, a `while` */
    BW_WAY_GUARD,   /* a `cond` whose test varies, and one side of which raises */
    BW_WAY_SELECT,  /* another, whose sides are harmless and cheap: both run for all items */
    BW_WAY_SPLIT,   /* another: each side runs on the items that take it */
    BW_WAY_SHRINK,  /* a `while` whose test varies: each pass runs on the items that are left */
    BW_WAY_BY_ITEM, /* in a loop over the items, with its neighbours of this way: together they are a *span*
                     */
} bw_way;

/* What a node and its regions do for one item. */
typedef struct bw_summary {
    double work;      /* in elements */
    double sure_work; /* of the ops whose sizes are constants */
    double op_count;
    int64_t longest_row; /* that it computes */
    bool is_heavy;       /* the nest compiler would not make scalar code of it */
    bool has_loops, may_raise, has_effects;
} bw_summary;

typedef struct bw_node_plan {
    int position;      /* in its region */
    bw_ssa_array uses; /* its inputs and what its regions read, as far as the body defines them */
    bw_summary summary;
    bw_way way;
    bw_batch_plan rule_plan;
    bool has_guards; /* it, or a node within it, flags failures */
} bw_node_plan;

typedef struct bw_value_plan {
    bool is_inside; /* the body defines it */
    bool varies;
    bool is_private; /* no array or list holds it for all items, so it never leaves its span */
    int last_use;    /* the position of a node of its region, or INT_MAX */
    const bw_node *listed_by;
    bw_ssa *image; /* what stands for it in the new code, here */
} bw_value_plan;

typedef struct bw_image_change {
    struct bw_image_change *earlier;
    bw_value_plan *plan;
    bw_ssa *image;
} bw_image_change;

/* The items that the code being emitted works on. */
typedef struct bw_scope {
    bw_ssa *count;
    bw_ssa *mask; /* those of them that count, in a side that runs for all; or NULL */
    bool is_whole;
    bw_image_change *changes; /* the latest */
} bw_scope;

typedef struct bw_batcher {
    bw_vjp code; /* first, so that a rule's argument leads here */
    const bw_batch_request *request;
    bw_item_loop loop;
    bw_region *body;

    bw_arena arena;
    bw_node_plan *nodes;
    bw_value_plan *values, outside;
    int first_node, first_value, value_count;
    bool has_changed, needs_the_loop;

    bw_scope scope;
    bw_ssa *failed; /* whether some item has, since the last replay; NULL if none can have */
} bw_batcher;

static inline bool bw_is_batching(const bw_batcher *self) {
    return self->code.status == BW_OK;
}

/* Makes a call that gives a status, unless the rewrite has failed. */
#define BW_PROCEED(self, call) (bw_is_batching(self) && ((self)->code.status = (call)) == BW_OK)

static inline bw_node_plan *bw_plan_of(const bw_batcher *self, const bw_node *node) {
    return &self->nodes[node->id - self->first_node];
}

/* For a value from outside the body it is all zeros, and must stay so. */
static inline bw_value_plan *bw_value_plan_of(bw_batcher *self, const bw_ssa *value) {
    const int index = value->id - self->first_value;
    return index >= 0 && index < self->value_count ? &self->values[index] : &self->outside;
}

static inline bool bw_varies(bw_batcher *self, const bw_ssa *value) {
    return bw_value_plan_of(self, value)->varies;
}

static inline bool bw_is_uniform_way(bw_way way) {
    return way == BW_WAY_ONCE || way == BW_WAY_SIZE;
}

/* ---- survey.c ---- */

void *bw_batcher_alloc(bw_batcher *self, int count, size_t size); /* NULL after a failure */

/* Makes the plans, with what does not depend on which values vary. */
void bw_survey(bw_batcher *self);

bool bw_takes_rows(const bw_batcher *self, const bw_node *node);

/* Whether it is a marker with a custom rule, and no sweep can follow. */
bool bw_is_idle_marker(const bw_batcher *self, const bw_node *node);

/* ---- plan.c ---- */

/* Sets the way of each node that is not within one of BW_WAY_ONCE or BW_WAY_BY_ITEM; or `needs_the_loop`. */
void bw_plan_batch(bw_batcher *self);

void bw_run_by_item(bw_batcher *self, const bw_node *node);
void bw_run_range_by_item(bw_batcher *self, const bw_node *first,
                          const bw_node *last); /* uniform ones aside */

/* Whether the plans within this region of a node count. */
bool bw_is_rewritten(const bw_batcher *self, const bw_node *node, int region);

/* ---- costs.c ---- */

bw_summary bw_summarize_op(const bw_node *node); /* without its regions */
void bw_add_summary(bw_summary *total, const bw_summary *part, double runs);

/* Chooses among the ways that are right for branches and loops. */
void bw_choose_ways(bw_batcher *self);

/* ---- failures.c ---- */

/* Sets `has_guards`, and widens spans until the first item's error is sure to be the one raised. */
void bw_order_failures(bw_batcher *self);

/* Whether a node of the body's top raises by itself what depends on an item, so that none may be flagged. */
bool bw_fails_in_order(const bw_batcher *self, const bw_node *node);

void bw_flag_items(bw_batcher *self, bw_ssa *is_bad);
bw_ssa *bw_has_failed(bw_batcher *self);
bw_ssa *bw_unless_failed(bw_batcher *self, bw_ssa *test);

/* If any item has been flagged, runs the loop as it was traced, for its error. */
void bw_replay_if_failed(bw_batcher *self);

/* ---- images.c ---- */

void bw_set_image(bw_batcher *self, const bw_ssa *value, bw_ssa *image);
bw_ssa *bw_image_of(bw_batcher *self, bw_ssa *value);
bw_ssa *bw_varying_image(bw_batcher *self, bw_ssa *value); /* with the items' axis in any case */

/* Goes back to an earlier copy of `scope`, and to the images of that time. */
void bw_restore_scope(bw_batcher *self, const bw_scope *outer);

/* The type of a value's image, with BW_ANY_SIZE for the sizes that come from the value itself. */
bw_type bw_image_type(bw_batcher *self, const bw_ssa *value, bool has_items);

/* A size of the new code, as an integer. */
bw_ssa *bw_size_value(bw_batcher *self, int64_t size);

/* Gives an array the sizes of `type`, which it must have at run time unless it is blank. */
bw_ssa *bw_conform_to(bw_batcher *self, bw_ssa *x, const bw_type *type);

bw_ssa *bw_new_carried(bw_batcher *self, const bw_type *type);

/* Emits a node as it is, on the images of its inputs, which must lack the items' axis. */
void bw_copy_node(bw_batcher *self, const bw_node *node);

/* ---- spans.c ---- */

/* A counted loop that is being built. */
typedef struct bw_counted_loop {
    bw_region *body;
    bw_ssa *first_test, *counter, *count;
} bw_counted_loop;

bw_counted_loop bw_start_counting(bw_batcher *self, bw_ssa *count);
bw_item_loop bw_finish_counting(bw_batcher *self, const bw_counted_loop *counting);

/* Emits the span that starts at `first`, and returns its last node. */
const bw_node *bw_emit_span(bw_batcher *self, const bw_node *first);

/* ---- rewrite.c ---- */

void bw_rewrite_region(bw_batcher *self, const bw_region *region);

/* Emits a `while` whose test is the same for the items of the scope, and writes its results. With `is_live`,
 * the test may vary: the loop then runs while it holds for all, and gives its last outcome there. */
void bw_rewrite_loop(bw_batcher *self, const bw_node *node, bw_ssa *first_test, bw_ssa *const initial[],
                     bw_ssa *results[], bw_ssa **is_live);

/* ---- divergence.c ---- */

void bw_emit_guard(bw_batcher *self, const bw_node *cond);
void bw_emit_select(bw_batcher *self, const bw_node *cond);
void bw_emit_split(bw_batcher *self, const bw_node *cond);
void bw_emit_shrink(bw_batcher *self, const bw_node *loop);

#endif
