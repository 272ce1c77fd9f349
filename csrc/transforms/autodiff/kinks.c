/* A function can be smooth although one of its steps is not, as `abs(x) ** 2` and `cos(norm(x))` are at zero.
 * There the chain rule meets a zero adjoint with an arbitrary or infinite slope, and would give a plausible
 * wrong number. So some values get *shadows*, which collect further kinds of adjoint for the step to use:
 *
 * BW_SQUARE  The adjoint of the value's square, which can skip the root that made the value.
 * BW_BEND    NaN where the value's adjoint changes with the value, and zero elsewhere.
 * BW_TOUCH   NaN where the value is at a corner that it may touch without crossing, as in `abs(x * x)`. */
#include <math.h>

#include "ir/functions.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"
#include "ops/rules.h"
#include "transforms/autodiff/sweep.h"

static bool has_trait(const bw_node *node, unsigned trait) {
    return (node->op->traits & trait) != 0;
}

static bool is_active(bw_sweep *sweep, bw_ssa *value) {
    return bw_facts_of(sweep, bw_home_of(sweep, value))->is_active;
}

static bool is_active_product(bw_sweep *sweep, const bw_node *node) {
    return is_active(sweep, node->inputs[0]) && is_active(sweep, node->inputs[1]);
}

bw_ssa *bw_shadow_of(bw_sweep *sweep, bw_ssa *value, bw_shadow kind) {
    return bw_facts_of(sweep, bw_home_of(sweep, value))->shadows[kind];
}

/* A shadow is no part of the graph. It is a name with the value's type, under which an adjoint is kept. */
static void add_shadow(bw_sweep *sweep, bw_ssa *value, bw_shadow kind) {
    value = bw_home_of(sweep, value);
    if (!bw_facts_of(sweep, value)->is_active || bw_shadow_of(sweep, value, kind) != NULL) return;
    bw_ssa *shadow = bw_sweep_alloc(sweep, 1, sizeof *shadow);
    if (shadow == NULL) return;
    bw_graph *graph = sweep->vjp.builder->graph;
    *shadow = (bw_ssa){
        .type = value->type, .region = value->region, .id = graph->ssa_count++, .position = value->position};
    bw_facts_of(sweep, shadow)->is_active = true;
    bw_facts_of(sweep, shadow)->shadow_kind = kind;
    sweep->finding_count++;
    bw_facts_of(sweep, value)->shadows[kind] = shadow;
}

static bool bends(bw_sweep *sweep, const bw_node *node, int input) {
    return bw_shadow_of(sweep, node->inputs[input], BW_BEND) != NULL;
}

static bool any_input_bends(bw_sweep *sweep, const bw_node *node) {
    for (int input = 0; input < node->input_count; input++)
        if (bends(sweep, node, input)) return true;
    return false;
}

/* ---- Finding ---- */

/* The input whose elements the op passes on, or NULL. */
static bw_ssa *rearranged_input(const bw_node *node) {
    if (node->op == &bw_op_surrogate) return node->inputs[1];
    if (!has_trait(node, BW_TRAIT_REARRANGES)) return NULL;
    return bw_is_complex(node->inputs[0]) && !bw_is_complex(node->results[0]) ? NULL : node->inputs[0];
}

static bool is_product(const bw_node *node) {
    return node->op == &bw_op_multiply || node->op == &bw_op_py_multiply;
}

static bool is_root(const bw_node *node) {
    return has_trait(node, BW_TRAIT_ROOT);
}

/* The first input, if the op squares it. */
static bw_ssa *squared_input(bw_sweep *sweep, const bw_node *node) {
    if (is_product(node))
        return bw_home_of(sweep, node->inputs[0]) == bw_home_of(sweep, node->inputs[1]) ? node->inputs[0]
                                                                                        : NULL;
    const bool is_power = has_trait(node, BW_TRAIT_POWER);
    return is_power && bw_known_real(node->inputs[1]) == 2 ? node->inputs[0] : NULL;
}

