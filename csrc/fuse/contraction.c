#include "fuse/contraction.h"

#include "core/strided.h"
#include "fuse/members.h"
#include "fuse/roles.h"
#include "kernels/linalg/gemm_kernels.h"
#include "ops/reductions/reductions.h"
#include "ops/registry.h"

enum {
    FEWEST_TERMS = 512, /* in all; fewer are summed before a product has started */
    LEAST_DEPTH = 4,
    /* A window of more is worth copying for the general kernels, which also sum in slices. */
    MOST_WINDOW_TERMS = 1 << 17,
    DEEPEST_WINDOW = 1024,
};

/* Sets of the product's axes. */
typedef struct contraction {
    const bw_node *node;
    const bw_ssa *left, *right;
    int rank;
    uint32_t rows, depth, columns;
} contraction;

/* Axes of an operand, from the innermost, merged where they can be. */
typedef struct side {
    int rank;
    int64_t count;
    int64_t shape[BW_MAX_RANK], strides[BW_MAX_RANK];
} side;

/* An operand as a matrix. */
typedef struct factor {
    const bw_tensor *tensor;
    side down, across;
    int64_t sizes[BW_MAX_RANK]; /* by axis of the product */
} factor;

static void take_axes(factor *operand, int rank, uint32_t axes, side *out) {
    const bw_tensor *tensor = operand->tensor;
    int last = 0;
    out->count = out->shape[0] = 1;
    out->strides[0] = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if ((axes >> axis & 1) == 0) continue;
        const int own = axis - (rank - tensor->rank);
        const int64_t size = operand->sizes[axis] = own < 0 ? 1 : tensor->shape[own];
        if (size == 1) continue;
        if (out->count != 1 && tensor->strides[own] != out->shape[last] * out->strides[last])
            out->shape[++last] = 1;
        if (out->shape[last] == 1) out->strides[last] = tensor->strides[own];
        out->shape[last] *= size;
        out->count *= size;
    }
    out->rank = last + 1;
}

static void arrange(const bw_tensor *tensor, int rank, uint32_t down, uint32_t across, factor *out) {
    out->tensor = tensor;
    take_axes(out, rank, down, &out->down);
    take_axes(out, rank, across, &out->across);
}

static bool is_matrix(const factor *operand) {
    return operand->down.rank == 1 && operand->across.rank == 1;
}

/* By its innermost axes. */
static bw_matrix matrix_of(const factor *operand) {
    return (bw_matrix){operand->tensor->data, operand->down.strides[0], operand->across.strides[0]};
}

static void append_axes(const side *axes, bw_tensor *view) {
    for (int axis = axes->rank - 1; axis >= 0; axis--) {
        view->shape[view->rank] = axes->shape[axis];
        view->strides[view->rank++] = axes->strides[axis];
    }
}

static bw_status copy_to_matrix(const factor *operand, bw_tensor *copy, bw_matrix *matrix, bw_error *err) {
    bw_tensor view;
    bw_tensor_borrow(operand->tensor, &view);
    view.rank = 0;
    append_axes(&operand->down, &view);
    append_axes(&operand->across, &view);
    BW_TRY(bw_tensor_copy(&view, copy, err));
    const int64_t size = bw_dtype_size(copy->dtype);
    *matrix = (bw_matrix){copy->data, operand->across.count * size, size};
    return BW_OK;
}

static bool is_small_window(const bw_gemm *gemm, const factor *left, const factor *right) {
    return left->down.rank == 1 && left->across.rank <= 2 && is_matrix(right) &&
           gemm->right.column_step == bw_dtype_size(gemm->dtype) && gemm->depth <= DEEPEST_WINDOW &&
           gemm->rows * gemm->columns <= MOST_WINDOW_TERMS / gemm->depth;
}

static bw_status multiply(const factor *left, const factor *right, const bw_tensor *out, bw_error *err) {
    bw_gemm gemm = {out->dtype,      left->down.count, left->across.count, right->across.count,
                    matrix_of(left), matrix_of(right), .out = out->data};
    if (is_small_window(&gemm, left, right)) {
        const side *depth = &left->across;
        const bw_gemm_runs runs = depth->rank == 1
                                      ? (bw_gemm_runs){1, depth->count, 0}
                                      : (bw_gemm_runs){depth->shape[1], depth->shape[0], depth->strides[1]};
        bw_gemm_kernels_for(gemm.dtype)->multiply_window(&gemm, runs);
        return BW_OK;
    }
    bw_tensor left_copy, right_copy;
    left_copy.buffer = right_copy.buffer = NULL;
    bw_status status = is_matrix(left) ? BW_OK : copy_to_matrix(left, &left_copy, &gemm.left, err);
    if (status == BW_OK && !is_matrix(right)) status = copy_to_matrix(right, &right_copy, &gemm.right, err);
    if (status == BW_OK) {
        bw_gemm_prepare(&gemm);
        bw_gemm_run(&gemm);
    }
    bw_tensor_release(&left_copy);
    bw_tensor_release(&right_copy);
    return status;
}

