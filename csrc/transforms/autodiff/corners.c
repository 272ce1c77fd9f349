/* Corners can cancel: `relu(x) - relu(-x)` is `x`, although each term has slope 0 at 0 by convention. So the
 * corners that are element-wise functions of one value, their *origin*, form a cluster. At an element where
 * two are met at once, each takes the mean of its slopes from the left and from the right of the origin. That
 * is the derivative if there is one, and else a subgradient. Those slopes are found forwards, and the origin
 * is given what the usual rule lacks. Corners in series, as in `clip`, are left to their rules, at no cost.
 */
#include <math.h>

#include "ir/structure.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "ops/rules.h"
#include "transforms/autodiff/sweep.h"

enum { RIGHT, LEFT, SIDES, MAX_STEPS = 256 };

typedef struct corner {
    struct corner *next;
    struct cluster *cluster;
    bw_node *node, *test;
    bw_ssa *excess; /* of its mean slope over that of its rule; NULL if there is none */
} corner;

/* Corners of one origin, region and shape. */
typedef struct cluster {
    bw_ssa *origin;
    corner *corners;
    bool is_forked;     /* two of them are not in series */
    bw_ssa *is_crowded; /* where two are met at once */
} cluster;

/* The rates at which a value changes as the origin moves right and left. NULL is zero. */
typedef struct rates {
    bw_ssa *sides[SIDES];
    bool follows_corner; /* or else one is minus the other */
} rates;

typedef struct bw_corner_facts {
    bw_ssa *origin;
    bw_ssa *gate;         /* the latest corner or junction that all ways from the origin pass */
    bool is_junction;     /* ways from the origin meet here, and a corner lies on some */
    corner *corner;       /* that makes this value */
    corner *first_behind; /* of a gate: the first corner that tests what comes through it */
    cluster *cluster;     /* of an origin */
    rates rates;
    const cluster *rates_in;
} corner_facts;

static corner_facts *facts_of(bw_sweep *sweep, const bw_ssa *value) {
    bw_facts *facts = bw_facts_of(sweep, value);
    if (facts->corners == NULL) facts->corners = bw_sweep_alloc(sweep, 1, sizeof *facts->corners);
    return facts->corners;
}

static bool is_varied(bw_sweep *sweep, const bw_ssa *value) {
    return bw_facts_of(sweep, value)->is_varied;
}

/* ---- One corner ---- */

static bw_node *ordering_of(const bw_ssa *mask) {
    const bool is_ordering = bw_is_made_by(mask, &bw_op_less) || bw_is_made_by(mask, &bw_op_less_equal) ||
                             bw_is_made_by(mask, &bw_op_greater) || bw_is_made_by(mask, &bw_op_greater_equal);
    return is_ordering ? mask->node : NULL;
}

/* The test at which a factor jumps, as `sign(x)` and `x > 0` do. */
static bw_node *jump_of(const bw_ssa *factor) {
    if (bw_is_made_by(factor, &bw_op_sign)) return factor->node;
    return bw_is_made_by(factor, &bw_op_cast) ? ordering_of(factor->node->inputs[0]) : NULL;
}

/* Of a product with a jump, the other factor. */
static int other_factor(const bw_node *product) {
    return jump_of(product->inputs[0]) != NULL ? 1 : 0;
}

static bool is_symmetric(const bw_node *node) {
    return node->op == &bw_op_absolute || node->op == &bw_op_maximum || node->op == &bw_op_minimum;
}

bw_node *bw_corner_test(bw_node *node) {
    if (node->op == &bw_op_where) return ordering_of(node->inputs[0]);
    if (node->op == &bw_op_multiply) return jump_of(node->inputs[1 - other_factor(node)]);
    const bool is_own_test = is_symmetric(node) || node->op == &bw_op_fmax || node->op == &bw_op_fmin ||
                             node->op == &bw_op_copysign;
    return is_own_test ? node : NULL;
}

