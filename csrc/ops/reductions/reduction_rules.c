/* The gradients of reductions and running totals. None divides by an element, so all hold at zeros. */
#include <math.h>

#include "kernels/loops/loops.h"
#include "ops/indexing/index.h"
#include "ops/rules.h"

/* Gives `x` back the axes that the reduction dropped, with size one. */
static bw_ssa *with_reduced_axes(bw_vjp *vjp, bw_ssa *x) {
    const bw_node *node = vjp->node;
    if (node->attrs[0] != 0 || x->type->rank == 0) return x;
    int64_t items[BW_MAX_RANK];
    const int rank = bw_input_type(vjp, 0)->rank;
    for (int axis = 0; axis < rank; axis++)
        items[axis] = BW_ITEM_WHOLE_AXIS;
    for (int i = 1; i < node->attr_count; i++)
        items[node->attrs[i]] = BW_ITEM_NEW_AXIS;
    return bw_emit(vjp, "index", BW_VALUES(x), items, rank);
}

/* Moves the elements one place along the axis. `fill` comes in. */
static bw_ssa *shifted(bw_vjp *vjp, bw_ssa *x, int axis, double fill) {
    const bw_sizes sizes = bw_sizes_of(vjp, x);
    bw_sizes edge = sizes;
    edge.items[axis] = bw_integer(vjp, 1);
    bw_ssa *first = bw_emit_sized(vjp, "broadcast", bw_number(vjp, x->type->dtype, fill), &edge);
    bw_ssa *longer = bw_emit(vjp, "concatenate", BW_VALUES(first, x), BW_ATTRS(axis));
    return bw_fit(vjp, bw_slice_along(vjp, longer, axis, bw_integer(vjp, 0), bw_integer(vjp, -1)), &sizes);
}

static bw_ssa *running(bw_vjp *vjp, bw_combiner combiner, bw_ssa *x, int axis) {
    return bw_emit(vjp, "accumulate", BW_VALUES(x), BW_ATTRS(axis, 1 + combiner));
}

bw_ssa *bw_product_of_others(bw_vjp *vjp, bw_ssa *x, int axis) {
    bw_ssa *before = shifted(vjp, running(vjp, BW_PRODUCT, x, axis), axis, 1);
    bw_ssa *after = shifted(vjp, running(vjp, BW_PRODUCT, bw_flip(vjp, x, axis), axis), axis, 1);
    return BW_EMIT(vjp, "multiply", before, bw_flip(vjp, after, axis));
}

static bw_ssa *share_of_product(bw_vjp *vjp, bw_ssa *g) {
    bw_ssa *x = bw_saved_input(vjp, 0);
    for (int i = 1; i < vjp->node->attr_count; i++) {
        const int axis = (int)vjp->node->attrs[i];
        g = BW_EMIT(vjp, "chain", g, bw_product_of_others(vjp, x, axis));
        x = bw_emit(vjp, "reduce_prod", BW_VALUES(x), BW_ATTRS(true, axis));
    }
    return g;
}

/* Ties share evenly. NaN equals no element, and is passed to all. */
static bw_ssa *share_of_extreme(bw_vjp *vjp, bw_ssa *g) {
    int64_t attrs[1 + BW_MAX_RANK] = {true};
    for (int i = 1; i < vjp->node->attr_count; i++)
        attrs[i] = vjp->node->attrs[i];
    bw_ssa *extreme = with_reduced_axes(vjp, bw_saved_result(vjp, 0));
    bw_ssa *is_extreme = BW_EMIT(vjp, "equal", bw_saved_input(vjp, 0), extreme);
    bw_ssa *ties =
        bw_emit(vjp, "reduce_sum", BW_VALUES(bw_as_real(vjp, is_extreme)), attrs, vjp->node->attr_count);
    bw_ssa *others =
        BW_EMIT(vjp, "where", BW_EMIT(vjp, "isnan", extreme), bw_real(vjp, NAN), bw_real(vjp, 0));
    return BW_EMIT(vjp, "where", is_extreme, BW_EMIT(vjp, "divide", g, ties),
                   BW_EMIT(vjp, "chain", g, others));
}

void bw_vjp_reduce(bw_vjp *vjp) {
    bw_ssa *g = with_reduced_axes(vjp, vjp->adjoints[0]);
    const int combiner = vjp->node->op->variant;
    if (combiner != BW_SUM) g = combiner == BW_PRODUCT ? share_of_product(vjp, g) : share_of_extreme(vjp, g);
    bw_give(vjp, 0, g);
}

/* r[i] = g[i] + factors[i + 1] r[i + 1] */
static bw_ssa *carried_back(bw_vjp *vjp, bw_ssa *factors, bw_ssa *g, int axis) {
    bw_ssa *later = shifted(vjp, bw_flip(vjp, factors, axis), axis, 0);
    return bw_flip(vjp, bw_emit(vjp, "recurrence", BW_VALUES(later, bw_flip(vjp, g, axis)), BW_ATTRS(axis)),
                   axis);
}

void bw_vjp_accumulate(bw_vjp *vjp) {
    const int axis = (int)vjp->node->attrs[0];
    const int64_t combiner = vjp->node->attrs[1] - 1;
    bw_ssa *g = vjp->adjoints[0];
    if (combiner == BW_SUM) {
        bw_give(vjp, 0, bw_flip(vjp, running(vjp, BW_SUM, bw_flip(vjp, g, axis), axis), axis));
        return;
    }
    bw_ssa *x = bw_saved_input(vjp, 0), *y = bw_saved_result(vjp, 0);
    if (combiner == BW_PRODUCT) {
        bw_give(vjp, 0, BW_EMIT(vjp, "chain", carried_back(vjp, x, g, axis), shifted(vjp, y, axis, 1)));
        return;
    }
    bw_ssa *is_passed_over = BW_EMIT(vjp, "not_equal", x, y);
    bw_ssa *collected = carried_back(vjp, bw_as_real(vjp, is_passed_over), g, axis);
    bw_give(vjp, 0, BW_EMIT(vjp, "where", is_passed_over, bw_real(vjp, 0), collected));
}

void bw_vjp_recurrence(bw_vjp *vjp) {
    const int axis = (int)vjp->node->attrs[0];
    bw_ssa *total = carried_back(vjp, bw_saved_input(vjp, 0), vjp->adjoints[0], axis);
    bw_give(vjp, 1, total);
    if (!bw_wants(vjp, 0)) return;
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", total, shifted(vjp, bw_saved_result(vjp, 0), axis, 0)));
}
