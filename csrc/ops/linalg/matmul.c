/* np.matmul: shapes, errors and batches here, arithmetic in kernels/linalg/gemm.c. */
#include "ops/linalg/matmul.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/threads.h"
#include "kernels/linalg/gemm_complex.h"
#include "kernels/linalg/invariant.h"
#include "kernels/loops/map.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/registry.h"
#include "ops/rules.h"

#define SIGNATURE "(n?,k),(k,m?)->(n?,m?)"

/* An operand's shape, from a type or from a tensor. */
typedef struct extent {
    int rank;
    const int64_t *shape;
} extent;

static int batch_rank_of(int a_rank, int b_rank) {
    int rank = a_rank > b_rank ? a_rank : b_rank;
    return rank > 2 ? rank - 2 : 0;
}

/* The operand's own axis for an axis of the batch, or a negative number if it lacks one. */
static int own_axis(int rank, int batch_rank, int axis) {
    return axis - batch_rank + rank - 2;
}

static int64_t batch_size(extent operand, int batch_rank, int axis) {
    int own = own_axis(operand.rank, batch_rank, axis);
    return own < 0 ? 1 : operand.shape[own];
}

static bw_label remapped_text(extent operand) {
    bw_label batch = bw_shape_text(operand.rank - 2, operand.shape), label;
    int length = (int)strlen(batch.text) - (operand.rank == 3 ? 2 : 1);
    snprintf(label.text, sizeof label.text, "%.90s->%.*s,newaxis,newaxis)",
             bw_shape_text(operand.rank, operand.shape).text, length < 80 ? length : 80, batch.text);
    return label;
}

static __attribute__((cold)) bw_status batch_mismatch(extent a, extent b, bw_error *err) {
    const int64_t core[] = {a.shape[a.rank - 2], b.shape[b.rank - 1]};
    return bw_fail(err, BW_VALUE_ERROR,
                   "operands could not be broadcast together with remapped shapes [original->remapped]: "
                   "%s %s  and requested shape %s",
                   remapped_text(a).text, remapped_text(b).text, bw_shape_text(2, core).text);
}

/* Works on symbols too, and sets `is_unproven` if a run may yet fail. */
static inline bw_status result_shape(extent a, extent b, int *rank, int64_t shape[], bool *is_unproven,
                                     bw_error *err) {
    const int64_t a_depth = a.shape[a.rank - 1], b_depth = b.shape[b.rank == 1 ? 0 : b.rank - 2];
    if (bw_sizes_proven_different(a_depth, b_depth))
        return bw_fail(
            err, BW_VALUE_ERROR,
            "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature " SIGNATURE
            " (size %" PRId64 " is different from %" PRId64 ")",
            b_depth, a_depth);
    *is_unproven = a_depth != b_depth;
    *rank = batch_rank_of(a.rank, b.rank);
    for (int axis = 0; axis < *rank; axis++) {
        const int64_t left = batch_size(a, *rank, axis), right = batch_size(b, *rank, axis);
        if (left == right || left == 1 || right == 1) {
            shape[axis] = left == 1 ? right : left;
            continue;
        }
        if (bw_sizes_proven_different(left, right)) return batch_mismatch(a, b, err);
        *is_unproven = true;
        shape[axis] = bw_size_is_constant(left) ? left : bw_size_is_constant(right) ? right : BW_ANY_SIZE;
    }
    if (a.rank > 1) shape[(*rank)++] = a.shape[a.rank - 2];
    if (b.rank > 1) shape[(*rank)++] = b.shape[b.rank - 1];
    return BW_OK;
}

static bw_status matmul_infer(bw_infer *infer) {
    const bw_type *a = infer->in[0], *b = infer->in[1];
    if (a->rank == 0 || b->rank == 0)
        return bw_fail(infer->err, BW_VALUE_ERROR,
                       "matmul: Input operand %d does not have enough dimensions (has 0, gufunc core with "
                       "signature " SIGNATURE " requires 1)",
                       a->rank == 0 ? 0 : 1);
    if (a->dtype != b->dtype) return bw_fail(infer->err, BW_INTERNAL_ERROR, "matmul: the dtypes differ");
    if (bw_infer_widens(infer)) return BW_OK;
    bool is_unproven;
    BW_TRY(result_shape((extent){a->rank, a->shape}, (extent){b->rank, b->shape}, &infer->out->rank,
                        infer->out->shape, &is_unproven, infer->err));
    infer->out->dtype = a->dtype;
    if (is_unproven) bw_infer_may_raise(infer, BW_VALUE_ERROR);
    return BW_OK;
}