static bw_ssa *saved_input(bw_vjp *vjp, bw_node *node, int input) {
    bw_node *running = vjp->node;
    vjp->node = node;
    bw_ssa *saved = bw_saved_input(vjp, input);
    vjp->node = running;
    return saved;
}

static bw_ssa *is_zero(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "equal", x,
                   bw_emit(vjp, "cast", BW_VALUES(bw_real(vjp, 0)), BW_ATTRS(x->type->dtype)));
}

bw_ssa *bw_is_at_corner(bw_vjp *vjp, bw_node *node) {
    bw_node *test = bw_corner_test(node);
    bw_ssa *first = saved_input(vjp, test, 0);
    bw_ssa *is_tied = test->input_count == 1 ? is_zero(vjp, first)
                                             : BW_EMIT(vjp, "equal", first, saved_input(vjp, test, 1));
    if (test == node && node->op != &bw_op_copysign) return is_tied;
    /* Where the pieces do not meet there is a jump, and no corner. */
    bw_ssa *meets = node->op == &bw_op_where
                        ? BW_EMIT(vjp, "equal", saved_input(vjp, node, 1), saved_input(vjp, node, 2))
                        : is_zero(vjp, saved_input(vjp, node, test == node ? 0 : other_factor(node)));
    return BW_EMIT(vjp, "bitwise_and", is_tied, meets);
}

/* ---- Finding ---- */

static bool is_ready_scalar(const bw_node *cond, const bw_ssa *value) {
    return value->region->depth <= cond->region->depth && bw_type_is_scalar(value->type) &&
           bw_dtype_is_float(value->type->dtype) && !bw_is_made_by(value, &bw_op_placeholder);
}

static void select_ahead(bw_sweep *sweep, bw_node *cond, int result) {
    bw_ssa **if_true = &cond->regions[0]->yields.items[result];
    bw_ssa **if_false = &cond->regions[1]->yields.items[result];
    if (*if_true == *if_false || !is_ready_scalar(cond, *if_true) || !is_ready_scalar(cond, *if_false))
        return;
    const bw_node_parts parts = {&bw_op_where,
                                 BW_VALUES(cond->inputs[0], *if_true, *if_false),
                                 NULL,
                                 0,
                                 cond->results[result]->type,
                                 1};
    bw_ssa *selected = bw_insert(sweep, cond->region, cond->previous, &parts);
    if (bw_is_going(sweep)) *if_true = *if_false = selected;
}

static void expose_in_nodes(bw_sweep *sweep, bw_node *first, const bw_node *last) {
    for (bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        for (int i = 0; i < node->region_count; i++)
            expose_in_nodes(sweep, node->regions[i]->first, node->regions[i]->last);
        if (node->op != &bw_op_cond || ordering_of(node->inputs[0]) == NULL) continue;
        for (int result = 0; result < node->result_count; result++)
            select_ahead(sweep, node, result);
    }
}

void bw_expose_corners(bw_sweep *sweep) {
    expose_in_nodes(sweep, sweep->first, sweep->last);
}

static bool is_step(bw_sweep *sweep, const bw_node *node) {
    return (node->op->vjp == bw_vjp_scalar_op || node->op == &bw_op_surrogate) &&
           is_varied(sweep, node->results[0]);
}

/* What is known of an input within the region of its user. To that, any other value is its own origin. */
static corner_facts seen_from(bw_sweep *sweep, const bw_region *region, bw_ssa *value) {
    value = bw_home_of(sweep, value);
    const corner_facts *facts = bw_facts_of(sweep, value)->corners;
    if (value->region == region && facts != NULL && facts->origin != NULL) return *facts;
    return (corner_facts){.origin = value, .gate = value};
}

