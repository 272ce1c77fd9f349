/* Triangular factors of dense and banded matrices, and solving with them. */
#include <math.h>

#include "core/strided.h"
#include "ops/batch_rules.h"
#include "ops/linalg/problem.h"
#include "ops/rules.h"

static const char *triangle(const bw_call *call) {
    return call->attrs[0] != 0 ? "L" : "U";
}

static bw_status infer_triangular_solve(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 2));
    if (infer->attrs[1] < 0 || infer->attrs[1] > 2)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "triangular_solve: the transpose must be 0, 1 or 2");
    bw_infer_equal_sizes(infer, infer->in[0]->shape[0], infer->in[0]->shape[1]);
    bw_infer_equal_sizes(infer, infer->in[0]->shape[0], infer->in[1]->shape[0]);
    infer->out[0] = *infer->in[1];
    return BW_OK;
}

static bool has_strides(const bw_tensor *matrix, int64_t row_step, int64_t column_step) {
    const int64_t size = bw_dtype_size(matrix->dtype);
    return matrix->strides[0] == row_step * size && matrix->strides[1] == column_step * size;
}

static bw_status run_triangular_solve(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const bw_tensor *a = bw_in(call, 0), *b = bw_in(call, 1);
    bw_problem_require_equal(&p, a->shape[0], a->shape[1]);
    bw_problem_require_equal(&p, a->shape[0], b->shape[0]);
    const int n = bw_problem_size(&p, b->shape[0]), columns = bw_problem_size(&p, b->shape[1]);
    bool is_lower = call->attrs[0] != 0;
    int64_t transpose = call->attrs[1];
    /* A copy would cost as much as solving for one vector. */
    const void *matrix = a->data;
    if (has_strides(a, n, 1) && transpose != 2) {
        is_lower = !is_lower;
        transpose = !transpose;
    } else if (!has_strides(a, 1, n)) {
        matrix = bw_problem_copy(&p, 0);
    }
    void *x = bw_problem_copy_out(&p, 1, 0);
    bw_scalar one = {0};
    bw_set_real(p.dtype, &one, 0, 1);
    bw_set_real(p.dtype, &one, 1, 0);
    if (p.status == BW_OK && n > 0 && columns > 0)
        p.routines->trsm("L", is_lower ? "L" : "U", &"NTC"[transpose], call->attrs[2] != 0 ? "U" : "N", &n,
                         &columns, &one, matrix, &n, x, &n, 1, 1, 1, 1);
    return bw_problem_end(&p);
}

BW_OP(triangular_solve, .inputs = {2, 2}, .attrs = {3, 3}, .results = 1, .infer = infer_triangular_solve,
      .run = run_triangular_solve, .vjp = bw_vjp_triangular_solve, .batch = &bw_batch_triangular_solve);

/* The factor takes the matrix's place, and an integer tells where factoring failed. */
static bw_status infer_factor(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 1));
    infer->out[0] = *infer->in[0];
    infer->out[infer->op->results - 1] = bw_scalar_type(BW_INT64);
    return BW_OK;
}

static bw_status infer_cholesky_factor(bw_infer *infer) {
    BW_TRY(infer_factor(infer));
    bw_infer_equal_sizes(infer, infer->in[0]->shape[0], infer->in[0]->shape[1]);
    return BW_OK;
}

static bw_status run_cholesky_factor(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    bw_problem_require_equal(&p, bw_in(call, 0)->shape[0], bw_in(call, 0)->shape[1]);
    const int n = bw_problem_size(&p, bw_in(call, 0)->shape[0]);
    void *factor = bw_problem_copy_out(&p, 0, 0);
    int info = 0;
    if (p.status == BW_OK && n > 0) p.routines->potrf(triangle(call), &n, factor, &n, &info, 1);
    bw_problem_give_integer(&p, 1, info);
    return bw_problem_end(&p);
}

BW_OP(cholesky_factor, .inputs = {1, 1}, .attrs = {1, 1}, .results = 2, .infer = infer_cholesky_factor,
      .run = run_cholesky_factor, .vjp = bw_vjp_cholesky_factor);

static bw_status infer_lu_factor(bw_infer *infer) {
    BW_TRY(infer_factor(infer));
    const int64_t rows = infer->in[0]->shape[0], columns = infer->in[0]->shape[1];
    int64_t count = rows < columns ? rows : columns;
    if (rows != columns && !bw_size_is_constant(count)) count = BW_ANY_SIZE;
    infer->out[1] = (bw_type){.dtype = BW_INT32, .rank = 1, .shape = {count}};
    return BW_OK;
}

