/* Corners can cancel: `relu(x) - relu(-x)` is `x`, although each term has slope 0 at 0 by convention. So the
 * corners that are element-wise functions of the same few values, their *origins*, form a cluster. At an
 * element where two are met at once, each takes the mean of its slopes from the left and from the right of
 * each origin. That is the derivative if there is one. Those slopes are found forwards, and the origin is
 * given what the usual rule lacks. Corners in series, as in `clip`, are left to their rules, at no cost,
 * unless their constants say that they coincide. */
#include <math.h>
#include <string.h>

#include "ir/structure.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "ops/rules.h"
#include "transforms/autodiff/sweep.h"

enum { RIGHT, LEFT, SIDES, MAX_STEPS = 256 };

/* A value is its own origin if it mixes more than these, after more steps, or by a curved op. */
enum { MOST_ORIGINS = 3, MOST_STEPS_TO_MIX = 4 };

typedef struct corner {
    struct corner *next;
    struct cluster *cluster;
    bw_node *node, *test;
    bw_ssa *excess[MOST_ORIGINS]; /* of its mean slope over that of its rule; NULL if there is none */
} corner;

/* What all ways from the origins pass: their start, a corner, or a junction. */
typedef struct gate {
    bool is_junction;     /* ways meet here, and a corner lies on some */
    corner *first_behind; /* the first corner that tests what comes through it */
} gate;

/* Equal sets are one object, which is listed with its first member. */
typedef struct origins {
    struct origins *next;
    bw_ssa *members[MOST_ORIGINS]; /* by id */
    int count;
    gate start;
    struct cluster *cluster; /* the latest */
} origins;

/* Corners of one set of origins, region and shape. */
typedef struct cluster {
    const origins *origins;
    corner *corners;
    bool is_forked;     /* two of them may cancel */
    bw_ssa *is_crowded; /* where two are met at once */
} cluster;

/* The rates at which a value changes as one origin moves right and left. NULL is zero. */
typedef struct rates {
    bw_ssa *sides[SIDES];
    bool follows_corner; /* or else one is minus the other */
} rates;

/* How a value comes from its origins. */
typedef struct descent {
    origins *origins; /* NULL if it is its own */
    gate *gate;       /* the latest */
    int steps;
} descent;