/* The origin and the gate that the varied inputs share. Each is NULL if they share none. */
static corner_facts shared_by_inputs(bw_sweep *sweep, const bw_region *region, const bw_node *node) {
    corner_facts shared = {0};
    bool is_first = true;
    for (int input = 0; input < node->input_count; input++) {
        if (!is_varied(sweep, node->inputs[input])) continue;
        const corner_facts seen = seen_from(sweep, region, node->inputs[input]);
        shared.origin = is_first || shared.origin == seen.origin ? seen.origin : NULL;
        shared.gate = is_first || shared.gate == seen.gate ? seen.gate : NULL;
        is_first = false;
    }
    return shared;
}

static void note_gates(bw_sweep *sweep, corner *added) {
    const bw_node *test = added->test;
    for (int input = 0; input < test->input_count; input++) {
        if (!is_varied(sweep, test->inputs[input])) continue;
        corner_facts *gate = facts_of(sweep, seen_from(sweep, added->node->region, test->inputs[input]).gate);
        if (gate == NULL) return;
        if (gate->first_behind == NULL || gate->first_behind->cluster != added->cluster)
            gate->first_behind = added;
        if (gate->is_junction || gate->first_behind->test != test) added->cluster->is_forked = true;
    }
}

static corner *add_corner(bw_sweep *sweep, bw_node *node, bw_node *test) {
    const bw_type *type = node->results[0]->type;
    bw_ssa *origin = shared_by_inputs(sweep, node->region, test).origin;
    if (origin == NULL || origin->type->dtype != type->dtype || bw_is_complex(origin)) return NULL;
    corner_facts *facts = facts_of(sweep, origin);
    corner *added = bw_sweep_alloc(sweep, 1, sizeof *added);
    if (added == NULL) return NULL;
    const bw_node *latest = facts->cluster == NULL ? NULL : facts->cluster->corners->node;
    if (latest == NULL || latest->region != node->region ||
        !bw_shapes_proven_equal(latest->results[0]->type, type))
        facts->cluster = bw_sweep_alloc(sweep, 1, sizeof *facts->cluster);
    if (facts->cluster == NULL) return NULL;
    *added = (corner){.next = facts->cluster->corners, .cluster = facts->cluster, .node = node, .test = test};
    facts->cluster->origin = origin;
    facts->cluster->corners = added;
    note_gates(sweep, added);
    return added;
}

static void note_step(bw_sweep *sweep, bw_node *node) {
    bw_ssa *result = node->results[0];
    corner_facts *facts = facts_of(sweep, result);
    if (facts == NULL) return;
    bw_node *test = bw_facts_of(sweep, result)->is_active ? bw_corner_test(node) : NULL;
    if (test != NULL) {
        sweep->has_corner = true;
        facts->corner = add_corner(sweep, node, test);
    }
    const corner_facts shared = shared_by_inputs(sweep, node->region, node);
    facts->origin = shared.origin;
    facts->is_junction = test == NULL && shared.origin != NULL && shared.gate == NULL;
    facts->gate = test == NULL && shared.gate != NULL ? shared.gate : result;
}

static void find_in_nodes(bw_sweep *sweep, bw_node *first, const bw_node *last) {
    for (bw_node *node = first; node != NULL && bw_is_going(sweep); node = node == last ? NULL : node->next)
        if (is_step(sweep, node)) note_step(sweep, node);
    for (bw_node *node = first; node != NULL; node = node == last ? NULL : node->next)
        for (int i = 0; i < node->region_count; i++)
            find_in_nodes(sweep, node->regions[i]->first, node->regions[i]->last);
}

void bw_find_corners(bw_sweep *sweep) {
    find_in_nodes(sweep, sweep->first, sweep->last);
}

bool bw_may_cancel(bw_sweep *sweep, const bw_node *node) {
    const corner_facts *facts = bw_facts_of(sweep, node->results[0])->corners;
    return facts != NULL && facts->corner != NULL && facts->corner->cluster->is_forked;
}

/* ---- Reversing ---- */

