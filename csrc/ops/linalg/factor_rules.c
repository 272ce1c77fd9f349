/* The gradients of the triangular factors of one matrix, and of solving with triangles and bands. */
#include "ops/rules.h"

enum { PLAIN, TRANSPOSED, ADJOINT };

static bw_ssa *product(bw_vjp *vjp, bw_ssa *a, bw_ssa *b) {
    return BW_EMIT(vjp, "matmul", a, b);
}

static bw_ssa *transposed(bw_vjp *vjp, bw_ssa *x) {
    return bw_swap_last_axes(vjp, x);
}

/* The elements whose row and column compare in this way. */
static bw_ssa *triangle_of(bw_vjp *vjp, const char *comparison, bw_ssa *x) {
    return BW_EMIT(vjp, "where", bw_triangle(vjp, comparison, x), x, bw_real(vjp, 0));
}

static bw_ssa *solved(bw_vjp *vjp, bw_ssa *a, bw_ssa *b, bool lower, int transpose, bool unit) {
    return bw_emit(vjp, "triangular_solve", BW_VALUES(a, b), BW_ATTRS(lower, transpose, unit));
}

void bw_vjp_triangular_solve(bw_vjp *vjp) {
    const bool lower = vjp->node->attrs[0] != 0, unit = vjp->node->attrs[2] != 0;
    const int64_t transpose = vjp->node->attrs[1];
    bw_ssa *a = bw_saved_input(vjp, 0), *g = vjp->adjoints[0];
    bw_ssa *share = transpose == ADJOINT
                        ? bw_conjugated(vjp, solved(vjp, a, bw_conjugated(vjp, g), lower, PLAIN, unit))
                        : solved(vjp, a, g, lower, transpose == PLAIN ? TRANSPOSED : PLAIN, unit);
    share = bw_muted(vjp, share);
    bw_give(vjp, 1, share);
    if (!bw_wants(vjp, 0)) return;
    bw_ssa *whole = product(vjp, BW_EMIT(vjp, "negative", share), transposed(vjp, bw_saved_result(vjp, 0)));
    if (transpose != PLAIN) whole = transposed(vjp, transpose == ADJOINT ? bw_conjugated(vjp, whole) : whole);
    const char *read = lower ? (unit ? "greater" : "greater_equal") : (unit ? "less" : "less_equal");
    bw_give(vjp, 0, triangle_of(vjp, read, bw_muted(vjp, whole)));
}

/* As for `cholesky`. An upper factor is the transpose of that of the transpose, and the rest passes through.
 */
void bw_vjp_cholesky_factor(bw_vjp *vjp) {
    const bool lower = vjp->node->attrs[0] != 0;
    bw_ssa *factor = bw_saved_result(vjp, 0), *g = vjp->adjoints[0];
    if (!lower) {
        factor = transposed(vjp, factor);
        g = transposed(vjp, g);
    }
    bw_ssa *clean = transposed(vjp, triangle_of(vjp, "greater_equal", factor));
    bw_ssa *middle = bw_lower_half(vjp, product(vjp, clean, triangle_of(vjp, "greater_equal", g)));
    bw_ssa *half_solved = bw_conjugate_transpose(vjp, solved(vjp, factor, middle, true, TRANSPOSED, false));
    bw_ssa *share = bw_fold_into_lower(vjp, solved(vjp, factor, half_solved, true, TRANSPOSED, false));
    share = BW_EMIT(vjp, "where", bw_triangle(vjp, "less", g), g, bw_muted(vjp, share));
    bw_give(vjp, 0, lower ? share : transposed(vjp, share));
}

/* L⁻ᵀ x and x U⁻ᵀ, for both factors in one square matrix. */
static bw_ssa *under_lower(bw_vjp *vjp, bw_ssa *factors, bw_ssa *x) {
    return solved(vjp, factors, x, true, TRANSPOSED, true);
}

static bw_ssa *over_upper(bw_vjp *vjp, bw_ssa *factors, bw_ssa *x) {
    return transposed(vjp, solved(vjp, factors, transposed(vjp, x), false, PLAIN, false));
}

/* L⁻ᵀ (the part of Lᵀ gL below the diagonal, and the rest of gU Uᵀ) U⁻ᵀ */
static bw_ssa *share_of_square(bw_vjp *vjp, bw_ssa *factors, bw_ssa *g) {
    bw_ssa *of_lower = triangle_of(vjp, "greater", g), *of_upper = triangle_of(vjp, "less_equal", g);
    bw_ssa *below = product(vjp, transposed(vjp, triangle_of(vjp, "greater", factors)), of_lower);
    bw_ssa *above = product(vjp, of_upper, transposed(vjp, triangle_of(vjp, "less_equal", factors)));
    bw_ssa *middle =
        BW_EMIT(vjp, "where", bw_triangle(vjp, "greater", g), BW_EMIT(vjp, "add", below, of_lower), above);
    return over_upper(vjp, factors, under_lower(vjp, factors, middle));
}

