/* The tangent of one op. No op has a rule for that: it is linear or bilinear, or its gradient rule serves,
 * as it is for an element-wise op and else transposed. */
#include "ir/structure.h"
#include "kernels/loops/indexed.h"
#include "kernels/loops/loops.h"
#include "ops/registry.h"
#include "ops/rules.h"
#include "transforms/autodiff/transpose.h"
#include "transforms/editing.h"
#include "transforms/forward/pass.h"

static bool has_trait(const bw_node *node, unsigned trait) {
    return (node->op->traits & trait) != 0;
}

static bool is_inexact(const bw_ssa *value) {
    return bw_dtype_is_inexact(value->type->dtype);
}

bool bw_is_linear(const bw_node *node) {
    const bw_op *op = node->op;
    if (op->vjp == bw_vjp_scatter)
        return node->attrs[0] == BW_SCATTER_REPLACE || node->attrs[0] == BW_SCATTER_ADD;
    if (op->vjp == bw_vjp_accumulate) return node->attrs[1] == 1 + BW_SUM;
    if (op->vjp == bw_vjp_alias || op->vjp == bw_vjp_stretch || op->vjp == bw_vjp_update) return true;
    if (op->vjp != NULL && has_trait(node, BW_TRAIT_REARRANGES | BW_TRAIT_LISTS | BW_TRAIT_COLLECTS))
        return true;
    return op == &bw_op_concatenate || op == &bw_op_reduce_sum || op == &bw_op_where || op == &bw_op_part ||
           op == &bw_op_with_part || op == &bw_op_real || op == &bw_op_imag || op == &bw_op_complex ||
           op == &bw_op_conjugate;
}

/* ---- Zeros ---- */

static bw_ssa *zeros_like(void *vjp, bw_ssa *array) {
    return bw_zeros(vjp, array->type);
}

bw_ssa *bw_tangent_or_zeros(bw_forward *self, bw_ssa *value) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_ssa *tangent = bw_tangent_of(self, value);
    if (tangent != NULL) return tangent;
    if (bw_is_blank(value)) return value;
    return value->type->is_list ? bw_map_list(&self->sweep, value, zeros_like, vjp) : zeros_like(vjp, value);
}

/* An element of a constant direction may be known to be zero, which saves all that it would lead to. */
void bw_set_tangent(bw_forward *self, bw_ssa *value, bw_ssa *tangent) {
    const bool is_zero = tangent == NULL || bw_known_real(tangent) == 0;
    /* To a later sweep `fit` reads an array, so nothing may be stored through it. */
    if (!is_zero && bw_written_set(self, value) == NULL)
        tangent = bw_conform(&self->sweep, tangent, value->type);
    bw_dual_of(self, value)->tangent = is_zero ? NULL : tangent;
}

/* ---- The kinds of op ---- */

static bw_ssa *plus(bw_vjp *vjp, bw_ssa *total, bw_ssa *term) {
    if (total == NULL || term == NULL) return total != NULL ? total : term;
    return BW_EMIT(vjp, "add", total, term);
}

bw_ssa *bw_emit_again(bw_forward *self, bw_ssa *const inputs[]) {
    bw_vjp *vjp = &self->sweep.vjp;
    const bw_node *node = vjp->node;
    bw_ssa *results[BW_MAX_RESULTS] = {NULL};
    return BW_ATTEMPT(&self->sweep, bw_build_op(vjp->builder, node->op, inputs, node->input_count,
                                                node->attrs, node->attr_count, results, vjp->err))
               ? results[0]
               : vjp->stand_in;
}

static bw_ssa *push_linear(bw_forward *self, const bw_node *node) {
    bw_ssa **inputs = bw_sweep_alloc(&self->sweep, node->input_count, sizeof *inputs);
    if (inputs == NULL) return NULL;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] =
            is_inexact(node->inputs[i]) ? bw_tangent_or_zeros(self, node->inputs[i]) : node->inputs[i];
    return bw_emit_again(self, inputs);
}

/* An adjoint that only happens to be zero is on a path that was taken. */
static bw_ssa *push_mute(bw_forward *self, const bw_node *node) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_ssa *adjoint = node->inputs[1], *change = bw_tangent_of(self, adjoint);
    if (change != NULL)
        adjoint = BW_EMIT(vjp, "add", BW_EMIT(vjp, "absolute", adjoint), BW_EMIT(vjp, "absolute", change));
    return BW_EMIT(vjp, "mute", bw_tangent_or_zeros(self, node->inputs[0]), adjoint);
}

static bool is_product(const bw_node *node) {
    for (int i = 2; i < node->input_count; i++)
        if (is_inexact(node->inputs[i])) return false;
    return has_trait(node, BW_TRAIT_BILINEAR) && !has_trait(node, BW_TRAIT_ELEMENTWISE);
}

static bw_ssa *push_product(bw_forward *self, const bw_node *node) {
    bw_ssa **inputs = bw_sweep_alloc(&self->sweep, node->input_count, sizeof *inputs), *total = NULL;
    for (int factor = 0; factor < 2 && inputs != NULL; factor++) {
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = i == factor ? bw_tangent_of(self, node->inputs[i]) : node->inputs[i];
        if (inputs[factor] != NULL) total = plus(&self->sweep.vjp, total, bw_emit_again(self, inputs));
    }
    return total;
}

/* Whether its rule only multiplies by slopes. That of a complex `absolute` or `sign` does more. */
static bool is_diagonal(const bw_node *node) {
    const bool is_complex = bw_dtype_is_complex(node->inputs[0]->type->dtype);
    return node->op->vjp == bw_vjp_scalar_op &&
           node->inputs[0]->type->dtype == node->results[0]->type->dtype &&
           !(is_complex && node->op == &bw_op_sign);
}

