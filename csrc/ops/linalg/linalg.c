/* Linear algebra on stacks of matrices: shapes and errors here, arithmetic in kernels/factors/lapack.c. */
#include <inttypes.h>

#include "core/interrupts.h"
#include "ir/op.h"
#include "kernels/factors/lapack.h"
#include "ops/batch_rules.h"
#include "ops/layout.h"
#include "ops/rules.h"

typedef enum routine {
    SOLVE,
    CHOLESKY,
    SLOGDET,
    DET,
    QR,
    EIGH,
    EIGENVALUES,
    SVD,
    SINGULAR_VALUES,
    LSTSQ
} routine;

/* The size of an axis of a result. The two INNER ones are SMALLER unless the op's attribute asks for square
 * orthogonal factors. */
typedef enum side { NONE, ROWS, COLUMNS, B_COLUMNS, SMALLER, INNER_ROWS, INNER_COLUMNS } side;

typedef struct rules {
    bw_status (*compute)(const bw_lapack_problem *p);
    bool needs_square;
    bool may_fail;         /* because of the values */
    side results[3][2];    /* after the batch axes */
    unsigned real_results; /* a bit for each that is real even for a complex matrix */
} rules;

static const rules rules_of[] = {
    [SOLVE] = {bw_lapack_solve, true, true, {{ROWS, B_COLUMNS}}, 0},
    [CHOLESKY] = {bw_lapack_cholesky, true, true, {{ROWS, ROWS}}, 0},
    [SLOGDET] = {bw_lapack_slogdet, true, false, {{NONE}, {NONE}}, 1 << 1},
    [DET] = {bw_lapack_det, true, false, {{NONE}}, 0},
    [QR] = {bw_lapack_qr, false, false, {{ROWS, INNER_ROWS}, {INNER_ROWS, COLUMNS}}, 0},
    [EIGH] = {bw_lapack_eigh, true, true, {{ROWS}, {ROWS, ROWS}}, 1 << 0},
    [EIGENVALUES] = {bw_lapack_eigenvalues, true, true, {{ROWS}}, 1 << 0},
    [SVD] = {bw_lapack_svd, false, true, {{ROWS, INNER_ROWS}, {SMALLER}, {INNER_COLUMNS, COLUMNS}}, 1 << 1},
    [SINGULAR_VALUES] = {bw_lapack_singular_values, false, true, {{SMALLER}}, 1 << 0},
    [LSTSQ] = {bw_lapack_lstsq, false, true, {{COLUMNS, B_COLUMNS}, {NONE}, {SMALLER}}, 1 << 2},
};

/* What inference and a run both know. In an op with one matrix, `b` is `a`. */
typedef struct operands {
    const bw_op *op;
    bw_type a, b;
    bool flag; /* the attribute, if the op has one */
} operands;

static int64_t size_of(const operands *in, side wanted) {
    const int64_t rows = in->a.shape[in->a.rank - 2], columns = in->a.shape[in->a.rank - 1];
    if (wanted == ROWS || (wanted == INNER_ROWS && in->flag)) return rows;
    if (wanted == COLUMNS || (wanted == INNER_COLUMNS && in->flag)) return columns;
    if (wanted == B_COLUMNS) return in->b.shape[in->b.rank - 1];
    if (rows != columns && !(bw_size_is_constant(rows) && bw_size_is_constant(columns))) return BW_ANY_SIZE;
    return rows < columns ? rows : columns;
}

static bw_type result_type(const operands *in, int result) {
    bw_type type = in->a;
    type.rank -= 2;
    const side *sides = rules_of[in->op->variant].results[result];
    for (int i = 0; i < 2 && sides[i] != NONE; i++)
        type.shape[type.rank++] = size_of(in, sides[i]);
    if ((rules_of[in->op->variant].real_results >> result & 1) != 0) type.dtype = bw_dtype_part(type.dtype);
    if (in->op->variant == LSTSQ && result == 1) type.dtype = BW_INT32;
    return type;
}