/* Products that differ only in their addresses. */
typedef struct batch {
    bw_gemm first;
    int rank;
    int64_t shape[BW_MAX_RANK];
    int64_t left_steps[BW_MAX_RANK], right_steps[BW_MAX_RANK];
} batch;

static void run_products(void *context, int64_t begin, int64_t end) {
    const batch *all = context;
    bw_gemm gemm = all->first;
    const int last = all->rank - 1;
    bw_gemm_series series = {.left_step = all->left_steps[last], .right_step = all->right_steps[last]};
    for (int64_t position = begin; position < end; position += series.count) {
        gemm.left = all->first.left;
        gemm.right = all->first.right;
        gemm.out = all->first.out + position * gemm.rows * gemm.columns * bw_dtype_size(gemm.dtype);
        int64_t rest = position;
        for (int axis = all->rank - 1; axis >= 0; axis--) {
            gemm.left.data += rest % all->shape[axis] * all->left_steps[axis];
            gemm.right.data += rest % all->shape[axis] * all->right_steps[axis];
            rest /= all->shape[axis];
        }
        series.count = all->shape[last] - position % all->shape[last];
        if (series.count > end - position) series.count = end - position;
        bw_gemm_run_series(&gemm, series);
    }
}

static void run_batch(batch *all) {
    int64_t count = 1;
    for (int axis = 0; axis < all->rank; axis++)
        count *= all->shape[axis];
    const double overhead = 200, tasks_in_each = (bw_gemm_cost(&all->first) + overhead) / BW_GEMM_TASK_COST;
    /* A few large products use the threads better in turn, each sharing out its own blocks. */
    const int threads = bw_thread_count();
    if (tasks_in_each >= 4.0 * threads && count < 4 * threads)
        run_products(all, 0, count);
    else
        bw_parallel_for(count, tasks_in_each >= 1 ? 1 : (int64_t)(1 / tasks_in_each), run_products, all);
}

static int64_t batch_step(const bw_tensor *operand, int batch_rank, int axis) {
    int own = own_axis(operand->rank, batch_rank, axis);
    return own < 0 || operand->shape[own] == 1 ? 0 : operand->strides[own];
}

/* Inner batch axes become more rows where they can, since one tall product reads its right operand once. */
static void describe_batch(const bw_tensor *a, const bw_tensor *b, const bw_tensor *out, batch *all) {
    all->rank = batch_rank_of(a->rank, b->rank);
    for (int axis = 0; axis < all->rank; axis++) {
        all->shape[axis] = out->shape[axis];
        all->left_steps[axis] = batch_step(a, all->rank, axis);
        all->right_steps[axis] = batch_step(b, all->rank, axis);
    }
    bw_gemm *gemm = &all->first;
    for (; all->rank > 0; all->rank--) {
        const int axis = all->rank - 1;
        if (all->shape[axis] == 1) continue;
        if (all->right_steps[axis] != 0) return;
        if (gemm->rows == 1) gemm->left.row_step = all->left_steps[axis];
        if (all->left_steps[axis] != gemm->rows * gemm->left.row_step) return;
        gemm->rows *= all->shape[axis];
    }
}

/* A vector is a row on the left, and a column on the right. */
static void describe_product(const bw_tensor *a, const bw_tensor *b, const bw_tensor *out, bw_gemm *gemm) {
    /* Field by field, since zeroing the whole would slow the smallest products. */
    gemm->dtype = a->dtype;
    gemm->rows = gemm->columns = 1;
    gemm->depth = a->shape[a->rank - 1];
    gemm->out = out->data;
    gemm->packed_right = NULL;
    gemm->left = (bw_matrix){a->data, 0, a->strides[a->rank - 1]};
    if (a->rank > 1) {
        gemm->rows = a->shape[a->rank - 2];
        gemm->left.row_step = a->strides[a->rank - 2];
    }
    gemm->right = (bw_matrix){b->data, b->strides[0], 0};
    if (b->rank > 1) {
        gemm->columns = b->shape[b->rank - 1];
        gemm->right = (bw_matrix){b->data, b->strides[b->rank - 2], b->strides[b->rank - 1]};
    }
    gemm->right_is_weight =
        b->rank == 2 && (b->buffer->flags & BW_BUFFER_VARIABLE) != 0 && bw_gemm_packed_bytes(gemm) > 0;
}

