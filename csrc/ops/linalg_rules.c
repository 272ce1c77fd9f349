/* The gradients of products and factorisations. */
#include <math.h>

#include "ops/rules.h"

static bw_ssa *product(bw_vjp *vjp, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(vjp, "matmul", a, b);
}

/* A product with the adjoint, or its other factor. On a path not taken, NaN must not get through it. */
static bw_ssa *muted(bw_vjp *vjp, bw_ssa *x) {
    return vjp->follows_control ? BW_EMIT(vjp, "mute", x, vjp->adjoints[0]) : x;
}

static void give_matmul(bw_vjp *vjp, int input, bw_ssa *a, bw_ssa *b) {
    bw_give(vjp, input, muted(vjp, product(vjp, a, b)));
}

/* Merges all axes but the last. */
static bw_ssa *as_rows(bw_vjp *vjp, bw_ssa *x) {
    const bw_sizes sizes = bw_sizes_of(vjp, x);
    if (sizes.rank <= 2) return x;
    bw_ssa *rows = sizes.items[0];
    for (int axis = 1; axis < sizes.rank - 1; axis++)
        rows = BW_EMIT(vjp, "multiply", rows, sizes.items[axis]);
    return BW_EMIT(vjp, "reshape", x, rows, sizes.items[sizes.rank - 1]);
}

static void give_left_operand(bw_vjp *vjp, int a_rank, int b_rank, bw_ssa *g) {
    bw_ssa *b = bw_saved_input(vjp, 1);
    const int g_rank = bw_result_type(vjp, 0)->rank;
    if (a_rank == 2 && b_rank == 1)
        bw_give_product(vjp, 0, g, muted(vjp, b));
    else if (b_rank == 1)
        bw_give(vjp, 0, BW_EMIT(vjp, "chain", g_rank == 0 ? g : bw_new_axis(vjp, g, g_rank), b));
    else if (a_rank == 1 && b_rank == 2)
        give_matmul(vjp, 0, b, g);
    else
        give_matmul(vjp, 0, a_rank == 1 ? bw_new_axis(vjp, g, g_rank - 1) : g, bw_swap_last_axes(vjp, b));
}

static void give_right_operand(bw_vjp *vjp, int a_rank, int b_rank, bw_ssa *g) {
    bw_ssa *a = bw_saved_input(vjp, 0);
    const int g_rank = bw_result_type(vjp, 0)->rank;
    if (b_rank == 2) /* one tall product serves the whole batch */
        bw_give_product(vjp, 1, as_rows(vjp, muted(vjp, a)), as_rows(vjp, g));
    else if (a_rank == 1 && b_rank == 1)
        bw_give(vjp, 1, BW_EMIT(vjp, "chain", g, a));
    else if (b_rank == 1)
        give_matmul(vjp, 1, a_rank == 2 ? g : bw_new_axis(vjp, g, g_rank - 1), a);
    else if (a_rank == 1)
        bw_give(vjp, 1, BW_EMIT(vjp, "chain", bw_new_axis(vjp, g, g_rank - 1), bw_new_axis(vjp, a, 1)));
    else
        give_matmul(vjp, 1, bw_swap_last_axes(vjp, a), g);
}

void bw_vjp_matmul(bw_vjp *vjp) {
    const int a_rank = bw_input_type(vjp, 0)->rank, b_rank = bw_input_type(vjp, 1)->rank;
    if (bw_wants(vjp, 1)) give_right_operand(vjp, a_rank, b_rank, vjp->adjoints[0]);
    if (bw_wants(vjp, 0)) give_left_operand(vjp, a_rank, b_rank, vjp->adjoints[0]);
}

static bw_ssa *solve_transposed(bw_vjp *vjp, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(vjp, "solve", bw_swap_last_axes(vjp, a), b);
}

void bw_vjp_solve(bw_vjp *vjp) {
    bw_ssa *share = muted(vjp, solve_transposed(vjp, bw_saved_input(vjp, 0), vjp->adjoints[0]));
    bw_give(vjp, 1, share);
    if (!bw_wants(vjp, 0)) return;
    bw_ssa *solution = bw_swap_last_axes(vjp, bw_saved_result(vjp, 0));
    give_matmul(vjp, 0, BW_EMIT(vjp, "negative", share), solution);
}

/* The lower triangle, with the diagonal halved. */
static bw_ssa *lower_half(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *below = bw_as_real(vjp, bw_triangle(vjp, "greater", x));
    bw_ssa *weights = BW_EMIT(vjp, "where", bw_triangle(vjp, "equal", x), bw_real(vjp, 0.5), below);
    return BW_EMIT(vjp, "chain", x, weights);
}

/* For an op that reads a symmetric matrix from its lower triangle, which so takes the upper one's share. */
static void give_lower_triangle(bw_vjp *vjp, bw_ssa *share) {
    bw_give(vjp, 0, lower_half(vjp, BW_EMIT(vjp, "add", share, bw_swap_last_axes(vjp, share))));
}