/* Adds shadows from the value back to the root that it comes from, if there is one. */
static bool shadow_back_to_root(bw_sweep *sweep, bw_ssa *value, int depth) {
    value = bw_home_of(sweep, value);
    const bw_node *node = value->node;
    if (node == NULL || depth == 0 || !bw_facts_of(sweep, value)->is_active) return false;
    bw_ssa *source = rearranged_input(node);
    const bool is_found = source != NULL ? shadow_back_to_root(sweep, source, depth - 1)
                                         : is_root(node) && !any_input_bends(sweep, node);
    if (is_found) add_shadow(sweep, value, BW_SQUARE);
    return is_found;
}

/* As in `sqrt(variance + 1e-5)`. */
static bool is_kept_from_zero(const bw_ssa *value) {
    const bw_node *node = value->node;
    return node != NULL && node->op == &bw_op_add &&
           (bw_known_real(node->inputs[0]) > 0 || bw_known_real(node->inputs[1]) > 0);
}

enum { TERM_QUADRATIC = 1, TERM_LINEAR_MAP = 2, TERM_GRAM = 4, TERM_OTHER = 8 };

/* The kinds of term that the value adds up. */
static int terms_of(bw_sweep *sweep, bw_ssa *value, int depth) {
    value = bw_home_of(sweep, value);
    if (!is_active(sweep, value)) return 0;
    const bw_node *node = value->node;
    if (node == NULL || depth == 0) return TERM_OTHER;
    if (squared_input(sweep, node) != NULL) return TERM_QUADRATIC;
    if (node->op == &bw_op_matmul && !is_active_product(sweep, node)) return TERM_LINEAR_MAP;
    if (node->op == &bw_op_matmul) return TERM_QUADRATIC | (value->type->rank >= 2 ? TERM_GRAM : 0);
    if (node->op == &bw_op_multiply && is_active_product(sweep, node)) return TERM_OTHER;
    if (node->op == &bw_op_reduce_sum) {
        const bw_node *summed = bw_home_of(sweep, node->inputs[0])->node;
        if (summed != NULL && summed->op == &bw_op_multiply && is_active_product(sweep, summed))
            return TERM_QUADRATIC;
    }
    bw_ssa *source =
        node->op == &bw_op_reduce_sum || node->op == &bw_op_divide ? node->inputs[0] : rearranged_input(node);
    if (source != NULL) return terms_of(sweep, source, depth - 1);
    if (!has_trait(node, BW_TRAIT_HOMOGENEOUS)) return TERM_OTHER;
    int terms = 0;
    for (int input = 0; input < node->input_count; input++)
        terms |= terms_of(sweep, node->inputs[input], depth - 1);
    return terms;
}

/* Whether the op makes a distance or an angle of inner products. Their slope at 0 is 0 by convention. */
static bool is_distance(bw_sweep *sweep, const bw_node *node) {
    return (terms_of(sweep, node->inputs[0], 10) & ~(TERM_LINEAR_MAP | TERM_GRAM)) == TERM_QUADRATIC;
}

/* The exponent of a root or a power: NaN if it is known only at run time, and 1 for other ops. */
static double exponent_of(const bw_node *node) {
    if (node->op == &bw_op_sqrt) return 0.5;
    if (node->op == &bw_op_cbrt) return 1.0 / 3;
    return has_trait(node, BW_TRAIT_POWER) ? bw_known_real(node->inputs[1]) : 1;
}

bool bw_is_high_root(const bw_node *node) {
    const double exponent = exponent_of(node);
    return isnan(exponent) || (exponent > 0 && exponent < 0.5);
}

