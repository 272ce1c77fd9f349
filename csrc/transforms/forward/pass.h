/* The state of one forward pass. It holds a sweep, whose range, facts and failures it shares, so that the
 * gradient rules and the search for kinks serve both modes. */
#ifndef BW_TRANSFORMS_FORWARD_PASS_H
#define BW_TRANSFORMS_FORWARD_PASS_H

#include "transforms/autodiff/flows.h"
#include "transforms/forward/forward.h"

/* What a pass keeps for one value. */
typedef struct bw_dual {
    bw_ssa *tangent;   /* NULL is zero. Outside written memory it has the value's very type. */
    bw_ssa *of_square; /* the tangent of its square, if it comes from a root and will be squared */
    bw_ssa *clone;     /* replay.c's own */

    bool is_shared;         /* it may be in shared memory */
    bool is_root;           /* it is such an array from outside the range, and no view of another */
    struct bw_dual *parent; /* in its set: the arrays that may be one piece of memory */
    const bw_node *store;   /* of a set's representative: one that writes it */
    bool has_root, is_varied, is_active; /* likewise: whether any member is */
} bw_dual;

/* Which slope a corner takes, if another one may cancel it. */
typedef enum bw_side { BW_RIGHT, BW_LEFT } bw_side;

typedef struct bw_forward {
    bw_sweep sweep;
    const bw_tangent_request *request;
    bw_flows flows;
    bw_ssa_array outside; /* the shared arrays from before the range, each after the one that it views */
    bw_dual *duals;       /* by value */
    int dual_count;
    bw_dual spare; /* stands for the values that the pass has added */
    bw_side side;
    bool has_two_sides, has_curve_after_kink, has_flat_under_root;
} bw_forward;

static inline bw_dual *bw_dual_of(bw_forward *self, const bw_ssa *value) {
    if (value->id < self->dual_count) return &self->duals[value->id];
    self->spare = (bw_dual){0};
    return &self->spare;
}

static inline bool bw_needs_tangent(bw_forward *self, const bw_ssa *value) {
    return value->id < self->dual_count && bw_facts_of(&self->sweep, value)->is_active;
}

static inline bw_ssa *bw_tangent_of(bw_forward *self, const bw_ssa *value) {
    return bw_dual_of(self, value)->tangent;
}

/* ---- memory.c ---- */

/* Sorts the shared arrays into sets, and fills `outside`. */
void bw_find_sets(bw_forward *self);

/* The representative of a value's set, if the range writes that. Else NULL. */
bw_dual *bw_written_set(bw_forward *self, const bw_ssa *value);

/* Gives the written arrays from outside memory for their tangents. */
void bw_mirror_outside(bw_forward *self);

bool bw_view_depends_on_strides(const bw_node *node); /* whether the op copies an array of some layouts */

/* For a view of written memory, whose tangent is made. */
void bw_require_same_view(bw_forward *self, const bw_node *node);

/* Emits the run-time checks that the sets rely on. */
void bw_require_roots_apart(bw_forward *self);

/* ---- activity.c ---- */

/* Sets `is_varied` and `is_active`. */
void bw_follow_flows(bw_forward *self);

/* Spreads `is_active` from the values that have it. */
void bw_spread_activity(bw_forward *self);

/* Refuses what is active but has no rule. */
void bw_require_rules(bw_forward *self);

/* ---- ops.c ---- */

/* Whether the op, applied to the tangents of its inputs, gives that of its result. */
bool bw_is_linear(const bw_node *node);

void bw_set_tangent(bw_forward *self, bw_ssa *value, bw_ssa *tangent);
bw_ssa *bw_tangent_or_zeros(bw_forward *self, bw_ssa *value);

/* Emits the tangents of an op that has no regions. */
void bw_push_op(bw_forward *self, bw_node *node);

/* The op of the running node, with other inputs. */
bw_ssa *bw_emit_again(bw_forward *self, bw_ssa *const inputs[]);

/* Writes a tangent, or NULL, for each result of the running node: the transpose of a gradient rule. */
void bw_transpose_rule(bw_forward *self, void (*rule)(bw_vjp *vjp), bw_ssa *tangents[]);

/* ---- kinks.c ---- */

/* Finds the kinks, and makes what their tests look at active. */
void bw_prepare_kinks(bw_forward *self);

/* For the running node: keeps its `of_square`, and gives its tangent if it is the square of a root. */
bw_ssa *bw_push_square(bw_forward *self);

/* Corrects what the rule gave for the first result of the running node, which may be NULL. */
bw_ssa *bw_mind_kinks(bw_forward *self, bw_ssa *tangent);

/* ---- control.c ---- */

/* Puts the tangents' nodes among those of the range. */
void bw_push_range(bw_forward *self);

/* ---- replay.c ---- */

/* Copies what depends on the sources to the builder's position, and writes their copies and the outputs'. */
void bw_replay(bw_forward *self, bw_ssa *sources[], bw_ssa *outputs[]);

#endif
