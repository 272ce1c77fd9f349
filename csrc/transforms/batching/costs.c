/* Chooses among ways that are all right, by rough counts of elements. */
#include "ir/functions.h"
#include "ir/raising.h"
#include "kernels/linalg/gemm.h"
#include "ops/indexing/index.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"
#include "transforms/batching/batcher.h"

enum {
    UNKNOWN_SIZE = 256, /* a guess */
    LIGHT_WORK = 16,    /* of one op, up to which scalar code in lanes beats array code */
    SHORT_ROW = 4,
    FEW_ITEMS = 32,     /* below which starting an op costs more than its elements */
    SELECTED_WORK = 48, /* of two sides, beyond a few ops on each element of the results */
    /* Of the mean op, from which one item is work enough: for parting the items, and for any batch. */
    AMPLE_WORK = 1 << 12,
    HUGE_WORK = 1 << 17,
};

/* ---- One item's work ---- */

static double element_count(const bw_type *type) {
    double count = 1;
    for (int axis = 0; !type->is_list && axis < type->rank; axis++)
        count *= bw_size_is_constant(type->shape[axis]) ? (double)type->shape[axis] : UNKNOWN_SIZE;
    return count;
}

static double most_elements(bw_ssa *const values[], int count) {
    double most = 1;
    for (int i = 0; i < count; i++)
        if (element_count(values[i]->type) > most) most = element_count(values[i]->type);
    return most;
}

static bool is_free(const bw_node *node) {
    enum { FREE = BW_TRAIT_VIEW | BW_TRAIT_MARKER | BW_TRAIT_LOAD | BW_TRAIT_SNAPSHOT | BW_TRAIT_BRIEF };
    return (node->op->traits & FREE) != 0 || node->op->infer == NULL || node->op == &bw_op_dim;
}

static double work_of(const bw_node *node) {
    if (is_free(node)) return 1;
    const double made = most_elements(node->results, node->result_count);
    if (node->op == &bw_op_gather) return made;
    if (node->op == &bw_op_update || node->op == &bw_op_scatter) return most_elements(node->inputs + 1, 1);
    if (node->op == &bw_op_matmul) {
        const bw_type *left = node->inputs[0]->type;
        return made * element_count(&(bw_type){.rank = 1, .shape = {left->shape[left->rank - 1]}});
    }
    const double read = most_elements(node->inputs, node->input_count);
    return read > made ? read : made;
}

static int64_t longest_row(const bw_node *node) {
    if (is_free(node) || node->result_count == 0 || work_of(node) == 1) return 1;
    const bool writes_part = node->op == &bw_op_update || node->op == &bw_op_scatter;
    const bw_type *type = writes_part ? node->inputs[1]->type : node->results[0]->type;
    if (bw_op_is_reduction(node->op) || node->op == &bw_op_matmul || type->rank == 0)
        type = node->inputs[0]->type;
    const int64_t size = type->rank > 0 ? type->shape[type->rank - 1] : 1;
    return bw_size_is_constant(size) ? size : UNKNOWN_SIZE;
}

static bool are_scalars(bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (!bw_type_is_scalar(values[i]->type)) return false;
    return true;
}

static int long_axis_count(const bw_type *type) {
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        count += type->shape[axis] != 1;
    return count;
}

static bool is_view_in_a_nest(const bw_node *node) {
    if (node->op == &bw_op_reshape)
        return long_axis_count(node->inputs[0]->type) <= 1 && long_axis_count(node->results[0]->type) <= 1;
    return node->op == &bw_op_index || node->op == &bw_op_transpose || node->op == &bw_op_broadcast;
}

/* Roughly what docs/internals/loops.md lists. */
static bool suits_a_nest(const bw_node *node) {
    const bw_op *op = node->op;
    if ((op->traits & BW_TRAIT_LISTS) != 0 || bw_enters_function(node)) return false;
    if (are_scalars(node->inputs, node->input_count) && are_scalars(node->results, node->result_count))
        return true;
    if (op == &bw_op_matmul) return node->results[0]->type->rank == 0 || work_of(node) <= BW_GEMM_TINY_TERMS;
    if ((op->traits & BW_TRAIT_VIEW) != 0) return is_view_in_a_nest(node);
    return is_free(node) || (op->traits & BW_TRAIT_ELEMENTWISE) != 0 || bw_op_is_reduction(op) ||
           op == &bw_op_argmax || op == &bw_op_argmin || op == &bw_op_copy || op == &bw_op_full ||
           op == &bw_op_iota || op == &bw_op_gather || op == &bw_op_concatenate || op == &bw_op_update;
}

static bool has_constant_sizes(bw_ssa *const values[], int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->type->is_list || bw_type_count(values[i]->type) < 0) return false;
    return true;
}