/* Gives the operand itself if the BLAS can read its matrices, and else a copy. */
static bw_status arrange_for_blas(const bw_tensor *operand, bool is_readable, bw_tensor *out, bw_error *err) {
    return is_readable ? bw_tensor_view(operand, out, err) : bw_map_copy(operand, out, err);
}

static bw_status multiply_complex(const bw_tensor *a, const bw_tensor *b, const bw_tensor *out,
                                  bw_error *err) {
    batch all;
    const bw_gemm *gemm = &all.first;
    describe_product(a, b, out, &all.first);
    const bool is_tiny = bw_complex_gemm_is_tiny(gemm);
    const bool keeps_a = is_tiny || bw_blas_can_read(gemm->left, gemm->rows, gemm->depth, gemm->dtype);
    const bool keeps_b = is_tiny || bw_blas_can_read(gemm->right, gemm->depth, gemm->columns, gemm->dtype);
    bw_tensor left, right = {0};
    BW_TRY(arrange_for_blas(a, keeps_a, &left, err));
    bw_status status = arrange_for_blas(b, keeps_b, &right, err);
    if (status == BW_OK) {
        describe_product(&left, &right, out, &all.first);
        describe_batch(&left, &right, out, &all);
        bw_gemm_prepare(&all.first);
        if (gemm->method == BW_BY_BLAS) status = bw_blas_load(&(const bw_blas *){NULL}, err);
    }
    if (status == BW_OK && all.rank == 0) bw_gemm_run(gemm);
    if (status == BW_OK && all.rank > 0) run_batch(&all);
    bw_tensor_release(&left);
    bw_tensor_release(&right);
    return status;
}

static bw_status matmul_run(const bw_call *call) {
    const bw_tensor *a = bw_in(call, 0), *b = bw_in(call, 1);
    bw_tensor *out = bw_out(call, 0);
    int rank;
    int64_t shape[BW_MAX_RANK];
    bool is_unproven;
    BW_TRY(result_shape((extent){a->rank, a->shape}, (extent){b->rank, b->shape}, &rank, shape, &is_unproven,
                        call->err));
    BW_TRY(bw_tensor_new(a->dtype, rank, shape, out, call->err));
    const int64_t count = bw_tensor_count(out);
    if (count == 0 || a->shape[a->rank - 1] == 0) {
        memset(out->data, 0, (size_t)(count * bw_dtype_size(out->dtype)));
        return BW_OK;
    }
    if (bw_dtype_is_complex(a->dtype)) return multiply_complex(a, b, out, call->err);

    batch all;
    describe_product(a, b, out, &all.first);
    describe_batch(a, b, out, &all);
    bw_gemm_prepare(&all.first);
    if (call->memo != NULL && bw_invariant_suits(&all.first))
        return bw_invariant_run(&all.first, call->memo, call->err);
    /* Only graphs whose every product reads the whole weight in its packed form run while it has one. */
    bw_buffer *packed = all.first.right_is_weight ? bw_buffer_get_cache(b->buffer) : NULL;
    if (packed != NULL) all.first.packed_right = packed->data;
    if (all.rank == 0)
        bw_gemm_run(&all.first);
    else
        run_batch(&all);
    bw_buffer_release(packed);
    return BW_OK;
}

int bw_matmul_matrix_input(const bw_node *node) {
    if (node->op != &bw_op_matmul) return -1;
    const bw_type *a = node->inputs[0]->type, *b = node->inputs[1]->type;
    if (a->rank > 2 || b->rank > 2 || !bw_dtype_is_float(a->dtype)) return -1;
    const bool has_one_row = a->rank == 1 || a->shape[0] == 1;
    const bool has_one_column = b->rank == 1 || b->shape[1] == 1;
    if (has_one_row == has_one_column) return -1;
    return has_one_row ? 1 : 0;
}

BW_OP(matmul, .inputs = {2, 2}, .results = 1, .traits = BW_TRAIT_BILINEAR, .infer = matmul_infer,
      .run = matmul_run, .vjp = bw_vjp_matmul, .batch = &bw_batch_matmul);
