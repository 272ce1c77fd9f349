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
    bool has_root;        /* an array from outside the range */
    bool is_inspected;    /* an op looks at strides or addresses in it, so no copy can stand for its arrays */
    const bw_node *store; /* one that writes it */
    int mixed_after;      /* the time from which stores have put varied data in it or over it, or zero */
    bool wants_mirror;
    struct bw_memory *next_wanting;
} bw_memory;

/* The further adjoints that a value may have. kinks.c explains them. */
typedef enum bw_shadow { BW_NO_SHADOW, BW_SQUARE, BW_BEND, BW_TOUCH, BW_SHADOW_COUNT } bw_shadow;

/* Whether a value of a loop is computed again, and what it costs. */
typedef struct bw_rating {
    bool is_known;
    int level;    /* the depth of the innermost body around it in which it changes */
    int height;   /* of the ops that recomputing it takes, or zero if it is saved */
    double bytes; /* that tapes must hold for it, for each trip */
} bw_rating;

/* How a value leaves its region. */
typedef struct bw_saving {
    bw_ssa *tape;         /* a list, an array, or the result of a `cond` */
    int axes;             /* of an array: one for each of so many loops around the value */
    bw_ssa *end, *length; /* if its trip does not give its place in a list: where it ends, and its length */
} bw_saving;

/* What is known of one forward value. */
typedef struct bw_facts {
    bool is_in_range, is_source;
    bool is_varied; /* it depends on a source */
    bool is_active; /* and an output depends on it */
    bool reads_mixed_memory;
    bw_memory *memory;          /* NULL if it is never shared */
    bool is_followed;           /* a gradient may pass from it into that memory */
    bool is_before_start;       /* it is in the range, but no later than the last source */
    struct bw_pointer *pointer; /* see mirrors.h */

    bw_rating rating;
    bw_saving saving;
    const void *chain; /* see threading.h */

    const bw_node *segment; /* the end of the last one that had to do with it; see checkpoints.h */
    bw_ssa *replay;         /* its name in the replay, while its segment is being reversed */
    struct bw_recording *recording;

    bool is_square_of_root;
    bool is_under_root; /* it leads to a root above the second */
    bw_ssa *shadows[BW_SHADOW_COUNT];
    bw_shadow shadow_kind;           /* if it is a shadow itself */
    struct bw_corner_facts *corners; /* corners.c's own */

    bw_ssa *adjoint;
    bw_ssa *fetched; /* the reverse code's name for it, wherever that is visible */
    bw_ssa **sizes;  /* the `dim` ops that were added for it, by axis */
    bw_ssa *measure; /* the latest of bw_saved_measure, and the node that asked */
    const bw_node *measured_for;
    bw_ssa *copy;             /* of a value of a custom rule */
    const bw_node *needed_by; /* the last custom marker whose function was found to use it */
    const bw_node *taker;     /* the last control op that listed it as a total */
    bw_ssa *rows;             /* of a factor of products: all that it was in `rows_of`, stacked */
    const bw_region *rows_of;
} bw_facts;

/* A product that waits for the end of a reverse loop. */
typedef struct bw_product {
    struct bw_product *next;
    bw_ssa *target, *left, *right;
    bw_region *region; /* where it arose */
} bw_product;

/* A forward loop or function whose reverse is being built. */
typedef struct bw_open_loop {
    struct bw_open_loop *outer;
    const bw_region *body;
    bw_node *run; /* the op whose values the reverse code reads: that of `body`, or its replay */
    bw_region *reverse;
    bw_ssa *turn;          /* which trip this pass undoes, or which run of a function */
    bw_ssa *earlier_trips; /* a forward value: how many its earlier runs made */
    bw_product *products;
    const struct bw_reverse_signature *signature; /* of a function */
} bw_open_loop;