bw_summary bw_summarize_op(const bw_node *node) {
    /* Outgrowing int64 is our limit and not the program's error, so it has no place in the order. */
    const bool is_limited = (node->op->traits & BW_TRAIT_INT64_LIMIT) != 0;
    const unsigned raises =
        node->raises & ~(BW_RAISES_IF_MOVED | (is_limited ? BW_STATUS_BIT(BW_OVERFLOW_ERROR) : 0));
    const double work = work_of(node);
    return (bw_summary){
        .work = work,
        .sure_work = has_constant_sizes(node->inputs, node->input_count) &&
                             has_constant_sizes(node->results, node->result_count)
                         ? work
                         : 0,
        .op_count = !is_free(node),
        .longest_row = longest_row(node),
        .is_heavy = work > LIGHT_WORK || !suits_a_nest(node),
        .has_loops = node->op == &bw_op_while,
        .may_raise = raises != 0 || bw_enters_function(node),
        .has_effects = bw_op_has_effect(node->op) || node->op == &bw_op_impure_ufunc,
    };
}

void bw_add_summary(bw_summary *total, const bw_summary *part, double runs) {
    total->work += runs * part->work;
    total->sure_work += runs * part->sure_work;
    total->op_count += runs * part->op_count;
    total->is_heavy |= part->is_heavy;
    if (part->longest_row > total->longest_row) total->longest_row = part->longest_row;
    total->has_loops |= part->has_loops;
    total->may_raise |= part->may_raise;
    total->has_effects |= part->has_effects;
}

/* ---- Running both sides ---- */

static bool has_harmless_sides(const bw_batcher *self, const bw_node *cond);

/* Whether it can run for items that do not reach it. The gradients of these ops also keep a zero adjoint
 * zero, whatever their values are. */
static bool is_harmless(const bw_batcher *self, const bw_node *node) {
    enum { PLAIN = BW_TRAIT_ELEMENTWISE | BW_TRAIT_MOVES_ELEMENTS };
    const bw_node_plan *plan = bw_plan_of(self, node);
    if (plan->way == BW_WAY_CHECK || plan->way == BW_WAY_ROWS) return true;
    if (plan->way == BW_WAY_BRANCH || plan->way == BW_WAY_GUARD || plan->way == BW_WAY_SELECT)
        return has_harmless_sides(self, node);
    if (plan->way == BW_WAY_BY_ITEM || plan->way == BW_WAY_CUSTOM || node->region_count > 0) return false;
    if (plan->way == BW_WAY_RULE && plan->rule_plan == BW_BATCHES_GUARDED)
        return are_scalars(node->inputs, node->input_count);
    /* A second derivative is NaN at a kink, even if a `where` then drops the value. */
    enum { KINKED = BW_TRAIT_POWER | BW_TRAIT_ROOT | BW_TRAIT_CORNER | BW_TRAIT_STEEP };
    if (self->request->derivative_order > 1 && (node->op->traits & KINKED) != 0) return false;
    const bool is_plain = is_free(node) || (node->op->traits & PLAIN) != 0 || node->op == &bw_op_copy ||
                          node->op == &bw_op_reduce_sum;
    return is_plain && node->raises == 0 && has_constant_sizes(node->results, node->result_count);
}

static bool has_harmless_sides(const bw_batcher *self, const bw_node *cond) {
    for (int side = 0; side < 2; side++) {
        if (!bw_is_rewritten(self, cond, side)) continue;
        for (const bw_node *node = cond->regions[side]->first; node != NULL; node = node->next)
            if (!is_harmless(self, node)) return false;
    }
    return has_constant_sizes(cond->results, cond->result_count);
}

static double varying_elements(bw_batcher *self, bw_ssa *const values[], int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        if (bw_varies(self, values[i])) total += element_count(values[i]->type);
    return total;
}

static bool is_worth_selecting(bw_batcher *self, const bw_node *cond) {
    const double limit = SELECTED_WORK + 6 * varying_elements(self, cond->results, cond->result_count);
    return bw_plan_of(self, cond)->summary.work <= limit && has_harmless_sides(self, cond);
}

/* ---- Batches against loops ---- */

/* What a region of the new code would hold. */
typedef struct outlook {
    double traffic;       /* elements of each item that are copied only to part the items and to join them */
    bool parts_items;     /* by a span, or by compaction */
    bool has_guards;      /* which cost a replay's code */
    bool shares_a_matrix; /* so that the batch reads it once */
} outlook;

static bool shares_a_matrix(bw_batcher *self, const bw_node *node) {
    if ((node->op->traits & (BW_TRAIT_BILINEAR | BW_TRAIT_ELEMENTWISE)) != BW_TRAIT_BILINEAR) return false;
    for (int i = 0; i < 2; i++)
        if (!bw_varies(self, node->inputs[i]) && node->inputs[i]->type->rank > 1) return true;
    return false;
}