static bw_status mismatch(const operands *in, int axis, bw_error *err) {
    if (in->op->variant == LSTSQ) return bw_fail(err, BW_LINALG_ERROR, "Incompatible dimensions");
    if (axis < in->a.rank - 2)
        return bw_fail(err, BW_VALUE_ERROR, "solve: the batch axes of shapes %s and %s differ",
                       bw_shape_text(in->a.rank, in->a.shape).text,
                       bw_shape_text(in->b.rank, in->b.shape).text);
    return bw_fail(err, BW_VALUE_ERROR,
                   "solve: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature "
                   "(m,m),(m,n)->(m,n) (size %" PRId64 " is different from %" PRId64 ")",
                   in->b.shape[axis], in->a.shape[axis]);
}

/* Fails if the sizes cannot work, and adds to `raises` where only a run can tell. */
static bw_status check_sizes(const operands *in, unsigned *raises, bw_error *err) {
    if (rules_of[in->op->variant].needs_square) {
        if (bw_sizes_proven_different(size_of(in, ROWS), size_of(in, COLUMNS)))
            return bw_fail(err, BW_LINALG_ERROR, "Last 2 dimensions of the array must be square");
        if (size_of(in, ROWS) != size_of(in, COLUMNS)) *raises |= BW_STATUS_BIT(BW_LINALG_ERROR);
    }
    for (int axis = 0; axis < in->a.rank - 1; axis++) {
        if (bw_sizes_proven_different(in->a.shape[axis], in->b.shape[axis])) return mismatch(in, axis, err);
        if (in->a.shape[axis] != in->b.shape[axis] && in->op->variant == SOLVE)
            *raises |= BW_STATUS_BIT(BW_VALUE_ERROR);
    }
    return BW_OK;
}

static bw_status linalg_infer(bw_infer *infer) {
    const operands in = {infer->op, *infer->in[0], *infer->in[infer->in_count > 1],
                         infer->attr_count > 0 && infer->attrs[0] != 0};
    if (in.a.rank < 2)
        return bw_fail(infer->err, BW_LINALG_ERROR,
                       "%d-dimensional array given. Array must be at least two-dimensional", in.a.rank);
    if (bw_dtype_compute(in.a.dtype) != in.a.dtype && bw_infer_widens(infer)) return BW_OK;
    if (!bw_dtype_is_inexact(in.a.dtype) || !bw_types_alike(&in.a, &in.b))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "%s: expected floats of one dtype and rank",
                       in.op->name);
    if (in.op->variant == LSTSQ &&
        (in.a.rank != 2 || infer->in[2]->rank != 0 || !bw_dtype_is_float(infer->in[2]->dtype)))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "lstsq: expected two matrices and a float scalar");
    BW_TRY(check_sizes(&in, &infer->raises, infer->err));
    if (rules_of[in.op->variant].may_fail) bw_infer_may_raise(infer, BW_LINALG_ERROR);
    for (int i = 0; i < in.op->results; i++)
        infer->out[i] = result_type(&in, i);
    return BW_OK;
}

/* One matrix of a stack, counting in C order. */
static bw_matrix matrix_at(const bw_tensor *stack, int64_t position) {
    bw_matrix matrix = {stack->data, stack->strides[stack->rank - 2], stack->strides[stack->rank - 1]};
    for (int axis = stack->rank - 3; axis >= 0; axis--) {
        matrix.data += position % stack->shape[axis] * stack->strides[axis];
        position /= stack->shape[axis];
    }
    return matrix;
}

static bw_status describe_problem(const bw_call *call, const operands *in, bw_lapack_problem *problem) {
    const int64_t rows = size_of(in, ROWS), columns = size_of(in, COLUMNS),
                  b_columns = size_of(in, B_COLUMNS);
    if (rows > INT_MAX || columns > INT_MAX || b_columns > INT_MAX)
        return bw_fail(call->err, BW_REFUSAL, "the matrix is too large for LAPACK's 32-bit indices");
    *problem = (bw_lapack_problem){.dtype = in->a.dtype,
                                   .rows = (int)rows,
                                   .columns = (int)columns,
                                   .b_columns = (int)b_columns,
                                   .full = in->flag,
                                   .mirrored = in->flag,
                                   .err = call->err};
    if (call->op->variant == LSTSQ) {
        const bw_tensor *rcond = bw_in(call, 2);
        problem->rcond = rcond->dtype == BW_FLOAT32 ? rcond->scalar.f32 : rcond->scalar.f64;
    }
    return bw_blas_load(&problem->blas, call->err);
}

