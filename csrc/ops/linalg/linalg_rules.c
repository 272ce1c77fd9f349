/* The gradients of products, solvers and determinants. */
#include <float.h>
#include <math.h>

#include "ops/rules.h"

static bw_ssa *product(bw_vjp *vjp, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(vjp, "matmul", a, b);
}

bw_ssa *bw_conjugate_transpose(bw_vjp *vjp, bw_ssa *x) {
    return bw_swap_last_axes(vjp, bw_conjugated(vjp, x));
}

bw_ssa *bw_part_number(bw_vjp *vjp, double value) {
    return bw_number(vjp, bw_dtype_part(bw_input_type(vjp, 0)->dtype), value);
}

bw_ssa *bw_muted(bw_vjp *vjp, bw_ssa *x) {
    return vjp->follows_control ? BW_EMIT(vjp, "mute", x, vjp->adjoints[0]) : x;
}

static void give_matmul(bw_vjp *vjp, int input, bw_ssa *a, bw_ssa *b) {
    bw_give(vjp, input, bw_muted(vjp, product(vjp, a, b)));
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
        bw_give_product(vjp, 0, g, bw_muted(vjp, b));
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
        bw_give_product(vjp, 1, as_rows(vjp, bw_muted(vjp, a)), as_rows(vjp, g));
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
    bw_ssa *share = bw_muted(vjp, solve_transposed(vjp, bw_saved_input(vjp, 0), vjp->adjoints[0]));
    bw_give(vjp, 1, share);
    if (!bw_wants(vjp, 0)) return;
    bw_ssa *solution = bw_swap_last_axes(vjp, bw_saved_result(vjp, 0));
    give_matmul(vjp, 0, BW_EMIT(vjp, "negative", share), solution);
}

bw_ssa *bw_lower_half(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *below = bw_as_real(vjp, bw_triangle(vjp, "greater", x));
    bw_ssa *weights = BW_EMIT(vjp, "where", bw_triangle(vjp, "equal", x), bw_real(vjp, 0.5), below);
    return BW_EMIT(vjp, "chain", x, weights);
}

bw_ssa *bw_fold_into_lower(bw_vjp *vjp, bw_ssa *share) {
    return bw_lower_half(vjp, BW_EMIT(vjp, "add", share, bw_conjugate_transpose(vjp, share)));
}

