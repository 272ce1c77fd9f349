/* Eigenvalues and eigenvectors of one matrix, by the drivers that SciPy and NumPy choose, since the signs of
 * the vectors depend on that. */
#include <math.h>

#include "core/interrupts.h"
#include "core/strided.h"
#include "ops/linalg/problem.h"
#include "ops/rules.h"

/* LAPACK sizes some workspaces, about 4 n^2, in 32 bits. */
enum { MAX_SIDE = 23000 };

enum { VECTORS, LOWER, PAIR_TYPE }; /* attributes */

/* The side of the first input, which must be square. */
static int side_of(bw_problem *p) {
    const bw_tensor *a = bw_in(p->call, 0);
    bw_problem_require_equal(p, a->shape[0], a->shape[1]);
    if (p->status == BW_OK && a->shape[0] > MAX_SIDE)
        p->status =
            bw_fail(p->call->err, BW_REFUSAL, "cannot decompose a matrix whose sides exceed %d", MAX_SIDE);
    return bw_problem_size(p, a->shape[0]);
}

typedef enum part { WHOLE, LOWER_TRIANGLE, UPPER_TRIANGLE } part;

/* On other matrices LAPACK may print complaints, or never return. */
static void require_finite(bw_problem *p, const void *matrix, int n, part read) {
    const int64_t parts = bw_dtype_is_complex(p->dtype) ? 2 : 1;
    for (int64_t column = 0; column < n && p->status == BW_OK; column++) {
        const int64_t first = read == LOWER_TRIANGLE ? column : 0,
                      end = read == UPPER_TRIANGLE ? column + 1 : n;
        bool is_finite = true;
        for (int64_t at = (column * n + first) * parts; at < (column * n + end) * parts; at++)
            is_finite &= isfinite(bw_real_at(p->dtype, matrix, at)) != 0;
        if (!is_finite)
            p->status = bw_fail(p->call->err, BW_REFUSAL,
                                "the eigenvalues of a matrix with an infinity or a NaN are undefined");
    }
}

static void require_convergence(bw_problem *p, int info) {
    if (p->status == BW_OK && info != 0)
        p->status = bw_fail(p->call->err, BW_LINALG_ERROR, "Eigenvalues did not converge");
}

/* A first call of a driver, with lengths of -1, writes the lengths that it wants here. */
typedef struct workspace {
    void *work, *reals;
    int *integers;
    int work_length, reals_length, integers_length;
    bw_scalar wanted_work, wanted_reals;
    int wanted_integers;
} workspace;

static void begin_query(workspace *space) {
    *space = (workspace){&space->wanted_work, &space->wanted_reals, &space->wanted_integers, -1, -1, -1,
                         .wanted_integers = 0};
}

static int length_of(bw_problem *p, const bw_scalar *wanted) {
    /* A float32 may have been rounded down. */
    return bw_problem_size(p, (int64_t)(bw_real_at(p->dtype, wanted, 0) * (1 + 1e-6)) + 1);
}

static void take_workspace(bw_problem *p, workspace *space) {
    space->work_length = length_of(p, &space->wanted_work);
    space->reals_length = length_of(p, &space->wanted_reals);
    space->integers_length = space->wanted_integers;
    space->work = bw_problem_take(p, space->work_length, p->dtype);
    space->reals = bw_problem_take(p, space->reals_length, bw_dtype_part(p->dtype));
    space->integers = bw_problem_take(p, space->integers_length, BW_INT32);
}

static const char *job_of(const bw_call *call) {
    return call->attrs[VECTORS] != 0 ? "V" : "N";
}

static const char *triangle_of(const bw_call *call) {
    return call->attrs[LOWER] != 0 ? "L" : "U";
}

static void *copy_hermitian(bw_problem *p, int input, int n) {
    void *copy = bw_problem_copy(p, input);
    require_finite(p, copy, n, p->call->attrs[LOWER] != 0 ? LOWER_TRIANGLE : UPPER_TRIANGLE);
    return copy;
}