static bw_status linalg_run(const bw_call *call) {
    const bw_tensor *a = bw_in(call, 0), *b = bw_in(call, call->in_count > 1);
    const operands in = {call->op, bw_type_of(a), bw_type_of(b), call->attr_count > 0 && call->attrs[0] != 0};
    unsigned unproven = 0;
    BW_TRY(check_sizes(&in, &unproven, call->err));
    bw_lapack_problem problem;
    BW_TRY(describe_problem(call, &in, &problem));
    bool is_empty = true;
    for (int i = 0; i < call->op->results; i++) {
        const bw_type type = result_type(&in, i);
        BW_TRY(bw_tensor_new(type.dtype, type.rank, type.shape, bw_out(call, i), call->err));
        problem.out_dtypes[i] = type.dtype;
        is_empty = is_empty && bw_tensor_count(bw_out(call, i)) == 0;
    }
    if (is_empty && bw_tensor_count(a) == 0) return BW_OK;

    int64_t matrices = 1;
    for (int axis = 0; axis < a->rank - 2; axis++)
        matrices *= a->shape[axis];
    for (int64_t position = 0; position < matrices && !bw_is_interrupted(); position++) {
        problem.a = matrix_at(a, position);
        problem.b = matrix_at(b, position);
        for (int i = 0; i < call->op->results; i++) {
            const bw_tensor *out = bw_out(call, i);
            problem.out[i] =
                out->data + position * (bw_tensor_count(out) / matrices) * bw_dtype_size(out->dtype);
        }
        BW_TRY(rules_of[call->op->variant].compute(&problem));
    }
    return BW_OK;
}

#define LINALG_OP(op_name, which, arity, attr_count, result_count, op_traits, rule, batching)                \
    BW_OP(op_name, .inputs = {arity, arity}, .attrs = {attr_count, attr_count}, .results = (result_count),   \
          .traits = (op_traits), .variant = (which), .infer = linalg_infer, .run = linalg_run,               \
          .vjp = (rule), .batch = (batching))

LINALG_OP(solve, SOLVE, 2, 0, 1, 0, bw_vjp_solve, &bw_batch_solve);
LINALG_OP(cholesky, CHOLESKY, 1, 0, 1, 0, bw_vjp_cholesky, &bw_batch_matrices);
LINALG_OP(slogdet, SLOGDET, 1, 0, 2, 0, bw_vjp_slogdet, &bw_batch_matrices);
LINALG_OP(det, DET, 1, 0, 1, 0, bw_vjp_det, &bw_batch_matrices);
LINALG_OP(qr, QR, 1, 1, 2, 0, bw_vjp_qr, &bw_batch_matrices);
BW_OP(eigh, .inputs = {1, 1}, .attrs = {0, 1}, .results = 2, .traits = BW_TRAIT_CORNER, .variant = EIGH,
      .infer = linalg_infer, .run = linalg_run, .vjp = bw_vjp_eigh, .batch = &bw_batch_matrices);
LINALG_OP(eigenvalues, EIGENVALUES, 1, 0, 1, BW_TRAIT_CORNER, bw_vjp_eigenvalues, &bw_batch_matrices);
LINALG_OP(svd, SVD, 1, 1, 3, 0, bw_vjp_svd, &bw_batch_matrices);
LINALG_OP(singular_values, SINGULAR_VALUES, 1, 0, 1, BW_TRAIT_CORNER, bw_vjp_singular_values,
          &bw_batch_matrices);
LINALG_OP(lstsq, LSTSQ, 3, 0, 3, 0, NULL, NULL);