/* A corner matters only to a second derivative. */
bw_ssa *bw_kinked_result(bw_sweep *sweep, const bw_node *node) {
    const bool is_differentiated = sweep->request->is_differentiated;
    if (node->op == &bw_op_cbrt) return node->results[0];
    if (node->op == &bw_op_sqrt || has_trait(node, BW_TRAIT_POWER)) {
        const double exponent = exponent_of(node);
        if (exponent <= 0 || exponent >= 1 || is_kept_from_zero(node->inputs[0])) return NULL;
    } else if (!has_trait(node, BW_TRAIT_STEEP)) {
        if (!is_differentiated) return NULL;
        if (node->op == &bw_op_svd) return node->results[1];
        const bool has_corner = is_root(node) || has_trait(node, BW_TRAIT_CORNER);
        return has_corner ? node->results[0] : NULL;
    }
    return is_differentiated || !is_distance(sweep, node) ? node->results[0] : NULL;
}

static bool is_elementwise(const bw_node *node) {
    return has_trait(node, BW_TRAIT_ELEMENTWISE) || node->op == &bw_op_with_slope ||
           (node->op->vjp == bw_vjp_scalar_op && node->op != &bw_op_py_remainder);
}

/* Whether each element of the result is made from one element of each input. */
static bool passes_bends_on(const bw_node *node) {
    if (bw_op_is_reduction(node->op) && node->op != &bw_op_reduce_prod) {
        for (int i = 1; i < node->attr_count; i++)
            if (node->inputs[0]->type->shape[node->attrs[i]] != 1) return false;
        return true;
    }
    return is_elementwise(node) || rearranged_input(node) != NULL || has_trait(node, BW_TRAIT_MOVES_ELEMENTS);
}

static void follow(bw_sweep *sweep, bw_ssa *from, bw_ssa *to) {
    if (bw_shadow_of(sweep, from, BW_BEND) != NULL) add_shadow(sweep, to, BW_BEND);
    if (bw_shadow_of(sweep, from, BW_TOUCH) != NULL) add_shadow(sweep, to, BW_TOUCH);
}

static void find_in_cond(bw_sweep *sweep, const bw_node *cond) {
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < cond->result_count; i++)
            follow(sweep, cond->regions[side]->yields.items[i], cond->results[i]);
}

static void find_in_loop(bw_sweep *sweep, const bw_node *loop) {
    const bw_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        follow(sweep, loop->inputs[i + 1], body->parameters.items[i]);
        follow(sweep, body->yields.items[i + 1], body->parameters.items[i]);
        follow(sweep, body->parameters.items[i], loop->results[i]);
    }
}

static void find_in_entry(bw_sweep *sweep, const bw_node *node) {
    const bw_region *body = bw_function_entered_by(node)->regions[0];
    for (int i = 0; i < node->input_count; i++)
        follow(sweep, node->inputs[i], body->parameters.items[i]);
    for (int i = 0; i < node->result_count; i++)
        follow(sweep, body->yields.items[i], node->results[i]);
}

/* Whether the op is an even function, whose zero is a minimum under any root, as in a p-norm. */
static bool is_even(bw_sweep *sweep, const bw_node *node) {
    if (is_root(node) || squared_input(sweep, node) != NULL || fmod(exponent_of(node), 2) == 0) return true;
    if (exponent_of(node) == 1) return false;
    const bw_node *base = bw_home_of(sweep, node->inputs[0])->node;
    return base != NULL && is_root(base);
}

static bool is_under_root(bw_sweep *sweep, const bw_ssa *value) {
    return bw_facts_of(sweep, value)->is_under_root;
}

static void mark_under_root_if(bw_sweep *sweep, bw_ssa *value, bool leads_to_root) {
    value = bw_home_of(sweep, value);
    if (!leads_to_root || !is_active(sweep, value) || is_under_root(sweep, value)) return;
    if (value->node != NULL && is_even(sweep, value->node)) return;
    bw_facts_of(sweep, value)->is_under_root = true;
    sweep->finding_count++;
}