typedef struct bw_sweep {
    bw_vjp vjp; /* first, so that a rule's argument leads here */
    const bw_gradient_request *request;
    bw_region *top; /* the range's region */
    bw_node *first, *last;
    bw_node *start;            /* of the last source */
    bw_memory *wanting_mirror; /* a list */
    int replay_depth;          /* how many segments are being reversed */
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

/* Like bw_region_visit, for some nodes of one region, or for the range. */
bool bw_visit_nodes(const bw_node *first, const bw_node *last,
                    bool (*visit)(void *context, const bw_node *node), void *context);
bool bw_visit_whole_range(const bw_sweep *sweep, bool (*visit)(void *context, const bw_node *node),
                          void *context);

/* The value that holds the adjoint of `value`: another name for the same contents has none of its own. */
bw_ssa *bw_home_of(bw_sweep *sweep, bw_ssa *value);

/* Gives a reverse value the sizes of a forward type. */
bw_ssa *bw_conform(bw_sweep *sweep, bw_ssa *x, const bw_type *type);
void bw_accumulate(bw_sweep *sweep, bw_ssa *value, bw_ssa *share);
bw_ssa *bw_adjoint_or_zeros(bw_sweep *sweep, bw_ssa *value);
void bw_sweep_region(bw_sweep *sweep, const bw_region *region);

/* Emits a loop that makes a list of what `change` makes of each item. */
bw_ssa *bw_map_list(bw_sweep *sweep, bw_ssa *list, bw_ssa *(*change)(void *context, bw_ssa *item),
                    void *context);

/* ---- memory.c ---- */

/* Sets `is_in_range`, `memory` and `is_followed`. Returns the arrays from outside that may be shared. */
bw_ssa_array bw_find_memory(bw_sweep *sweep);

/* Emits the run-time checks of those arrays that the sets rely on. */
void bw_require_apart(bw_sweep *sweep, const bw_ssa_array *roots, bool is_mirrored);

bw_memory *bw_memory_of(bw_sweep *sweep, const bw_ssa *value); /* NULL if it is not shared */
bool bw_may_be_shared(bw_ssa *value);                          /* by the ops that made it alone */
bool bw_passes_memory_on(const bw_node *node);
bool bw_is_store(const bw_node *node);
bool bw_is_recall(const bw_node *node); /* see elements.h */

bool bw_inspects_layout(const bw_node *node); /* whether it looks only at where arrays lie */
bool bw_is_inspected(bw_sweep *sweep, const bw_ssa *value);

/* Whether an op that passes no memory on looks at the elements of this input. */
bool bw_reads_input(const bw_node *node, int input);

/* Whether it is there before the differentiated function starts. */
bool bw_is_outside(bw_sweep *sweep, const bw_ssa *value);

/* Whether its contents may have changed by the time that the reverse code runs. */
bool bw_is_volatile(bw_sweep *sweep, const bw_ssa *value);

void bw_ask_for_mirror(bw_sweep *sweep, bw_memory *memory);

/* ---- mirrors.c ---- */

/* Says whether it has changed the code, which must then be analysed again before the mirror is added. */
bool bw_pin_for_mirror(bw_sweep *sweep, const bw_memory *memory);
void bw_add_mirror(bw_sweep *sweep, const bw_memory *memory);

/* ---- activity.c ---- */

/* Sets `is_varied` and `is_active`, refuses what is active but has no rule, and asks for mirrors. */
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

/* The reverse code's name for a forward value. Only the first looks for it in a replay. */
bw_ssa *bw_fetch(bw_sweep *sweep, bw_ssa *value);
bw_ssa *bw_fetch_exactly(bw_sweep *sweep, bw_ssa *value);
bw_ssa *bw_replayed(bw_sweep *sweep, bw_ssa *value); /* itself, if it has no replay */

/* ---- tapes.c: edits to regions that already belong to their ops ---- */

/* Adds a node after `previous`, or first if that is NULL, and returns its result. */
bw_ssa *bw_insert(bw_sweep *sweep, bw_region *region, bw_node *previous, const bw_node_parts *parts);

/* The innermost region around this one that is open, and the innermost loop or function before that, if any.
 */
bw_region *bw_open_around(bw_region *region);
const bw_node *bw_loop_around(const bw_region *region);

bw_open_loop *bw_undoing(const bw_sweep *sweep,
                         const bw_region *body); /* the one whose `run` has this body */

bw_ssa *bw_empty_tape(bw_sweep *sweep, const bw_ssa *value);

/* Records `value` each time that `region` gets past `previous`. Returns the list, a value of `top`. */
bw_ssa *bw_tape(bw_sweep *sweep, bw_ssa *value, bw_region *region, bw_node *previous, const bw_region *top);

/* Counts how often a body has run since `top` was entered. Returns that as a result of the body's op. */
bw_ssa *bw_count_runs(bw_sweep *sweep, bw_region *body, const bw_region *top);

/* Saves a value of a closed region, and reads it here. The sizes in its type may then be new symbols. */
bw_ssa *bw_read_saved(bw_sweep *sweep, bw_ssa *value);

/* ---- control.c ---- */

void bw_reverse_cond(bw_sweep *sweep, bw_node *cond);
void bw_reverse_loop(bw_sweep *sweep, bw_node *loop);

/* Appends the outer values whose adjoints the op's regions may add to, and their shadows. */
void bw_collect_totals(bw_sweep *sweep, const bw_node *control, bw_ssa_array *values);

/* These work on the adjoint of `value`, or on that of its shadow if `model` is one. */
bw_ssa *bw_adjoint_like(bw_sweep *sweep, const bw_ssa *model, bw_ssa *value);
void bw_accumulate_like(bw_sweep *sweep, const bw_ssa *model, bw_ssa *value, bw_ssa *share);

void bw_finish_products(bw_sweep *sweep, const bw_product *product);

/* ---- recursion.c ---- */

void bw_reverse_function(bw_sweep *sweep, bw_node *function);
void bw_reverse_call(bw_sweep *sweep, bw_node *call);
const bw_ssa_array *bw_totals_of_call(const bw_sweep *sweep, const bw_node *call);

/* ---- custom.c ---- */

void bw_reverse_custom(bw_sweep *sweep, bw_node *node);

/* From the tangents of the running node's inputs to those of its results. NULL is zero. */
void bw_push_custom(bw_sweep *sweep, bw_ssa *const given[], bw_ssa *found[]);
bool bw_has_forward_rule(const bw_node *node);

/* Refuses a `custom_gradient` whose function reaches a varied value that is none of its inputs. */
void bw_require_closed(bw_sweep *sweep, const bw_node *node);

#endif
