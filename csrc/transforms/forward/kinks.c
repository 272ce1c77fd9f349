/* Keeps a step that is not smooth from giving a plausible wrong tangent. The reverse sweep's search says
 * which values follow such a step: see autodiff/kinks.c and corners.c. Other nodes cost nothing here. */
#include <math.h>

#include "ops/registry.h"
#include "ops/rules.h"
#include "transforms/forward/pass.h"

static bool is_real(const bw_ssa *value) {
    return bw_dtype_is_float(value->type->dtype) && !value->type->is_list;
}

static bool is_real_scalar_op(const bw_node *node) {
    return node->op->vjp == bw_vjp_scalar_op && is_real(node->results[0]) &&
           is_real(node->inputs[node->input_count - 1]);
}

static bool note_kinks(void *context, const bw_node *node) {
    bw_forward *self = context;
    bw_sweep *sweep = &self->sweep;
    if (node->region_count > 0 || node->result_count == 0 || !bw_needs_tangent(self, node->results[0]))
        return true;
    if (bw_facts_of(sweep, node->results[0])->is_square_of_root) return true;
    for (int input = 0; input < node->input_count; input++)
        self->has_curve_after_kink |= bw_is_curved_after_kink(sweep, node, input);
    sweep->vjp.node = node->results[0]->node;
    self->has_flat_under_root |= bw_is_flat_under_root(&sweep->vjp);
    if (!bw_may_cancel(sweep, node)) return true;
    self->has_two_sides = true;
    const bw_node *test = bw_corner_test(sweep->vjp.node);
    for (int input = 0; input < test->input_count; input++) {
        bw_facts *facts = bw_facts_of(sweep, test->inputs[input]);
        facts->is_active = facts->is_varied;
    }
    return true;
}

void bw_prepare_kinks(bw_forward *self) {
    bw_find_corners(&self->sweep);
    bw_find_kinks(&self->sweep);
    if (bw_is_going(&self->sweep)) bw_visit_nodes(self->sweep.first, self->sweep.last, note_kinks, self);
    if (self->has_two_sides) bw_spread_activity(self);
}

/* ---- Squares of roots ---- */

static void rule_of_square(bw_vjp *vjp) {
    bw_reverse_square(vjp, vjp->adjoints[0]);
}

/* NULL if it is not known. Memory that is written may no longer hold the root. */
static bw_ssa *square_of(bw_forward *self, const bw_ssa *value) {
    return bw_written_set(self, value) != NULL ? NULL : bw_dual_of(self, value)->of_square;
}

static bw_ssa *square_passed_on(bw_forward *self, const bw_node *node) {
    if (node->op == &bw_op_surrogate) return square_of(self, node->inputs[1]);
    if (square_of(self, node->inputs[0]) == NULL) return NULL;
    if (node->op->vjp == bw_vjp_alias) return square_of(self, node->inputs[0]);
    bw_ssa **inputs = bw_sweep_alloc(&self->sweep, node->input_count, sizeof *inputs);
    if (inputs == NULL) return NULL;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == 0 ? square_of(self, node->inputs[0]) : node->inputs[i];
    return bw_emit_again(self, inputs);
}

bw_ssa *bw_push_square(bw_forward *self) {
    bw_sweep *sweep = &self->sweep;
    const bw_node *node = sweep->vjp.node;
    bw_ssa *result = node->results[0], *found = NULL;
    if (bw_facts_of(sweep, result)->is_square_of_root) {
        const bool is_product = node->op == &bw_op_multiply;
        return is_product && square_of(self, node->inputs[1]) == NULL ? NULL
                                                                      : square_of(self, node->inputs[0]);
    }
    if (bw_shadow_of(sweep, result, BW_SQUARE) == NULL) return NULL;
    if ((node->op->traits & BW_TRAIT_ROOT) == 0) {
        found = square_passed_on(self, node);
    } else {
        bw_transpose_rule(self, rule_of_square, &found);
        if (found != NULL) found = BW_EMIT(&sweep->vjp, "snapshot", found);
    }
    if (found != NULL) bw_dual_of(self, result)->of_square = bw_conform(sweep, found, result->type);
    return NULL;
}

/* ---- Corners that may cancel ---- */