static bw_ssa *push_diagonal(bw_forward *self, const bw_node *node) {
    bw_vjp *vjp = &self->sweep.vjp;
    bw_ssa *total = NULL;
    for (int i = 0; i < node->input_count; i++) {
        bw_ssa *tangent = bw_tangent_of(self, node->inputs[i]);
        if (tangent != NULL) total = plus(vjp, total, bw_scalar_share(vjp, i, tangent));
    }
    return total;
}

/* New names for the inputs that have tangents, which a rule's shares do not get past. */
static bw_ssa **receivers_of(bw_forward *self, const bw_node *node) {
    bw_ssa **inputs = bw_sweep_alloc(&self->sweep, node->input_count, sizeof *inputs);
    for (int i = 0; i < node->input_count && inputs != NULL; i++) {
        inputs[i] = node->inputs[i];
        if (!bw_needs_tangent(self, inputs[i])) continue;
        inputs[i] = BW_EMIT(&self->sweep.vjp, "watch", inputs[i]);
        bw_facts *facts = bw_facts_of(&self->sweep, inputs[i]);
        facts->is_source = facts->is_varied = facts->is_active = true;
    }
    return inputs;
}

void bw_transpose_rule(bw_forward *self, void (*rule)(bw_vjp *vjp), bw_ssa *tangents[]) {
    bw_sweep *sweep = &self->sweep;
    bw_vjp *vjp = &sweep->vjp;
    bw_node *node = vjp->node, renamed = *node;
    renamed.inputs = receivers_of(self, node);
    bw_transposition transposition = {0};
    for (int i = 0; i < node->result_count; i++) {
        const bool is_needed = bw_needs_tangent(self, node->results[i]);
        vjp->adjoints[i] = is_needed ? bw_add_probe(sweep, &transposition, node->results[i]->type) : NULL;
    }
    if (!bw_is_going(sweep)) return;
    vjp->node = &renamed;
    rule(vjp);
    vjp->node = node;
    for (int i = 0; i < node->input_count; i++)
        bw_add_image(sweep, &transposition, bw_facts_of(sweep, renamed.inputs[i])->adjoint,
                     bw_tangent_of(self, node->inputs[i]));
    bw_ssa **found =
        bw_transpose(sweep, &transposition, "this op's derivative rule is for reverse mode alone");
    for (int i = 0; i < node->result_count; i++)
        tangents[i] = found != NULL && vjp->adjoints[i] != NULL ? *found++ : NULL;
}

static void push_custom(bw_forward *self, bw_node *node, bw_ssa *tangents[]) {
    const int count = node->input_count - node->result_count;
    bw_ssa **given = bw_sweep_alloc(&self->sweep, count, sizeof *given);
    if (given == NULL) return;
    for (int i = 0; i < count; i++)
        given[i] = bw_tangent_of(self, node->inputs[node->result_count + i]);
    bw_push_custom(&self->sweep, given, tangents);
}

static bool is_view_of_written(bw_forward *self, const bw_node *node) {
    return has_trait(node, BW_TRAIT_VIEW) && node->op != &bw_op_fit &&
           bw_written_set(self, node->results[0]) != NULL;
}

/* Says whether the op was repeated on the tangents, which then share memory as the values do. */
static bool apply_rule(bw_forward *self, bw_node *node, bw_ssa *tangents[]) {
    if (node->rule != NULL) {
        push_custom(self, node, tangents);
    } else if (node->op == &bw_op_surrogate) {
        tangents[0] = bw_tangent_of(self, node->inputs[1]);
    } else if (node->op == &bw_op_mute) {
        tangents[0] = push_mute(self, node);
        return true;
    } else if (bw_is_linear(node)) {
        tangents[0] = push_linear(self, node);
        return true;
    } else if (is_product(node)) {
        tangents[0] = push_product(self, node);
    } else if (is_diagonal(node)) {
        tangents[0] = push_diagonal(self, node);
    } else {
        bw_transpose_rule(self, node->op->vjp, tangents);
        /* The rule has refused the views that it does not cover. Its own answer would miss later writes. */
        if (is_view_of_written(self, node)) {
            tangents[0] = push_linear(self, node);
            return true;
        }
    }
    return false;
}

void bw_push_op(bw_forward *self, bw_node *node) {
    bw_sweep *sweep = &self->sweep;
    bool is_moved = false, reads_written = false;
    for (int i = 0; i < node->input_count; i++) {
        is_moved = is_moved || bw_tangent_of(self, node->inputs[i]) != NULL;
        reads_written = reads_written || bw_written_set(self, node->inputs[i]) != NULL;
    }
    const bool is_written = bw_written_set(self, node->results[0]) != NULL;
    bw_ssa **tangents = bw_sweep_alloc(sweep, node->result_count, sizeof *tangents);
    if (tangents == NULL || !(is_moved || is_written)) return;
    sweep->vjp.node = node;
    bool is_repeated = false;
    tangents[0] = bw_push_square(self);
    if (tangents[0] == NULL) {
        is_repeated = apply_rule(self, node, tangents);
        if (node->rule == NULL && !is_written) tangents[0] = bw_mind_kinks(self, tangents[0]);
    }
    for (int i = 0; i < node->result_count; i++) {
        /* A rule may hand on the tangent that it got, as that of `add` does. */
        if (tangents[i] != NULL && reads_written && !is_repeated)
            tangents[i] = BW_EMIT(&sweep->vjp, "snapshot", tangents[i]);
        bw_set_tangent(self, node->results[i], tangents[i]);
    }
    if (is_written) bw_require_same_view(self, node);
}
