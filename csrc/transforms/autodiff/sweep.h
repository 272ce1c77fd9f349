/* The state of one reverse sweep. The *range* is the forward code: the nodes of one region from the first
 * source on, with all that they enclose. Failures are recorded as in ops/vjp.h. */
#ifndef BW_TRANSFORMS_AUTODIFF_SWEEP_H
#define BW_TRANSFORMS_AUTODIFF_SWEEP_H

#include "ops/vjp.h"
#include "transforms/autodiff/autodiff.h"

/* Arrays that may be in one piece of shared memory. Only the fields of a set's representative count. */
typedef struct bw_memory {
    struct bw_memory *parent;
    bool is_shared;
    bool holds_varied;
    const bw_node *store; /* one that writes it */
    int mixed_after;      /* the time from which stores have put varied data in it or over it, or zero */
} bw_memory;

/* The further adjoints that a value may have. kinks.c explains them. */
typedef enum bw_shadow { BW_NO_SHADOW, BW_SQUARE, BW_BEND, BW_TOUCH, BW_SHADOW_COUNT } bw_shadow;

/* What is known of one forward value. */
typedef struct bw_facts {
    bool is_in_range, is_source;
    bool is_varied; /* it depends on a source */
    bool is_active; /* and an output depends on it */
    bool reads_mixed_memory;
    bw_memory *memory; /* NULL if it is never shared */

    int level;  /* how many of the loops around it, from the outside in, it changes with */
    int height; /* of the ops that recomputing it takes, or zero if it is saved */

    bool is_square_of_root;
    bool is_under_root; /* it leads to a root above the second */
    bw_ssa *shadows[BW_SHADOW_COUNT];
    bw_shadow shadow_kind;           /* if it is a shadow itself */
    struct bw_corner_facts *corners; /* corners.c's own */

    bw_ssa *adjoint;
    bw_ssa *fetched; /* the reverse code's name for it, wherever that is visible */
    bw_ssa *saved;   /* the tape or the `cond` result that takes it out of its region */
    bw_ssa **sizes;  /* the `dim` ops that were added for it, by axis */
    bw_ssa *measure; /* the latest of bw_saved_measure, and the node that asked */
    const bw_node *measured_for;
    bw_ssa *copy;         /* of a value of a custom rule */
    const bw_node *taker; /* the last control op that listed it as a total */
    bw_ssa *rows;         /* of a factor of products: all that it was in `rows_of`, stacked */
    const bw_region *rows_of;
} bw_facts;

/* A product that waits for the end of a reverse loop. */
typedef struct bw_product {
    struct bw_product *next;
    bw_ssa *target, *left, *right;
    bw_region *region; /* where it arose */
} bw_product;

/* A forward loop whose reverse is being built. */
typedef struct bw_open_loop {
    struct bw_open_loop *outer;
    const bw_region *body;
    bw_ssa *trip; /* which item of the body's tapes this pass undoes */
    bw_product *products;
} bw_open_loop;

typedef struct bw_sweep {
    bw_vjp vjp; /* first, so that a rule's argument leads here */
    const bw_gradient_request *request;
    bw_region *top; /* the range's region */
    bw_node *first, *last;
    bw_open_loop *loop;
    bw_shadow shadow;  /* of the inputs, which the running rule gives to in their place */
    int finding_count; /* shadows and marks so far */
    bool has_high_root, has_corner;
    bw_arena arena;
    bw_facts **facts; /* by value */
    int fact_count;
    bw_facts spare; /* stands in once memory has run out */
} bw_sweep;

static inline bw_sweep *bw_sweep_of(bw_vjp *vjp) {
    return (bw_sweep *)vjp;
}

static inline bool bw_is_going(const bw_sweep *sweep) {
    return sweep->vjp.status == BW_OK;
}

/* Makes a call that gives a status, unless the sweep has failed. */
#define BW_ATTEMPT(sweep, call) (bw_is_going(sweep) && ((sweep)->vjp.status = (call)) == BW_OK)

/* ---- sweep.c ---- */

void *bw_sweep_alloc(bw_sweep *sweep, int count, size_t size); /* NULL after a failure */
void bw_sweep_push(bw_sweep *sweep, bw_ssa_array *array, bw_ssa *value);
bw_facts *bw_facts_of(bw_sweep *sweep, const bw_ssa *value);
void bw_sweep_refuse(bw_sweep *sweep, const bw_node *node, const char *problem);

/* The value that holds the adjoint of `value`: another name for the same contents has none of its own. */
bw_ssa *bw_home_of(bw_sweep *sweep, bw_ssa *value);

/* Gives a reverse value the sizes of a forward type. */
bw_ssa *bw_conform(bw_sweep *sweep, bw_ssa *x, const bw_type *type);
void bw_accumulate(bw_sweep *sweep, bw_ssa *value, bw_ssa *share);
bw_ssa *bw_adjoint_or_zeros(bw_sweep *sweep, bw_ssa *value);
void bw_sweep_region(bw_sweep *sweep, const bw_region *region);