/* Gives `count` values, and as many vectors or none. */
static bw_status infer_spectrum(bw_infer *infer, int matrices, bw_dtype values, bw_dtype vectors,
                                int64_t count) {
    const int64_t n = infer->in[0]->shape[0];
    for (int i = 0; i < 2 * matrices; i++)
        bw_infer_equal_sizes(infer, n, infer->in[i / 2]->shape[i % 2]);
    bw_infer_may_raise(infer, BW_LINALG_ERROR);
    infer->out[0] = (bw_type){.dtype = values, .rank = 1, .shape = {count}};
    infer->out[1] =
        (bw_type){.dtype = vectors, .rank = 2, .shape = {n, infer->attrs[VECTORS] != 0 ? count : 0}};
    return BW_OK;
}

static bw_status infer_eigh_range(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 1));
    int64_t count = infer->in[0]->shape[0];
    if (infer->in_count == 2) return bw_fail(infer->err, BW_INTERNAL_ERROR, "eigh_range: expected a count");
    if (infer->in_count == 3) {
        BW_TRY(bw_infer_expect_integer(infer, 1));
        BW_TRY(bw_infer_size(infer, 2, &count));
        bw_infer_may_raise(infer, BW_VALUE_ERROR);
    }
    const bw_dtype dtype = infer->in[0]->dtype;
    return infer_spectrum(infer, 1, bw_dtype_part(dtype), dtype, count);
}

static bw_status run_eigh_range(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const int n = side_of(&p);
    const bool is_subset = call->in_count == 3;
    const int64_t skipped = is_subset ? bw_in_integer(call, 1) : 0,
                  count = is_subset ? bw_in_integer(call, 2) : n;
    bw_problem_require_equal(&p, skipped >= 0 && count >= 0 && skipped <= n - count, true);
    void *a = copy_hermitian(&p, 0, n), *all_values = bw_problem_take(&p, n, bw_dtype_part(p.dtype));
    int *support = bw_problem_take(&p, 2 * (int64_t)n, BW_INT32);
    void *values = bw_problem_vector(&p, 0, bw_dtype_part(p.dtype), count);
    void *vectors = bw_problem_matrix(&p, 1, p.dtype, n, call->attrs[VECTORS] != 0 ? count : 0);
    if (p.status != BW_OK || count == 0) return bw_problem_end(&p);

    const int first = (int)skipped + 1, last = (int)(skipped + count);
    const char *job = job_of(call), *range = is_subset ? "I" : "A", *triangle = triangle_of(call);
    const double zero = 0; /* in either precision */
    int found = 0, info = 0;
    workspace w;
    begin_query(&w);
    for (int pass = 0; pass < 2 && p.status == BW_OK; pass++) {
        if (bw_dtype_is_complex(p.dtype))
            p.routines->heevr(job, range, triangle, &n, a, &n, &zero, &zero, &first, &last, &zero, &found,
                              all_values, vectors, &n, support, w.work, &w.work_length, w.reals,
                              &w.reals_length, w.integers, &w.integers_length, &info, 1, 1, 1);
        else
            p.routines->syevr(job, range, triangle, &n, a, &n, &zero, &zero, &first, &last, &zero, &found,
                              all_values, vectors, &n, support, w.work, &w.work_length, w.integers,
                              &w.integers_length, &info, 1, 1, 1);
        if (pass == 0) take_workspace(&p, &w);
    }
    require_convergence(&p, info != 0 || found != count);
    if (p.status == BW_OK)
        memcpy(values, all_values, (size_t)(count * bw_dtype_size(bw_dtype_part(p.dtype))));
    return bw_problem_end(&p);
}

BW_OP(eigh_range, .inputs = {1, 3}, .attrs = {2, 2}, .results = 2, .infer = infer_eigh_range,
      .run = run_eigh_range);

static bw_status infer_eigh_pair(bw_infer *infer) {
    BW_TRY(bw_infer_matrices(infer, 2));
    if (infer->attrs[PAIR_TYPE] < 1 || infer->attrs[PAIR_TYPE] > 3)
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "eigh_pair: the type must be 1, 2 or 3");
    const bw_dtype dtype = infer->in[0]->dtype;
    return infer_spectrum(infer, 2, bw_dtype_part(dtype), dtype, infer->in[0]->shape[0]);
}