static bw_ssa *or_zero(bw_vjp *vjp, bw_ssa *rate) {
    return rate != NULL ? rate : bw_real(vjp, 0);
}

/* An element-wise rule scales an adjoint by each slope, and so it does a rate. */
static bw_ssa *rate_by_rule(bw_vjp *vjp, const rates inputs[], int side) {
    if (vjp->node->op == &bw_op_surrogate) return inputs[1].sides[side];
    bw_ssa *total = NULL;
    for (int input = 0; input < vjp->node->input_count; input++) {
        bw_ssa *rate = inputs[input].sides[side];
        if (rate != NULL) rate = bw_scalar_share(vjp, input, rate);
        if (rate != NULL) total = total == NULL ? rate : BW_EMIT(vjp, "add", total, rate);
    }
    return total;
}

/* At the corner itself, the op does to rates what it does to values. */
bw_ssa *bw_rate_at_corner(bw_vjp *vjp, bw_node *node, bw_ssa *const inputs[3], bw_ssa *const tested[2]) {
    const bw_node *test = bw_corner_test(node);
    bw_ssa *operands[] = {or_zero(vjp, tested[0]), or_zero(vjp, tested[1])};
    bw_ssa *outcome = bw_emit(vjp, test->op->name, operands, test->input_count, NULL, 0);
    if (test == node) return outcome;
    if (node->op == &bw_op_where)
        return BW_EMIT(vjp, "where", outcome, or_zero(vjp, inputs[1]), or_zero(vjp, inputs[2]));
    return BW_EMIT(vjp, "chain", bw_as_real(vjp, outcome), or_zero(vjp, inputs[other_factor(node)]));
}

static rates rates_of(bw_sweep *sweep, const cluster *group, bw_ssa *value, int steps);

/* Says whether any of them follows a corner. */
static bool find_input_rates(bw_sweep *sweep, const cluster *group, const bw_node *node, int steps,
                             rates found[]) {
    bool follows_corner = false;
    for (int input = 0; input < node->input_count; input++) {
        found[input] = rates_of(sweep, group, node->inputs[input], steps - 1);
        follows_corner = follows_corner || found[input].follows_corner;
    }
    return follows_corner;
}

/* Turns the rates that the rule has found into the true ones. */
static void turn_corner(bw_vjp *vjp, corner *self, const rates inputs[], const rates tested[], rates *own) {
    bw_ssa *is_at_corner = bw_is_at_corner(vjp, self->node), *gains[SIDES];
    for (int side = 0; side < SIDES; side++) {
        bw_ssa *usual = or_zero(vjp, own->sides[side]);
        bw_ssa *of_inputs[] = {inputs[0].sides[side], inputs[1].sides[side], inputs[2].sides[side]};
        bw_ssa *of_tested[] = {tested[0].sides[side], tested[1].sides[side]};
        bw_ssa *rate = bw_rate_at_corner(vjp, self->node, of_inputs, of_tested);
        own->sides[side] = BW_EMIT(vjp, "where", is_at_corner, rate, usual);
        gains[side] = BW_EMIT(vjp, "subtract", own->sides[side], usual);
    }
    if (own->follows_corner || !is_symmetric(self->node))
        self->excess =
            BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "subtract", gains[RIGHT], gains[LEFT]), bw_real(vjp, 0.5));
    own->follows_corner = true;
}

