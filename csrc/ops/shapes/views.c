/* transpose, broadcast and diagonal. */
#include "core/strided.h"
#include "ops/batch_rules.h"
#include "ops/indexing/index.h"
#include "ops/layout.h"
#include "ops/vjp.h"

static bw_status infer_transpose(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    if (infer->attr_count != x->rank) return bw_fail(infer->err, BW_VALUE_ERROR, "axes don't match array");
    *infer->out = *x;
    unsigned seen = 0;
    bool is_identity = true;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t source = infer->attrs[axis];
        if (source < 0 || source >= x->rank) return bw_infer_misuse(infer, "axes below the rank");
        if ((seen >> source) & 1) return bw_fail(infer->err, BW_VALUE_ERROR, "repeated axis in transpose");
        seen |= 1u << source;
        is_identity = is_identity && source == axis;
        infer->out->shape[axis] = x->shape[source];
    }
    if (is_identity) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_transpose(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    bw_tensor view;
    bw_tensor_borrow(x, &view);
    for (int axis = 0; axis < x->rank; axis++) {
        view.shape[axis] = x->shape[call->attrs[axis]];
        view.strides[axis] = x->strides[call->attrs[axis]];
    }
    return bw_give_view(call, &view);
}

static void vjp_transpose(bw_vjp *vjp) {
    const bw_node *node = vjp->node;
    int64_t inverse[BW_MAX_RANK];
    for (int axis = 0; axis < node->attr_count; axis++)
        inverse[node->attrs[axis]] = axis;
    bw_give(vjp, 0, bw_emit(vjp, "transpose", BW_VALUES(vjp->adjoints[0]), inverse, node->attr_count));
}

static bw_status fail_negative_broadcast(bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR, "all elements of broadcast shape must be non-negative");
}

static bw_status fail_broadcast(bw_label from, bw_label to, bw_error *err) {
    return bw_fail(err, BW_VALUE_ERROR,
                   "operands could not be broadcast together with remapped shapes [original->remapped]: "
                   "%s  and requested shape %s",
                   from.text, to.text);
}

static bw_status infer_broadcast(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    bw_type *out = infer->out;
    for (int input = 1; input < infer->in_count; input++) {
        BW_TRY(bw_infer_expect_integer(infer, input));
        const bw_tensor *size = bw_infer_constant(infer, input);
        if (size != NULL && size->scalar.i64 < 0) return fail_negative_broadcast(infer->err);
    }
    out->dtype = x->dtype;
    BW_TRY(bw_infer_shape_inputs(infer, 1));
    if (out->rank < x->rank)
        return bw_fail(infer->err, BW_VALUE_ERROR, "%s",
                       out->rank == 0
                           ? "cannot broadcast a non-scalar to a scalar array"
                           : "input operand has more dimensions than allowed by the axis remapping");
    if (!bw_infer_may_stretch(infer, x, out))
        return fail_broadcast(bw_shape_text(x->rank, x->shape), bw_shape_text(out->rank, out->shape),
                              infer->err);
    if (bw_shapes_proven_equal(x, out)) infer->same_as = 0;
    return BW_OK;
}

static bw_status run_broadcast(const bw_call *call) {
    const bw_tensor *x = bw_in(call, 0);
    int64_t shape[BW_MAX_RANK];
    int rank = bw_read_shape_inputs(call, 1, shape);
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 0) return fail_negative_broadcast(call->err);
    int64_t bytes;
    BW_TRY(bw_shape_bytes(x->dtype, rank, shape, &bytes, call->err));
    bw_tensor view;
    if (!bw_broadcast_to(x, rank, shape, &view))
        return fail_broadcast(bw_shape_text(x->rank, x->shape), bw_shape_text(rank, shape), call->err);
    return bw_give_view(call, &view);
}

static bw_status infer_diagonal(bw_infer *infer) {
    const bw_type *x = infer->in[0];
    if (x->rank < 2)
        return bw_fail(infer->err, BW_VALUE_ERROR, "diag requires an array of at least two dimensions");
    int64_t rows = x->shape[x->rank - 2];
    int64_t columns = x->shape[x->rank - 1];
    int64_t length = BW_ANY_SIZE;
    if (rows == 0 || columns == 0)
        length = 0;
    else if (rows == columns || bw_sizes_proven_different(rows, columns))
        length = rows < columns ? rows : columns;
    *infer->out = *x;
    infer->out->rank--;
    infer->out->shape[x->rank - 2] = length;
    return BW_OK;
}

static bw_status run_diagonal(const bw_call *call) {
    bw_tensor view;
    bw_tensor_borrow(bw_in(call, 0), &view);
    int columns = --view.rank;
    int rows = columns - 1;
    if (view.shape[columns] < view.shape[rows]) view.shape[rows] = view.shape[columns];
    if (view.shape[rows] > 1) view.strides[rows] += view.strides[columns];
    return bw_give_view(call, &view);
}

/* The adjoint is padded to a whole row, which a mask then lays along the diagonal. */
static void vjp_diagonal(bw_vjp *vjp) {
    const bw_sizes sizes = bw_saved_sizes(vjp, bw_input_type(vjp, 0));
    const int last = sizes.rank - 2;
    bw_sizes row = sizes;
    row.rank--;
    row.items[last] = sizes.items[last + 1];
    int64_t items[BW_MAX_RANK];
    for (int axis = 0; axis <= last; axis++)
        items[axis] = axis < last ? BW_ITEM_WHOLE_AXIS : BW_ITEM_SLICE | BW_SLICE_STOP;
    bw_ssa *g = vjp->adjoints[0], *zero = bw_real(vjp, 0), *zeros = bw_emit_sized(vjp, "full", zero, &row);
    bw_ssa *padded = bw_emit(vjp, "update", BW_VALUES(zeros, g, bw_size_of(vjp, g, last)), items, last + 1);
    bw_ssa *is_diagonal = bw_triangle(vjp, "equal", bw_emit_sized(vjp, "broadcast", zero, &sizes));
    bw_give(vjp, 0, BW_EMIT(vjp, "where", is_diagonal, bw_new_axis(vjp, padded, last), zero));
}

BW_OP(transpose, .inputs = {1, 1}, .attrs = {0, BW_VARIADIC}, .results = 1,
      .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES, .infer = infer_transpose, .run = run_transpose,
      .vjp = vjp_transpose, .batch = &bw_batch_transpose);

BW_OP(broadcast, .inputs = {1, BW_VARIADIC}, .results = 1, .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES,
      .infer = infer_broadcast, .run = run_broadcast, .vjp = bw_vjp_stretch, .batch = &bw_batch_stretch);

BW_OP(diagonal, .inputs = {1, 1}, .results = 1, .traits = BW_TRAIT_VIEW | BW_TRAIT_REARRANGES,
      .infer = infer_diagonal, .run = run_diagonal, .vjp = vjp_diagonal, .batch = &bw_batch_rows);