/* L⁻ᵀ lower_half(Lᵀ g) L⁻¹, or its transpose. */
void bw_vjp_cholesky(bw_vjp *vjp) {
    bw_ssa *factor = bw_saved_result(vjp, 0);
    bw_ssa *middle = lower_half(vjp, product(vjp, bw_swap_last_axes(vjp, factor), vjp->adjoints[0]));
    bw_ssa *half_solved = bw_swap_last_axes(vjp, solve_transposed(vjp, factor, middle));
    give_lower_triangle(vjp, solve_transposed(vjp, factor, half_solved));
}

static bw_ssa *scale_columns(bw_vjp *vjp, bw_ssa *x, bw_ssa *scales) {
    return BW_EMIT(vjp, "chain", x, bw_new_axis(vjp, scales, bw_input_type(vjp, 0)->rank - 2));
}

/* Makes one number for each matrix fit the matrices. */
static bw_ssa *per_matrix(bw_vjp *vjp, bw_ssa *x) {
    const int rank = x->type->rank;
    return rank == 0 ? x : bw_new_axis(vjp, bw_new_axis(vjp, x, rank), rank + 1);
}

/* A⁻ᵀ, or the identity for the matrices that are singular. */
static bw_ssa *inverse_transposed(bw_vjp *vjp, bw_ssa *a, bw_ssa *is_singular) {
    const bw_sizes sizes = bw_sizes_of(vjp, a);
    bw_ssa *identity = bw_fit(vjp, bw_as_real(vjp, bw_triangle(vjp, "equal", a)), &sizes);
    return solve_transposed(vjp, BW_EMIT(vjp, "where", is_singular, identity, a), identity);
}

void bw_vjp_slogdet(bw_vjp *vjp) {
    if (vjp->adjoints[1] == NULL) return;
    bw_ssa *is_singular = per_matrix(vjp, BW_EMIT(vjp, "equal", bw_saved_result(vjp, 0), bw_real(vjp, 0)));
    bw_ssa *inverse = inverse_transposed(vjp, bw_saved_input(vjp, 0), is_singular);
    bw_ssa *slope = BW_EMIT(vjp, "where", is_singular, bw_real(vjp, NAN), inverse);
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", per_matrix(vjp, vjp->adjoints[1]), slope));
}

/* The derivative of the determinant from the singular values, which needs no inverse. */
static bw_ssa *cofactors(bw_vjp *vjp, bw_ssa *a) {
    bw_ssa *u = bw_emit(vjp, "svd", BW_VALUES(a), BW_ATTRS(false));
    if (vjp->status != BW_OK) return u;
    bw_ssa *values = u->node->results[1], *vh = u->node->results[2];
    bw_ssa *sign = BW_EMIT(vjp, "stop_gradient", BW_EMIT(vjp, "det", product(vjp, u, vh)));
    bw_ssa *scaled = scale_columns(vjp, u, bw_product_of_others(vjp, values, a->type->rank - 2));
    return BW_EMIT(vjp, "multiply", per_matrix(vjp, sign), product(vjp, scaled, vh));
}

void bw_vjp_det(bw_vjp *vjp) {
    bw_ssa *a = bw_saved_input(vjp, 0), *determinant = per_matrix(vjp, bw_saved_result(vjp, 0));
    bw_ssa *is_singular = BW_EMIT(vjp, "equal", determinant, bw_real(vjp, 0));
    bw_ssa *usual = BW_EMIT(vjp, "multiply", determinant, inverse_transposed(vjp, a, is_singular));
    bw_ssa *is_any_singular = bw_fit(vjp, is_singular, &(bw_sizes){0});
    bw_region *if_any = bw_enter_new_region(vjp);
    bw_ssa *repaired = BW_EMIT(vjp, "where", is_singular, cofactors(vjp, a), usual), *slope = usual;
    bw_leave(vjp);
    bw_region *if_none = bw_enter_new_region(vjp);
    if (bw_leave(vjp))
        vjp->status = bw_build_cond(vjp->builder, is_any_singular, if_any, &repaired, if_none, &usual, 1,
                                    &slope, vjp->err);
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", per_matrix(vjp, vjp->adjoints[0]), slope));
}

/* For a vector of values v, the matrices of 1 / (v[j] - v[i]), with zeros on the diagonal. */
static bw_ssa *inverse_gaps(bw_vjp *vjp, bw_ssa *values) {
    const int rows = bw_input_type(vjp, 0)->rank - 2;
    bw_ssa *gaps =
        BW_EMIT(vjp, "subtract", bw_new_axis(vjp, values, rows), bw_new_axis(vjp, values, rows + 1));
    bw_ssa *is_diagonal = bw_triangle(vjp, "equal", gaps);
    return BW_EMIT(vjp, "where", is_diagonal, bw_real(vjp, 0), BW_EMIT(vjp, "reciprocal", gaps));
}