static void mark_inputs_under_root(bw_sweep *sweep, const bw_node *node, int result) {
    const bool is_marked = is_under_root(sweep, node->results[result]);
    if (node->op == &bw_op_cond) {
        for (int side = 0; side < 2; side++)
            mark_under_root_if(sweep, node->regions[side]->yields.items[result], is_marked);
    } else if (node->op == &bw_op_while) {
        bw_ssa *carried = node->regions[0]->parameters.items[result];
        mark_under_root_if(sweep, carried, is_marked);
        mark_under_root_if(sweep, node->regions[0]->yields.items[result + 1], is_under_root(sweep, carried));
        mark_under_root_if(sweep, node->inputs[result + 1], is_under_root(sweep, carried));
    } else if (bw_enters_function(node)) {
        const bw_region *body = bw_function_entered_by(node)->regions[0];
        mark_under_root_if(sweep, body->yields.items[result], is_marked);
        for (int input = 0; input < node->input_count; input++)
            mark_under_root_if(sweep, node->inputs[input],
                               is_under_root(sweep, body->parameters.items[input]));
    } else {
        for (int input = 0; input < node->input_count; input++)
            mark_under_root_if(sweep, node->inputs[input],
                               is_marked || (input == 0 && bw_is_high_root(node)));
    }
}

/* A root above the second can undo a zero slope, as in `cbrt(x**3)`. Marks the steps that lead to one. */
static void mark_nodes_under_root(bw_sweep *sweep, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = last; node != NULL; node = node == first ? NULL : node->previous) {
        for (int result = 0; result < node->result_count; result++)
            mark_inputs_under_root(sweep, node, result);
        for (int i = 0; i < node->region_count; i++)
            mark_nodes_under_root(sweep, node->regions[i]->first, node->regions[i]->last);
    }
}

/* The earliest value of which this one is a function alone, within a few steps. */
static bw_ssa *sole_source(bw_sweep *sweep, bw_ssa *value, int depth) {
    value = bw_home_of(sweep, value);
    const bw_node *node = value->node;
    if (node == NULL || node->region_count > 0 || depth == 0 || bw_facts_of(sweep, value)->is_source ||
        !(is_elementwise(node) || node->op == &bw_op_matmul || rearranged_input(node) != NULL))
        return value;
    bw_ssa *sole = NULL;
    for (int input = 0; input < node->input_count; input++) {
        if (!is_active(sweep, node->inputs[input])) continue;
        bw_ssa *source = sole_source(sweep, node->inputs[input], depth - 1);
        if (sole != NULL && sole != source) return value;
        sole = source;
    }
    return sole != NULL ? sole : value;
}

/* Whether the result can reach an extreme, and turn back there. */
static bool may_turn_back(bw_sweep *sweep, const bw_node *node) {
    if (is_product(node) || node->op == &bw_op_matmul)
        return is_active_product(sweep, node) &&
               sole_source(sweep, node->inputs[0], 4) == sole_source(sweep, node->inputs[1], 4);
    return has_trait(node, BW_TRAIT_STATIONARY) || !(exponent_of(node) <= 1);
}

/* Roots and divisors end the search, so that a normalised layer has no such shadows. */
static void find_touch(bw_sweep *sweep, const bw_node *node) {
    if (may_turn_back(sweep, node)) add_shadow(sweep, node->results[0], BW_TOUCH);
    if (exponent_of(node) < 1 || !(passes_bends_on(node) || node->op == &bw_op_reduce_sum)) return;
    const int count = node->op == &bw_op_divide ? 1 : node->input_count;
    for (int input = 0; input < count; input++)
        if (bw_shadow_of(sweep, node->inputs[input], BW_TOUCH) != NULL)
            add_shadow(sweep, node->results[0], BW_TOUCH);
}

static void find_in_op(bw_sweep *sweep, const bw_node *node) {
    if (node->result_count == 0) return;
    bw_facts *facts = bw_facts_of(sweep, node->results[0]);
    bw_ssa *squared = facts->is_active ? squared_input(sweep, node) : NULL;
    if (sweep->has_corner && sweep->request->is_differentiated && facts->is_active) find_touch(sweep, node);
    facts->is_square_of_root = squared != NULL && shadow_back_to_root(sweep, squared, 16);
    if (facts->is_square_of_root) return;
    bw_ssa *kinked = bw_kinked_result(sweep, node);
    if (kinked != NULL && bw_is_high_root(node)) sweep->has_high_root = true;
    if (kinked != NULL)
        add_shadow(sweep, kinked, BW_BEND);
    else if ((any_input_bends(sweep, node) && passes_bends_on(node)) ||
             (sweep->request->is_differentiated && bw_may_cancel(sweep, node)))
        add_shadow(sweep, node->results[0], BW_BEND);
}