typedef struct bw_corner_facts {
    descent descent;
    gate own_gate;
    corner *corner; /* that makes this value */
    origins *sets;  /* that it is the first of */
    rates rates[MOST_ORIGINS];
    const cluster *rates_in[MOST_ORIGINS];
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

/* The one object for a set with these members. NULL after a failure. */
static origins *interned(bw_sweep *sweep, const origins *wanted) {
    corner_facts *first = facts_of(sweep, wanted->members[0]);
    if (first == NULL) return NULL;
    for (origins *set = first->sets; set != NULL; set = set->next)
        if (memcmp(set->members, wanted->members, sizeof set->members) == 0) return set;
    origins *set = bw_sweep_alloc(sweep, 1, sizeof *set);
    if (set == NULL) return NULL;
    *set = *wanted;
    set->next = first->sets;
    return first->sets = set;
}

/* Says whether there was room. */
static bool add_origin(origins *set, bw_ssa *value) {
    int place = 0;
    while (place < set->count && set->members[place]->id < value->id)
        place++;
    if (place < set->count && set->members[place] == value) return true;
    if (set->count == MOST_ORIGINS) return false;
    for (int i = set->count++; i > place; i--)
        set->members[i] = set->members[i - 1];
    set->members[place] = value;
    return true;
}

/* What is known of an input within the region of its user. To that, any other value is its own origin. */
static descent seen_from(bw_sweep *sweep, const bw_region *region, bw_ssa *value) {
    value = bw_home_of(sweep, value);
    const corner_facts *facts = bw_facts_of(sweep, value)->corners;
    if (value->region == region && facts != NULL && facts->descent.origins != NULL) return facts->descent;
    origins *own = interned(sweep, &(origins){.members = {value}, .count = 1});
    return (descent){own, own != NULL ? &own->start : NULL, 0};
}

/* To the corners of more origins, those of fewer are ordinary steps. */
static gate *gate_within(origins *set, const descent *input) {
    return input->origins == set ? input->gate : &set->start;
}

/* The origins of the varied inputs together, and the gate that they share. Each may be NULL. */
static descent shared_by_inputs(bw_sweep *sweep, const bw_region *region, const bw_node *node) {
    descent seen[3], shared = {0};
    origins all = {0};
    int count = 0;
    for (int input = 0; input < node->input_count; input++) {
        if (!is_varied(sweep, node->inputs[input])) continue;
        const descent *own = &seen[count];
        seen[count++] = seen_from(sweep, region, node->inputs[input]);
        if (own->origins == NULL) return (descent){0};
        for (int i = 0; i < own->origins->count; i++)
            if (!add_origin(&all, own->origins->members[i])) return (descent){0};
        if (own->steps >= shared.steps) shared.steps = own->steps + 1;
    }
    shared.origins = count > 0 ? interned(sweep, &all) : NULL;
    const bool may_mix =
        (node->op->traits & BW_TRAIT_PIECEWISE_LINEAR) != 0 && shared.steps <= MOST_STEPS_TO_MIX;
    for (int i = 0; i < count && shared.origins != NULL; i++) {
        if (seen[i].origins != shared.origins && !may_mix) return (descent){0};
        gate *own = gate_within(shared.origins, &seen[i]);
        shared.gate = i == 0 || shared.gate == own ? own : NULL;
    }
    return shared;
}

/* What a corner gives at its tie, if that is a constant. Else NaN. */
static double value_at_tie(bw_sweep *sweep, const bw_node *node) {
    if (node->op == &bw_op_absolute) return 0;
    if (node->op == &bw_op_multiply || node->op == &bw_op_copysign) return NAN;
    const int last = node->input_count - 1;
    return bw_known_real(node->inputs[is_varied(sweep, node->inputs[last]) ? last - 1 : last]);
}

/* Whether its slope at the tie is that of a flat side, as in `relu`. No corner in series makes that wrong. */
static bool is_flat_at_tie(bw_sweep *sweep, const corner *self) {
    const bool holds = self->test->op == &bw_op_less_equal || self->test->op == &bw_op_greater_equal;
    return self->node->op == &bw_op_where && !is_varied(sweep, self->node->inputs[holds ? 1 : 2]);
}

/* What a value is when the corner before it is at its tie, if some arithmetic tells. Else NaN. */
static double value_after_tie(bw_sweep *sweep, bw_ssa *value, int steps) {
    value = bw_home_of(sweep, value);
    const bw_node *node = value->node;
    const corner_facts *facts = bw_facts_of(sweep, value)->corners;
    if (!is_varied(sweep, value) || facts == NULL || node == NULL || steps == 0) return bw_known_real(value);
    if (facts->corner != NULL) return is_flat_at_tie(sweep, facts->corner) ? NAN : value_at_tie(sweep, node);
    if (!is_step(sweep, node)) return NAN;
    const double first = value_after_tie(sweep, node->inputs[0], steps - 1);
    if (node->input_count != 2) return node->op == &bw_op_negative ? -first : NAN;
    const double second = value_after_tie(sweep, node->inputs[1], steps - 1);
    if (node->op == &bw_op_add) return first + second;
    if (node->op == &bw_op_subtract) return first - second;
    if (node->op == &bw_op_multiply) return first * second;
    return node->op == &bw_op_divide ? first / second : NAN;
}

/* As in `minimum(maximum(x, 0), 0)`. */
static bool coincides_in_series(bw_sweep *sweep, const corner *self) {
    enum { STEPS = 4 };
    const bw_node *test = self->test;
    const double bound = test->input_count == 1 ? 0 : value_after_tie(sweep, test->inputs[1], STEPS);
    return value_after_tie(sweep, test->inputs[0], STEPS) == bound && !is_flat_at_tie(sweep, self);
}

static void note_gates(bw_sweep *sweep, origins *set, corner *added) {
    const bw_node *test = added->test;
    for (int input = 0; input < test->input_count; input++) {
        if (!is_varied(sweep, test->inputs[input])) continue;
        const descent seen = seen_from(sweep, added->node->region, test->inputs[input]);
        gate *passed = gate_within(set, &seen);
        if (passed->first_behind == NULL || passed->first_behind->cluster != added->cluster)
            passed->first_behind = added;
        if (passed->is_junction || passed->first_behind->test != test) added->cluster->is_forked = true;
    }
    if (added->next != NULL && coincides_in_series(sweep, added)) added->cluster->is_forked = true;
}

static corner *add_corner(bw_sweep *sweep, bw_node *node, bw_node *test) {
    const bw_type *type = node->results[0]->type;
    origins *set = shared_by_inputs(sweep, node->region, test).origins;
    if (set == NULL || bw_dtype_is_complex(type->dtype)) return NULL;
    for (int i = 0; i < set->count; i++)
        if (set->members[i]->type->dtype != type->dtype) return NULL;
    corner *added = bw_sweep_alloc(sweep, 1, sizeof *added);
    if (added == NULL) return NULL;
    const bw_node *latest = set->cluster == NULL ? NULL : set->cluster->corners->node;
    if (latest == NULL || latest->region != node->region ||
        !bw_shapes_proven_equal(latest->results[0]->type, type))
        set->cluster = bw_sweep_alloc(sweep, 1, sizeof *set->cluster);
    if (set->cluster == NULL) return NULL;
    *added = (corner){.next = set->cluster->corners, .cluster = set->cluster, .node = node, .test = test};
    set->cluster->origins = set;
    set->cluster->corners = added;
    note_gates(sweep, set, added);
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
    const bool changes_dtype = node->inputs[node->input_count - 1]->type->dtype != result->type->dtype;
    if (changes_dtype) return;
    facts->descent = shared_by_inputs(sweep, node->region, node);
    facts->own_gate.is_junction = test == NULL && facts->descent.gate == NULL;
    if (test != NULL || facts->descent.gate == NULL) facts->descent.gate = &facts->own_gate;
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

static rates rates_of(bw_sweep *sweep, const cluster *group, int origin, bw_ssa *value, int steps);

/* Says whether any of them follows a corner. */
static bool find_input_rates(bw_sweep *sweep, const cluster *group, int origin, const bw_node *node,
                             int steps, rates found[]) {
    bool follows_corner = false;
    for (int input = 0; input < node->input_count; input++) {
        found[input] = rates_of(sweep, group, origin, node->inputs[input], steps - 1);
        follows_corner = follows_corner || found[input].follows_corner;
    }
    return follows_corner;
}

/* Turns the rates that the rule has found into the true ones. */
static void turn_corner(bw_vjp *vjp, corner *self, int origin, const rates inputs[], const rates tested[],
                        rates *own) {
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
        self->excess[origin] =
            BW_EMIT(vjp, "multiply", BW_EMIT(vjp, "subtract", gains[RIGHT], gains[LEFT]), bw_real(vjp, 0.5));
    own->follows_corner = true;
}

/* Only element-wise ways from the origin count. The others keep their conventions. */
static rates rates_of(bw_sweep *sweep, const cluster *group, int origin, bw_ssa *value, int steps) {
    bw_vjp *vjp = &sweep->vjp;
    value = bw_home_of(sweep, value);
    const bw_ssa *moving = group->origins->members[origin];
    if (value == moving) return (rates){.sides = {bw_real(vjp, 1), bw_real(vjp, -1)}};
    for (int other = 0; other < group->origins->count; other++)
        if (value == group->origins->members[other]) return (rates){0};
    bw_node *node = value->node;
    if (node == NULL || node->region != group->corners->node->region || value->id < moving->id ||
        steps == 0 || !is_step(sweep, node) || value->type->dtype != moving->type->dtype)
        return (rates){0};
    corner_facts *facts = bw_facts_of(sweep, value)->corners;
    if (facts->rates_in[origin] == group) return facts->rates[origin];

    corner *turning = facts->corner != NULL && facts->corner->cluster == group ? facts->corner : NULL;
    rates inputs[3] = {0}, tested[2] = {0}, own = {0};
    own.follows_corner = find_input_rates(sweep, group, origin, node, steps, inputs);
    if (turning != NULL) find_input_rates(sweep, group, origin, turning->test, steps, tested);
    bw_node *running = vjp->node;
    vjp->node = node;
    for (int side = 0; side < SIDES; side++)
        own.sides[side] = rate_by_rule(vjp, inputs, side);
    /* Without a rate that comes through its inputs, the origin may have no total in this region. */
    const bool moves = inputs[0].sides[RIGHT] || inputs[1].sides[RIGHT] || inputs[2].sides[RIGHT];
    if (turning != NULL && moves) turn_corner(vjp, turning, origin, inputs, tested, &own);
    vjp->node = running;
    facts->rates_in[origin] = group;
    return facts->rates[origin] = own;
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
static void doubt_curvature(bw_sweep *sweep, cluster *group, const rates own[], bw_ssa *bend) {
    bw_vjp *vjp = &sweep->vjp;
    const origins *set = group->origins;
    bw_ssa *turn = bw_real(vjp, 0);
    for (int i = 0; i < set->count; i++) {
        bw_ssa *sum =
            BW_EMIT(vjp, "add", or_zero(vjp, own[i].sides[RIGHT]), or_zero(vjp, own[i].sides[LEFT]));
        turn = BW_EMIT(vjp, "add", turn, BW_EMIT(vjp, "absolute", sum));
    }
    bw_ssa *doubt = BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_real(vjp, NAN));
    if (bend != NULL) doubt = BW_EMIT(vjp, "add", doubt, bend);
    doubt = BW_EMIT(vjp, "stop_gradient", BW_EMIT(vjp, "chain", doubt, turn));
    for (int i = 0; i < set->count; i++) {
        for (int j = 0; j < set->count && own[i].sides[RIGHT] != NULL; j++) {
            bw_ssa *moved = bw_displacement(vjp, bw_fetch(sweep, set->members[j]));
            bw_accumulate(sweep, set->members[i],
                          bw_unknown_slope(vjp, is_crowded(vjp, group), doubt, moved));
        }
    }
}

static void give_excess(bw_sweep *sweep, cluster *group, bw_ssa *origin, bw_ssa *excess) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa *share = BW_EMIT(vjp, "chain", vjp->adjoints[0], BW_EMIT(vjp, "stop_gradient", excess));
    /* An infinite slope on one side is what `where(x > 0, sqrt(abs(x)), 0)` is written to keep out. */
    bw_ssa *counts = BW_EMIT(vjp, "bitwise_and", is_crowded(vjp, group), BW_EMIT(vjp, "isfinite", share));
    bw_accumulate(sweep, origin, BW_EMIT(vjp, "where", counts, share, bw_real(vjp, 0)));
}

void bw_reverse_corner(bw_sweep *sweep, bw_ssa *bend) {
    bw_ssa *result = sweep->vjp.node->results[0];
    const corner *self = bw_facts_of(sweep, result)->corners->corner;
    cluster *group = self->cluster;
    rates own[MOST_ORIGINS] = {0};
    for (int origin = 0; origin < group->origins->count; origin++) {
        own[origin] = rates_of(sweep, group, origin, result, MAX_STEPS);
        if (self->excess[origin] != NULL)
            give_excess(sweep, group, group->origins->members[origin], self->excess[origin]);
    }
    if (sweep->vjp.is_differentiated) doubt_curvature(sweep, group, own, bend);
}