static bool has_ample_work(const bw_summary *summary, const outlook *inside, double ample) {
    return !inside->shares_a_matrix && summary->sure_work >= ample * (summary->op_count + 1);
}

static bool has_few_items(const bw_batcher *self) {
    const bw_tensor *count = bw_ssa_constant(self->loop.count);
    return count != NULL && count->scalar.i64 < FEW_ITEMS;
}

/* Under a gradient a loop has tapes, and so is no nest. Then only scalars are quick in it. */
static bool is_light(const bw_batcher *self, const bw_summary *summary) {
    return !summary->is_heavy && !(self->request->derivative_order > 0 && summary->longest_row > 1);
}

static bool is_better_by_item(bw_batcher *self, const bw_node *node, const outlook *inside) {
    const bw_node_plan *plan = bw_plan_of(self, node);
    const bw_summary *summary = &plan->summary;
    const bool diverges = plan->way == BW_WAY_SPLIT || plan->way == BW_WAY_SHRINK;
    if (diverges && has_ample_work(summary, inside, AMPLE_WORK)) return true;
    /* A span that may raise draws in all that may raise after it. */
    if (plan->way == BW_WAY_SPLIT)
        return is_light(self, summary) && (summary->has_loops || !summary->may_raise);
    if (node->op != &bw_op_while) return false;
    if (is_light(self, summary)) return diverges || inside->parts_items || has_few_items(self);
    /* Each pass would copy arrays of which it touches only a little. */
    return inside->traffic > summary->work + UNKNOWN_SIZE / 2.0;
}

static void choose_in(bw_batcher *self, const bw_region *region, outlook *total);

static void choose_for(bw_batcher *self, const bw_node *node, outlook *total) {
    bw_node_plan *plan = bw_plan_of(self, node);
    outlook inside = {0};
    for (int i = 0; i < node->region_count; i++)
        if (bw_is_rewritten(self, node, i)) choose_in(self, node->regions[i], &inside);
    if (plan->way == BW_WAY_CUSTOM) choose_in(self, node->rule, &(outlook){0});
    if (plan->way == BW_WAY_SPLIT && is_worth_selecting(self, node)) plan->way = BW_WAY_SELECT;
    if (node->region_count > 0 && !bw_is_uniform_way(plan->way) && is_better_by_item(self, node, &inside))
        bw_run_by_item(self, node);

    const bool is_compacted = plan->way == BW_WAY_SPLIT || plan->way == BW_WAY_SHRINK;
    const bool may_pass_arrays_on = node->region_count > 0 || (node->op->traits & BW_TRAIT_IN_PLACE) != 0;
    if (is_compacted) total->traffic += varying_elements(self, plan->uses.items, plan->uses.count);
    if (is_compacted || plan->way == BW_WAY_SELECT || (plan->way == BW_WAY_BY_ITEM && may_pass_arrays_on))
        total->traffic += varying_elements(self, node->results, node->result_count);
    total->parts_items |= is_compacted || plan->way == BW_WAY_BY_ITEM || inside.parts_items;
    if (plan->way == BW_WAY_BY_ITEM) return;
    total->traffic += inside.traffic;
    total->has_guards |= inside.has_guards || plan->way == BW_WAY_CHECK || plan->way == BW_WAY_GUARD ||
                         (plan->way == BW_WAY_RULE && plan->rule_plan == BW_BATCHES_GUARDED);
    total->shares_a_matrix |=
        inside.shares_a_matrix || (plan->way == BW_WAY_RULE && shares_a_matrix(self, node));
}

static void choose_in(bw_batcher *self, const bw_region *region, outlook *total) {
    for (const bw_node *node = region->first; node != NULL; node = node->next)
        choose_for(self, node, total);
}

/* Array code is slow on very short rows, where a nest keeps them in registers. */
static bool wants_one_nest(const bw_batcher *self, const bw_summary *whole, const outlook *inside) {
    if (whole->is_heavy || self->request->derivative_order > 0) return false;
    const bool has_short_rows = whole->longest_row > 1 && whole->longest_row <= SHORT_ROW;
    return inside->parts_items || inside->has_guards || (has_short_rows && !has_few_items(self));
}

void bw_choose_ways(bw_batcher *self) {
    outlook inside = {0};
    choose_in(self, self->body, &inside);
    bw_summary whole = {0};
    for (const bw_node *node = self->body->first; node != NULL; node = node->next)
        if (!bw_is_uniform_way(bw_plan_of(self, node)->way))
            bw_add_summary(&whole, &bw_plan_of(self, node)->summary, 1);
    if (wants_one_nest(self, &whole, &inside) || has_ample_work(&whole, &inside, HUGE_WORK))
        bw_run_range_by_item(self, self->body->first, self->body->last);
}