static void find_in_nodes(bw_sweep *sweep, const bw_node *first, const bw_node *last) {
    for (const bw_node *node = first; node != NULL; node = node == last ? NULL : node->next) {
        for (int i = 0; i < node->region_count; i++)
            find_in_nodes(sweep, node->regions[i]->first, node->regions[i]->last);
        if (node->op == &bw_op_cond) find_in_cond(sweep, node);
        if (node->op == &bw_op_while) find_in_loop(sweep, node);
        if (bw_enters_function(node))
            find_in_entry(sweep, node);
        else if (node->region_count == 0)
            find_in_op(sweep, node);
    }
}

void bw_find_kinks(bw_sweep *sweep) {
    int known = 0;
    do {
        known = sweep->finding_count;
        find_in_nodes(sweep, sweep->first, sweep->last);
        mark_nodes_under_root(sweep, sweep->first, sweep->last);
    } while (sweep->finding_count > known);
}

/* ---- Reversing ---- */

static bw_ssa *collected(bw_sweep *sweep, const bw_ssa *value, bw_shadow kind) {
    const bw_ssa *shadow = bw_facts_of(sweep, value)->shadows[kind];
    return shadow == NULL ? NULL : bw_facts_of(sweep, shadow)->adjoint;
}

bw_ssa *bw_bend_of(bw_vjp *vjp, int result) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    if (sweep->shadow != BW_NO_SHADOW || bw_kinked_result(sweep, vjp->node) == NULL) return NULL;
    bw_ssa *bend = collected(sweep, vjp->node->results[result], BW_BEND);
    return bend == NULL ? NULL : BW_EMIT(vjp, "stop_gradient", bend);
}

bool bw_is_flat_under_root(bw_vjp *vjp) {
    bw_sweep *sweep = bw_sweep_of(vjp);
    const bw_node *node = vjp->node;
    if (sweep->shadow != BW_NO_SHADOW || !bw_facts_of(sweep, node->results[0])->is_under_root) return false;
    if (is_product(node)) return is_active_product(sweep, node);
    return has_trait(node, BW_TRAIT_POWER) || has_trait(node, BW_TRAIT_STATIONARY);
}

void bw_pass_shadows(bw_sweep *sweep, const bw_ssa *result, bw_ssa *yielded) {
    for (bw_shadow kind = 0; kind < BW_SHADOW_COUNT; kind++) {
        bw_ssa *adjoint = collected(sweep, result, kind), *shadow = bw_shadow_of(sweep, yielded, kind);
        if (adjoint != NULL && shadow != NULL) bw_accumulate(sweep, shadow, adjoint);
    }
}

/* Runs the node's own rule, from the shadow of its result to those of its inputs. */
static void pass_back(bw_sweep *sweep, bw_ssa *adjoint, bw_shadow kind) {
    bw_vjp *vjp = &sweep->vjp;
    bw_ssa *own = vjp->adjoints[0];
    vjp->adjoints[0] = adjoint;
    sweep->shadow = kind;
    vjp->node->op->vjp(vjp);
    sweep->shadow = BW_NO_SHADOW;
    vjp->adjoints[0] = own;
}

/* Whether the op's slope for an input changes with the inputs that bend. */
static bool is_curved(bw_sweep *sweep, const bw_node *node, int input) {
    if (has_trait(node, BW_TRAIT_BILINEAR)) return bends(sweep, node, 1 - input);
    if (node->op == &bw_op_divide || node->op == &bw_op_py_divide) return bends(sweep, node, 1);
    if (!is_elementwise(node)) return node->op == &bw_op_reduce_prod || node->op == &bw_op_length;
    if (node->op == &bw_op_absolute || node->op == &bw_op_sign) return bw_is_complex(node->inputs[0]);
    return !has_trait(node, BW_TRAIT_PIECEWISE_LINEAR);
}