/* V (diag(g of the values) + Vᵀ (g of the vectors) / gaps) Vᵀ */
void bw_vjp_eigh(bw_vjp *vjp) {
    bw_ssa *vectors = bw_saved_result(vjp, 1), *inverse = bw_swap_last_axes(vjp, vectors);
    if (vjp->adjoints[0] != NULL)
        give_lower_triangle(vjp, product(vjp, scale_columns(vjp, vectors, vjp->adjoints[0]), inverse));
    if (vjp->adjoints[1] == NULL) return;
    bw_ssa *turn = BW_EMIT(vjp, "chain", product(vjp, inverse, vjp->adjoints[1]),
                           inverse_gaps(vjp, bw_saved_result(vjp, 0)));
    give_lower_triangle(vjp, product(vjp, product(vjp, vectors, turn), inverse));
}

/* U diag(g) Vᵀ */
static void give_singular_values(bw_vjp *vjp, bw_ssa *g) {
    bw_ssa *u = bw_emit(vjp, "svd", BW_VALUES(bw_saved_input(vjp, 0)), BW_ATTRS(false));
    if (vjp->status == BW_OK) bw_give(vjp, 0, product(vjp, scale_columns(vjp, u, g), u->node->results[2]));
}

void bw_vjp_singular_values(bw_vjp *vjp) {
    give_singular_values(vjp, vjp->adjoints[0]);
}

static bool is_square(const bw_type *type) {
    return bw_sizes_proven_equal(type->shape[type->rank - 2], type->shape[type->rank - 1]);
}

/* What the adjoint `g` of U adds to that of A = U S Vᵀ, but for the last factor, Vᵀ. */
static bw_ssa *share_of_singular_vectors(bw_vjp *vjp, bw_ssa *u, bw_ssa *g) {
    bw_ssa *values = bw_saved_result(vjp, 1), *within = product(vjp, bw_swap_last_axes(vjp, u), g);
    bw_ssa *skew = BW_EMIT(vjp, "subtract", within, bw_swap_last_axes(vjp, within));
    bw_ssa *turn = BW_EMIT(vjp, "chain", skew, inverse_gaps(vjp, BW_EMIT(vjp, "multiply", values, values)));
    bw_ssa *share = product(vjp, u, scale_columns(vjp, turn, values));
    if (is_square(u->type)) return share;
    bw_ssa *beyond = BW_EMIT(vjp, "subtract", g, product(vjp, u, within));
    return BW_EMIT(vjp, "add", share, scale_columns(vjp, beyond, BW_EMIT(vjp, "reciprocal", values)));
}

void bw_vjp_svd(bw_vjp *vjp) {
    if (vjp->adjoints[1] != NULL) give_singular_values(vjp, vjp->adjoints[1]);
    if (vjp->adjoints[0] == NULL && vjp->adjoints[2] == NULL) return;
    if (vjp->node->attrs[0] != 0 && !is_square(bw_input_type(vjp, 0)))
        bw_vjp_refuse(vjp, "svd with full_matrices=True");
    bw_ssa *u = bw_saved_result(vjp, 0), *vh = bw_saved_result(vjp, 2);
    if (vjp->adjoints[0] != NULL)
        bw_give(vjp, 0, product(vjp, share_of_singular_vectors(vjp, u, vjp->adjoints[0]), vh));
    if (vjp->adjoints[2] == NULL) return;
    bw_ssa *share =
        share_of_singular_vectors(vjp, bw_swap_last_axes(vjp, vh), bw_swap_last_axes(vjp, vjp->adjoints[2]));
    bw_give(vjp, 0, product(vjp, u, bw_swap_last_axes(vjp, share)));
}

/* (gQ + Q M) R⁻ᵀ, where M mirrors the lower triangle of R gRᵀ - gQᵀ Q. R must be square. */
void bw_vjp_qr(bw_vjp *vjp) {
    const bw_type *a = bw_input_type(vjp, 0);
    const int64_t rows = a->shape[a->rank - 2], columns = a->shape[a->rank - 1];
    if (vjp->node->attrs[0] != 0 && !is_square(a)) bw_vjp_refuse(vjp, "qr with mode='complete'");
    if (bw_size_is_constant(rows) && rows < columns) bw_vjp_refuse(vjp, "qr of a wide matrix");
    bw_ssa *q = bw_saved_result(vjp, 0), *r = bw_saved_result(vjp, 1), *g[2];
    for (int i = 0; i < 2; i++)
        g[i] = vjp->adjoints[i] != NULL ? vjp->adjoints[i] : bw_zeros(vjp, bw_result_type(vjp, i));
    bw_ssa *half = lower_half(vjp, BW_EMIT(vjp, "subtract", product(vjp, r, bw_swap_last_axes(vjp, g[1])),
                                           product(vjp, bw_swap_last_axes(vjp, g[0]), q)));
    bw_ssa *mirrored = BW_EMIT(vjp, "add", half, bw_swap_last_axes(vjp, half));
    bw_ssa *scaled = bw_swap_last_axes(vjp, BW_EMIT(vjp, "add", g[0], product(vjp, q, mirrored)));
    bw_give(vjp, 0, bw_swap_last_axes(vjp, BW_EMIT(vjp, "solve", r, scaled)));
}