static bw_ssa *towards_side(bw_forward *self, bw_ssa *tangent) {
    return tangent != NULL && self->side == BW_LEFT ? BW_EMIT(&self->sweep.vjp, "negative", tangent)
                                                    : tangent;
}

/* At the corner it takes the slope of the pass's side, unless a `where` is there to keep that out. */
static bw_ssa *one_sided(bw_forward *self, bw_ssa *usual) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_node *node = vjp->node;
    const bw_node *test = bw_corner_test(node);
    bw_ssa *inputs[3] = {NULL}, *tested[2] = {NULL};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = towards_side(self, bw_tangent_of(self, node->inputs[i]));
    for (int i = 0; i < test->input_count; i++)
        tested[i] = towards_side(self, bw_tangent_of(self, test->inputs[i]));
    bw_ssa *rate = towards_side(self, bw_rate_at_corner(vjp, node, inputs, tested));
    bw_ssa *counts = BW_EMIT(vjp, "bitwise_and", bw_is_at_corner(vjp, node), BW_EMIT(vjp, "isfinite", rate));
    return BW_EMIT(vjp, "where", counts, rate, usual);
}

/* ---- Zero times infinity ---- */

static bw_ssa *is_zero(bw_vjp *vjp, bw_ssa *x) {
    return BW_EMIT(vjp, "equal", x, bw_real(vjp, 0));
}

/* A value may be in written memory, which a checkpoint's replay finds only if an op reads it. */
static bw_ssa *displacement(bw_vjp *vjp, bw_ssa *x) {
    return bw_displacement(vjp, x->type->rank > 0 ? BW_EMIT(vjp, "snapshot", x) : x);
}

static bw_ssa *is_steep(bw_vjp *vjp, int input) {
    return BW_EMIT(vjp, "isinf", bw_scalar_share(vjp, input, bw_real(vjp, 1)));
}

/* After a kink, a slope that only happens to be zero must not hide that a tangent, or its own derivative, is
 * not finite. So there it counts as one that is too small to matter otherwise. A zero that has
 * cancelled an input of NaN is a mask's, though. */
static bw_ssa *past_zero_slope(bw_vjp *vjp, bw_ssa *total, bw_ssa *input, bw_ssa *tangent) {
    bw_ssa *slope = bw_real(vjp, total->type->dtype == BW_FLOAT32 ? 1e-25 : 1e-150);
    bw_ssa *change = displacement(vjp, tangent);
    if (vjp->node->op->vjp == bw_vjp_scalar_op) {
        bw_ssa *counts =
            BW_EMIT(vjp, "bitwise_and", is_zero(vjp, total), BW_EMIT(vjp, "equal", input, input));
        slope = BW_EMIT(vjp, "where", counts, slope, bw_real(vjp, 0));
    } else {
        change = bw_fit(vjp, change, &(bw_sizes){0});
    }
    return BW_EMIT(vjp, "add", total, BW_EMIT(vjp, "chain", slope, change));
}

/* A root above the second can undo the zero slope that made a tangent zero. */
static bw_ssa *unless_flattened(bw_vjp *vjp, bw_ssa *total, bw_ssa *tangent) {
    bw_ssa *is_unknown = BW_EMIT(vjp, "bitwise_and", is_zero(vjp, tangent), is_steep(vjp, 0));
    return BW_EMIT(vjp, "where", is_unknown, bw_real(vjp, NAN), total);
}

/* ---- The next derivative ---- */

/* Makes it NaN at a kink, if the input moves in both directions or its tangent changes. */
static bw_ssa *doubted(bw_forward *self, bw_ssa *total, bw_ssa *is_kink, bw_ssa *input) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_ssa *tangent = bw_tangent_of(self, input), *unknown = bw_real(vjp, NAN);
    if (tangent == NULL) return total;
    bw_ssa *motion =
        bw_unknown_slope(vjp, is_kink, BW_EMIT(vjp, "chain", tangent, unknown), displacement(vjp, input));
    bw_ssa *change = bw_unknown_slope(vjp, is_kink, unknown, displacement(vjp, tangent));
    bw_ssa *doubt = BW_EMIT(vjp, "add", motion, change);
    /* In a reverse sweep the adjoints that come here may cancel. A root there gets a bend, which cannot. */
    if (self->has_curve_after_kink) doubt = BW_EMIT(vjp, "add", doubt, BW_EMIT(vjp, "sqrt", doubt));
    return BW_EMIT(vjp, "add", total, doubt);
}