/* L⁻ᵀ lower_half(Lᵀ g) L⁻¹, or its transpose. */
void bw_vjp_cholesky(bw_vjp *vjp) {
    bw_ssa *factor = bw_saved_result(vjp, 0);
    bw_ssa *middle = bw_lower_half(vjp, product(vjp, bw_swap_last_axes(vjp, factor), vjp->adjoints[0]));
    bw_ssa *half_solved = bw_conjugate_transpose(vjp, solve_transposed(vjp, factor, middle));
    bw_give(vjp, 0, bw_fold_into_lower(vjp, solve_transposed(vjp, factor, half_solved)));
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

/* The adjoint of the determinant's logarithm, whose imaginary part turns a complex sign. NULL if zero. */
static bw_ssa *adjoint_of_logarithm(bw_vjp *vjp) {
    bw_ssa *of_sign = vjp->adjoints[0], *of_size = vjp->adjoints[1];
    if (of_sign == NULL || !bw_is_complex(of_sign)) return of_size;
    bw_ssa *torque = BW_EMIT(vjp, "imag", BW_EMIT(vjp, "chain", of_sign, bw_saved_result(vjp, 0)));
    return BW_EMIT(vjp, "complex", of_size != NULL ? of_size : bw_part_number(vjp, 0), torque);
}

void bw_vjp_slogdet(bw_vjp *vjp) {
    bw_ssa *g = adjoint_of_logarithm(vjp);
    if (g == NULL) return;
    bw_ssa *is_singular = per_matrix(vjp, BW_EMIT(vjp, "equal", bw_saved_result(vjp, 0), bw_real(vjp, 0)));
    bw_ssa *a = bw_saved_input(vjp, 0), *inverse = inverse_transposed(vjp, a, is_singular);
    bw_ssa *slope =
        BW_EMIT(vjp, "where", is_singular, BW_EMIT(vjp, "multiply", a, bw_real(vjp, NAN)), inverse);
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", per_matrix(vjp, g), slope));
}

bw_ssa *bw_matrix_sums(bw_vjp *vjp, bw_ssa *x) {
    const int rank = bw_input_type(vjp, 0)->rank;
    return bw_emit(vjp, "reduce_sum", BW_VALUES(x), BW_ATTRS(true, rank - 2, rank - 1));
}

static bw_ssa *total_size(bw_vjp *vjp, bw_ssa *x) {
    return bw_matrix_sums(vjp, BW_EMIT(vjp, "absolute", x));
}

/* What a small `change` adds to the cofactors of diag(values). It is exact to first order, and NaN beyond. */
static bw_ssa *change_of_cofactors(bw_vjp *vjp, bw_ssa *values, bw_ssa *change) {
    const int columns = bw_input_type(vjp, 0)->rank - 1;
    bw_ssa *is_diagonal = bw_triangle(vjp, "equal", change), *zero = bw_real(vjp, 0);
    bw_ssa *but_one =
        BW_EMIT(vjp, "where", is_diagonal, bw_real(vjp, 1), bw_new_axis(vjp, values, columns - 1));
    bw_ssa *but_two = BW_EMIT(vjp, "where", is_diagonal, zero, bw_product_of_others(vjp, but_one, columns));
    bw_ssa *stretches = bw_new_axis(vjp, BW_EMIT(vjp, "diagonal", change), columns - 1);
    bw_ssa *on_diagonal = bw_sum_along(vjp, BW_EMIT(vjp, "chain", but_two, stretches), columns);
    bw_ssa *elsewhere =
        BW_EMIT(vjp, "negative", BW_EMIT(vjp, "chain", but_two, bw_swap_last_axes(vjp, change)));
    bw_ssa *squares =
        BW_EMIT(vjp, "multiply", change, BW_EMIT(vjp, "add", change, bw_matrix_sums(vjp, change)));
    const bw_sizes sizes = bw_sizes_of(vjp, change);
    bw_ssa *beyond =
        BW_EMIT(vjp, "chain", bw_fit(vjp, bw_matrix_sums(vjp, squares), &sizes), bw_real(vjp, NAN));
    return BW_EMIT(vjp, "add", BW_EMIT(vjp, "where", is_diagonal, on_diagonal, elsewhere), beyond);
}

/* The derivative of the determinant from the singular values, which needs no inverse. The vectors are held
 * still, since they have no derivative at ties. */
static bw_ssa *cofactors(bw_vjp *vjp, bw_ssa *a) {
    const int rows = bw_input_type(vjp, 0)->rank - 2;
    bw_ssa *u = bw_emit(vjp, "svd", BW_VALUES(BW_EMIT(vjp, "stop_gradient", a)), BW_ATTRS(false));
    if (vjp->status != BW_OK) return u;
    bw_ssa *values = u->node->results[1], *vh = u->node->results[2];
    bw_ssa *sign = per_matrix(vjp, BW_EMIT(vjp, "det", product(vjp, u, vh)));
    u = bw_conjugated(vjp, u);
    vh = bw_conjugated(vjp, vh);
    bw_ssa *scaled =
        BW_EMIT(vjp, "chain", u, bw_new_axis(vjp, bw_product_of_others(vjp, values, rows), rows));
    if (vjp->is_differentiated) {
        bw_ssa *change = product(vjp, bw_swap_last_axes(vjp, u), bw_displacement(vjp, a));
        change = product(vjp, change, bw_swap_last_axes(vjp, vh));
        scaled = BW_EMIT(vjp, "add", scaled, product(vjp, u, change_of_cofactors(vjp, values, change)));
    }
    return BW_EMIT(vjp, "multiply", sign, product(vjp, scaled, vh));
}

/* Where det(A) A⁻ᵀ fails: the determinant is zero or out of range, or the formula's own derivative cancels.
 */
static bw_ssa *needs_cofactors(bw_vjp *vjp, bw_ssa *a, bw_ssa *determinant) {
    const bool is_single = bw_dtype_part(a->type->dtype) == BW_FLOAT32;
    bw_ssa *size = BW_EMIT(vjp, "absolute", determinant);
    bw_ssa *fails = BW_EMIT(vjp, "less", size, bw_part_number(vjp, is_single ? FLT_MIN : DBL_MIN));
    fails = BW_EMIT(vjp, "bitwise_or", fails, BW_EMIT(vjp, "isinf", size));
    if (vjp->is_differentiated) {
        bw_ssa *inverse = inverse_transposed(vjp, a, fails);
        bw_ssa *condition = BW_EMIT(vjp, "multiply", total_size(vjp, a), total_size(vjp, inverse));
        fails = BW_EMIT(vjp, "bitwise_or", fails,
                        BW_EMIT(vjp, "greater", condition, bw_part_number(vjp, is_single ? 1e3 : 1e8)));
    }
    return BW_EMIT(vjp, "bitwise_and", fails, BW_EMIT(vjp, "isfinite", total_size(vjp, a)));
}

void bw_vjp_det(bw_vjp *vjp) {
    bw_ssa *a = bw_saved_input(vjp, 0), *determinant = per_matrix(vjp, bw_saved_result(vjp, 0));
    bw_ssa *fails = needs_cofactors(vjp, a, determinant);
    bw_ssa *has_no_inverse =
        BW_EMIT(vjp, "bitwise_or", fails, BW_EMIT(vjp, "equal", determinant, bw_real(vjp, 0)));
    bw_ssa *usual = BW_EMIT(vjp, "multiply", determinant, inverse_transposed(vjp, a, has_no_inverse));
    bw_ssa *any_fails = bw_fit(vjp, fails, &(bw_sizes){0});
    bw_region *if_any = bw_enter_new_region(vjp);
    bw_ssa *failing =
        BW_EMIT(vjp, "where", fails, a, bw_real(vjp, 0)); /* `svd` would raise for a NaN elsewhere */
    bw_ssa *repaired = BW_EMIT(vjp, "where", fails, cofactors(vjp, failing), usual);
    bw_leave(vjp);
    bw_region *if_none = bw_enter_new_region(vjp);
    bw_leave(vjp);
    bw_ssa *slope = bw_either(vjp, any_fails, if_any, repaired, if_none, usual);
    bw_give(vjp, 0, BW_EMIT(vjp, "chain", per_matrix(vjp, vjp->adjoints[0]), slope));
}

/* R, with NaN for each pivot that is only what rounding left of a dependent column. */
static bw_ssa *with_trusted_pivots(bw_vjp *vjp, bw_ssa *r) {
    bw_ssa *sizes = BW_EMIT(vjp, "absolute", r);
    bw_ssa *columns = bw_sum_along(vjp, sizes, bw_input_type(vjp, 0)->rank - 2);
    bw_ssa *is_lost = BW_EMIT(vjp, "less_equal", sizes,
                              BW_EMIT(vjp, "multiply", columns, bw_part_number(vjp, bw_blur(vjp) / 10)));
    is_lost = BW_EMIT(vjp, "bitwise_and", is_lost, bw_triangle(vjp, "equal", r));
    return BW_EMIT(vjp, "where", is_lost, bw_real(vjp, NAN), r);
}

/* (gQ + Q M) R⁻ᴴ, where M mirrors the lower triangle of R gRᴴ - gQᴴ Q, for the conjugates of Q and R. R must
 * be square. */
void bw_vjp_qr(bw_vjp *vjp) {
    const bw_type *a = bw_input_type(vjp, 0);
    const int64_t rows = a->shape[a->rank - 2], columns = a->shape[a->rank - 1];
    if (vjp->node->attrs[0] != 0 && !bw_type_is_square(a)) bw_vjp_refuse(vjp, "qr with mode='complete'");
    if (bw_size_is_constant(rows) && rows < columns) bw_vjp_refuse(vjp, "qr of a wide matrix");
    bw_ssa *q = bw_conjugated(vjp, bw_saved_result(vjp, 0)), *r = bw_conjugated(vjp, bw_saved_result(vjp, 1));
    bw_ssa *g[2];
    for (int i = 0; i < 2; i++)
        g[i] = vjp->adjoints[i] != NULL ? vjp->adjoints[i] : bw_zeros(vjp, bw_result_type(vjp, i));
    bw_ssa *half =
        bw_lower_half(vjp, BW_EMIT(vjp, "subtract", product(vjp, r, bw_conjugate_transpose(vjp, g[1])),
                                   product(vjp, bw_conjugate_transpose(vjp, g[0]), q)));
    bw_ssa *mirrored = BW_EMIT(vjp, "add", half, bw_conjugate_transpose(vjp, half));
    bw_ssa *scaled = bw_conjugate_transpose(vjp, BW_EMIT(vjp, "add", g[0], product(vjp, q, mirrored)));
    bw_ssa *share = BW_EMIT(vjp, "solve", with_trusted_pivots(vjp, r), scaled);
    bw_ssa *is_unused =
        BW_EMIT(vjp, "equal", BW_EMIT(vjp, "add", total_size(vjp, g[0]), total_size(vjp, g[1])),
                bw_part_number(vjp, 0));
    is_unused = BW_EMIT(vjp, "bitwise_and", is_unused, BW_EMIT(vjp, "isnan", share));
    if (!vjp->is_transposed) share = BW_EMIT(vjp, "where", is_unused, bw_real(vjp, 0), share);
    bw_give(vjp, 0, bw_conjugate_transpose(vjp, share));
}