static bw_status run_lu_factor(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const bw_tensor *a = bw_in(call, 0);
    const int rows = bw_problem_size(&p, a->shape[0]), columns = bw_problem_size(&p, a->shape[1]);
    const int count = rows < columns ? rows : columns;
    void *factors = bw_problem_copy_out(&p, 0, 0);
    int *pivots = bw_problem_vector(&p, 1, BW_INT32, count);
    int info = 0;
    if (p.status == BW_OK && count > 0) {
        p.routines->getrf(&rows, &columns, factors, &rows, pivots, &info);
        for (int i = 0; i < count; i++)
            pivots[i]--;
    }
    bw_problem_give_integer(&p, 2, info);
    return bw_problem_end(&p);
}

BW_OP(lu_factor, .inputs = {1, 1}, .results = 3, .infer = infer_lu_factor, .run = run_lu_factor,
      .vjp = bw_vjp_lu_factor);

static bw_status infer_pivot_order(bw_infer *infer) {
    if (infer->in[0]->dtype != BW_INT32 || infer->in[0]->rank != 1)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "pivot_order: expected an int32 vector");
    infer->out[0] = (bw_type){.dtype = BW_INT64, .rank = 1};
    bw_infer_may_raise(infer, BW_REFUSAL);
    return bw_infer_size(infer, 1, &infer->out[0].shape[0]);
}

static bw_status run_pivot_order(const bw_call *call) {
    const bw_tensor *pivots = bw_in(call, 0);
    const int64_t rows = bw_in_integer(call, 1);
    BW_TRY(bw_tensor_new(BW_INT64, 1, &rows, bw_out(call, 0), call->err));
    int64_t *order = (int64_t *)bw_out(call, 0)->data;
    for (int64_t i = 0; i < rows; i++)
        order[i] = i;
    for (int64_t i = 0; i < pivots->shape[0]; i++) {
        const int64_t other = *(const int32_t *)(pivots->data + i * pivots->strides[0]);
        if (i >= rows || other < 0 || other >= rows)
            return bw_fail(call->err, BW_REFUSAL,
                           "a pivot is outside the matrix, which SciPy leaves undefined");
        const int64_t moved = order[i];
        order[i] = order[other];
        order[other] = moved;
    }
    return BW_OK;
}

BW_OP(pivot_order, .inputs = {2, 2}, .results = 1, .infer = infer_pivot_order, .run = run_pivot_order);

static bw_status infer_lu_condition(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 1));
    const bw_dtype part = bw_dtype_part(infer->in[0]->dtype);
    if (!bw_type_is_scalar_of(infer->in[1], part))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "lu_condition: the norm must be a real scalar");
    bw_infer_equal_sizes(infer, infer->in[0]->shape[0], infer->in[0]->shape[1]);
    infer->out[0] = bw_scalar_type(part);
    return BW_OK;
}

static bw_status run_lu_condition(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const bw_tensor *a = bw_in(call, 0);
    bw_problem_require_equal(&p, a->shape[0], a->shape[1]);
    const int n = bw_problem_size(&p, a->shape[0]), leading = bw_leading_size(n);
    const void *factors = has_strides(a, 1, n) ? a->data : bw_problem_copy(&p, 0);
    void *work = bw_problem_take(&p, 4 * (int64_t)n, p.dtype);
    void *more_work = bw_problem_take(&p, 2 * (int64_t)n, BW_FLOAT64);
    const bw_scalar norm = bw_in(call, 1)->scalar;
    const double size = bw_real_at(p.dtype, &norm, 0);
    bw_scalar reciprocal = {0};
    int info = 0;
    if (!isfinite(size) || size < 0) /* LAPACK would print a complaint. */
        bw_set_real(p.dtype, &reciprocal, 0, isinf(size) ? 0 : NAN);
    else if (p.status == BW_OK)
        p.routines->gecon("1", &n, factors, &leading, &norm, &reciprocal, work, more_work, &info, 1);
    bw_tensor_set_scalar(bw_out(call, 0), bw_dtype_part(p.dtype), reciprocal);
    return bw_problem_end(&p);
}

BW_OP(lu_condition, .inputs = {2, 2}, .results = 1, .infer = infer_lu_condition, .run = run_lu_condition);

/* ---- Bands, stored as rows of diagonals ---- */

static bw_status infer_band_and_columns(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 2));
    bw_infer_may_raise(infer, BW_VALUE_ERROR);
    infer->out[0] = *infer->in[1];
    return BW_OK;
}

static bw_status infer_banded_solve(bw_infer *infer) {
    infer->out[1] = bw_scalar_type(BW_INT64);
    BW_TRY(bw_infer_expect_integer(infer, 2));
    return infer_band_and_columns(infer);
}

static void *copy_diagonal(bw_problem *p, int row, int first, int length) {
    const bw_tensor *band = bw_in(p->call, 0);
    const int64_t size = bw_dtype_size(p->dtype);
    char *copy = bw_problem_take(p, length, p->dtype);
    const char *from = band->data + row * band->strides[0] + first * band->strides[1];
    if (p->status == BW_OK) bw_copy_row(copy, size, from, band->strides[1], length, size);
    return copy;
}