static bw_status run_eigh_pair(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const int n = side_of(&p), type = (int)call->attrs[PAIR_TYPE];
    bw_problem_require_equal(&p, n, bw_in(call, 1)->shape[0]);
    bw_problem_require_equal(&p, n, bw_in(call, 1)->shape[1]);
    void *a = copy_hermitian(&p, 0, n), *b = copy_hermitian(&p, 1, n);
    const int64_t vector_count = call->attrs[VECTORS] != 0 ? n : 0;
    void *values = bw_problem_vector(&p, 0, bw_dtype_part(p.dtype), n);
    void *vectors = bw_problem_matrix(&p, 1, p.dtype, n, vector_count);
    if (p.status != BW_OK || n == 0) return bw_problem_end(&p);

    int info = 0;
    workspace w;
    begin_query(&w);
    for (int pass = 0; pass < 2 && p.status == BW_OK; pass++) {
        if (bw_dtype_is_complex(p.dtype))
            p.routines->hegvd(&type, job_of(call), triangle_of(call), &n, a, &n, b, &n, values, w.work,
                              &w.work_length, w.reals, &w.reals_length, w.integers, &w.integers_length, &info,
                              1, 1);
        else
            p.routines->sygvd(&type, job_of(call), triangle_of(call), &n, a, &n, b, &n, values, w.work,
                              &w.work_length, w.integers, &w.integers_length, &info, 1, 1);
        if (pass == 0) take_workspace(&p, &w);
    }
    if (p.status == BW_OK && info > n)
        p.status =
            bw_fail(call->err, BW_LINALG_ERROR,
                    "The leading minor of order %d of B is not positive definite. The factorization of "
                    "B could not be completed and no eigenvalues or eigenvectors were computed.",
                    info - n);
    require_convergence(&p, info);
    if (p.status == BW_OK) memcpy(vectors, a, (size_t)(n * vector_count * bw_dtype_size(p.dtype)));
    return bw_problem_end(&p);
}

BW_OP(eigh_pair, .inputs = {2, 2}, .attrs = {3, 3}, .results = 2, .infer = infer_eigh_pair,
      .run = run_eigh_pair);

static bw_dtype complex_of(bw_dtype dtype) {
    return bw_dtype_part(dtype) == BW_FLOAT32 ? BW_COMPLEX64 : BW_COMPLEX128;
}

static bw_status infer_eig(bw_infer *infer) {
    const bw_type *a = infer->in[0];
    if (a->rank < 2 || !bw_dtype_is_float(bw_dtype_part(a->dtype)))
        return bw_fail(infer->err, BW_INTERNAL_ERROR, "eig: expected real or complex matrices");
    bw_infer_equal_sizes(infer, a->shape[a->rank - 2], a->shape[a->rank - 1]);
    bw_infer_may_raise(infer, BW_LINALG_ERROR);
    bw_type *values = &infer->out[0], *vectors = &infer->out[1];
    *vectors = *a;
    vectors->dtype = complex_of(a->dtype);
    vectors->shape[a->rank - 1] = infer->attrs[VECTORS] != 0 ? a->shape[a->rank - 2] : 0;
    *values = *vectors;
    values->rank--;
    return BW_OK;
}

/* The real driver gives a conjugate pair of vectors as two columns: the real parts, then the imaginary. */
static void unpack_vectors(bw_dtype dtype, int64_t n, const void *values, const void *packed, void *vectors) {
    for (int64_t column = 0; column < n; column++) {
        const double imaginary = bw_real_at(dtype, values, 2 * column + 1);
        const int sign = (imaginary > 0 && column + 1 < n) - (imaginary < 0 && column > 0);
        const int64_t start = (column - (sign < 0)) * n;
        for (int64_t row = 0; row < n; row++) {
            const int64_t at = 2 * (column * n + row);
            bw_set_real(dtype, vectors, at, bw_real_at(dtype, packed, start + row));
            bw_set_real(dtype, vectors, at + 1,
                        sign == 0 ? 0 : sign * bw_real_at(dtype, packed, start + n + row));
        }
    }
}