static bw_status run_contraction(const bw_call *call) {
    const contraction *self = call->detail;
    factor left, right;
    arrange(bw_outer_input(call, self->node, self->left), self->rank, self->rows, self->depth, &left);
    arrange(bw_outer_input(call, self->node, self->right), self->rank, self->depth, self->columns, &right);
    bool fits = left.down.count > 0 && left.across.count > 0 && right.across.count > 0;
    int64_t sizes[BW_MAX_RANK], shape[BW_MAX_RANK];
    for (int axis = 0; axis < self->rank; axis++) {
        const uint32_t bit = 1U << axis;
        fits &= (self->depth & bit) == 0 || left.sizes[axis] == right.sizes[axis];
        sizes[axis] = (self->rows & bit) != 0 ? left.sizes[axis] : 1;
        if ((self->columns & bit) != 0) sizes[axis] = right.sizes[axis];
    }
    if (!fits) return bw_run_members(call, self->node);
    const bw_node *sum = self->node->members->last;
    const int rank = bw_reduced_shape(self->rank, sizes, bw_reduced_axes(sum->attrs, sum->attr_count),
                                      sum->attrs[0] != 0, shape);
    BW_TRY(bw_tensor_new(left.tensor->dtype, rank, shape, bw_out(call, 0), call->err));
    return multiply(&left, &right, bw_out(call, 0), call->err);
}

static const bw_op contraction_op = {.name = "contraction", .run = run_contraction};

/* A size that only a run can tell counts as large. */
static double size_of(const bw_type *type, uint32_t axes) {
    double count = 1;
    for (; axes != 0; axes &= axes - 1) {
        const int64_t size = type->shape[__builtin_ctz(axes)];
        count *= bw_size_is_constant(size) ? (double)size : FEWEST_TERMS;
    }
    return count;
}

static bool match(const bw_node *product, uint32_t summed, int left_input, contraction *found) {
    const bw_type *type = product->results[0]->type;
    const bw_ssa *left = product->inputs[left_input], *right = product->inputs[1 - left_input];
    const uint32_t of_left = bw_long_axes_from(left->type, type->rank - left->type->rank);
    const uint32_t of_right = bw_long_axes_from(right->type, type->rank - right->type->rank);
    const uint32_t all = of_left | of_right, shared = of_left & of_right;
    *found =
        (contraction){NULL, left, right, type->rank, of_left & ~summed, all & summed, of_right & ~summed};
    if (found->rows == 0 || found->columns == 0) return false;
    /* Both operands must have each summed axis. But a run-time size may well be 1, as that of `x[i:i + 1]`
     * is. */
    for (int axis = 0; axis < type->rank; axis++) {
        if (((found->depth & ~shared) >> axis & 1) != 0 && bw_size_is_constant(type->shape[axis]))
            return false;
    }
    /* The result is a matrix only if all axes of its rows come before those of its columns. */
    return found->rows >> __builtin_ctz(found->columns) == 0 && size_of(type, shared) >= LEAST_DEPTH &&
           size_of(type, found->rows | shared | found->columns) >= FEWEST_TERMS;
}

bw_status bw_fuse_contraction(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err) {
    if (node->op != &bw_op_reduce_sum || use_counts[node->results[0]->id] == 0) return BW_OK;
    const bw_ssa *terms = node->inputs[0];
    if (!bw_is_made_by(terms, &bw_op_multiply) || terms->node != node->previous ||
        use_counts[terms->id] != 1 || !bw_dtype_is_float(terms->type->dtype))
        return BW_OK;
    const uint32_t summed = bw_reduced_axes(node->attrs, node->attr_count);
    contraction found;
    if (!match(terms->node, summed, 0, &found) && !match(terms->node, summed, 1, &found)) return BW_OK;

    bw_node *enclosure = NULL;
    BW_TRY(
        bw_enclose(graph, &contraction_op, (bw_node *[]){terms->node, node}, 2, use_counts, &enclosure, err));
    found.node = enclosure;
    enclosure->detail = bw_arena_copy(&graph->arena, &found, 1, 1, sizeof found);
    return enclosure->detail == NULL ? bw_out_of_memory(err) : BW_OK;
}