static int solve_tridiagonal(bw_problem *p, int n, int columns, void *x) {
    void *above = copy_diagonal(p, 0, 1, n - 1), *diagonal = copy_diagonal(p, 1, 0, n);
    void *below = copy_diagonal(p, 2, 0, n - 1);
    int info = 0;
    if (p->status == BW_OK) p->routines->gtsv(&n, &columns, below, diagonal, above, x, &n, &info);
    return info;
}

static int solve_band(bw_problem *p, int n, int below, int columns, void *x) {
    const bw_tensor *band = bw_in(p->call, 0);
    /* Pivoting fills in `below` more diagonals, at the top. */
    const int leading = bw_problem_size(p, band->shape[0] + below), above = (int)band->shape[0] - 1 - below;
    const int64_t size = bw_dtype_size(p->dtype);
    char *factors = bw_problem_take(p, (int64_t)leading * n, p->dtype);
    int *pivots = bw_problem_take(p, n, BW_INT32);
    if (p->status != BW_OK) return 0;
    memset(factors, 0, (size_t)(size * leading * n));
    for (int64_t row = 0; row < band->shape[0]; row++)
        bw_copy_row(factors + (below + row) * size, leading * size, band->data + row * band->strides[0],
                    band->strides[1], n, size);
    int info = 0;
    p->routines->gbsv(&n, &below, &above, &columns, factors, &leading, pivots, x, &n, &info);
    return info;
}

static bw_status run_banded_solve(const bw_call *call) {
    const bw_tensor *band = bw_in(call, 0), *b = bw_in(call, 1);
    const int64_t below = bw_in_integer(call, 2);
    if (below < 0 || below >= band->shape[0])
        return bw_fail(call->err, BW_VALUE_ERROR,
                       "invalid values for the number of lower and upper diagonals");
    bw_problem p = bw_problem_begin(call);
    bw_problem_require_equal(&p, band->shape[1], b->shape[0]);
    const int n = bw_problem_size(&p, b->shape[0]), columns = bw_problem_size(&p, b->shape[1]);
    void *x = bw_problem_copy_out(&p, 1, 0);
    int info = 0;
    if (p.status == BW_OK && n > 0 && columns > 0) {
        const bool is_tridiagonal = below == 1 && band->shape[0] == 3 && n > 1;
        info =
            is_tridiagonal ? solve_tridiagonal(&p, n, columns, x) : solve_band(&p, n, (int)below, columns, x);
    }
    bw_problem_give_integer(&p, 1, info);
    return bw_problem_end(&p);
}

BW_OP(banded_solve, .inputs = {3, 3}, .results = 2, .infer = infer_banded_solve, .run = run_banded_solve,
      .vjp = bw_vjp_banded_solve);

static bw_status run_banded_cholesky(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const bw_tensor *band = bw_in(call, 0);
    const int rows = bw_problem_size(&p, band->shape[0]), n = bw_problem_size(&p, band->shape[1]);
    void *factor = bw_problem_copy_out(&p, 0, 0);
    int width = rows - 1, info = 0;
    if (p.status == BW_OK && rows > 0 && n > 0)
        p.routines->pbtrf(triangle(call), &n, &width, factor, &rows, &info, 1);
    bw_problem_give_integer(&p, 1, info);
    return bw_problem_end(&p);
}

BW_OP(banded_cholesky, .inputs = {1, 1}, .attrs = {1, 1}, .results = 2, .infer = infer_factor,
      .run = run_banded_cholesky);

static bw_status run_banded_cholesky_solve(const bw_call *call) {
    const bw_tensor *band = bw_in(call, 0), *b = bw_in(call, 1);
    if (band->shape[0] == 0) return bw_fail(call->err, BW_VALUE_ERROR, "the band has no diagonal");
    bw_problem p = bw_problem_begin(call);
    bw_problem_require_equal(&p, band->shape[1], b->shape[0]);
    const int rows = bw_problem_size(&p, band->shape[0]), n = bw_problem_size(&p, b->shape[0]);
    const int width = rows - 1, columns = bw_problem_size(&p, b->shape[1]);
    const void *factor = has_strides(band, 1, rows) ? band->data : bw_problem_copy(&p, 0);
    void *x = bw_problem_copy_out(&p, 1, 0);
    int info = 0;
    if (p.status == BW_OK && n > 0)
        p.routines->pbtrs(triangle(call), &n, &width, &columns, factor, &rows, x, &n, &info, 1);
    return bw_problem_end(&p);
}

BW_OP(banded_cholesky_solve, .inputs = {2, 2}, .attrs = {1, 1}, .results = 1, .infer = infer_band_and_columns,
      .run = run_banded_cholesky_solve);