static bw_status run_eig_of_matrix(const bw_call *call) {
    bw_problem p = bw_problem_begin(call);
    const int n = side_of(&p), one = 1;
    const bool is_complex = bw_dtype_is_complex(p.dtype);
    const int64_t vector_count = call->attrs[VECTORS] != 0 ? n : 0;
    void *a = bw_problem_copy(&p, 0);
    require_finite(&p, a, n, WHOLE);
    void *values = bw_problem_vector(&p, 0, complex_of(p.dtype), n);
    void *vectors = bw_problem_matrix(&p, 1, complex_of(p.dtype), n, vector_count);
    char *reals = bw_problem_take(&p, 2 * (int64_t)n, bw_dtype_part(p.dtype));
    void *packed = is_complex ? NULL : bw_problem_take(&p, n * vector_count, p.dtype);
    if (p.status != BW_OK || n == 0) return bw_problem_end(&p);

    int info = 0;
    workspace w;
    begin_query(&w);
    for (int pass = 0; pass < 2 && p.status == BW_OK; pass++) {
        if (is_complex)
            p.routines->complex_geev("N", job_of(call), &n, a, &n, values, NULL, &one, vectors, &n, w.work,
                                     &w.work_length, reals, &info, 1, 1);
        else
            p.routines->real_geev("N", job_of(call), &n, a, &n, reals, reals + n * bw_dtype_size(p.dtype),
                                  NULL, &one, packed, &n, w.work, &w.work_length, &info, 1, 1);
        if (pass == 0) take_workspace(&p, &w);
    }
    require_convergence(&p, info);
    if (p.status != BW_OK || is_complex) return bw_problem_end(&p);
    for (int64_t i = 0; i < 2 * (int64_t)n; i++)
        bw_set_real(p.dtype, values, i, bw_real_at(p.dtype, reals, i / 2 + i % 2 * n));
    if (vector_count > 0) unpack_vectors(p.dtype, n, values, packed, vectors);
    return bw_problem_end(&p);
}

/* Borrows what follows the leading axes, at a position that counts them in C order. */
static void borrow_item(const bw_tensor *stack, int leading, int64_t position, bw_tensor *item) {
    bw_tensor_borrow(stack, item);
    item->rank -= leading;
    for (int axis = 0; axis < item->rank; axis++) {
        item->shape[axis] = stack->shape[leading + axis];
        item->strides[axis] = stack->strides[leading + axis];
    }
    for (int axis = leading - 1; axis >= 0; axis--) {
        item->data += position % stack->shape[axis] * stack->strides[axis];
        position /= stack->shape[axis];
    }
}

static bw_status run_eig_of_item(const bw_call *call, int leading, int64_t position) {
    bw_value matrix, results[2];
    bw_value_init(&matrix);
    bw_value_init(&results[0]);
    bw_value_init(&results[1]);
    borrow_item(bw_in(call, 0), leading, position, &matrix.tensor);
    bw_call one = *call;
    one.in = (bw_value *const[]){&matrix};
    one.out = (bw_value *const[]){&results[0], &results[1]};
    one.last_uses = 0;
    const bw_status status = run_eig_of_matrix(&one);
    for (int i = 0; i < 2; i++) {
        bw_tensor place;
        borrow_item(bw_out(call, i), leading, position, &place);
        if (status == BW_OK) bw_copy_elements(&place, &results[i].tensor);
        bw_value_release(&results[i]);
    }
    return status;
}

static bw_status run_eig(const bw_call *call) {
    const bw_tensor *a = bw_in(call, 0);
    const int leading = a->rank - 2;
    if (leading == 0) return run_eig_of_matrix(call);
    int64_t shape[BW_MAX_RANK];
    memcpy(shape, a->shape, (size_t)a->rank * sizeof *shape);
    shape[leading + 1] = call->attrs[VECTORS] != 0 ? shape[leading] : 0;
    for (int i = 0; i < 2; i++)
        BW_TRY(bw_tensor_new(complex_of(a->dtype), leading + 1 + i, shape, bw_out(call, i), call->err));
    const int64_t matrices = shape[leading] == 0 ? 0 : bw_tensor_count(bw_out(call, 0)) / shape[leading];
    for (int64_t position = 0; position < matrices && !bw_is_interrupted(); position++)
        BW_TRY(run_eig_of_item(call, leading, position));
    return BW_OK;
}

BW_OP(eig, .inputs = {1, 1}, .attrs = {1, 1}, .results = 2, .traits = BW_TRAIT_CORNER, .infer = infer_eig,
      .run = run_eig, .vjp = bw_vjp_eig);