/* ---- memory.c ---- */

/* Sets `is_in_range` and `memory`, and emits the run-time checks that the sets rely on. */
void bw_find_memory(bw_sweep *sweep);
bw_memory *bw_memory_of(bw_sweep *sweep, const bw_ssa *value); /* NULL if it is not shared */
bool bw_passes_memory_on(const bw_node *node);
bool bw_is_store(const bw_node *node);

/* Whether its contents may have changed by the time that the reverse code runs. */
bool bw_is_volatile(bw_sweep *sweep, const bw_ssa *value);

/* ---- activity.c ---- */

/* Sets `is_varied` and `is_active`, and refuses what is active but has no rule. */
void bw_find_activity(bw_sweep *sweep);

/* ---- corners.c ---- */

/* For an element-wise op with a corner, the node whose inputs are equal there, or whose one input is zero. */
bw_node *bw_corner_test(bw_node *node);
bw_ssa *bw_is_at_corner(bw_vjp *vjp, bw_node *node);

/* How fast its result changes there, given the rates of its inputs and of its test's. NULL is zero. */
bw_ssa *bw_rate_at_corner(bw_vjp *vjp, bw_node *node, bw_ssa *const inputs[3], bw_ssa *const tested[2]);

/* Where a `cond` only picks one of two numbers, as Python's `max` does, has a `where` pick for both sides. */
void bw_expose_corners(bw_sweep *sweep);

void bw_find_corners(bw_sweep *sweep);
bool bw_may_cancel(bw_sweep *sweep, const bw_node *node); /* whether it is a corner that another may cancel */

/* For such a node, whose turn it is, adds what its rule lacks. `bend` is that of its result, or NULL. */
void bw_reverse_corner(bw_sweep *sweep, bw_ssa *bend);

/* ---- kinks.c ---- */

/* Sets `shadows`, `is_square_of_root` and `is_under_root`. */
void bw_find_kinks(bw_sweep *sweep);
bw_ssa *bw_shadow_of(bw_sweep *sweep, bw_ssa *value, bw_shadow kind); /* NULL if it has none */

/* What forward mode asks too. */
bw_ssa *bw_kinked_result(bw_sweep *sweep, const bw_node *node); /* one that is not smooth, or NULL */
bool bw_is_high_root(const bw_node *node); /* whether it may be a root above the second */
bool bw_is_curved_after_kink(bw_sweep *sweep, const bw_node *node, int input);
bool bw_may_touch_corner(bw_sweep *sweep, bw_node *node, int input);
void bw_reverse_square(bw_vjp *vjp, bw_ssa *of_square); /* the rule of a root, from its square's adjoint */

/* From a result of a `cond` to what one side yields for it. */
void bw_pass_shadows(bw_sweep *sweep, const bw_ssa *result, bw_ssa *yielded);

/* Does a node's part for the shadows, and says whether that takes the place of its rule. */
bool bw_reverse_shadows(bw_sweep *sweep, bw_node *node);

/* ---- residuals.c ---- */

/* Sets `level` and `height`. */
void bw_find_invariants(bw_sweep *sweep);

/* The reverse code's name for a forward value that is not a list. */
bw_ssa *bw_fetch(bw_sweep *sweep, bw_ssa *value);

/* ---- tapes.c: edits to regions that already belong to their ops ---- */

/* Adds a node after `previous`, or first if that is NULL, and returns its result. */
bw_ssa *bw_insert(bw_sweep *sweep, bw_region *region, bw_node *previous, const bw_node_parts *parts);

/* Makes a value of one side a result of its `cond`. The other side gives a placeholder. */
bw_ssa *bw_lift(bw_sweep *sweep, bw_ssa *value);

/* Records `value` each time that `region` gets past `previous`. Returns the list, a value of `top`. */
bw_ssa *bw_tape(bw_sweep *sweep, bw_ssa *value, bw_region *region, bw_node *previous, const bw_region *top);

/* Counts a loop's trips over the whole range: the count is its last input, and then its last result. */
void bw_count_trips(bw_sweep *sweep, bw_node *loop);

/* ---- control.c ---- */

void bw_reverse_cond(bw_sweep *sweep, bw_node *cond);
void bw_reverse_loop(bw_sweep *sweep, bw_node *loop);

/* ---- custom.c ---- */

void bw_reverse_custom(bw_sweep *sweep, bw_node *node);

/* From the tangents of the running node's inputs to those of its results. NULL is zero. */
void bw_push_custom(bw_sweep *sweep, bw_ssa *const given[], bw_ssa *found[]);
bool bw_has_forward_rule(const bw_node *node);

/* Refuses a `custom_gradient` whose function reaches a varied value that is none of its inputs. */
void bw_require_closed(bw_sweep *sweep, const bw_node *node);

#endif