/* Only element-wise ways from the origin count. The others keep their conventions. */
static rates rates_of(bw_sweep *sweep, const cluster *group, bw_ssa *value, int steps) {
    bw_vjp *vjp = &sweep->vjp;
    value = bw_home_of(sweep, value);
    if (value == group->origin) return (rates){.sides = {bw_real(vjp, 1), bw_real(vjp, -1)}};
    bw_node *node = value->node;
    if (node == NULL || node->region != group->corners->node->region || value->id < group->origin->id ||
        steps == 0 || !is_step(sweep, node) || value->type->dtype != group->origin->type->dtype)
        return (rates){0};
    corner_facts *facts = bw_facts_of(sweep, value)->corners;
    if (facts->rates_in == group) return facts->rates;

    corner *turning = facts->corner != NULL && facts->corner->cluster == group ? facts->corner : NULL;
    rates inputs[3] = {0}, tested[2] = {0}, own = {0};
    own.follows_corner = find_input_rates(sweep, group, node, steps, inputs);
    if (turning != NULL) find_input_rates(sweep, group, turning->test, steps, tested);
    bw_node *running = vjp->node;
    vjp->node = node;
    for (int side = 0; side < SIDES; side++)
        own.sides[side] = rate_by_rule(vjp, inputs, side);
    /* Without a rate that comes through its inputs, the origin may have no total in this region. */
    const bool moves = inputs[0].sides[RIGHT] || inputs[1].sides[RIGHT] || inputs[2].sides[RIGHT];
    if (turning != NULL && moves) turn_corner(vjp, turning, inputs, tested, &own);
    vjp->node = running;
    facts->rates_in = group;
    return facts->rates = own;
}

static bw_ssa *is_crowded(bw_vjp *vjp, cluster *group) {
    if (group->is_crowded != NULL) return group->is_crowded;
    bw_ssa *is_at_one = bw_is_at_corner(vjp, group->corners->node);
    for (const corner *other = group->corners->next; other != NULL; other = other->next) {
        bw_ssa *is_at_other = bw_is_at_corner(vjp, other->node);
        bw_ssa *is_at_both = BW_EMIT(vjp, "bitwise_and", is_at_one, is_at_other);
        group->is_crowded = group->is_crowded == NULL
                                ? is_at_both
                                : BW_EMIT(vjp, "bitwise_or", group->is_crowded, is_at_both);
        is_at_one = BW_EMIT(vjp, "bitwise_or", is_at_one, is_at_other);
    }
    return group->is_crowded;
}

/* A mean of slopes says nothing of curvature, so the next derivative is NaN wherever the corner counts. */
static bw_ssa *unknown_curvature(bw_sweep *sweep, cluster *group, const rates *own, bw_ssa *bend) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa *turn = BW_EMIT(vjp, "add", or_zero(vjp, own->sides[RIGHT]), or_zero(vjp, own->sides[LEFT]));
    bw_ssa *doubt = BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_real(vjp, NAN));
    if (bend != NULL) doubt = BW_EMIT(vjp, "add", doubt, bend);
    doubt = BW_EMIT(vjp, "stop_gradient", BW_EMIT(vjp, "chain", doubt, turn));
    return bw_unknown_slope(vjp, is_crowded(vjp, group), doubt,
                            bw_displacement(vjp, bw_fetch(sweep, group->origin)));
}

void bw_reverse_corner(bw_sweep *sweep, bw_ssa *bend) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa *result = vjp->node->results[0];
    const corner *self = bw_facts_of(sweep, result)->corners->corner;
    cluster *group = self->cluster;
    const rates own = rates_of(sweep, group, result, MAX_STEPS);
    if (own.sides[RIGHT] == NULL) return;
    if (vjp->is_differentiated)
        bw_accumulate(sweep, group->origin, unknown_curvature(sweep, group, &own, bend));
    if (self->excess == NULL) return;
    bw_ssa *share = BW_EMIT(vjp, "chain", vjp->adjoints[0], BW_EMIT(vjp, "stop_gradient", self->excess));
    /* An infinite slope on one side is what `where(x > 0, sqrt(abs(x)), 0)` is written to keep out. */
    bw_ssa *counts = BW_EMIT(vjp, "bitwise_and", is_crowded(vjp, group), BW_EMIT(vjp, "isfinite", share));
    bw_accumulate(sweep, group->origin, BW_EMIT(vjp, "where", counts, share, bw_real(vjp, 0)));
}
