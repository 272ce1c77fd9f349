/* The helpers that ir/op.h offers to `infer` functions. */
#include "core/strided.h"
#include "ir/graph.h"
#include "ir/structure.h"

const bw_tensor *bw_infer_constant(const bw_infer *infer, int input) {
    return bw_ssa_constant(infer->inputs[input]);
}

bw_status bw_infer_expect_integer(const bw_infer *infer, int input) {
    if (bw_type_is_scalar_of(infer->in[input], BW_INT64)) return BW_OK;
    return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: input %d must be an int64 scalar, not %s",
                   infer->op->name, input, bw_type_text(infer->in[input]).text);
}

bool bw_infer_is_nonnegative(const bw_infer *infer, int input) {
    const bw_tensor *constant = bw_infer_constant(infer, input);
    if (constant != NULL) return constant->scalar.i64 >= 0;
    return bw_is_made_by(infer->inputs[input], &bw_op_dim);
}

bw_status bw_infer_size(bw_infer *infer, int input, int64_t *size) {
    BW_TRY(bw_infer_expect_integer(infer, input));
    const bw_tensor *constant = bw_infer_constant(infer, input);
    if (constant != NULL) {
        *size = constant->scalar.i64;
        if (*size < 0) return bw_fail(infer->err, BW_VALUE_ERROR, "negative dimensions are not allowed");
        return BW_OK;
    }
    if (!bw_infer_is_nonnegative(infer, input)) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    bw_ssa *integer = infer->inputs[input];
    if (integer->symbol == 0) BW_TRY(bw_symbol_new(infer->graph, integer, -1, &integer->symbol, infer->err));
    *size = integer->symbol;
    return BW_OK;
}

static bool is_static(const bw_type *const types[], int count) {
    for (int i = 0; i < count; i++) {
        if (bw_type_count(types[i]) < 0) return false;
    }
    return true;
}

static bw_label name_type_shape(const void *types, int position) {
    const bw_type *type = ((const bw_type *const *)types)[position];
    return bw_shape_text(type->rank, type->shape);
}

bw_status bw_infer_broadcast(bw_infer *infer, int first, int count, bw_type *out) {
    const bw_type *const *types = infer->in + first;
    int rank = 0;
    for (int i = 0; i < count; i++) {
        if (types[i]->rank > rank) rank = types[i]->rank;
    }
    out->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = 1;
        for (int i = 0; i < count; i++) {
            int own_axis = axis - (rank - types[i]->rank);
            int64_t own = own_axis < 0 ? 1 : types[i]->shape[own_axis];
            if (own == 1 || own == size) continue;
            if (size == 1) {
                size = own;
                continue;
            }
            /* The message lists every size, so with any symbol the failure waits for the run. */
            if (is_static(types, count))
                return bw_fail_to_broadcast((const void *)types, count, name_type_shape, infer->err);
            bw_infer_may_raise(infer, BW_VALUE_ERROR);
            if (!bw_size_is_constant(size)) size = bw_size_is_constant(own) ? own : BW_ANY_SIZE;
        }
        out->shape[axis] = size;
    }
    return BW_OK;
}

bw_status bw_infer_dtype_attr(const bw_infer *infer, int attr, bw_dtype *dtype) {
    if (infer->attrs[attr] < 0 || infer->attrs[attr] >= BW_DTYPE_COUNT)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: attribute %d is not a dtype", infer->op->name,
                       attr);
    *dtype = (bw_dtype)infer->attrs[attr];
    return BW_OK;
}