/* Likewise for a length, whose own rule has a derivative of NaN at zero. */
static bw_ssa *doubted_at_zero_length(bw_vjp *vjp, bw_ssa *total) {
    bw_ssa *doubt =
        BW_EMIT(vjp, "where", is_zero(vjp, vjp->node->results[0]), displacement(vjp, total), bw_real(vjp, 0));
    return BW_EMIT(vjp, "add", total, BW_EMIT(vjp, "sqrt", doubt));
}

static bool is_length(const bw_node *node) {
    return node->op == &bw_op_length || node->op == &bw_op_hypot ||
           (node->op == &bw_op_absolute && !is_real(node->inputs[0]));
}

/* Adds a zero that is curved in an input's tangent. A reverse sweep starts that bend from it. */
static bw_ssa *with_curve(bw_vjp *vjp, bw_ssa *total, bw_ssa *tangent) {
    bw_ssa *change =
        BW_EMIT(vjp, "where", BW_EMIT(vjp, "isfinite", tangent), displacement(vjp, tangent), bw_real(vjp, 0));
    bw_ssa *curve = BW_EMIT(vjp, "multiply", change, change);
    if (vjp->node->op->vjp != bw_vjp_scalar_op) curve = bw_fit(vjp, curve, &(bw_sizes){0});
    return BW_EMIT(vjp, "add", total, curve);
}

static bw_ssa *doubt_kinks(bw_forward *self, bw_ssa *total) {
    bw_sweep *sweep = &self->sweep;
    bw_vjp *vjp = &sweep->vjp;
    bw_node *node = vjp->node;
    const bw_node *test = bw_corner_test(node);
    if (bw_may_cancel(sweep, node)) {
        for (int i = 0; i < test->input_count; i++)
            total = doubted(self, total, bw_is_at_corner(vjp, node), test->inputs[i]);
    } else if (self->has_curve_after_kink && bw_kinked_result(sweep, node) != NULL) {
        bw_ssa *is_kink = test != NULL ? is_zero(vjp, node->results[0]) : is_steep(vjp, 0);
        total = doubted(self, total, is_kink, node->inputs[0]);
    }
    for (int i = 0; i < node->input_count; i++) {
        bw_ssa *tangent = bw_tangent_of(self, node->inputs[i]);
        if (tangent == NULL || !bw_may_touch_corner(sweep, node, i)) continue;
        bw_ssa *touches = BW_EMIT(vjp, "bitwise_and", bw_is_at_corner(vjp, node), is_zero(vjp, tangent));
        total = doubted(self, total, touches, node->inputs[i]);
    }
    return total;
}

bw_ssa *bw_mind_kinks(bw_forward *self, bw_ssa *tangent) {
    bw_sweep *sweep = &self->sweep;
    bw_vjp *vjp = &sweep->vjp;
    const bw_node *node = vjp->node;
    if (tangent == NULL || !is_real(node->results[0])) return tangent;
    for (int i = 0; i < node->input_count; i++) {
        bw_ssa *own = bw_tangent_of(self, node->inputs[i]);
        if (own == NULL || own->type->dtype != tangent->type->dtype ||
            !bw_is_curved_after_kink(sweep, node, i))
            continue;
        tangent = past_zero_slope(vjp, tangent, node->inputs[i], own);
        if (vjp->is_differentiated) tangent = with_curve(vjp, tangent, own);
    }
    if (vjp->is_differentiated && self->has_curve_after_kink && is_length(node))
        tangent = doubted_at_zero_length(vjp, tangent);
    if (!is_real_scalar_op(node)) return tangent;
    if (bw_may_cancel(sweep, node)) tangent = one_sided(self, tangent);
    bw_ssa *of_base = bw_tangent_of(self, node->inputs[0]);
    if (self->has_flat_under_root && of_base != NULL && bw_is_high_root(node))
        tangent = unless_flattened(vjp, tangent, of_base);
    return vjp->is_differentiated ? doubt_kinks(self, tangent) : tangent;
}
