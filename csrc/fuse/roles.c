#include "fuse/roles.h"

#include "kernels/loops/reduce.h"
#include "kernels/math/row_math.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"

enum {
    MAX_UPDATE_INPUTS = 16,
    SHORT_ROW = 128, /* elements */
    /* Of a reduction along outer axes. Fewer are still in the first caches when they are reduced. */
    FEWEST_TERMS = 1 << 13,
};

/* Copying one takes less time than preparing to compute it in place. */
static bool is_short_row(const bw_type *type) {
    return type->rank == 1 && bw_size_is_constant(type->shape[0]) && type->shape[0] <= SHORT_ROW;
}

static bw_role role_of_map(const bw_node *node) {
    const bw_type *type = node->results[0]->type;
    /* Its error depends on the values, where the others' depend on sizes alone. */
    const bool checks_exponents =
        node->op->variant == BW_SCALAR_power && bw_dtype_is_signed(type->dtype) && node->raises != 0;
    return type->rank == 0 || checks_exponents ? BW_ROLE_NONE : BW_ROLE_MAP;
}

/* In a group, the order of its terms would depend on strides, which a loop nest cannot follow. */
static bool is_small_window(const bw_node *reduction) {
    const bw_type *in = reduction->inputs[0]->type;
    const int64_t count = bw_type_count(in);
    return reduction->region->depth > 0 && bw_dtype_is_float(in->dtype) && count >= 0 &&
           count <= BW_SUM_LEAF && __builtin_popcount(bw_long_axes(in)) > 1;
}

static bw_role role_of_reduction(const bw_node *node) {
    const bw_type *in = node->inputs[0]->type;
    const uint32_t long_axes = bw_long_axes(in);
    const uint32_t axes = bw_reduced_axes(node->attrs, node->attr_count);
    if (long_axes == 0) return BW_ROLE_NONE;
    if (in->rank > 1 && axes == 1U << (in->rank - 1) && (axes & long_axes) != 0) return BW_ROLE_REDUCE_ROWS;
    if (bw_keeps_order((bw_combiner)node->op->variant, in->dtype)) return BW_ROLE_NONE; /* so not in pieces */
    if ((long_axes & ~axes) == 0) return is_small_window(node) ? BW_ROLE_NONE : BW_ROLE_REDUCE_ALL;
    if ((long_axes & axes) == 0 || (axes >> bw_inner_axis(in) & 1) != 0) return BW_ROLE_NONE;
    const int64_t count = bw_type_count(in);
    return count < 0 || count >= FEWEST_TERMS ? BW_ROLE_REDUCE_COLUMNS : BW_ROLE_NONE;
}

static bool appends_axis(const bw_node *index) {
    const int rank = index->inputs[0]->type->rank;
    if (index->attr_count != rank + 1) return false;
    for (int i = 0; i < rank; i++) {
        if (index->attrs[i] != BW_ITEM_WHOLE_AXIS && index->attrs[i] != BW_ITEM_SLICE) return false;
    }
    return index->attrs[rank] == BW_ITEM_NEW_AXIS;
}

static bool reshapes_to_column(const bw_node *node) {
    bw_type column = *node->inputs[0]->type;
    if (node->raises != 0 || column.rank == BW_MAX_RANK) return false;
    column.shape[column.rank++] = 1;
    return bw_shapes_proven_equal(&column, node->results[0]->type);
}

bw_role bw_role_of(const bw_node *node) {
    const bw_op *op = node->op;
    if ((op->traits & BW_TRAIT_ELEMENTWISE) != 0) return role_of_map(node);
    if (bw_op_is_reduction(op)) return role_of_reduction(node);
    if (op == &bw_op_index) return appends_axis(node) ? BW_ROLE_NEW_AXIS : BW_ROLE_NONE;
    if (op == &bw_op_reshape) return reshapes_to_column(node) ? BW_ROLE_NEW_AXIS : BW_ROLE_NONE;
    if (bw_op_is_slice_update(op) && node->input_count <= MAX_UPDATE_INPUTS &&
        !is_short_row(node->inputs[1]->type))
        return BW_ROLE_UPDATE;
    return BW_ROLE_NONE;
}