bool bw_is_curved_after_kink(bw_sweep *sweep, const bw_node *node, int input) {
    return bends(sweep, node, input) && is_curved(sweep, node, input);
}

/* NaN, of an input's dtype, where the adjoint is not zero. */
static bw_ssa *doubt_for(bw_vjp *vjp, int input) {
    return BW_EMIT(vjp, "chain", vjp->adjoints[0], bw_number(vjp, bw_input_type(vjp, input)->dtype, NAN));
}

/* NaN where the op's curvature counts. */
static bw_ssa *own_bend(bw_vjp *vjp, int input) {
    bw_ssa *bend = doubt_for(vjp, input);
    if (!is_elementwise(vjp->node)) return bw_fit(vjp, bend, &(bw_sizes){0});
    if (input != 0 || !has_trait(vjp->node, BW_TRAIT_POWER)) return bend;
    /* A power above 2 flattens a corner or a square root, but not a higher root. */
    bw_sweep *sweep = bw_sweep_of(vjp);
    const bw_node *base = bw_home_of(sweep, vjp->node->inputs[0])->node;
    if (sweep->has_high_root && (base == NULL || base->op != &bw_op_absolute)) return bend;
    bw_ssa *is_flat =
        BW_EMIT(vjp, "bitwise_and", BW_EMIT(vjp, "equal", bw_saved_input(vjp, 0), bw_real(vjp, 0)),
                BW_EMIT(vjp, "greater", bw_saved_input(vjp, 1), bw_real(vjp, 2)));
    return BW_EMIT(vjp, "where", is_flat, bw_real(vjp, 0), bend);
}

/* A kink may have a slope of zero by convention. That is no mask for an earlier one, as in `abs(norm(x))`. */
static void pass_through_kink(bw_sweep *sweep, bw_node *node, bw_ssa *bend) {
    bw_vjp *vjp = &sweep->vjp;
    if (!is_root(node) && bw_corner_test(node) != node) return;
    bw_ssa *is_kink = is_root(node) ? BW_EMIT(vjp, "equal", bw_saved_result(vjp, 0), bw_real(vjp, 0))
                                    : bw_is_at_corner(vjp, node);
    bend = BW_EMIT(vjp, "where", is_kink, bend, bw_real(vjp, 0));
    if (!is_elementwise(node)) bend = bw_fit(vjp, bend, &(bw_sizes){0});
    for (int input = 0; input < node->input_count; input++) {
        if (!bends(sweep, node, input)) continue;
        bw_ssa *one = bw_number(vjp, bw_input_type(vjp, input)->dtype, 1);
        bw_accumulate(sweep, bw_shadow_of(sweep, node->inputs[input], BW_BEND),
                      BW_EMIT(vjp, "chain", bend, one));
    }
}

static void reverse_bends(bw_sweep *sweep, bw_node *node) {
    bw_ssa *bend = collected(sweep, node->results[0], BW_BEND);
    if (bend != NULL && passes_bends_on(node)) pass_back(sweep, bend, BW_BEND);
    if (bend != NULL) pass_through_kink(sweep, node, bend);
    if (sweep->vjp.adjoints[0] == NULL) return;
    for (int input = 0; input < node->input_count; input++)
        if (bw_is_curved_after_kink(sweep, node, input))
            bw_accumulate(sweep, bw_shadow_of(sweep, node->inputs[input], BW_BEND),
                          own_bend(&sweep->vjp, input));
}

static bool is_tested(const bw_node *test, const bw_ssa *value) {
    return test != NULL && (test->inputs[0] == value || test->inputs[test->input_count - 1] == value);
}

/* A matrix of squared distances is clipped at 0 against rounding, and its diagonal never leaves that corner.
 */