/* A matrix, as its leading square and what is below and beside that. One of those two is empty. */
typedef struct blocks {
    bw_ssa *square, *below, *beside;
} blocks;

static blocks blocks_of(bw_vjp *vjp, bw_ssa *x) {
    bw_ssa *zero = bw_integer(vjp, 0), *rows = bw_size_of(vjp, x, 0), *columns = bw_size_of(vjp, x, 1);
    bw_ssa *side = BW_EMIT(vjp, "minimum", rows, columns);
    bw_ssa *top = bw_slice_along(vjp, x, 0, zero, side), *left = bw_slice_along(vjp, x, 1, zero, side);
    return (blocks){bw_slice_along(vjp, top, 1, zero, side), bw_slice_along(vjp, left, 0, side, rows),
                    bw_slice_along(vjp, top, 1, side, columns)};
}

static bw_ssa *share_of_oblong(bw_vjp *vjp, bw_ssa *factors, bw_ssa *g) {
    const blocks own = blocks_of(vjp, factors), adjoint = blocks_of(vjp, g);
    bw_ssa *below = over_upper(vjp, own.square, adjoint.below);
    bw_ssa *beside = under_lower(vjp, own.square, adjoint.beside);
    bw_ssa *passed_on = BW_EMIT(vjp, "where", bw_triangle(vjp, "greater", own.square),
                                product(vjp, beside, transposed(vjp, own.beside)),
                                product(vjp, transposed(vjp, own.below), below));
    bw_ssa *square = share_of_square(vjp, own.square, BW_EMIT(vjp, "subtract", adjoint.square, passed_on));
    bw_ssa *top = bw_emit(vjp, "concatenate", BW_VALUES(square, beside), BW_ATTRS(1));
    below = BW_EMIT(vjp, "reshape", below, bw_size_of(vjp, below, 0), bw_size_of(vjp, g, 1));
    return bw_emit(vjp, "concatenate", BW_VALUES(top, below), BW_ATTRS(0));
}

void bw_vjp_lu_factor(bw_vjp *vjp) {
    bw_ssa *factors = bw_saved_result(vjp, 0), *g = vjp->adjoints[0];
    bw_ssa *share = bw_type_is_square(bw_input_type(vjp, 0)) ? share_of_square(vjp, factors, g)
                                                             : share_of_oblong(vjp, factors, g);
    bw_ssa *order = BW_EMIT(vjp, "pivot_order", bw_saved_result(vjp, 1), bw_size_of(vjp, g, 0));
    share = bw_emit(vjp, "gather", BW_VALUES(share, BW_EMIT(vjp, "argsort", order)), BW_ATTRS(0));
    bw_give(vjp, 0, bw_muted(vjp, share));
}

/* The nearest positions that exist, of so many. */
static bw_ssa *clamped(bw_vjp *vjp, bw_ssa *positions, bw_ssa *count) {
    bw_ssa *last = BW_EMIT(vjp, "subtract", count, bw_integer(vjp, 1));
    return BW_EMIT(vjp, "maximum", BW_EMIT(vjp, "minimum", positions, last), bw_integer(vjp, 0));
}

/* Element (d, j) of a band is element (j + d - above, j) of its matrix. */
void bw_vjp_banded_solve(bw_vjp *vjp) {
    bw_ssa *band = bw_saved_input(vjp, 0), *below = bw_saved_input(vjp, 2);
    bw_ssa *width = bw_size_of(vjp, band, 0), *n = bw_size_of(vjp, band, 1);
    bw_ssa *above = BW_EMIT(vjp, "subtract", width, BW_EMIT(vjp, "add", below, bw_integer(vjp, 1)));
    bw_ssa *diagonals = bw_new_axis(vjp, BW_EMIT(vjp, "iota", width), 1);
    bw_ssa *sums = BW_EMIT(vjp, "add", diagonals, BW_EMIT(vjp, "iota", n));

    bw_ssa *columns = clamped(vjp, BW_EMIT(vjp, "subtract", sums, below), n);
    bw_ssa *mirrored =
        bw_emit(vjp, "gather", BW_VALUES(bw_flip(vjp, band, 0), diagonals, columns), BW_ATTRS(0, 1));
    bw_ssa *share = bw_muted(vjp, BW_EMIT(vjp, "banded_solve", mirrored, vjp->adjoints[0], above));
    bw_give(vjp, 1, share);
    if (!bw_wants(vjp, 0)) return;

    bw_ssa *rows = BW_EMIT(vjp, "subtract", sums, above), *nearest = clamped(vjp, rows, n);
    bw_ssa *terms = BW_EMIT(vjp, "chain", bw_emit(vjp, "gather", BW_VALUES(share, nearest), BW_ATTRS(0)),
                            bw_saved_result(vjp, 0));
    bw_ssa *total =
        BW_EMIT(vjp, "negative", bw_emit(vjp, "reduce_sum", BW_VALUES(terms), BW_ATTRS(false, 2)));
    bw_give(vjp, 0, BW_EMIT(vjp, "where", BW_EMIT(vjp, "equal", rows, nearest), total, bw_real(vjp, 0)));
}