bool bw_may_touch_corner(bw_sweep *sweep, bw_node *node, int input) {
    bw_ssa *value = node->inputs[input];
    return bw_shadow_of(sweep, value, BW_TOUCH) != NULL && is_tested(bw_corner_test(node), value) &&
           (terms_of(sweep, value, 10) & TERM_GRAM) == 0;
}

static void doubt_corner(bw_sweep *sweep, bw_node *node, int input) {
    bw_vjp *vjp = &sweep->vjp;
    if (!bw_may_touch_corner(sweep, node, input)) return;
    bw_ssa *shadow = bw_shadow_of(sweep, node->inputs[input], BW_TOUCH);
    bw_ssa *doubt = doubt_for(vjp, input);
    bw_accumulate(sweep, shadow, BW_EMIT(vjp, "where", bw_is_at_corner(vjp, node), doubt, bw_real(vjp, 0)));
}

/* Which side of such a corner counts depends on the curvature before it, which is therefore unknown. */
static void doubt_curvature(bw_sweep *sweep, const bw_node *node, bw_ssa *touch) {
    bw_vjp *vjp = &sweep->vjp;
    touch = BW_EMIT(vjp, "stop_gradient", is_elementwise(node) ? touch : bw_fit(vjp, touch, &(bw_sizes){0}));
    if (bw_facts_of(sweep, node->results[0])->is_square_of_root) {
        bw_ssa *is_zero = BW_EMIT(vjp, "equal", bw_saved_input(vjp, 0), bw_real(vjp, 0));
        bw_accumulate(sweep, bw_shadow_of(sweep, node->inputs[0], BW_SQUARE),
                      BW_EMIT(vjp, "where", is_zero, touch, bw_real(vjp, 0)));
        return;
    }
    for (int input = 0; input < node->input_count; input++)
        if (bw_wants(vjp, input))
            bw_give(vjp, input,
                    BW_EMIT(vjp, "chain", touch, bw_displacement(vjp, bw_saved_input(vjp, input))));
}

static void reverse_touches(bw_sweep *sweep, bw_node *node) {
    bw_ssa *touch = collected(sweep, node->results[0], BW_TOUCH);
    if (touch != NULL && may_turn_back(sweep, node))
        doubt_curvature(sweep, node, touch);
    else if (touch != NULL)
        pass_back(sweep, touch, BW_TOUCH);
    for (int input = 0; input < node->input_count && sweep->vjp.adjoints[0] != NULL; input++)
        doubt_corner(sweep, node, input);
}

void bw_reverse_square(bw_vjp *vjp, bw_ssa *of_square) {
    if (vjp->node->op == &bw_op_length)
        bw_vjp_squared_length(vjp, of_square);
    else
        bw_vjp_squared_root(vjp, (bw_scalar_op)vjp->node->op->variant, of_square);
}

bool bw_reverse_shadows(bw_sweep *sweep, bw_node *node) {
    if (node->result_count == 0 || node->region_count > 0 || node->rule != NULL || bw_is_call(node))
        return false;
    bw_vjp *vjp = &sweep->vjp;
    reverse_touches(sweep, node);
    if (vjp->adjoints[0] != NULL && bw_may_cancel(sweep, node))
        bw_reverse_corner(sweep, collected(sweep, node->results[0], BW_BEND));
    if (bw_facts_of(sweep, node->results[0])->is_square_of_root) {
        if (vjp->adjoints[0] != NULL)
            bw_accumulate(sweep, bw_shadow_of(sweep, node->inputs[0], BW_SQUARE), vjp->adjoints[0]);
        return true;
    }
    bw_ssa *of_square = collected(sweep, node->results[0], BW_SQUARE);
    if (of_square != NULL && !is_root(node))
        pass_back(sweep, of_square, BW_SQUARE);
    else if (of_square != NULL)
        bw_reverse_square(vjp, of_square);
    if (any_input_bends(sweep, node)) reverse_bends(sweep, node);
    return false;
}
